//! What pointer, wheel, fingers and keys do to a chart.

use super::pointers::Point;
use super::{ChartView, power};
use crate::browser;
use crate::canvas::viewport::ROW_PX;
use crate::state::{Anchor, Pointed};
use emberline_shared::analysis::Order;
use emberline_shared::query::{ChartBox, ChartKind, Place, Step, StepQuery, Target, View, Window};
use gloo::events::{EventListener, EventListenerOptions};
use wasm_bindgen::JsCast;
use web_sys::Element;
use yew::prelude::*;

/// One notch of a mouse wheel is worth many events of a touchpad, and would zoom too far if all of it counted.
const MOST_ZOOM_PX: f64 = 40.0;

#[cfg_attr(test, derive(Debug, PartialEq))]
pub enum Gesture {
    Down(PointerEvent),
    Move(PointerEvent),
    Up(PointerEvent),
    Leave(PointerEvent),
    Menu(MouseEvent),
    /// Multiplies the window's width around a point of the screen, or around its middle.
    Zoom {
        factor: f64,
        client_x: Option<f64>,
    },
    Pan {
        px: f64,
    },
    Walk(Step),
    /// Takes as many steps as there are rows in view.
    Leap(Step),
    Enter,
}

/// What a wheel event says.
struct Wheel {
    right_px: f64,
    down_px: f64,
    client_x: f64,
    /// Whether Ctrl or Cmd is held. A pinch on a touchpad also comes as a wheel with Ctrl.
    zooms: bool,
}

impl Wheel {
    fn of(event: &WheelEvent) -> Self {
        let unit_px = if event.delta_mode() == WheelEvent::DOM_DELTA_PIXEL { 1.0 } else { ROW_PX };
        Self {
            right_px: event.delta_x() * unit_px,
            down_px: event.delta_y() * unit_px,
            client_x: event.client_x().into(),
            zooms: event.ctrl_key() || event.meta_key(),
        }
    }
}

impl Gesture {
    /// `None` for a plain turn of the wheel, which scrolls as it does anywhere.
    fn of_wheel(wheel: Wheel) -> Option<Self> {
        if wheel.zooms {
            let factor = power(std::f64::consts::E, wheel.down_px.clamp(-MOST_ZOOM_PX, MOST_ZOOM_PX) / 100.0);
            return Some(Self::Zoom { factor, client_x: Some(wheel.client_x) });
        }
        if wheel.right_px.abs() > wheel.down_px.abs() {
            return Some(Self::Pan { px: wheel.right_px });
        }
        None
    }

    fn of_key(key: Key, root_below: bool) -> Option<Self> {
        Some(match key.name {
            "ArrowLeft" if key.with_shift => Self::Pan { px: -100.0 },
            "ArrowRight" if key.with_shift => Self::Pan { px: 100.0 },
            "ArrowLeft" => Self::Walk(Step::Previous),
            "ArrowRight" => Self::Walk(Step::Next),
            "ArrowUp" => Self::Walk(if root_below { Step::Child } else { Step::Parent }),
            "ArrowDown" => Self::Walk(if root_below { Step::Parent } else { Step::Child }),
            "PageUp" => Self::Leap(if root_below { Step::Child } else { Step::Parent }),
            "PageDown" => Self::Leap(if root_below { Step::Parent } else { Step::Child }),
            "+" | "=" => Self::Zoom { factor: 0.6, client_x: None },
            "-" => Self::Zoom { factor: 1.0 / 0.6, client_x: None },
            "Enter" => Self::Enter,
            _ => return None,
        })
    }
}

struct Key<'a> {
    name: &'a str,
    with_shift: bool,
}

