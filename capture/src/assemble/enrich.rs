//! Adds symbols and source to a profile after the fact, from binaries of the same builds.

use crate::assemble::ModuleFrames;
use crate::binaries::{self, Binary, Image};
use crate::sources::{Build, Finder, Keep};
use emberline_shared::profile::*;
use emberline_shared::source::supply::is_wanted;
use emberline_shared::text::{hex, unhex};
use foldhash::HashMap;
use std::path::{Path, PathBuf};

/// `given` are binaries or debug files, or folders of them.
pub fn enrich(profile: Profile, given: &[PathBuf], finder: &mut Finder) -> Profile {
    let in_place = |place: &PathBuf| {
        std::fs::read_dir(place)
            .map_or(vec![place.clone()], |entries| entries.flatten().map(|entry| entry.path()).collect())
    };
    let mut by_build_id = HashMap::<String, Vec<PathBuf>>::default();
    for path in given.iter().flat_map(in_place) {
        if let Some(id) = Image::open(&path).and_then(|image| image.build_id) {
            by_build_id.entry(hex(&id)).or_default().push(path);
        }
    }
    let binaries = profile.modules.map(|module| binary_of(module, &by_build_id, finder));
    let mut old = profile;
    let (old_stacks, old_instructions) = (std::mem::take(&mut old.stacks), std::mem::take(&mut old.instructions));
    let mut builder = ProfileBuilder::extending(old);

    let (mut new_frames, mut new_sites, mut builds) = (HashMap::default(), HashMap::default(), Vec::new());
    for (id, binary) in binaries.iter() {
        let profile = &builder.profile;
        let level = profile.modules[id].symbols;
        let in_module =
            || profile.frames.iter().filter(|(_, frame)| profile.functions[frame.function].module == Some(id));
        let lacking = in_module()
            .flat_map(|(_, frame)| [frame.file, profile.functions[frame.function].file])
            .flatten()
            .filter(|&file| is_wanted(&profile.files[file]));
        let mut requests: Vec<_> =
            std::collections::BTreeSet::from_iter(lacking).into_iter().map(|file| (file, None)).collect();
        // The addresses in a module that could not be read are file offsets.
        let address_of =
            |address| if level == Some(SymbolLevel::Unreadable) { binary.address_of(address) } else { Some(address) };
        let frames: Vec<_> =
            in_module().filter_map(|(frame, known)| Some((frame, address_of(known.address?)?))).collect();
        let listed = || {
            old_instructions
                .iter()
                .filter(|instruction| instruction.module == id)
                .map(|instruction| instruction.address)
        };
        if level != Some(SymbolLevel::Lines) && binary.image.is_some() {
            let addresses =
                frames.iter().map(|&(_, address)| address).chain(listed()).map(|address| (address, 0)).collect();
            let resolved = binaries::resolve(binary, &addresses, u64::MAX, finder.debug_search());
            if Some(resolved.level) > level {
                let known = &mut builder.profile.modules[id];
                (known.symbols, known.optimised) = (Some(resolved.level), resolved.optimised);
                let mut module = ModuleFrames::new(&mut builder, id, &resolved);
                new_frames.extend(frames.iter().map(|&(frame, address)| (frame, module.frames(address, true))));
                new_sites.extend(listed().filter_map(|address| Some(((id, address), module.site(address)?))));
                requests = module.requests();
            }
        }
        builds.push((Build::of(binary), requests));
    }

    let mut stacks: Table<StackId, StackId> = Table::default();
    for &Stack { parent, frame } in old_stacks.rows() {
        let (outermost, inlined) =
            new_frames.get(&frame).and_then(|frames| frames.split_first()).unwrap_or((&frame, &[]));
        let stack = builder.stack(parent.map(|parent| stacks[parent]), *outermost);
        stacks.push(inlined.iter().fold(stack, |stack, &frame| builder.stack(Some(stack), frame)));
    }
    let mut profile = builder.finish();
    profile.streams.iter_mut().flat_map(|stream| &mut stream.stack).for_each(|stack| *stack = stacks[*stack]);
    let moved = |old: Instruction| Instruction {
        site: new_sites.get(&(old.module, old.address)).copied().unwrap_or(stacks[old.site]),
        ..old
    };
    profile.instructions = old_instructions.into_iter().map(moved).collect();
    // The files of an imported profile belong to no module.
    let is_requested: foldhash::HashSet<_> =
        builds.iter().flat_map(|(_, requests)| requests).map(|(file, _)| *file).collect();
    let rest = profile
        .files
        .iter()
        .filter(|(id, file)| is_wanted(file) && !is_requested.contains(id))
        .map(|(id, _)| (id, None))
        .collect();
    builds.push((Build::default(), rest));
    // Without the binary, the build is only known to be older than the recording.
    let recorded = profile
        .meta
        .started_unix_ms
        .and_then(|ms| std::time::UNIX_EPOCH.checked_add(std::time::Duration::from_millis(ms)));
    builds.iter_mut().for_each(|(build, _)| build.built = build.built.into_iter().chain(recorded).min());
    if finder.keeps() != Keep::None {
        finder.complete(&mut profile, builds);
    }
    profile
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
            (binary.path, binary.image) =
                (std::path::absolute(path).unwrap_or(path.into()).to_string_lossy().into(), Some(image))
        }
        None if module.symbols != Some(SymbolLevel::Lines) => {
            binary.image = finder.debug_search().by_build_id(&binary, &id, Vec::new())
        }
        None => {}
    }
    binary
}
