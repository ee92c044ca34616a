//! How whole and how well named the stacks are.

use crate::blocks;
use crate::profile::{Counts, FunctionId, Profile, Role, StackId, Table};
use crate::sorting::Arrange;
use serde::{Deserialize, Serialize};

/// Counts of samples, or of rows where the samples were not counted. An inlined function is a frame.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Callchains {
    /// Samples that have at least one frame.
    pub sample_count: u64,
    /// Distinct sequences of functions.
    pub unique_callchain_count: u64,
    pub weighted_frame_count: u64,
    pub resolved_frame_count: u64,
    pub unresolved_frame_count: u64,
    pub samples_with_unresolved_frames: u64,
    pub unresolved_leaf_samples: u64,
    /// Samples in which no caller of the running machine code is known.
    pub leaf_only_samples: u64,
    pub maximum_depth_frames: u64,
    pub cut_stack_samples: u64,
}

#[derive(Clone, Copy, Default)]
struct Chain {
    frames: u32,
    machine_frames: u32,
    unresolved: u32,
    cut: bool,
}

/// A stack that is still to be counted.
#[derive(Clone, Copy)]
struct Pending {
    stack: StackId,
    function: FunctionId,
    /// Numbers its caller's sequence of functions. Stacks that differ only in lines and addresses have one sequence.
    caller_sequence: u32,
    above: Chain,
}

/// The callees of each stack, as linked lists.
struct Callees {
    first_root: Option<StackId>,
    first: Table<StackId, Option<StackId>>,
    next: Table<StackId, Option<StackId>>,
}

impl Callees {
    fn of(profile: &Profile) -> Self {
        let none = || Table::filled(None, profile.stacks.len());
        let mut callees = Self { first_root: None, first: none(), next: none() };
        for (id, stack) in profile.stacks.iter() {
            let first = match stack.parent {
                Some(parent) => &mut callees.first[parent],
                None => &mut callees.first_root,
            };
            callees.next[id] = first.replace(id);
        }
        callees
    }
}

impl Callchains {
    /// It walks down from the roots, one sequence of functions at a time. A table of all sequences would be the
    /// largest thing that a big profile needs beside its samples.
    pub fn measure(profile: &Profile, samples: &Table<StackId, u64>) -> Self {
        let callees = Callees::of(profile);
        let push_all = |pending: &mut Vec<Pending>, first: Option<StackId>, caller_sequence: u32, above: Chain| {
            for stack in std::iter::successors(first, |&stack| callees.next[stack]) {
                pending.push(Pending { stack, function: profile.leaf(stack).function, caller_sequence, above });
            }
        };
        let mut sums = Self::default();
        let mut pending = Vec::new();
        push_all(&mut pending, callees.first_root, 0, Chain::default());
        pending.arrange_by_key(|root| root.function);
        let mut alike = Vec::new();
        let mut sequence = 0;
        while let Some(&last) = pending.last() {
            sequence += 1;
            let is_alike =
                |other: &mut Pending| other.caller_sequence == last.caller_sequence && other.function == last.function;
            alike.extend(std::iter::from_fn(|| pending.pop_if(is_alike)));
            let role = profile.functions[last.function].role;
            let is_code = matches!(role, Role::Named | Role::Unresolved);
            let samples_before = sums.sample_count;
            let first_callee = pending.len();
            for Pending { stack, above, .. } in alike.drain(..) {
                let chain = Chain {
                    frames: above.frames + u32::from(is_code),
                    machine_frames: above.machine_frames + u32::from(is_code && !profile.leaf(stack).inlined),
                    unresolved: above.unresolved + u32::from(role == Role::Unresolved),
                    cut: above.cut || role == Role::Cut,
                };
                sums.add(chain, role, samples[stack]);
                push_all(&mut pending, callees.first[stack], sequence, chain);
            }
            sums.unique_callchain_count += u64::from(sums.sample_count > samples_before);
            // The callees of one function must stand together, as any two do.
            if pending.len() > first_callee + 2 {
                pending[first_callee..].arrange_by_key(|callee| callee.function);
            }
        }
        sums.resolved_frame_count = sums.weighted_frame_count - sums.unresolved_frame_count;
        sums
    }

    /// `role` is that of the chain's innermost function.
    fn add(&mut self, chain: Chain, role: Role, count: u64) {
        if count == 0 || chain.frames == 0 {
            return;
        }
        let add = |sum: &mut u64, amount: u64| *sum = sum.saturating_add(amount);
        let count_if = |holds: bool| if holds { count } else { 0 };
        self.sample_count += count;
        add(&mut self.weighted_frame_count, count.saturating_mul(chain.frames.into()));
        add(&mut self.unresolved_frame_count, count.saturating_mul(chain.unresolved.into()));
        self.samples_with_unresolved_frames += count_if(chain.unresolved > 0);
        self.unresolved_leaf_samples += count_if(role == Role::Unresolved);
        self.leaf_only_samples += count_if(chain.machine_frames <= 1);
        self.cut_stack_samples += count_if(chain.cut);
        self.maximum_depth_frames = self.maximum_depth_frames.max(chain.frames.into());
    }
}

pub(super) fn samples_by_stack(profile: &Profile, metric: &str) -> Table<StackId, u64> {
    let mut samples = Table::filled(0, profile.stacks.len());
    for (stream, _) in profile.streams_of(metric) {
        blocks::each(0..stream.len(), &mut |rows| match &stream.counts {
            Counts::Each(counts) => rows.for_each(|row| samples[stream.stack[row]] += counts[row]),
            Counts::One | Counts::Unknown => stream.stack[rows].iter().for_each(|&stack| samples[stack] += 1),
        });
    }
    samples
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_agree_with_a_count_by_hand() {
        let profile = crate::fixtures::profile("main:1 a 2\nmain:2 a 1\nmain ? b 4\nmain ? 5\n[cut] b +c 6");
        let expected = Callchains {
            sample_count: 18,
            unique_callchain_count: 4,
            weighted_frame_count: 3 * 2 + 4 * 3 + 5 * 2 + 6 * 2,
            resolved_frame_count: 31,
            unresolved_frame_count: 9,
            samples_with_unresolved_frames: 9,
            unresolved_leaf_samples: 5,
            leaf_only_samples: 6,
            maximum_depth_frames: 3,
            cut_stack_samples: 6,
        };
        assert_eq!(Callchains::measure(&profile, &samples_by_stack(&profile, "cpu")), expected);
    }

    #[test]
    fn stacks_that_differ_only_in_lines_are_one_callchain() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let mut text = String::new();
            let mut sequences = std::collections::BTreeSet::new();
            for _ in 0..random.usize(1..40) {
                let names = Vec::from_iter((0..random.usize(1..5)).map(|_| random.char('a'..='c')));
                text.extend(names.iter().map(|name| format!("{name}:{} ", random.u32(1..4))));
                text += "1\n";
                sequences.insert(names);
            }
            let profile = crate::fixtures::profile(&text);
            let measured = Callchains::measure(&profile, &samples_by_stack(&profile, "cpu"));
            assert_eq!(measured.unique_callchain_count, sequences.len() as u64, "{text}");
            assert_eq!(measured.sample_count, text.lines().count() as u64);
        }
    }
}
