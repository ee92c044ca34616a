//! The sub-second heat map: each column is one period, read upwards, so that work that repeats lines up.

use super::preview::placement;
use super::{choice, tabs::ruler};
use crate::browser;
use crate::canvas::Surface;
use crate::canvas::palette::Palette;
use crate::state::{Anchor, use_page, use_query, use_size};
use emberline_shared::query::{HEAT_ROWS, Heat, HeatQuery};
use emberline_shared::text::units;
use web_sys::Element;
use yew::prelude::*;

const PERIODS_NS: [u64; 3] = [1_000_000_000, 500_000_000, 100_000_000];
/// Under this, a period of a second gives too few columns to show a rhythm.
const SHORT_RECORDING_NS: u64 = 4_000_000_000;

#[component]
pub fn HeatMap() -> Html {
    let (page, frame, canvas) = (use_page(), use_node_ref(), use_node_ref());
    let usual_period = if page.profile.overview.span_ns < Some(SHORT_RECORDING_NS) { 2 } else { 0 };
    let period = PERIODS_NS.iter().position(|&known| Some(known) == page.extras.period_ns).unwrap_or(usual_period);
    use_effect_with((), |()| browser::offer_focus_to_stage());
    let (hover, pressed) = (use_state_eq(|| None::<(usize, Anchor)>), use_state_eq(|| None::<usize>));
    let (size, view) = (use_size(&frame), &page.view);
    let heat = use_query(
        &page,
        Some(HeatQuery { filter: view.filter.clone(), search: view.search.clone(), period_ns: PERIODS_NS[period] }),
    );
    let dragged = pressed
        .zip(*hover)
        .zip(heat.as_ref())
        .map(|((from, (to, _)), heat)| (heat.range_of(from.min(to)).0, heat.range_of(from.max(to)).1));
    let (profile, target) = (page.profile.clone(), canvas.clone());
    use_effect_with(
        (
            heat.clone(),
            size,
            *page.preferences.dark,
            dragged.or(view.filter.samples.range_ns),
            hover.map(|(cell, _)| cell),
        ),
        move |(heat, size, dark, range, cursor)| {
            let palette = Palette::of(*dark);
            if let (Some(heat), Some(surface)) = (heat, Surface::prepare(&target, *size, palette.ground)) {
                draw(&surface, palette, heat, *range, *cursor);
                profile.mark_painted();
            }
        },
    );

    let columns = heat.as_ref().map_or(0, |heat| heat.cells.len() / HEAT_ROWS).max(1);
    let cell_at = move |event: &PointerEvent| {
        let bounds = event.target_unchecked_into::<Element>().get_bounding_client_rect();
        let (x, y) = (f64::from(event.client_x()), f64::from(event.client_y()));
        let column = (((x - bounds.left()) / bounds.width() * columns as f64) as usize).min(columns - 1);
        let row = (((bounds.bottom() - y) / bounds.height() * HEAT_ROWS as f64) as usize).min(HEAT_ROWS - 1);
        (column * HEAT_ROWS + row, Anchor { x, top: y - 12.0, bottom: y + 12.0 })
    };
    let (hovering, pressing) = (hover.setter(), pressed.setter());
    let onpointerdown = move |event: PointerEvent| {
        hovering.set(Some(cell_at(&event)));
        pressing.set(Some(cell_at(&event).0));
        let _ = event.target_unchecked_into::<Element>().set_pointer_capture(event.pointer_id());
    };
    let (hovering, leaving, pressing, store) = (hover.setter(), hover.setter(), pressed.setter(), page.store.clone());
    let onpointerup = move |_| {
        pressing.set(None);
        dragged.inspect(|&range| store.edit(&|view| view.filter.samples.range_ns = Some(range)));
    };
    let onkeydown = {
        let cursor = Cursor { hover: hover.clone(), pressed: pressed.clone(), columns };
        let store = page.store.clone();
        let heat = heat.clone();
        move |event: KeyboardEvent| {
            if let Some(heat) = &heat
                && let Some(range) = cursor.press(&event, heat)
            {
                store.edit(&|view| view.filter.samples.range_ns = Some(range));
            }
        }
    };
    let blurring = hover.setter();
    let card = hover.zip(heat.as_ref()).and_then(|((cell, anchor), heat)| {
        let (weight, (start, end)) = (heat.cells.get(cell)?, heat.range_of(cell));
        let text = format!("{:.3} s to {:.3} s: {}", start as f64 / 1e9, end as f64 / 1e9, units::amount(*weight, &heat.unit));
        Some(html! { <div role="tooltip" class="card" ~style={placement(anchor, 250.0, 40.0)}><header>{text}</header></div> })
    });
    let periods = PERIODS_NS.map(|period| format!("{} a column", units::duration(period as f64))).into();
    let store = page.store.clone();
    let choose =
        Callback::from(move |index: usize| store.edit_all(&|_, extras| extras.period_ns = Some(PERIODS_NS[index])));
    html! {
        <>
            <div class="stage-bar">
                {choice("period", "Period", periods, period, choose)}
                <span class="quiet">{"Time runs up each column, so repeated work forms stripes. Drag to pick a range; search to narrow."}</span>
            </div>
            {heat.as_ref().map(|heat| ruler([0.0, (columns as u64 * heat.periods_a_column * heat.period_ns) as f64])).unwrap_or_default()}
            <div ref={frame} class="heat-map">
                <canvas ref={canvas} role="application" tabindex="0" aria-label="Heat map of the work within each period"
                    aria-description="The arrow keys walk the cells, Shift extends, and Enter picks the range."
                    {onpointerdown} {onpointerup} {onkeydown} onblur={move |_| blurring.set(None)}
                    onpointermove={move |event| hovering.set(Some(cell_at(&event)))} onpointerleave={move |_| leaving.set(None)} />
            </div>
            {card.unwrap_or_default()}
        </>
    }
}

