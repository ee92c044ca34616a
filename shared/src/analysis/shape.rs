//! The stacks after the transforms, with their frames grouped for display. Holds no costs, so it
//! outlives a change of metric, threads or time range.

use super::paths::Paths;
use super::{GroupBy, Kind, ShapeFilter, classify, labels};
use crate::profile::*;
use crate::text::names;
use foldhash::HashMap;

/// The frames that are shown as one.
pub struct Group {
    pub name: String,
    /// The name cut down to what fits a box, but no further than tells it from the others.
    pub label: String,
    pub kind: Kind,
    /// One of its frames.
    pub frame: FrameId,
}

pub struct Shape {
    pub paths: Paths,
    /// Whether each stack's samples land on that stack.
    pub keeps_every_stack: bool,
    pub group_by: GroupBy,
    pub groups: Table<GroupId, Group>,
    group_of_stack: Table<StackId, GroupId>,
    callees: Callees,
}

/// The standing stacks, by caller.
pub(super) struct Callees {
    /// Those of the stack with index `i` are `stacks[starts[i + 1]..starts[i + 2]]`; the root frames come first.
    starts: Vec<u32>,
    stacks: Vec<StackId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identity<'a> {
    Function(FunctionId, Option<(Option<FileId>, Line)>),
    /// By path: each binary has its own row for a file.
    File(&'a str),
    Package(&'a str),
}

impl Shape {
    pub fn new(profile: &Profile, kinds: &Table<FunctionId, Kind>, filter: &ShapeFilter) -> Self {
        let mut paths = Paths::new(profile);
        filter.transforms.iter().for_each(|transform| paths.apply(profile, kinds, transform));
        let keeps_every_stack = filter.transforms.is_empty() && !filter.my_code;
        Self { keeps_every_stack, ..Self::of_paths(profile, kinds, paths, filter.group_by, filter.my_code) }
    }

    pub(super) fn of_paths(
        profile: &Profile,
        kinds: &Table<FunctionId, Kind>,
        mut paths: Paths,
        group_by: GroupBy,
        my_code: bool,
    ) -> Self {
        if my_code {
            paths.keep_my_code(profile, kinds);
        }
        let mut groups = Table::<GroupId, Group>::default();
        let mut identities = Vec::new();
        let mut known = HashMap::default();
        let mut group_of = |(id, frame): (FrameId, &Frame)| {
            let identity = identify(profile, paths.canonical[frame.function], frame, group_by);
            let kind = kinds[frame.function];
            let group = *known.entry(identity).or_insert_with(|| {
                identities.push(identity);
                groups.push(Group { name: String::new(), label: String::new(), kind, frame: id })
            });
            groups[group].kind = groups[group].kind.nearer_to_mine(kind);
            group
        };
        let group_of_frame: Table<FrameId, GroupId> = profile.frames.iter().map(&mut group_of).collect();
        let texts = names_and_labels(profile, &identities, &paths, group_by);
        for (group, (name, label)) in groups.rows_mut().iter_mut().zip(texts) {
            group.name = name;
            group.label = label;
        }
        let group_of_stack = profile.stacks.map(|stack| group_of_frame[stack.frame]);
        if matches!(group_by, GroupBy::File | GroupBy::Module) {
            paths.join_runs(|stack| group_of_stack[stack]);
        }
        Self { callees: Callees::index(&paths), paths, keeps_every_stack: false, group_by, groups, group_of_stack }
    }

    pub fn group_of(&self, stack: StackId) -> GroupId {
        self.group_of_stack[stack]
    }

    /// The standing stacks called from one, or the root frames.
    pub fn callees(&self, caller: Option<StackId>) -> &[StackId] {
        self.callees.of(caller)
    }

    /// Marks the stacks whose samples are in the box of a stack, or under it.
    pub(super) fn under(&self, end: StackId) -> Table<StackId, bool> {
        let paths = &self.paths;
        let wanted: Vec<_> = paths
            .resolve(end)
            .into_iter()
            .flat_map(|end| paths.ancestry(end))
            .map(|stack| self.group_of(stack))
            .collect();
        // Of each stack on the way there, how many frames of the path are still to come.
        let mut remaining: Table<StackId, Option<usize>> = Table::filled(None, paths.parent.len());
        for stack in remaining.ids().filter(|_| !wanted.is_empty()) {
            remaining[stack] =
                match (paths.stands(stack), paths.parent[stack].map_or(Some(wanted.len()), |parent| remaining[parent]))
                {
                    (false, _) => paths.resolve(stack).and_then(|landing| remaining[landing]),
                    (true, Some(left @ 1..)) => Some(left - 1).filter(|&left| wanted[left] == self.group_of(stack)),
                    (true, arrived_or_astray) => arrived_or_astray,
                };
        }
        remaining.map(|&left| left == Some(0))
    }
}

fn slot(caller: Option<StackId>) -> usize {
    caller.map_or(0, |stack| stack.index() + 1)
}

impl Callees {
    pub fn index(paths: &Paths) -> Self {
        let standing = || paths.parent.ids().filter(|&stack| paths.stands(stack));
        let mut starts = vec![0u32; paths.parent.len() + 2];
        standing().for_each(|stack| starts[slot(paths.parent[stack])] += 1);
        let mut end = 0;
        for start in &mut starts {
            end += *start;
            *start = end;
        }
        let mut stacks = vec![StackId::from(0); end as usize];
        for stack in standing().rev() {
            let start = &mut starts[slot(paths.parent[stack])];
            *start -= 1;
            stacks[*start as usize] = stack;
        }
        Self { starts, stacks }
    }

    pub fn of(&self, caller: Option<StackId>) -> &[StackId] {
        &self.stacks[self.starts[slot(caller)] as usize..self.starts[slot(caller) + 1] as usize]
    }
}

fn identify<'a>(profile: &'a Profile, function: FunctionId, frame: &Frame, group_by: GroupBy) -> Identity<'a> {
    match (group_by, frame.file.or(profile.functions[function].file)) {
        (GroupBy::Function, _) => Identity::Function(function, None),
        (GroupBy::Line, _) => Identity::Function(function, frame.line.map(|line| (frame.file, line))),
        (GroupBy::File, Some(file)) => Identity::File(&profile.files[file].path),
        (GroupBy::File | GroupBy::Module, _) => Identity::Package(classify::package(profile, function)),
    }
}

