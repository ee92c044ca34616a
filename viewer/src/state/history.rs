//! Keeps the view and the URL's fragment equal, so that Back undoes and a link restores.

use emberline_shared::query::View;
use gloo::timers::callback::Timeout;
use gloo::utils::{history, window};
use std::cell::RefCell;
use std::rc::Rc;
use wasm_bindgen::JsValue;
use yew::Callback;

/// A pause this long ends a gesture, and so an undo step.
const GESTURE_PAUSE_MS: u32 = 300;

pub struct ViewStore {
    current: RefCell<Rc<View>>,
    changed: Callback<()>,
    gesture: RefCell<Option<Timeout>>,
}

fn fragment() -> String {
    window().location().hash().unwrap_or_default().trim_start_matches('#').into()
}

fn push(view: &View) {
    let (location, wanted) = (window().location(), view.to_fragment());
    if wanted != fragment() {
        let url = location.pathname().unwrap_or_default() + &location.search().unwrap_or_default();
        let url = if wanted.is_empty() { url } else { format!("{url}#{wanted}") };
        let _ = history().push_state_with_url(&JsValue::NULL, "", Some(&url));
    }
}

impl ViewStore {
    pub fn new(changed: Callback<()>) -> Self {
        Self { current: RefCell::new(View::from_fragment(&fragment()).into()), changed, gesture: RefCell::default() }
    }

    pub fn get(&self) -> Rc<View> {
        self.current.borrow().clone()
    }

    pub fn follow_url(&self) {
        self.gesture.take();
        self.current.replace(View::from_fragment(&fragment()).into());
        self.changed.emit(());
    }

    /// Changes the view as one undo step.
    pub fn edit(&self, change: &dyn Fn(&mut View)) {
        if self.gesture.take().is_some() {
            push(&self.get());
        }
        push(&self.apply(change));
    }

    /// Changes the view as a part of a gesture, such as a drag or typing.
    pub fn adjust(&self, change: &dyn Fn(&mut View)) {
        let view = self.apply(change);
        self.gesture.replace(Some(Timeout::new(GESTURE_PAUSE_MS, move || push(&view))));
    }

    fn apply(&self, change: &dyn Fn(&mut View)) -> Rc<View> {
        let before = self.get();
        let mut view = View::clone(&before);
        change(&mut view);
        // A window is a share of one layout, and a zoom a node of one tree: in another they mislead.
        let other_tree = (view.tab, view.inverted) != (before.tab, before.inverted);
        if other_tree && view.zoom == before.zoom {
            view.zoom = None;
        }
        if other_tree
            || (&view.filter, view.order, view.time_thread) != (&before.filter, before.order, before.time_thread)
        {
            view.window = None;
        }
        self.current.replace(view.into());
        self.changed.emit(());
        self.get()
    }
}
