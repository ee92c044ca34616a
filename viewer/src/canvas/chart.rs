//! Draws a flame graph or a flame chart, and says which box is at a point.

use super::Surface;
use super::palette::{Palette, SHADES, TRENDS};
use emberline_shared::analysis::Kind;
use emberline_shared::query::{Chart, ChartBox, Place, Window};
use std::ops::Range;
use wasm_bindgen::JsCast;
use web_sys::{CanvasPattern, CanvasRenderingContext2d, HtmlCanvasElement};

pub const ROW_PX: f64 = 20.0;
const FONT_PX: f64 = 12.0;
const PADDING_PX: f64 = 5.0;
const LEAST_LABELLED_PX: f64 = 28.0;

/// Which part of a chart is in view, in CSS pixels.
#[derive(Clone, Copy, PartialEq)]
pub struct Viewport {
    pub width: f64,
    pub height: f64,
    pub window: Window,
    /// How far the root has been scrolled out of view.
    pub scrolled: f64,
    pub row_height: f64,
    pub root_below: bool,
}

impl Viewport {
    pub fn x_of(&self, share: f64) -> f64 {
        (share - self.window.start) / self.window.width() * self.width
    }

    pub fn share_at(&self, x: f64) -> f64 {
        self.window.start + x / self.width * self.window.width()
    }

    pub fn top_of(&self, row: u32) -> f64 {
        let from_root = f64::from(row) * self.row_height - self.scrolled;
        if self.root_below { self.height - from_root - self.row_height } else { from_root }
    }

    pub fn rows(&self) -> Range<u32> {
        (self.scrolled / self.row_height) as u32..((self.scrolled + self.height) / self.row_height).ceil() as u32
    }

    pub fn box_at<'a>(&self, chart: &'a Chart, x: f64, y: f64) -> Option<&'a ChartBox> {
        let from_root = self.scrolled + if self.root_below { self.height - y } else { y };
        let (row, share) = ((from_root / self.row_height) as u32, self.share_at(x));
        chart
            .boxes
            .iter()
            .find(|found| found.place.row == row && (found.place.span.start..found.place.span.end).contains(&share))
    }
}

pub struct Painter<'a> {
    pub surface: &'a Surface,
    pub viewport: Viewport,
    pub palette: &'a Palette,
    /// Dims what does not match.
    pub searching: bool,
}

