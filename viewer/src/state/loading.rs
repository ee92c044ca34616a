//! From a dropped file, or a URL of this site, to an open profile.

use super::{OpenProfile, address};
use crate::assets;
use crate::engine::{Engine, Notice};
use emberline_shared::analysis::Filter;
use emberline_shared::formats::html;
use emberline_shared::query::{ExportFormat, ExportQuery, HistoryEntry, IdentityQuestion, OverviewQuery};
use emberline_shared::sorting::Arrange;
use emberline_shared::text::base_name;
use gloo::utils::window;
use js_sys::Array;
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, Response, Url};
use yew::Callback;

/// Stands between the names of two files that are compared.
pub const JOINER: &str = " and ";

pub enum Origin {
    File {
        name: String,
        file: Blob,
    },
    Url(String),
    /// The one in a shared page, by its name.
    Held(String),
    /// One named set of files to merge, or two to compare.
    Several(Vec<(String, Vec<Origin>)>),
    /// The same, of a history, with what the address is to say of them.
    Windows(Vec<(String, Vec<Origin>)>, String),
}

impl Origin {
    pub fn of_file(file: web_sys::File) -> Self {
        Self::File { name: file.name(), file: file.into() }
    }

    /// One file is opened, two are compared, and more are merged.
    pub fn of_files(files: Vec<web_sys::File>) -> Option<Self> {
        let mut files: Vec<_> = files.into_iter().map(Self::of_file).collect();
        files.arrange_by_key(|file| lateness(&file.name()));
        match files.len() {
            ..2 => files.pop(),
            2 => Some(Self::Several(files.into_iter().map(|file| (file.name(), vec![file])).collect())),
            count => Some(Self::Several(vec![(format!("{count} merged files"), files)])),
        }
    }

    /// What the page holds, or `?profile=` names.
    pub fn given() -> Option<Self> {
        assets::held_profile()
            .map(|(name, _)| Self::Held(name))
            .or_else(|| address::parameter("profile").map(Self::Url))
    }

    pub fn name(&self) -> String {
        match self {
            Self::File { name, .. } | Self::Held(name) => name.clone(),
            Self::Several(sides) | Self::Windows(sides, _) => {
                sides.iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(JOINER)
            }
            Self::Url(url) => base_name(url.split(['?', '#']).next().unwrap_or(url)).into(),
        }
    }
}

/// Sorts the files of a comparison by what their names say, since a file manager lists `after` and `new` first.
fn lateness(name: &str) -> i8 {
    let mut lateness = 0i8;
    for word in name.to_ascii_lowercase().split(|c: char| !c.is_ascii_alphanumeric()) {
        // A branch's name says less than a word that is there to tell the two apart.
        let of_word = match (word, word.trim_end_matches(|c: char| c.is_ascii_digit())) {
            (_, "before" | "old" | "older") => -2,
            (_, "after" | "new" | "newer") => 2,
            ("base" | "baseline" | "main" | "master" | "trunk", _) => -1,
            ("head", _) => 1,
            _ => 0,
        };
        lateness = lateness.saturating_add(of_word);
    }
    lateness
}

/// A shared page opens at its sender's view, unless the address has one or has been in use.
pub fn adopt_held_view() {
    if let Some((_, view)) = assets::held_profile()
        && address::fragment().is_empty()
        && address::stamp().is_none()
    {
        address::replace(None, &view);
    }
}

/// `None` if it fails; `notify` has then been told why.
pub async fn open(origin: Origin, notify: Callback<Notice>) -> Option<OpenProfile> {
    let name = origin.name();
    let windows = if let Origin::Windows(_, windows) = &origin { Some(windows.clone()) } else { None };
    let file = match origin {
        Origin::Several(sides) | Origin::Windows(sides, _) => combine(sides, &notify).await?,
        one => blob_of(one, &notify).await?,
    };
    let engine = Engine::open(&file, notify).await?;
    let overview = engine.ask(OverviewQuery).await?;
    let identity = engine.ask(IdentityQuestion).await?;
    Some(OpenProfile { name, file, engine, overview, identity, windows, painted: false.into() })
}

