//! Keeps the view and the URL's fragment equal, so that Back undoes and a link restores.

use super::address;
use emberline_shared::profile::{Identity, MetricName};
use emberline_shared::view::{Extras, Panel, View};
use gloo::timers::callback::Timeout;
use std::cell::RefCell;
use std::rc::Rc;
use yew::Callback;

/// A pause this long ends a gesture, and so an undo step.
const GESTURE_PAUSE_MS: u32 = 300;

pub struct ViewStore {
    /// Of the profile whose views it keeps.
    identity: Identity,
    view: RefCell<Rc<View>>,
    extras: RefCell<Rc<Extras>>,
    changed: Callback<()>,
    gesture: RefCell<Option<Timeout>>,
}

/// Adds an entry to the history, unless that has moved on to another profile.
fn push(stamp: &str, fragment: &str) {
    if address::stamp().is_none_or(|present| present == stamp) {
        address::push(stamp, fragment);
    }
}

impl ViewStore {
    /// An address without a view gets one of the `opening` metric.
    pub fn new(identity: Identity, opening: Option<MetricName>, changed: Callback<()>) -> Self {
        if let Some(metric) = opening
            && address::fragment().is_empty()
        {
            let mut view = View::default();
            view.filter.samples.metric = Some(metric.to_string());
            address::replace(address::stamp().as_deref(), &view.to_fragment());
        }
        let store = Self {
            identity,
            view: RefCell::default(),
            extras: RefCell::default(),
            changed,
            gesture: RefCell::default(),
        };
        store.read_url();
        store
    }

    pub fn get(&self) -> Rc<View> {
        self.view.borrow().clone()
    }

    pub fn extras(&self) -> Rc<Extras> {
        self.extras.borrow().clone()
    }

    /// The fragment of a link to what is shown.
    pub fn fragment(&self) -> String {
        let view = self.get();
        let mut extras = Extras::clone(&self.extras());
        extras.owner = extras.name_ids(&view).then(|| self.identity.of_ids.clone());
        extras.to_fragment(&view)
    }

    pub fn follow_url(&self) {
        self.gesture.take();
        if address::stamp().is_none_or(|stamp| stamp == self.identity.of_whole) {
            self.read_url();
            self.changed.emit(());
        }
    }

    fn read_url(&self) {
        let mut fragment = address::fragment();
        let mut extras = Extras::from_fragment(&fragment);
        // A link that is pasted over the address may be to another profile.
        if extras.owner.take().is_some_and(|owner| owner != self.identity.of_ids) {
            fragment.clear();
            extras = Extras::default();
        }
        if address::stamp().is_none() {
            address::replace(Some(&self.identity.of_whole), &fragment);
        }
        self.view.replace(View::from_fragment(&fragment).into());
        self.extras.replace(extras.into());
    }

    /// Changes the view as one undo step.
    pub fn edit(&self, change: &dyn Fn(&mut View)) {
        self.edit_all(&|view, _| change(view));
    }

    pub fn edit_all(&self, change: &dyn Fn(&mut View, &mut Extras)) {
        if self.gesture.take().is_some() {
            push(&self.identity.of_whole, &self.fragment());
        }
        self.apply(change);
        push(&self.identity.of_whole, &self.fragment());
    }

    /// Changes the view as a part of a gesture, such as a drag or typing.
    pub fn adjust(&self, change: &dyn Fn(&mut View)) {
        self.adjust_all(&|view, _| change(view));
    }

    pub fn adjust_all(&self, change: &dyn Fn(&mut View, &mut Extras)) {
        self.apply(change);
        let stamp = self.identity.of_whole.clone();
        let fragment = self.fragment();
        self.gesture.replace(Some(Timeout::new(GESTURE_PAUSE_MS, move || push(&stamp, &fragment))));
    }

    fn apply(&self, change: &dyn Fn(&mut View, &mut Extras)) {
        let before = self.get();
        let mut view = View::clone(&before);
        let mut extras = Extras::clone(&self.extras());
        change(&mut view, &mut extras);
        forget_stale_zoom(&before, &mut view);
        forget_stale_rows(&before, &view, &mut extras);
        self.view.replace(view.into());
        self.extras.replace(extras.into());
        self.changed.emit(());
    }
}

/// Folds are those of one tree. Tracks are numbered by how busy they are, in one metric and under one label.
fn forget_stale_rows(before: &View, view: &View, extras: &mut Extras) {
    if view.inverted != before.inverted {
        extras.folds.clear();
    }
    // Whoever asks for a view wants to see it.
    if view.tab != before.tab || matches!(view.panel, Panel::Findings | Panel::Closed) {
        extras.is_panel_wide = false;
    }
    let (old, new) = (&before.filter.samples, &view.filter.samples);
    if old.metric != new.metric || !old.required_labels().eq(new.required_labels()) {
        extras.toggled_tracks.clear();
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
