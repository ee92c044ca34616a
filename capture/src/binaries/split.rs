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

    /// Sees a lookup through, loading the units that it asks for.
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
        if let Some(found) =
            self.package.as_ref().and_then(|package| package.find_cu(wanted.dwo_id, &wanted.parent).ok()?)
        {
            return Some(found);
        }
        let name = wanted.path?.to_string_lossy();
        let as_built =
            Path::new(&*wanted.comp_dir.map(|folder| folder.to_string_lossy()).unwrap_or_default()).join(&*name);
        let beside = Path::new(&self.binary.path).with_file_name(base_name(&name));
        [as_built, beside].iter().flat_map(|path| images_at(self.binary, path)).find_map(|image| {
            let object = self.buffers.images.alloc(image).object()?;
            let read =
                |id: gimli::SectionId| Ok::<_, ()>(section(&object, id.dwo_name().unwrap_or(id.name()), self.buffers));
            let mut dwarf = gimli::Dwarf::load(read).ok()?;
            dwarf.make_dwo(&wanted.parent);
            // A `.dwo` is overwritten by each later build.
            (dwarf.unit(dwarf.units().next().ok()??).ok()?.dwo_id == Some(wanted.dwo_id)).then_some(dwarf)
        })
    }
}
