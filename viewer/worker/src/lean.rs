//! Opens bundles and V8's own `.cpuprofile` files, and answers what is needed to look at them.

use emberline_shared::analysis::TreeKind;
use emberline_shared::formats;
use emberline_shared::query::{
    AnyQuestion, ChartKind, ChartQuery, OverviewQuery, Question, Session, StatusQuery, Window,
};
use emberline_worker::{Build, Postcard, read, tell_progress};
use wasm_bindgen::{JsCast, JsValue};
use web_sys::Blob;

struct Lean;

impl Build for Lean {
    fn open(message: &JsValue) -> Result<Option<Session>, String> {
        let Some(file) = message.dyn_ref::<Blob>() else { return Ok(None) };
        // A large file of another format is not read twice.
        let start = file.slice_with_i32_and_i32(0, 64).map_or(Ok(Vec::new()), |start| read(&start))?;
        if !formats::may_be_common(&start) {
            return Ok(None);
        }
        let profile = formats::open_common(&read(file)?, &tell_progress).transpose();
        // Comparisons ask rare questions all the time.
        let uncompared = profile.map_err(|error| error.to_string())?.filter(|profile| profile.meta.sides.is_none());
        Ok(uncompared.map(|profile| Session::new(profile, None)))
    }

    fn answer(request: &AnyQuestion, session: &mut Session) -> Option<postcard::Result<Vec<u8>>> {
        request.answer_common(session, Postcard)
    }
}

/// A browser compiles each function at its first call. This has that done while the user is choosing a file.
fn rehearse() -> Option<()> {
    const CPUPROFILE: &[u8] =
        br#"{"nodes":[{"id":1,"callFrame":{"functionName":"a","url":"file:///a.js","lineNumber":1},"children":[2]},
        {"id":2,"callFrame":{"functionName":"a::b"}}],"startTime":0,"endTime":9,"samples":[1,2],"timeDeltas":[1,1]}"#;
    for file in [CPUPROFILE, include_bytes!("rehearsal.ember")] {
        let mut session = Session::new(formats::open_common(file, &|_| {})?.ok()?, None);
        let chart = ChartQuery {
            filter: Default::default(),
            kind: ChartKind::Tree(TreeKind::TopDown, Default::default()),
            shares: false,
            search: String::new(),
            zoom: None,
            selection: None,
            window: Window::WHOLE,
            width_px: 1000.0,
            rows: 0..9,
        };
        for request in [OverviewQuery.into_any(), chart.into_any(), StatusQuery(Default::default()).into_any()] {
            std::hint::black_box(Lean::answer(&request, &mut session));
        }
    }
    Some(())
}

fn main() {
    rehearse();
    emberline_worker::start::<Lean>();
}
