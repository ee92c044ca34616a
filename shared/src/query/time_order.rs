//! The boxes of one thread's flame chart, in order of time.

use super::Window;
use super::chart::{ChartQuery, Painter, Place};
use crate::analysis::timeline::Timeline;
use crate::analysis::{Scope, Spot};
use crate::profile::{GroupId, StackId, ThreadId};

/// A thread that shares its CPU runs in slices of a few milliseconds. Were the gaps between those drawn at any zoom,
/// no box would have room for a name.
const WIDEST_BRIDGED_PX: u64 = 8;

/// A frame that has been on the stack since `start_ns`.
struct Open {
    stack: StackId,
    group: GroupId,
    start_ns: u64,
}

pub(super) fn lay_out(query: &ChartQuery, thread: ThreadId, timeline: &Timeline, scope: &Scope, painter: &mut Painter) {
    let (from, to) = query.filter.samples.axis_ns(timeline.span_ns);
    if to <= from || !scope.chosen_threads.get(thread).is_some_and(|&chosen| chosen) {
        return;
    }
    let (shape, length) = (&scope.shape, (to - from) as f64);
    let [start, end] = [query.window.start, query.window.end].map(|share| from + (share * length).round() as u64);
    let pixel_ns = ((end - start) as f64 / query.width_px) as u64;
    let selected =
        query.selection.and_then(|target| scope.settle(target.spot.stack)).map(|stack| shape.group_of(stack));

    let mut open: Vec<Open> = Vec::new();
    let close = |open: &mut Vec<Open>, kept: usize, end_ns: u64, painter: &mut Painter| {
        painter.chart.rows = painter.chart.rows.max(open.len() as u32);
        for (row, frame) in (kept as u32..).zip(open.drain(kept..)).filter(|(row, _)| query.rows.contains(row)) {
            let [start, end] = [frame.start_ns, end_ns].map(|time| (time.clamp(from, to) - from) as f64 / length);
            let place = Place { row, span: Window { start, end } };
            painter.chart.related.extend((selected == Some(frame.group)).then_some(place));
            painter.frame(place, Spot::at(frame.stack), false);
        }
    };
    let (mut now, mut path, mut last_leaf) = (start, Vec::new(), None);
    // Where samples are denser than pixels, one stands for each pixel.
    while let Some((moment, moment_end)) =
        timeline.from(thread, now).next().filter(|(moment, _)| moment.time_ns.max(now) < end)
    {
        if moment.time_ns > now + WIDEST_BRIDGED_PX * pixel_ns {
            close(&mut open, 0, now, painter);
            last_leaf = None;
        }
        now = now.max(moment.time_ns);
        let leaf = shape.paths.resolve(moment.stack);
        if std::mem::replace(&mut last_leaf, leaf) != leaf {
            path.clear();
            path.extend(leaf.into_iter().flat_map(|leaf| shape.paths.ancestry(leaf)));
            let kept = open
                .iter()
                .zip(path.iter().rev())
                .take_while(|(frame, stack)| frame.group == shape.group_of(**stack))
                .count();
            close(&mut open, kept, now, painter);
            open.extend(path.iter().rev().skip(kept).map(|&stack| Open {
                stack,
                group: shape.group_of(stack),
                start_ns: now,
            }));
        }
        now = moment_end.max(now + pixel_ns.max(1));
    }
    close(&mut open, 0, now, painter);
    let chart = &mut painter.chart;
    chart.time_axis_ns = Some((from, to));
    chart.known_ns = (start, end);
}
