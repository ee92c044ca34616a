//! The metric `lock-held`: the time that threads waited for a mutex, on the stacks of the threads that had it meanwhile.
//!
//! A mutex says who has it when a waiter is read. From then on, each waiter that wakes is taken to have it.

use super::recording::Recording;
use super::streams::has_metric;
use crate::model::Contention;
use emberline_shared::profile::*;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// `others` are the recording's streams of CPU time and of waits.
pub fn stream(builder: &mut ProfileBuilder, recording: &Recording, others: &[Stream]) -> Option<Stream> {
    if recording.contentions.is_empty() {
        return None;
    }
    let mut by_mutex = BTreeMap::<_, Vec<_>>::new();
    for contention in &recording.contentions {
        by_mutex
            .entry((builder.profile.threads[contention.waiter].process, contention.mutex))
            .or_default()
            .push(contention);
    }
    let doings = Doings::of(others);
    let unseen = Function { role: Role::NoStack, ..builder.named("[holder not sampled]") };
    let unseen = builder.frame_in(unseen, None);
    let unseen = builder.stack(None, unseen);
    let metric = Metric::each(MetricName::LockHeld.as_str(), "nanoseconds");
    let mut stream = Stream { counts: Counts::Unknown, ..Stream::new("holders", vec![metric]).timed(true) };
    for held in by_mutex.values().flat_map(|contentions| holdings(contentions)) {
        let time_ns = recording.since_start_ns(held.time_ns.start)..recording.since_start_ns(held.time_ns.end);
        for (stack, length_ns) in doings.during(held.holder, &time_ns) {
            stream.push(
                held.holder,
                stack.unwrap_or(unseen),
                time_ns.start,
                &[(length_ns * held.waiters as f64).round()],
            );
        }
    }
    Some(stream)
}

/// A stretch in which one thread had a mutex, and the same number waited for it.
#[derive(Debug, PartialEq)]
struct Holding {
    holder: ThreadId,
    waiters: u32,
    time_ns: Range<u64>,
}

fn holdings(contentions: &[&Contention]) -> Vec<Holding> {
    let mut changes = Vec::new();
    for contention in contentions {
        changes.push((contention.time_ns.start, 1, contention.holder));
        changes.push((contention.time_ns.end, -1, contention.waiter));
    }
    changes.sort_unstable();
    let mut holdings = Vec::new();
    let mut waiters = 0;
    for &[(start_ns, change, holder), (end_ns, ..)] in changes.array_windows() {
        waiters += change;
        if waiters > 0 && start_ns < end_ns {
            holdings.push(Holding { holder, waiters: i32::unsigned_abs(waiters), time_ns: start_ns..end_ns });
        }
    }
    holdings
}

/// What each thread did, in order of time. A sample lasts for no time.
struct Doings(HashMap<ThreadId, Vec<(Range<u64>, StackId)>>);

impl Doings {
    fn of(streams: &[Stream]) -> Self {
        let mut by_thread = HashMap::<_, Vec<_>>::default();
        for stream in streams {
            let is_waiting = has_metric(stream, MetricName::OffCpu) || has_metric(stream, MetricName::Idle);
            if !is_waiting && !has_metric(stream, MetricName::Samples) {
                continue;
            }
            for (row, &start_ns) in stream.time_ns.iter().flatten().enumerate() {
                let end_ns = start_ns + if is_waiting { stream.duration_ns(row) } else { 0 };
                by_thread.entry(stream.thread[row]).or_default().push((start_ns..end_ns, stream.stack[row]));
            }
        }
        for doings in by_thread.values_mut() {
            doings.sort_by_key(|(time_ns, _)| time_ns.end);
        }
        Self(by_thread)
    }

    /// Shares a stretch out. Waits get their overlaps with it, and the samples in it equal parts of the rest.
    fn during(&self, thread: ThreadId, time_ns: &Range<u64>) -> BTreeMap<Option<StackId>, f64> {
        let doings = self.0.get(&thread).map_or(&[][..], Vec::as_slice);
        let first = doings.partition_point(|(doing, _)| doing.end < time_ns.start);
        let mut shares = BTreeMap::new();
        let mut samples = Vec::new();
        let mut running_ns = time_ns.end - time_ns.start;
        for (doing, stack) in doings[first..].iter().take_while(|(doing, _)| doing.start < time_ns.end) {
            if doing.is_empty() {
                samples.push(Some(*stack));
                continue;
            }
            let overlap_ns = (doing.end.min(time_ns.end) - doing.start.max(time_ns.start)).min(running_ns);
            running_ns -= overlap_ns;
            *shares.entry(Some(*stack)).or_default() += overlap_ns as f64;
        }
        if samples.is_empty() {
            samples.push(None);
        }
        for &stack in &samples {
            *shares.entry(stack).or_default() += running_ns as f64 / samples.len() as f64;
        }
        shares.retain(|_, length_ns| *length_ns > 0.0);
        shares
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_that_wakes_is_the_next_holder() {
        let [first, second, third] = [0, 1, 2].map(ThreadId::from);
        let wait = |waiter, time_ns| Contention { mutex: 8, waiter, holder: first, time_ns };
        let found = holdings(&[&wait(second, 10..30), &wait(third, 20..50)]);
        let expected = [(first, 1, 10..20), (first, 2, 20..30), (second, 1, 30..50)];
        assert_eq!(found, expected.map(|(holder, waiters, time_ns)| Holding { holder, waiters, time_ns }));
    }
}
