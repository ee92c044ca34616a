//! Spans as they are drawn on the tracks.

use super::Session;
use crate::analysis::spans::{self, Span};
use crate::analysis::{Filter, SampleFilter};
use crate::profile::*;
use serde::{Deserialize, Serialize};

/// For each of some tracks, the spans of the name that a filter chooses, or else of the name with the most time.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TrackSpansQuestion {
    pub filter: Filter,
    pub tracks: Vec<u32>,
    /// Of the spans that start in one, only the longest is given. A chosen one comes before any other.
    pub buckets: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SpanMark {
    pub name: String,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub is_chosen: bool,
}

/// Wider than any screen.
const MOST_BUCKETS: u32 = 4096;

impl TrackSpansQuestion {
    pub(super) fn answer(&self, session: &mut Session) -> Vec<(u32, Vec<SpanMark>)> {
        let timeline = session.timeline(&self.filter);
        let profile = &session.profile;
        let all = spans::by_name(profile, &SampleFilter::default());
        let choice = self.filter.samples.span_choice();
        let shown = match &choice {
            Some(choice) => all.get_key_value(&*choice.name),
            None => all.iter().rev().max_by_key(|(_, spans)| super::spans::total_ns(spans)),
        };
        let Some((&name, spans)) = shown else { return Vec::new() };
        let chosen = choice.as_ref().map(|choice| {
            let in_filter = spans::by_name(profile, &self.filter.samples).remove(name).unwrap_or_default();
            spans::pick(&in_filter, choice.part)
        });
        let buckets = self.buckets.clamp(1, MOST_BUCKETS) as usize;
        let bucket_ns = profile.span_ns().unwrap_or(0) / buckets as u64 + 1;
        let marks_of = |threads: &[ThreadId]| {
            let mut is_on_track = Table::filled(false, profile.threads.len());
            for &thread in threads {
                is_on_track[thread] = true;
            }
            let mut longest = vec![None::<(Span, bool)>; buckets];
            // Both lists are shortest first, so a later span takes the place of an earlier one.
            let flagged =
                spans.iter().map(|&span| (span, false)).chain(chosen.iter().flatten().map(|&span| (span, true)));
            for (span, is_chosen) in flagged.filter(|(span, _)| is_on_track[span.thread]) {
                longest[((span.start_ns / bucket_ns) as usize).min(buckets - 1)] = Some((span, is_chosen));
            }
            let mark = |(Span { start_ns, duration_ns, .. }, is_chosen)| SpanMark {
                name: name.into(),
                start_ns,
                duration_ns,
                is_chosen,
            };
            longest.into_iter().flatten().map(mark).collect()
        };
        self.tracks.iter().filter_map(|&id| Some((id, marks_of(&timeline.tracks.get(id as usize)?.threads)))).collect()
    }
}
