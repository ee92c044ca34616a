//! One sort for every type. The standard one is compiled anew for each, at some 5 kB of the page's download.

use std::cmp::Ordering;

/// Both are stable.
pub trait Arrange<T> {
    fn arrange_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn arrange_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.arrange_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> Arrange<T> for [T] {
    fn arrange_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let order = order_of(self.len(), &|a, b| compare(&self[a], &self[b]));
        permute(order, &mut |a, b| self.swap(a, b));
    }
}

/// The indexes below `count`, sorted.
#[inline(never)]
pub fn order_of(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order: Vec<_> = (0..count).collect();
    order.sort_by(|&a, &b| compare(a, b));
    order
}

/// Below this, counting costs more than comparing.
const FEWEST_TO_COUNT: usize = 64;

/// The indexes of some keys, by key, and stable. It sorts by one byte after another, which in wasm that is built
/// for size is several times as fast as comparing.
#[inline(never)]
pub(crate) fn order_of_keys(keys: &[u64]) -> Vec<usize> {
    if keys.len() < FEWEST_TO_COUNT {
        return order_of(keys.len(), &|a, b| keys[a].cmp(&keys[b]));
    }
    let mut bits_that_differ = 0;
    for key in keys {
        bits_that_differ |= key ^ keys[0];
    }
    let mut order: Vec<_> = (0..keys.len()).collect();
    for shift in (0..u64::BITS).step_by(8) {
        if (bits_that_differ >> shift) as u8 != 0 {
            order = sorted_by_byte(&order, keys, shift);
        }
    }
    order
}

#[inline(never)]
fn sorted_by_byte(order: &[usize], keys: &[u64], shift: u32) -> Vec<usize> {
    let mut places = [0; 256];
    for key in keys {
        places[(key >> shift) as u8 as usize] += 1;
    }
    let mut next_free = 0;
    for place in &mut places {
        let count = *place;
        *place = next_free;
        next_free += count;
    }
    let mut sorted = vec![0; order.len()];
    for &index in order {
        let place = &mut places[(keys[index] >> shift) as u8 as usize];
        sorted[*place] = index;
        *place += 1;
    }
    sorted
}

/// A key that puts the largest number first.
pub(crate) fn falling_key(number: f64) -> u64 {
    const SIGN: u64 = 1 << 63;
    let bits = number.to_bits();
    // But for the sign, a float's bits grow with its distance from zero.
    if bits & SIGN == 0 { !bits & !SIGN } else { bits }
}

#[inline(never)]
fn permute(mut order: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..order.len() {
        let mut at = start;
        while order[at] != start {
            let from = std::mem::replace(&mut order[at], at);
            swap(at, from);
            at = from;
        }
        order[at] = at;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_sorts_as_the_standard_stable_sort_does() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut ours = Vec::from_iter((0..random.usize(..60)).map(|place| (random.u8(..9), place)));
            let mut standard = ours.clone();
            ours.arrange_by_key(|&(key, _)| key);
            standard.sort_by_key(|&(key, _)| key);
            assert_eq!(ours, standard, "seed {seed}");
        }
    }

    #[test]
    fn keys_are_sorted_as_by_comparing_them() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let bits_in_use = random.u64(..) & random.u64(..) & random.u64(..) & random.u64(..);
            let keys = Vec::from_iter((0..random.usize(..400)).map(|_| random.u64(..) & bits_in_use));
            assert_eq!(order_of_keys(&keys), order_of(keys.len(), &|a, b| keys[a].cmp(&keys[b])), "seed {seed}");
        }
    }

    #[test]
    fn falling_keys_rise_as_numbers_fall() {
        let numbers = [f64::INFINITY, 1e300, 2.5, 2.0, 1e-300, 0.0, -0.0, -1e-300, -2.0, -2.5, f64::NEG_INFINITY];
        assert!(numbers.map(falling_key).is_sorted_by(|a, b| a < b));
    }
}
