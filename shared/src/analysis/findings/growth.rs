//! Lines whose live bytes grow steadily.
//!
//! What such a line allocated at any time is still live at the end. A cache or a queue that is bounded has only old
//! blocks left, or only young ones.

use super::{Context, Finding};
use crate::analysis::{Kind, SampleFilter, Scope, each_chosen_row, lines};
use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::{clip, units};
use foldhash::HashMap;

const SLICES: usize = 12;
/// So many must have at least a third of the usual bytes. A program may take a while to start.
const LEAST_STEADY_SLICES: usize = 9;
const LEAST_SAMPLES: u64 = 2 * SLICES as u64;
/// A shorter run is taken to be starting.
const SHORTEST_NS: u64 = 1_000_000_000;
const MOST_FINDINGS: usize = 3;
/// A title and its advice.
const LEAK: (&str, &str) = (
    "Memory that keeps growing",
    "Unless the program means to gather all this, it is a leak: free it, or bound what holds on to it.",
);
const LEAK_OR_GARBAGE: (&str, &str) = (
    "A leak, or garbage that is not collected yet",
    "Both grow alike. It is a leak if this is still so in a recording that spans several full collections.",
);

/// What one line of one process has left, by when that was allocated.
struct Survivors {
    stack: StackId,
    slices: [f64; SLICES],
    samples: u64,
}

impl Survivors {
    /// The bytes of a usual slice. The first has what a window has taken over, and the last what has had no time to die.
    fn steady_growth(&self) -> Option<f64> {
        let mut sorted = self.slices;
        sorted.arrange_by(f64::total_cmp);
        let median = sorted[SLICES / 2];
        let is_steady = |bytes: &&f64| **bytes > median / 3.0;
        let grows_still = self.slices[SLICES - 2..].iter().any(|bytes| is_steady(&bytes));
        if median == 0.0 || self.samples < LEAST_SAMPLES || !grows_still {
            return None;
        }
        if self.slices.iter().filter(is_steady).count() < LEAST_STEADY_SLICES {
            return None;
        }
        // Their mean varies less than the median.
        let usual = Vec::from_iter(self.slices.iter().filter(|&&bytes| (0.5..1.5).contains(&(bytes / median))));
        Some(usual.iter().copied().sum::<f64>() / usual.len() as f64)
    }
}

/// `scope` is that of `live-at-exit` under the filter, grouped by function.
pub(crate) fn find(scope: &Scope, kinds: &Table<FunctionId, Kind>, filter: &SampleFilter) -> Vec<Finding> {
    let profile = &scope.profile;
    let span_ns = profile.span_ns().unwrap_or(0);
    let (start_ns, end_ns) = filter.range_ns.unwrap_or((0, span_ns));
    let length_ns = end_ns.min(span_ns).saturating_sub(start_ns);
    if length_ns < SHORTEST_NS {
        return Vec::new();
    }
    let slice_ns = length_ns / SLICES as u64 + 1;
    let context = Context::new(scope, kinds);
    let has_own_code = context.own_frame.iter().any(|(_, frame)| frame.is_some());
    let mut by_line = HashMap::default();
    each_chosen_row(profile, &scope.shape, &scope.metric, filter, |row| {
        let Some(leaf) = scope.shape.paths.resolve(row.stream.stack[row.index]) else { return };
        let Some(times) = &row.stream.time_ns else { return };
        // A runtime's own tables grow as it warms up, and are nobody's leak.
        let of_library = (!has_own_code && kinds[scope.frame(leaf).function] != Kind::Standard).then_some(leaf);
        let Some(stack) = context.own_frame[leaf].or(of_library) else { return };
        let process = profile.threads[row.stream.thread[row.index]].process;
        let heap = row.stream.label(LabelKey::Heap).and_then(|label| label.values[row.index]);
        let key = (process, heap, scope.frame(stack).function, lines::place(scope.frame(stack)));
        let survivors = by_line.entry(key).or_insert(Survivors { stack, slices: [0.0; SLICES], samples: 0 });
        survivors.slices[((times[row.index].saturating_sub(start_ns) / slice_ns) as usize).min(SLICES - 1)] +=
            row.weight;
        survivors.samples += row.stream.count(row.index);
    });

    let mut findings = Vec::new();
    let may_be_garbage = profile.meta.caveats.iter().any(|caveat| caveat.is(CaveatKind::GarbageCounted));
    let (title, advice) = if may_be_garbage { LEAK_OR_GARBAGE } else { LEAK };
    let is_managed =
        |heap: Option<StringId>| heap.is_some_and(|heap| profile.strings.get(heap) == HeapName::Managed.as_str());
    let has_managed = by_line.keys().any(|&(_, heap, ..)| is_managed(heap));
    for ((process, heap, ..), survivors) in by_line {
        let Some(bytes_a_slice) = survivors.steady_growth() else { continue };
        let weight = survivors.slices.iter().sum();
        let mut place = context.name_and_line(survivors.stack);
        if profile.processes.len() > 1 {
            place += &format!(" in {}", clip(&profile.processes[process].name, 60));
        }
        // It may be what the runtime needs for itself as its heap grows.
        if has_managed && !is_managed(heap) {
            place += ", outside the runtime's own heap,";
        }
        let message = format!(
            "The live bytes of {place} grow steadily, by about {} a second. {} were still live at the end, {} of live-at-exit.",
            units::bytes(bytes_a_slice * 1e9 / slice_ns as f64),
            units::bytes(weight),
            units::percent(scope.support.share(weight))
        );
        findings.push(Finding { kind: "memory_growth", title, message, advice, weight, stack: Some(survivors.stack) });
    }
    findings.arrange_by(|a, b| b.weight.total_cmp(&a.weight).then(a.stack.cmp(&b.stack)));
    findings.truncate(MOST_FINDINGS);
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_survives_from_all_times_is_growth() {
        let growth = |slices: [u8; SLICES]| {
            Survivors { stack: StackId::from_index(0), slices: slices.map(f64::from), samples: 100 }.steady_growth()
        };
        assert_eq!(growth([5, 6, 5, 4, 5, 5, 6, 5, 5, 4, 5, 5]), Some(5.0));
        // After a start, or with what a window took over, and with garbage at the end.
        assert_eq!(growth([0, 0, 5, 5, 5, 5, 5, 5, 5, 5, 5, 90]), Some(5.0));
        assert_eq!(growth([200, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 0]), Some(5.0));
        // A cache that has filled, a queue, and a table that was built at the start.
        assert_eq!(growth([5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 0, 0]), None);
        assert_eq!(growth([0, 0, 0, 0, 0, 5, 5, 5, 5, 5, 5, 5]), None);
        assert_eq!(growth([90, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]), None);
    }
}
