//! The viewer's own files, and what was written into its page.

use crate::browser;
use js_sys::{ArrayBuffer, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::Element;

#[wasm_bindgen]
extern "C" {
    /// In `page.js`, which needs it before this module runs.
    #[wasm_bindgen(js_name = emberlineFile)]
    fn own_file(name: &str) -> Promise;
}

/// The reading starts at once, so several files can be on their way together.
pub fn read(name: &str) -> impl Future<Output = Option<ArrayBuffer>> + use<> {
    let reading = JsFuture::from(own_file(name));
    async { reading.await.ok().map(JsCast::unchecked_into) }
}

/// Whether the page is that of a static site. `emberline view` serves no `offline.js`, which says so.
pub fn is_site() -> bool {
    js_sys::Reflect::has(&js_sys::global(), &"emberlineIsSite".into()).unwrap_or(false)
}

fn attribute(selector: &str, name: &str) -> Option<String> {
    browser::element(selector)?.get_attribute(name)
}

pub fn icon() -> Option<String> {
    attribute("link[rel=icon]", "href")
}

/// The name of the profile that a shared page holds, and the view that it is to open at.
pub fn held_profile() -> Option<(String, String)> {
    let [name, view] = ["content", "data-view"].map(|name| attribute("meta[name=emberline-profile]", name));
    name.zip(view)
}

/// The profiles that `emberline site` has listed: the address, name, command and figures of each.
pub fn listed_profiles() -> Vec<[String; 4]> {
    let links =
        std::iter::successors(browser::element("link[rel=item]").map(Element::from), Element::next_element_sibling);
    links
        .map(|link| {
            ["href", "title", "data-command", "data-figures"].map(|name| link.get_attribute(name).unwrap_or_default())
        })
        .collect()
}
