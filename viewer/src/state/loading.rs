//! From a dropped file, or a URL of this site, to an open profile.

use super::OpenProfile;
use crate::engine::{Engine, Notice};
use emberline_shared::query::OverviewQuery;
use emberline_shared::text::base_name;
use gloo::utils::{history, window};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, Response, Url, UrlSearchParams};
use yew::Callback;

pub enum Origin {
    File { name: String, file: Blob },
    Url(String),
}

impl Origin {
    pub fn of_file(file: web_sys::File) -> Self {
        Self::File { name: file.name(), file: file.into() }
    }

    /// What `?profile=` names.
    pub fn in_address() -> Option<Self> {
        UrlSearchParams::new_with_str(&window().location().search().ok()?).ok()?.get("profile").map(Self::Url)
    }

    pub fn name(&self) -> String {
        match self {
            Self::File { name, .. } => name.clone(),
            Self::Url(url) => base_name(url.split(['?', '#']).next().unwrap_or(url)).into(),
        }
    }
}

/// Takes the old profile, and the view that held its ids, out of the address.
pub fn clear_address() {
    let _ = history().replace_state_with_url(&JsValue::NULL, "", window().location().pathname().ok().as_deref());
}

/// `None` if it fails; `notify` has then been told why.
pub async fn open(origin: Origin, notify: Callback<Notice>) -> Option<OpenProfile> {
    let name = origin.name();
    let file = match origin {
        Origin::File { file, .. } => file,
        Origin::Url(url) => fetch(&url).await.map_err(|reason| notify.emit(Notice::Failed(reason))).ok()?,
    };
    let engine = Engine::open(&file, notify).await?;
    let overview = engine.ask(OverviewQuery).await?;
    Some(OpenProfile { name, file, engine, overview, painted: false.into() })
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
