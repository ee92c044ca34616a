//! Unwinds and symbolises a `perf.data` file as a live recording is, with the binaries of this machine.

use crate::assemble::{self, Recording, Rows};
use crate::backend::perf::Translator;
use crate::binaries::{self, Binaries};
use crate::collect::{Collector, Spool};
use crate::model::{Header, Trigger};
use crate::os::machine;
use crate::runtimes::Runtimes;
use crate::sources::Finder;
use emberline_shared::formats::OpenError;
use emberline_shared::formats::perf::{self, PerfFile, Record};
use emberline_shared::profile::{Profile, ProfileBuilder};

pub fn read(bytes: &[u8], finder: &mut Finder) -> Result<Profile, OpenError> {
    convert(bytes, finder).map_err(|reason| OpenError::Damaged { format: "perf.data file", reason })
}

fn convert(bytes: &[u8], finder: &mut Finder) -> Result<Profile, String> {
    let mut file = PerfFile::parse(bytes)?;
    let ours = machine::describe();
    let theirs = file.meta.machine.clone().unwrap_or_default();
    let is_our_kernel = theirs.kernel.zip(ours.kernel).is_some_and(|(theirs, ours)| ours.ends_with(&theirs));
    let ran_here = is_our_kernel && theirs.host == ours.host;
    let translator = Translator::new(theirs.architecture.is_none_or(|name| name == std::env::consts::ARCH));
    let binaries = if ran_here { Binaries::of_ended_processes() } else { Binaries::of_another_machine() };

    let mut collector = Collector::new(Header::default(), Spool::default(), binaries, Runtimes::default());
    let mut has_foreign_kernel = true;
    let meta = file.replay(&mut |time_ns, index, record| {
        // The kernel moves at each boot; its mapping names one symbol and says where that was.
        if is_our_kernel
            && let Record::Mapping(mapping) = &record
            && let Some(symbol) = mapping.path.strip_prefix(b"[kernel.kallsyms]")
        {
            has_foreign_kernel = binaries::kernel_address(symbol) != Some(mapping.file_offset);
        }
        if let Some(event) = translator.event(record, |count| Trigger::Counter { index: index as u32, count }) {
            collector.apply(event.at(time_ns));
        }
    })?;
    let mut collected = collector.finish(0);
    let mut recording = Recording::read(&mut collected.spool, collected.binaries).map_err(|error| error.to_string())?;
    recording.has_foreign_kernel = has_foreign_kernel;
    if !ran_here {
        // The perf maps here are those of other processes.
        recording.managed.clear();
    }

    let mut builder = ProfileBuilder::default();
    let mut resolved = assemble::resolve(&mut builder, &mut recording, &collected.runtimes, finder);
    let mut streams = Vec::new();
    for (index, event) in (0..).zip(&file.events) {
        let Rows { time_ns, thread, stack, value } = resolved.counters.remove(&index).unwrap_or_default();
        let mut stream = event.stream();
        for row in 0..stack.len() {
            stream.push(thread[row], stack[row], time_ns[row], &[value[row] as f64]);
        }
        streams.push(stream);
    }
    perf::add_streams(&mut builder, streams);
    builder.profile.meta = meta;
    let mut profile = builder.finish();
    profile.note_rounded_sums();
    profile.validate()?;
    Ok(profile)
}
