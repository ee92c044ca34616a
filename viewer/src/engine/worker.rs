//! The worker's side: it holds the profile and answers requests.

use emberline_shared::analysis::comparison;
use emberline_shared::formats::{self, OpenError};
use emberline_shared::profile::{Merger, Profile};
use emberline_shared::query::{Encoder, Request, Session};
use js_sys::{Array, Uint8Array};
use wasm_bindgen::prelude::*;
use web_sys::{Blob, DedicatedWorkerGlobalScope, FileReaderSync, MessageEvent};

fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

fn tell(message: impl Into<JsValue>) {
    let _ = scope().post_message(&message.into());
}

pub fn start() {
    std::panic::set_hook(Box::new(|panic| tell(format!("the analysis hit a bug in Emberline ({panic})"))));
    let mut session = None;
    let receive =
        Closure::<dyn FnMut(MessageEvent)>::new(move |event: MessageEvent| match answer(&mut session, event.data()) {
            Ok(bytes) => {
                let reply = Uint8Array::from(&bytes[..]);
                let _ = scope().post_message_with_transfer(&reply, &Array::of1(&reply.buffer()));
            }
            Err(reason) => tell(reason),
        });
    scope().set_onmessage(Some(receive.into_js_value().unchecked_ref()));
}

struct Postcard;

impl Encoder for Postcard {
    type Output = postcard::Result<Vec<u8>>;

    fn encode(self, answer: &impl serde::Serialize) -> Self::Output {
        postcard::to_allocvec(answer)
    }
}

fn answer(session: &mut Option<Session>, message: JsValue) -> Result<Vec<u8>, String> {
    let Some(session) = session else {
        let profile = match message.dyn_ref::<Array>() {
            Some(sides) => combine(sides)?,
            None => open(message.unchecked_ref())?,
        };
        *session = Some(Session::new(profile, None));
        return Ok(Vec::new());
    };
    let request = postcard::from_bytes::<Request>(&Uint8Array::new(&message).to_vec());
    let reply = request.and_then(|request| request.answer(session, Postcard));
    reply.map_err(|error| format!("the page and its worker misunderstood each other ({error})"))
}

/// Compares two sides, or merges the files of one.
fn combine(sides: &Array) -> Result<Profile, String> {
    let side = |index| Array::from(&sides.get(index));
    let files = |index| side(index).to_vec().into_iter().skip(1).map(|file| open(file.unchecked_ref()));
    let named = |index| {
        Ok::<_, String>((side(index).get(0).as_string().unwrap_or_default(), files(index).collect::<Result<_, _>>()?))
    };
    if sides.length() == 2 {
        return comparison::pair([named(0)?, named(1)?], None).map_err(|error| error.to_string());
    }
    let mut merger = Merger::default();
    files(0).try_for_each(|file| merger.add(file?, None).map_err(|error| error.to_string()))?;
    Ok(merger.finish())
}

fn open(file: &Blob) -> Result<Profile, String> {
    if file.size() > formats::MOST_FILE_BYTES as f64 {
        return Err(OpenError::TooLarge.to_string());
    }
    let buffer = FileReaderSync::new().and_then(|reader| reader.read_as_array_buffer(file));
    let buffer =
        buffer.map_err(|_| "the browser could not read it. It may be a folder, or have changed since it was chosen")?;
    formats::open(&Uint8Array::new(&buffer).to_vec(), &|share| tell(share)).map_err(|error| error.to_string())
}
