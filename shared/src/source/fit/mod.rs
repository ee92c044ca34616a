//! Without a checksum, one test of a text is left: does each function stand where the profile says?
//!
//! A format gives some of four clues: the function's name, the place of its definition, the lines that ran, and what
//! those lines called. One clue against a function is enough to deny it its figures. A function is *pinned* where its
//! clues would fit no other place in the text, and what lies above a pinned function cannot have been shifted either.

mod calls;
mod code;
mod definitions;
pub(super) mod javascript;
mod outline;
#[cfg(test)]
mod tests;

use super::SourceText;
use super::languages::{Language, Syntax};
use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::{clip, names, units};
use code::Code;
use foldhash::HashMap;
use outline::Outline;
use std::collections::{BTreeMap, BTreeSet};

const MOST_FUNCTIONS_NAMED: usize = 3;
/// V8 now and then gives a function a line of another that was inlined with it, even of another file. A line that
/// cannot have run is taken for such a stray unless it has these shares of its function and of the profile.
const MOST_STRAY_SHARE_OF_FUNCTION: f64 = 0.25;
const MOST_STRAY_SHARE_OF_PROFILE: f64 = 0.005;
/// A line further past a function's end is a stray whatever its share, and no sign that the function has shrunk.
const MOST_LINES_REMOVED: u32 = 20;

/// What the profile knows of one file's text.
#[derive(Clone, Default)]
pub struct Landmarks {
    path: String,
    functions: BTreeMap<FunctionId, Clues>,
}

/// What the profile knows of one function in one file.
#[derive(Clone, Default)]
struct Clues {
    full_name: String,
    /// For messages.
    label: String,
    /// As it is spelt in the source. `None` for closures, operators and the like.
    name: Option<String>,
    is_anonymous: bool,
    /// Machine code also has the lines of what was inlined in it, and names that macros have made.
    is_native: bool,
    definition: Option<u32>,
    column: Option<u32>,
    lines: BTreeMap<u32, LineClues>,
}

/// What the profile knows of a line that ran.
#[derive(Clone, Default)]
struct LineClues {
    /// The names of what it called.
    callees: BTreeSet<String>,
    /// Its own share of the default metric.
    share: f64,
}

/// What a function's own clues say.
#[derive(Clone, PartialEq)]
enum Finding {
    /// With the last line that shows it.
    Pinned(u32),
    /// Its name is where it should be, but would be a line higher or lower too.
    Loose,
    Untested,
    /// With the reason, which continues "It …".
    Misfit(String),
}

/// How far the lines that the profile gives for a function are those of a text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Standing {
    Fits,
    /// Nothing speaks against it, and too little for it.
    Unchecked,
    /// With any reason of its own, as a sentence.
    Moved(String),
}

/// The verdict on a text, function by function.
#[derive(Default)]
pub(crate) struct Fit {
    standings: HashMap<FunctionId, Standing>,
    /// The lines that a function is given, but cannot have run.
    strays: foldhash::HashSet<(FunctionId, u32)>,
    /// The labels of the functions that have a clue against them.
    misfits: Vec<String>,
    pinned: usize,
    loose: usize,
}

impl Landmarks {
    pub fn of_files(profile: &Profile) -> Table<FileId, Self> {
        let mut all = profile.files.map(|file| Self { path: file.path.clone(), functions: BTreeMap::new() });
        gather(profile, &|_| true, &mut |file, function, clues| drop(all[file].functions.insert(function, clues)));
        all
    }

    pub(crate) fn of_file(profile: &Profile, file: FileId) -> Self {
        let mut functions = BTreeMap::new();
        gather(profile, &|other| other == file, &mut |_, function, clues| drop(functions.insert(function, clues)));
        Self { path: profile.files[file].path.clone(), functions }
    }

    /// The share of the functions that the text bears out; `None` if there are none to test.
    pub fn fit(&self, bytes: &[u8]) -> Option<f64> {
        self.judge(bytes).share()
    }

