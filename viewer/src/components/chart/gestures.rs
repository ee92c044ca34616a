//! What pointer, wheel, fingers and keys do to a chart.

use super::ChartView;
use crate::browser;
use crate::canvas::chart::ROW_PX;
use crate::state::{Anchor, Pointed, select};
use emberline_shared::analysis::Order;
use emberline_shared::query::{ChartBox, ChartKind, Place, Step, StepQuery, Target, Window};
use gloo::events::{EventListener, EventListenerOptions};
use wasm_bindgen::JsCast;
use web_sys::Element;
use yew::prelude::*;

/// A press that moves less than this is a click.
const CLICK_SLACK_PX: f64 = 4.0;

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
    Enter,
}

impl Gesture {
    /// A plain wheel scrolls, as anywhere. A pinch on a touchpad comes as a wheel with Ctrl.
    pub fn of_wheel(event: &WheelEvent) -> Option<Self> {
        let scale = if event.delta_mode() == WheelEvent::DOM_DELTA_PIXEL { 1.0 } else { ROW_PX };
        let (x, y) = (event.delta_x() * scale, event.delta_y() * scale);
        let gesture = if event.ctrl_key() || event.meta_key() {
            Self::Zoom {
                factor: js_sys::Math::exp(y.clamp(-40.0, 40.0) / 100.0),
                client_x: Some(event.client_x().into()),
            }
        } else {
            (x.abs() > y.abs()).then_some(Self::Pan { px: x })?
        };
        event.prevent_default();
        Some(gesture)
    }

    fn of_key(event: &KeyboardEvent, root_below: bool) -> Option<Self> {
        let [up, down] = if root_below { [Step::Child, Step::Parent] } else { [Step::Parent, Step::Child] };
        Some(match (event.key().as_str(), event.shift_key()) {
            _ if browser::is_taken(event) => return None,
            ("ArrowLeft", true) => Self::Pan { px: -100.0 },
            ("ArrowRight", true) => Self::Pan { px: 100.0 },
            ("ArrowLeft", _) => Self::Walk(Step::Previous),
            ("ArrowRight", _) => Self::Walk(Step::Next),
            ("ArrowUp", _) => Self::Walk(up),
            ("ArrowDown", _) => Self::Walk(down),
            ("+" | "=", _) => Self::Zoom { factor: 0.6, client_x: None },
            ("-", _) => Self::Zoom { factor: 1.0 / 0.6, client_x: None },
            ("Enter", _) => Self::Enter,
            _ => return None,
        })
    }
}

#[derive(Default)]
pub struct Pointers {
    /// The id and last position of each that is down.
    down: Vec<(i32, f64, f64)>,
    travelled_px: f64,
    _listeners: Vec<EventListener>,
}

impl Pointers {
    /// These must cancel their events at once, which a message to the component is too late for.
    pub fn listen(&mut self, canvas: &Element, send: Callback<Gesture>) {
        let (options, element, send_menu) =
            (EventListenerOptions::enable_prevent_default(), canvas.clone(), send.clone());
        let keys = EventListener::new_with_options(canvas, "keydown", options, move |event| {
            let root_below = matches!(element.closest(".root-below"), Ok(Some(_)));
            if let Some(gesture) = Gesture::of_key(event.unchecked_ref(), root_below) {
                event.prevent_default();
                send.emit(gesture);
            }
        });
        let menu = EventListener::new_with_options(canvas, "contextmenu", options, move |event| {
            event.prevent_default();
            send_menu.emit(Gesture::Menu(event.clone().unchecked_into()));
        });
        self._listeners = vec![keys, menu];
    }
}

fn position(event: &MouseEvent) -> (f64, f64) {
    (event.client_x().into(), event.client_y().into())
}

