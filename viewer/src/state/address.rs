//! The page's address and its entries in the browser's history. Each entry is stamped with the profile that it is a
//! view of. A stamp outlasts a reload, but is no part of a link.

use gloo::utils::{history, window};
use wasm_bindgen::JsValue;
use web_sys::{Url, UrlSearchParams};

pub fn fragment() -> String {
    window().location().hash().unwrap_or_default().trim_start_matches('#').into()
}

pub fn parameter(name: &str) -> Option<String> {
    UrlSearchParams::new_with_str(&window().location().search().ok()?).ok()?.get(name)
}

/// `None` for an entry that the user has typed or followed, and that no profile has taken up yet.
pub fn stamp() -> Option<String> {
    history().state().ok()?.as_string()
}

/// The whole URL, since a path that starts with two slashes would pass for another host.
fn with_fragment(fragment: &str) -> Option<Url> {
    let url = Url::new(&window().location().href().ok()?).ok()?;
    url.set_hash(fragment);
    Some(url)
}

/// Adds an entry, unless the present one has that fragment.
pub fn push(stamp: &str, wanted: &str) {
    if wanted != fragment() {
        let url = with_fragment(wanted).map(|url| url.href());
        let _ = history().push_state_with_url(&stamp.into(), "", url.as_deref());
    }
}

pub fn replace(stamp: Option<&str>, fragment: &str) {
    let url = with_fragment(fragment).map(|url| url.href());
    let _ = history().replace_state_with_url(&stamp.map_or(JsValue::NULL, JsValue::from), "", url.as_deref());
}

/// The parameter that says which windows of a history are shown.
pub const WINDOWS: &str = "windows";

/// Goes to an address that names no view, and no profile but some `windows`. Back returns to the present one if
/// `keeps_present`.
pub fn start_anew(stamp: &str, keeps_present: bool, windows: Option<&str>) {
    let Some(url) = with_fragment("") else { return };
    let kept = parameter("history").map(|history| format!("history={}", js_sys::encode_uri_component(&history)));
    let windows = windows.map(|windows| format!("&{WINDOWS}={windows}"));
    url.set_search(&(kept.unwrap_or_default() + &windows.unwrap_or_default()));
    let _ = if keeps_present {
        history().push_state_with_url(&stamp.into(), "", Some(&url.href()))
    } else {
        history().replace_state_with_url(&stamp.into(), "", Some(&url.href()))
    };
}
