//! Callgrind's format, which Cachegrind, Xdebug and several converters write too.
//!
//! ```text
//! events: Ir Dr
//! fl=(1) app.c          the file; (1) stands for it from here on
//! fn=(1) main
//! 16 20 3               line 16 cost 20 and 3 itself
//! cfn=(2) parse
//! calls=1 50
//! +1 400 90             line 17 called parse, at a cost of 400 and 90
//! ```

use super::Progress;
use super::call_graph::{Edge, EdgeCosts, Recursion};
use super::lines::{Skipped, start_of, text_lines};
use crate::profile::*;
use crate::text::{clip, demangle::demangle, encoding};
use foldhash::HashMap;
use std::collections::BTreeMap;

const MOST_EVENTS: usize = 64;
const MOST_NAME_CHARS: usize = 16_384;
const UNKNOWN: &str = "???";

pub fn recognises(text: &[u8]) -> bool {
    let start = start_of(text);
    let has_line = |wanted: &str| text_lines(&start).any(|(_, line)| line.starts_with(wanted));
    has_line("# callgrind format") || has_line("events:") && (has_line("fn=") || has_line("creator: callgrind"))
}

pub fn read(text: &[u8], progress: Progress) -> Result<Profile, String> {
    let text = encoding::lenient(text);
    let mut reader = Reader { builder: ProfileBuilder::new("Callgrind"), ..Reader::default() };
    reader.set_positions("line");
    let mut lines = text_lines(&text).peekable();
    while let Some((number, line)) = lines.next() {
        let Err(reason) = reader.take_line(number, line) else { continue };
        if lines.peek().is_some() || text.ends_with('\n') {
            return Err(format!("line {number} {reason}"));
        }
        reader.ends_within_line = true;
    }
    progress(0.5);
    reader.finish()
}

/// The names of one kind, and the numbers that stand for them.
#[derive(Default)]
struct Abbreviations(HashMap<u64, StringId>);

impl Abbreviations {
    /// Reads `name`, `(3) name` or `(3)`.
    fn resolve(&mut self, builder: &mut ProfileBuilder, text: &str) -> Result<StringId, &'static str> {
        let text = text.trim_start();
        let numbered = text.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        let Some((id, name)) = numbered.and_then(|(id, name)| Some((id.parse().ok()?, name.trim_start()))) else {
            return Ok(builder.string(&clip(text, MOST_NAME_CHARS)));
        };
        if !name.is_empty() {
            self.0.insert(id, builder.string(&clip(name, MOST_NAME_CHARS)));
        }
        self.0.get(&id).copied().ok_or("uses a number for which no name was given")
    }
}

/// An object file, a source file and a function's name, as far as they have been given.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Place {
    object: Option<StringId>,
    file: Option<StringId>,
    name: Option<StringId>,
}

#[derive(Default)]
struct Reader<'a> {
    builder: ProfileBuilder,
    creator: &'a str,
    events: Vec<&'a str>,
    /// The events of which some cost is below zero, as old versions of Xdebug write for memory.
    is_negative: Vec<bool>,
    /// The last value of each of the positions that start a line of costs.
    positions: Vec<u64>,
    line_position: Option<usize>,

    objects: Abbreviations,
    files: Abbreviations,
    names: Abbreviations,
    known_files: HashMap<StringId, Option<FileId>>,
    known_functions: HashMap<Place, FunctionId>,

    /// The file is that of the code, which for inlined code is not the function's own.
    current: Place,
    function: Option<FunctionId>,
    /// What the lines since the last call have said of the next one.
    target: Place,
    /// Set if the next line of costs is that of a call.
    callee: Option<FunctionId>,

    own: BTreeMap<FrameId, Vec<u64>>,
    edges: BTreeMap<(FrameId, FunctionId), Vec<u64>>,
    /// The file's own sum of the first event.
    stated_total: Option<u64>,
    has_summary: bool,
    has_description: bool,
    ends_within_line: bool,
    skipped: Skipped,
}

fn number(word: &str) -> Option<u64> {
    match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        // Cachegrind's way to write zero.
        None if word == "." => Some(0),
        None => word.parse().ok(),
    }
}

