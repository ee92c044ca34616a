//! Asynchronous events. Those of one category and id are one operation, whose spans nest, whichever thread wrote them.

use super::Lane;
use crate::formats::spans::Span;
use crate::profile::*;
use crate::sorting::Arrange;
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Operation<'a> {
    /// Empty for an id that all processes share.
    pub pid: &'a str,
    pub category: &'a str,
    pub scope: &'a str,
    pub id: &'a str,
}

pub struct Mark<'a> {
    pub time: f64,
    pub lane: Lane<'a>,
    /// An end need not have a name.
    pub frame: Option<FrameId>,
    pub is_begin: bool,
}

#[derive(Default)]
pub struct Operations<'a>(BTreeMap<Operation<'a>, Vec<Mark<'a>>>);

#[derive(Default)]
pub struct Paired<'a> {
    /// Each stretch in which an operation has any span open, with the lane on which that began.
    pub operations: Vec<(Lane<'a>, Vec<Span>)>,
    pub never_begun: u64,
    pub never_ended: u64,
}

impl<'a> Operations<'a> {
    pub fn add(&mut self, operation: Operation<'a>, mark: Mark<'a>) {
        self.0.entry(operation).or_default().push(mark);
    }

    pub fn times(&self) -> impl Iterator<Item = f64> {
        self.0.values().flatten().map(|mark| mark.time)
    }

    /// An end belongs to the latest open span of its name. One that is never ended lasts until `last`.
    pub fn pair(self, builder: &mut ProfileBuilder, last: f64) -> Paired<'a> {
        let mut paired = Paired::default();
        for mut marks in self.0.into_values() {
            marks.arrange_by(|a, b| a.time.total_cmp(&b.time));
            let mut open = Open::default();
            for mark in marks {
                if mark.is_begin && open.count == 0 {
                    paired.operations.push((mark.lane, Vec::new()));
                    open = Open::default();
                }
                match paired.operations.last_mut() {
                    Some((_, spans)) if mark.is_begin => {
                        let frame = mark.frame.unwrap_or_else(|| {
                            let function = builder.named("(unnamed)");
                            builder.frame_in(function, None)
                        });
                        open.begin(frame);
                        spans.push(Span { start: mark.time, end: last, frame });
                    }
                    Some((_, spans)) if let Some(index) = open.end(mark.frame) => spans[index].end = mark.time,
                    _ => paired.never_begun += 1,
                }
            }
            paired.never_ended += open.count;
        }
        paired
    }
}

/// The spans of one stretch, by their indexes. The two lists may still hold some that have ended.
#[derive(Default)]
struct Open {
    has_ended: Vec<bool>,
    all: Vec<usize>,
    by_name: HashMap<FrameId, Vec<usize>>,
    count: u64,
}

impl Open {
    fn begin(&mut self, frame: FrameId) {
        self.all.push(self.has_ended.len());
        self.by_name.entry(frame).or_default().push(self.has_ended.len());
        self.has_ended.push(false);
        self.count += 1;
    }

    fn end(&mut self, frame: Option<FrameId>) -> Option<usize> {
        let candidates = match frame {
            Some(frame) => self.by_name.get_mut(&frame)?,
            None => &mut self.all,
        };
        let index = std::iter::from_fn(|| candidates.pop()).find(|&index| !self.has_ended[index])?;
        self.has_ended[index] = true;
        self.count -= 1;
        Some(index)
    }
}

/// Puts operations that do not overlap on one track, so that there are no more tracks than ran at once. Each has its pid.
pub fn tracks<'a>(mut operations: Vec<(Lane<'a>, Vec<Span>)>) -> Vec<(&'a str, Vec<Span>)> {
    operations.arrange_by(|(_, a), (_, b)| a[0].start.total_cmp(&b[0].start));
    let origin = operations.first().map_or(0.0, |(_, spans)| spans[0].start);
    // Times that are not negative are ordered as their bits are.
    let order_of = |time: f64| (time - origin).to_bits();
    let mut tracks: Vec<(&str, Vec<Span>)> = Vec::new();
    // For each process, when each of its tracks is free again.
    let mut ends = HashMap::<&str, BinaryHeap<Reverse<(u64, usize)>>>::default();
    for ((pid, _), spans) in operations {
        let ends = ends.entry(pid).or_default();
        let is_free = ends.peek().is_some_and(|&Reverse((end, _))| end <= order_of(spans[0].start));
        let index = if is_free && let Some(Reverse((_, index))) = ends.pop() {
            index
        } else {
            tracks.push((pid, Vec::new()));
            tracks.len() - 1
        };
        ends.push(Reverse((spans.iter().map(|span| order_of(span.end)).max().unwrap_or(0), index)));
        tracks[index].1.extend(spans);
    }
    tracks
}
