//! Finds debug info that is kept outside the binary. A file of another build is never used.

use super::{Binary, Bytes, Image};
use crate::binaries::debuginfod::Debuginfod;
use crate::os::access;
use emberline_shared::text::{base_name, hex};
use object::{Object, ObjectSection};
use std::path::{Path, PathBuf};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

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

pub fn has_dwarf(image: &Image) -> bool {
    image.object().is_some_and(|object| object.section_by_name(".debug_info").is_some())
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
        let (text, fits) = (hex(id), |image: &Image| image.build_id.as_deref() == Some(id));
        let name = format!(".build-id/{}/{}.debug", text.get(..2)?, &text[2..]);
        let local = self
            .all_folders()
            .map(|folder| folder.join(&name))
            .chain(paths)
            .flat_map(|path| images_at(binary, &path))
            .filter(fits);
        // A file of shared DWARF may hold strings alone.
        let is_full = |image: &Image| {
            has_dwarf(image) || image.object().is_some_and(|object| object.section_by_name(".debug_str").is_some())
        };
        let (full, names_only): (Vec<_>, Vec<_>) = local.partition(is_full);
        let fetched = || Image::open(&self.debuginfod.debug_info(&text, base_name(&binary.path))?).filter(fits);
        full.into_iter().next().or_else(fetched).or(names_only.into_iter().next())
    }

    pub fn find(&self, binary: &Binary, image: &Image) -> DebugFiles {
        let Some(object) = image.object() else { return DebugFiles::default() };
        let folder = Path::new(&binary.path).parent().unwrap_or("/".as_ref());
        let mut found = DebugFiles::default();
        if !has_dwarf(image) {
            let link = object
                .gnu_debuglink()
                .ok()
                .flatten()
                .map(|(name, crc)| (base_name(&String::from_utf8_lossy(name)).to_string(), crc));
            let name = link.as_ref().map_or(format!("{}.debug", base_name(&binary.path)), |(name, _)| name.clone());
            let mirrored =
                self.all_folders().flat_map(|top| [top.join(folder.strip_prefix("/").unwrap_or(folder)), top.into()]);
            let paths: Vec<_> = [folder.into(), folder.join(".debug")]
                .into_iter()
                .chain(mirrored)
                .map(|folder| folder.join(&name))
                .collect();
            found.separate = match (&image.build_id, link) {
                (Some(id), _) => self.by_build_id(binary, id, paths),
                (None, Some((_, crc))) => paths
                    .iter()
                    .flat_map(|path| images_at(binary, path))
                    .find(|image| crc32fast::hash(&image.bytes) == crc),
                (None, None) => None,
            };
            found.mini = object.section_by_name(".gnu_debugdata").and_then(|section| {
                let mut unpacked = vec![0; MOST_MINI_BYTES];
                let mut room = std::io::Cursor::new(&mut unpacked[..]);
                lzma_rs::xz_decompress(&mut section.data().ok()?, &mut room).ok()?;
                let length = room.position() as usize;
                unpacked.truncate(length);
                Image::parse(Bytes::new(unpacked))
            });
        }
        let holder = found.separate.as_ref().unwrap_or(image).object();
        if let Some((path, id)) = holder.and_then(|object| object.gnu_debugaltlink().ok()?) {
            let path = String::from_utf8_lossy(path);
            let beside = self.all_folders().map(|top| top.join(".dwz").join(base_name(&path)));
            found.shared = self.by_build_id(binary, id, beside.chain([folder.join(&*path)]).collect());
        }
        // Each unit in it is found by its own id, so a package of another build gives nothing.
        let package = format!("{}.dwp", base_name(&binary.path));
        found.package = [folder]
            .into_iter()
            .chain(self.all_folders())
            .find_map(|folder| images_at(binary, &folder.join(&package)).next());
        found
    }
}

/// The zeroed buffer costs no memory until it is written.
const MOST_MINI_BYTES: usize = 256 << 20;
