//! The samples and allocations of a whole file. Its stacks are addresses, whose methods a rundown lists at its end.

use super::events::{self, Parser};
use super::{AllocationTick, Event, MethodLoad, ModuleLoad, Provider};
use crate::formats::Progress;
use crate::formats::binary::Reader;
use crate::formats::perf::Mappings;
use crate::profile::*;
use foldhash::HashMap;

const MAGIC: &[u8] = b"Nettrace";
/// EventPipe cuts a stack here.
const MOST_FRAMES: usize = 100;
/// The tag that follows the last object.
const END: u8 = 1;

pub fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

pub fn read(bytes: &[u8], progress: Progress) -> Result<Profile, String> {
    if !events::is_known(bytes) {
        let version = Reader::at(bytes, MAGIC.len() + 4).u32().unwrap_or(0);
        return Err(format!(
            "it is of version {version}, and versions 4 and 5 are read. Convert it with: dotnet-trace convert \
             --format speedscope FILE"
        ));
    }
    let mut builder = ProfileBuilder::new(".nettrace");
    let mut parser = Parser::default();
    let mut loads = Loads::default();
    let end = parser.read(bytes, events::START.len(), &mut |event, _| loads.add(event));
    match bytes.get(end..).unwrap_or_default() {
        [END] => {}
        [END, rest @ ..] if rest.starts_with(MAGIC) => {
            return Err(format!("a second trace starts at byte {}, as when files are concatenated", end + 1));
        }
        _ => {
            let message = format!("The file is cut short or damaged at byte {end}. Most names are listed at its end.");
            builder.add_caveat(CaveatKind::CutShort, message);
        }
    }
    progress(0.5);

    let mut rows = Rows {
        process: builder.process(parser.pid, "dotnet"),
        code: loads.into_code(&mut builder),
        builder,
        stacks: HashMap::default(),
        samples: Stream::new("samples", vec![Metric::sample_count()]).timed(true),
        allocations: Stream::new("allocations", vec![Metric::each(MetricName::Allocated.as_str(), "bytes")])
            .timed(true),
    };
    Parser::default().read(bytes, events::START.len(), &mut |event, stack| rows.add(event, stack));
    let Rows { mut builder, samples, allocations, .. } = rows;
    builder.profile.streams = [samples, allocations].into_iter().filter(|stream| !stream.is_empty()).collect();
    if builder.profile.streams.is_empty() {
        return Err(format!(
            "up to byte {end} it has neither samples nor allocations. Record with the provider \
             Microsoft-DotNETCore-SampleProfiler"
        ));
    }
    builder.start_at_first_sample();
    Ok(builder.finish())
}

#[derive(Default)]
struct Loads {
    methods: Vec<MethodLoad>,
    module_paths: HashMap<u64, String>,
}

impl Loads {
    fn add(&mut self, event: Event) {
        self.methods.extend(MethodLoad::of(event));
        self.module_paths.extend(ModuleLoad::of(event).map(|module| (module.id, module.path)));
    }

    fn into_code(self, builder: &mut ProfileBuilder) -> Mappings<FrameId> {
        let mut modules = HashMap::default();
        let mut code = Mappings::default();
        for method in self.methods.into_iter().filter(|method| !method.range.is_empty()) {
            let module = *modules.entry(method.module_id).or_insert_with(|| {
                let path = self.module_paths.get(&method.module_id)?.clone();
                Some(builder.module(Module { path, ..Module::default() }))
            });
            let name = if method.class.is_empty() { method.name } else { format!("{}.{}", method.class, method.name) };
            let function = Function { module, ..builder.named(&name) };
            code.map(method.range, 0, builder.frame_in(function, None));
        }
        code
    }
}

struct Rows {
    builder: ProfileBuilder,
    process: ProcessId,
    code: Mappings<FrameId>,
    stacks: HashMap<u64, StackId>,
    samples: Stream,
    allocations: Stream,
}

impl Rows {
    fn add(&mut self, event: Event, addresses: &[u64]) {
        let tick = AllocationTick::of(event);
        if event.provider != Provider::Sampler && tick.is_none() {
            return;
        }
        let tid = event.thread.try_into().ok();
        let thread = self.builder.thread(self.process, tid, &format!("thread {}", event.thread));
        let stack = self.stack(event.stack_number, addresses);
        if let Some(tick) = tick {
            self.allocations.push(thread, stack, event.time_ns, &[tick.bytes as f64]);
            self.allocations.label_last(LabelKey::Class.as_str(), self.builder.string(&tick.class));
            return;
        }
        self.samples.push(thread, stack, event.time_ns, &[]);
        // Every managed thread is sampled, also while it waits or runs native code.
        let state = if Reader::at(event.payload, 0).u32() == Some(2) { "managed" } else { "external" };
        self.samples.label_last(crate::formats::dotnet_leaves::STATE_LABEL, self.builder.string(state));
    }

    fn stack(&mut self, number: u64, addresses: &[u64]) -> StackId {
        *self.stacks.entry(number).or_insert_with(|| {
            let builder = &mut self.builder;
            let mut stack = (addresses.len() >= MOST_FRAMES).then(|| builder.cut_root());
            for (depth, &address) in addresses.iter().enumerate().rev() {
                let frame = match self.code.find(address.wrapping_sub((depth > 0).into())) {
                    Some((&frame, ..)) => frame,
                    None => {
                        let function = builder.nameless("[unknown]", None, Space::User);
                        builder.frame(Frame::of(function))
                    }
                };
                stack = Some(builder.stack(stack, frame));
            }
            stack.unwrap_or_else(|| builder.no_stack())
        })
    }
}
