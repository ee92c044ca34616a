//! Small services of the browser. Each may be refused, as in a private window, and then does nothing.

use gloo::utils::{document, window};
use std::cell::RefCell;
use std::rc::{Rc, Weak};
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

/// Starts the work of saving a file, unless that of the same `kind` is under way or has only just begun, as on the
/// second half of a double click.
pub fn save_once(kind: &'static str, work: impl Future<Output = ()> + 'static) {
    const DOUBLE_CLICK_MS: u32 = 500;
    thread_local! {
        static UNDER_WAY: RefCell<Vec<(&'static str, Weak<()>)>> = RefCell::default();
    }
    let token = Rc::new(());
    let is_new = UNDER_WAY.with_borrow_mut(|all| {
        all.retain(|(_, token)| token.strong_count() > 0);
        let is_new = all.iter().all(|(other, _)| *other != kind);
        all.push((kind, Rc::downgrade(&token)));
        is_new
    });
    if is_new {
        let held = token.clone();
        gloo::timers::callback::Timeout::new(DOUBLE_CLICK_MS, move || drop(held)).forget();
        wasm_bindgen_futures::spawn_local(async move {
            work.await;
            drop(token);
        });
    }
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

pub fn click(selector: &str) {
    if let Some(element) = element(selector) {
        element.click();
    }
}

/// The graph, table or map that the arrow keys are for.
pub const STAGE: &str = ".stage :is(canvas, .table)[tabindex]";

/// Gives the stage the focus, unless something has it. Nothing does at first, nor once what had it is gone.
pub fn offer_focus_to_stage() {
    let is_free = document().active_element().is_none_or(|active| active.tag_name() == "BODY");
    if is_free && let Some(stage) = element(STAGE) {
        let options = web_sys::FocusOptions::new();
        options.set_prevent_scroll(true);
        let _ = stage.focus_with_options(&options);
    }
}

pub fn files(list: Option<web_sys::FileList>) -> Vec<web_sys::File> {
    list.iter().flat_map(|list| (0..list.length()).filter_map(|index| list.get(index))).collect()
}

/// Whether an event happened in or on an element that the selector matches.
pub fn is_within(event: &web_sys::Event, selector: &str) -> bool {
    let target = event.target().and_then(|target| target.dyn_into::<Element>().ok());
    target.is_some_and(|target| matches!(target.closest(selector), Ok(Some(_))))
}

/// Whether a key press belongs to a field, a dialog or the browser, rather than to a shortcut.
pub fn is_taken(event: &KeyboardEvent) -> bool {
    event.ctrl_key() || event.meta_key() || event.alt_key() || is_within(event, "input[type=search], dialog[open]")
}

/// Opens a drop-down list. An older browser cannot, and leaves that to Space.
pub fn show_picker(list: &Element) {
    if let Ok(Ok(show)) = js_sys::Reflect::get(list, &"showPicker".into()).map(JsCast::dyn_into::<js_sys::Function>) {
        let _ = show.call0(list);
    }
}
