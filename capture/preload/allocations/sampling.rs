//! Keeps the cost of sampling in bounds.
//!
//! Each class of sizes is sampled densely until it has had many samples, and then ever more thinly while they keep coming.
//! So a small program has enough samples, a loop of small blocks costs little, and a leak of another size is still seen
//! well. A sample's weight allows for the thinning.

use crate::channel;
use crate::countdown::{Countdown, Random};
use crate::message::{IS_RATE_FIXED, Setting};
use crate::system;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// How far apart the countdown is set where nothing is sampled.
const IDLE_MEAN_BYTES: u64 = 1 << 24;

struct Pace {
    /// The time between two samples that a class can keep up without being thinned.
    gap_ns: u64,
    /// A class that is this many samples ahead of its pace has its distance doubled.
    samples_a_doubling: u64,
    most_doublings: u64,
}

const PACE_OF_COPIES: Pace = Pace { gap_ns: 4_000_000, samples_a_doubling: 192, most_doublings: 5 };
/// A sample for which the thread waits costs some ten times as much, so it can be thinned further. A runtime's objects are
/// of few sizes, so each class needs more samples first.
const PACE_OF_WAITS: Pace = Pace { gap_ns: 4_000_000, samples_a_doubling: 512, most_doublings: 7 };

struct SizeClass {
    countdown: Countdown,
    /// When its pace will have caught up with its samples.
    caught_up_ns: AtomicU64,
}

static CLASSES: [SizeClass; 64] =
    [const { SizeClass { countdown: Countdown::new(), caught_up_ns: AtomicU64::new(0) } }; 64];

/// The bytes that a block stands for, if it is chosen. The thread's countdown has not passed it.
pub fn weigh(size: u64) -> Option<u64> {
    let countdown = &system::thread().countdown;
    let Some(channel) = channel::open() else {
        if channel::is_settled() {
            countdown.weigh(size, IDLE_MEAN_BYTES, &mut Random(size));
        }
        return None;
    };
    let now_ns = system::now_ns();
    let mut random = Random(now_ns ^ ((&raw const *countdown) as u64).rotate_left(32));
    let weight = countdown.weigh(size, channel.setting(Setting::MeanBytes).load(Relaxed), &mut random);
    thin(size, weight, now_ns)
}

/// The new weight of a sample, if it stays.
pub fn thin(size: u64, mut weight: u64, now_ns: u64) -> Option<u64> {
    let channel = channel::open()?;
    if weight == 0 {
        return None;
    }
    if channel::has_flag(IS_RATE_FIXED) {
        return Some(weight);
    }
    let pace = if channel::waits() { PACE_OF_WAITS } else { PACE_OF_COPIES };
    let class = &CLASSES[size.max(1).ilog2() as usize];
    let ahead_ns = class.caught_up_ns.load(Relaxed).saturating_sub(now_ns);
    let doubling_ns = pace.samples_a_doubling * pace.gap_ns;
    let doublings = (ahead_ns / doubling_ns).min(pace.most_doublings);
    if doublings > 0 {
        let mean = channel.setting(Setting::MeanBytes).load(Relaxed) << doublings;
        weight = class.countdown.weigh(weight, mean, &mut Random(now_ns));
    }
    if weight == 0 {
        return None;
    }
    let most_ahead_ns = (pace.most_doublings + 1) * doubling_ns;
    class.caught_up_ns.store(now_ns + (ahead_ns + pace.gap_ns).min(most_ahead_ns), Relaxed);
    Some(weight)
}
