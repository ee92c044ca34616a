//! From a place in the script that ran, to one in the file that somebody wrote.
//!
//! The script may be that file, or a compiler's output with a source map, or a text that a loader made in memory and gave
//! the name of its input. A line of one is never passed off as a line of another.

use super::text::{Lines, Position};
use crate::model::{Site, TextId};
use crate::os::access::{self, Root};
use crate::runtimes::InText;
use emberline_shared::profile::{Line, SourceFile, Trust};
use emberline_shared::source::source_map::{self, Original, SourceMap};
use emberline_shared::text::{encoding, path_of_url};
use foldhash::HashMap;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, SystemTime};

const MOST_MAP_BYTES: u64 = 256 << 20;
/// Unpacking a package writes a source and its map in any order.
const UNPACKING_TIME: Duration = Duration::from_secs(2);
/// The files that Node runs only once something has compiled them.
const COMPILED_ENDINGS: [&str; 8] = [".ts", ".mts", ".cts", ".tsx", ".jsx", ".coffee", ".vue", ".svelte"];

/// A function, and the place in it that is running.
pub struct Running<'a> {
    pub name: &'a str,
    /// V8's name for its script.
    pub script: &'a str,
    pub start: Position,
    pub position: Option<Position>,
}

struct Script {
    /// Of the text that ran.
    path: String,
    /// Whether the positions that V8 gives are known to be those of that text.
    has_lines: bool,
    map: Option<Map>,
}

struct Map {
    map: SourceMap,
    /// The file that the map's paths start from.
    place: String,
    /// When it was written, unless it was made in memory.
    written: Option<SystemTime>,
    is_inline: bool,
    /// The path in the profile of each of its sources. `None` if the source's text is not to be had.
    paths: HashMap<usize, Option<String>>,
}

/// A text that is sure to be what a file's lines refer to.
struct Known {
    text: Vec<u8>,
    trust: Trust,
    evidence: &'static str,
}

pub struct Originals<'a> {
    files: Files<'a>,
    scripts: HashMap<(String, Option<TextId>), Script>,
    lines: HashMap<TextId, Lines>,
}

impl<'a> Originals<'a> {
    pub fn new(root: Option<&'a Root>) -> Self {
        Self {
            files: Files { root, known: HashMap::default() },
            scripts: HashMap::default(),
            lines: HashMap::default(),
        }
    }

    /// For a function that was read from V8's memory.
    pub fn site_in_text(&mut self, site: &Site, text: InText) -> Site {
        let lines = self.lines.entry(text.id).or_insert_with(|| Lines::of(text.content));
        let start = lines.position_of(text.offsets.definition);
        let position = text.offsets.running.map(|offset| lines.position_of(offset));
        self.site(Running { name: &site.name, script: &site.path, start, position }, Some(text))
    }

    pub fn site(&mut self, running: Running, text: Option<InText>) -> Site {
        let key = (running.script.to_string(), text.map(|text| text.id));
        let script = self.scripts.entry(key).or_insert_with(|| self.files.script(running.script, text));
        let name = match running.name {
            "" if running.start == Position::TOP => "(top level)",
            "" => "(anonymous)",
            name => name,
        };
        if let Some(site) = script.map.as_mut().and_then(|map| self.files.mapped_site(map, &running, name)) {
            return site;
        }
        let mut site = Site { name: name.into(), path: script.path.clone(), ..Site::default() };
        if script.has_lines {
            site.definition = Line::new(running.start.line);
            site.line = running.position.and_then(|position| Line::new(position.line));
        }
        site
    }

    pub fn describe(&self, path: &str) -> Option<(SourceFile, Option<Vec<u8>>)> {
        let Known { text, trust, evidence } = self.files.known.get(path)?;
        let file = SourceFile { path: path.into(), trust: *trust, evidence: (*evidence).into(), ..Default::default() };
        Some((file, Some(text.clone())))
    }
}

struct Files<'a> {
    root: Option<&'a Root>,
    /// By their paths in the profile.
    known: HashMap<String, Known>,
}

