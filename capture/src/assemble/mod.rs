//! Turns a recording's addresses into a profile, with names, lines, assembly and source.

pub mod enrich;
mod managed;
mod native;
mod stacks;
mod streams;

pub use native::ModuleFrames;

use crate::runtimes::Runtimes;
use crate::sources::Finder;
use crate::spool::{Recording, Rows, Stream};
use emberline_shared::profile::{Profile, ProfileBuilder, StackId};
use std::collections::BTreeMap;

/// The rows of a stream, with the profile's stack for each.
pub type Resolved = BTreeMap<Stream, (Rows, Vec<StackId>)>;

/// Adds all but the samples, which it hands back.
pub fn resolve(
    builder: &mut ProfileBuilder,
    recording: &mut Recording,
    runtimes: &Runtimes,
    finder: &mut Finder,
) -> Resolved {
    (builder.profile.processes, builder.profile.threads) =
        (std::mem::take(&mut recording.processes), std::mem::take(&mut recording.threads));
    let streams = std::mem::take(&mut recording.streams);
    let (frames, mut builds) = native::frames(builder, recording, &streams, finder);
    let mut stacks = stacks::Stacks::new(recording, frames, managed::ManagedFrames::new(recording, runtimes));
    let mut with_stacks = |mut rows: Rows| {
        let raw = std::mem::take(&mut rows.stack).into_iter().enumerate();
        let stacks = raw.map(|(row, raw)| stacks.of(builder, raw, rows.thread[row], rows.time_ns[row])).collect();
        (rows, stacks)
    };
    let resolved = streams.into_iter().map(|(stream, rows)| (stream, with_stacks(rows))).collect();
    builds.extend(stacks.managed.builds());
    finder.complete(&mut builder.profile, builds);
    resolved
}

pub fn profile(mut recording: Recording, runtimes: &Runtimes, finder: &mut Finder) -> Profile {
    let mut builder = ProfileBuilder::default();
    let resolved = resolve(&mut builder, &mut recording, runtimes, finder);
    builder.profile.meta = recording.header.meta.clone();
    streams::add(&mut builder, &recording, resolved);
    builder.finish()
}
