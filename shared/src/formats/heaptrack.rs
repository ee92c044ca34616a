//! heaptrack's log, of versions 1 to 3. Numbers are hexadecimal. Strings, addresses and traces count from one.
//!
//! ```text
//! v 10400 3                  heaptrack's version, and the format's
//! s 4 main                   a string, from version 3 on after its length
//! i 4011a6 1 2 3 c           an address: its module, then function, file and line for it and what it is inlined in
//! t 1 0                      a trace: an address, and the trace of its caller
//! a 20 1                     a kind of block: its size and trace
//! + 0                        a block of the first kind is allocated
//! - 0                        and freed
//! ```

use super::Progress;
use super::lines::{start_of, text_lines};
use super::symbols::Symbol;
use crate::profile::*;
use crate::text::{clip, encoding};

const NEWEST_VERSION: u64 = 3;
const MOST_NAME_CHARS: usize = 16_384;
/// Compilers stop inlining long before this.
const MOST_INLINED: usize = 256;
const MOST_FRAMES_A_BYTE: usize = 4;

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word, 16).ok()
}

/// The format's version, if this is the line that gives it.
fn version(line: &str) -> Option<u64> {
    match Vec::from_iter(line.split(' ').take(4))[..] {
        ["v", program, format] if program.len() >= 5 && hex(program).is_some() => hex(format),
        ["v", "10200"] => Some(1),
        _ => None,
    }
}

pub fn recognises(text: &[u8]) -> bool {
    let start = start_of(text);
    let mut from_version = text_lines(&start).take(50).skip_while(|(_, line)| version(line).is_none());
    from_version.any(|(_, line)| line.starts_with("X ") || line.starts_with("I "))
}

pub fn read(text: &[u8], progress: Progress) -> Result<Profile, String> {
    let text = encoding::lenient(text);
    let mut lines = text_lines(&text);
    let version = lines.find_map(|(_, line)| version(line)).ok_or("it has no version")?;
    if version > NEWEST_VERSION {
        return Err(format!("it is of version {version}, and versions up to {NEWEST_VERSION} are read"));
    }
    let frames_left = (text.len() + 100_000).saturating_mul(MOST_FRAMES_A_BYTE);
    let mut log = Log { builder: ProfileBuilder::new("heaptrack"), version, frames_left, ..Log::default() };
    let mut has_end = false;
    let mut lines = lines.peekable();
    while let Some((number, line)) = lines.next() {
        has_end |= line.starts_with("# ips:");
        // Half a number would pass for a whole one.
        if lines.peek().is_none() && !text.ends_with(['\n', '\r']) {
            break;
        }
        log.take_line(line).map_err(|reason| format!("line {number} {reason}"))?;
        if number % 1_000_000 == 0 {
            progress((line.as_ptr().addr() - text.as_ptr().addr()) as f32 / text.len() as f32);
        }
    }
    if !has_end {
        let message = "The log lacks its last lines, so it is cut short. What was live there counts as leaked.";
        log.builder.add_caveat(CaveatKind::CutShort, message);
    }
    Ok(log.finish())
}

/// The blocks of one size from one trace.
struct Blocks {
    size: u64,
    stack: Option<StackId>,
    allocations: u64,
    /// Those that were freed with nothing allocated or freed in between.
    temporary: u64,
    live: u64,
    /// How many were live at the peak that has this number. If the last peak is a later one, `live` has not changed since.
    at_peak: (u64, u64),
}

impl Blocks {
    fn live_at(&self, peak: u64) -> u64 {
        if self.at_peak.0 == peak { self.at_peak.1 } else { self.live }
    }
}

#[derive(Default)]
struct Log<'a> {
    builder: ProfileBuilder,
    version: u64,
    strings: Vec<&'a str>,
    /// The frames of each address, outermost first.
    addresses: Vec<Vec<FrameId>>,
    traces: Vec<Option<StackId>>,
    frames_left: usize,
    kinds: Vec<Blocks>,
    last_allocated: Option<usize>,
    live_bytes: u128,
    peak_bytes: u128,
    /// How often the peak has risen.
    peaks: u64,
}

const DAMAGED: &str = "is damaged, or refers to an entry that is not there";

impl<'a> Log<'a> {
    fn take_line(&mut self, line: &'a str) -> Result<(), &'static str> {
        let (kind, rest) = line.split_once(' ').unwrap_or((line, ""));
        let mut numbers = rest.split(' ').map(hex);
        let mut next = || numbers.next().flatten().ok_or(DAMAGED);
        match kind {
            "+" | "-" => {
                let index = usize::try_from(next()?).ok().filter(|&index| index < self.kinds.len()).ok_or(DAMAGED)?;
                self.count(index, kind == "+");
            }
            "s" if self.version >= 3 => self.strings.push(rest.split_once(' ').map_or("", |(_, text)| text)),
            "s" => self.strings.push(rest),
            "i" => self.add_address(rest).ok_or(DAMAGED)?,
            "t" => self.add_trace(next()?, next()?)?,
            "a" => {
                let size = next()?;
                let stack = self.trace(next()?)?;
                self.kinds.push(Blocks { size, stack, allocations: 0, temporary: 0, live: 0, at_peak: (0, 0) });
            }
            "c" => self.builder.profile.meta.duration_ns = next()?.checked_mul(1_000_000),
            "X" => self.builder.profile.meta.command = rest.split_whitespace().map(String::from).collect(),
            "m" | "x" => return Err("is of a raw log. First run: heaptrack --interpret FILE"),
            "v" => return Err("starts a second log, as when files are concatenated"),
            "R" | "I" | "A" | "S" => {}
            _ if line.starts_with('#') => {}
            _ => return Err("is of no known kind"),
        }
        Ok(())
    }

    fn string(&self, number: u64) -> Option<&'a str> {
        if number == 0 { Some("") } else { self.strings.get(usize::try_from(number - 1).ok()?).copied() }
    }

