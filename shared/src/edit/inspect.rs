//! Lists all that a profile tells whoever gets it. It is the rewrite's own walk, with decisions that only look, so it
//! meets every piece of text that a copy would hold.

use super::folders::without_folders;
use super::redact::{is_host_key, is_own_label, is_regular_expression};
use super::rewrite::{Decisions, Edit, TextKind, rewrite};
use crate::profile::*;
use crate::text::units;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Disclosed {
    pub title: String,
    /// The option of `emberline redact` that removes it.
    pub removed_by: Option<String>,
    pub items: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Command,
    Labels,
    Calls,
    Host,
    Source,
    MachineCode,
    Paths,
    Modules,
    Repositories,
    Tasks,
    Rest,
    Expressions,
    NamesWithPaths,
    Evidence,
    Unused,
    Caveats,
    Checksums,
    Measures,
    Functions,
    Claims,
}

/// Each with its title, and the option that removes it. Scripts read these as JSON, so those up to "Also" keep
/// their places and the form of their items.
const SECTIONS: [(Section, &str, Option<&str>); 20] = [
    (Section::Command, "Command line", Some("--arguments")),
    (Section::Labels, "Labels, and names of compared files", Some("--arguments")),
    (Section::Calls, "Arguments and results of calls", Some("--arguments")),
    (Section::Host, "Host name", Some("--host")),
    (Section::Source, "Source text", Some("--source")),
    (Section::MachineCode, "Machine code", Some("--source")),
    (Section::Paths, "Paths of files without text", Some("--paths")),
    (Section::Modules, "Programs and libraries", Some("--paths")),
    (Section::Repositories, "Repositories", Some("--paths")),
    (Section::Tasks, "Names of threads and processes", None),
    (Section::Rest, "Also", None),
    (Section::Expressions, "Regular expressions", Some("--source")),
    (Section::NamesWithPaths, "Names and messages that hold a path", Some("--paths")),
    (Section::Evidence, "Where files came from, or were looked for", Some("--paths")),
    (Section::Unused, "Text that no sample refers to", Some("--source")),
    (Section::Caveats, "Caveats", None),
    (Section::Checksums, "Checksums of files", None),
    (Section::Measures, "What was measured, and by which tool", None),
    (Section::Functions, "Names of functions, parameters and types", None),
    (Section::Claims, "Patterns that say which code is yours", None),
];

pub(crate) fn disclosed(profile: &Profile) -> Vec<Disclosed> {
    let mut lister = Lister { profile, items: BTreeMap::new() };
    rewrite(profile.clone(), &mut lister);
    lister.add_calls();
    lister.add_counts();
    let section = |(section, title, removed_by): (Section, &str, Option<&str>)| Disclosed {
        title: title.into(),
        removed_by: removed_by.map(String::from),
        items: lister.items.remove(&section).unwrap_or_default().into_iter().collect(),
    };
    SECTIONS.map(section).into()
}

struct Lister<'a> {
    profile: &'a Profile,
    items: BTreeMap<Section, BTreeSet<String>>,
}

impl Decisions for Lister<'_> {
    fn text(&mut self, kind: TextKind, text: &str) -> Edit {
        match kind {
            // The line holds the arguments too.
            TextKind::Program => self.add(Section::Command, self.profile.meta.command_line()),
            TextKind::Argument => {}
            TextKind::Host => self.add(Section::Host, text),
            TextKind::Machine => self.add_name(Section::Rest, text),
            TextKind::Fact | TextKind::Measure => self.add_name(Section::Measures, text),
            TextKind::LabelKey => self.add_key_without_values(text),
            TextKind::SampleLabel { key } if is_own_label(key, text) => {
                self.add(Section::Measures, format!("{key}={text}"))
            }
            TextKind::ProfileLabel { key } | TextKind::SampleLabel { key } => {
                self.add(Section::Labels, format!("{key}={text}"));
                if is_host_key(key) {
                    self.add(Section::Host, format!("{key}={text}"));
                }
            }
            TextKind::RecordedValues { key } => self.add_recorded_values(key),
            TextKind::Claim => self.add_name(Section::Claims, text),
            TextKind::SideName(_) => self.add(Section::Labels, text),
            TextKind::Caveat => self.add_name(Section::Caveats, text),
            TextKind::TaskName => self.add_name(Section::Tasks, text),
            TextKind::FunctionName(_) if is_regular_expression(text) => self.add(Section::Expressions, text),
            TextKind::FunctionName(_) | TextKind::Signature => self.add_name(Section::Functions, text),
            TextKind::FilePath(file) => self.add_file(file),
            TextKind::Evidence | TextKind::PathInRepository => self.add(Section::Evidence, text),
            TextKind::Checksum => self.add(Section::Checksums, text),
            TextKind::Repository(file) => self.add_repository(file),
            TextKind::SourceLink => self.add(Section::Repositories, text),
            TextKind::ModulePath(module) | TextKind::BuildId(module) => self.add_module(module),
            // Machine code is listed by its amount, as source text is by its files.
            TextKind::Instruction => {}
            TextKind::Unused => self.add(Section::Unused, text),
        }
        Edit::Keep
    }
}

