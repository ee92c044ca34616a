//! The samples that a filter keeps, on the stacks as its transforms leave them, in other tools' formats.

use super::{Query, Session, write_folded};
use crate::analysis::{Filter, GroupBy, Landing};
use crate::bundle;
use crate::formats;
use crate::profile::*;
use crate::sorting::Arrange;
use serde::{Deserialize, Serialize};
use std::io::{self, Write};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ExportFormat {
    Bundle,
    Folded,
    Pprof,
    Speedscope,
    Firefox,
}

impl ExportFormat {
    /// Each with its name and the ending of its files.
    pub const ALL: [(Self, &str, &str); 5] = [
        (Self::Bundle, "Emberline bundle", "ember"),
        (Self::Folded, "Folded stacks", "folded"),
        (Self::Pprof, "pprof", "pb.gz"),
        (Self::Speedscope, "speedscope", "speedscope.json"),
        (Self::Firefox, "Firefox Profiler", "firefox.json"),
    ];

    pub fn write(self, session: &mut Session, filter: &Filter, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Folded => write_folded(session, &counted(&session.profile, filter), out),
            Self::Bundle if *filter == Filter::default() => bundle::write(&session.profile, out),
            Self::Bundle => bundle::write(&filtered(session, filter), out),
            Self::Pprof => formats::pprof::write(&filtered(session, filter), out),
            Self::Speedscope => formats::speedscope::write(&filtered(session, filter), out),
            Self::Firefox => formats::firefox::write(&filtered(session, filter), out),
        }
    }
}

/// Readers of folded stacks take the numbers for samples, so they are, where all weigh the same and no metric is asked for.
fn counted(profile: &Profile, filter: &Filter) -> Filter {
    let mut counted = filter.clone();
    if matches!(profile.metrics()[0].weights, Weights::PerSample(_)) {
        counted.samples.metric.get_or_insert("samples".into());
    }
    counted
}

/// A profile that needs no filter to show what the filter shows. Its metric is the default.
pub fn filtered(session: &mut Session, filter: &Filter) -> Profile {
    let (scope, mut profile) = (session.scope(filter), Profile::clone(&session.profile));
    let (shape, paths) = (&scope.shape, &scope.shape.paths);
    profile.stacks.rows_mut().iter_mut().zip(paths.parent.rows()).for_each(|(stack, &parent)| stack.parent = parent);
    profile.instructions.clear();
    let mut builder = ProfileBuilder::extending(profile);
    if paths.generics_merged || matches!(shape.group_by, GroupBy::File | GroupBy::Module) {
        for id in paths.parent.ids() {
            let (frame, group) = (*scope.frame(id), &shape.groups[shape.group_of(id)]);
            let canonical = scope.profile.functions[paths.canonical[frame.function]];
            let (function, frame) = match shape.group_by {
                GroupBy::File | GroupBy::Module => (builder.named(&group.name), Frame::of(frame.function)),
                _ => (
                    Function {
                        name: builder.string(&crate::text::names::generic(scope.profile.strings.get(canonical.name))),
                        ..canonical
                    },
                    frame,
                ),
            };
            let function = builder.function(function);
            builder.profile.stacks[id].frame = builder.frame(Frame { function, ..frame });
        }
    }
    let has_frameless = paths.landing.rows().contains(&Landing::Root).then(|| builder.no_stack());
    let mut profile = builder.finish();
    for stream in &mut profile.streams {
        let kept = |&row: &usize| {
            scope.chosen_threads[stream.thread[row]] && paths.landing[stream.stack[row]] != Landing::Dropped
        };
        let rows: Vec<_> = stream
            .rows_matching(&scope.profile.strings, &filter.samples.labels, filter.samples.range_ns)
            .filter(kept)
            .collect();
        stream.keep_rows(&rows);
        stream.clip_to(filter.samples.range_ns);
        stream.stack.iter_mut().for_each(|stack| *stack = paths.resolve(*stack).or(has_frameless).unwrap_or(*stack));
        stream.metrics.arrange_by_key(|metric| metric.name != scope.metric);
    }
    profile.streams.arrange_by_key(|stream| stream.metrics.first().is_none_or(|metric| metric.name != scope.metric));
    // These two describe the whole run.
    (profile.meta.cpu_time_ns, profile.meta.stated_samples) = (None, None);
    profile
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ExportQuery(pub Filter, pub ExportFormat);

impl Query for ExportQuery {
    type Answer = Result<Vec<u8>, String>;

    fn answer(&self, session: &mut Session) -> Self::Answer {
        let mut bytes = Vec::new();
        self.1.write(session, &self.0, &mut bytes).map(|()| bytes).map_err(|error| error.to_string())
    }
}
