//! The spans of a profile, and the samples that fall in a choice of them.

use super::SampleFilter;
use crate::profile::*;
use crate::sorting::Arrange;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub thread: ThreadId,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// Of a comparison, in which each side has its own slowest spans.
    side: Option<StringId>,
}

/// The spans that start in a filter's range on its threads, by name. Those of each name are shortest first.
pub(crate) fn by_name<'a>(profile: &'a Profile, filter: &SampleFilter) -> BTreeMap<&'a str, Vec<Span>> {
    let threads = super::scope::chosen_threads(profile, filter);
    let mut by_stack = foldhash::HashMap::<StackId, Vec<Span>>::default();
    for (stream, metric) in profile.streams_of(MetricName::Spans.as_str()) {
        let (Some(times), Some(unit_ns)) = (&stream.time_ns, metric.lasting_ns()) else { continue };
        // A span has the labels of its run, but not those of what happened in it.
        let mut labels = filter.labels.clone();
        labels.retain(|(key, _)| stream.labels.iter().any(|label| label.key == *key));
        let starting = stream.rows_starting_in(filter.range_ns);
        let sides = stream.label(LabelKey::Side);
        for row in stream.rows_matching(&profile.strings, &labels, None).filter(|row| starting.contains(row)) {
            if threads[stream.thread[row]] {
                by_stack.entry(stream.stack[row]).or_default().push(Span {
                    thread: stream.thread[row],
                    start_ns: times[row],
                    duration_ns: (stream.weight(metric, row) * unit_ns) as u64,
                    side: sides.and_then(|sides| sides.values[row]),
                });
            }
        }
    }
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (stack, spans) in by_stack {
        all.entry(profile.function_name(profile.leaf(stack).function)).or_default().extend(spans);
    }
    for spans in all.values_mut() {
        spans.arrange_by_key(|span| (span.duration_ns, span.start_ns, span.thread));
    }
    all
}

/// `spans` are shortest first.
pub(crate) fn pick(spans: &[Span], part: SpanPart) -> Vec<Span> {
    let mut sides = BTreeMap::<_, Vec<Span>>::new();
    for &span in spans {
        sides.entry(span.side).or_default().push(span);
    }
    let mut picked = Vec::new();
    for spans in sides.into_values() {
        let count = spans.len();
        let shorter_than = |limit_ns| spans.partition_point(|span| span.duration_ns < limit_ns);
        let rows = match part {
            SpanPart::All => 0..count,
            SpanPart::Starting(start_ns) => {
                picked.extend(spans.iter().filter(|span| span.start_ns == start_ns));
                continue;
            }
            SpanPart::Slowest(share) => {
                count - ((count as u64 * u64::from(share.min(10_000)) / 10_000) as usize).max(1)..count
            }
            SpanPart::Typical => count / 4..count - count / 4,
            SpanPart::Lasting(least, most) => shorter_than(least)..shorter_than(most.max(least)),
        };
        picked.extend(&spans[rows]);
    }
    picked
}

/// For each thread, the stretches of time that some spans cover: in order, and apart from each other.
pub(crate) struct Cover(Table<ThreadId, Vec<Range<u64>>>);

impl Cover {
    pub fn of(profile: &Profile, spans: &[Span]) -> Self {
        let mut by_thread = Table::filled(Vec::new(), profile.threads.len());
        for span in spans {
            by_thread[span.thread].push(span.start_ns..span.start_ns.saturating_add(span.duration_ns));
        }
        for ranges in by_thread.rows_mut() {
            ranges.arrange_by_key(|range| range.start);
            ranges.dedup_by(|later, kept| {
                let overlaps = later.start < kept.end;
                if overlaps {
                    kept.end = kept.end.max(later.end);
                }
                overlaps
            });
        }
        Self(by_thread)
    }

