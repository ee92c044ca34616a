//! The viewer's own files.

use js_sys::{ArrayBuffer, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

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
