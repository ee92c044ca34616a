//! Builds a profile in which equal strings, functions, frames and stacks are stored once.

use super::*;
use crate::sorting::Arrange;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::{BuildHasher, Hash};

#[derive(Default)]
pub struct ProfileBuilder {
    /// Add rows to the interned tables through the builder's methods only.
    pub profile: Profile,
    hasher: RandomState,
    strings: HashTable<StringId>,
    files: HashMap<String, FileId>,
    modules: HashTable<ModuleId>,
    functions: HashTable<FunctionId>,
    frames: HashTable<FrameId>,
    stacks: HashTable<StackId>,
    processes: HashTable<ProcessId>,
    threads: HashTable<ThreadId>,
}

impl ProfileBuilder {
    pub fn new(origin: &str) -> Self {
        let mut builder = Self::default();
        builder.profile.meta.origin = origin.into();
        builder
    }

    /// Adds to a profile. New rows are not compared with its old ones.
    pub fn extending(profile: Profile) -> Self {
        Self { profile, ..Self::default() }
    }

    /// Starts from these strings, and finds them again when they are added.
    pub(crate) fn with_strings(strings: Strings) -> Self {
        let mut builder = Self::default();
        let hash_of = |id: &StringId| builder.hasher.hash_one(strings.get(*id));
        for id in (0..strings.iter().len()).map(StringId::from_index) {
            let is_equal = |known: &StringId| strings.get(*known) == strings.get(id);
            builder.strings.entry(hash_of(&id), is_equal, hash_of).or_insert(id);
        }
        builder.profile.strings = strings;
        builder
    }

    pub fn string(&mut self, text: &str) -> StringId {
        let (strings, hasher) = (&mut self.profile.strings, &self.hasher);
        let hash = hasher.hash_one(text);
        if let Some(&id) = self.strings.find(hash, |&id| strings.get(id) == text) {
            return id;
        }
        let id = strings.push(text);
        self.strings.insert_unique(hash, id, |&id| hasher.hash_one(strings.get(id)));
        id
    }

    pub fn file(&mut self, path: &str) -> FileId {
        if let Some(&id) = self.files.get(path) {
            return id;
        }
        let id = self.profile.files.push(SourceFile { path: path.into(), ..SourceFile::default() });
        self.files.insert(path.into(), id);
        id
    }

    pub fn module(&mut self, module: Module) -> ModuleId {
        intern(&mut self.modules, &mut self.profile.modules, &self.hasher, module)
    }

    pub fn function(&mut self, function: Function) -> FunctionId {
        intern(&mut self.functions, &mut self.profile.functions, &self.hasher, function)
    }

    /// A function of which only the name is known, to be completed with `..`.
    pub fn named(&mut self, name: &str) -> Function {
        let name = self.string(name);
        Function { name, file: None, line: None, column: None, module: None, role: Role::Named, space: Space::User }
    }

    pub fn frame(&mut self, frame: Frame) -> FrameId {
        intern(&mut self.frames, &mut self.profile.frames, &self.hasher, frame)
    }

    pub fn stack(&mut self, parent: Option<StackId>, frame: FrameId) -> StackId {
        intern(&mut self.stacks, &mut self.profile.stacks, &self.hasher, Stack { parent, frame })
    }

    /// The root of every stack whose outer frames are unknown.
    pub fn cut_root(&mut self) -> StackId {
        self.marker("[cut stack]", Role::Cut)
    }

    /// The stack of a sample that has none.
    pub fn no_stack(&mut self) -> StackId {
        self.marker("[no stack]", Role::NoStack)
    }

    /// The stack of a wait that was over before its own could be read.
    pub fn missed_stack(&mut self) -> StackId {
        self.marker("[stack missed]", Role::NoStack)
    }

    fn marker(&mut self, name: &str, role: Role) -> StackId {
        let function = Function { role, ..self.named(name) };
        let frame = Frame::of(self.function(function));
        let frame = self.frame(frame);
        self.stack(None, frame)
    }

    pub fn process(&mut self, pid: Option<u32>, name: &str) -> ProcessId {
        intern(&mut self.processes, &mut self.profile.processes, &self.hasher, Process { pid, name: name.into() })
    }

    pub fn thread(&mut self, process: ProcessId, tid: Option<u32>, name: &str) -> ThreadId {
        intern(&mut self.threads, &mut self.profile.threads, &self.hasher, Thread { process, tid, name: name.into() })
    }

    /// A process with one thread, for formats that name neither.
    pub fn lone_thread(&mut self, name: &str) -> ThreadId {
        let process = self.process(None, name);
        self.thread(process, None, name)
    }

    /// Streams of the same kind become one.
    pub fn finish(self) -> Profile {
        let (mut profile, mut index_of_kind) = (self.profile, HashMap::default());
        for mut stream in std::mem::take(&mut profile.streams) {
            stream.labels.iter_mut().for_each(|label| label.values.resize(stream.stack.len(), None));
            let index = *index_of_kind.entry(stream.kind()).or_insert(profile.streams.len());
            match profile.streams.get_mut(index) {
                Some(first) => first.append(stream),
                None => profile.streams.push(stream),
            }
        }
        profile.streams.iter_mut().for_each(Stream::sort_by_time);
        profile.instructions.arrange_by_key(|instruction| (instruction.module, instruction.address));
        profile.instructions.dedup_by_key(|instruction| (instruction.module, instruction.address));
        profile
    }
}

fn intern<I: Id, T: Hash + Eq>(index: &mut HashTable<I>, rows: &mut Table<I, T>, hasher: &RandomState, row: T) -> I {
    let hash = hasher.hash_one(&row);
    if let Some(&id) = index.find(hash, |&id| rows[id] == row) {
        return id;
    }
    let id = rows.push(row);
    index.insert_unique(hash, id, |&id| hasher.hash_one(&rows[id]));
    id
}
