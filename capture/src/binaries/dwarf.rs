//! Inlined frames, lines and file checksums from DWARF. Only the units that were hit are parsed.

use super::debug_files::DebugFiles;
use super::futures;
use super::split::SplitUnits;
use super::{Binary, DebugFile, Image, Place, Site};
use emberline_shared::profile::Line;
use emberline_shared::text::demangle::Names;
use foldhash::{HashMap, HashSet};
use gimli::{AttributeValue, DebugInfoOffset, UnitOffset, constants};
use object::{Object, ObjectSection};
use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;
use typed_arena::Arena;

pub type Reader<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
type UnitRef<'u, 'a> = gimli::UnitRef<'u, Reader<'a>>;

/// How many links from an inlined copy to its origin and declaration are followed.
const MOST_LINKS: usize = 8;

/// Keeps inflated sections and late-opened files alive for as long as DWARF refers to them.
#[derive(Default)]
pub struct Buffers {
    sections: Arena<Vec<u8>>,
    pub images: Arena<Image>,
}

/// The units of a binary. Each is parsed when an address first falls in it.
pub struct Units<'a> {
    dwarf: Arc<gimli::Dwarf<Reader<'a>>>,
    context: addr2line::Context<Reader<'a>>,
}

pub struct Lookup<'a> {
    split: SplitUnits<'a>,
    context: addr2line::Context<Reader<'a>>,
    facts: Facts<'a>,
}

pub struct Finished<'a> {
    /// Those that places refer to.
    pub files: Vec<DebugFile>,
    pub optimised: Option<bool>,
    pub units: Units<'a>,
}

/// What `addr2line` does not tell.
struct Facts<'a> {
    dwarf: Arc<gimli::Dwarf<Reader<'a>>>,
    files: Vec<DebugFile>,
    file_indexes: HashMap<String, usize>,
    seen_units: HashSet<UnitKey>,
    /// Checksums and embedded text of every file of the units seen, by path.
    proofs: HashMap<String, Proof<'a>>,
    definitions: HashMap<(UnitKey, UnitOffset), Place>,
    unit_starts: Option<Vec<DebugInfoOffset>>,
    other_units: HashMap<DebugInfoOffset, Rc<gimli::Unit<Reader<'a>>>>,
    /// The part of each split unit that stays in the binary, and has its line table.
    skeletons: Option<HashMap<gimli::DwoId, Rc<gimli::Unit<Reader<'a>>>>>,
    optimised: Option<bool>,
}

/// What a line table offers to show which text of a file was compiled.
#[derive(Clone, Copy)]
struct Proof<'a> {
    md5: Option<[u8; 16]>,
    embedded: Option<&'a [u8]>,
}

impl Proof<'_> {
    /// For a file of which two units were built from different versions. No text matches this checksum.
    const CONFLICTING: Self = Self { md5: Some([0; 16]), embedded: None };
}

/// The id of a split unit, and the unit's offset in its section.
type UnitKey = (Option<gimli::DwoId>, usize);

/// A section's bytes, inflated if need be; empty if it is absent or damaged.
pub fn section<'a>(object: &object::File<'a>, name: &str, buffers: &'a Buffers) -> Reader<'a> {
    let bytes = match object.section_by_name(name).and_then(|section| section.uncompressed_data().ok()) {
        Some(Cow::Borrowed(bytes)) => bytes,
        Some(Cow::Owned(bytes)) => buffers.sections.alloc(bytes),
        None => &[][..],
    };
    Reader::new(bytes, gimli::LittleEndian)
}

pub fn load<'a>(image: &'a Image, buffers: &'a Buffers) -> Option<gimli::Dwarf<Reader<'a>>> {
    use gimli::SectionId::*;
    let object = image.object().filter(|object| object.is_little_endian())?;
    let read = |id| match id {
        DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes => {
            Ok::<_, ()>(Reader::new(&[], gimli::LittleEndian))
        }
        _ => Ok(section(&object, id.name(), buffers)),
    };
    gimli::Dwarf::load(read).ok()
}

impl<'a> Units<'a> {
    pub fn index(image: &'a Image, debug: &'a DebugFiles, buffers: &'a Buffers) -> Option<Self> {
        let mut dwarf = load(debug.separate.as_ref().unwrap_or(image), buffers)?;
        dwarf.sup = debug.shared.as_ref().and_then(|shared| load(shared, buffers)).map(Arc::new);
        let dwarf = Arc::new(dwarf);
        let context = addr2line::Context::from_arc_dwarf(dwarf.clone()).ok()?;
        Some(Self { dwarf, context })
    }

