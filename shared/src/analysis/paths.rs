//! The transforms. Each is one forward pass that relinks the stacks and leaves their ids alone, so
//! a stack id names a call path whatever has been done to the tree.

use super::shape::Callees;
use super::{FunctionRef, Kind, Shape, Subtree, Transform, classify};
use crate::profile::*;
use crate::text::names;
use foldhash::HashMap;

/// Where the samples of a stack are charged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Landing {
    On(StackId),
    /// Counted in the total, under no frame.
    Root,
    Dropped,
}

#[derive(Clone)]
pub struct Paths {
    /// Of each stack that still stands, its caller; that one stands too, and has a lower id.
    pub parent: Table<StackId, Option<StackId>>,
    /// A stack stands if it lands on itself.
    pub landing: Table<StackId, Landing>,
    /// Each function, or the instance that stands for all instances of its generic.
    pub canonical: Table<FunctionId, FunctionId>,
    pub generics_merged: bool,
}

/// What a pass does with one stack, given where its caller landed.
enum Step {
    Keep,
    Hang(Option<StackId>),
    Land(Landing),
}

impl Paths {
    pub fn new(profile: &Profile) -> Self {
        Self {
            parent: profile.stacks.map(|stack| stack.parent),
            landing: profile.stacks.ids().map(Landing::On).collect(),
            canonical: profile.functions.ids().collect(),
            generics_merged: false,
        }
    }

    pub fn stands(&self, stack: StackId) -> bool {
        self.landing[stack] == Landing::On(stack)
    }

    /// The standing stack that a stack is charged to.
    pub fn resolve(&self, stack: StackId) -> Option<StackId> {
        match self.landing.get(stack)? {
            Landing::On(stack) => Some(*stack),
            Landing::Root | Landing::Dropped => None,
        }
    }

    /// A standing stack, then each of its callers.
    pub fn ancestry(&self, stack: StackId) -> impl Iterator<Item = StackId> {
        std::iter::successors(Some(stack), |&stack| self.parent[stack])
    }

    /// `root` is what becomes of samples that have no frame left, and the caller of every root frame.
    fn pass(&mut self, root: Landing, mut decide: impl FnMut(&Self, StackId, Landing) -> Step) {
        for stack in self.parent.ids() {
            let step = match self.landing[stack] {
                Landing::On(other) if other != stack => Step::Land(self.landing[other]),
                Landing::Root => Step::Land(root),
                Landing::Dropped => continue,
                Landing::On(_) => {
                    let above = self.parent[stack].map_or(root, |parent| self.landing[parent]);
                    match (decide(self, stack, above), above) {
                        (Step::Keep, Landing::On(parent)) => Step::Hang(Some(parent)),
                        (Step::Keep, Landing::Root) => Step::Hang(None),
                        (Step::Keep, Landing::Dropped) => Step::Land(Landing::Dropped),
                        (step, _) => step,
                    }
                }
            };
            match step {
                Step::Hang(parent) => self.parent[stack] = parent,
                Step::Land(landing) => self.landing[stack] = landing,
                Step::Keep => {}
            }
        }
    }

    fn merge_where(&mut self, merged: impl Fn(StackId, Landing) -> bool) {
        self.pass(Landing::Root, |_, stack, above| if merged(stack, above) { Step::Land(above) } else { Step::Keep });
    }

    pub fn apply(&mut self, profile: &Profile, kinds: &Table<FunctionId, Kind>, transform: &Transform) {
        let function_of = |stack| profile.leaf(stack).function;
        match transform {
            Transform::FocusSubtree(Subtree { stack, group_by, my_code }) => {
                self.keep_only(&Shape::of_paths(profile, kinds, self.clone(), *group_by, *my_code).under(*stack));
            }
            Transform::FocusFunction(function) => {
                let chosen = self.functions_meant(profile, function);
                self.pass(Landing::Dropped, |_, stack, above| match above {
                    Landing::Dropped if chosen[function_of(stack)] => Step::Hang(None),
                    _ => Step::Keep,
                });
            }
            Transform::Merge(function) => {
                let chosen = self.functions_meant(profile, function);
                self.merge_where(|stack, _| chosen[function_of(stack)]);
            }
            Transform::Drop(function) => {
                let chosen = self.functions_meant(profile, function);
                self.pass(Landing::Root, |_, stack, _| match chosen[function_of(stack)] {
                    true => Step::Land(Landing::Dropped),
                    false => Step::Keep,
                });
            }
            Transform::CollapseRecursion => self.collapse_recursion(profile),
            Transform::CollapseModule(module) => {
                let inside: Table<FunctionId, bool> =
                    profile.functions.ids().map(|function| is_in_module(profile, function, module)).collect();
                let inside = |stack| inside[function_of(stack)];
                self.merge_where(|stack, above| {
                    inside(stack) && matches!(above, Landing::On(caller) if inside(caller))
                });
            }
            Transform::HideInlined => self.merge_where(|stack, _| profile.leaf(stack).inlined),
            Transform::MergeGenerics => self.merge_generics(profile),
            Transform::HidePlumbing => {
                let plumbing: Table<FunctionId, bool> =
                    profile.functions.ids().map(|function| classify::is_plumbing(profile, function)).collect();
                self.merge_where(|stack, _| plumbing[function_of(stack)]);
            }
        }
    }