    /// Macros rename a few functions in any honest file, so only a majority of misses counts.
    pub fn contradict(&self, bytes: &[u8]) -> bool {
        self.fit(bytes).is_some_and(|fit| fit < 0.5)
    }

    pub(crate) fn judge(&self, bytes: &[u8]) -> Fit {
        // Only JavaScript has columns, and its scripts need no extension.
        let has_columns = self.functions.values().any(|clues| clues.column.is_some());
        let text = SourceText::new(if has_columns { ".js" } else { &self.path }, bytes);
        let code = Code::new(&text);
        let outline = Outline::new(&code);
        let clues = Vec::from_iter(self.functions.values());
        let mut findings = Vec::from_iter(clues.iter().map(|clues| examine(clues, &code, &outline)));
        calls::weigh(&clues, &mut findings, &code, &outline);
        doubt_coincidences(&clues, &mut findings, &code, &outline);
        let mut fit = Fit::new(self, &findings);
        for (&id, clues) in self.functions.iter().filter(|_| code.syntax() == Syntax::JavaScript) {
            let strays = clues.lines.keys().filter(|&&line| is_stray(clues, line, &code));
            fit.strays.extend(strays.map(|&line| (id, line)));
        }
        fit
    }
}

/// Hands over the clues of each function in each wanted file.
fn gather(profile: &Profile, is_wanted: &dyn Fn(FileId) -> bool, take: &mut dyn FnMut(FileId, FunctionId, Clues)) {
    let mut all = BTreeMap::<(FileId, FunctionId), Clues>::new();
    for (id, function) in profile.functions.iter() {
        if let Some(file) = function.file.filter(|&file| is_wanted(file)) {
            all.insert((file, id), Clues::of(profile, id));
        }
    }
    let place_of = |id: FrameId| {
        let frame = &profile.frames[id];
        Some(((frame.file.filter(|&file| is_wanted(file))?, frame.function), frame.line?.get()))
    };
    let shares = own_shares(profile);
    for id in profile.frames.ids() {
        let Some((key, line)) = place_of(id) else { continue };
        // Of a function that is defined in another file, only the lines say anything.
        let foreign = || Clues { name: None, definition: None, column: None, ..Clues::of(profile, key.1) };
        all.entry(key).or_insert_with(foreign).lines.entry(line).or_default().share += shares[id];
    }
    let mut seen = foldhash::HashSet::default();
    for stack in profile.stacks.rows() {
        let Some(caller) = stack.parent.map(|parent| profile.stacks[parent].frame) else { continue };
        let Some((key, line)) = place_of(caller) else { continue };
        let callee = profile.frames[stack.frame].function;
        if let Some(clues) = all.get_mut(&key).filter(|clues| clues.definition.is_none() && !clues.is_native)
            && seen.insert((caller, callee))
        {
            clues.lines.entry(line).or_default().callees.extend(called_name(profile.function_name(callee)));
        }
    }
    for ((file, function), clues) in all {
        take(file, function, clues);
    }
}

fn own_shares(profile: &Profile) -> Table<FrameId, f64> {
    let mut weights = Table::filled(0.0, profile.frames.len());
    let Some(default) = profile.metrics().first().copied() else { return weights };
    for (stream, metric) in profile.streams_of(&default.name) {
        for (row, &stack) in stream.stack.iter().enumerate() {
            weights[profile.stacks[stack].frame] += stream.weight(metric, row);
        }
    }
    let total = weights.rows().iter().sum::<f64>().max(f64::MIN_POSITIVE);
    weights.map(|weight| weight / total)
}