    /// Parses what a lookup of the address will need, unless that is in a split unit. No answer changes by it.
    pub fn prepare(&self, address: u64) {
        drop(self.context.find_frames(address));
    }
}

impl<'a> Lookup<'a> {
    pub fn new(units: Units<'a>, binary: &'a Binary, debug: &'a DebugFiles, buffers: &'a Buffers) -> Self {
        let Units { dwarf, context } = units;
        let facts = Facts {
            dwarf,
            files: Vec::new(),
            file_indexes: HashMap::default(),
            seen_units: HashSet::default(),
            proofs: HashMap::default(),
            definitions: HashMap::default(),
            unit_starts: None,
            other_units: HashMap::default(),
            skeletons: None,
            optimised: None,
        };
        Self { split: SplitUnits::new(binary, debug.package.as_ref(), buffers), context, facts }
    }

    /// The functions at an address, outermost first; none if DWARF does not cover it.
    pub fn sites(&mut self, address: u64, symbol: Option<&str>, names: &mut Names) -> Vec<Site> {
        let Self { split, context, facts } = self;
        let unit = split.finish(context.find_dwarf_and_unit(address));
        let frames = split.finish(context.find_frames(address));
        let (Some(unit), Ok(mut frames)) = (unit, frames) else { return Vec::new() };
        facts.meet(unit);
        let frames: Vec<_> = std::iter::from_fn(|| frames.next().ok().flatten()).collect();
        let mut sites = Vec::new();
        for frame in frames.iter().rev() {
            let own_name = frame.function.as_ref().map(|function| function.name.to_string_lossy());
            // Only the outermost function has a symbol. The others were inlined.
            let own_symbol = if sites.is_empty() { symbol } else { None };
            let Some(name) = best_name(own_symbol, own_name.as_deref()) else {
                continue;
            };
            let location = frame.location.as_ref();
            let file = location.and_then(|location| location.file).map(|path| facts.file(path));
            let place = Place { file, line: location.and_then(|location| Line::new(location.line?)) };
            let definition =
                frame.dw_die_offset.map(|offset| facts.definition(unit, offset)).filter(|place| place.file.is_some());
            sites.push(Site {
                name: names.get(name),
                named: true,
                definition: definition.unwrap_or(Place { file, line: None }),
                place,
            });
        }
        sites
    }

    /// The async function and the line of an `.await`, by the offset of its entry.
    pub fn site_of_await(&mut self, entry: u64) -> Option<Site> {
        let offset = DebugInfoOffset(entry as usize);
        let dwarf = self.facts.dwarf.clone();
        let unit = self.facts.unit_holding(offset)?;
        let offset = offset.to_unit_offset(&unit.header)?;
        let unit = unit.unit_ref(&dwarf);
        let function = futures::function_around(unit, offset)?;
        self.facts.meet(unit);
        let definition = self.facts.definition(unit, function.start);
        Some(Site { name: function.name.into(), named: true, definition, place: self.facts.definition(unit, offset) })
    }

    /// The names of the functions that the unit around an address defines.
    pub fn functions_defined_beside(&mut self, address: u64) -> HashSet<String> {
        let mut names = HashSet::default();
        if let Some(unit) = self.split.finish(self.context.find_dwarf_and_unit(address)) {
            add_defined_functions(unit, &mut names);
        }
        names
    }

    /// The names of the functions that any unit defines. This reads them all, but for split ones.
    pub fn all_defined_functions(&self) -> HashSet<String> {
        let dwarf = &self.facts.dwarf;
        let mut names = HashSet::default();
        for unit in all_units(dwarf) {
            add_defined_functions(unit.unit_ref(dwarf), &mut names);
        }
        names
    }

    pub fn all_files(mut self) -> Vec<DebugFile> {
        let dwarf = self.facts.dwarf.clone();
        for unit in all_units(&dwarf) {
            self.facts.meet(unit.unit_ref(&dwarf));
            for (path, _) in files_of(unit.unit_ref(&dwarf)) {
                // Compilers also list names that are not files: `<built-in>`, or rustc's name for a unit.
                if !path.ends_with('>') && !path.contains("/@/") {
                    self.facts.file(&path);
                }
            }
        }
        self.finish().files
    }

