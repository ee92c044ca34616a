//! Chooses one byte in so many. The recorder's tests compile this file too.
//!
//! The distances vary evenly around their mean, so that no program can keep step with them. Every byte is as likely to be
//! chosen as any other, and a sum varies far less than with exponential distances.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// Threads that share one may lose a few of its bytes.
#[repr(C)]
pub struct Countdown {
    left: AtomicU64,
    /// The mean with which `left` was drawn, and so the worth of its end. Zero before the first.
    worth: AtomicU64,
}

impl Countdown {
    pub const fn new() -> Self {
        Self { left: AtomicU64::new(0), worth: AtomicU64::new(0) }
    }

    /// Counts the bytes if none of them is chosen, and says whether it did.
    #[inline(always)]
    pub fn passes(&self, bytes: u64) -> bool {
        let left = self.left.load(Relaxed);
        if bytes < left {
            self.left.store(left - bytes, Relaxed);
        }
        bytes < left
    }

    /// Counts the bytes, and gives those that they stand for. A block that is sure to be chosen stands for itself.
    pub fn weigh(&self, bytes: u64, mean: u64, random: &mut Random) -> u64 {
        let spread = mean / 2;
        if bytes >= mean + spread {
            return bytes;
        }
        let mut left = self.left.load(Relaxed);
        let mut worth = self.worth.load(Relaxed);
        if worth == 0 {
            // As if it had run for long: the rest of a distance, of which a longer one is likelier to be met.
            while left == 0 || left > random.distance(mean) {
                left = 1 + random.below(mean + spread);
            }
            worth = mean;
        }
        let mut weight = 0;
        while left <= bytes {
            weight += worth;
            left += random.distance(mean);
            worth = mean;
        }
        self.left.store(left - bytes, Relaxed);
        self.worth.store(worth, Relaxed);
        weight
    }
}

/// SplitMix64, by its seed.
pub struct Random(pub u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut mixed = self.0;
        for factor in [0xbf58_476d_1ce4_e5b9, 0x94d0_49bb_1331_11eb] {
            mixed = (mixed ^ mixed >> 30).wrapping_mul(factor);
        }
        ((u128::from(mixed) * u128::from(limit)) >> 64) as u64
    }

    fn distance(&mut self, mean: u64) -> u64 {
        let spread = mean / 2;
        mean - spread + self.below(2 * spread + 1)
    }
}
