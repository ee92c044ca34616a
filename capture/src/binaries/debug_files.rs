//! Finds debug info that is kept outside the binary. A file of another build is never used.

use super::{Binary, Bytes, Image};
use crate::binaries::debuginfod::Debuginfod;
use crate::os::access;
use emberline_shared::text::{base_name, hex};
use object::{Object, ObjectSection};
use std::path::{Path, PathBuf};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";
/// The room for unpacked MiniDebugInfo. The zeroed buffer costs no memory until it is written.
const MOST_MINI_BYTES: usize = 256 << 20;

#[derive(Clone, Copy)]
pub struct DebugSearch<'a> {
    pub folders: &'a [PathBuf],
    pub debuginfod: &'a Debuginfod,
}

/// What is known of a binary beyond its own file.
#[derive(Default)]
pub struct DebugFiles {
    pub separate: Option<Image>,
    /// DWARF that several binaries share, as `dwz` leaves it.
    pub shared: Option<Image>,
    /// All split DWARF in one file.
    pub package: Option<Image>,
    /// MiniDebugInfo: symbols only.
    pub mini: Option<Image>,
}

impl DebugFiles {
    pub fn are_intact(&self) -> bool {
        [&self.separate, &self.shared, &self.package].into_iter().flatten().all(Image::is_intact)
    }
}

pub fn has_dwarf(image: &Image) -> bool {
    has_section(image, ".debug_info")
}

fn has_section(image: &Image, name: &str) -> bool {
    image.object().is_some_and(|object| object.section_by_name(name).is_some())
}

/// The files at a path: in the process's own file system, then in ours.
pub fn images_at(binary: &Binary, path: &Path) -> impl Iterator<Item = Image> + use<> {
    let files: Vec<_> =
        binary.root.iter().map(Some).chain([None]).filter_map(|root| access::open(root, path).ok()).collect();
    files.into_iter().filter_map(Image::read)
}

impl DebugSearch<'_> {
    fn all_folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(PathBuf::as_path).chain([SYSTEM_FOLDER.as_ref()])
    }

    /// The debug info of a build: at one of `paths`, in a build-ID folder, or from a server.
    pub fn by_build_id(&self, binary: &Binary, id: &[u8], paths: Vec<PathBuf>) -> Option<Image> {
        let id_text = hex(id);
        let name = format!(".build-id/{}/{}.debug", id_text.get(..2)?, &id_text[2..]);
        let is_same_build = |image: &Image| image.build_id.as_deref() == Some(id);
        let candidates = self.all_folders().map(|folder| folder.join(&name)).chain(paths);
        let local = candidates.flat_map(|path| images_at(binary, &path)).filter(is_same_build);
        // A file of shared DWARF may hold strings alone.
        let (full, names_only): (Vec<_>, Vec<_>) =
            local.partition(|image| has_dwarf(image) || has_section(image, ".debug_str"));
        if let Some(image) = full.into_iter().next() {
            return Some(image);
        }
        let fetched = self.debuginfod.debug_info(&id_text, base_name(&binary.path));
        fetched.and_then(|path| Image::open(&path)).filter(is_same_build).or(names_only.into_iter().next())
    }

    pub fn find(&self, binary: &Binary, image: &Image) -> DebugFiles {
        let Some(object) = image.object() else { return DebugFiles::default() };
        let mut found = DebugFiles::default();
        if !has_dwarf(image) {
            found.separate = self.separate(binary, image, &object);
            found.mini = mini_debug_info(&object);
        }
        found.shared = self.shared(binary, found.separate.as_ref().unwrap_or(image));
        found.package = self.package(binary);
        found
    }

    /// The file into which a binary's debug info was stripped. It is matched by build ID, or failing that by the
    /// checksum in `.gnu_debuglink`.
    fn separate(&self, binary: &Binary, image: &Image, object: &object::File) -> Option<Image> {
        let link = object.gnu_debuglink().ok().flatten();
        let name = match link {
            Some((name, _)) => base_name(&String::from_utf8_lossy(name)).to_string(),
            None => format!("{}.debug", base_name(&binary.path)),
        };
        let folder = folder_of(binary);
        let mut paths = vec![folder.join(&name), folder.join(".debug").join(&name)];
        for top in self.all_folders() {
            paths.push(top.join(folder.strip_prefix("/").unwrap_or(folder)).join(&name));
            paths.push(top.join(&name));
        }
        if let Some(id) = &image.build_id {
            return self.by_build_id(binary, id, paths);
        }
        let (_, crc) = link?;
        paths.iter().flat_map(|path| images_at(binary, path)).find(|image| crc32fast::hash(&image.bytes) == crc)
    }

    /// The file of shared DWARF that `with_dwarf` links to.
    fn shared(&self, binary: &Binary, with_dwarf: &Image) -> Option<Image> {
        let (path, id) = with_dwarf.object()?.gnu_debugaltlink().ok()??;
        let path = String::from_utf8_lossy(path);
        let mut paths: Vec<_> = self.all_folders().map(|top| top.join(".dwz").join(base_name(&path))).collect();
        paths.push(folder_of(binary).join(&*path));
        self.by_build_id(binary, id, paths)
    }

    /// A package needs no check here: each unit in it is found by its own id, so one of another build gives nothing.
    fn package(&self, binary: &Binary) -> Option<Image> {
        let name = format!("{}.dwp", base_name(&binary.path));
        let mut folders = std::iter::once(folder_of(binary)).chain(self.all_folders());
        folders.find_map(|folder| images_at(binary, &folder.join(&name)).next())
    }
}

fn folder_of(binary: &Binary) -> &Path {
    Path::new(&binary.path).parent().unwrap_or("/".as_ref())
}

/// The small ELF file of symbols that some distributions pack into a stripped binary.
fn mini_debug_info(object: &object::File) -> Option<Image> {
    let mut packed = object.section_by_name(".gnu_debugdata")?.data().ok()?;
    let mut unpacked = vec![0; MOST_MINI_BYTES];
    let mut room = std::io::Cursor::new(&mut unpacked[..]);
    lzma_rs::xz_decompress(&mut packed, &mut room).ok()?;
    let length = room.position() as usize;
    unpacked.truncate(length);
    Image::parse(Bytes::new(unpacked))
}
