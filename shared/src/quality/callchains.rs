//! How whole and how well named the stacks are.

use crate::blocks;
use crate::profile::{Counts, Profile, Role, StackId, Table};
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
    /// The same for stacks that differ only in lines and addresses.
    identity: u32,
}

impl Callchains {
    pub fn measure(profile: &Profile, samples: &Table<StackId, u64>) -> Self {
        let mut chains: Table<StackId, Chain> = Table::default();
        let mut identities = foldhash::HashMap::with_capacity_and_hasher(profile.stacks.len(), Default::default());
        let mut seen = vec![false; profile.stacks.len() + 1];
        let mut sums = Self::default();
        let add = |sum: &mut u64, amount: u64| *sum = sum.saturating_add(amount);
        for (id, stack) in profile.stacks.iter() {
            let frame = &profile.frames[stack.frame];
            let role = profile.functions[frame.function].role;
            let is_code = matches!(role, Role::Named | Role::Unresolved);
            let above = stack.parent.map_or(Chain::default(), |parent| chains[parent]);
            let next_identity = identities.len() as u32 + 1;
            let chain = Chain {
                frames: above.frames + u32::from(is_code),
                machine_frames: above.machine_frames + u32::from(is_code && !frame.inlined),
                unresolved: above.unresolved + u32::from(role == Role::Unresolved),
                cut: above.cut || role == Role::Cut,
                identity: *identities.entry((above.identity, frame.function)).or_insert(next_identity),
            };
            chains.push(chain);
            let count = samples[id];
            if count == 0 || chain.frames == 0 {
                continue;
            }
            let count_if = |holds: bool| if holds { count } else { 0 };
            sums.sample_count += count;
            sums.unique_callchain_count += u64::from(!std::mem::replace(&mut seen[chain.identity as usize], true));
            add(&mut sums.weighted_frame_count, count.saturating_mul(chain.frames.into()));
            add(&mut sums.unresolved_frame_count, count.saturating_mul(chain.unresolved.into()));
            sums.samples_with_unresolved_frames += count_if(chain.unresolved > 0);
            sums.unresolved_leaf_samples += count_if(role == Role::Unresolved);
            sums.leaf_only_samples += count_if(chain.machine_frames <= 1);
            sums.cut_stack_samples += count_if(chain.cut);
            sums.maximum_depth_frames = sums.maximum_depth_frames.max(chain.frames.into());
        }
        sums.resolved_frame_count = sums.weighted_frame_count - sums.unresolved_frame_count;
        sums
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
}
