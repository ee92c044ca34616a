//! Finds the time between a thread's waking and its getting a CPU.
//!
//! A switch record comes only when the thread runs again, so that time looks like a part of what it waited for. The
//! scheduler counts all the time that a thread spends queued. What of that was no preemption came at the ends of waits.

use super::recording::{Rows, Waited};
use crate::model::Queued;
use emberline_shared::profile::{StackId, ThreadId, WaitKind};
use foldhash::HashMap;

/// Less is the ordinary cost of waking an idle CPU, and not worth a row.
const LEAST_NS: u64 = 100_000;

/// Cuts that time off the ends of the waits, and adds it as waits for a CPU on the same stacks.
pub fn split(rows: &mut Rows<StackId, Waited>, readings: &[Queued]) {
    let mut by_thread = HashMap::<ThreadId, Vec<(u64, usize)>>::default();
    for (row, wait) in rows.value.iter().enumerate() {
        by_thread.entry(rows.thread[row]).or_default().push((rows.time_ns[row] + wait.duration_ns, row));
    }
    for ends in by_thread.values_mut() {
        ends.sort_unstable();
    }
    let mut last = HashMap::default();
    for reading in readings {
        let (Some(before), Some(ends)) = (last.insert(reading.thread, reading), by_thread.get(&reading.thread)) else {
            continue;
        };
        let ended_by = |time_ns: u64| ends.partition_point(|&(end_ns, _)| end_ns <= time_ns);
        let ended = ends.get(ended_by(before.time_ns)..ended_by(reading.time_ns)).unwrap_or_default();
        share_out(rows, ended.iter().map(|&(_, row)| row), reading.total_ns.saturating_sub(before.total_ns));
    }
}

/// Each waking gets an equal part, as far as its wait was that long.
fn share_out(rows: &mut Rows<StackId, Waited>, ended: impl Iterator<Item = usize>, queued_ns: u64) {
    let (preempted, mut woken): (Vec<_>, Vec<_>) = ended.partition(|&row| rows.value[row].class == WaitKind::Cpu);
    let mut left_ns = queued_ns.saturating_sub(preempted.iter().map(|&row| rows.value[row].duration_ns).sum());
    woken.sort_by_key(|&row| rows.value[row].duration_ns);
    for (index, &row) in woken.iter().enumerate() {
        let duration_ns = (left_ns / (woken.len() - index) as u64).min(rows.value[row].duration_ns);
        left_ns -= duration_ns;
        if duration_ns >= LEAST_NS {
            rows.value[row].duration_ns -= duration_ns;
            rows.time_ns.push(rows.time_ns[row] + rows.value[row].duration_ns);
            rows.thread.push(rows.thread[row]);
            rows.stack.push(rows.stack[row]);
            rows.value.push(Waited { class: WaitKind::Cpu, duration_ns, ..rows.value[row] });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queued_time_that_was_no_preemption_comes_off_the_ends_of_the_waits() {
        const MS: u64 = 1_000_000;
        let waits =
            [(0, 10, WaitKind::Sleep), (12, 3, WaitKind::Cpu), (20, 1, WaitKind::Lock), (40, 10, WaitKind::Disk)];
        let mut rows = Rows {
            time_ns: waits.map(|(start, ..)| start * MS).into(),
            thread: vec![0.into(); 4],
            stack: vec![0.into(); 4],
            value: waits.map(|(_, ms, class)| Waited { class, duration_ns: ms * MS, is_inferred: false }).into(),
        };
        let readings = [(1, 100), (30, 108), (60, 108)].map(|(ms, total)| Queued {
            thread: 0.into(),
            time_ns: ms * MS,
            total_ns: total * MS,
        });
        split(&mut rows, &readings);
        let describe =
            |(start_ns, wait): (&u64, &Waited)| format!("{} {} {}", start_ns / MS, wait.class, wait.duration_ns / MS);
        let found = Vec::from_iter(rows.time_ns.iter().zip(&rows.value).map(describe));
        assert_eq!(found, ["0 sleep 6", "12 cpu 3", "20 lock 0", "40 disk 10", "20 cpu 1", "6 cpu 4"]);
    }
}