/// Listens for the events that must be cancelled at once, which a message to the component is too late for.
pub fn listen(canvas: &Element, send: &Callback<Gesture>) -> Vec<EventListener> {
    let on = |name: &'static str, read: fn(&Event) -> Option<Gesture>| {
        let send = send.clone();
        EventListener::new_with_options(canvas, name, EventListenerOptions::enable_prevent_default(), move |event| {
            if let Some(gesture) = read(event) {
                event.prevent_default();
                send.emit(gesture);
            }
        })
    };
    vec![
        on("wheel", |event| Gesture::of_wheel(Wheel::of(event.unchecked_ref()))),
        on("keydown", |event| read_key(event.unchecked_ref())),
        on("contextmenu", |event| Some(Gesture::Menu(event.clone().unchecked_into()))),
    ]
}

fn read_key(event: &KeyboardEvent) -> Option<Gesture> {
    if browser::is_taken(event) {
        return None;
    }
    let root_below = browser::is_within(event, ".root-below");
    Gesture::of_key(Key { name: &event.key(), with_shift: event.shift_key() }, root_below)
}

fn position(event: &MouseEvent) -> Point {
    Point { x: event.client_x().into(), y: event.client_y().into() }
}

/// Makes a box fill the chart's width.
fn zoom_to(view: &mut View, kind: ChartKind, found: ChartBox) {
    let is_sliver = found.spot.is_none() && found.label.is_none();
    if matches!(kind, ChartKind::Tree(..)) && !is_sliver {
        // A node is named by its stack, so the zoom outlives a change of filter. The root has none, and zooms out.
        view.zoom = found.spot;
        view.window = None;
    } else {
        view.window = Some(found.place.span);
    }
}

impl ChartView {
    /// Says whether the component's HTML must be rendered again, which no gesture needs by itself.
    pub(super) fn handle(&mut self, context: &Context<Self>, gesture: Gesture) -> bool {
        let page = &context.props().page;
        match gesture {
            Gesture::Down(event) if event.button() == 0 => {
                self.pointers.press(event.pointer_id(), position(&event));
                self.canvas.cast::<Element>().map(|canvas| canvas.set_pointer_capture(event.pointer_id()));
            }
            Gesture::Down(_) => {}
            Gesture::Move(event) if self.pointers.any_down() => self.drag(context, &event),
            Gesture::Move(event) => self.hover(context, Some(&event)),
            Gesture::Up(event) => {
                let is_click = self.pointers.release(event.pointer_id());
                if is_click && let Some(found) = self.box_under(&event) {
                    self.hover(context, None);
                    self.activate(context, found);
                }
            }
            Gesture::Leave(event) => {
                self.pointers.cancel(event.pointer_id());
                self.hover(context, None);
            }
            Gesture::Menu(event) => {
                self.pointers.cancel_all();
                let pointed = self.box_under(&event).and_then(|found| self.pointed(context, found, position(&event).x));
                self.hover(context, None);
                page.channels.menu.send(pointed);
            }
            Gesture::Zoom { factor, client_x } => {
                let x = client_x.map_or(self.viewport.width / 2.0, |x| x - self.corner().x);
                self.slide(context, x, x, factor);
            }
            Gesture::Pan { px } => self.slide(context, px, 0.0, 1.0),
            Gesture::Walk(step) => self.walk(context, step, 1),
            Gesture::Leap(step) => self.walk(context, step, (self.viewport.height / ROW_PX).max(1.0) as u32),
            Gesture::Enter => {
                let selected = self
                    .chart
                    .as_ref()
                    .and_then(|chart| chart.boxes.iter().find(|found| Some(found.place) == chart.selected));
                selected.inspect(|&&found| self.activate(context, found));
            }
        }
        false
    }

    /// The top left corner of the canvas.
    fn corner(&self) -> Point {
        let Some(canvas) = self.canvas.cast::<Element>() else { return Point { x: 0.0, y: 0.0 } };
        let bounds = canvas.get_bounding_client_rect();
        Point { x: bounds.left(), y: bounds.top() }
    }

