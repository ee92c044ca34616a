//! The members and keys of a newer minor version, which a [`Profile`] has no place for.
//!
//! They may refer to rows by id, and may hold any text. So they are carried into a copy only if that has the same rows
//! and has lost no source. Any other copy leaves them out, and says so in a caveat.

use super::manifest::MEMBER;
use super::read::MOST_MANIFEST_BYTES;
use super::{MINOR_VERSION, MOST_INFLATED_BYTES, archive, is_zip, read, write};
use crate::profile::*;
use crate::text::clip;
use serde_json::Value as Json;
use std::collections::BTreeSet;
use std::io::{self, Write};

/// What a bundle holds that this version cannot read. `formats::unknown_parts` finds them.
pub struct UnknownParts {
    /// The whole bundle that they are in.
    bundle: Vec<u8>,
    /// The names of the members, and the places of the keys in the manifest.
    names: Vec<String>,
    writer: String,
}

/// An unknown key of the manifest, or a profile after the first.
struct Addition {
    /// A JSON pointer to the object or list that holds it.
    parent: String,
    key: String,
    value: Json,
}

/// A bundle, taken apart into what is known and what is not.
struct Original<'a> {
    archive: archive::Reader<'a>,
    manifest: Json,
    profile: Profile,
    additions: Vec<Addition>,
    members: Vec<String>,
}

impl UnknownParts {
    /// `None` unless the bytes are a bundle of a newer minor version that holds anything unknown.
    pub(crate) fn of(bytes: &[u8]) -> Option<Self> {
        #[derive(serde::Deserialize)]
        struct Version {
            minor_version: u32,
            writer: String,
        }
        if !is_zip(bytes) {
            return None;
        }
        let manifest = archive::Reader::open(bytes).ok()?.read(MEMBER, MOST_MANIFEST_BYTES).ok()?;
        let Version { minor_version, writer } = serde_json::from_slice(&manifest).ok()?;
        let is_newer = minor_version > MINOR_VERSION;
        if !is_newer {
            return None;
        }
        let original = Original::read(bytes).ok()?;
        let keys = original.additions.iter().map(|addition| format!("{MEMBER}#{}/{}", addition.parent, addition.key));
        let names: Vec<String> = keys.chain(original.members).collect();
        (!names.is_empty()).then(|| Self { bundle: bytes.into(), names, writer: clip(&writer, 60).into() })
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.names
    }

    /// For a copy that is written without them.
    pub fn caveat(&self) -> Caveat {
        let message = format!(
            "The bundle was written by {}, and had parts that this version cannot read. They are left out, since they \
             could not be changed with the rest. Use a newer Emberline to keep them.",
            self.writer
        );
        Caveat::of(CaveatKind::NewerPartsLeftOut, message)
    }
}

/// Writes a profile that was read from a bundle, with that bundle's unknown parts if they still fit it. If they do not,
/// the copy gets a caveat that says so, which is also returned.
pub fn write_copy(profile: &Profile, unknown: Option<&UnknownParts>, output: impl Write) -> io::Result<Option<Caveat>> {
    let Some(unknown) = unknown else {
        write(profile, output)?;
        return Ok(None);
    };
    let original = Original::read(&unknown.bundle)?;
    if has_only_gained_source(&original.profile, profile) {
        original.write_with(profile, output)?;
        return Ok(None);
    }
    let mut marked = profile.clone();
    marked.meta.caveats.push(unknown.caveat());
    write(&marked, output)?;
    Ok(Some(unknown.caveat()))
}

fn has_only_gained_source(old: &Profile, new: &Profile) -> bool {
    let Profile {
        meta,
        strings,
        files,
        modules,
        functions,
        frames,
        stacks,
        processes,
        threads,
        streams,
        instructions,
        sources: _,
    } = old;
    let is_same_file = |(old, new): (&SourceFile, &SourceFile)| {
        old.path == new.path && (old.content.is_none() || new.content.is_some())
    };
    files.len() == new.files.len()
        && files.rows().iter().zip(new.files.rows()).all(is_same_file)
        && *meta == new.meta
        && *strings == new.strings
        && *modules == new.modules
        && *functions == new.functions
        && *frames == new.frames
        && *stacks == new.stacks
        && *processes == new.processes
        && *threads == new.threads
        && *streams == new.streams
        && *instructions == new.instructions
}

impl<'a> Original<'a> {
    fn read(bytes: &'a [u8]) -> io::Result<Self> {
        let archive = archive::Reader::open(bytes).map_err(io::Error::other)?;
        let manifest = serde_json::from_slice(&archive.read(MEMBER, MOST_MANIFEST_BYTES).map_err(io::Error::other)?)?;
        let profile = read(bytes, &|_| {}).map_err(io::Error::other)?;

        let mut additions = Vec::new();
        find_additions(&manifest, &known_manifest(&profile)?, "", &mut additions);
        let mut known_members = BTreeSet::from([MEMBER.to_string()]);
        write::members(&profile, &mut |name, _| {
            known_members.insert(name.into());
            Ok(())
        })?;
        let members = archive.names().into_iter().filter(|name| !known_members.contains(*name));
        let members = members.map(String::from).collect();
        Ok(Self { archive, manifest, profile, additions, members })
    }

    fn write_with(self, profile: &Profile, output: impl Write) -> io::Result<()> {
        let mut manifest = known_manifest(profile)?;
        for key in ["minor_version", "writer"] {
            manifest[key] = self.manifest[key].clone();
        }
        for Addition { parent, key, value } in self.additions {
            match manifest.pointer_mut(&parent) {
                Some(Json::Object(object)) => drop(object.insert(key, value)),
                Some(Json::Array(list)) => list.push(value),
                // It described something that the copy no longer has, such as a file's old place in a repository.
                _ => {}
            }
        }
        let mut copy = archive::Writer::new(output);
        copy.add(MEMBER, &serde_json::to_vec(&manifest)?)?;
        let mut written = BTreeSet::from([MEMBER.to_string()]);
        write::members(profile, &mut |name, bytes| {
            written.insert(name.into());
            copy.add(name, bytes)
        })?;
        // Text that the copy has replaced stays too, since an unknown part may refer to it.
        for name in self.archive.names().into_iter().filter(|name| !written.contains(*name)) {
            copy.add(name, &self.archive.read(name, MOST_INFLATED_BYTES).map_err(io::Error::other)?)?;
        }
        copy.finish()
    }
}

fn known_manifest(profile: &Profile) -> io::Result<Json> {
    Ok(serde_json::from_slice(&write::manifest(profile)?)?)
}

/// Collects what `whole` has and `known` lacks. It recurses only as deep as the manifest's own types go.
fn find_additions(whole: &Json, known: &Json, pointer: &str, additions: &mut Vec<Addition>) {
    let children: Vec<(String, &Json, Option<&Json>)> = match (whole, known) {
        (Json::Object(whole), Json::Object(known)) => {
            whole.iter().map(|(key, value)| (key.clone(), value, known.get(key))).collect()
        }
        (Json::Array(whole), Json::Array(known)) => {
            whole.iter().enumerate().map(|(index, value)| (index.to_string(), value, known.get(index))).collect()
        }
        _ => return,
    };
    for (key, value, known) in children {
        match known {
            Some(known) => find_additions(value, known, &format!("{pointer}/{key}"), additions),
            None => additions.push(Addition { parent: pointer.into(), key, value: value.clone() }),
        }
    }
}
