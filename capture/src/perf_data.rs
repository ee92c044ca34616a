//! Unwinds and symbolises a `perf.data` file as a live recording is, with the binaries of this machine.

use crate::assemble;
use crate::sampler::{Collector, machine};
use crate::sources::Finder;
use crate::symbols::{self, Binaries};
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
    let mut collector =
        Collector::new(CallGraph::Auto, Binaries::of_the_past(is_our_kernel && theirs.host == ours.host));
    collector.can_unwind = theirs.architecture.is_none_or(|name| name == std::env::consts::ARCH);
    collector.recording.has_foreign_kernel = true;
    let meta = file.replay(&mut |time_ns, event, record| {
        // The kernel moves at each boot; its mapping names one symbol and says where that was.
        if let Record::Mapping(mapping) = &record
            && let Some(symbol) = mapping.path.strip_prefix(b"[kernel.kallsyms]").filter(|_| is_our_kernel)
        {
            collector.recording.has_foreign_kernel = symbols::kernel_address(symbol) != Some(mapping.file_offset);
        }
        collector.apply(time_ns, event, &record);
    })?;
    let (mut recording, mut builder) = (collector.finish(), ProfileBuilder::default());
    let stacks = assemble::stacks(&mut builder, &mut recording, finder);
    let mut streams: Vec<_> = file.events.iter().map(|event| event.stream()).collect();
    for sample in &recording.samples {
        streams[sample.event as usize].push(
            sample.thread,
            stacks[sample.stack as usize],
            sample.time_ns,
            &[sample.period as f64],
        );
    }
    perf::add_streams(&mut builder, streams);
    builder.profile.meta = meta;
    let mut profile = builder.finish();
    profile.note_rounded_sums();
    Ok(profile.validate().map(|()| profile)?)
}