impl Lister<'_> {
    fn add(&mut self, section: Section, item: impl Into<String>) {
        let item = item.into();
        if !item.is_empty() {
            self.items.entry(section).or_default().insert(item);
        }
    }

    /// A name that holds a path is also listed apart, since it would be overlooked among thousands.
    fn add_name(&mut self, section: Section, name: &str) {
        self.add(section, name);
        if without_folders(name) != name {
            self.add(Section::NamesWithPaths, name);
        }
    }

    /// Any other key is listed with each of its values.
    fn add_key_without_values(&mut self, key: &str) {
        let labels = self.profile.streams.iter().flat_map(|stream| &stream.labels);
        let mut values = labels.filter(|label| label.key == key).flat_map(|label| label.values.iter().flatten());
        if values.next().is_none() && !self.profile.meta.labels.contains_key(key) && LabelKey::parse(key).is_none() {
            self.add(Section::Labels, key);
        }
    }

    fn add_file(&mut self, file: FileId) {
        let file = &self.profile.files[file];
        let Some(text) = file.content.as_ref().and_then(|hash| self.profile.sources.get(hash)) else {
            return self.add(Section::Paths, &file.path);
        };
        let state = match file.upstream.as_ref().map(|upstream| upstream.state) {
            Some(FileState::Modified) => ", modified",
            Some(FileState::Untracked) => ", untracked",
            Some(FileState::Committed | FileState::Unknown) | None => "",
        };
        let size = units::bytes(text.size() as f64);
        self.add(Section::Source, format!("{} ({size}, {}{state})", file.path, file.trust.word()));
    }

    fn add_repository(&mut self, file: FileId) {
        if let Some(upstream) = &self.profile.files[file].upstream {
            let repository = upstream.repository.as_deref().unwrap_or("a local repository");
            self.add(Section::Repositories, format!("{repository} at {}", upstream.commit));
        }
    }

    fn add_module(&mut self, module: ModuleId) {
        let module = &self.profile.modules[module];
        match &module.build_id {
            Some(id) => self.add(Section::Modules, format!("{} (build ID {id})", module.path)),
            None => self.add(Section::Modules, &module.path),
        }
    }

    fn add_recorded_values(&mut self, key: &str) {
        let meta = &self.profile.meta;
        if key == BEHAVIOUR_KEY {
            for change in meta.behaviour().unwrap_or_default().changes {
                self.add(Section::Calls, format!("{}({}): {}", change.function, change.inputs, change.describe()));
            }
            return;
        }
        let facts = meta.jvm_facts();
        for path in facts.class_path.iter().chain([&facts.java_home]) {
            self.add(Section::Modules, path);
        }
        for class in facts.classes.values() {
            let fields = Vec::from_iter(class.fields.iter().map(|field| &*field.name));
            self.add(Section::Functions, format!("{} ({})", class.name, fields.join(", ")));
        }
        self.add(Section::Rest, "a hash that tells whether a later reader is the same user on the same machine");
    }

    /// Every value of a JVM's call, in full.
    fn add_invocation(&mut self, name: &str, invocation: &jvm::Invocation) {
        for value in
            invocation.values().filter(|value| !matches!(value, jvm::Datum::Void | jvm::Datum::Cut { start: None, .. }))
        {
            self.add(Section::Calls, format!("{name}: {}", value.describe(usize::MAX)));
        }
        let titles = invocation.steps.iter().filter_map(|step| step.title.as_ref());
        for text in
            titles.chain(invocation.queries.iter().map(|query| &query.sql)).filter(|text| !text.starts_with('‹'))
        {
            self.add(Section::Calls, format!("{name}: {text}"));
        }
    }

    fn add_calls(&mut self) {
        let calls = &self.profile.meta.calls;
        for call in &calls.rows {
            let name = &calls.functions[call.function as usize].name;
            if let Some(invocation) = call.invocation() {
                self.add_invocation(name, &invocation);
            } else if call.arguments.iter().chain(&call.returned).any(Value::is_captured) {
                let result = call.returned.as_ref().map(|value| format!(" → {value}")).unwrap_or_default();
                self.add(Section::Calls, format!("{name}({}){result}", calls.describe_arguments(call)));
            }
        }
    }

    /// Adds the amounts, and what is disclosed without being text.
    fn add_counts(&mut self) {
        if !self.profile.instructions.is_empty() {
            self.add(Section::MachineCode, units::counted(self.profile.instructions.len() as u64, "instruction"));
        }
        if !self.profile.functions.is_empty() {
            self.add(Section::Rest, units::counted(self.profile.functions.len() as u64, "function name"));
        }
        if self.profile.files.rows().iter().any(|file| file.evidence.contains('/')) {
            self.add(Section::Rest, "where each file was looked for");
        }
        if self.profile.meta.started_unix_ms.is_some() {
            self.add(Section::Rest, "the time of the recording, and process and thread ids");
        }
    }
}
