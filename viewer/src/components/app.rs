//! The root: takes a file from wherever it comes, and shows the welcome page or the workspace.

use super::welcome::Welcome;
use super::workspace::Workspace;
use crate::engine::Notice;
use crate::state::loading::{self, Origin};
use crate::state::supply::Supply;
use crate::state::{OpenProfile, use_preferences, use_window_event};
use emberline_shared::query::{ExportFormat, ExportQuery, View};
use std::rc::Rc;
use web_sys::HtmlInputElement;
use yew::prelude::*;

pub const DEMO_URL: &str = "demo.ember";

#[derive(Clone, Default)]
struct State {
    /// With the number of the attempt that opened it.
    open: Option<(u32, Rc<OpenProfile>)>,
    loading: Option<(u32, String, Option<f64>)>,
    failure: Option<Failure>,
    /// What came of supplying source, and whether there is now something new to save.
    supplied: Option<(String, bool)>,
}

#[derive(Clone)]
struct Failure {
    message: String,
    /// Whether it was the open profile's worker that failed.
    can_restart: bool,
}

enum Change {
    Started(u32, String),
    Noticed(u32, Notice),
    Opened(u32, Rc<OpenProfile>, bool),
    Supplied(String, bool),
    Dismissed,
}

impl Reducible for State {
    type Action = Change;

    fn reduce(self: Rc<Self>, change: Change) -> Rc<Self> {
        let mut state = Self::clone(&self);
        let loading =
            |attempt| self.loading.as_ref().filter(|loading| loading.0 == attempt).map(|loading| loading.1.clone());
        match change {
            Change::Started(attempt, name) => (state.loading, state.failure) = (Some((attempt, name, None)), None),
            Change::Noticed(attempt, notice) => match (notice, loading(attempt)) {
                (Notice::Progress(share), Some(name)) => state.loading = Some((attempt, name, Some(share))),
                (Notice::Failed(reason), Some(name)) => {
                    state.loading = None;
                    state.failure =
                        Some(Failure { message: format!("Cannot open {name}: {reason}."), can_restart: false });
                }
                (Notice::Failed(reason), None) if self.open.as_ref().is_some_and(|open| open.0 == attempt) => {
                    state.failure = Some(Failure {
                        message: format!("What is shown no longer follows your changes: {reason}."),
                        can_restart: true,
                    });
                }
                _ => {}
            },
            Change::Opened(attempt, profile, keep_address) if loading(attempt).is_some() => {
                if !keep_address {
                    loading::clear_address();
                    state.supplied = None;
                }
                (state.open, state.loading) = (Some((attempt, profile)), None);
            }
            Change::Opened(..) => {}
            Change::Supplied(message, added) => {
                state.supplied = Some((message, added || self.supplied.as_ref().is_some_and(|earlier| earlier.1)))
            }
            Change::Dismissed => (state.failure, state.supplied) = (None, None),
        }
        state.into()
    }
}

/// Downloads the open bundle, with what the view in the address says of whose code is whose.
async fn save_bundle(profile: Rc<OpenProfile>) {
    let name = format!("{}.ember", profile.name.trim_end_matches(".ember"));
    let view = View::from_fragment(&gloo::utils::window().location().hash().unwrap_or_default());
    if view.filter.claims().is_empty() {
        crate::browser::download(&name, &profile.file);
    } else if let Some(Ok(bytes)) =
        profile.engine.ask(ExportQuery(view.filter.only_claims(), ExportFormat::Bundle)).await
    {
        crate::browser::download(&name, &gloo::file::Blob::new(&bytes[..]).into());
    }
}

