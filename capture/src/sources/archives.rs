//! Picks source archives by build ID.

use crate::os::console;
use crate::os::files;
use emberline_shared::formats::archives::{self, BUILD_ID_ENTRY};
use emberline_shared::source::supply::path_parts;
use emberline_shared::text::base_name;
use foldhash::HashMap;
use std::path::{Path, PathBuf};

/// The files of one build's archives, by the parts of their paths, each with its archive's name.
pub type Archived = HashMap<String, (Vec<u8>, String)>;

pub fn key(path: &str) -> String {
    path_parts(path).join("/")
}

#[derive(Default)]
pub struct Archives {
    /// Each with the build that it is of. One that was named alone and states none is of any.
    all: Vec<(PathBuf, Option<String>)>,
    used: Vec<bool>,
}

fn read(path: &Path, wanted: &dyn Fn(&str) -> bool) -> anyhow::Result<Vec<(String, Vec<u8>)>> {
    let bytes = files::read(path)?;
    anyhow::ensure!(archives::is_archive(&bytes), "it is no tar or ZIP archive; `emberline sources` makes one");
    Ok(archives::extract(&bytes, wanted)?)
}

impl Archives {
    pub fn index(places: &[PathBuf]) -> anyhow::Result<Self> {
        let stated_id = |path: &Path| {
            Ok(read(path, &|name| name == BUILD_ID_ENTRY)?
                .pop()
                .map(|(_, id)| String::from_utf8_lossy(&id).into_owned()))
        };
        let mut all = Vec::new();
        for place in places {
            if !place.is_dir() {
                let id: anyhow::Result<_> = stated_id(place);
                all.push((
                    place.clone(),
                    id.map_err(|error| error.context(format!("cannot use {}", place.display())))?,
                ));
                continue;
            }
            for path in std::fs::read_dir(place)?.flatten().map(|entry| entry.path()).filter(|path| path.is_file()) {
                // One that is named by its build ID need not be opened.
                let stem = base_name(&path.to_string_lossy()).split('.').next().map(String::from);
                let named = stem.filter(|stem| stem.len() >= 16 && stem.chars().all(|c| c.is_ascii_hexdigit()));
                let is_tar = path.to_string_lossy().contains(".tar");
                all.extend(
                    named.or_else(|| is_tar.then(|| stated_id(&path).ok()?)?).map(|id| (path.clone(), Some(id))),
                );
            }
        }
        Ok(Self { used: vec![false; all.len()], all })
    }

    pub fn of_build(&mut self, build_id: Option<&str>, wanted: &dyn Fn(&str) -> bool) -> Archived {
        let mut archived = Archived::default();
        for ((path, id), used) in
            self.all.iter().zip(&mut self.used).filter(|((_, id), _)| id.is_none() || id.as_deref() == build_id)
        {
            *used = true;
            let name = base_name(&path.to_string_lossy()).to_string();
            let from = format!(
                "from the archive {name}{}",
                if id.is_some() { ", made for this build" } else { ", which names no build" }
            );
            match read(path, &|name| wanted(&key(name))) {
                Ok(files) => {
                    archived.extend(files.into_iter().map(|(path, bytes)| (key(&path), (bytes, from.clone()))))
                }
                Err(error) => console::warning(&format!("cannot use {}: {error:#}", path.display())),
            }
        }
        archived
    }

    pub fn none_was_used(&self) -> bool {
        !self.used.contains(&true)
    }
}
