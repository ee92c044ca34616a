//! Opens every format, combines files, and answers every request.

use emberline_shared::analysis::comparison;
use emberline_shared::formats;
use emberline_shared::profile::{Merger, Profile};
use emberline_shared::query::{Request, Session};
use emberline_worker::{Build, Postcard, read, tell_progress};
use js_sys::Array;
use wasm_bindgen::{JsCast, JsValue};

struct Full;

impl Build for Full {
    fn open(message: &JsValue) -> Result<Option<Profile>, String> {
        message.dyn_ref::<Array>().map_or_else(|| open(message), combine).map(Some)
    }

    fn answer(request: &Request, session: &mut Session) -> Option<postcard::Result<Vec<u8>>> {
        Some(request.answer(session, Postcard))
    }
}

fn open(file: &JsValue) -> Result<Profile, String> {
    formats::open(&read(file.unchecked_ref())?, &tell_progress).map_err(|error| error.to_string())
}

/// Compares two sides, or merges the files of one.
fn combine(sides: &Array) -> Result<Profile, String> {
    let side = |index| Array::from(&sides.get(index));
    let files = |index| side(index).to_vec().into_iter().skip(1).map(|file| open(&file));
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

fn main() {
    emberline_worker::start::<Full>();
}
