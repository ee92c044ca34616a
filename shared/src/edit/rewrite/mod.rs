//! The one way in which a profile is copied.
//!
//! Every struct of the model is taken apart here by a pattern that names all its fields, and put together again in the
//! same way. Never shorten those with `..`: the compiler must complain of a field that was added to the model.

mod decisions;
mod destination;
mod facts;
mod tables;
mod used;

pub(crate) use decisions::{Decisions, Edit, Retention, SourceEdit, TextKind};
pub(super) use destination::Destination;

use crate::profile::*;
use foldhash::HashMap;
use used::Used;

/// The profile as the decisions leave it.
pub(super) fn rewrite(mut profile: Profile, decisions: &mut dyn Decisions) -> Profile {
    let mut destination = match decisions.retention() {
        Retention::Everything => Destination::keeping_strings(&profile.strings),
        Retention::Used => Destination::keeping_rows_apart(),
    };
    let Copied { meta, streams, ids: _ } = copy(&mut profile, decisions, &mut destination);
    let mut rewritten = destination.into_tables(decisions);
    rewritten.meta = meta;
    rewritten.streams = streams;
    rewritten
}

/// The new id of each old stack and thread. That of a row which was left out is out of range.
pub(super) struct NewIds {
    pub stacks: Table<StackId, StackId>,
    pub threads: Table<ThreadId, ThreadId>,
}

/// The parts of a copy that are not tables. Their ids are those of the destination.
pub(super) struct Copied {
    pub meta: Meta,
    pub streams: Vec<Stream>,
    pub ids: NewIds,
}

/// Adds the tables of a profile to a destination. The profile loses its facts, samples and source text, which are moved.
pub(super) fn copy(profile: &mut Profile, decisions: &mut dyn Decisions, destination: &mut Destination) -> Copied {
    choose_samples(profile, decisions);
    let used = Used::of(profile, decisions);
    let Profile {
        meta,
        strings,
        files,
        modules,
        functions,
        frames,
        stacks,
        processes,
        threads,
        streams,
        instructions,
        sources,
    } = profile;
    let mut copier = Copier { decisions, destination, strings };

    let files = copier.files(files, &used.files, sources);
    let modules = copier.modules(modules, &used.modules);
    let functions = copier.functions(functions, &used.functions, &files, &modules);
    let frames = copier.frames(frames, &used.frames, &functions, &files);
    let stacks = copier.stacks(stacks, &used.stacks, &frames);
    let processes = copier.processes(processes, &used.processes);
    let threads = copier.threads(threads, &used.threads, &processes);
    copier.instructions(instructions, &modules, &stacks);

    let ids = NewIds { stacks, threads };
    let meta = copier.meta(std::mem::take(meta), &ids);
    let streams = streams.drain(..).map(|stream| copier.stream(stream, &ids)).collect();
    Copied { meta, streams, ids }
}

/// Leaves out the samples and calls that do not stay, and moves the samples to the stacks that they are charged to.
fn choose_samples(profile: &mut Profile, decisions: &dyn Decisions) {
    for stream in &mut profile.streams {
        if let Some(rows) = decisions.rows_kept(stream) {
            stream.keep_rows(&rows);
        }
        for stack in &mut stream.stack {
            *stack = decisions.landing(*stack);
        }
    }
    for (index, call) in std::mem::take(&mut profile.meta.calls.rows).into_iter().enumerate() {
        if decisions.keeps_call(index) {
            profile.meta.calls.rows.push(call);
        }
    }
}

/// Copies the parts of one profile. All text passes through its three methods for that.
pub(super) struct Copier<'a> {
    pub decisions: &'a mut dyn Decisions,
    pub destination: &'a mut Destination,
    /// Those of the old profile.
    pub strings: &'a Strings,
}

impl Copier<'_> {
    fn text(&mut self, kind: TextKind, text: &str) -> String {
        self.optional_text(kind, Some(text)).unwrap_or_default()
    }

    fn optional_text(&mut self, kind: TextKind, text: Option<&str>) -> Option<String> {
        self.decisions.text(kind, text?).applied_to(text?)
    }

    /// `None` if the string is removed.
    fn string(&mut self, kind: TextKind, id: StringId) -> Option<StringId> {
        let text = self.strings.get(id);
        match self.decisions.text(kind, text) {
            Edit::Keep => Some(self.destination.old_string(id, text)),
            Edit::Replace(new) => Some(self.destination.string(&new)),
            Edit::Remove => None,
        }
    }

    pub(super) fn stream(&mut self, stream: Stream, ids: &NewIds) -> Stream {
        let Stream { event, mut thread, mut stack, time_ns, counts, metrics, labels } = stream;
        for id in &mut thread {
            *id = ids.threads[*id];
        }
        for id in &mut stack {
            *id = ids.stacks[*id];
        }
        Stream {
            event: self.text(TextKind::Measure, &event),
            thread,
            stack,
            time_ns,
            counts,
            metrics: metrics.into_iter().map(|metric| self.metric(metric)).collect(),
            labels: labels.into_iter().filter_map(|label| self.label(label)).collect(),
        }
    }

    fn metric(&mut self, metric: Metric) -> Metric {
        let Metric { name, unit, exact, weights } = metric;
        Metric { name: self.text(TextKind::Measure, &name), unit: self.text(TextKind::Measure, &unit), exact, weights }
    }

    fn label(&mut self, label: Label) -> Option<Label> {
        let Label { key, mut values } = label;
        let new_key = self.optional_text(TextKind::LabelKey, Some(&key))?;
        let mut decided = HashMap::default();
        for value in &mut values {
            if let Some(old) = *value {
                *value = *decided.entry(old).or_insert_with(|| self.string(TextKind::SampleLabel { key: &key }, old));
            }
        }
        Some(Label { key: new_key, values })
    }
}