impl Painter<'_> {
    /// Left, top, width and height in device pixels, less the gap to the neighbours.
    fn rectangle(&self, place: Place) -> Option<[f64; 4]> {
        let (surface, viewport) = (self.surface, &self.viewport);
        let edge = |share| (viewport.x_of(share) * surface.ratio).round().clamp(0.0, surface.width);
        let (left, right) = (edge(place.span.start), edge(place.span.end));
        let top = viewport.top_of(place.row) * surface.ratio;
        let (top, bottom) = (top.round(), (top + viewport.row_height * surface.ratio).round());
        let gap = if viewport.row_height < ROW_PX { 0.0 } else { surface.device(1.0) };
        let width = right - left - if right - left > 3.0 * gap && right < surface.width { gap } else { 0.0 };
        (width > 0.0 && bottom > 0.0 && top < surface.height).then_some([
            left,
            top,
            width,
            (bottom - top - gap).max(1.0),
        ])
    }

    fn is_dimmed(&self, chart: &Chart, found: &ChartBox) -> bool {
        if self.searching { !found.matched } else { chart.zoomed.is_some_and(|zoomed| found.place.row < zoomed.row) }
    }

    pub fn boxes(&self, chart: &Chart) {
        let context = &self.surface.context;
        // Changing the colour costs more than filling, so each is set once.
        const PLAIN: usize = Kind::ALL.len() * SHADES;
        let mut batches = vec![Vec::new(); (PLAIN + TRENDS) * 2];
        for found in &chart.boxes {
            let kind = if found.spot.is_none() && found.label.is_some() { Kind::Standard } else { found.kind };
            let plain = kind as usize * SHADES + usize::from(found.shade) % SHADES;
            let batch = found.trend.map_or(plain, |trend| PLAIN + (trend + 3) as usize) * 2
                + usize::from(self.is_dimmed(chart, found));
            batches[batch].extend(self.rectangle(found.place));
        }
        for (batch, rectangles) in batches.iter().enumerate().filter(|(_, rectangles)| !rectangles.is_empty()) {
            context.set_fill_style_str(match batch / 2 {
                colour @ ..PLAIN => self.palette.fill(Kind::ALL[colour / SHADES], (colour % SHADES) as u8),
                colour => self.palette.trend((colour - PLAIN) as i8 - 3),
            });
            context.set_global_alpha([1.0, if self.searching { 0.2 } else { 0.35 }][batch % 2]);
            rectangles.iter().for_each(|&[left, top, width, height]| context.fill_rect(left, top, width, height));
        }
        context.set_global_alpha(1.0);
    }

    /// Hatches the frames that have too few samples to trust.
    pub fn thin_frames(&self, chart: &Chart) -> Option<()> {
        let context = &self.surface.context;
        context.set_fill_style_canvas_pattern(&self.hatching()?);
        let thin = chart.boxes.iter().filter(|found| found.thin).filter_map(|found| self.rectangle(found.place));
        for [left, top, width, height] in thin.filter(|&[_, _, width, _]| width >= 3.0 * self.surface.ratio) {
            context.fill_rect(left, top, width, height);
        }
        Some(())
    }

    fn hatching(&self) -> Option<CanvasPattern> {
        let size = self.surface.device(6.0);
        let tile: HtmlCanvasElement = gloo::utils::document().create_element("canvas").ok()?.unchecked_into();
        tile.set_width(size as u32);
        tile.set_height(size as u32);
        let context: CanvasRenderingContext2d = tile.get_context("2d").ok()??.unchecked_into();
        context.set_stroke_style_str(self.palette.ground);
        context.set_global_alpha(0.55);
        context.set_line_width(1.5 * self.surface.ratio);
        for shift in [-size, 0.0, size] {
            context.move_to(shift - 1.0, size + 1.0);
            context.line_to(shift + size + 1.0, -1.0);
        }
        context.stroke();
        self.surface.context.create_pattern_with_html_canvas_element(&tile, "repeat").ok()?
    }

    pub fn labels(&self, chart: &Chart) {
        let Surface { context, ratio, .. } = self.surface;
        for inlined in [false, true] {
            self.surface.font(if inlined { "italic" } else { "normal" }, FONT_PX);
            let mut colour = "";
            for found in chart.boxes.iter().filter(|found| found.inlined == inlined) {
                let rectangle =
                    self.rectangle(found.place).filter(|&[_, _, width, _]| width >= LEAST_LABELLED_PX * ratio);
                let (Some(label), Some([left, top, width, height])) = (found.label, rectangle) else {
                    continue;
                };
                let wanted = match (self.is_dimmed(chart, found), found.spot) {
                    (true, _) => self.palette.quiet,
                    _ if found.trend.is_some() => self.palette.ink,
                    (false, None) => self.palette.text(Kind::Standard),
                    (false, Some(_)) => self.palette.text(found.kind),
                };
                if std::mem::replace(&mut colour, wanted) != wanted {
                    context.set_fill_style_str(wanted);
                }
                let text = fit(context, &chart.labels[label as usize], width - 1.5 * PADDING_PX * ratio);
                let _ = context.fill_text(
                    &text,
                    left + (PADDING_PX * ratio).round(),
                    (top + height / 2.0 + 0.5 * ratio).round(),
                );
            }
        }
    }

    pub fn outline(&self, place: Place, css_thickness: f64) {
        if let Some([left, top, width, height]) = self.rectangle(place) {
            let (context, thickness) = (&self.surface.context, self.surface.device(css_thickness));
            context.set_stroke_style_str(self.palette.ink);
            context.set_line_width(thickness);
            context.stroke_rect(left + thickness / 2.0, top + thickness / 2.0, width - thickness, height - thickness);
        }
    }
}

/// The label, or else its last part, or else as much of that as fits.
fn fit(context: &CanvasRenderingContext2d, label: &str, room: f64) -> String {
    let width = |text: &str| context.measure_text(text).map_or(0.0, |metrics| metrics.width());
    if width(label) <= room {
        return label.into();
    }
    let label = label.rsplit_once("::").map(|(_, last)| last).filter(|last| !last.starts_with('{')).unwrap_or(label);
    let mut kept = label.chars().count();
    loop {
        let text = emberline_shared::text::clip(label, kept);
        let needed = width(&text);
        if needed <= room || kept <= 2 {
            return if needed <= room { text.into() } else { String::new() };
        }
        kept = ((kept as f64 * room / needed) as usize).clamp(2, kept - 1);
    }
}