impl<'a> Reader<'a> {
    fn take_line(&mut self, number: usize, line: &'a str) -> Result<(), &'static str> {
        let is_costs = line.starts_with(|c: char| c.is_ascii_digit() || "+-*".contains(c));
        if is_costs && let Some(function) = self.function {
            return self.take_costs(function, line);
        }
        let (key, rest) = line.split_at(line.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(line.len()));
        if let Some(value) = rest.strip_prefix('=') {
            if self.take_name(key, value)? {
                return Ok(());
            }
        } else if let Some(value) = rest.strip_prefix(':') {
            return self.take_header(key, value.trim());
        }
        // Anything may stand above the header. Xdebug parts the profiles that it appends with a line of `=`.
        if !self.events.is_empty() && !line.starts_with(['#', '=']) {
            self.skipped.note(number, line);
        }
        Ok(())
    }

    fn take_header(&mut self, key: &str, value: &'a str) -> Result<(), &'static str> {
        match key {
            "creator" => self.creator = value,
            "cmd" => self.builder.profile.meta.command = value.split_whitespace().map(String::from).collect(),
            "positions" => self.set_positions(value),
            "desc" => self.has_description = true,
            "summary" => self.has_summary = true,
            "totals" => {
                let total = value.split_whitespace().next().and_then(number).unwrap_or(0);
                self.stated_total = Some(self.stated_total.unwrap_or(0).saturating_add(total));
            }
            "events" => {
                let events = Vec::from_iter(value.split_whitespace().take(MOST_EVENTS + 1));
                if events.len() > MOST_EVENTS {
                    return Err("is past the limit of 64 events");
                } else if !self.events.is_empty() && self.events != events {
                    return Err("lists other events than the part before it");
                }
                self.is_negative.resize(events.len(), false);
                self.events = events;
            }
            _ => {}
        }
        Ok(())
    }

    fn set_positions(&mut self, kinds: &str) {
        self.positions = vec![0; kinds.split_whitespace().count()];
        self.line_position = kinds.split_whitespace().position(|kind| kind == "line");
    }

    /// Says whether the key is one of the format's.
    fn take_name(&mut self, key: &str, value: &str) -> Result<bool, &'static str> {
        let builder = &mut self.builder;
        match key {
            // Old versions give no name for an object that they do not know.
            "ob" | "cob" => {
                let object = self.objects.resolve(builder, value).unwrap_or_else(|_| builder.string(UNKNOWN));
                let place = if key == "ob" { &mut self.current } else { &mut self.target };
                place.object = Some(object);
            }
            "fl" | "fi" | "fe" => self.current.file = Some(self.files.resolve(builder, value)?),
            "fn" => {
                self.current.name = Some(self.names.resolve(builder, value)?);
                self.function = Some(self.function_at(self.current)?);
            }
            "cfi" | "cfl" => self.target.file = Some(self.files.resolve(builder, value)?),
            "cfn" => self.target.name = Some(self.names.resolve(builder, value)?),
            "calls" => {
                let Place { object, file, name } = self.target;
                let place = Place { object: object.or(self.current.object), file: file.or(self.current.file), name };
                self.callee = Some(self.function_at(place)?);
                self.target = Place { name, ..Place::default() };
            }
            // A jump has no cost, but its names can be the first use of their numbers.
            "jfi" => _ = self.files.resolve(builder, value)?,
            "jfn" => _ = self.names.resolve(builder, value)?,
            "jump" | "jcnd" | "rec" => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn text_of(&self, id: Option<StringId>) -> Option<String> {
        let text = self.builder.profile.strings.get(id?);
        (!["", UNKNOWN, "php:internal", "~"].contains(&text)).then(|| text.into())
    }

    fn file_of(&mut self, path: Option<StringId>) -> Option<FileId> {
        if let Some(&known) = self.known_files.get(&path?) {
            return known;
        }
        let file = self.text_of(path).map(|path| self.builder.file(&path));
        self.known_files.insert(path?, file);
        file
    }

    fn function_at(&mut self, place: Place) -> Result<FunctionId, &'static str> {
        if let Some(&known) = self.known_functions.get(&place) {
            return Ok(known);
        }
        let name = self.builder.profile.strings.get(place.name.ok_or("is a call of no function")?).to_string();
        let module = self.text_of(place.object).map(|path| self.builder.module(Module { path, ..Module::default() }));
        let role = if name.starts_with("0x") || name == UNKNOWN { Role::Unresolved } else { Role::Named };
        let file = self.file_of(place.file);
        let name = if name.starts_with("_R") || name.contains("::h") { demangle(&name) } else { name };
        let function = Function { file, module, role, ..self.builder.named(&name) };
        let function = self.builder.function(function);
        self.known_functions.insert(place, function);
        Ok(function)
    }

    fn take_costs(&mut self, function: FunctionId, line: &str) -> Result<(), &'static str> {
        let mut words = line.split_whitespace();
        for last in &mut self.positions {
            let word = words.next().ok_or("lacks its position")?;
            let position = match word.split_at_checked(1) {
                Some(("*", "")) => Some(*last),
                Some(("+", step)) => number(step).map(|step| last.wrapping_add(step)),
                Some(("-", step)) => number(step).map(|step| last.wrapping_sub(step)),
                _ => number(word),
            };
            *last = position.ok_or("has a position that is no number")?;
        }
        let callee = self.callee.take();
        // Xdebug puts all of a function's own cost on one line, which says nothing of where it was spent.
        let has_line = callee.is_some() || !self.creator.starts_with("xdebug");
        let number_of_line = self.line_position.and_then(|index| Line::new(self.positions[index].try_into().ok()?));
        let frame = match (self.file_of(self.current.file), number_of_line) {
            (Some(file), Some(line)) if has_line => Frame { file: Some(file), line: Some(line), ..Frame::of(function) },
            _ => Frame::of(function),
        };
        let frame = self.builder.frame(frame);
        let sums = match callee {
            Some(callee) => self.edges.entry((frame, callee)).or_default(),
            None => self.own.entry(frame).or_default(),
        };
        for (index, word) in words.enumerate() {
            let is_negative = self.is_negative.get_mut(index).ok_or("has more costs than there are events")?;
            *is_negative |= word.starts_with('-');
            let cost = number(word.trim_start_matches('-')).ok_or("has a cost that is no number")?;
            sums.resize(sums.len().max(index + 1), 0);
            sums[index] = sums[index].saturating_add(cost);
        }
        Ok(())
    }

    /// Callgrind calls a function `f'2` while it is on the stack already, so what `f` and its calls cost is its total.
    /// An option turns that off, which shows in a function that calls itself.
    fn has_outermost_totals(&self) -> bool {
        let profile = &self.builder.profile;
        let calls_itself = |&(site, callee): &(FrameId, FunctionId)| {
            profile.frames[site].function == callee && !is_nested_call(profile.function_name(callee))
        };
        self.creator.starts_with("callgrind") && !self.edges.keys().any(calls_itself)
    }

    fn costs_of(&self, event: usize) -> EdgeCosts {
        let cost = |sums: &Vec<u64>| sums.get(event).copied().unwrap_or(0);
        let mut costs = EdgeCosts::new(Recursion::CountedEachTime);
        costs.own.extend(self.own.iter().map(|(&frame, sums)| (frame, cost(sums))));
        costs.edges.extend(self.edges.iter().map(|(&(site, callee), sums)| Edge { site, callee, cost: cost(sums) }));
        if self.has_outermost_totals() {
            let profile = &self.builder.profile;
            let mut totals = Table::<FunctionId, u64>::filled(0, profile.functions.len());
            for (frame, cost) in costs.own.iter().copied().chain(costs.edges.iter().map(|edge| (edge.site, edge.cost)))
            {
                let total = &mut totals[profile.frames[frame].function];
                *total = total.saturating_add(cost);
            }
            let outermost = totals.iter().filter(|&(function, _)| !is_nested_call(profile.function_name(function)));
            costs.totals.extend(outermost.map(|(function, &total)| (function, total)));
        }
        costs
    }

    fn finish(mut self) -> Result<Profile, String> {
        if self.events.is_empty() {
            return Err("it has no line that lists its events".into());
        }
        self.check_that_it_is_whole();
        let thread = self.builder.lone_thread("all");
        for (index, name) in self.events.clone().into_iter().enumerate() {
            if self.is_negative[index] {
                let message = format!("{} has costs below zero, and is left out.", clip(name, 80));
                self.builder.add_caveat(CaveatKind::MetricsLeftOut, message);
            } else if !self.events[..index].contains(&name) {
                let (unit, scale) = unit_of(name, self.creator);
                let stream = Stream::of_exact(name, &[(name, unit)]);
                self.costs_of(index).add_to(&mut self.builder, stream, thread, scale)?;
            }
        }
        if self.edges.is_empty() {
            self.builder.profile.meta.caveats.retain(|caveat| !caveat.is(CaveatKind::EstimatedPaths));
        }
        self.builder.profile.meta.lost_samples = Some(0);
        self.skipped.report(&mut self.builder);
        Ok(self.builder.finish())
    }

    fn check_that_it_is_whole(&mut self) {
        let found = self.own.values().filter_map(|sums| sums.first().copied()).fold(0, u64::saturating_add);
        let is_cachegrind = self.creator.is_empty() && self.has_description && self.edges.is_empty();
        let ends_with_summary = is_cachegrind || self.creator.starts_with("xdebug");
        let lacks_end = self.creator.starts_with("callgrind") && self.stated_total.is_none()
            || ends_with_summary && !self.has_summary;
        if lacks_end || self.ends_within_line || self.callee.is_some() {
            let message = "The file lacks its last line, so it is cut short or still being written. Costs are missing.";
            self.builder.add_caveat(CaveatKind::CutShort, message);
        } else if let Some(stated) = self.stated_total.filter(|&stated| stated > found) {
            let message = format!("The file states a total of {stated}, but its lines add up to {found}.");
            self.builder.add_caveat(CaveatKind::CutShort, message);
        }
    }
}

fn is_nested_call(name: &str) -> bool {
    name.rsplit_once('\'').is_some_and(|(_, level)| level.parse::<u32>().is_ok())
}

/// With what a cost of one is in that unit.
fn unit_of(event: &str, creator: &str) -> (&'static str, f64) {
    match &*event.to_lowercase() {
        "ir" => ("instructions", 1.0),
        "time_(10ns)" => ("nanoseconds", 10.0),
        "ns" | "nanoseconds" => ("nanoseconds", 1.0),
        "time_(µs)" | "us" | "microseconds" => ("microseconds", 1.0),
        "time" if creator.starts_with("xdebug") => ("microseconds", 1.0),
        "ms" | "milliseconds" => ("milliseconds", 1.0),
        "memory_(bytes)" | "memory" => ("bytes", 1.0),
        _ => ("count", 1.0),
    }
}
