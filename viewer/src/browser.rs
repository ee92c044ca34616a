//! Small services of the browser. Each may be refused, as in a private window, and then does nothing.

use gloo::utils::{document, window};
use wasm_bindgen::JsCast;
use web_sys::{Blob, Element, HtmlAnchorElement, KeyboardEvent, Url};

pub fn remembered(key: &str) -> Option<String> {
    window().local_storage().ok()??.get_item(&format!("emberline.{key}")).ok()?
}

pub fn remember(key: &str, value: &str) {
    if let Ok(Some(storage)) = window().local_storage() {
        let _ = storage.set_item(&format!("emberline.{key}"), value);
    }
}

pub fn copy(text: &str) {
    let clipboard = window().navigator().clipboard();
    // Only secure contexts have one.
    if !clipboard.is_undefined() {
        drop(clipboard.write_text(text));
    }
}

pub fn download(name: &str, blob: &Blob) -> Option<()> {
    let link: HtmlAnchorElement = document().create_element("a").ok()?.unchecked_into();
    let url = Url::create_object_url_with_blob(blob).ok()?;
    link.set_href(&url);
    link.set_download(name);
    link.click();
    gloo::timers::callback::Timeout::new(60_000, move || drop(Url::revoke_object_url(&url))).forget();
    Some(())
}

/// In CSS pixels.
pub fn window_size() -> (f64, f64) {
    let root = gloo::utils::document_element();
    (root.client_width().into(), root.client_height().into())
}

pub fn element(selector: &str) -> Option<web_sys::HtmlElement> {
    document().query_selector(selector).ok()??.dyn_into().ok()
}

pub fn focus(selector: &str) {
    let _ = element(selector).map(|element| element.focus());
}

/// Whether an event happened in or on an element that the selector matches.
pub fn is_within(event: &web_sys::Event, selector: &str) -> bool {
    let target = event.target().and_then(|target| target.dyn_into::<Element>().ok());
    target.is_some_and(|target| matches!(target.closest(selector), Ok(Some(_))))
}

/// Whether a key press belongs to a field, a dialog or the browser, rather than to a shortcut.
pub fn is_taken(event: &KeyboardEvent) -> bool {
    event.ctrl_key()
        || event.meta_key()
        || event.alt_key()
        || is_within(event, "input[type=search], select, dialog[open], [role=menu]")
}