impl Files<'_> {
    fn script(&mut self, name: &str, text: Option<InText>) -> Script {
        // A loader adds a query to a module's address in order to load it again.
        let address = if name.starts_with("file://") { name.split('?').next().unwrap_or(name) } else { name };
        let path = path_of_url(address).into_owned();
        let file = if path.starts_with('/') { access::read(self.root, path.as_ref()).ok() } else { None };
        let on_disk = file.as_ref().map(|file| encoding::lenient(&file.bytes));
        let is_compiled = COMPILED_ENDINGS.iter().any(|ending| path.ends_with(ending));

        let Some(InText { content, .. }) = text else {
            let script = if is_compiled { None } else { on_disk.as_deref() };
            let written = file.as_ref().and_then(|file| file.modified);
            let map = script.and_then(|script| self.map_of(script, &path, written));
            return Script { path, has_lines: !is_compiled, map };
        };
        let is_the_file = on_disk.as_deref().is_some_and(|on_disk| is_run_as(on_disk, content));
        let written = match &file {
            Some(file) if is_the_file => file.modified,
            _ => None,
        };
        let map = self.map_of(content, &path, written);
        let path = match &file {
            Some(file) if is_the_file => {
                self.add(&path, file.bytes.clone(), Trust::Verified, "It is the text that Node ran.")
            }
            _ => {
                let path =
                    if is_compiled || map.is_some() && file.is_some() { format!("{path} (compiled).js") } else { path };
                self.add(&path, content.into(), Trust::Verified, "It is the text that Node held in its memory.")
            }
        };
        Script { path, has_lines: true, map }
    }

    /// `written` is the script's time, if it is a file.
    fn map_of(&self, script: &str, path: &str, written: Option<SystemTime>) -> Option<Map> {
        let reference = source_map::reference(script.as_bytes())?;
        if let Some(map) = SourceMap::inline(reference) {
            return Some(Map { map, place: path.into(), written, is_inline: true, paths: HashMap::default() });
        }
        // The map beside a file is of that file, and not of an older text that a process still runs.
        written?;
        let place = Path::new(path).with_file_name("").join(&*path_of_url(reference));
        let file = access::open(self.root, &place).ok()?;
        let written = file.metadata().ok()?.modified().ok();
        let mut bytes = Vec::new();
        file.take(MOST_MAP_BYTES).read_to_end(&mut bytes).ok()?;
        let map = SourceMap::parse(&bytes)?;
        Some(Map { map, place: place.to_str()?.into(), written, is_inline: false, paths: HashMap::default() })
    }

    fn mapped_site(&mut self, map: &mut Map, running: &Running, name: &str) -> Option<Site> {
        let original = |position: Position| map.map.original(Line::new(position.line)?, Line::new(position.column)?);
        let at = running.position.and_then(original);
        // A bundle's top level is made of many files, and a module's may begin with the compiler's own lines.
        let is_top_level = running.start == Position::TOP;
        let start = if is_top_level {
            Original { line: Line::MIN, ..at? }
        } else {
            // The compiler's own line, such as the generator that it makes of an async function, comes from nowhere.
            original(running.start).or_else(|| original(Position { line: running.start.line + 1, column: 1 })).or(at)?
        };
        let own_name = map.map.original_name(Line::new(running.start.line)?, Line::new(running.start.column)?, name);
        Some(Site {
            name: own_name.unwrap_or(name).into(),
            definition: Some(start.line),
            line: at.filter(|at| at.source == start.source).map(|at| at.line),
            path: self.path_of_source(map, start.source)?,
        })
    }

    fn path_of_source(&mut self, map: &mut Map, source: usize) -> Option<String> {
        if let Some(path) = map.paths.get(&source) {
            return path.clone();
        }
        let path = map.map.path_of(source, &map.place);
        let usable = if let Some(text) = map.map.text_of(source) {
            let trust = if map.is_inline { Trust::Verified } else { Trust::Likely };
            Some(self.add(&path, text.into(), trust, "The script's source map holds it."))
        } else {
            // A file that was edited after it was compiled has other lines, and then the script itself says more.
            let modified = access::read(self.root, path.as_ref()).ok().and_then(|file| file.modified);
            let is_as_compiled = |modified| map.written.is_none_or(|written| modified <= written + UNPACKING_TIME);
            modified.is_some_and(is_as_compiled).then_some(path)
        };
        map.paths.insert(source, usable.clone());
        usable
    }

    /// Gives the path that the text has in the profile, which differs if the process has loaded another under that one.
    fn add(&mut self, path: &str, text: Vec<u8>, trust: Trust, evidence: &'static str) -> String {
        let mut free_path = path.to_string();
        let mut version = 1;
        while self.known.get(&free_path).is_some_and(|known| known.text != text) {
            version += 1;
            let ending = Path::new(path).extension().unwrap_or_default().to_string_lossy();
            free_path = format!("{path} (version {version}).{ending}");
        }
        self.known.entry(free_path.clone()).or_insert(Known { text, trust, evidence });
        free_path
    }
}

/// Whether each character of a file has the same line in the text that ran. Node runs TypeScript by blanking out its
/// types, and then adds a comment.
fn is_run_as(file: &str, ran: &str) -> bool {
    let ran = ran.trim_start_matches('\u{feff}');
    if file == ran {
        return true;
    }
    let Some((ran, _)) = ran.rsplit_once("\n\n//# sourceURL=") else { return false };
    let is_kept = |(written, ran): (char, char)| {
        written == ran || written != '\n' && ran != '\n' && (ran.is_whitespace() || ";\u{feff})".contains(ran))
    };
    file.chars().count() == ran.chars().count() && file.chars().zip(ran.chars()).all(is_kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_blanked_types_leave_a_file_what_ran() {
        let file = "let a: number = 1;\nf(a);";
        assert!(is_run_as(file, "let a         = 1;\nf(a);\n\n//# sourceURL=/a.ts"));
        assert!(!is_run_as(file, "let a = 1;\nf(a);\n\n//# sourceURL=/a.ts"));
        assert!(!is_run_as(file, "let a: number = 1; f(a);\n\n//# sourceURL=/a.ts"));
    }
}
