//! The aggregations that DTrace, bpftrace and bcc print: a stack, innermost frame first, and then its value.

pub mod bcc;
pub mod bpftrace;
pub mod dtrace;

use super::lines::Skipped;
use super::symbols::Symbol;
use crate::profile::*;
use foldhash::HashMap;

/// More than a day of samples at 1,000 Hz. Such values are sums of times or sizes, which these tools print alike.
const MOST_PLAUSIBLE_SAMPLES: f64 = 1e8;
const MOST_AGGREGATIONS: usize = 256;

/// The frames that are outermost in a stack of Linux's kernel.
const KERNEL_ROOTS: [&str; 10] = [
    "entry_SYSCALL",
    "entry_SYSENTER",
    "asm_exc_",
    "asm_sysvec_",
    "asm_common_interrupt",
    "ret_from_fork",
    "secondary_startup_64",
    "common_startup_64",
    "el0t_64_",
    "el0_",
];

fn is_kernel_root(name: &str) -> bool {
    KERNEL_ROOTS.iter().any(|root| name.starts_with(root))
}

/// The frames of one entry, innermost first, and the other parts of its key.
#[derive(Default)]
struct Entry<'a> {
    frames: Vec<Symbol<'a>>,
    keys: Vec<&'a str>,
    tid: Option<u32>,
}

impl Entry<'_> {
    fn is_empty(&self) -> bool {
        self.frames.is_empty() && self.keys.is_empty()
    }

    /// Takes the frames from `start` on for the kernel's.
    fn mark_kernel(&mut self, start: usize) {
        for frame in &mut self.frames[start..] {
            frame.is_kernel = true;
        }
    }
}

struct Aggregations<'a> {
    builder: ProfileBuilder,
    /// With their names, in the order of the file.
    streams: Vec<(&'a str, Stream)>,
    known_frames: HashMap<(&'a str, &'a str, &'a str, bool), FrameId>,
    path: StackPath,
    /// The entry that is being read.
    open: Entry<'a>,
    /// The unit of the values, if the file says that they are no counts.
    unit: Option<&'static str>,
    skipped: Skipped,
}

impl<'a> Aggregations<'a> {
    fn new(origin: &str) -> Self {
        Self {
            builder: ProfileBuilder::new(origin),
            streams: Vec::new(),
            known_frames: HashMap::default(),
            path: StackPath::default(),
            open: Entry::default(),
            unit: None,
            skipped: Skipped::default(),
        }
    }

    /// Ends the open entry, which is one of the aggregation of this name. Its other keys name its thread.
    fn close(&mut self, name: &'a str, value: u64) -> Result<(), String> {
        let entry = std::mem::take(&mut self.open);
        let mut frames = Vec::new();
        for symbol in entry.frames.into_iter().rev() {
            let known = self.known_frames.entry((symbol.name, symbol.module, symbol.place, symbol.is_kernel));
            frames.push(*known.or_insert_with(|| symbol.frame(&mut self.builder)));
        }
        let stack = self.path.stack(&mut self.builder, frames.into_iter());
        let task = if entry.keys.is_empty() { "all".into() } else { entry.keys.join(" ") };
        let process = self.builder.process(None, &task);
        let thread = self.builder.thread(process, entry.tid, &task);

        let index = self.streams.iter().position(|(known, _)| *known == name).unwrap_or(self.streams.len());
        if index == MOST_AGGREGATIONS {
            return Err(format!("it is past the limit of {MOST_AGGREGATIONS} maps"));
        } else if index == self.streams.len() {
            self.streams.push((name, Stream::of_counts(name, vec![Metric::sample_count()])));
        }
        self.streams[index].1.push_counted(thread, stack, 0, value, &[]);
        Ok(())
    }

    fn finish(mut self) -> Result<Profile, String> {
        if self.streams.is_empty() {
            return Err("it has no stack with a value after it".into());
        }
        if !self.open.frames.is_empty() {
            let message = "The last stack has no value, and is left out. The file may be cut short.";
            self.builder.add_caveat(CaveatKind::CutShort, message);
        }
        let is_lone = self.streams.len() == 1;
        for (name, mut stream) in self.streams {
            let values = Vec::from_iter((0..stream.len()).map(|row| stream.count(row) as f64));
            if self.unit.is_some() || values.iter().sum::<f64>() > MOST_PLAUSIBLE_SAMPLES {
                let shown = if self.unit.is_some() { "time" } else { "weight" };
                stream.metrics = vec![Metric::sampled(shown, self.unit.unwrap_or("count"), Weights::Each(values))];
                stream.counts = Counts::Unknown;
            }
            if !is_lone {
                stream.metrics[0].name = name.into();
            }
            self.builder.profile.streams.push(stream);
        }
        self.skipped.report(&mut self.builder);
        self.builder.place_functions_by_their_frames();
        Ok(self.builder.finish())
    }
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The value of a line that holds only an indented number.
fn lone_value(line: &str) -> Option<u64> {
    if indent_of(line) == 0 { None } else { line.trim_start().parse().ok() }
}
