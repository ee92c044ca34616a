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
        forget_stale_zoom(&before, &mut view);
        self.current.replace(view.into());
        self.changed.emit(());
        self.get()
    }
}

/// A zoom is a node of one tree, and a window is a share of one layout. In any other they would mislead.
fn forget_stale_zoom(before: &View, view: &mut View) {
    let is_other_tree = view.tab != before.tab || view.inverted != before.inverted;
    // A zoom that came with the change was meant for the new tree.
    if is_other_tree && view.zoom == before.zoom {
        view.zoom = None;
    }
    let is_other_layout =
        view.filter != before.filter || view.order != before.order || view.time_thread != before.time_thread;
    if is_other_tree || is_other_layout {
        view.window = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use emberline_shared::analysis::{Order, Spot};
    use emberline_shared::query::{Tab, Window};

    fn zoomed() -> View {
        View { zoom: Some(Spot::at(7.into())), window: Some(Window { start: 0.25, end: 0.5 }), ..View::default() }
    }

    fn after(change: fn(&mut View)) -> View {
        let mut view = zoomed();
        change(&mut view);
        forget_stale_zoom(&zoomed(), &mut view);
        view
    }

    #[test]
    fn another_tree_is_shown_whole() {
        assert_eq!(after(|view| view.inverted = true), View { inverted: true, ..View::default() });
        assert_eq!(after(|view| view.tab = Tab::Time), View { tab: Tab::Time, ..View::default() });
    }

    #[test]
    fn a_zoom_that_comes_with_another_tree_is_kept() {
        let view = after(|view| {
            view.inverted = true;
            view.zoom = Some(Spot::at(9.into()));
        });
        assert_eq!(view, View { inverted: true, zoom: Some(Spot::at(9.into())), ..View::default() });
    }

    #[test]
    fn another_layout_of_the_same_tree_keeps_the_zoom_but_not_the_window() {
        for view in [
            after(|view| view.order = Order::Heaviest),
            after(|view| view.filter.samples.range_ns = Some((0, 1000))),
            after(|view| view.time_thread = Some(1.into())),
        ] {
            assert_eq!(view.zoom, zoomed().zoom);
            assert_eq!(view.window, None);
        }
    }

    #[test]
    fn what_moves_no_box_sideways_keeps_both() {
        assert_eq!(after(|view| view.search = "parse".into()), View { search: "parse".into(), ..zoomed() });
        assert_eq!(after(|view| view.root_below = true), View { root_below: true, ..zoomed() });
    }
}
