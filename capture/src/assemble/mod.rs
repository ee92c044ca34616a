//! From the spool to a profile, with names, lines, assembly and source.

mod allocations;
mod call_lines;
mod cpu;
pub mod enrich;
mod goroutines;
mod holders;
mod jvm_calls;
mod managed;
mod native;
mod recording;
mod resident;
mod settle;
mod spans;
mod stacks;
mod stolen;
mod streams;
mod tasks;
mod unread_waits;
mod wait_kinds;
mod waits;
mod wakings;

pub use native::ModuleFrames;
pub use recording::{Recording, Rows};

use crate::runtimes::Runtimes;
use crate::sources::Finder;
use emberline_shared::profile::{Profile, ProfileBuilder, StackId};
use recording::Streams;

pub fn profile(mut recording: Recording, runtimes: &Runtimes, finder: &mut Finder) -> Profile {
    let mut builder = ProfileBuilder::default();
    let resolved = resolve(&mut builder, &mut recording, runtimes, finder);
    builder.profile.meta = recording.header.meta.clone();
    builder.profile.meta.add_claims(finder.claims());
    let jvm_calls = std::mem::take(&mut recording.jvm_calls);
    streams::add(&mut builder, &recording, resolved, jvm_calls);
    builder.finish()
}

/// Adds all but the rows to a profile. It hands those back, each with the profile's stack in place of the spool's.
pub fn resolve(
    builder: &mut ProfileBuilder,
    recording: &mut Recording,
    runtimes: &Runtimes,
    finder: &mut Finder,
) -> Streams<StackId> {
    builder.profile.processes = std::mem::take(&mut recording.processes);
    builder.profile.threads = std::mem::take(&mut recording.threads);
    let streams = std::mem::take(&mut recording.streams);

    let mut managed = managed::ManagedFrames::new(recording, runtimes);
    let precompiled = managed.precompiled(builder);
    let native = native::frames(builder, recording, &streams, precompiled, finder);
    let mut stacks = stacks::Stacks::new(recording, native.frames, managed);
    stacks.of_allocations.extend(&streams.allocations.stack);
    let resolved = streams.with_stacks(|stack, thread, time_ns| stacks.of(builder, stack, thread, time_ns));

    let jvm_calls = jvm_calls::read(builder, &mut stacks.managed, recording);
    let mut builds = native.builds;
    builds.extend(stacks.managed.builds());
    finder.complete(&mut builder.profile, builds);
    let caveats = stacks.managed.caveats();
    drop(stacks);
    recording.header.meta.caveats.extend(caveats);
    recording.jvm_calls = jvm_calls;
    resolved
}
