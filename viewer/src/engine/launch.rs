//! Starts workers. Each build is fetched and compiled once, when it is first needed.

use crate::assets;
use js_sys::{Array, Promise, WebAssembly};
use std::cell::RefCell;
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::{JsFuture, future_to_promise};
use web_sys::{Blob, Url, Worker};

#[derive(Clone, Copy, PartialEq)]
pub enum Build {
    Lean,
    Full,
}

thread_local! {
    /// Of each build: the address of its script, and its module.
    static COMPILED: RefCell<[Option<Promise>; 2]> = RefCell::default();
    static SPARE: RefCell<Option<Promise>> = RefCell::default();
}

/// A worker gets ready while the user is still choosing a file.
pub fn start_spare_worker() {
    SPARE.set(Some(future_to_promise(async { Ok(launch(Build::Lean).await.into()) })));
}

/// `None` if its files cannot be had, or the browser refuses.
pub async fn worker(build: Build) -> Option<Worker> {
    match (build == Build::Lean).then(|| SPARE.take()).flatten() {
        Some(spare) => JsFuture::from(spare).await.ok()?.dyn_into().ok(),
        None => launch(build).await,
    }
}

async fn launch(build: Build) -> Option<Worker> {
    let begin = || future_to_promise(async move { Ok(compile(build).await.into()) });
    let compiled = COMPILED.with_borrow_mut(|all| all[build as usize].get_or_insert_with(begin).clone());
    let Ok(parts) = JsFuture::from(compiled).await.ok()?.dyn_into::<Array>() else {
        // The network may be back by the next time.
        COMPILED.with_borrow_mut(|all| all[build as usize] = None);
        return None;
    };
    let worker = Worker::new(&parts.get(0).as_string()?).ok()?;
    worker.post_message(&parts.get(1)).ok().map(|()| worker)
}

async fn compile(build: Build) -> Option<Array> {
    let name = if build == Build::Lean { "worker-lean" } else { "worker-full" };
    let [module, bindings, starter] =
        [&format!("{name}_bg.wasm"), &format!("{name}.js"), "worker.js"].map(assets::read);
    let module = JsFuture::from(WebAssembly::compile(&module.await?.into())).await.ok()?;
    // From a blob, since a page that was opened as a file may start no other kind.
    let parts = Array::of2(&bindings.await?.into(), &starter.await?.into());
    let options = web_sys::BlobPropertyBag::new();
    options.set_type("text/javascript");
    let script = Blob::new_with_buffer_source_sequence_and_options(&parts, &options).ok()?;
    Some(Array::of2(&JsValue::from(Url::create_object_url_with_blob(&script).ok()?), &module))
}
