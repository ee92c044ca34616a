//! The whole chart in small, with the part in view marked. Dragging moves that part, or picks one.

use crate::canvas::Surface;
use crate::canvas::chart::Painter;
use crate::canvas::palette::Palette;
use crate::canvas::viewport::Viewport;
use crate::components::share_across;
use crate::state::{use_page, use_query, use_size};
use emberline_shared::query::{ChartKind, ChartQuery, Window};
use yew::prelude::*;

const MOST_ROWS: u32 = 32;
/// A press that moves no further than this picks nothing, so that a double-click can show all.
const PICK_SLACK_PX: f64 = 3.0;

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

impl Drag {
    /// `at` is the pointer's share of the way across the minimap.
    fn begin(window: Window, at: f64) -> Self {
        let is_on_lens = window != Window::WHOLE && (window.start..window.end).contains(&at);
        if is_on_lens { Self::Moving(at - window.start) } else { Self::PickingFrom(at) }
    }

    /// The new window when the pointer has come to `at`, on a minimap of this width.
    fn window_at(self, window: Window, at: f64, width_px: f64) -> Option<Window> {
        match self {
            Self::Moving(hold) => Some(Window::fitted(at - hold, window.width())),
            Self::PickingFrom(from) => {
                let width = (at - from).abs();
                (width * width_px > PICK_SLACK_PX).then(|| Window::fitted(from.min(at), width))
            }
        }
    }
}

#[component]
pub fn Minimap(&Props { kind, window }: &Props) -> Html {
    let page = use_page();
    let frame = use_node_ref();
    let canvas = use_node_ref();
    let drag = use_mut_ref(|| None::<Drag>);
    let (width, height) = use_size(&frame);
    let view = &page.view;
    let query = ChartQuery {
        filter: page.counted(),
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
        grab.replace(Some(Drag::begin(window, share_across(&grabbed, &event))));
        grabbed.cast::<web_sys::Element>().map(|frame| frame.set_pointer_capture(event.pointer_id()));
    };
    let (store, measured) = (page.store.clone(), frame.clone());
    let onpointermove = move |event: PointerEvent| {
        let Some(drag) = *drag.borrow() else { return };
        let Some(window) = drag.window_at(window, share_across(&measured, &event), width) else { return };
        store.adjust(&|view| {
            view.zoom = None;
            view.window = Some(window);
        });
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

#[cfg(test)]
mod tests {
    use super::*;

    const LENS: Window = Window { start: 0.25, end: 0.5 };

    fn dragged(window: Window, from: f64, to: f64) -> Option<Window> {
        Drag::begin(window, from).window_at(window, to, 1024.0)
    }

    #[test]
    fn the_lens_moves_with_the_pointer_as_far_as_the_ends() {
        assert_eq!(dragged(LENS, 0.375, 0.5), Some(Window { start: 0.375, end: 0.625 }));
        assert_eq!(dragged(LENS, 0.375, 0.0), Some(Window { start: 0.0, end: 0.25 }));
        assert_eq!(dragged(LENS, 0.375, 1.0), Some(Window { start: 0.75, end: 1.0 }));
    }

    #[test]
    fn a_drag_beside_the_lens_or_with_no_lens_picks_a_window_in_either_direction() {
        assert_eq!(dragged(LENS, 0.875, 0.125), Some(Window { start: 0.125, end: 0.875 }));
        assert_eq!(dragged(Window::WHOLE, 0.25, 0.5), Some(LENS));
    }

    #[test]
    fn a_pick_takes_more_than_three_pixels() {
        assert_eq!(dragged(Window::WHOLE, 0.0, 3.0 / 1024.0), None);
        assert_eq!(dragged(Window::WHOLE, 0.0, 4.0 / 1024.0), Some(Window { start: 0.0, end: 4.0 / 1024.0 }));
    }
}