    fn box_under(&self, event: &MouseEvent) -> Option<ChartBox> {
        let point = position(event);
        let corner = self.corner();
        self.viewport.box_at(self.chart.as_ref()?, point.x - corner.x, point.y - corner.y).copied()
    }

    fn pointed(&self, context: &Context<Self>, found: ChartBox, x: f64) -> Option<Pointed> {
        let top = self.corner().y + self.viewport.top_of(found.place.row);
        let target = Target { spot: found.spot?, tree: Some(Self::tree_kind(context.props())) };
        let remark = self.chart.as_ref()?.describe_time(found.place);
        Some(Pointed { target, anchor: Anchor { x, top, bottom: top + ROW_PX }, remark })
    }

    pub(super) fn hover(&mut self, context: &Context<Self>, event: Option<&PointerEvent>) {
        let page = &context.props().page;
        let found = event.and_then(|event| Some((self.box_under(event)?, position(event).x)));
        let place: Option<Place> = found.map(|(found, _)| found.place);
        if std::mem::replace(&mut self.hovered, place) != place {
            page.channels.preview.send(found.and_then(|(found, x)| self.pointed(context, found, x)));
            self.draw(page);
        }
    }

    fn activate(&self, context: &Context<Self>, found: ChartBox) {
        let props = context.props();
        props.page.store.edit(&|view| {
            if let Some(spot) = found.spot {
                view.select(Target { spot, tree: Some(Self::tree_kind(props)) });
            }
            if props.zoomable {
                zoom_to(view, props.kind, found);
            }
        });
    }

    fn drag(&mut self, context: &Context<Self>, event: &PointerEvent) {
        let Some(drag) = self.pointers.move_to(event.pointer_id(), position(event)) else { return };
        let left = self.corner().x;
        self.slide(context, drag.from.x - left, drag.to.x - left, drag.factor);
        // The browser scrolls for a finger by itself, but not for a mouse.
        if event.pointer_type() == "mouse"
            && let Some(scroller) = self.scroller.cast::<Element>()
        {
            scroller.set_scroll_top(scroller.scroll_top() - (drag.to.y - drag.from.y) as i32);
        }
    }

    /// Moves what is at `from_x` to `to_x`, and multiplies the window's width.
    fn slide(&mut self, context: &Context<Self>, from_x: f64, to_x: f64, factor: f64) {
        let window = self.viewport.slid(from_x, to_x, factor);
        if !context.props().zoomable || window == self.viewport.window {
            return;
        }
        self.hover(context, None);
        self.viewport.window = window;
        self.goal = window;
        self.glide = None;
        context.props().page.store.adjust(&|view| {
            view.zoom = None;
            view.window = (window != Window::WHOLE).then_some(window);
        });
    }

