//! Finds the native frame that an address on the C stack belongs to.

use crate::model::NativeFrame;

/// The depth, no less than `least`, of the frame whose data holds an address. If it was cut off, the list's length.
///
/// The search is linear, because stack pointers do not rise all the way where a signal handler has its own stack. A
/// caller that goes outwards passes its last answer as `least`, and so visits each frame once.
pub fn depth_holding(native: &[NativeFrame], address: u64, least: usize) -> usize {
    for depth in least..native.len().saturating_sub(1) {
        if (native[depth].stack_pointer..native[depth + 1].stack_pointer).contains(&address) {
            return depth;
        }
    }
    native.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_belongs_to_the_frame_below_it() {
        let native = [900, 100, 200, 200, 300].map(|stack_pointer| NativeFrame { address: 0, stack_pointer });
        let depths = [100, 199, 200, 300].map(|address| depth_holding(&native, address, 0));
        assert_eq!(depths, [1, 1, 3, 5]);
        assert_eq!(depth_holding(&native, 250, 5), 5);
    }
}
