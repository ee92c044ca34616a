//! Brings missing source to the open profile: from a dropped folder or archive, or from its forge.

use super::OpenProfile;
use emberline_shared::profile::FileId;
use emberline_shared::query::{CompleteQuery, Completion, SwapQuery, WantedQuery};
use emberline_shared::source::links;
use emberline_shared::source::policy::MOST_SOURCE_BYTES;
use emberline_shared::text::base_name;
use js_sys::{Array, Promise, Uint8Array};
use std::collections::BTreeSet;
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    Blob, DataTransfer, File, FileSystemDirectoryEntry, FileSystemEntry, FileSystemFileEntry, RequestCredentials,
    RequestInit, Response,
};

const ARCHIVE_ENDINGS: [&str; 7] = [".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.zstd", ".crate", ".zip"];
const MOST_ARCHIVE_BYTES: f64 = 200e6;

pub enum Supply {
    /// With the file, if it is one ZIP file, which may as well hold a profile.
    Dropped(Vec<FileSystemEntry>, Option<File>),
    Chosen(Vec<File>),
    Fetch(FileId, String),
    /// No source, but it too gives a new bundle: the sides of a comparison change places.
    Swap,
}

fn is_archive(name: &str) -> bool {
    ARCHIVE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

impl Supply {
    /// `None` if what was dropped looks like a profile rather than source. It must be asked during the event.
    pub fn of_drop(data: &DataTransfer) -> Option<Self> {
        let entries: Vec<_> = (0..data.items().length())
            .filter_map(|index| data.items().get(index)?.webkit_get_as_entry().ok()?)
            .collect();
        let is_source = |entry: &FileSystemEntry| {
            entry.is_directory()
                || is_archive(&entry.name())
                || emberline_shared::source::policy::check_name(&entry.name()).is_ok()
        };
        let lone_zip = data
            .files()
            .and_then(|files| files.get(0))
            .filter(|file| entries.len() == 1 && file.name().ends_with(".zip"));
        entries.iter().any(is_source).then_some(Self::Dropped(entries, lone_zip))
    }

    pub async fn complete(&self, profile: &OpenProfile) -> Option<Completion> {
        let mut wanted = profile.engine.ask(WantedQuery).await?;
        let first = self.offer(profile, &wanted).await?;
        if first.wanted.is_subset(&wanted) {
            return Some(first);
        }
        // A source map has named more files.
        wanted.extend(first.wanted);
        self.offer(profile, &wanted).await
    }

    async fn offer(&self, profile: &OpenProfile, wanted: &BTreeSet<String>) -> Option<Completion> {
        let refuse = |message| Some(Completion { message, ..Completion::default() });
        let is_wanted = |path: &str| wanted.contains(base_name(path));
        let (files, from) = match self {
            Self::Swap => return profile.engine.ask(SwapQuery).await,
            Self::Dropped(entries, _) => (walk(entries.clone(), &is_wanted).await, "what was dropped"),
            Self::Chosen(files) => {
                // Only a file of a chosen folder has a relative path.
                let path_of = |file: &File| {
                    js_sys::Reflect::get(file, &"webkitRelativePath".into())
                        .ok()?
                        .as_string()
                        .filter(|path| !path.is_empty())
                };
                let with_path = |file: &File| {
                    Some((
                        path_of(file).map_or(Some(file.name()), |path| is_wanted(&path).then_some(path))?,
                        file.clone(),
                    ))
                };
                (files.iter().filter_map(with_path).collect(), "what was chosen")
            }
            Self::Fetch(file, url) => {
                let host = links::host_of(url)?.to_string();
                let Some(bytes) = fetch(url).await else {
                    return refuse(format!(
                        "{host} did not give the file. It may be private or closed to other sites: open its link, save it, and drop it here."
                    ));
                };
                return profile
                    .engine
                    .ask(CompleteQuery { files: vec![(url.clone(), bytes)], only: Some(*file), from: host })
                    .await;
            }
        };
        let mut read_files = Vec::new();
        for (path, file) in files {
            if file.size() > MOST_ARCHIVE_BYTES {
                return refuse(format!("{path} is over 200 MB. Unpack it, and drop the folder."));
            }
            read_files.extend(read(&file).await.map(|bytes| (path, bytes)));
        }
        profile.engine.ask(CompleteQuery { files: read_files, only: None, from: from.into() }).await
    }
}

pub async fn read(blob: &Blob) -> Option<Vec<u8>> {
    Some(Uint8Array::new(&JsFuture::from(blob.array_buffer()).await.ok()?).to_vec())
}

async fn fetch(url: &str) -> Option<Vec<u8>> {
    let options = RequestInit::new();
    options.set_credentials(RequestCredentials::Omit);
    let response: Response =
        JsFuture::from(gloo::utils::window().fetch_with_str_and_init(url, &options)).await.ok()?.unchecked_into();
    let blob: Blob = JsFuture::from(response.blob().ok().filter(|_| response.ok())?).await.ok()?.unchecked_into();
    // One byte past the limit is enough for it to be refused.
    read(&blob.slice_with_f64_and_f64(0.0, MOST_SOURCE_BYTES as f64 + 1.0).ok()?).await
}

/// The dropped files themselves, and the wanted ones inside dropped folders.
async fn walk(entries: Vec<FileSystemEntry>, is_wanted: &dyn Fn(&str) -> bool) -> Vec<(String, File)> {
    let (mut files, mut pending) = (Vec::new(), entries);
    while let Some(entry) = pending.pop() {
        if entry.is_file() {
            let file = Promise::new(&mut |resolve, reject| {
                entry.unchecked_ref::<FileSystemFileEntry>().file_with_callback_and_callback(&resolve, &reject)
            });
            files.extend(JsFuture::from(file).await.map(|file| (entry.full_path()[1..].into(), file.unchecked_into())));
            continue;
        }
        // A reader gives a folder in batches, and an empty one at the end.
        let reader = entry.unchecked_ref::<FileSystemDirectoryEntry>().create_reader();
        let next = || {
            JsFuture::from(Promise::new(&mut |resolve, reject| {
                drop(reader.read_entries_with_callback_and_callback(&resolve, &reject))
            }))
        };
        while let Some(batch) = next().await.ok().map(|batch| Array::from(&batch)).filter(|batch| batch.length() > 0) {
            let inside = batch.iter().map(JsCast::unchecked_into::<FileSystemEntry>);
            pending.extend(
                inside.filter(
                    |entry| if entry.is_directory() { entry.name() != ".git" } else { is_wanted(&entry.name()) },
                ),
            );
        }
    }
    files
}
