//! Shares each thread's CPU time out among its samples, so that the total is the time that was used.
//!
//! A sample of the ring, or of a thread's own clock, stands for its period. What is left of a thread's time goes to its
//! ticks, in equal parts. A count of ticks is no measure of time, since a program can keep step with them; but they do
//! say where the time went. What they cannot plausibly stand for is not spread over them, and is shown as unattributed.

use crate::model::{Account, Spending};
use emberline_shared::profile::ThreadId;
use std::collections::BTreeMap;

/// Time is shared among about this many ticks at once: enough to be steady, and few enough to follow a program's phases.
const TICKS_A_STRETCH: usize = 64;
/// A thread with fewer ticks and less time than this is settled together with the other such threads of the same program.
/// One with more time is no short thread, even if the ticks have missed it, and theirs say nothing of it.
const LEAST_TICKS_ALONE: usize = 8;
const LEAST_NS_ALONE: f64 = 50e6;
/// How many standard errors more than their nominal time ticks may stand for.
const MOST_STANDARD_ERRORS: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Unattributed,
    /// The kernel's loading of a program, whose ticks are lost with the old program's timers.
    Exec,
    /// The kernel's taking a process apart, after its last stop.
    Exit,
}

/// Time that was measured, and that no sample stands for.
#[derive(Debug, PartialEq)]
pub struct Measured {
    pub thread: ThreadId,
    /// It was spent before this time.
    pub until_ns: u64,
    pub cpu_ns: f64,
    pub purpose: Purpose,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Group<'a> {
    Thread(ThreadId, Account),
    /// By the name of the process.
    Program(&'a str, Account),
    Exec,
    Exit,
    Unplaced,
}

/// How much there is to share in one account of one thread.
#[derive(Default)]
struct Size {
    ticks: usize,
    left_ns: f64,
}

impl Size {
    fn stands_alone(&self) -> bool {
        self.ticks >= LEAST_TICKS_ALONE || self.left_ns >= LEAST_NS_ALONE
    }
}

/// `weights_ns` holds the period of each row of the stops, and gets the weight of each. `spendings` are in order of time.
pub fn settle<'a>(
    spendings: &[Spending],
    weights_ns: &mut [f64],
    program_of: impl Fn(ThreadId) -> &'a str,
) -> Vec<Measured> {
    let mut sizes = BTreeMap::<_, Size>::new();
    for spending in spendings {
        let size = sizes.entry((spending.thread, account_of(spending))).or_default();
        size.ticks += spending.ticks.len();
        size.left_ns += left_ns(spending);
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for spending in spendings {
        let thread = spending.thread;
        let account = account_of(spending);
        let group = match account {
            Account::Exec => Group::Exec,
            Account::Exit => Group::Exit,
            Account::Unplaced | Account::Process | Account::Rest => Group::Unplaced,
            _ if sizes[&(thread, account)].stands_alone() => Group::Thread(thread, account),
            _ => Group::Program(program_of(thread), account),
        };
        groups.entry(group).or_default().push(spending);
    }

    let mut settler = Settler { weights_ns, measured: Vec::new() };
    for (group, spendings) in groups {
        match group {
            Group::Program(..) => settler.share_at_once(&spendings),
            Group::Thread(..) => settler.share_in_stretches(&spendings),
            Group::Exec => settler.measure(&spendings, Purpose::Exec),
            Group::Exit => settler.measure(&spendings, Purpose::Exit),
            Group::Unplaced => settler.measure(&spendings, Purpose::Unattributed),
        }
    }
    settler.measured
}

/// A change of pace does not change what a thread's samples stand for.
fn account_of(spending: &Spending) -> Account {
    if spending.account == Account::ClockedSteadily { Account::Clocked } else { spending.account }
}

struct Settler<'a> {
    weights_ns: &'a mut [f64],
    measured: Vec<Measured>,
}

/// What is left of a report's time after the samples of a fixed weight. It is negative where chance gave too many.
fn left_ns(spending: &Spending) -> f64 {
    spending.cpu_ns as f64 - spending.sampled_ns as f64
}

/// How many times their periods so many ticks may stand for.
fn most_factor(ticks: usize) -> f64 {
    1.0 + MOST_STANDARD_ERRORS / (ticks.max(1) as f64).sqrt()
}