    pub fn finish(self) -> Finished<'a> {
        let Facts { dwarf, mut files, proofs, optimised, .. } = self.facts;
        for file in &mut files {
            if let Some(proof) = proofs.get(&file.path) {
                file.md5 = proof.md5;
                file.embedded = proof.embedded.map(Vec::from);
            }
        }
        Finished { files, optimised, units: Units { dwarf, context: self.context } }
    }
}

/// Chooses between the symbol at an address and the name that DWARF gives its function.
///
/// The symbol usually says more: with line tables alone DWARF has bare names, and glibc's has internal aliases.
/// But a linker may fold equal functions into one symbol, so it is only taken if it names the same function.
fn best_name<'n>(symbol: Option<&'n str>, dwarf_name: Option<&'n str>) -> Option<&'n str> {
    let (Some(symbol), Some(own)) = (symbol, dwarf_name) else { return symbol.or(dwarf_name) };
    let bare = own.split('<').next().unwrap_or(own).trim_start_matches("__GI_");
    let is_same_function = bare.starts_with('{') || symbol.contains(bare) || own.starts_with("__GI_");
    Some(if is_same_function { symbol } else { own })
}

impl<'a> Facts<'a> {
    fn file(&mut self, path: &str) -> usize {
        if let Some(&index) = self.file_indexes.get(path) {
            return index;
        }
        let index = self.files.len();
        self.files.push(DebugFile { path: path.into(), ..DebugFile::default() });
        self.file_indexes.insert(path.into(), index);
        index
    }

    /// Notes what a unit says of its files and of optimisation, the first time that it is seen.
    fn meet(&mut self, unit: UnitRef<'_, 'a>) {
        if !self.seen_units.insert(key_of(unit)) {
            return;
        }
        let dwarf = self.dwarf.clone();
        let skeleton = self.skeleton_of(unit);
        let with_lines = skeleton.as_ref().map_or(unit, |skeleton| skeleton.unit_ref(&dwarf));
        for (path, proof) in files_of(with_lines) {
            if proof.md5.is_none() && proof.embedded.is_none() {
                continue;
            }
            let known = self.proofs.entry(path).or_insert(proof);
            if known.md5.zip(proof.md5).is_some_and(|(a, b)| a != b) {
                *known = Proof::CONFLICTING;
            }
        }
        if let Some(optimised) = optimised_by_gcc(unit) {
            *self.optimised.get_or_insert(false) |= optimised;
        }
    }

    fn skeleton_of(&mut self, unit: UnitRef) -> Option<Rc<gimli::Unit<Reader<'a>>>> {
        let id = unit.dwo_id?;
        let all = || all_units(&self.dwarf).filter_map(|unit| Some((unit.dwo_id?, Rc::new(unit)))).collect();
        self.skeletons.get_or_insert_with(all).get(&id).cloned()
    }

    fn definition(&mut self, unit: UnitRef<'_, 'a>, offset: UnitOffset) -> Place {
        let key = (key_of(unit), offset);
        if !self.definitions.contains_key(&key) {
            let mut place = Place::default();
            self.follow(unit, offset, &mut place, MOST_LINKS);
            self.definitions.insert(key, place);
        }
        self.definitions[&key]
    }

    /// Fills in `place` from an entry and those that it links to. An entry states only what differs from its origin,
    /// so the first of each attribute wins.
    fn follow(
        &mut self,
        unit: UnitRef<'_, 'a>,
        offset: UnitOffset,
        place: &mut Place,
        links_left: usize,
    ) -> Option<()> {
        let entry = unit.entry(offset).ok()?;
        let line = entry
            .attr_value(constants::DW_AT_decl_line)
            .and_then(|line| Line::new(line.udata_value()?.try_into().ok()?));
        place.line = place.line.or(line);
        if place.file.is_none()
            && let Some(AttributeValue::FileIndex(index)) = entry.attr_value(constants::DW_AT_decl_file)
        {
            let dwarf = self.dwarf.clone();
            let skeleton = self.skeleton_of(unit);
            let unit = skeleton.as_ref().map_or(unit, |skeleton| skeleton.unit_ref(&dwarf));
            let header = unit.line_program.as_ref()?.header();
            place.file = Some(self.file(&path_of(unit, header, header.file(index)?)?));
        }
        if links_left == 0 || (place.file.is_some() && place.line.is_some()) {
            return None;
        }
        let link =
            entry.attr_value(constants::DW_AT_abstract_origin).or(entry.attr_value(constants::DW_AT_specification));
        match link? {
            AttributeValue::UnitRef(offset) => self.follow(unit, offset, place, links_left - 1),
            AttributeValue::DebugInfoRef(offset) if unit.dwo_id.is_none() => {
                let dwarf = self.dwarf.clone();
                let other = self.unit_holding(offset)?;
                self.follow(other.unit_ref(&dwarf), offset.to_unit_offset(&other.header)?, place, links_left - 1)
            }
            _ => None,
        }
    }

    fn unit_holding(&mut self, offset: DebugInfoOffset) -> Option<Rc<gimli::Unit<Reader<'a>>>> {
        let starts = self.unit_starts.get_or_insert_with(|| {
            let mut headers = self.dwarf.units();
            std::iter::from_fn(|| headers.next().ok()??.debug_info_offset()).collect()
        });
        let start = *starts[..starts.partition_point(|&start| start <= offset)].last()?;
        if !self.other_units.contains_key(&start) {
            let unit = self.dwarf.unit(self.dwarf.unit_header(start).ok()?).ok()?;
            self.other_units.insert(start, Rc::new(unit));
        }
        self.other_units.get(&start).cloned()
    }
}

