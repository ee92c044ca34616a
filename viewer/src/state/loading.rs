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
            Self::Several(sides) => sides.iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(" and "),
            Self::Url(url) => base_name(url.split(['?', '#']).next().unwrap_or(url)).into(),
        }
    }
}

/// Sorts the files of a comparison by what their names say, since a file manager lists `after` and `new` first.
fn lateness(name: &str) -> i8 {
    let name = name.to_ascii_lowercase();
    let has_word_starting = |starts: [&str; 3]| {
        let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
        words.any(|word| starts.iter().any(|start| word.starts_with(start)))
    };
    let is_later = has_word_starting(["after", "new", "head"]);
    let is_earlier = has_word_starting(["before", "old", "base"]);
    i8::from(is_later) - i8::from(is_earlier)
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
    let file = match origin {
        Origin::Several(sides) => combine(sides, &notify).await?,
        one => blob_of(one, &notify).await?,
    };
    let engine = Engine::open(&file, notify).await?;
    let overview = engine.ask(OverviewQuery).await?;
    let identity = engine.ask(IdentityQuestion).await?;
    Some(OpenProfile { name, file, engine, overview, identity, painted: false.into() })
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
        Origin::Several(_) => None,
    }
}

/// A worker of its own makes one bundle of the files, and its memory goes with it.
async fn combine(sides: Vec<(String, Vec<Origin>)>, notify: &Callback<Notice>) -> Option<Blob> {
    let message = Array::new();
    for (name, files) in sides {
        let side = Array::of1(&name.into());
        for file in files {
            side.push(&blob_of(file, notify).await?.into());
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
    let unreachable = |_| "the server did not answer. If it is `emberline view`, start that again";
    let response: Response =
        JsFuture::from(window().fetch_with_str(&url.href())).await.map_err(unreachable)?.unchecked_into();
    if !response.ok() {
        return Err(format!("the server answered {} {}. Check the address", response.status(), response.status_text()));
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
        ] {
            assert!(lateness(earlier) < lateness(later), "{earlier} and {later}");
        }
    }

    #[test]
    fn the_inside_of_a_word_says_nothing() {
        assert_eq!(["database.ember", "renew.folded"].map(lateness), [0, 0]);
    }

    #[test]
    fn a_profile_from_a_url_is_named_by_its_file() {
        let url = |url: &str| Origin::Url(url.into());
        assert_eq!(url("runs/7/cpu.ember?from=ci/main#tab=time").name(), "cpu.ember");
        let sides = vec![("Monday".into(), vec![url("a")]), ("Tuesday".into(), vec![url("b")])];
        assert_eq!(Origin::Several(sides).name(), "Monday and Tuesday");
    }
}