    /// A stack with none of the user's frames keeps its own, so that no time disappears.
    pub fn keep_my_code(&mut self, profile: &Profile, kinds: &Table<FunctionId, Kind>) {
        let function_of = |stack| profile.leaf(stack).function;
        let is_mine = |stack| kinds[function_of(stack)] == Kind::Mine;
        let mut cut_root: Table<StackId, Option<StackId>> = Table::filled(None, self.parent.len());
        self.pass(Landing::Root, |paths, stack, above| {
            let is_cut = profile.functions[function_of(stack)].role == Role::Cut;
            cut_root[stack] =
                if is_cut { Some(stack) } else { paths.parent[stack].and_then(|parent| cut_root[parent]) };
            match (is_mine(stack), matches!(above, Landing::On(caller) if is_mine(caller))) {
                (true, false) => Step::Hang(cut_root[stack]),
                (false, true) => Step::Land(above),
                _ => Step::Keep,
            }
        });
    }

    /// Joins a frame to its caller where both are the same to `identity`. The inner one stands,
    /// since its line is where the time went.
    pub fn join_runs<T: PartialEq>(&mut self, identity: impl Fn(StackId) -> T) {
        self.pass(Landing::Root, |paths, stack, above| match above {
            Landing::On(caller) if identity(caller) == identity(stack) => Step::Hang(paths.parent[caller]),
            _ => Step::Keep,
        });
    }

    /// Marks the functions that a reference means, with every instance merged into them.
    pub fn functions_meant(&self, profile: &Profile, reference: &FunctionRef) -> Table<FunctionId, bool> {
        let mut meant = Table::filled(false, profile.functions.len());
        let functions = match reference {
            FunctionRef::Id(id) => Vec::from_iter(profile.functions.has(*id).then_some(*id)),
            FunctionRef::Named(name) => functions_named(profile, name),
        };
        functions.into_iter().for_each(|function| meant[self.canonical[function]] = true);
        self.canonical.map(|&canonical| meant[canonical])
    }

    /// Drops all but the stacks that are `kept`, whose outermost become roots.
    fn keep_only(&mut self, kept: &Table<StackId, bool>) {
        self.pass(Landing::Dropped, |_, stack, above| match above {
            _ if !kept[stack] => Step::Land(Landing::Dropped),
            Landing::Dropped => Step::Hang(None),
            _ => Step::Keep,
        });
    }

    fn collapse_recursion(&mut self, profile: &Profile) {
        let function_of = |paths: &Self, stack| paths.canonical[profile.leaf(stack).function];
        // Only a function that is among its own callers needs the walk up its path.
        let mut recurs = Table::filled(false, self.parent.len());
        let (callees, mut times_on_path) = (Callees::index(self), Table::filled(0u32, profile.functions.len()));
        let mut pending: Vec<_> = callees.of(None).iter().map(|&stack| (stack, true)).collect();
        while let Some((stack, entering)) = pending.pop() {
            let times = &mut times_on_path[function_of(self, stack)];
            if entering {
                (recurs[stack], *times) = (*times > 0, *times + 1);
                pending.push((stack, false));
                pending.extend(callees.of(Some(stack)).iter().map(|&callee| (callee, true)));
            } else {
                *times -= 1;
            }
        }
        self.pass(Landing::Root, |paths, stack, above| {
            let (true, Landing::On(caller)) = (recurs[stack], above) else {
                return Step::Keep;
            };
            let outer = paths.ancestry(caller).find(|&outer| function_of(paths, outer) == function_of(paths, stack));
            outer.map_or(Step::Keep, |outer| Step::Hang(paths.parent[outer]))
        });
    }

    fn merge_generics(&mut self, profile: &Profile) {
        let mut first = HashMap::default();
        for (id, function) in profile.functions.iter() {
            let identity = (names::generic(profile.function_name(id)), function.module, function.file);
            self.canonical[id] = *first.entry(identity).or_insert(id);
        }
        self.generics_merged = true;
    }
}

/// The functions with exactly this name; failing that, those whose path ends in it.
pub fn functions_named(profile: &Profile, name: &str) -> Vec<FunctionId> {
    let matching = |matches: &dyn Fn(&str) -> bool| -> Vec<_> {
        profile.functions.ids().filter(|&function| matches(profile.function_name(function))).collect()
    };
    let exact = matching(&|full| full == name);
    if !exact.is_empty() {
        return exact;
    }
    let ends_in_name =
        |path: &str| path.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with([':', '.']));
    // Shortening a name takes far longer than looking for a word in it, and makes up no plain word.
    let last_word = name.rsplit([':', '.']).next().filter(|word| word.chars().all(|c| c.is_alphanumeric() || c == '_'));
    let may_match = |full: &str| last_word.is_none_or(|word| full.contains(word));
    matching(&|full| may_match(full) && (ends_in_name(&names::generic(full)) || names::short(full) == name))
}

pub fn is_in_module(profile: &Profile, function: FunctionId, name: &str) -> bool {
    let module = profile.functions[function].module;
    classify::package(profile, function) == name || module.is_some_and(|module| profile.modules[module].path == name)
}
