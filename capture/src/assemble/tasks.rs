//! The streams of the time that async tasks were suspended.

use super::goroutines::Lanes;
use super::recording::{Recording, Rows, Suspended};
use super::streams::{fill, set_weights};
use emberline_shared::profile::*;
use emberline_shared::text::units;
use foldhash::HashSet;

/// With fewer, one look more or less moves a total by over 5%.
const LEAST_LOOKS: usize = 20;

/// The suspensions of a goroutine during its spans are on its own thread, and so are a part of `wall` too.
pub fn streams(
    builder: &mut ProfileBuilder,
    mut rows: Rows<StackId, Suspended>,
    lanes: &Lanes,
    recording: &Recording,
) -> Vec<Stream> {
    warn_of_few_looks(builder, &rows.time_ns);
    let mut outside_spans = Vec::new();
    let mut in_spans = Vec::new();
    for (row, suspended) in rows.value.iter().enumerate() {
        if let Some(goroutine) = suspended.goroutine
            && let Some(lane) = lanes.at(&builder.profile, rows.thread[row], goroutine, rows.time_ns[row])
        {
            rows.thread[row] = lane;
            in_spans.push(row);
        } else {
            outside_spans.push(row);
        }
    }
    let metrics = [MetricName::TaskWait, MetricName::Wall].map(|name| Metric::each(name.as_str(), "nanoseconds"));
    let mut of_lanes = Stream::new("tasks", metrics.into());
    let looks = fill(&mut of_lanes, rows, recording);
    set_weights(&mut of_lanes, &Vec::from_iter(looks.iter().map(|look| look.total_ns as f64)));
    of_lanes.counts = Counts::Each(looks.iter().map(|look| look.count).collect());

    let mut others = of_lanes.clone();
    others.metrics.truncate(1);
    others.keep_rows(&outside_spans);
    of_lanes.keep_rows(&in_spans);
    [others, of_lanes].into_iter().filter(|stream| !stream.is_empty()).collect()
}

/// The samples of one look are many, but all of one moment, which their intervals do not allow for.
fn warn_of_few_looks(builder: &mut ProfileBuilder, times_ns: &[u64]) {
    let looks = HashSet::from_iter(times_ns).len();
    if (1..LEAST_LOOKS).contains(&looks) {
        let message = format!(
            "The tasks were seen in only {}, so a figure can be off by {} or more, whatever its interval. Record for longer.",
            units::counted(looks as u64, "look"),
            units::percent(1.0 / looks as f64)
        );
        builder.add_caveat(CaveatKind::TasksUndersampled, message);
    }
}
