//! Finds the rows that are to be copied, by following ids from the samples down to the files.

use super::{Decisions, Retention};
use crate::profile::*;

pub(super) struct Used {
    pub files: Table<FileId, bool>,
    pub modules: Table<ModuleId, bool>,
    pub functions: Table<FunctionId, bool>,
    pub frames: Table<FrameId, bool>,
    pub stacks: Table<StackId, bool>,
    pub processes: Table<ProcessId, bool>,
    pub threads: Table<ThreadId, bool>,
}

fn mark<I: Id>(used: &mut Table<I, bool>, ids: impl IntoIterator<Item = I>) {
    for id in ids {
        used[id] = true;
    }
}

impl Used {
    /// The profile must hold only the samples and calls that stay.
    pub fn of(profile: &Profile, decisions: &dyn Decisions) -> Self {
        let keeps_all = decisions.retention() == Retention::Everything;
        let mut used = Self {
            files: Table::filled(keeps_all, profile.files.len()),
            modules: Table::filled(keeps_all, profile.modules.len()),
            functions: Table::filled(keeps_all, profile.functions.len()),
            frames: Table::filled(keeps_all, profile.frames.len()),
            stacks: Table::filled(keeps_all, profile.stacks.len()),
            processes: Table::filled(keeps_all, profile.processes.len()),
            threads: Table::filled(keeps_all, profile.threads.len()),
        };
        if !keeps_all {
            used.mark_roots(profile, decisions);
            used.mark_code(profile, decisions);
        }
        used
    }

    fn mark_roots(&mut self, profile: &Profile, decisions: &dyn Decisions) {
        for stream in &profile.streams {
            mark(&mut self.stacks, stream.stack.iter().copied());
            mark(&mut self.threads, stream.thread.iter().copied());
        }
        for call in &profile.meta.calls.rows {
            self.stacks[call.stack] = true;
            self.threads[call.thread] = true;
        }
        if decisions.keeps_machine_code() {
            for instruction in &profile.instructions {
                self.stacks[instruction.site] = true;
                self.modules[instruction.module] = true;
            }
        }
        for (id, thread) in profile.threads.iter() {
            self.processes[thread.process] |= self.threads[id];
        }
    }

    fn mark_code(&mut self, profile: &Profile, decisions: &dyn Decisions) {
        // A caller has a lower id than its callee, so one backward pass reaches every root.
        for (id, &Stack { parent, frame }) in profile.stacks.iter().rev() {
            if self.stacks[id] {
                mark(&mut self.stacks, decisions.caller(id, parent));
                match decisions.frames_for(id, frame) {
                    [] => self.frames[frame] = true,
                    replacements => mark(&mut self.frames, replacements.iter().copied()),
                }
            }
        }
        for (id, frame) in profile.frames.iter() {
            if self.frames[id] {
                self.functions[decisions.function_for(frame.function)] = true;
                mark(&mut self.files, frame.file);
            }
        }
        for (id, function) in profile.functions.iter() {
            if self.functions[id] {
                mark(&mut self.files, function.file);
                mark(&mut self.modules, function.module);
            }
        }
    }
}
