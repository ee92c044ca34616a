//! Inlined frames, lines and file checksums from DWARF. Only the units that were hit are parsed.

use super::debug_files::DebugFiles;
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

pub struct Lookup<'a> {
    split: SplitUnits<'a>,
    context: addr2line::Context<Reader<'a>>,
    facts: Facts<'a>,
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

type Proof<'a> = (Option<[u8; 16]>, Option<&'a [u8]>);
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

fn load<'a>(image: &'a Image, buffers: &'a Buffers) -> Option<gimli::Dwarf<Reader<'a>>> {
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

impl<'a> Lookup<'a> {
    pub fn new(binary: &'a Binary, image: &'a Image, debug: &'a DebugFiles, buffers: &'a Buffers) -> Option<Self> {
        let mut dwarf = load(debug.separate.as_ref().unwrap_or(image), buffers)?;
        dwarf.sup = debug.shared.as_ref().and_then(|shared| load(shared, buffers)).map(Arc::new);
        let dwarf = Arc::new(dwarf);
        let context = addr2line::Context::from_arc_dwarf(dwarf.clone()).ok()?;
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
        Some(Self { split: SplitUnits::new(binary, debug.package.as_ref(), buffers), context, facts })
    }

    /// The functions at an address, outermost first; none if DWARF does not cover it.
    pub fn sites(&mut self, address: u64, symbol: Option<&str>, names: &mut Names) -> Vec<Site> {
        let Self { split, context, facts } = self;
        let unit = split.finish(context.find_dwarf_and_unit(address));
        let (Some(unit), Ok(mut frames)) = (unit, split.finish(context.find_frames(address))) else {
            return Vec::new();
        };
        facts.meet(unit);
        let frames: Vec<_> = std::iter::from_fn(|| frames.next().ok().flatten()).collect();
        let mut sites = Vec::new();
        for frame in frames.iter().rev() {
            let own_name = frame.function.as_ref().map(|function| function.name.to_string_lossy());
            // With line tables alone DWARF has bare names, and glibc's has internal aliases. But a
            // linker may fold equal functions into one symbol, so that must be the same function.
            let better = |symbol: &&str| {
                let same = |own: &str| {
                    let bare = own.split('<').next().unwrap_or(own).trim_start_matches("__GI_");
                    bare.starts_with('{') || symbol.contains(bare) || own.starts_with("__GI_")
                };
                sites.is_empty() && own_name.as_deref().is_none_or(same)
            };
            let Some(name) = symbol.filter(better).or(own_name.as_deref()) else {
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

    pub fn all_files(mut self) -> Vec<DebugFile> {
        let dwarf = self.facts.dwarf.clone();
        for unit in all_units(&dwarf) {
            self.facts.meet(unit.unit_ref(&dwarf));
            // Compilers also list files that are none: `<built-in>`, or rustc's name for a unit.
            let is_file = |path: &String| !path.ends_with('>') && !path.contains("/@/");
            for path in files_of(unit.unit_ref(&dwarf)).map(|(path, ..)| path).filter(is_file) {
                self.facts.file(&path);
            }
        }
        self.finish().0
    }

    /// The files that places refer to, and whether the code was optimised.
    pub fn finish(self) -> (Vec<DebugFile>, Option<bool>) {
        let Facts { mut files, proofs, optimised, .. } = self.facts;
        for file in &mut files {
            if let Some(&(md5, embedded)) = proofs.get(&file.path) {
                (file.md5, file.embedded) = (md5, embedded.map(Vec::from));
            }
        }
        (files, optimised)
    }
}

impl<'a> Facts<'a> {
    fn file(&mut self, path: &str) -> usize {
        if let Some(&index) = self.file_indexes.get(path) {
            return index;
        }
        self.files.push(DebugFile { path: path.into(), ..DebugFile::default() });
        *self.file_indexes.entry(path.into()).or_insert(self.files.len() - 1)
    }

    fn meet(&mut self, unit: UnitRef<'_, 'a>) {
        if !self.seen_units.insert(key_of(unit)) {
            return;
        }
        let (dwarf, skeleton) = (self.dwarf.clone(), self.skeleton_of(unit));
        for (path, md5, embedded) in files_of(skeleton.as_ref().map_or(unit, |skeleton| skeleton.unit_ref(&dwarf)))
            .filter(|(_, md5, embedded)| md5.is_some() || embedded.is_some())
        {
            // Two units built from two versions of one file: no single text is right for both.
            let known = self.proofs.entry(path).or_insert((md5, embedded));
            if known.0.zip(md5).is_some_and(|(a, b)| a != b) {
                *known = (Some([0; 16]), None);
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

    /// An entry states only what differs from its origin, so the first of each attribute wins.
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
        if let (None, Some(AttributeValue::FileIndex(index))) =
            (place.file, entry.attr_value(constants::DW_AT_decl_file))
        {
            let (dwarf, skeleton) = (self.dwarf.clone(), self.skeleton_of(unit));
            let unit = skeleton.as_ref().map_or(unit, |skeleton| skeleton.unit_ref(&dwarf));
            let header = unit.line_program.as_ref()?.header();
            place.file = Some(self.file(&path_of(unit, header, header.file(index)?)?));
        }
        let link =
            entry.attr_value(constants::DW_AT_abstract_origin).or(entry.attr_value(constants::DW_AT_specification));
        match link.filter(|_| links_left > 0 && (place.file.is_none() || place.line.is_none()))? {
            AttributeValue::UnitRef(offset) => self.follow(unit, offset, place, links_left - 1),
            AttributeValue::DebugInfoRef(offset) if unit.dwo_id.is_none() => {
                let (dwarf, other) = (self.dwarf.clone(), self.unit_holding(offset)?);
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
            self.other_units.insert(start, Rc::new(self.dwarf.unit(self.dwarf.unit_header(start).ok()?).ok()?));
        }
        self.other_units.get(&start).cloned()
    }
}

fn all_units<'a>(dwarf: &gimli::Dwarf<Reader<'a>>) -> impl Iterator<Item = gimli::Unit<Reader<'a>>> {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || headers.next().ok()?).filter_map(|header| dwarf.unit(header).ok())
}

fn key_of(unit: UnitRef) -> UnitKey {
    (unit.dwo_id, unit.header.offset().0)
}

/// Every file in a unit's line table, with its checksum and embedded text.
fn files_of<'u, 'a>(unit: UnitRef<'u, 'a>) -> impl Iterator<Item = (String, Option<[u8; 16]>, Option<&'a [u8]>)> {
    let headers = unit.unit.line_program.iter().map(|program| program.header());
    headers.flat_map(move |header| {
        header.file_names().iter().filter_map(move |file| {
            let md5 = Some(*file.md5()).filter(|md5| header.file_has_md5() && *md5 != [0; 16]);
            let embedded = file.source().and_then(|text| unit.attr_string(text).ok()).map(|text| text.slice());
            Some((path_of(unit, header, file)?, md5, embedded.filter(|text| !text.is_empty())))
        })
    })
}

/// Joined as `addr2line` joins it, so that both name a file alike.
fn path_of<'a>(
    unit: UnitRef<'_, 'a>,
    header: &gimli::LineProgramHeader<Reader<'a>>,
    file: &gimli::FileEntry<Reader<'a>>,
) -> Option<String> {
    let folder =
        file.directory(header).filter(|_| file.directory_index() != 0).and_then(|folder| unit.attr_string(folder).ok());
    let mut path = std::path::PathBuf::new();
    for part in [unit.comp_dir, folder, Some(unit.attr_string(file.path_name()).ok()?)].into_iter().flatten() {
        path.push(&*part.to_string_lossy());
    }
    path.into_os_string().into_string().ok()
}

/// GCC records its switches; other compilers do not say.
fn optimised_by_gcc(unit: UnitRef) -> Option<bool> {
    let root = unit.entry(UnitOffset(unit.header.header_size())).ok()?;
    let producer = unit.attr_string(root.attr_value(constants::DW_AT_producer)?).ok()?.to_string_lossy();
    let level = producer.split(' ').rfind(|word| word.starts_with("-O"));
    (producer.starts_with("GNU C") && producer.contains(" -g")).then(|| level.is_some_and(|level| level != "-O0"))
}