pub fn all_units<'a>(dwarf: &gimli::Dwarf<Reader<'a>>) -> impl Iterator<Item = gimli::Unit<Reader<'a>>> {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || headers.next().ok()?).filter_map(|header| dwarf.unit(header).ok())
}

/// Only functions whose symbols are not mangled are of interest, so those with a linkage name are left out.
fn add_defined_functions(unit: UnitRef, names: &mut HashSet<String>) {
    let mut entries = unit.entries();
    while let Ok(Some(entry)) = entries.next_dfs() {
        // The GNU assembler defines a function for every alias. It gives this language on every CPU.
        if entry.attr_value(constants::DW_AT_language)
            == Some(AttributeValue::Language(constants::DW_LANG_Mips_Assembler))
        {
            return;
        }
        if entry.tag() == constants::DW_TAG_subprogram
            && entry.attr_value(constants::DW_AT_declaration).is_none()
            && entry.attr_value(constants::DW_AT_linkage_name).is_none()
            && let Some(name) = entry.attr_value(constants::DW_AT_name)
            && let Ok(name) = unit.attr_string(name)
        {
            names.insert(name.to_string_lossy().into());
        }
    }
}

fn key_of(unit: UnitRef) -> UnitKey {
    (unit.dwo_id, unit.header.offset().0)
}

/// Every file in a unit's line table, with its checksum and embedded text.
fn files_of<'u, 'a>(unit: UnitRef<'u, 'a>) -> impl Iterator<Item = (String, Proof<'a>)> {
    let headers = unit.unit.line_program.iter().map(|program| program.header());
    headers.flat_map(move |header| {
        header.file_names().iter().filter_map(move |file| {
            let has_md5 = header.file_has_md5() && *file.md5() != [0; 16];
            let source = file.source().and_then(|text| unit.attr_string(text).ok());
            let embedded = source.map(|text| text.slice()).filter(|text| !text.is_empty());
            let proof = Proof { md5: has_md5.then_some(*file.md5()), embedded };
            Some((path_of(unit, header, file)?, proof))
        })
    })
}

/// A file's path, joined as `addr2line` joins it, so that both name a file alike.
fn path_of<'a>(
    unit: UnitRef<'_, 'a>,
    header: &gimli::LineProgramHeader<Reader<'a>>,
    file: &gimli::FileEntry<Reader<'a>>,
) -> Option<String> {
    let name = unit.attr_string(file.path_name()).ok()?;
    let folder = match file.directory_index() {
        // Folder 0 is the one in which the unit was compiled, and the path starts with that anyway.
        0 => None,
        _ => file.directory(header).and_then(|folder| unit.attr_string(folder).ok()),
    };
    let mut path = std::path::PathBuf::new();
    for part in [unit.comp_dir, folder, Some(name)].into_iter().flatten() {
        path.push(&*part.to_string_lossy());
    }
    path.into_os_string().into_string().ok()
}

/// Whether a unit was optimised. Only GCC records its switches, so this is `None` for other compilers.
fn optimised_by_gcc(unit: UnitRef) -> Option<bool> {
    let root = unit.entry(UnitOffset(unit.header.header_size())).ok()?;
    let producer = unit.attr_string(root.attr_value(constants::DW_AT_producer)?).ok()?.to_string_lossy();
    if !producer.starts_with("GNU C") || !producer.contains(" -g") {
        return None;
    }
    let level = producer.split(' ').rfind(|word| word.starts_with("-O"));
    Some(level.is_some_and(|level| level != "-O0"))
}
