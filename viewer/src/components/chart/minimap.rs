//! The whole chart in small, with the part in view marked. Dragging moves that part, or picks one.

use crate::canvas::Surface;
use crate::canvas::chart::{Painter, Viewport};
use crate::canvas::palette::Palette;
use crate::components::share_across;
use crate::state::{use_page, use_query, use_size};
use emberline_shared::query::{ChartKind, ChartQuery, Window};
use yew::prelude::*;

const MOST_ROWS: u32 = 32;

#[derive(PartialEq, Properties)]
pub struct Props {
    pub kind: ChartKind,
    pub window: Window,
}

#[derive(Clone, Copy)]
enum Drag {
    /// Holds the window this far from its start.
    Moving(f64),
    PickingFrom(f64),
}

#[component]
pub fn Minimap(&Props { kind, window }: &Props) -> Html {
    let (page, frame, canvas, drag) = (use_page(), use_node_ref(), use_node_ref(), use_mut_ref(|| None));
    let (width, height) = use_size(&frame);
    let view = &page.view;
    let query = ChartQuery {
        filter: view.filter.clone(),
        kind,
        shares: view.shares,
        search: view.search.clone(),
        zoom: None,
        selection: None,
        window: Window::WHOLE,
        width_px: width / 2.0,
        rows: 0..MOST_ROWS,
    };
    let chart = use_query(&page, (width > 0.0).then_some(query));
    let looks = (*page.preferences.dark, view.root_below, !view.search.is_empty());
    use_effect_with(
        (chart, canvas.clone(), width, height, looks),
        |(chart, canvas, width, height, (dark, root_below, searching))| {
            let palette = Palette::of(*dark);
            if let (Some(chart), Some(surface)) = (chart, Surface::prepare(canvas, (*width, *height), palette.ground)) {
                let row_height = height / f64::from(chart.rows.clamp(8, MOST_ROWS));
                let viewport = Viewport {
                    width: *width,
                    height: *height,
                    window: Window::WHOLE,
                    scrolled: 0.0,
                    row_height,
                    root_below: *root_below,
                };
                Painter { surface: &surface, viewport, palette, searching: *searching }.boxes(chart);
            }
        },
    );

    let (grab, grabbed, released) = (drag.clone(), frame.clone(), drag.clone());
    let onpointerdown = move |event: PointerEvent| {
        let at = share_across(&grabbed, &event);
        let inside = window != Window::WHOLE && (window.start..window.end).contains(&at);
        grab.replace(Some(if inside { Drag::Moving(at - window.start) } else { Drag::PickingFrom(at) }));
        grabbed.cast::<web_sys::Element>().map(|frame| frame.set_pointer_capture(event.pointer_id()));
    };
    let (store, measured) = (page.store.clone(), frame.clone());
    let onpointermove = move |event: PointerEvent| {
        let at = share_across(&measured, &event);
        let window = match *drag.borrow() {
            Some(Drag::Moving(hold)) => Window::fitted(at - hold, window.width()),
            Some(Drag::PickingFrom(from)) if (at - from).abs() * width > 3.0 => {
                Window::fitted(from.min(at), (at - from).abs())
            }
            _ => return,
        };
        store.adjust(&|view| (view.zoom, view.window) = (None, Some(window)));
    };
    let release = Callback::from(move |_| *released.borrow_mut() = None);
    html! {
        <div ref={frame} class="minimap" aria-hidden="true" title="Drag to zoom or pan; double-click to see all"
            {onpointerdown} {onpointermove} onpointerup={&release} onpointercancel={&release}
            ondblclick={page.on(|view| (view.zoom, view.window) = (None, None))}>
            <canvas ref={canvas} />
            if window != Window::WHOLE {
                <div class="lens" ~style={format!("left:{}%;width:{}%", window.start * 100.0, window.width() * 100.0)} />
            }
        </div>
    }
}