#[component]
pub fn App() -> Html {
    let (state, attempts, dragging) = (use_reducer(State::default), use_mut_ref(|| 0), use_state_eq(|| false));
    let preferences = use_preferences();
    let dispatcher = state.dispatcher();
    let open = use_callback((), move |(origin, keep_address): (Origin, bool), ()| {
        let (attempt, dispatcher) = (attempts.replace_with(|last| *last + 1), dispatcher.clone());
        dispatcher.dispatch(Change::Started(attempt, origin.name()));
        wasm_bindgen_futures::spawn_local(async move {
            let listener = dispatcher.clone();
            let notify = Callback::from(move |notice| listener.dispatch(Change::Noticed(attempt, notice)));
            if let Some(profile) = loading::open(origin, notify).await {
                dispatcher.dispatch(Change::Opened(attempt, profile.into(), keep_address));
            }
        });
    });
    use_effect_with(open.clone(), |open| Origin::given().into_iter().for_each(|origin| open.emit((origin, true))));

    let (completed, reopen, dispatcher) = (state.open.clone(), open.clone(), state.dispatcher());
    let supply = use_callback(state.open.as_ref().map(|open| open.0), move |supply: Supply, _| {
        let (Some((_, profile)), reopen, dispatcher) = (completed.clone(), reopen.clone(), dispatcher.clone()) else {
            return;
        };
        wasm_bindgen_futures::spawn_local(async move {
            let Some(completion) = supply.complete(&profile).await else { return };
            if let (Supply::Dropped(_, Some(zip)), true) = (supply, completion.message.starts_with("Nothing in")) {
                return reopen.emit((Origin::of_file(zip), false));
            }
            dispatcher.dispatch(Change::Supplied(completion.message, completion.bundle.is_some()));
            // It has the same ids, so the view in the address still holds.
            if let Some(bytes) = completion.bundle {
                reopen.emit((
                    Origin::File { name: profile.name.clone(), file: gloo::file::Blob::new(&bytes[..]).into() },
                    true,
                ));
            }
        });
    });

    // A link's view belongs to the first file that is dropped on it, and to no later one.
    let is_first = state.open.is_none() && Origin::given().is_none();
    let opener = open.clone();
    let take = Callback::from(move |files: Option<web_sys::FileList>| {
        if let Some(origin) = files.as_ref().and_then(Origin::of_files) {
            opener.emit((origin, is_first));
        }
    });
    let drag = |over: bool| {
        let dragging = dragging.setter();
        move |event: &DragEvent| {
            event.prevent_default();
            dragging.set(over && event.data_transfer().is_some_and(|data| data.types().includes(&"Files".into(), 0)));
        }
    };
    let (over, leave, dropped, taker) = (drag(true), drag(false), drag(false), take.clone());
    let supplier = state.open.is_some().then(|| supply.clone());
    use_window_event("dragover", Callback::from(move |event| over(&event)));
    use_window_event(
        "dragleave",
        Callback::from(move |event: DragEvent| {
            if event.related_target().is_none() {
                leave(&event);
            }
        }),
    );
    use_window_event(
        "drop",
        Callback::from(move |event: DragEvent| {
            dropped(&event);
            match supplier.as_ref().zip(event.data_transfer().as_ref().and_then(Supply::of_drop)) {
                Some((supplier, source)) => supplier.emit(source),
                None => taker.emit(event.data_transfer().and_then(|data| data.files())),
            }
        }),
    );
    let onchange = Callback::from(move |event: Event| {
        let input: HtmlInputElement = event.target_unchecked_into();
        take.emit(input.files());
        // So that choosing the same file again, after a new recording, is a change too.
        input.set_value("");
    });
    let chooser = html! { <input id="file" class="unseen" type="file" multiple=true tabindex="-1" aria-label="Profile file" {onchange} /> };

    let failure = state.failure.as_ref().map(|failure| {
        let restart = state.open.clone().filter(|_| failure.can_restart).map(|(_, profile)| {
            let onclick =
                open.reform(move |_| (Origin::File { name: profile.name.clone(), file: profile.file.clone() }, false));
            html! { <button {onclick}>{"Reopen the profile"}</button> }
        });
        let dispatcher = state.dispatcher();
        html! {
            <div class="failure" role="alert">
                <p>{&failure.message}</p>
                {restart}
                <button aria-label="Dismiss" onclick={move |_| dispatcher.dispatch(Change::Dismissed)}>{"×"}</button>
            </div>
        }
    });
    let supplied = state.supplied.as_ref().zip(state.open.clone()).map(|((message, added), (_, profile))| {
        let (dispatcher, is_comparison) = (state.dispatcher(), profile.overview.meta.sides.is_some());
        let save = move |_| {
            wasm_bindgen_futures::spawn_local(save_bundle(profile.clone()));
        };
        html! {
            <div class="failure supplied" role="status">
                <p>{message}</p>
                if *added && state.loading.is_none() {
                    <button class="primary" onclick={save}>{if is_comparison { "Save the comparison" } else { "Save the completed bundle" }}</button>
                }
                <button aria-label="Dismiss" onclick={move |_| dispatcher.dispatch(Change::Dismissed)}>{"×"}</button>
            </div>
        }
    });
    let progress = state.loading.as_ref().map(|(_, name, share)| {
        html! {
            <div class="loading" role="status">
                <p>{format!("Opening {name}…")}</p>
                <progress aria-label="Opening" max="1" value={share.map(|share| share.to_string())} />
            </div>
        }
    });
    let history = loading::parameter("history")
        .map(|url| html! { <super::history::History {url} onopen={open.reform(|origin| (origin, false))} /> });
    let content = match state.open.clone() {
        Some((attempt, profile)) => {
            html! { <Workspace key={attempt} profile={super::workspace::Opened(profile)} {preferences} {supply} /> }
        }
        None if crate::assets::held_profile().is_some() && state.failure.is_none() => html! {},
        None => html! { <Welcome /> },
    };
    html! {
        <div class={classes!("app", dragging.then_some("dragging"))}>
            <div class="notices">{chooser}{failure.unwrap_or_default()}{supplied.unwrap_or_default()}{progress.unwrap_or_default()}</div>
            {history}
            {content}
        </div>
    }
}