impl Clues {
    fn of(profile: &Profile, id: FunctionId) -> Self {
        let function = &profile.functions[id];
        let name = profile.function_name(id);
        // Cachegrind and DHAT name no binary for a function that has a file.
        let is_in_c = |file| matches!(Language::of(&profile.files[file].path).syntax, Syntax::C | Syntax::Rust);
        let is_by_valgrind =
            matches!(&*profile.meta.origin, "Callgrind" | "DHAT") && function.file.is_some_and(is_in_c);
        Self {
            full_name: clip(name, 200).into(),
            label: clip(&names::short(name), 60).into(),
            name: spelt_name(name),
            is_anonymous: name == "(anonymous)",
            is_native: function.module.is_some() || is_by_valgrind,
            definition: function.line.map(Line::get),
            column: function.column.map(Line::get),
            lines: BTreeMap::new(),
        }
    }

    fn first_line(&self) -> u32 {
        self.definition.or(self.lines.keys().next().copied()).unwrap_or(0)
    }
}

/// The word that stands in a function's definition: `total` of `Cart::total()`, `Cart#total?` and `get total`.
fn spelt_name(name: &str) -> Option<String> {
    // Ruby's `block in total` is a closure.
    if name.contains(" in ") {
        return None;
    }
    let name = names::generic(name);
    let last = name.rsplit([':', '.', '#']).next()?;
    let last = last.strip_prefix("get ").or(last.strip_prefix("set ")).unwrap_or(last);
    let word = last.trim_end_matches(['?', '!', '=']);
    // Go numbers its closures and wrappers, and the JVM its lambdas and accessors.
    let stem = word.trim_end_matches(char::is_numeric);
    let is_numbered = stem.len() < word.len() && ["", "func", "gowrap", "deferwrap"].contains(&stem);
    let is_word = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
    (is_word && !is_numbered).then(|| word.into())
}

/// The word by which a function is called. That of a constructor is its class.
fn called_name(name: &str) -> Option<String> {
    match name.strip_suffix(".<init>") {
        Some(class) => spelt_name(class.rsplit('$').next()?),
        None => spelt_name(name),
    }
}

fn examine(clues: &Clues, code: &Code, outline: &Outline) -> Finding {
    let finding = match clues.definition {
        Some(line) if line > code.line_count() => {
            return Finding::Misfit(format!("is defined on line {line}, past the end of the text"));
        }
        Some(line) => definitions::examine(clues, line, code, outline),
        None => outline.examine(clues, code),
    };
    if matches!(finding, Finding::Misfit(_)) {
        return finding;
    }
    for &line in clues.lines.keys() {
        if let Some(objection) = code.objection_to_cost_on(line, clues.name.is_none())
            && !is_stray(clues, line, code)
        {
            return Finding::Misfit(format!("has cost on line {line}, which {objection}"));
        }
    }
    finding
}

fn is_stray(clues: &Clues, line: u32, code: &Code) -> bool {
    let Some(definition) = clues.definition.filter(|_| code.syntax() == Syntax::JavaScript) else { return false };
    let last_line = definitions::last_line_of(clues, code).unwrap_or(code.line_count());
    if line < definition || line > last_line.saturating_add(MOST_LINES_REMOVED) {
        return true;
    }
    let share = clues.lines[&line].share;
    let is_slight = || {
        let of_function: f64 = clues.lines.values().map(|line| line.share).sum();
        share < MOST_STRAY_SHARE_OF_PROFILE || share < MOST_STRAY_SHARE_OF_FUNCTION * of_function
    };
    code.objection_to_cost_on(line, clues.name.is_none()).is_some() && is_slight()
}

/// Among functions that have moved, one can land where a namesake of it was, or on a line with the same call.
fn doubt_coincidences(functions: &[&Clues], findings: &mut [Finding], code: &Code, outline: &Outline) {
    let is_decided = |index: &usize| matches!(findings[*index], Finding::Pinned(_) | Finding::Misfit(_));
    let mut order = Vec::from_iter((0..findings.len()).filter(is_decided));
    order.arrange_by_key(|&index| (functions[index].first_line(), functions[index].column));
    let pins = Vec::from_iter(order.iter().map(|&index| matches!(findings[index], Finding::Pinned(_))));
    for (position, &index) in order.iter().enumerate() {
        let follows_misfit = position > 0 && !pins[position - 1];
        let next_is_pinned = pins.get(position + 1).copied();
        let is_doubtful = if has_namesakes(functions[index], code, outline) || functions[index].definition.is_none() {
            follows_misfit || next_is_pinned == Some(false)
        } else {
            follows_misfit && next_is_pinned != Some(true)
        };
        if pins[position] && is_doubtful {
            findings[index] = Finding::Loose;
        }
    }
}

