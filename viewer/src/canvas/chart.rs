//! Draws a flame graph or a flame chart.

use super::Surface;
use super::palette::{Palette, SHADES, TRENDS};
use super::viewport::{Rectangle, Viewport};
use emberline_shared::analysis::Kind;
use emberline_shared::query::{Chart, ChartBox, Place};
use emberline_shared::source::policy::check_name;
use emberline_shared::text::clip;
use wasm_bindgen::JsCast;
use web_sys::{CanvasPattern, CanvasRenderingContext2d, HtmlCanvasElement};

const FONT_PX: f64 = 12.0;
const PADDING_PX: f64 = 5.0;
const LEAST_LABELLED_PX: f64 = 28.0;

pub struct Painter<'a> {
    pub surface: &'a Surface,
    pub viewport: Viewport,
    pub palette: &'a Palette,
    /// Dims what does not match.
    pub searching: bool,
}

impl Painter<'_> {
    fn rectangle(&self, place: Place) -> Option<Rectangle> {
        self.viewport.rectangle(place, self.surface.ratio)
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
            for &Rectangle { left, top, width, height } in rectangles {
                context.fill_rect(left, top, width, height);
            }
        }
        context.set_global_alpha(1.0);
    }

    /// Hatches the frames that have too few samples to trust.
    pub fn thin_frames(&self, chart: &Chart) -> Option<()> {
        let context = &self.surface.context;
        context.set_fill_style_canvas_pattern(&self.hatching()?);
        let thin = chart.boxes.iter().filter(|found| found.thin).filter_map(|found| self.rectangle(found.place));
        for Rectangle { left, top, width, height } in
            thin.filter(|rectangle| rectangle.width >= 3.0 * self.surface.ratio)
        {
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
        let measure = |text: &str| context.measure_text(text).map_or(0.0, |metrics| metrics.width());
        for inlined in [false, true] {
            self.surface.font(if inlined { "italic" } else { "normal" }, FONT_PX);
            let mut colour = "";
            for found in chart.boxes.iter().filter(|found| found.inlined == inlined) {
                let rectangle =
                    self.rectangle(found.place).filter(|rectangle| rectangle.width >= LEAST_LABELLED_PX * ratio);
                let (Some(label), Some(Rectangle { left, top, width, height })) = (found.label, rectangle) else {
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
                let text = fit(&chart.labels[label as usize], width - 1.5 * PADDING_PX * ratio, measure);
                let _ = context.fill_text(
                    &text,
                    left + (PADDING_PX * ratio).round(),
                    (top + height / 2.0 + 0.5 * ratio).round(),
                );
            }
        }
    }

    pub fn outline(&self, place: Place, css_thickness: f64) {
        if let Some(Rectangle { left, top, width, height }) = self.rectangle(place) {
            let (context, thickness) = (&self.surface.context, self.surface.device(css_thickness));
            context.set_stroke_style_str(self.palette.ink);
            context.set_line_width(thickness);
            context.stroke_rect(left + thickness / 2.0, top + thickness / 2.0, width - thickness, height - thickness);
        }
    }
}

/// The label, or else its last part, or else as much of that as fits. `measure` gives the width of a text.
fn fit(label: &str, room: f64, measure: impl Fn(&str) -> f64) -> String {
    if measure(label) <= room {
        return label.into();
    }
    let label = last_part(label);
    let mut kept = label.chars().count();
    loop {
        let text = clip(label, kept);
        let needed = measure(&text);
        if needed <= room {
            return text.into();
        }
        if kept <= 2 {
            return String::new();
        }
        // Measuring is slow, so the next try is a guess by proportion rather than one character fewer.
        kept = ((kept as f64 * room / needed) as usize).clamp(2, kept - 1);
    }
}

/// The function's own name, without its class or package.
fn last_part(label: &str) -> &str {
    if let Some((_, last)) = label.rsplit_once("::") {
        // A last part such as `{closure#0}` says nothing by itself. Ruby's `Shop::Cart#total` has one part more.
        return if last.starts_with('{') { label } else { last_part(last) };
    }
    let Some((_, last)) = label.rsplit_once(['.', '#']) else { return label };
    // The label may be that of a file or a library, or of a part of a function: `main.go`, `libc.so.6`, `parse.cold`.
    let word = last.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or(last);
    let is_ending = ["so", "dll", "node", "out", "cold"].contains(&word) || check_name(&format!(".{word}")).is_ok();
    let is_name = word.starts_with(|c: char| c.is_alphabetic() || c == '_') && !is_ending;
    if is_name { last } else { label }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In a font whose characters are all ten pixels wide.
    fn fitted(label: &str, room: f64) -> String {
        fit(label, room, |text| 10.0 * text.chars().count() as f64)
    }

    #[test]
    fn a_label_loses_its_path_first_and_then_its_end() {
        let labels = [150.0, 149.0, 79.0, 20.0, 19.0].map(|room| fitted("lexer::tokenise", room));
        assert_eq!(labels, ["lexer::tokenise", "tokenise", "tokeni…", "t…", ""]);
    }

    #[test]
    fn a_method_outlasts_its_class_but_an_ending_does_not_outlast_its_file() {
        let methods = ["JavacParser.term3", "http.(*conn).serve", "Shop::Cart#total:12", "ArrayList.<init>"];
        assert_eq!(methods.map(|label| fitted(label, 80.0)), ["term3", "serve", "total:12", "ArrayLi…"]);
        let files = ["JavacParser.java", "libcrypto.so.3", "[libpython.so]", "tokenise.cold"];
        assert_eq!(files.map(|label| fitted(label, 80.0)), ["JavacPa…", "libcryp…", "[libpyt…", "tokenis…"]);
    }

    #[test]
    fn a_closure_keeps_the_function_that_it_is_in() {
        assert_eq!(fitted("parse::{closure#0}", 120.0), "parse::{clo…");
    }

    #[test]
    fn a_label_is_cut_between_characters() {
        assert_eq!(fitted("größenänderung", 50.0), "größ…");
    }
}