impl ChartView {
    /// Says whether the component's HTML must be rendered again, which no gesture needs by itself.
    pub(super) fn handle(&mut self, context: &Context<Self>, gesture: Gesture) -> bool {
        let page = &context.props().page;
        match gesture {
            Gesture::Down(event) if event.button() == 0 => {
                let (x, y) = position(&event);
                self.pointers.travelled_px = if self.pointers.down.is_empty() { 0.0 } else { CLICK_SLACK_PX };
                self.pointers.down.push((event.pointer_id(), x, y));
                self.canvas.cast::<Element>().map(|canvas| canvas.set_pointer_capture(event.pointer_id()));
            }
            Gesture::Down(_) => {}
            Gesture::Move(event) if self.pointers.down.is_empty() => self.hover(context, Some(&event)),
            Gesture::Move(event) => self.drag(context, &event),
            Gesture::Up(event) => {
                let was_down = self.pointers.down.extract_if(.., |down| down.0 == event.pointer_id()).count() > 0;
                if let Some(found) =
                    self.box_under(&event).filter(|_| was_down && self.pointers.travelled_px < CLICK_SLACK_PX)
                {
                    self.hover(context, None);
                    self.activate(context, found);
                }
            }
            Gesture::Leave(event) => {
                self.pointers.down.retain(|down| down.0 != event.pointer_id());
                self.hover(context, None);
            }
            Gesture::Menu(event) => {
                self.pointers.down.clear();
                let pointed = self.box_under(&event).and_then(|found| self.pointed(context, found, position(&event).0));
                self.hover(context, None);
                page.channels.menu.send(pointed);
            }
            Gesture::Zoom { factor, client_x } => {
                let x = client_x.map_or(self.viewport.width / 2.0, |x| x - self.corner().0);
                self.slide(context, x, x, factor);
            }
            Gesture::Pan { px } => self.slide(context, px, 0.0, 1.0),
            Gesture::Walk(step) => self.walk(context, step),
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

    fn corner(&self) -> (f64, f64) {
        let bounds = self.canvas.cast::<Element>().map(|canvas| canvas.get_bounding_client_rect());
        bounds.map_or((0.0, 0.0), |bounds| (bounds.left(), bounds.top()))
    }

    fn box_under(&self, event: &MouseEvent) -> Option<ChartBox> {
        let ((x, y), (left, top)) = (position(event), self.corner());
        self.viewport.box_at(self.chart.as_ref()?, x - left, y - top).copied()
    }

    fn pointed(&self, context: &Context<Self>, found: ChartBox, x: f64) -> Option<Pointed> {
        let top = self.corner().1 + self.viewport.top_of(found.place.row);
        let target = Target { spot: found.spot?, tree: Some(Self::tree_kind(context.props())) };
        let remark = self.chart.as_ref()?.describe_time(found.place);
        Some(Pointed { target, anchor: Anchor { x, top, bottom: top + ROW_PX }, remark })
    }

    pub(super) fn hover(&mut self, context: &Context<Self>, event: Option<&PointerEvent>) {
        let page = &context.props().page;
        let found = event.and_then(|event| Some((self.box_under(event)?, position(event).0)));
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
                select(view, Target { spot, tree: Some(Self::tree_kind(props)) });
            }
            let is_sliver = found.spot.is_none() && found.label.is_none();
            match props.kind {
                _ if !props.zoomable => {}
                ChartKind::Tree(..) if !is_sliver => (view.zoom, view.window) = (found.spot, None),
                _ => view.window = Some(found.place.span),
            }
        });
    }

    fn drag(&mut self, context: &Context<Self>, event: &PointerEvent) {
        let Some(index) = self.pointers.down.iter().position(|down| down.0 == event.pointer_id()) else { return };
        let (x, y) = position(event);
        let (_, last_x, last_y) = std::mem::replace(&mut self.pointers.down[index], (event.pointer_id(), x, y));
        self.pointers.travelled_px += (x - last_x).abs() + (y - last_y).abs();
        if self.pointers.travelled_px < CLICK_SLACK_PX {
            return;
        }
        // A second finger stays where it is, and the chart stretches between the two.
        let other = self.pointers.down.iter().find(|down| down.0 != event.pointer_id());
        let factor = other.map_or(1.0, |other| (last_x - other.1).abs().max(20.0) / (x - other.1).abs().max(20.0));
        let left = self.corner().0;
        self.slide(context, last_x - left, x - left, factor);
        if let Some(scroller) = self.scroller.cast::<Element>().filter(|_| event.pointer_type() == "mouse") {
            scroller.set_scroll_top(scroller.scroll_top() - (y - last_y) as i32);
        }
    }

    /// Moves what is at `from_x` to `to_x`, and multiplies the window's width.
    fn slide(&mut self, context: &Context<Self>, from_x: f64, to_x: f64, factor: f64) {
        let width = (self.viewport.window.width() * factor).clamp(Window::NARROWEST, 1.0);
        let window = Window::fitted(self.viewport.share_at(from_x) - width * to_x / self.viewport.width, width);
        if context.props().zoomable && window != self.viewport.window {
            self.hover(context, None);
            (self.viewport.window, self.goal, self.glide) = (window, window, None);
            context
                .props()
                .page
                .store
                .adjust(&|view| (view.zoom, view.window) = (None, (window != Window::WHOLE).then_some(window)));
        }
    }

    fn walk(&self, context: &Context<Self>, step: Step) {
        let (page, kind) = (context.props().page.clone(), Self::tree_kind(context.props()));
        let order = match context.props().kind {
            ChartKind::Tree(_, order) => order,
            ChartKind::Time(_) => Order::Heaviest,
        };
        let query = StepQuery { filter: page.view.filter.clone(), kind, order, from: page.view.selection, step };
        wasm_bindgen_futures::spawn_local(async move {
            if let Some(Some(spot)) = page.profile.engine.ask(query).await {
                page.store.adjust(&|view| select(view, Target { spot, tree: Some(kind) }));
            }
        });
    }
}