/// The names and labels of all that is shown. They are made together, since no two may look the same.
fn names_and_labels(
    profile: &Profile,
    identities: &[Identity],
    paths: &Paths,
    group_by: GroupBy,
) -> Vec<(String, String)> {
    let mut functions = Vec::new();
    let mut index_of_function = Table::filled(None, profile.functions.len());
    let mut files = Vec::new();
    for identity in identities {
        match *identity {
            Identity::Function(function, _) if index_of_function[function].is_none() => {
                index_of_function[function] = Some(functions.len());
                let name = profile.function_name(function);
                functions.push((function, if paths.generics_merged { names::generic(name) } else { name.into() }));
            }
            Identity::File(path) => files.push(path),
            Identity::Function(..) | Identity::Package(_) => {}
        }
    }
    let function_labels = labels::of_functions(profile, &functions);
    let mut file_labels = labels::of_paths(&files).into_iter();
    let name_and_label = |identity: &Identity| match *identity {
        Identity::Function(function, place) => {
            let index = index_of_function[function].unwrap_or_default();
            let line = place.map(|(_, line)| format!(":{line}")).unwrap_or_default();
            (functions[index].1.clone() + &line, function_labels[index].clone() + &line)
        }
        Identity::File(path) => (path.into(), file_labels.next().unwrap_or_default()),
        Identity::Package(name) if group_by == GroupBy::File && !name.starts_with('[') => {
            (format!("[{name}, no file]"), format!("[{name}]"))
        }
        Identity::Package(name) => (name.into(), name.into()),
    };
    identities.iter().map(name_and_label).collect()
}
