//! Numbers what the collector finds, and writes each thing to the spool once.

use super::Spool;
use crate::binaries::Binaries;
use crate::model::{Ending, Entry, Location, Script, StackIndex, Tasks, Text, TextId};
use emberline_shared::profile::{Caveat, Id, ThreadId};
use foldhash::{HashMap, HashSet};
use std::collections::hash_map;
use std::sync::Arc;

/// A stack is its innermost location and the stack of its caller.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    caller: Option<StackIndex>,
    location: Location,
}

/// How many of each are in the spool.
#[derive(Default)]
struct Written {
    binaries: usize,
    processes: usize,
    threads: usize,
}

#[derive(Default)]
pub struct Journal {
    spool: Spool,
    stacks: HashMap<Node, StackIndex>,
    /// The stack before, from its root, which the next usually shares most of.
    last_stack: Vec<(Location, StackIndex)>,
    scripts: HashMap<Script, u32>,
    texts: HashMap<TextId, Arc<Text>>,
    classes: Vec<String>,
    class_numbers: HashMap<String, u32>,
    caveat_messages: HashSet<String>,
    written: Written,
    /// The innermost locations of the stacks that are new, for whoever asks for them.
    pub new_locations: Option<Vec<Location>>,
}

impl Journal {
    pub fn new(spool: Spool) -> Self {
        Self { spool, ..Self::default() }
    }

    pub fn push(&mut self, entry: &Entry) {
        self.spool.push(entry);
    }

    pub fn flush(&mut self) {
        self.spool.flush();
    }

    /// `chain` is innermost first.
    pub fn stack(&mut self, chain: &[Location], ending: Ending) -> StackIndex {
        let mut stack = self.node_at(0, Node { caller: None, location: Location::Root(ending) });
        for (depth, &location) in (1..).zip(chain.iter().rev()) {
            stack = self.node_at(depth, Node { caller: Some(stack), location });
        }
        stack
    }

    /// To be called for each depth in turn, from the root.
    fn node_at(&mut self, depth: usize, node: Node) -> StackIndex {
        if let Some(&(location, stack)) = self.last_stack.get(depth)
            && location == node.location
        {
            return stack;
        }
        let next = StackIndex(self.stacks.len() as u32);
        let stack = match self.stacks.entry(node) {
            hash_map::Entry::Occupied(known) => *known.get(),
            hash_map::Entry::Vacant(place) => {
                self.spool.push(&Entry::Stack { caller: node.caller, location: node.location });
                if let Some(locations) = &mut self.new_locations {
                    locations.push(node.location);
                }
                *place.insert(next)
            }
        };
        self.last_stack.truncate(depth);
        self.last_stack.push((node.location, stack));
        stack
    }

    pub fn script(&mut self, script: Script) -> Location {
        if let Some(&index) = self.scripts.get(&script) {
            return Location::Script(index);
        }
        let index = self.scripts.len() as u32;
        self.spool.push(&Entry::Script(script.clone()));
        self.scripts.insert(script, index);
        Location::Script(index)
    }

    pub fn text(&mut self, text: &Arc<Text>) -> TextId {
        if let hash_map::Entry::Vacant(place) = self.texts.entry(text.id) {
            self.spool.push(&Entry::Text(Text::clone(text)));
            place.insert(text.clone());
        }
        text.id
    }

    pub fn class(&mut self, name: String) -> u32 {
        *self.class_numbers.entry(name).or_insert_with_key(|name| {
            self.spool.push(&Entry::Class(name.clone()));
            self.classes.push(name.clone());
            self.classes.len() as u32 - 1
        })
    }

    /// The same message is kept once.
    pub fn caveat(&mut self, caveat: Caveat) {
        if self.caveat_messages.insert(caveat.message.clone()) {
            self.spool.push(&Entry::Caveat(caveat));
        }
    }

    pub fn add_new_binaries(&mut self, binaries: &Binaries) {
        for binary in &binaries.all()[self.written.binaries..] {
            self.spool.push(&Entry::Binary {
                path: binary.path.clone(),
                build_id: binary.build_id.clone(),
                inode: binary.inode,
                was_read: binary.image.is_some(),
            });
        }
        self.written.binaries = binaries.all().len();
    }

    /// Writes an entry that refers to a thread, after that thread.
    pub fn of_thread<Space>(&mut self, thread: ThreadId, entry: &Entry, tasks: &Tasks<Space>) {
        if thread.index() >= self.written.threads {
            self.add_new_tasks(tasks);
        }
        self.spool.push(entry);
    }

    /// Also writes those that were written before, since a thread can be renamed.
    pub fn add_all_tasks<Space>(&mut self, tasks: &Tasks<Space>) {
        self.written.processes = 0;
        self.written.threads = 0;
        self.add_new_tasks(tasks);
    }

    fn add_new_tasks<Space>(&mut self, tasks: &Tasks<Space>) {
        for id in (self.written.processes..tasks.processes.len()).map(Id::from_index) {
            self.spool.push(&Entry::Process(id, tasks.processes[id].clone()));
        }
        for id in (self.written.threads..tasks.threads.len()).map(Id::from_index) {
            self.spool.push(&Entry::Thread(id, tasks.threads[id].clone()));
        }
        self.written.processes = tasks.processes.len();
        self.written.threads = tasks.threads.len();
    }

    pub fn into_spool(self) -> Spool {
        self.spool
    }

    /// Starts afresh on an empty spool, and gives the full one. The `kept` stacks get their numbers in the new one,
    /// once `preamble` has written what they refer to. Classes keep theirs.
    pub fn turn_over(&mut self, kept: Vec<&mut StackIndex>, preamble: impl FnOnce(&mut Self)) -> Spool {
        let mut old = std::mem::take(self);
        preamble(self);
        for name in std::mem::take(&mut old.classes) {
            self.class(name);
        }
        if kept.is_empty() {
            return old.spool;
        }
        let nodes: HashMap<_, _> = old.stacks.iter().map(|(node, &stack)| (stack, node)).collect();
        let scripts: HashMap<_, _> = old.scripts.iter().map(|(script, &index)| (index, script)).collect();
        let mut renumbered = HashMap::default();
        for stack in kept {
            if let Some(&new) = renumbered.get(stack) {
                *stack = new;
                continue;
            }
            let mut chain = Vec::new();
            let mut ending = Ending::Missed;
            for node in std::iter::successors(nodes.get(stack), |node| nodes.get(&node.caller?)) {
                match node.location {
                    Location::Root(root) => ending = root,
                    Location::Script(index) => {
                        let script = scripts[&index];
                        if let Some((text, _)) = script.in_text {
                            self.text(&old.texts[&text]);
                        }
                        chain.push(self.script(script.clone()));
                    }
                    location => chain.push(location),
                }
            }
            *stack = *renumbered.entry(*stack).or_insert(self.stack(&chain, ending));
        }
        old.spool
    }
}
