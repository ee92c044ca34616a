//! Threads over time: their tracks, and one moment of one track.

use super::{Query, Scale, Session};
use crate::analysis::*;
use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::clip;
use serde::{Deserialize, Serialize};
use std::ops::Range;

const MOST_MOMENT_FRAMES: usize = 12;
const MOST_LISTED_THREADS: usize = 200;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TracksQuery {
    pub metric: Option<String>,
    pub buckets: u32,
    /// The tracks that are not as they start: pools opened, processes closed.
    pub toggled: Vec<u32>,
    pub rows: Range<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Tracks {
    pub scale: Scale,
    pub count: u32,
    pub first: u32,
    pub rows: Vec<TrackRow>,
}

#[derive(Serialize, Deserialize)]
pub struct TrackRow {
    pub id: u32,
    pub name: String,
    pub detail: String,
    pub depth: u8,
    /// `None` if it has no tracks inside.
    pub open: Option<bool>,
    /// Empty for the track of everything, as in a filter.
    pub threads: Vec<ThreadId>,
    pub weight: f64,
    pub levels: Vec<u8>,
    /// In each bucket, what its threads mostly waited for; empty if waits were not recorded.
    pub states: Vec<Option<WaitClass>>,
}

fn of_metric(metric: &Option<String>) -> Filter {
    Filter { samples: SampleFilter { metric: metric.clone(), ..SampleFilter::default() }, ..Filter::default() }
}

impl Query for TracksQuery {
    type Answer = Tracks;

    fn answer(&self, session: &mut Session) -> Tracks {
        self.under(&of_metric(&self.metric), session)
    }
}

/// The tracks under a filter. They show all the time and all threads, which are picked on them, but their shares are
/// those of the filter's range, labels and transforms.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TracksQuestion(pub TracksQuery, pub Filter);

impl TracksQuestion {
    pub(super) fn answer(&self, session: &mut Session) -> Tracks {
        let Self(query, filter) = self;
        let mut filter = filter.clone();
        filter.samples.threads.clear();
        query.under(&filter, session)
    }
}

impl TracksQuery {
    fn under(&self, filter: &Filter, session: &mut Session) -> Tracks {
        let timeline = session.timeline(filter);
        let shares = session.thread_shares(filter);
        let (mut shown, mut closed_at) = (Vec::new(), u8::MAX);
        for (id, track) in (0..).zip(&timeline.tracks) {
            if track.depth <= closed_at {
                let has_tracks = timeline.tracks.get(id as usize + 1).is_some_and(|next| next.depth > track.depth);
                let open = has_tracks.then(|| track.is_pool == self.toggled.contains(&id));
                closed_at = if open == Some(false) { track.depth } else { u8::MAX };
                shown.push((id, track, open));
            }
        }
        let waits = session.waits();
        let row = |&(id, track, open): &(u32, &timeline::Track, _)| TrackRow {
            id,
            name: clip(&track.name, 100).into(),
            detail: track.detail.clone(),
            depth: track.depth,
            open,
            threads: if id == 0 { Vec::new() } else { track.threads.clone() },
            weight: track.threads.iter().map(|&thread| shares.weights[thread]).sum(),
            levels: timeline.levels(&track.threads, self.buckets as usize),
            states: waits.as_ref().map(|waits| waits.states(&track.threads, self.buckets as usize)).unwrap_or_default(),
        };
        let rows = shown.iter().skip(self.rows.start as usize).take(self.rows.len()).map(row).collect();
        Tracks { scale: shares.scale.clone(), count: shown.len() as u32, first: self.rows.start, rows }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct MomentQuery {
    pub filter: Filter,
    pub track: u32,
    pub time_ns: u64,
}

#[derive(Serialize, Deserialize)]
pub struct MomentAnswer {
    pub time_ns: u64,
    /// How many of the track's threads were running.
    pub running: u32,
    /// One of those.
    pub thread: String,
    /// Innermost first, as the transforms leave it.
    pub stack: Vec<(String, Kind)>,
    pub more_frames: u32,
    /// What that thread was waiting for, if none was running.
    pub waiting: Option<WaitClass>,
}

impl Query for MomentQuery {
    type Answer = MomentAnswer;

    fn answer(&self, session: &mut Session) -> MomentAnswer {
        let (timeline, shape) = (session.timeline(&self.filter), session.shape_as_claimed(&self.filter));
        let threads = timeline.tracks.get(self.track as usize).map_or(&[][..], |track| &track.threads);
        let moment_in = |timeline: &timeline::Timeline, thread: ThreadId| {
            let (moment, _) =
                timeline.from(thread, self.time_ns).next().filter(|(moment, _)| moment.time_ns <= self.time_ns)?;
            Some((thread, moment))
        };
        let running: Vec<_> = threads
            .iter()
            .filter_map(|&thread| moment_in(&timeline, thread))
            .filter(|(_, moment)| moment.wait.is_none())
            .collect();
        let shown = running.first().copied().or_else(|| {
            let waits = session.waits()?;
            typical_waiter(&Vec::from_iter(threads.iter().filter_map(|&thread| moment_in(&waits, thread))))
        });
        let leaf = shown.and_then(|(_, moment)| shape.paths.resolve(moment.stack));
        let mut frames = leaf
            .into_iter()
            .flat_map(|leaf| shape.paths.ancestry(leaf))
            .map(|stack| &shape.groups[shape.group_of(stack)]);
        MomentAnswer {
            time_ns: self.time_ns,
            running: running.len() as u32,
            waiting: shown.and_then(|(_, moment)| moment.wait),
            thread: shown.map(|(thread, _)| thread_title(&session.profile.threads[thread])).unwrap_or_default(),
            stack: frames
                .by_ref()
                .take(MOST_MOMENT_FRAMES)
                .map(|group| (clip(&group.label, 100).into(), group.kind))
                .collect(),
            more_frames: frames.count() as u32,
        }
    }
}

/// One of the threads that are in the commonest wait, which is the one that colours their track.
fn typical_waiter(waiters: &[(ThreadId, timeline::Moment)]) -> Option<(ThreadId, timeline::Moment)> {
    let mut counts = timeline::WaitSums::default();
    for class in waiters.iter().filter_map(|(_, moment)| moment.wait) {
        counts[class as usize] += 1.0;
    }
    let commonest = timeline::commonest_wait(&counts);
    waiters.iter().copied().find(|(_, moment)| moment.wait == commonest)
}

fn thread_title(thread: &Thread) -> String {
    format!("{}{}", clip(&thread.name, 60), thread.tid.map(|tid| format!(" ({tid})")).unwrap_or_default())
}

/// The busiest of the chosen threads, in the chosen range.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ThreadsQuery(pub Filter);

impl Query for ThreadsQuery {
    type Answer = Vec<(ThreadId, String)>;

    fn answer(&self, session: &mut Session) -> Self::Answer {
        let scope = session.scope(&self.0);
        let weights = scope.weight_by_thread(|_| true);
        let mut threads: Vec<_> = weights.ids().filter(|&thread| weights[thread] > 0.0).collect();
        threads.arrange_by(|&a, &b| weights[b].total_cmp(&weights[a]));
        threads
            .into_iter()
            .take(MOST_LISTED_THREADS)
            .map(|thread| (thread, thread_title(&scope.profile.threads[thread])))
            .collect()
    }
}

/// The names of some threads, with their ids.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ThreadNamesQuestion(pub Vec<ThreadId>);

impl ThreadNamesQuestion {
    pub(super) fn answer(&self, session: &Session) -> Vec<String> {
        self.0.iter().filter_map(|&thread| session.profile.threads.get(thread)).map(thread_title).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUCKETS: u32 = 50;

    /// A pool in which each thread waits once, for a kind of thing and through a range of time.
    fn pool(waits: &[(&str, Range<u64>)]) -> Session {
        let mut builder = ProfileBuilder::new("test");
        let process = builder.process(Some(1), "app");
        let stack = builder.no_stack();
        let metric = Metric { exact: true, ..Metric::each("off-cpu", "nanoseconds") };
        let mut stream = Stream::new("waits", vec![metric]).timed(true);
        for (tid, (kind, time)) in (1..).zip(waits) {
            let thread = builder.thread(process, Some(tid), "worker");
            stream.push(thread, stack, time.start, &[(time.end - time.start) as f64]);
            stream.label_last(WAIT_LABEL, builder.string(kind));
        }
        builder.profile.streams.push(stream);
        Session::new(builder.finish(), None)
    }

    /// What the band of all threads shows in the middle of the time, and what its card says there.
    fn band_and_card(mut session: Session) -> [Option<WaitClass>; 2] {
        let query = TracksQuery { metric: None, buckets: BUCKETS, toggled: Vec::new(), rows: 0..1 };
        let band = query.answer(&mut session).rows[0].states[BUCKETS as usize / 2];
        let time_ns = session.profile.span_ns().unwrap() / 2;
        let card = MomentQuery { filter: Filter::default(), track: 0, time_ns }.answer(&mut session);
        [band, card.waiting]
    }

    #[test]
    fn the_band_and_the_card_of_a_pool_name_the_wait_that_most_of_it_is_in() {
        let waits = [("pipe", 0..1000), ("lock", 0..1000), ("lock", 0..1000)];
        assert_eq!(band_and_card(pool(&waits)), [Some(WaitClass::Lock); 2]);
    }

    #[test]
    fn a_tie_of_waits_is_settled_alike_whatever_their_order_and_length() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut waits =
                ["sleep", "pipe"].map(|kind| (kind, random.u64(..1_000_000)..random.u64(90..110) * 999_983));
            random.shuffle(&mut waits);
            assert_eq!(band_and_card(pool(&waits)), [Some(WaitClass::Pipe); 2], "seed {seed}");
        }
    }
}