async fn blob_of(origin: Origin, notify: &Callback<Notice>) -> Option<Blob> {
    match origin {
        Origin::File { file, .. } => Some(file),
        Origin::Url(url) => fetch(&url).await.map_err(|reason| notify.emit(Notice::Failed(reason))).ok(),
        Origin::Held(_) => {
            let bytes = assets::read(html::PROFILE_FILE).await;
            bytes.and_then(|bytes| Blob::new_with_buffer_source_sequence(&Array::of1(&bytes)).ok()).or_else(|| {
                notify.emit(Notice::Failed("this page is damaged. Ask for it again".into()));
                None
            })
        }
        Origin::Several(_) | Origin::Windows(..) => None,
    }
}

/// A worker of its own makes one bundle of the files, and its memory goes with it.
async fn combine(sides: Vec<(String, Vec<Origin>)>, notify: &Callback<Notice>) -> Option<Blob> {
    let message = Array::new();
    for (name, files) in sides {
        let side = Array::of1(&name.into());
        for file in files {
            let name = file.name();
            side.push(&Array::of2(&name.into(), &blob_of(file, notify).await?.into()));
        }
        message.push(&side);
    }
    let bundle =
        Engine::open(&message, notify.clone()).await?.ask(ExportQuery(Filter::default(), ExportFormat::Bundle)).await?;
    let bytes = bundle.map_err(|reason| notify.emit(Notice::Failed(reason))).ok()?;
    Some(gloo::file::Blob::new(&bytes[..]).into())
}

/// At least one window, oldest first.
pub async fn history(url: &str) -> Result<Vec<HistoryEntry>, String> {
    let entries =
        super::supply::read(&fetch(url).await?).await.and_then(|bytes| postcard::from_bytes::<Vec<_>>(&bytes).ok());
    entries
        .filter(|entries| !entries.is_empty())
        .ok_or("it lists no recording. Start it with `emberline view DIR`".into())
}

async fn fetch(url: &str) -> Result<Blob, String> {
    let location = window().location();
    let url = Url::new_with_base(url, &location.href().unwrap_or_default()).map_err(|_| "its address is not a URL")?;
    if Ok(url.origin()) != location.origin() {
        return Err("it is on another site, and this page contacts no other. Download it, and drop it here".into());
    }
    let unreachable = |_| match assets::is_site() {
        true => "the site cannot be reached, and this browser has kept no copy of that file. Check the connection",
        false => "the server did not answer. If it is `emberline view`, start that again",
    };
    let response: Response =
        JsFuture::from(window().fetch_with_str(&url.href())).await.map_err(unreachable)?.unchecked_into();
    if !response.ok() {
        let answered = format!("the server answered {} {}", response.status(), response.status_text());
        let is_window = address::parameter("history").is_some() && url.pathname().ends_with(".ember");
        return Err(match response.status() {
            404 if is_window => "a window of it is gone, since `watch` removes the oldest. Reload the page to see \
                                 those that are left"
                .into(),
            500.. => format!("{answered}. Try again later"),
            _ => format!("{answered}. Check the address"),
        });
    }
    Ok(JsFuture::from(response.blob().map_err(unreachable)?).await.map_err(unreachable)?.unchecked_into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_two_files_say_which_came_first() {
        for (earlier, later) in [
            ("before.ember", "after.ember"),
            ("parse_OLD.pb.gz", "parse_NEW.pb.gz"),
            ("baseline.json", "attempt.json"),
            ("main.ember", "HEAD.ember"),
            ("header-before.ember", "header-after.ember"),
            ("base64-old.ember", "base64-new.ember"),
            ("main.ember", "fix-base64.ember"),
            ("old-header.ember", "header.ember"),
            ("before2.ember", "a.ember"),
        ] {
            assert!(lateness(earlier) < lateness(later), "{earlier} and {later}");
        }
    }

    #[test]
    fn the_inside_of_a_word_says_nothing() {
        assert_eq!(["database.ember", "renew.folded", "base64.ember", "newline.ember"].map(lateness), [0; 4]);
    }

    #[test]
    fn a_profile_from_a_url_is_named_by_its_file() {
        let url = |url: &str| Origin::Url(url.into());
        assert_eq!(url("runs/7/cpu.ember?from=ci/main#tab=time").name(), "cpu.ember");
        let sides = vec![("Monday".into(), vec![url("a")]), ("Tuesday".into(), vec![url("b")])];
        assert_eq!(Origin::Several(sides).name(), "Monday and Tuesday");
    }
}
