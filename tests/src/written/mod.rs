//! Any set of stacks, written as each of the other profilers would write it. The readers are tested and timed on these.

mod binary;
mod json;
mod text;

use std::collections::{BTreeMap, BTreeSet};

/// The count of each stack. A stack is the numbers of its functions, root first; function 7 is named `f7`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stacks(pub BTreeMap<Vec<usize>, u64>);

pub struct Writer {
    pub name: &'static str,
    pub write: fn(&Stacks) -> Vec<u8>,
    /// The metric that has the counts, and what one of them weighs there.
    pub metric: (&'static str, f64),
    pub is_text: bool,
    /// Otherwise it has only calls from one function to the next.
    pub has_stacks: bool,
}

const fn of_stacks(name: &'static str, write: fn(&Stacks) -> Vec<u8>, metric: &'static str, is_text: bool) -> Writer {
    Writer { name, write, metric: (metric, 1.0), is_text, has_stacks: true }
}

pub const WRITERS: [Writer; 24] = [
    of_stacks("dtrace", text::dtrace, "samples", true),
    of_stacks("bpftrace", text::bpftrace, "samples", true),
    of_stacks("bcc", text::bcc, "samples", true),
    of_stacks("macos_sample", text::macos_sample, "samples", true),
    of_stacks("instruments", text::instruments, "time", true),
    of_stacks("ghc_report", text::ghc_report, "samples", true),
    of_stacks("heaptrack", text::heaptrack, "allocations", true),
    of_stacks("gperftools_heap", text::gperftools_heap, "inuse_space", true),
    Writer { has_stacks: false, ..of_stacks("callgrind", text::callgrind, "Ir", true) },
    of_stacks("ghc_json", json::ghc, "samples", true),
    of_stacks("stackprof", json::stackprof, "samples", true),
    Writer { has_stacks: false, ..of_stacks("stackprof_edges", json::stackprof_edges, "samples", true) },
    of_stacks("dhat", json::dhat, "allocated", true),
    of_stacks("safari", json::safari, "time", true),
    of_stacks("pyinstrument", json::pyinstrument_session, "time", true),
    of_stacks("pyinstrument_tree", json::pyinstrument_tree, "time", true),
    of_stacks("otlp_json", json::otlp, "cpu", true),
    of_stacks("otlp", |stacks| binary::otlp(stacks, 4), "cpu", false),
    of_stacks("otlp_1_9", |stacks| binary::otlp(stacks, 2), "cpu", false),
    of_stacks("simpleperf", binary::simpleperf, "cpu-clock", false),
    of_stacks("nettrace", binary::nettrace, "samples", false),
    of_stacks("stackprof_dump", binary::stackprof, "samples", false),
    Writer { metric: ("cpu", 1000.0), ..of_stacks("gperftools_cpu", binary::gperftools, "cpu", false) },
    Writer { has_stacks: false, ..of_stacks("pstats", binary::pstats, "time", false) },
];

/// A stack, with its count alone and with those under it.
struct Node<'a> {
    path: &'a [usize],
    own: u64,
    total: u64,
}

impl Node<'_> {
    fn function(&self) -> usize {
        self.path[self.path.len() - 1]
    }
}

/// Where a function's code starts.
pub fn address_of(function: usize) -> u64 {
    0x1000 * (function as u64 + 1)
}

impl Stacks {
    /// With recursion, a function can call any other. Without, only those of higher numbers.
    pub fn random(seed: u64, count: usize, functions: usize, recurses: bool) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut stacks = BTreeMap::new();
        for _ in 0..count {
            let mut path = Vec::from_iter((0..random.usize(1..9)).map(|_| random.usize(..functions)));
            if !recurses {
                path = Vec::from_iter(BTreeSet::from_iter(path));
            }
            stacks.insert(path, random.u64(1..20));
        }
        Self(stacks)
    }

    fn functions(&self) -> std::ops::Range<usize> {
        0..self.0.keys().flatten().max().map_or(0, |last| last + 1)
    }

    fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// Each node comes before its children.
    fn tree(&self) -> Vec<Node<'_>> {
        let mut totals = BTreeMap::<&[usize], u64>::new();
        for (path, count) in &self.0 {
            for depth in 1..=path.len() {
                *totals.entry(&path[..depth]).or_default() += count;
            }
        }
        let node = |(path, total)| Node { path, own: self.0.get(path).copied().unwrap_or(0), total };
        totals.into_iter().map(node).collect()
    }

    /// Of each function: its own count, and that of the stacks that hold it.
    pub fn by_function(&self) -> BTreeMap<usize, (u64, u64)> {
        let mut costs = BTreeMap::<usize, (u64, u64)>::new();
        for (path, count) in &self.0 {
            costs.entry(path[path.len() - 1]).or_default().0 += count;
            for function in BTreeSet::from_iter(path) {
                costs.entry(*function).or_default().1 += count;
            }
        }
        costs
    }

    /// Of each caller and callee. A call that is on a stack several times counts each time, or once.
    pub fn by_call(&self, counts_each_time: bool) -> BTreeMap<(usize, usize), u64> {
        let mut costs = BTreeMap::new();
        for (path, count) in &self.0 {
            let mut seen = BTreeSet::new();
            for pair in path.windows(2).filter(|&pair| seen.insert(pair) || counts_each_time) {
                *costs.entry((pair[0], pair[1])).or_default() += count;
            }
        }
        costs
    }
}
