//! Split DWARF: the units that a binary keeps in `.dwo` files or in one `.dwp`.

use super::debug_files::images_at;
use super::dwarf::{Buffers, Reader, section};
use super::{Binary, Image};
use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use emberline_shared::text::base_name;
use std::path::Path;
use std::sync::Arc;

pub struct SplitUnits<'a> {
    binary: &'a Binary,
    buffers: &'a Buffers,
    package: Option<gimli::DwarfPackage<Reader<'a>>>,
}

impl<'a> SplitUnits<'a> {
    pub fn new(binary: &'a Binary, package: Option<&'a Image>, buffers: &'a Buffers) -> Self {
        let package = package.and_then(Image::object).and_then(|object| {
            let read = |id: gimli::SectionId| {
                Ok::<_, gimli::Error>(section(&object, id.dwo_name().unwrap_or(id.name()), buffers))
            };
            gimli::DwarfPackage::load(read, Reader::new(&[], gimli::LittleEndian)).ok()
        });
        Self { binary, buffers, package }
    }

    /// Runs a lookup to its end, loading the units that it asks for.
    pub fn finish<L: LookupContinuation<Buf = Reader<'a>>>(&self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.load(&load).map(Arc::new))
                }
            }
        }
    }

    fn load(&self, wanted: &SplitDwarfLoad<Reader<'a>>) -> Option<gimli::Dwarf<Reader<'a>>> {
        if let Some(package) = &self.package
            && let Ok(Some(found)) = package.find_cu(wanted.dwo_id, &wanted.parent)
        {
            return Some(found);
        }
        let name = wanted.path?.to_string_lossy();
        let build_folder = wanted.comp_dir.map(|folder| folder.to_string_lossy()).unwrap_or_default();
        let as_built = Path::new(&*build_folder).join(&*name);
        let beside = Path::new(&self.binary.path).with_file_name(base_name(&name));
        [as_built, beside]
            .iter()
            .flat_map(|path| images_at(self.binary, path))
            .find_map(|image| self.read_dwo(image, wanted))
    }

    /// The DWARF of a `.dwo` file, if it holds the wanted unit. Each later build overwrites the file, so it may not.
    fn read_dwo(&self, image: Image, wanted: &SplitDwarfLoad<Reader<'a>>) -> Option<gimli::Dwarf<Reader<'a>>> {
        let object = self.buffers.images.alloc(image).object()?;
        let read =
            |id: gimli::SectionId| Ok::<_, ()>(section(&object, id.dwo_name().unwrap_or(id.name()), self.buffers));
        let mut dwarf = gimli::Dwarf::load(read).ok()?;
        dwarf.make_dwo(&wanted.parent);
        let header = dwarf.units().next().ok()??;
        let id = dwarf.unit(header).ok()?.dwo_id;
        (id == Some(wanted.dwo_id)).then_some(dwarf)
    }
}
