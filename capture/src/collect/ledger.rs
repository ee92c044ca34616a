//! Matches each report of CPU time with the samples that were taken in it.

use crate::model::{Account, Registers, Task};
use foldhash::HashMap;

/// A process's stacks are too deep for the ring once this many of its samples, and this share of them, have been.
const LEAST_OVERRUNS: u64 = 2;
const LEAST_OVERRUN_SHARE: f64 = 0.003;

/// The samples since the last report.
#[derive(Default)]
pub struct Tally {
    /// The time that those of a fixed weight stand for.
    pub sampled_ns: u64,
    /// The rows of the ticks, whose weight is still to be settled.
    pub ticks: Vec<u32>,
}

struct Traced {
    uses_ring: bool,
    tally: Tally,
    /// The last sample of the ring in the kernel that did not count.
    spare: Option<KernelChain>,
}

struct KernelChain {
    addresses: Vec<u64>,
    /// Where the thread had entered the kernel from.
    program_counter: u64,
    stack_pointer: u64,
}

#[derive(Default)]
struct Process {
    /// Of its threads that are not traced.
    sampled_ns: u64,
    ring_samples: u64,
    overruns: u64,
    is_too_deep: bool,
}

#[derive(Default)]
pub struct Ledger {
    /// By tid.
    traced: HashMap<i32, Traced>,
    processes: HashMap<i32, Process>,
    /// The sampled time of each process that has ended since it was last reported. It can be asked until it is reaped.
    ended_ns: HashMap<i32, u64>,
    too_deep: Vec<i32>,
}

impl Ledger {
    pub fn trace(&mut self, task: Task, uses_ring: bool) {
        let new = || Traced { uses_ring, tally: Tally::default(), spare: None };
        self.traced.entry(task.tid).or_insert_with(new).uses_ring = uses_ring;
    }

    pub fn untrace(&mut self, task: Task) {
        self.traced.remove(&task.tid);
    }

    pub fn end_process(&mut self, pid: i32) {
        if let Some(process) = self.processes.remove(&pid)
            && process.sampled_ns > 0
        {
            *self.ended_ns.entry(pid).or_default() += process.sampled_ns;
        }
    }

    /// If not, the thread's time is sampled in another way, and a sample of the ring would count it twice.
    pub fn uses_ring(&self, task: Task) -> bool {
        self.traced.get(&task.tid).is_none_or(|traced| traced.uses_ring)
    }

    pub fn add_sample(&mut self, task: Task, period_ns: u64) {
        match self.traced.get_mut(&task.tid) {
            Some(traced) => traced.tally.sampled_ns += period_ns,
            None => self.processes.entry(task.pid).or_default().sampled_ns += period_ns,
        }
    }

    pub fn add_tick(&mut self, task: Task, row: u32) {
        if let Some(traced) = self.traced.get_mut(&task.tid) {
            traced.tally.ticks.push(row);
        }
    }

    /// Gives the samples that a report of CPU time is about.
    pub fn close(&mut self, task: Task, account: Account) -> Tally {
        if !matches!(account, Account::Process | Account::Rest) {
            return self.traced.get_mut(&task.tid).map(|traced| std::mem::take(&mut traced.tally)).unwrap_or_default();
        }
        let mut sampled_ns =
            self.processes.get_mut(&task.pid).map_or(0, |process| std::mem::take(&mut process.sampled_ns));
        sampled_ns += self.ended_ns.remove(&task.pid).unwrap_or(0);
        if account == Account::Rest {
            sampled_ns += self.ended_ns.drain().map(|(_, ended_ns)| ended_ns).sum::<u64>();
        }
        Tally { sampled_ns, ticks: Vec::new() }
    }

    /// The samples so far belong to a window that is closed.
    pub fn turn_over(&mut self) {
        for traced in self.traced.values_mut() {
            traced.tally = Tally::default();
        }
        for process in self.processes.values_mut() {
            process.sampled_ns = 0;
        }
        self.ended_ns.clear();
    }

    pub fn keep_kernel_chain(&mut self, task: Task, addresses: Vec<u64>, user: Registers) {
        if let Some(traced) = self.traced.get_mut(&task.tid) {
            let Registers { program_counter, stack_pointer, .. } = user;
            traced.spare = Some(KernelChain { addresses, program_counter, stack_pointer });
        }
    }

    /// A stop cannot show the kernel's frames. The ring's last sample of a call from the very same place can.
    pub fn take_kernel_chain(&mut self, task: Task, user: Registers) -> Option<Vec<u64>> {
        let spare = self.traced.get_mut(&task.tid)?.spare.take()?;
        let is_same_place = spare.program_counter == user.program_counter && spare.stack_pointer == user.stack_pointer;
        is_same_place.then_some(spare.addresses)
    }

    /// Counts a sample of the ring, and whether its stack went on beyond the copy.
    pub fn add_depth(&mut self, pid: i32, has_overrun: bool) {
        let process = self.processes.entry(pid).or_default();
        process.ring_samples += 1;
        process.overruns += u64::from(has_overrun);
        let share = process.overruns as f64 / process.ring_samples as f64;
        if process.overruns >= LEAST_OVERRUNS && share >= LEAST_OVERRUN_SHARE && !process.is_too_deep {
            process.is_too_deep = true;
            self.too_deep.push(pid);
        }
    }

    pub fn take_too_deep(&mut self) -> Vec<i32> {
        std::mem::take(&mut self.too_deep)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_samples_of_a_process_go_with_a_report_that_comes_after_its_end() {
        let task = |pid| Task { pid, tid: pid };
        let mut ledger = Ledger::default();
        for pid in [1, 2] {
            ledger.add_sample(task(pid), 10 * pid as u64);
            ledger.end_process(pid);
        }
        assert_eq!(ledger.close(task(1), Account::Process).sampled_ns, 10);
        assert_eq!(ledger.close(task(1), Account::Rest).sampled_ns, 20);
    }
}