    fn trace(&self, number: u64) -> Result<Option<StackId>, &'static str> {
        if number == 0 {
            return Ok(None);
        }
        usize::try_from(number - 1).ok().and_then(|index| self.traces.get(index)).copied().ok_or(DAMAGED)
    }

    fn add_address(&mut self, text: &str) -> Option<()> {
        let numbers: Vec<u64> = text.split(' ').map(hex).collect::<Option<_>>()?;
        let [_, module, places @ ..] = &numbers[..] else { return None };
        let module = clip(self.string(*module)?, MOST_NAME_CHARS);
        let places = if places.is_empty() { &[0] } else { places };
        let mut frames = Vec::new();
        for place in places.chunks(3).rev().take(MOST_INLINED) {
            let name = clip(self.string(place[0])?, MOST_NAME_CHARS);
            let path = clip(self.string(place.get(1).copied().unwrap_or(0))?, MOST_NAME_CHARS);
            let number = place.get(2).and_then(|&number| line(number as i64));
            let symbol = Symbol { name: &name, module: &module, is_inlined: !frames.is_empty(), ..Symbol::default() };
            frames.push(symbol.frame_at(&mut self.builder, Some(&*path).filter(|path| !path.is_empty()).zip(number)));
        }
        self.addresses.push(frames);
        Some(())
    }

    fn add_trace(&mut self, address: u64, caller: u64) -> Result<(), &'static str> {
        let mut stack = self.trace(caller)?;
        let frames = match address.checked_sub(1) {
            Some(index) => &self.addresses.get(usize::try_from(index).map_err(|_| DAMAGED)?).ok_or(DAMAGED)?[..],
            None => &[],
        };
        self.frames_left =
            self.frames_left.checked_sub(frames.len()).ok_or("is past the limit of 4 frames for each byte")?;
        // As in heaptrack's own reports, the allocation is that of the code that called `new`.
        let profile = &self.builder.profile;
        let name = frames.last().map_or("", |&leaf| profile.function_name(profile.frames[leaf].function));
        if !name.starts_with("operator new(unsigned") && !name.starts_with("operator new[](unsigned") {
            for &frame in frames {
                stack = Some(self.builder.stack(stack, frame));
            }
        }
        self.traces.push(stack);
        Ok(())
    }

    fn count(&mut self, index: usize, is_allocated: bool) {
        let blocks = &mut self.kinds[index];
        blocks.at_peak = (self.peaks, blocks.live_at(self.peaks));
        if is_allocated {
            blocks.allocations += 1;
            blocks.live += 1;
            self.live_bytes += u128::from(blocks.size);
            self.last_allocated = Some(index);
            if self.live_bytes > self.peak_bytes {
                self.peak_bytes = self.live_bytes;
                self.peaks += 1;
            }
        } else if blocks.live > 0 {
            blocks.live -= 1;
            self.live_bytes -= u128::from(blocks.size);
            blocks.temporary += u64::from(self.last_allocated.take() == Some(index));
        }
    }

    fn finish(mut self) -> Profile {
        let thread = self.builder.lone_thread("all");
        let counter = Metric { exact: true, ..Metric::sampled("allocations", "count", Weights::PerSample(1.0)) };
        let mut calls = Stream::of_counts("allocations", vec![counter]);
        let metrics = [("allocated", "bytes"), ("peak", "bytes"), ("leaked", "bytes"), ("temporary", "count")];
        let mut sizes = Stream::of_exact("blocks", &metrics);
        for blocks in self.kinds.iter().filter(|blocks| blocks.allocations > 0) {
            let stack = blocks.stack.unwrap_or_else(|| self.builder.no_stack());
            let bytes = |count: u64| count as f64 * blocks.size as f64;
            let at_peak = blocks.live_at(self.peaks);
            let weights = [bytes(blocks.allocations), bytes(at_peak), bytes(blocks.live), blocks.temporary as f64];
            calls.push_counted(thread, stack, 0, blocks.allocations, &[]);
            sizes.push(thread, stack, 0, &weights);
        }
        self.builder.profile.streams = vec![calls, sizes];
        self.builder.profile.meta.lost_samples = Some(0);
        self.builder.place_functions_by_their_frames();
        self.builder.finish()
    }
}
