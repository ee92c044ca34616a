//! Holds a profile and answers the page's requests. The page's `engine` module describes the messages.
//!
//! It is built twice. The lean build has only what a first graph usually needs, and the full one has everything.

use emberline_shared::formats::{self, OpenError};
use emberline_shared::query::{AnyQuestion, Encoder, Session};
use js_sys::{Array, Uint8Array};
use wasm_bindgen::prelude::*;
use web_sys::{Blob, DedicatedWorkerGlobalScope, FileReaderSync, MessageEvent};

/// What the two builds differ in. `None` leaves the file, or the request, to the full one.
pub trait Build: 'static {
    fn open(message: &JsValue) -> Result<Option<Session>, String>;
    fn answer(request: &AnyQuestion, session: &mut Session) -> Option<postcard::Result<Vec<u8>>>;
}

pub struct Postcard;

impl Encoder for Postcard {
    type Output = postcard::Result<Vec<u8>>;

    fn encode(self, answer: &impl serde::Serialize) -> Self::Output {
        postcard::to_allocvec(answer)
    }
}

fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

fn tell(message: impl Into<JsValue>) {
    let _ = scope().post_message(&message.into());
}

pub fn tell_progress(share: f32) {
    tell(share);
}

pub fn start<B: Build>() {
    std::panic::set_hook(Box::new(|panic| tell(format!("the analysis hit a bug in Emberline ({panic})"))));
    let mut session = None;
    let receive = move |event: MessageEvent| match answer::<B>(&mut session, event.data()) {
        Ok(Some(bytes)) => {
            let reply = Uint8Array::from(&bytes[..]);
            let _ = scope().post_message_with_transfer(&reply, &Array::of1(&reply.buffer()));
        }
        Ok(None) => tell(JsValue::NULL),
        Err(reason) => tell(reason),
    };
    scope().set_onmessage(Some(Closure::<dyn FnMut(MessageEvent)>::new(receive).into_js_value().unchecked_ref()));
}

fn answer<B: Build>(session: &mut Option<Session>, message: JsValue) -> Result<Option<Vec<u8>>, String> {
    let Some(session) = session else {
        *session = B::open(&message)?;
        return Ok(session.as_ref().map(|_| emberline_shared::WRITER.into()));
    };
    let request = postcard::from_bytes::<AnyQuestion>(&Uint8Array::new(&message).to_vec());
    let reply = request.and_then(|request| B::answer(&request, session).transpose());
    reply.map_err(|error| format!("the page and its worker misunderstood each other ({error})"))
}

pub fn read(file: &Blob) -> Result<Vec<u8>, String> {
    if file.size() > formats::MOST_FILE_BYTES as f64 {
        return Err(OpenError::TooLarge.to_string());
    }
    let buffer = FileReaderSync::new().and_then(|reader| reader.read_as_array_buffer(file));
    let buffer =
        buffer.map_err(|_| "the browser could not read it. It may be a folder, or have changed since it was chosen")?;
    Ok(Uint8Array::new(&buffer).to_vec())
}