    /// The covered parts of a row. A sample is in or out, and what lasts is cut at the spans' ends.
    pub fn parts_of(&self, stream: &Stream, row: usize) -> impl Iterator<Item = Range<u64>> + use<'_> {
        let start = stream.time_ns.as_ref().map_or(u64::MAX, |times| times[row]);
        let end = start.saturating_add(stream.duration_ns(row).max(1));
        let ranges = &self.0[stream.thread[row]];
        let first = ranges.partition_point(|range| range.end <= start);
        let overlapping = ranges[first..].iter().take_while(move |range| range.start < end);
        overlapping.map(move |range| range.start.max(start)..range.end.min(end))
    }

    fn cut(&self, stream: &Stream) -> Stream {
        let mut rows = Vec::new();
        let mut parts = Vec::new();
        for row in 0..stream.len() {
            for part in self.parts_of(stream, row) {
                rows.push(row);
                parts.push(part);
            }
        }
        let mut cut = stream.clone();
        cut.keep_rows(&rows);
        for (old, new) in stream.metrics.iter().zip(&mut cut.metrics).filter(|(old, _)| old.lasting_ns().is_some()) {
            let weight =
                |(&row, part): (&usize, &Range<u64>)| stream.weight_within(old, row, Some((part.start, part.end)));
            new.weights = Weights::Each(rows.iter().zip(&parts).map(weight).collect());
        }
        if let Some(times) = &mut cut.time_ns {
            *times = parts.iter().map(|part| part.start).collect();
        }
        cut.sort_by_time();
        cut
    }
}

/// The same tables with the same ids, and of the samples only those in a choice of spans. So every view and every
/// export serves the choice unchanged.
pub(crate) fn within(profile: &Profile, filter: &SampleFilter, choice: &SpanChoice) -> Profile {
    let named = by_name(profile, filter).remove(&*choice.name).unwrap_or_default();
    let cover = Cover::of(profile, &pick(&named, choice.part));
    Profile {
        meta: Meta { duration_ns: profile.span_ns(), ..profile.meta.clone() },
        strings: profile.strings.clone(),
        files: profile.files.clone(),
        modules: profile.modules.clone(),
        functions: profile.functions.clone(),
        frames: profile.frames.clone(),
        stacks: profile.stacks.clone(),
        processes: profile.processes.clone(),
        threads: profile.threads.clone(),
        streams: profile.streams.iter().map(|stream| cover.cut(stream)).collect(),
        instructions: profile.instructions.clone(),
        sources: profile.sources.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The naive way asks of each nanosecond whether a span covers it.
    #[test]
    fn a_choice_keeps_exactly_the_time_that_its_spans_cover() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut builder = ProfileBuilder::new("test");
            let threads = ["a", "b"].map(|name| builder.lone_thread(name));
            let stack = builder.no_stack();
            let mut draw = || {
                let start = random.u64(..100);
                (threads[random.usize(..2)], start..start + random.u64(1..30))
            };
            let mut samples = Stream::new("cpu", vec![Metric::each("cpu", "nanoseconds")]).timed(true);
            let mut waits =
                Stream::new("waits", vec![Metric { exact: true, ..Metric::each("off-cpu", "nanoseconds") }])
                    .timed(true);
            let rows = Vec::from_iter((0..20).map(|_| draw()));
            for (thread, time) in &rows {
                samples.push(*thread, stack, time.start, &[1.0]);
                waits.push(*thread, stack, time.start, &[(time.end - time.start) as f64]);
            }
            let mut writer = SpanWriter::default();
            let mut spans = Vec::from_iter((0..8).map(|_| draw()));
            for (thread, time) in &spans {
                writer.add(&mut builder, "request", *thread, time.clone());
            }
            writer.add(&mut builder, "other", threads[0], 0..200);
            builder.profile.streams = vec![samples, waits, writer.into_stream().unwrap()];
            let profile = builder.finish();

            spans.sort_by_key(|(thread, time)| (time.end - time.start, time.start, *thread));
            let with_first_start =
                Vec::from_iter(spans.iter().filter(|span| span.1.start == spans[0].1.start).cloned());
            for (part, chosen) in [
                (SpanPart::All, &spans[..]),
                (SpanPart::Starting(spans[0].1.start), &with_first_start),
                (SpanPart::Slowest(2500), &spans[6..]),
                (SpanPart::Typical, &spans[2..6]),
            ] {
                let is_covered = |thread, time| chosen.iter().any(|span| span.0 == thread && span.1.contains(&time));
                let samples = rows.iter().filter(|(thread, time)| is_covered(*thread, time.start)).count();
                let waited = rows
                    .iter()
                    .flat_map(|(thread, time)| time.clone().filter(|&time| is_covered(*thread, time)))
                    .count();
                let choice = SpanChoice { name: "request".into(), part };
                assert_eq!(SpanChoice::parse(&choice.to_string()).as_ref(), Some(&choice));
                let cut = within(&profile, &SampleFilter::default(), &choice);
                cut.validate().unwrap();
                let totals = ["cpu", "off-cpu"].map(|metric| crate::quality::Support::of_metric(&cut, metric).total);
                assert_eq!(totals, [samples as f64, waited as f64], "seed {seed}, {part:?}");
            }
        }
    }
}
