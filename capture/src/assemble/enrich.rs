//! Adds symbols and source to a profile after the fact, from binaries of the same builds.

use crate::assemble::ModuleFrames;
use crate::binaries::{self, Binary, Image};
use crate::sources::{Build, Finder, Keep, Request};
use emberline_shared::edit;
use emberline_shared::formats::gperftools::{self, MappedFile};
use emberline_shared::profile::*;
use emberline_shared::source::supply::is_wanted;
use emberline_shared::text::{hex, unhex};
use foldhash::{HashMap, HashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// For each frame that was recorded, those that stand at its address by the better symbols, outermost first.
type NewFrames = BTreeMap<FrameId, Vec<FrameId>>;

/// `given` are binaries or debug files, or folders of them.
pub fn enrich(profile: Profile, given: &[PathBuf], finder: &mut Finder) -> Profile {
    let by_build_id = index_by_build_id(given);
    let binaries = profile.modules.map(|module| binary_of(module, &by_build_id, finder));
    let mut builder = ProfileBuilder::extending(profile);
    let mut new_frames = NewFrames::new();
    let mut builds = Vec::new();
    for (module, binary) in binaries.iter() {
        let requests = add_symbols(&mut builder, module, binary, finder, &mut new_frames)
            .unwrap_or_else(|| lacking_files(&builder.profile, module));
        builds.push((Build::of(binary), requests));
    }

    let mut profile = builder.profile;
    if finder.keeps() != Keep::None {
        add_source(&mut profile, builds, finder);
    }
    // Where only source was added, every id stays as it is and links to views of the bundle still hold.
    if new_frames.is_empty() {
        return profile;
    }
    let mut profile = edit::replace_frames(profile, &new_frames);
    if profile.meta.origin == gperftools::ORIGIN && !has_unread_module(&profile) {
        profile.meta.caveats.retain(|caveat| !caveat.is(CaveatKind::NoBinaries));
    }
    profile
}

/// A name in brackets, such as `[vdso]`, is no file.
fn has_unread_module(profile: &Profile) -> bool {
    let mut modules = profile.functions.rows().iter().filter_map(|function| profile.modules.get(function.module?));
    modules.any(|module| module.symbols == Some(SymbolLevel::Unreadable) && !module.path.starts_with('['))
}

/// Names the addresses of a file that lists its binaries without build IDs, and was `written` then. A binary here is the
/// one that ran if it has the same inode, and has not changed since.
pub fn from_mapped_files(
    mut profile: Profile,
    mapped: &[MappedFile],
    written: Option<SystemTime>,
    finder: &mut Finder,
) -> Profile {
    let Some(written) = written else { return profile };
    let is_unchanged = |file: &&MappedFile| {
        let Ok(now) = std::fs::metadata(&file.path) else { return false };
        let changed = UNIX_EPOCH + Duration::new(now.ctime().max(0) as u64, now.ctime_nsec() as u32);
        file.inode == Some(now.ino()) && changed <= written
    };
    let unchanged: HashSet<&str> = mapped.iter().filter(is_unchanged).map(|file| &*file.path).collect();
    if unchanged.is_empty() {
        return profile;
    }
    let used: BTreeSet<ModuleId> = profile.functions.rows().iter().filter_map(|function| function.module).collect();
    for id in used {
        let module = &mut profile.modules[id];
        if unchanged.contains(&*module.path) {
            module.build_id = Image::open(Path::new(&module.path)).and_then(|image| image.build_id).map(|id| hex(&id));
        }
    }
    enrich(profile, &[], finder)
}

fn index_by_build_id(places: &[PathBuf]) -> HashMap<String, Vec<PathBuf>> {
    let mut by_build_id = HashMap::<String, Vec<PathBuf>>::default();
    for place in places {
        let paths = match std::fs::read_dir(place) {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(_) => vec![place.clone()],
        };
        for path in paths {
            if let Some(id) = Image::open(&path).and_then(|image| image.build_id) {
                by_build_id.entry(hex(&id)).or_default().push(path);
            }
        }
    }
    by_build_id
}

fn frames_in(profile: &Profile, module: ModuleId) -> impl Iterator<Item = (FrameId, &Frame)> {
    profile.frames.iter().filter(move |(_, frame)| profile.functions[frame.function].module == Some(module))
}

/// Adds the frames of a module anew, if its binary says more than the profile does. Gives the files that they name.
fn add_symbols(
    builder: &mut ProfileBuilder,
    module: ModuleId,
    binary: &Binary,
    finder: &Finder,
    new_frames: &mut NewFrames,
) -> Option<Vec<Request>> {
    let level = builder.profile.modules[module].symbols;
    if level == Some(SymbolLevel::Lines) || binary.image.is_none() {
        return None;
    }
    // The addresses in a module that could not be read are file offsets.
    let address_of = |frame: &Frame| match level {
        Some(SymbolLevel::Unreadable) => binary.address_of(frame.address?),
        _ => frame.address,
    };
    let frames: Vec<(FrameId, u64)> =
        frames_in(&builder.profile, module).filter_map(|(id, frame)| Some((id, address_of(frame)?))).collect();
    let listed = builder.profile.instructions.iter().filter(|instruction| instruction.module == module);
    let listed: Vec<u64> = listed.map(|instruction| instruction.address).collect();
    let addresses = frames.iter().map(|&(_, address)| address).chain(listed.iter().copied());
    // No address is given any samples, so no machine code is listed anew.
    let addresses = addresses.map(|address| (address, 0)).collect();
    let resolved = binaries::resolve(binary, &addresses, u64::MAX, finder.debug_search());
    if Some(resolved.level) <= level {
        return None;
    }

    builder.profile.modules[module].symbols = Some(resolved.level);
    builder.profile.modules[module].optimised = resolved.optimised;
    let mut named = ModuleFrames::new(builder, module, &resolved);
    for (frame, address) in frames {
        new_frames.insert(frame, named.frames(address, true));
    }
    let sites: Vec<Option<StackId>> = listed.into_iter().map(|address| named.site(address)).collect();
    let requests = named.requests();
    let listed = builder.profile.instructions.iter_mut().filter(|instruction| instruction.module == module);
    for (instruction, site) in listed.zip(sites) {
        instruction.site = site.unwrap_or(instruction.site);
    }
    Some(requests)
}

/// The files of a module's frames that have no usable text yet.
fn lacking_files(profile: &Profile, module: ModuleId) -> Vec<Request> {
    let mut files = BTreeSet::new();
    for (_, frame) in frames_in(profile, module) {
        files.extend(frame.file);
        files.extend(profile.functions[frame.function].file);
    }
    files.into_iter().filter(|&file| is_wanted(&profile.files[file])).map(|file| (file, None)).collect()
}

fn add_source(profile: &mut Profile, mut builds: Vec<(Build, Vec<Request>)>, finder: &mut Finder) {
    // The files of an imported profile belong to no module.
    let requested: HashSet<FileId> = builds.iter().flat_map(|(_, requests)| requests).map(|(file, _)| *file).collect();
    let rest = profile.files.iter().filter(|(id, file)| is_wanted(file) && !requested.contains(id));
    builds.push((Build::default(), rest.map(|(id, _)| (id, None)).collect()));

    // A binary may have been copied since, but its build is no younger than the recording.
    let recorded = profile.meta.started_unix_ms.and_then(|ms| UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
    for (build, _) in &mut builds {
        build.built = build.built.into_iter().chain(recorded).min();
    }
    finder.complete(profile, builds);
}

/// The module's binary, with the file of its build that says most; without one, if there is none.
fn binary_of(module: &Module, given: &HashMap<String, Vec<PathBuf>>, finder: &Finder) -> Binary {
    let build_id = module.build_id.as_deref().and_then(unhex);
    let mut binary = Binary { path: module.path.clone(), build_id, ..Binary::default() };
    let (Some(id), Some(text)) = (binary.build_id.clone(), &module.build_id) else { return binary };
    let places = given.get(text).into_iter().flatten().map(PathBuf::as_path).chain([Path::new(&module.path)]);
    let found =
        places.filter_map(|path| Some((path, Image::open(path).filter(|image| image.build_id.as_ref() == Some(&id))?)));
    match found.rev().max_by_key(|(_, image)| (binaries::has_dwarf(image), image.bytes.len())) {
        Some((path, image)) => {
            binary.path = std::path::absolute(path).unwrap_or(path.into()).to_string_lossy().into();
            binary.image = Some(image);
        }
        None if module.symbols != Some(SymbolLevel::Lines) => {
            binary.image = finder.debug_search().by_build_id(&binary, &id, Vec::new())
        }
        None => {}
    }
    binary
}
