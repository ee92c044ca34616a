//! Unwinds and symbolises a `perf.data` file as a live recording is, with the binaries of this machine.

use crate::assemble;
use crate::binaries::{self, Binaries};
use crate::runtimes::Runtimes;
use crate::sampler::{Collector, Input, Source, machine};
use crate::sources::Finder;
use crate::spool::{Recording, Spool, Stream};
use emberline_shared::formats::OpenError;
use emberline_shared::formats::perf::{self, PerfFile, Record};
use emberline_shared::profile::{CallGraph, Profile, ProfileBuilder};

pub fn read(bytes: &[u8], finder: &mut Finder) -> Result<Profile, OpenError> {
    convert(bytes, finder).map_err(|reason| OpenError::Damaged { format: "perf.data file", reason })
}

fn convert(bytes: &[u8], finder: &mut Finder) -> Result<Profile, String> {
    let (mut file, ours) = (PerfFile::parse(bytes)?, machine::describe());
    let theirs = file.meta.machine.clone().unwrap_or_default();
    let is_our_kernel = theirs.kernel.zip(ours.kernel).is_some_and(|(theirs, ours)| ours.ends_with(&theirs));
    let ran_here = is_our_kernel && theirs.host == ours.host;
    let mut collector =
        Collector::new(CallGraph::Auto, Spool::default(), Binaries::of_the_past(ran_here), Runtimes::default());
    collector.can_unwind = theirs.architecture.is_none_or(|name| name == std::env::consts::ARCH);
    let mut has_foreign_kernel = true;
    let meta = file.replay(&mut |time_ns, event, record| {
        // The kernel moves at each boot; its mapping names one symbol and says where that was.
        if let Record::Mapping(mapping) = &record
            && let Some(symbol) = mapping.path.strip_prefix(b"[kernel.kallsyms]").filter(|_| is_our_kernel)
        {
            has_foreign_kernel = binaries::kernel_address(symbol) != Some(mapping.file_offset);
        }
        collector.apply(
            time_ns,
            match record {
                Record::Sample(sample) => Input::Sample(Source::Event(event as u32), sample),
                other => Input::Notice(other),
            },
        );
    })?;
    collector.finish(0);
    let mut recording =
        Recording::read(&mut collector.journal.spool, collector.binaries).map_err(|error| error.to_string())?;
    recording.has_foreign_kernel = has_foreign_kernel;
    // The perf maps here are those of other processes.
    recording.managed.retain(|_, _| ran_here);
    let mut builder = ProfileBuilder::default();
    let resolved = assemble::resolve(&mut builder, &mut recording, &collector.runtimes, finder);
    let mut streams: Vec<_> = file.events.iter().map(|event| event.stream()).collect();
    for (stream, (rows, stacks)) in
        (0..).zip(&mut streams).filter_map(|(event, stream)| Some((stream, resolved.get(&Stream::Event(event))?)))
    {
        (0..stacks.len())
            .for_each(|row| stream.push(rows.thread[row], stacks[row], rows.time_ns[row], &[rows.weight[row]]));
    }
    perf::add_streams(&mut builder, streams);
    builder.profile.meta = meta;
    let mut profile = builder.finish();
    profile.note_rounded_sums();
    Ok(profile.validate().map(|()| profile)?)
}
