//! Remembers each build's files, so that a recording without end seeks them once, and keeps them when they change.

use super::{Build, Request};
use emberline_shared::profile::{Blob, FileId, Profile, SourceFile};
use foldhash::HashMap;

const MOST_FILES: usize = 10_000;

/// By build ID and path.
#[derive(Default)]
pub struct Memory(HashMap<(String, String), (SourceFile, Option<Blob>)>);

impl Memory {
    /// Completes the files that it knows, and leaves the requests for the others.
    pub fn recall(&self, profile: &mut Profile, build: &Build, requests: &mut Vec<Request>) {
        requests.retain(|&(id, _)| {
            let known =
                build.build_id.clone().and_then(|build_id| self.0.get(&(build_id, profile.files[id].path.clone())));
            let Some((file, text)) = known else { return true };
            profile.files[id] = file.clone();
            profile.sources.extend(file.content.clone().zip(text.clone()));
            false
        });
    }

    pub fn note(&mut self, profile: &Profile, build: &Build, id: FileId) {
        if self.0.len() > MOST_FILES {
            self.0.clear();
        }
        let file = &profile.files[id];
        let text = file.content.as_ref().and_then(|hash| profile.sources.get(hash)).cloned();
        self.0.extend(build.build_id.clone().map(|build_id| ((build_id, file.path.clone()), (file.clone(), text))));
    }
}
