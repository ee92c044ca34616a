//! Copies the tables that describe code and who ran it. Each method gives the new id of every old row.

use super::{Copier, SourceEdit, TextKind};
use crate::profile::*;
use std::collections::BTreeMap;

type Ids<I> = Table<I, I>;

/// Stands for a row that was left out. It is out of range, so [`Profile::validate`] would catch any use of it.
fn left_out<I: Id>() -> I {
    I::from_index(usize::MAX)
}

fn copy_rows<I: Id, T>(rows: &Table<I, T>, used: &Table<I, bool>, mut copy: impl FnMut(I, &T) -> I) -> Ids<I> {
    rows.iter().map(|(id, row)| if used[id] { copy(id, row) } else { left_out() }).collect()
}

impl Copier<'_> {
    /// Only the text that a copied file refers to is taken from `sources`.
    pub(super) fn files(
        &mut self,
        files: &Table<FileId, SourceFile>,
        used: &Table<FileId, bool>,
        sources: &mut BTreeMap<String, Blob>,
    ) -> Ids<FileId> {
        copy_rows(files, used, |id, file| {
            let mut file = self.file(id, file);
            let kept_sources = &mut self.destination.builder.profile.sources;
            match self.decisions.source(id) {
                SourceEdit::Keep => {
                    kept_sources.extend(file.content.as_ref().and_then(|hash| sources.remove_entry(hash)))
                }
                SourceEdit::Replace(accepted) => {
                    let hash = sha256_hex(&accepted.bytes);
                    kept_sources.insert(hash.clone(), Blob::Plain(accepted.bytes));
                    file.content = Some(hash);
                    file.trust = accepted.trust;
                    file.evidence = accepted.evidence;
                }
                SourceEdit::Remove { reason } => {
                    if file.content.take().is_some() {
                        file.trust = Trust::Missing;
                        file.evidence = reason.into();
                    }
                }
            }
            self.destination.file(file)
        })
    }

    fn file(&mut self, id: FileId, file: &SourceFile) -> SourceFile {
        let SourceFile { path, trust, evidence, content, checksum, upstream, source_link } = file;
        let mut copy = SourceFile {
            path: self.text(TextKind::FilePath(id), path),
            trust: *trust,
            evidence: self.text(TextKind::Evidence, evidence),
            content: content.clone(),
            checksum: checksum.as_ref().map(|checksum| self.checksum(checksum)),
            upstream: None,
            source_link: None,
        };
        if self.decisions.keeps_provenance() {
            copy.upstream = upstream.as_ref().map(|upstream| self.upstream(id, upstream));
            copy.source_link = self.optional_text(TextKind::SourceLink, source_link.as_deref());
        }
        copy
    }

    fn checksum(&mut self, checksum: &Checksum) -> Checksum {
        match checksum {
            Checksum::Md5(digits) => Checksum::Md5(self.text(TextKind::Checksum, digits)),
            Checksum::Sha1(digits) => Checksum::Sha1(self.text(TextKind::Checksum, digits)),
            Checksum::Sha256(digits) => Checksum::Sha256(self.text(TextKind::Checksum, digits)),
        }
    }

    fn upstream(&mut self, file: FileId, upstream: &Upstream) -> Upstream {
        let Upstream { repository, forge, commit, path, state } = upstream;
        Upstream {
            repository: self.optional_text(TextKind::Repository(file), repository.as_deref()),
            forge: *forge,
            commit: self.text(TextKind::Repository(file), commit),
            path: self.text(TextKind::PathInRepository, path),
            state: *state,
        }
    }

    pub(super) fn modules(&mut self, modules: &Table<ModuleId, Module>, used: &Table<ModuleId, bool>) -> Ids<ModuleId> {
        copy_rows(modules, used, |id, Module { path, build_id, symbols, optimised }| {
            let module = Module {
                path: self.text(TextKind::ModulePath(id), path),
                build_id: self.optional_text(TextKind::BuildId(id), build_id.as_deref()),
                symbols: *symbols,
                optimised: *optimised,
            };
            self.destination.module(module)
        })
    }

    pub(super) fn functions(
        &mut self,
        functions: &Table<FunctionId, Function>,
        used: &Table<FunctionId, bool>,
        files: &Ids<FileId>,
        modules: &Ids<ModuleId>,
    ) -> Ids<FunctionId> {
        copy_rows(functions, used, |id, &Function { name, file, line, column, module, role, space }| {
            let name = self.required_string(TextKind::FunctionName(id), name);
            let file = file.map(|file| files[file]);
            let module = module.map(|module| modules[module]);
            self.destination.function(Function { name, file, line, column, module, role, space })
        })
    }

    fn required_string(&mut self, kind: TextKind, id: StringId) -> StringId {
        self.string(kind, id).unwrap_or_else(|| self.destination.string(""))
    }

    pub(super) fn frames(
        &mut self,
        frames: &Table<FrameId, Frame>,
        used: &Table<FrameId, bool>,
        functions: &Ids<FunctionId>,
        files: &Ids<FileId>,
    ) -> Ids<FrameId> {
        copy_rows(frames, used, |_, &Frame { function, file, line, address, inlined }| {
            let function = functions[self.decisions.function_for(function)];
            let file = file.map(|file| files[file]);
            self.destination.frame(Frame { function, file, line, address, inlined })
        })
    }

    pub(super) fn stacks(
        &mut self,
        stacks: &Table<StackId, Stack>,
        used: &Table<StackId, bool>,
        frames: &Ids<FrameId>,
    ) -> Ids<StackId> {
        let mut ids: Ids<StackId> = Table::filled(left_out(), stacks.len());
        for (id, &Stack { parent, frame }) in stacks.iter() {
            if !used[id] {
                continue;
            }
            let caller = self.decisions.caller(id, parent).map(|caller| ids[caller]);
            let (&outermost, inner) = self.decisions.frames_for(id, frame).split_first().unwrap_or((&frame, &[]));
            ids[id] = self.destination.stack(caller, frames[outermost]);
            for &frame in inner {
                ids[id] = self.destination.stack(Some(ids[id]), frames[frame]);
            }
        }
        ids
    }

    pub(super) fn processes(
        &mut self,
        processes: &Table<ProcessId, Process>,
        used: &Table<ProcessId, bool>,
    ) -> Ids<ProcessId> {
        copy_rows(processes, used, |_, Process { pid, name }| {
            let name = self.text(TextKind::TaskName, name);
            self.destination.process(Process { pid: *pid, name })
        })
    }

    pub(super) fn threads(
        &mut self,
        threads: &Table<ThreadId, Thread>,
        used: &Table<ThreadId, bool>,
        processes: &Ids<ProcessId>,
    ) -> Ids<ThreadId> {
        copy_rows(threads, used, |_, Thread { process, tid, name }| {
            let name = self.text(TextKind::TaskName, name);
            self.destination.thread(Thread { process: processes[*process], tid: *tid, name })
        })
    }

    pub(super) fn instructions(
        &mut self,
        instructions: &[Instruction],
        modules: &Ids<ModuleId>,
        stacks: &Ids<StackId>,
    ) {
        if !self.decisions.keeps_machine_code() {
            return;
        }
        for &Instruction { module, symbol_address, address, size, text, site } in instructions {
            let text = self.required_string(TextKind::Instruction, text);
            let copy = Instruction { module: modules[module], symbol_address, address, size, text, site: stacks[site] };
            self.destination.builder.profile.instructions.push(copy);
        }
    }
}
