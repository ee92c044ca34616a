//! Brings source to the open profile: from a dropped folder or archive, from one chosen file, or from its forge.

use super::OpenProfile;
use super::desk::unless;
use super::loading::{self, Origin};
use emberline_shared::profile::FileId;
use emberline_shared::query::{CompleteQuery, Completion, EditSourceQuestion, SwapQuery, WantedQuery};
use emberline_shared::source::links;
use emberline_shared::source::policy::{self, MOST_SOURCE_BYTES};
use emberline_shared::text::{base_name, units};
use gloo::timers::future::TimeoutFuture;
use js_sys::{Array, Promise, Uint8Array};
use std::collections::BTreeSet;
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    AbortController, Blob, DataTransfer, File, FileSystemDirectoryEntry, FileSystemEntry, FileSystemFileEntry,
    RequestCredentials, RequestInit, Response,
};
use yew::Callback;

const ARCHIVE_ENDINGS: [&str; 7] = [".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.zstd", ".crate", ".zip"];
const MOST_ARCHIVE_BYTES: f64 = 200e6;
const FETCH_PATIENCE_S: u32 = 30;
/// Progress is told once for so many files.
const FILES_A_REPORT: usize = 200;

pub enum Supply {
    /// With the file, if it is one ZIP file or one without an extension, which may as well hold a profile.
    Dropped(Vec<FileSystemEntry>, Option<File>),
    Chosen(Vec<File>),
    Fetch(FileId, String),
    /// For this file, whatever text it has.
    Replace(FileId, File),
    Remove(FileId),
    /// No source, but it too gives a new bundle: the sides of a comparison change places.
    Swap,
}

/// Is told what is being done, in words.
type Report<'a> = &'a dyn Fn(String);

/// What was dropped on the page at once.
pub struct Dropped {
    pub profiles: Vec<File>,
    pub source: Option<Supply>,
}

fn is_archive(name: &str) -> bool {
    ARCHIVE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn is_named_as_source(name: &str) -> bool {
    is_archive(name) || name.ends_with(".map") || policy::check_name(name).is_ok()
}

impl Dropped {
    /// It must be asked during the event.
    pub fn of(data: &DataTransfer, is_profile_open: bool) -> Self {
        let items = (0..data.items().length()).filter_map(|index| data.items().get(index));
        let all = Vec::from_iter(
            items.filter_map(|item| Some((item.webkit_get_as_entry().ok()??, item.get_as_file().ok()??))),
        );
        if let [(entry, file)] = &all[..]
            && is_profile_open
            && entry.is_file()
            && (entry.name().ends_with(".zip") || !entry.name().contains('.'))
        {
            return Self {
                profiles: Vec::new(),
                source: Some(Supply::Dropped(vec![entry.clone()], Some(file.clone()))),
            };
        }
        let has_folder = all.iter().any(|(entry, _)| entry.is_directory());
        let (source, profiles): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|(entry, _)| entry.is_directory() || is_named_as_source(&entry.name()));
        // With no profile for it to be the source of, a file is opened whatever its name.
        if source.is_empty() || profiles.is_empty() && !is_profile_open && !has_folder {
            return Self { profiles: crate::browser::files(data.files()), source: None };
        }
        let mut entries = Vec::from_iter(source.into_iter().map(|(entry, _)| entry));
        let (mut profile_files, is_tree) = (Vec::new(), is_profile_open && profiles.len() > 1);
        for (entry, file) in profiles {
            // The whole content of a project's folder has its README and its Makefile too.
            if is_tree { entries.push(entry) } else { profile_files.push(file) }
        }
        Self { profiles: profile_files, source: Some(Supply::Dropped(entries, None)) }
    }
}