fn ticks_in<'a>(spendings: &'a [&Spending]) -> impl Iterator<Item = usize> + 'a {
    spendings.iter().flat_map(|spending| &spending.ticks).map(|&row| row as usize)
}

impl Settler<'_> {
    fn share_in_stretches(&mut self, spendings: &[&Spending]) {
        let mut ticks_to_come = ticks_in(spendings).count();
        let mut debt_ns = 0.0;
        let mut start = 0;
        let mut ticks = 0;
        for (index, spending) in spendings.iter().enumerate() {
            ticks += spending.ticks.len();
            ticks_to_come -= spending.ticks.len();
            // A short remainder joins the stretch before it.
            let is_full = ticks >= TICKS_A_STRETCH && ticks_to_come >= TICKS_A_STRETCH / 2;
            if is_full || index + 1 == spendings.len() {
                debt_ns = self.share(&spendings[start..=index], debt_ns, most_factor(ticks), Purpose::Unattributed);
                start = index + 1;
                ticks = 0;
            }
        }
    }

    /// Most short threads have no tick at all, so their reports are not cut into stretches.
    fn share_at_once(&mut self, spendings: &[&Spending]) {
        let ticks = ticks_in(spendings).count();
        self.share(spendings, 0.0, most_factor(ticks.min(TICKS_A_STRETCH)), Purpose::Unattributed);
    }

    /// Leaves the ticks their periods, as far as there is time for that.
    fn measure(&mut self, spendings: &[&Spending], purpose: Purpose) {
        self.share(spendings, 0.0, 1.0, purpose);
    }

    /// The ticks get up to `most_factor` times their periods, and the rest goes to `purpose`. Gives the new debt: the
    /// time by which the samples so far exceed what was used.
    fn share(&mut self, spendings: &[&Spending], debt_ns: f64, most_factor: f64, purpose: Purpose) -> f64 {
        let balance_ns = spendings.iter().map(|spending| left_ns(spending)).sum::<f64>() - debt_ns;
        let nominal_ns: f64 = ticks_in(spendings).map(|row| self.weights_ns[row]).sum();
        let shared_ns = balance_ns.clamp(0.0, most_factor * nominal_ns);
        for row in ticks_in(spendings) {
            self.weights_ns[row] *= shared_ns / nominal_ns;
        }
        if balance_ns > shared_ns {
            self.spread(spendings, balance_ns - shared_ns, purpose);
        }
        (-balance_ns).max(0.0)
    }

    /// Gives each thread its part of some time, by how much of its own is left, and each of its reports likewise.
    fn spread(&mut self, spendings: &[&Spending], time_ns: f64, purpose: Purpose) {
        #[derive(Default)]
        struct Left {
            net_ns: f64,
            /// Counts only the reports that have any.
            gross_ns: f64,
        }
        let mut threads = BTreeMap::<ThreadId, Left>::new();
        for spending in spendings {
            let left = threads.entry(spending.thread).or_default();
            left.net_ns += left_ns(spending);
            left.gross_ns += left_ns(spending).max(0.0);
        }
        let all_ns: f64 = threads.values().map(|left| left.net_ns.max(0.0)).sum();
        for spending in spendings {
            let left = &threads[&spending.thread];
            if left.net_ns > 0.0 && left_ns(spending) > 0.0 {
                let cpu_ns = time_ns * (left.net_ns / all_ns) * (left_ns(spending) / left.gross_ns);
                self.measured.push(Measured { thread: spending.thread, until_ns: spending.time_ns, cpu_ns, purpose });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use emberline_shared::profile::Id;

    const MS: u64 = 1_000_000;
    const TICK_MS: u64 = 4;

    struct Report {
        thread: usize,
        account: Account,
        cpu_ms: u64,
        sampled_ms: u64,
        ticks: u32,
    }

    fn ticked(thread: usize, cpu_ms: u64, ticks: u32) -> Report {
        Report { thread, account: Account::Ticked, cpu_ms, sampled_ms: 0, ticks }
    }

    /// The milliseconds of each report's ticks, and those that were measured, by thread and purpose.
    fn settled(reports: &[Report]) -> (Vec<f64>, BTreeMap<(usize, Purpose), f64>) {
        let mut rows = 0;
        let mut spendings = Vec::new();
        for (time_ns, report) in (0..).zip(reports) {
            spendings.push(Spending {
                thread: ThreadId::from_index(report.thread),
                time_ns,
                account: report.account,
                cpu_ns: report.cpu_ms * MS,
                sampled_ns: report.sampled_ms * MS,
                ticks: (rows..rows + report.ticks).collect(),
            });
            rows += report.ticks;
        }
        let mut weights_ns = vec![(TICK_MS * MS) as f64; rows as usize];
        let mut measured = BTreeMap::new();
        for row in settle(&spendings, &mut weights_ns, |_| "app") {
            *measured.entry((row.thread.index(), row.purpose)).or_default() += row.cpu_ns / MS as f64;
        }
        let weight_ms =
            |spending: &Spending| spending.ticks.iter().map(|&row| weights_ns[row as usize]).sum::<f64>() / MS as f64;
        (spendings.iter().map(weight_ms).collect(), measured)
    }

    #[test]
    fn a_phase_in_step_with_the_ticks_counts_its_time_and_not_its_ticks() {
        let (weights, measured) = settled(&[ticked(0, 160, 80), ticked(0, 320, 80)]);
        assert_eq!((weights, measured.len()), (vec![160.0, 320.0], 0));
    }

    #[test]
    fn the_ticks_of_short_threads_stand_for_those_that_had_none() {
        let reports: Vec<_> = (0..90).map(|thread| ticked(thread, 1, u32::from(thread % 9 < 2))).collect();
        let (weights, measured) = settled(&reports);
        assert_eq!((weights[0], weights[2], weights.iter().sum::<f64>(), measured.len()), (4.5, 0.0, 90.0, 0));
    }

    #[test]
    fn the_ticks_of_short_threads_do_not_stand_for_a_long_one() {
        let mut reports: Vec<_> = (1..=100).map(|thread| ticked(thread, 1, u32::from(thread % 4 == 0))).collect();
        reports.push(ticked(0, 60, 0));
        let (weights, measured) = settled(&reports);
        assert_eq!(weights.iter().sum::<f64>(), 100.0);
        assert_eq!(Vec::from_iter(measured), [((0, Purpose::Unattributed), 60.0)]);
    }

    #[test]
    fn time_that_the_ticks_missed_is_unattributed_and_not_spread() {
        // Nine ticks may stand for twice their 36 ms.
        let (weights, measured) = settled(&[ticked(0, 1000, 9)]);
        assert_eq!((weights[0], measured[&(0, Purpose::Unattributed)]), (72.0, 928.0));
    }

    #[test]
    fn ticks_in_the_kernel_share_what_the_clock_left() {
        let clocked =
            |cpu_ms, sampled_ms, ticks| Report { thread: 0, account: Account::Clocked, cpu_ms, sampled_ms, ticks };
        let (weights, measured) = settled(&[clocked(100, 60, 12), clocked(100, 104, 0)]);
        assert_eq!((weights, measured.len()), (vec![36.0, 0.0], 0));
    }

    #[test]
    fn an_untraced_process_answers_only_for_its_own_gap() {
        let process =
            |thread, cpu_ms, sampled_ms| Report { thread, account: Account::Process, cpu_ms, sampled_ms, ticks: 0 };
        let (_, measured) = settled(&[process(0, 50, 52), process(1, 50, 10), process(0, 50, 48), process(1, 50, 20)]);
        assert_eq!(Vec::from_iter(measured), [((1, Purpose::Unattributed), 70.0)]);
    }

    #[test]
    fn the_total_is_the_time_that_was_used() {
        let accounts = [Account::Ticked, Account::Clocked, Account::Exec, Account::Exit, Account::Unplaced];
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut reports = Vec::new();
            for _ in 0..random.usize(..60) {
                let cpu_ms = random.u64(..200);
                let account = accounts[random.usize(..accounts.len())];
                let sampled_ms = random.u64(..=cpu_ms);
                reports.push(Report {
                    thread: random.usize(..6),
                    account,
                    cpu_ms,
                    sampled_ms,
                    ticks: random.u32(..20),
                });
            }
            let (weights, measured) = settled(&reports);
            let used_ms: u64 = reports.iter().map(|report| report.cpu_ms - report.sampled_ms).sum();
            let shown_ms = weights.iter().chain(measured.values()).sum::<f64>();
            assert!((shown_ms - used_ms as f64).abs() < 1e-6, "seed {seed}: {shown_ms} of {used_ms}");
            assert!(weights.iter().chain(measured.values()).all(|&weight| weight >= 0.0), "seed {seed}");
        }
    }
}