/// The keyboard's way to do what the pointer does.
struct Cursor {
    hover: UseStateHandle<Option<(usize, Anchor)>>,
    pressed: UseStateHandle<Option<usize>>,
    columns: usize,
}

impl Cursor {
    /// Gives the range that the key has picked, if it is Enter.
    fn press(&self, event: &KeyboardEvent, heat: &Heat) -> Option<(u64, u64)> {
        let present = self.hover.map(|(cell, _)| cell);
        let step = match event.key().as_str() {
            _ if browser::is_taken(event) => return None,
            "ArrowUp" => 1,
            "ArrowDown" => -1,
            "ArrowRight" => HEAT_ROWS as isize,
            "ArrowLeft" => -(HEAT_ROWS as isize),
            "Enter" => {
                let to = present?;
                let from = self.pressed.unwrap_or(to);
                self.pressed.set(None);
                return Some((heat.range_of(from.min(to)).0, heat.range_of(from.max(to)).1));
            }
            _ => return None,
        };
        event.prevent_default();
        let cell = match present {
            Some(cell) => cell.checked_add_signed(step).filter(|&next| next < heat.cells.len()).unwrap_or(cell),
            None => 0,
        };
        self.pressed.set(if event.shift_key() { self.pressed.or(present) } else { None });
        let bounds = event.target_unchecked_into::<Element>().get_bounding_client_rect();
        let x = bounds.left() + bounds.width() * (cell / HEAT_ROWS) as f64 / self.columns as f64;
        let y = bounds.bottom() - bounds.height() * (cell % HEAT_ROWS) as f64 / HEAT_ROWS as f64;
        self.hover.set(Some((cell, Anchor { x, top: y - 24.0, bottom: y + 4.0 })));
        None
    }
}

fn draw(surface: &Surface, palette: &Palette, heat: &Heat, range_ns: Option<(u64, u64)>, cursor: Option<usize>) {
    let (context, columns) = (&surface.context, (heat.cells.len() / HEAT_ROWS) as f64);
    let peak = heat.cells.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let x_of = |column: usize| (column as f64 / columns * surface.width).round();
    let y_of = |row: usize| ((1.0 - row as f64 / HEAT_ROWS as f64) * surface.height).round();
    let gap = if surface.width / columns > 6.0 * surface.ratio { surface.device(1.0) } else { 0.0 };
    for (cell, weight) in heat.cells.iter().enumerate() {
        let ((column, row), (start, end)) = ((cell / HEAT_ROWS, cell % HEAT_ROWS), heat.range_of(cell));
        let chosen = range_ns.is_none_or(|(from, to)| start < to && from < end);
        context.set_fill_style_str(if chosen && *weight > 0.0 { palette.accent } else { palette.quiet });
        context.set_global_alpha(0.06 + weight / peak * if chosen { 0.94 } else { 0.4 });
        context.fill_rect(
            x_of(column),
            y_of(row + 1),
            x_of(column + 1) - x_of(column) - gap,
            y_of(row) - y_of(row + 1) - gap,
        );
    }
    if let Some(cell) = cursor {
        let column = cell / HEAT_ROWS;
        let row = cell % HEAT_ROWS;
        context.set_global_alpha(1.0);
        context.set_stroke_style_str(palette.ink);
        context.stroke_rect(x_of(column), y_of(row + 1), x_of(column + 1) - x_of(column), y_of(row) - y_of(row + 1));
    }
}
