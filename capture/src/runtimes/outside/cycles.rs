//! Keeps a walk along a damaged list from going on for ever.

/// Notices a cycle in a linked list of any length, by Brent's method.
#[derive(Default)]
pub struct CycleGuard {
    steps: u64,
    landmark: u64,
}

impl CycleGuard {
    /// Gives `None` once the walk has come round.
    pub fn visit(&mut self, address: u64) -> Option<()> {
        if address == self.landmark {
            return None;
        }
        self.steps += 1;
        if self.steps.is_power_of_two() {
            self.landmark = address;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cycle_trips_the_guard() {
        let mut guard = CycleGuard::default();
        assert!((1..1000).all(|address| guard.visit(address).is_some()));
        assert!((2000..2100).cycle().take(5000).any(|address| guard.visit(address).is_none()));
    }
}
