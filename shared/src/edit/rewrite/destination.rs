//! The tables that a rewrite fills.

use super::{Decisions, TextKind};
use crate::profile::*;
use crate::source::supply::LEFT_OUT_AS_COLD;
use foldhash::HashMap;

/// Its default joins equal rows, which is what adding profiles up needs.
#[derive(Default)]
pub(crate) struct Destination {
    pub builder: ProfileBuilder,
    /// Set for the copy of a single profile. Two of its rows can become equal, such as two functions that differ only
    /// in a redacted folder, and their costs must not be added for that.
    keeps_rows_apart: bool,
    /// Set if the old profile's strings keep their ids. It says of each whether a copied row refers to it.
    old_strings_used: Option<Table<StringId, bool>>,
    /// By path and the hash of the text, since two versions of a file share a path.
    files: HashMap<(String, Option<String>), FileId>,
    first_of_path: HashMap<String, FileId>,
    /// By path and build ID.
    modules: HashMap<(String, Option<String>), ModuleId>,
}

impl Destination {
    pub(super) fn keeping_rows_apart() -> Self {
        Self { keeps_rows_apart: true, ..Self::default() }
    }

    pub(super) fn keeping_strings(strings: &Strings) -> Self {
        let mut destination = Self::keeping_rows_apart();
        destination.builder = ProfileBuilder::with_strings(strings.clone());
        destination.old_strings_used = Some(Table::filled(false, strings.iter().len()));
        destination
    }

    /// A string of the old profile that stays as it is.
    pub(super) fn old_string(&mut self, id: StringId, text: &str) -> StringId {
        match &mut self.old_strings_used {
            Some(used) => {
                used[id] = true;
                id
            }
            None => self.builder.string(text),
        }
    }

    pub(super) fn string(&mut self, text: &str) -> StringId {
        let id = self.builder.string(text);
        if let Some(used) = &mut self.old_strings_used
            && used.has(id)
        {
            used[id] = true;
        }
        id
    }

    pub(super) fn file(&mut self, file: SourceFile) -> FileId {
        let files = &mut self.builder.profile.files;
        if self.keeps_rows_apart {
            return files.push(file);
        }
        let key = (file.path.clone(), file.content.clone());
        if let Some(&known) = self.files.get(&key) {
            return known;
        }
        // A library's file that one recording has left out is no other version than the one that another has kept.
        let is_cold = |file: &SourceFile| file.evidence == LEFT_OUT_AS_COLD;
        let twin = self.first_of_path.get(&file.path).copied().filter(|&first| {
            let first = &files[first];
            (is_cold(first) || is_cold(&file)) && first.checksum == file.checksum && first.upstream == file.upstream
        });
        let id = match twin {
            Some(twin) if file.content.is_none() => twin,
            Some(twin) => {
                files[twin] = file;
                twin
            }
            None => files.push(file),
        };
        self.first_of_path.entry(key.0.clone()).or_insert(id);
        self.files.insert(key, id);
        id
    }

    pub(super) fn module(&mut self, module: Module) -> ModuleId {
        let modules = &mut self.builder.profile.modules;
        if self.keeps_rows_apart {
            return modules.push(module);
        }
        *self.modules.entry((module.path.clone(), module.build_id.clone())).or_insert_with(|| modules.push(module))
    }

    pub(super) fn function(&mut self, row: Function) -> FunctionId {
        if self.keeps_rows_apart { self.builder.profile.functions.push(row) } else { self.builder.function(row) }
    }

    pub(super) fn frame(&mut self, row: Frame) -> FrameId {
        if self.keeps_rows_apart { self.builder.profile.frames.push(row) } else { self.builder.frame(row) }
    }

    pub(super) fn stack(&mut self, parent: Option<StackId>, frame: FrameId) -> StackId {
        if self.keeps_rows_apart {
            return self.builder.profile.stacks.push(Stack { parent, frame });
        }
        self.builder.stack(parent, frame)
    }

    pub(super) fn process(&mut self, row: Process) -> ProcessId {
        if self.keeps_rows_apart {
            return self.builder.profile.processes.push(row);
        }
        let Process { pid, name } = row;
        self.builder.process(pid, &name)
    }

    pub(super) fn thread(&mut self, row: Thread) -> ThreadId {
        if self.keeps_rows_apart {
            return self.builder.profile.threads.push(row);
        }
        let Thread { process, tid, name } = row;
        self.builder.thread(process, tid, &name)
    }

    /// A profile without facts or samples. The old strings that nothing refers to now are decided on here, last.
    pub(super) fn into_tables(self, decisions: &mut dyn Decisions) -> Profile {
        let mut profile = self.builder.profile;
        let Some(used) = self.old_strings_used else { return profile };
        let mut strings = Strings::default();
        for (index, text) in profile.strings.iter().enumerate() {
            if used.get(StringId::from_index(index)) == Some(&false) {
                strings.push(&decisions.text(TextKind::Unused, text).applied_to(text).unwrap_or_default());
            } else {
                strings.push(text);
            }
        }
        profile.strings = strings;
        profile
    }
}
