//! Opens every format, combines files, and answers every request.

use emberline_shared::bundle::UnknownParts;
use emberline_shared::edit::{self, MergeError, Merger, PairError};
use emberline_shared::formats;
use emberline_shared::profile::Profile;
use emberline_shared::query::{AnyQuestion, Session};
use emberline_worker::{Build, Postcard, read, tell_progress};
use js_sys::{Array, ArrayBuffer, Uint8Array};
use wasm_bindgen::{JsCast, JsValue};

struct Full;

impl Build for Full {
    fn open(message: &JsValue) -> Result<Option<Session>, String> {
        if let Some(sides) = message.dyn_ref::<Array>() {
            return Ok(Some(Session::new(combine(sides)?, None)));
        }
        let (profile, unknown_parts) = open(message)?;
        Ok(Some(Session::new(profile, None).with_unknown_parts(unknown_parts)))
    }

    fn answer(request: &AnyQuestion, session: &mut Session) -> Option<postcard::Result<Vec<u8>>> {
        Some(request.answer(session, Postcard))
    }
}

fn open(file: &JsValue) -> Result<(Profile, Option<UnknownParts>), String> {
    let bytes = match file.dyn_ref::<ArrayBuffer>() {
        Some(buffer) => Uint8Array::new(buffer).to_vec(),
        None => read(file.unchecked_ref())?,
    };
    let profile = formats::open(&bytes, &tell_progress).map_err(|error| error.to_string())?;
    Ok((profile, formats::unknown_parts(&bytes)))
}

/// Opens a file that is to be combined with others, which its unknown parts do not outlast. It comes after its name.
fn open_to_combine(named: JsValue) -> Result<(String, Profile), String> {
    let named = Array::from(&named);
    let name = named.get(0).as_string().unwrap_or_default();
    let (mut profile, unknown_parts) = open(&named.get(1)).map_err(|reason| blame(&name, &reason))?;
    profile.meta.caveats.extend(unknown_parts.map(|parts| parts.caveat()));
    Ok((name, profile))
}

fn blame(name: &str, reason: &str) -> String {
    format!("the trouble is with {name}: {reason}")
}

/// Compares two sides, or merges the files of one. A side is a list of its name and then its files.
fn combine(sides: &Array) -> Result<Profile, String> {
    // The errors' own advice names an option of the command.
    const CURE: &str = "Choose files that measure the same";
    let side = |index| Array::from(&sides.get(index));
    let files = |index| side(index).to_vec().into_iter().skip(1).map(open_to_combine);
    if sides.length() == 2 {
        let named = |index| {
            let name = side(index).get(0).as_string().unwrap_or_default();
            let profiles = files(index).map(|file| file.map(|(_, profile)| profile));
            profiles.collect::<Result<_, _>>().map(|profiles| (name, profiles))
        };
        return edit::pair([named(0)?, named(1)?], None).map_err(|error| match error {
            PairError::Units(one, other) => format!("the first measures {one}, and the second {other}. {CURE}"),
            other => other.to_string(),
        });
    }
    let mut merger = Merger::default();
    for file in files(0) {
        let (name, profile) = file?;
        merger.add(profile, None).map_err(|error| match error {
            MergeError::Units { wanted, found } => {
                blame(&name, &format!("it measures {found}, and those before it {wanted}. {CURE}"))
            }
            other => blame(&name, &other.to_string()),
        })?;
    }
    Ok(merger.finish())
}

fn main() {
    emberline_worker::start::<Full>();
}