    fn walk(&self, context: &Context<Self>, step: Step, times: u32) {
        let (page, kind) = (context.props().page.clone(), Self::tree_kind(context.props()));
        let order = match context.props().kind {
            ChartKind::Tree(_, order) => order,
            ChartKind::Time(_) => Order::Heaviest,
        };
        let start = page.view.selection;
        let mut query = StepQuery { filter: page.counted(), kind, order, from: start, step };
        wasm_bindgen_futures::spawn_local(async move {
            for _ in 0..times {
                let Some(Some(spot)) = page.profile.engine.ask(query.clone()).await else { break };
                query.from = Some(Target { spot, tree: Some(kind) });
            }
            if let Some(target) = query.from.filter(|_| query.from != start) {
                page.store.adjust(&|view| view.select(target));
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use emberline_shared::analysis::{Kind, Spot, TreeKind};

    fn turn(right_px: f64, down_px: f64) -> Wheel {
        Wheel { right_px, down_px, client_x: 300.0, zooms: false }
    }

    fn key(name: &str) -> Key<'_> {
        Key { name, with_shift: false }
    }

    #[track_caller]
    fn zoom_factor(gesture: Option<Gesture>) -> f64 {
        match gesture {
            Some(Gesture::Zoom { factor, .. }) => factor,
            other => panic!("{other:?} is no zoom"),
        }
    }

    #[test]
    fn a_plain_wheel_pans_sideways_and_leaves_the_rest_to_the_browser() {
        assert_eq!(Gesture::of_wheel(turn(-30.0, 10.0)), Some(Gesture::Pan { px: -30.0 }));
        assert_eq!(Gesture::of_wheel(turn(10.0, -30.0)), None);
        assert_eq!(Gesture::of_wheel(turn(0.0, 0.0)), None);
    }

    #[test]
    fn a_wheel_with_ctrl_zooms_around_the_pointer_by_at_most_a_half() {
        let zoom = |down_px| Gesture::of_wheel(Wheel { zooms: true, ..turn(0.0, down_px) });
        assert_eq!(zoom(0.0), Some(Gesture::Zoom { factor: 1.0, client_x: Some(300.0) }));
        let percents = [-1000.0, -10.0, 10.0, 1000.0].map(|down_px| (100.0 * zoom_factor(zoom(down_px))).round());
        assert_eq!(percents, [67.0, 90.0, 111.0, 149.0]);
    }

    #[test]
    fn up_and_down_follow_the_screen_whichever_way_up_the_chart_is() {
        assert_eq!(Gesture::of_key(key("ArrowUp"), false), Some(Gesture::Walk(Step::Parent)));
        assert_eq!(Gesture::of_key(key("ArrowDown"), false), Some(Gesture::Walk(Step::Child)));
        assert_eq!(Gesture::of_key(key("ArrowUp"), true), Some(Gesture::Walk(Step::Child)));
        assert_eq!(Gesture::of_key(key("ArrowDown"), true), Some(Gesture::Walk(Step::Parent)));
    }

    #[test]
    fn shift_turns_a_step_into_a_pan_and_tab_is_left_alone() {
        assert_eq!(Gesture::of_key(key("ArrowLeft"), false), Some(Gesture::Walk(Step::Previous)));
        let shifted = Key { name: "ArrowLeft", with_shift: true };
        assert_eq!(Gesture::of_key(shifted, false), Some(Gesture::Pan { px: -100.0 }));
        assert_eq!(Gesture::of_key(key("Tab"), false), None);
    }

    #[test]
    fn minus_undoes_plus() {
        let closer = zoom_factor(Gesture::of_key(Key { name: "+", with_shift: true }, false));
        let further = zoom_factor(Gesture::of_key(key("-"), false));
        assert_eq!(closer, 0.6);
        assert!((closer * further - 1.0).abs() < 1e-12);
    }

    #[test]
    fn a_frame_of_a_tree_is_zoomed_to_by_its_stack_and_any_other_box_by_its_span() {
        let span = Window { start: 0.25, end: 0.5 };
        let spot = Some(Spot::at(7.into()));
        let frame = ChartBox {
            place: Place { row: 3, span },
            spot,
            label: Some(0),
            kind: Kind::Mine,
            shade: 0,
            inlined: false,
            thin: false,
            trend: None,
            matched: false,
        };
        let root = ChartBox { spot: None, ..frame };
        let sliver = ChartBox { label: None, ..root };
        let tree = ChartKind::Tree(TreeKind::TopDown, Order::Heaviest);
        let zoomed = |kind, found| {
            let mut view = View { window: Some(Window { start: 0.0, end: 0.75 }), ..View::default() };
            zoom_to(&mut view, kind, found);
            view
        };
        assert_eq!(zoomed(tree, frame), View { zoom: spot, ..View::default() });
        assert_eq!(zoomed(tree, root), View::default());
        assert_eq!(zoomed(tree, sliver), View { window: Some(span), ..View::default() });
        assert_eq!(zoomed(ChartKind::Time(0.into()), frame), View { window: Some(span), ..View::default() });
    }
}