/// Whether another function would pass for this one in its place. In JavaScript, those without a written name do.
fn has_namesakes(clues: &Clues, code: &Code, outline: &Outline) -> bool {
    if code.syntax() != Syntax::JavaScript {
        return clues.name.as_ref().is_some_and(|name| outline.of(name).len() > 1);
    }
    definitions::is_nameless(clues, code)
}

impl Fit {
    fn new(landmarks: &Landmarks, findings: &[Finding]) -> Self {
        let mut fit = Self::default();
        let mut last_pinned_line = 0;
        for (clues, finding) in landmarks.functions.values().zip(findings) {
            match finding {
                Finding::Pinned(line) => {
                    fit.pinned += 1;
                    last_pinned_line = last_pinned_line.max(*line);
                }
                Finding::Loose => fit.loose += 1,
                Finding::Untested => {}
                Finding::Misfit(_) => fit.misfits.push(clues.label.clone()),
            }
        }
        for ((&id, clues), finding) in landmarks.functions.iter().zip(findings) {
            // A script's own code lies between its functions, so those that it surrounds speak for it too.
            let is_script = clues.name.is_none() && clues.definition == Some(1) && fit.pinned > 0;
            let standing = match finding {
                Finding::Pinned(_) => Standing::Fits,
                Finding::Misfit(reason) => Standing::Moved(format!("In the profile, {} {reason}.", clues.label)),
                _ if !fit.misfits.is_empty() => {
                    Standing::Moved(format!("Nothing shows that {} has stayed in its place.", clues.label))
                }
                _ if is_script || fit.pinned > 0 && clues.first_line() <= last_pinned_line => Standing::Fits,
                _ => Standing::Unchecked,
            };
            fit.standings.insert(id, standing);
        }
        fit
    }

    pub(crate) fn of(&self, function: FunctionId) -> Standing {
        self.standings.get(&function).cloned().unwrap_or_else(|| self.of_whole())
    }

    pub(crate) fn has_moved(&self, function: FunctionId) -> bool {
        matches!(self.standings.get(&function), Some(Standing::Moved(_)))
    }

    pub(crate) fn is_stray(&self, function: FunctionId, line: u32) -> bool {
        self.strays.contains(&(function, line))
    }

    pub(crate) fn of_whole(&self) -> Standing {
        if self.has_misfits() {
            Standing::Moved(String::new())
        } else if self.pinned > 0 {
            Standing::Fits
        } else {
            Standing::Unchecked
        }
    }

    pub(crate) fn has_misfits(&self) -> bool {
        !self.misfits.is_empty()
    }

    pub(crate) fn has_pins(&self) -> bool {
        self.pinned > 0
    }

    /// Whether any function bears the text out.
    pub(crate) fn has_support(&self) -> bool {
        self.pinned + self.loose > 0
    }

    /// Of two texts for one file, the one with the higher rank fits better.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        (std::cmp::Reverse(self.misfits.len()), self.pinned, self.loose)
    }

    fn share(&self) -> Option<f64> {
        let borne_out = self.pinned + self.loose;
        let tested = borne_out + self.misfits.len();
        (tested > 0).then(|| borne_out as f64 / tested as f64)
    }

    /// As a sentence.
    pub(crate) fn describe_misfits(&self) -> String {
        let named = &self.misfits[..self.misfits.len().min(MOST_FUNCTIONS_NAMED)];
        let mut list = named.join(", ");
        if self.misfits.len() > named.len() {
            list += &format!(" and {}", units::counted((self.misfits.len() - named.len()) as u64, "other function"));
        }
        format!("This text does not have {list} where the profile does.")
    }
}
