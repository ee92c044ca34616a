//! The CPU and heap profiles of gperftools. They have only addresses, and end with the mappings of their process.

pub(super) mod cpu;
pub(super) mod heap;

use super::lines::text_lines;
use super::perf::Mappings;
use crate::profile::*;
use crate::text::{base_name, encoding};
use foldhash::HashMap;

/// The [`Meta::origin`] of these profiles.
pub const ORIGIN: &str = "gperftools";

/// A part of a file that was mapped as code.
#[non_exhaustive]
pub struct MappedFile {
    pub path: String,
    /// The brief form of a mapping has none.
    pub inode: Option<u64>,
    range: std::ops::Range<u64>,
    file_offset: u64,
}

/// The files that a profile's addresses can be in. None, if the bytes are no such profile.
pub fn mapped_files(bytes: &[u8]) -> Vec<MappedFile> {
    let text = if heap::recognises(bytes) { bytes } else { cpu::mappings(bytes) };
    parse_mappings(&encoding::lenient(text))
}

/// Reads the lines of `/proc/PID/maps`, or the brief `400000-fcb000: $source/app` after a line `source=/home`.
fn parse_mappings(text: &str) -> Vec<MappedFile> {
    let mut variables = HashMap::default();
    let mut files = Vec::new();
    for (_, line) in text_lines(text) {
        if let Some(mut file) = mapping(line.trim_start()) {
            if let Some((name, rest)) = file.path.strip_prefix('$').and_then(|path| path.split_once('/'))
                && let Some(folder) = variables.get(name)
            {
                file.path = format!("{folder}/{rest}");
            }
            files.push(file);
        } else if let Some((name, value)) = line.split_once('=') {
            variables.insert(name.trim(), crate::text::clip(value.trim(), 1000));
        }
    }
    files
}

fn mapping(line: &str) -> Option<MappedFile> {
    let hex = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    let (range, rest) = line.split_once(' ')?;
    let (start, end) = range.trim_end_matches(':').split_once('-')?;
    let mut file = MappedFile { path: rest.trim().into(), inode: None, range: hex(start)?..hex(end)?, file_offset: 0 };
    if !range.ends_with(':') {
        let [rights, offset, _device, inode, path] = Vec::from_iter(rest.splitn(5, ' '))[..] else { return None };
        if !rights.contains('x') {
            return None;
        }
        file.path = path.trim().into();
        file.inode = inode.parse().ok();
        file.file_offset = hex(offset)?;
    }
    (!file.path.is_empty() && !file.range.is_empty()).then_some(file)
}

/// Gives each address a frame with its module and its offset in that file, by which it can be named later.
struct Locator {
    modules: Mappings<ModuleId>,
    known: HashMap<u64, FrameId>,
}

impl Locator {
    fn new(builder: &mut ProfileBuilder, mappings: &str) -> Self {
        let mut modules = Mappings::default();
        for file in parse_mappings(mappings) {
            let module = Module { path: file.path, symbols: Some(SymbolLevel::Unreadable), ..Module::default() };
            modules.map(file.range, file.file_offset, builder.module(module));
        }
        Self { modules, known: HashMap::default() }
    }

    fn frame(&mut self, builder: &mut ProfileBuilder, address: u64) -> FrameId {
        *self.known.entry(address).or_insert_with(|| {
            let (module, offset) = self.modules.find(address).map(|(&module, offset, _)| (module, offset)).unzip();
            let name = match module.zip(offset) {
                Some((module, offset)) => format!("{}+{offset:#x}", base_name(&builder.profile.modules[module].path)),
                None => format!("{address:#x}"),
            };
            let function = builder.nameless(&name, module, Space::User);
            builder.frame(Frame { address: offset, ..Frame::of(function) })
        })
    }

    fn finish(self, builder: &mut ProfileBuilder) {
        if !self.known.is_empty() {
            let message = "This file leaves names and lines to the binaries. Where it was recorded, run `emberline import \
                           FILE -o profile.ember`; elsewhere, `emberline enrich FILE --binary PROGRAM -o profile.ember`.";
            builder.add_caveat(CaveatKind::NoBinaries, message);
        }
    }
}