impl Supply {
    /// What the page says until there is progress to tell.
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Swap => "Swapping the sides…",
            Self::Remove(_) => "Removing the text…",
            _ => "Adding source…",
        }
    }

    /// `None` if a worker has failed.
    pub async fn complete(&self, profile: &OpenProfile, report: Report<'_>) -> Option<Completion> {
        let engine = &profile.engine;
        match self {
            Self::Swap => engine.ask(SwapQuery).await,
            &Self::Remove(file) => engine.ask(EditSourceQuestion { file, text: None }).await,
            Self::Replace(file, text) => match read_source(text).await {
                Some(bytes) => engine.ask(EditSourceQuestion { file: *file, text: Some((text.name(), bytes)) }).await,
                None => refusal(format!("The browser could not read {}.", text.name())),
            },
            Self::Fetch(file, url) => {
                let host = links::host_of(url)?.to_string();
                report(format!("Waiting for {host}…"));
                match unless(TimeoutFuture::new(FETCH_PATIENCE_S * 1000), fetch(url)).await {
                    Some(Some(bytes)) => {
                        engine
                            .ask(CompleteQuery { files: vec![(url.clone(), bytes)], only: Some(*file), from: host })
                            .await
                    }
                    Some(None) if links::is_giteas(url) => refusal(format!(
                        "{host} did not give the file. It may be private, or its app.ini may lack ENABLED = true under [cors]: open its link, save it, and drop it here."
                    )),
                    Some(None) => refusal(format!(
                        "{host} did not give the file. It may be private or closed to other sites: open its link, save it, and drop it here."
                    )),
                    None => refusal(format!("{host} did not answer within {FETCH_PATIENCE_S} seconds.")),
                }
            }
            Self::Dropped(..) | Self::Chosen(_) => {
                let mut wanted = engine.ask(WantedQuery).await?;
                let first = self.offer(profile, &wanted, report).await?;
                if first.wanted.is_subset(&wanted) {
                    return Some(first);
                }
                // A source map has named more files.
                wanted.extend(first.wanted);
                self.offer(profile, &wanted, report).await
            }
        }
    }

    /// The dropped file, if it has turned out to be no source and may be a profile.
    pub async fn as_profile(&self, completion: &Completion) -> Option<Origin> {
        let Self::Dropped(_, Some(file)) = self else { return None };
        if completion.bundle.is_some() || completion.wanted.contains(&file.name()) {
            return None;
        }
        // A ZIP file that holds no profile was meant for source, and what came of that says more.
        if is_archive(&file.name()) {
            loading::open(Origin::of_file(file.clone()), Callback::noop()).await?;
        }
        Some(Origin::of_file(file.clone()))
    }

    async fn offer(&self, profile: &OpenProfile, wanted: &BTreeSet<String>, report: Report<'_>) -> Option<Completion> {
        let is_wanted = |path: &str| wanted.contains(base_name(path));
        let (files, from) = match self {
            Self::Dropped(entries, _) => (walk(entries, &is_wanted, report).await, "what was dropped"),
            Self::Chosen(files) => (with_paths(files, &is_wanted), "what was chosen"),
            _ => return None,
        };
        let mut read_files = Vec::new();
        for (index, (path, file)) in files.iter().enumerate() {
            if file.size() > MOST_ARCHIVE_BYTES {
                return refusal(format!("{path} is over 200 MB. Unpack it, and drop the folder."));
            }
            if index % FILES_A_REPORT == 0 {
                report(format!("Reading {} of {}…", index + 1, units::counted(files.len() as u64, "file")));
            }
            read_files.extend(read(file).await.map(|bytes| (path.clone(), bytes)));
        }
        report(format!("Checking {} against the profile…", units::counted(read_files.len() as u64, "file")));
        profile.engine.ask(CompleteQuery { files: read_files, only: None, from: from.into() }).await
    }
}

fn refusal(message: String) -> Option<Completion> {
    Some(Completion { message, ..Completion::default() })
}

/// The chosen files themselves, or the wanted ones of a chosen folder. Only those have a relative path.
fn with_paths(files: &[File], is_wanted: &dyn Fn(&str) -> bool) -> Vec<(String, File)> {
    let mut found = Vec::new();
    for file in files {
        let path = js_sys::Reflect::get(file, &"webkitRelativePath".into()).ok().and_then(|path| path.as_string());
        match path.filter(|path| !path.is_empty()) {
            Some(path) if is_wanted(&path) => found.push((path, file.clone())),
            Some(_) => {}
            None => found.push((file.name(), file.clone())),
        }
    }
    found
}

pub async fn read(blob: &Blob) -> Option<Vec<u8>> {
    Some(Uint8Array::new(&JsFuture::from(blob.array_buffer()).await.ok()?).to_vec())
}

/// One byte past the limit is enough for it to be refused.
async fn read_source(blob: &Blob) -> Option<Vec<u8>> {
    read(&blob.slice_with_f64_and_f64(0.0, MOST_SOURCE_BYTES as f64 + 1.0).ok()?).await
}

/// Ends a request that is given up.
struct Abortion(AbortController);

impl Drop for Abortion {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn fetch(url: &str) -> Option<Vec<u8>> {
    let request = Abortion(AbortController::new().ok()?);
    let options = RequestInit::new();
    options.set_credentials(RequestCredentials::Omit);
    options.set_signal(Some(&request.0.signal()));
    let response: Response =
        JsFuture::from(gloo::utils::window().fetch_with_str_and_init(url, &options)).await.ok()?.unchecked_into();
    if !response.ok() {
        return None;
    }
    read_source(JsFuture::from(response.blob().ok()?).await.ok()?.unchecked_ref()).await
}

/// The dropped archives, and the wanted files among the others and inside dropped folders.
async fn walk(
    entries: &[FileSystemEntry],
    is_wanted: &dyn Fn(&str) -> bool,
    report: Report<'_>,
) -> Vec<(String, File)> {
    let is_needed = |entry: &FileSystemEntry| {
        if entry.is_directory() { entry.name() != ".git" } else { is_wanted(&entry.name()) }
    };
    let mut pending =
        Vec::from_iter(entries.iter().filter(|entry| is_needed(entry) || is_archive(&entry.name())).cloned());
    let mut files = Vec::new();
    let mut seen = 0;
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
            pending.extend(batch.iter().map(JsCast::unchecked_into::<FileSystemEntry>).filter(is_needed));
            let reports_before = seen / FILES_A_REPORT;
            seen += batch.length() as usize;
            if seen / FILES_A_REPORT > reports_before {
                report(format!("Looking for source: {} so far…", units::counted(seen as u64, "file")));
            }
        }
    }
    files
}
