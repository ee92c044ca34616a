//! What a `perf.data` file gives without the binaries: threads, times, and stacks of modules and offsets.

use super::{FileIdentity, Mappings, PerfFile, Record, Tasks};
use crate::formats::Progress;
use crate::profile::*;
use crate::text::{base_name, hex};

pub use super::is_perf_data as recognises;

pub fn read(bytes: &[u8], _: Progress) -> Result<Profile, String> {
    let (mut file, mut builder) = (PerfFile::parse(bytes)?, ProfileBuilder::default());
    let mut streams: Vec<_> = file.events.iter().map(|event| event.stream()).collect();
    let mut tasks = Tasks::<Mappings<FunctionId>>::default();
    let kernel = Some(builder.module(Module { path: "[kernel]".into(), ..Module::default() }));
    let [in_kernel, generated, unmapped] =
        [("[kernel]", kernel, Space::Kernel), ("[generated code]", None, Space::Jit), ("[unknown]", None, Space::User)]
            .map(|(name, module, space)| builder.nameless(name, module, space));
    let (mut path, mut has_copies) = (StackPath::default(), false);
    let meta = file.replay(&mut |time_ns, event, record| match record {
        Record::Mapping(mapping) if mapping.pid >= 0 => {
            let path = String::from_utf8_lossy(&mapping.path);
            let function = if mapping.has_no_file() {
                generated
            } else {
                let build_id = if let FileIdentity::BuildId(id) = &mapping.identity { Some(hex(id)) } else { None };
                let module = builder.module(Module {
                    path: path.to_string(),
                    build_id,
                    symbols: Some(SymbolLevel::Unreadable),
                    optimised: None,
                });
                builder.nameless(&format!("[{}]", base_name(&path).trim_matches(['[', ']'])), Some(module), Space::User)
            };
            tasks.space(mapping.pid).map(
                mapping.start..mapping.start.saturating_add(mapping.length),
                mapping.file_offset,
                function,
            );
        }
        Record::Sample(sample) => {
            let (thread, mappings) = (tasks.thread(sample.pid, sample.tid), &*tasks.space(sample.pid));
            let locate = |(depth, address): (usize, &u64)| match mappings.find(address.wrapping_sub((depth > 0).into()))
            {
                Some((&function, offset, _)) => {
                    Some(Frame { address: (function != generated).then_some(offset), ..Frame::of(function) })
                }
                // A caller in no code is no caller: the walk has gone astray.
                None => (depth == 0).then_some(Frame::of(unmapped)),
            };
            let user = sample.user_chain.iter().enumerate().map_while(locate);
            let all = sample.kernel_chain.first().map(|_| Frame::of(in_kernel)).into_iter().chain(user);
            let mut frames: Vec<_> = all.map(|frame| builder.frame(frame)).collect();
            if !sample.stack.is_empty() {
                has_copies = true;
                let root = builder.cut_root();
                frames.push(builder.profile.stacks[root].frame);
            }
            streams[event].push(
                thread,
                path.stack(&mut builder, frames.into_iter().rev()),
                time_ns,
                &[sample.period as f64],
            );
        }
        other => tasks.follow(&other),
    })?;
    builder.profile.meta = meta;
    let lacking = if has_copies { "names, lines and the unwinding of its stacks" } else { "names and lines" };
    builder.add_caveat(CaveatKind::NoBinaries, format!("A perf.data file leaves {lacking} to the binaries. Where those are, run `emberline import perf.data -o profile.ember`, and open that."));
    tasks.add_idle_threads();
    (builder.profile.processes, builder.profile.threads) = (tasks.processes, tasks.threads);
    super::add_streams(&mut builder, streams);
    Ok(builder.finish())
}
