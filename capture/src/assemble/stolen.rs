//! perf's clocks also run while a hypervisor has taken the CPU away, and a thread's own clock does not. Where samples
//! stand for more time than was used, their weights are shrunk to fit.

use crate::model::{Account, Spending};
use emberline_shared::profile::ThreadId;
use std::collections::BTreeMap;

/// The ring keeps its period unless it is out by more than this share and this time, which chance can explain.
const TOLERATED_SHARE: f64 = 0.01;
const TOLERATED_NS: f64 = 10e6;
/// The one sample of a shorter thread may rightly stand for others too, so it is judged with the rest.
const LEAST_NS_ALONE: f64 = 50e6;

#[derive(Clone, Copy, Default)]
struct Sums {
    used_ns: f64,
    /// By the samples of a fixed weight.
    sampled_ns: f64,
    /// The periods of the ticks, which share what those leave. Those of a thread that may be in step with them are left out.
    ticked_ns: f64,
}

impl Sums {
    fn add(&mut self, other: Self) {
        self.used_ns += other.used_ns;
        self.sampled_ns += other.sampled_ns;
        self.ticked_ns += other.ticked_ns;
    }

    /// It is less than one if the ticks would otherwise get under half their periods.
    fn factor(self, tolerated_ns: f64) -> f64 {
        let is_too_much = self.sampled_ns + self.ticked_ns / 2.0 > self.used_ns + tolerated_ns;
        if is_too_much { self.used_ns / (self.sampled_ns + self.ticked_ns) } else { 1.0 }
    }
}

/// `threads` and `weights_ns` are those of each row of the stops. Gives the factor for the ring's samples, which all
/// have one weight.
pub fn discount(spendings: &mut [Spending], threads: &[ThreadId], weights_ns: &mut [f64]) -> f64 {
    let mut is_tick = vec![false; weights_ns.len()];
    let mut sums = BTreeMap::<ThreadId, Sums>::new();
    for spending in spendings.iter() {
        let mut ticked_ns = 0.0;
        for &row in &spending.ticks {
            is_tick[row as usize] = true;
            if spending.account == Account::ClockedSteadily {
                ticked_ns += weights_ns[row as usize];
            }
        }
        if matches!(spending.account, Account::Clocked | Account::ClockedSteadily) || spending.sampled_ns > 0 {
            let own = Sums { used_ns: spending.cpu_ns as f64, sampled_ns: spending.sampled_ns as f64, ticked_ns };
            sums.entry(spending.thread).or_default().add(own);
        }
    }
    let fixed_rows = || (0..threads.len()).filter(|&row| !is_tick[row]);
    let mut stopped_ns = BTreeMap::<ThreadId, f64>::new();
    for row in fixed_rows() {
        *stopped_ns.entry(threads[row]).or_default() += weights_ns[row];
    }

    let mut own_factors = BTreeMap::new();
    let mut pooled = Sums::default();
    for (thread, sums) in sums {
        let is_by_stops = stopped_ns.get(&thread).is_some_and(|&stopped_ns| stopped_ns >= 0.9 * sums.sampled_ns);
        if is_by_stops && sums.used_ns >= LEAST_NS_ALONE {
            own_factors.insert(thread, sums.factor(0.0));
        } else {
            pooled.add(sums);
        }
    }
    let ring_factor = pooled.factor(TOLERATED_NS + TOLERATED_SHARE * pooled.used_ns);
    let factor_of = |thread: ThreadId| own_factors.get(&thread).copied().unwrap_or(ring_factor);
    for row in fixed_rows() {
        weights_ns[row] *= factor_of(threads[row]);
    }
    for spending in spendings {
        spending.sampled_ns = (spending.sampled_ns as f64 * factor_of(spending.thread)) as u64;
    }
    ring_factor
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::assemble::settle::settle;
    use emberline_shared::profile::Id;

    #[test]
    fn stops_and_ticks_shrink_alike() {
        let thread = ThreadId::from_index(0);
        let account = Account::ClockedSteadily;
        let mut spendings =
            [Spending { thread, time_ns: 0, account, cpu_ns: 100_000_000, sampled_ns: 160_000_000, ticks: vec![2] }];
        let mut weights_ns = [80e6, 80e6, 40e6];
        assert_eq!(discount(&mut spendings, &[thread; 3], &mut weights_ns), 1.0);
        assert!(settle(&spendings, &mut weights_ns, |_| "app").is_empty());
        assert_eq!(weights_ns, [40e6, 40e6, 20e6]);
    }

    #[test]
    fn ticks_that_keep_step_with_a_thread_take_nothing_from_its_other_samples() {
        let thread = ThreadId::from_index(0);
        let account = Account::Clocked;
        let mut spendings =
            [Spending { thread, time_ns: 0, account, cpu_ns: 100_000_000, sampled_ns: 60_000_000, ticks: vec![1] }];
        let mut weights_ns = [60e6, 400e6];
        discount(&mut spendings, &[thread; 2], &mut weights_ns);
        assert!(settle(&spendings, &mut weights_ns, |_| "app").is_empty());
        assert_eq!(weights_ns, [60e6, 40e6]);
    }

    #[test]
    fn the_ring_keeps_its_period_unless_it_is_clearly_out() {
        let factor_for = |sampled_ms: u64| {
            let mut spendings = [Spending {
                thread: ThreadId::from_index(0),
                time_ns: 0,
                account: Account::Process,
                cpu_ns: 1_000_000_000,
                sampled_ns: sampled_ms * 1_000_000,
                ticks: Vec::new(),
            }];
            discount(&mut spendings, &[], &mut [])
        };
        assert_eq!([900, 1015, 1250].map(factor_for), [1.0, 1.0, 0.8]);
    }
}
