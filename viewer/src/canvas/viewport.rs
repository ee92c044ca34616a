//! The geometry of a chart: where a box lies on the screen, and which box is at a point. It needs no browser.

use super::device_px;
use emberline_shared::query::{Chart, ChartBox, Place, Window};
use std::ops::Range;

pub const ROW_PX: f64 = 20.0;
/// Rows are asked for in blocks of this many, so that most steps of a scroll ask nothing new.
const BLOCK_ROWS: u32 = 12;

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

/// A part of a canvas, in device pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rectangle {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

/// The part of a chart to ask the worker for.
#[derive(Debug, PartialEq)]
pub struct Extent {
    pub window: Window,
    /// How many pixels that window would span.
    pub width_px: f64,
    pub rows: Range<u32>,
}

impl Viewport {
    fn x_of(&self, share: f64) -> f64 {
        (share - self.window.start) / self.window.width() * self.width
    }

    fn share_at(&self, x: f64) -> f64 {
        self.window.start + x / self.width * self.window.width()
    }

    pub fn top_of(&self, row: u32) -> f64 {
        let from_root = f64::from(row) * self.row_height - self.scrolled;
        if self.root_below { self.height - from_root - self.row_height } else { from_root }
    }

    /// A row holds its top edge and not its bottom one, whichever way up the chart is. Beyond the root there is none.
    fn row_at(&self, y: f64) -> Option<u32> {
        let row = if self.root_below {
            ((self.scrolled + self.height - y) / self.row_height).ceil() - 1.0
        } else {
            ((self.scrolled + y) / self.row_height).floor()
        };
        (row >= 0.0).then_some(row as u32)
    }

    /// The rows of which some part is in view.
    fn rows(&self) -> Range<u32> {
        let first = (self.scrolled / self.row_height) as u32;
        let end = ((self.scrolled + self.height) / self.row_height).ceil() as u32;
        first..end
    }

    pub fn box_at<'a>(&self, chart: &'a Chart, x: f64, y: f64) -> Option<&'a ChartBox> {
        let row = self.row_at(y)?;
        let share = self.share_at(x);
        let is_there = |place: Place| place.row == row && (place.span.start..place.span.end).contains(&share);
        chart.boxes.iter().find(|found| is_there(found.place))
    }

    /// What to fill for a box, or `None` if it is out of view. `ratio` is the device pixels in a CSS pixel.
    pub fn rectangle(&self, place: Place, ratio: f64) -> Option<Rectangle> {
        let canvas_width = (self.width * ratio).floor();
        let canvas_height = (self.height * ratio).floor();
        let edge = |share| (self.x_of(share) * ratio).round().clamp(0.0, canvas_width);
        let left = edge(place.span.start);
        let right = edge(place.span.end);
        let exact_top = self.top_of(place.row) * ratio;
        let top = exact_top.round();
        let bottom = (exact_top + self.row_height * ratio).round();
        if right <= left || bottom <= 0.0 || top >= canvas_height {
            return None;
        }

        // A gap sets a box off from its neighbours, but the minimap's low rows and narrow boxes cannot spare one.
        let gap = if self.row_height < ROW_PX { 0.0 } else { device_px(1.0, ratio) };
        let mut width = right - left;
        if width > 3.0 * gap && right < canvas_width {
            width -= gap;
        }
        Some(Rectangle { left, top, width, height: (bottom - top - gap).max(1.0) })
    }

    /// The window after what is at `from_x` has moved to `to_x`, and the width has been multiplied by `factor`.
    pub fn slid(&self, from_x: f64, to_x: f64, factor: f64) -> Window {
        let width = (self.window.width() * factor).clamp(Window::NARROWEST, 1.0);
        Window::fitted(self.share_at(from_x) - width * to_x / self.width, width)
    }

    /// What to ask for in order to show a window: that and a margin, so that a pan or a scroll finds its boxes there.
    pub fn extent_around(&self, shown: Window) -> Extent {
        let window = Window::fitted(shown.start - shown.width() / 4.0, shown.width() * 1.5);
        let in_view = self.rows();
        let first_block = (in_view.start / BLOCK_ROWS).saturating_sub(1);
        let end_block = in_view.end / BLOCK_ROWS + 2;
        Extent {
            window,
            width_px: self.width * window.width() / shown.width(),
            rows: first_block * BLOCK_ROWS..end_block * BLOCK_ROWS,
        }
    }

    /// How far from the root to scroll to bring a row to the middle, or `None` if all of the row is in view.
    pub fn scroll_to_reveal(&self, row: u32) -> Option<f64> {
        let from_root = f64::from(row) * self.row_height;
        if (0.0..=self.height - self.row_height).contains(&(from_root - self.scrolled)) {
            return None;
        }
        Some((from_root - self.height / 2.0).max(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use emberline_shared::analysis::Kind;

    const ICICLE: Viewport = Viewport {
        width: 800.0,
        height: 100.0,
        window: Window::WHOLE,
        scrolled: 0.0,
        row_height: ROW_PX,
        root_below: false,
    };
    const FLAME: Viewport = Viewport { root_below: true, ..ICICLE };
    const ZOOMED: Viewport = Viewport { window: window(0.25, 0.5), ..ICICLE };

    const fn window(start: f64, end: f64) -> Window {
        Window { start, end }
    }

    fn place(row: u32, start: f64, end: f64) -> Place {
        Place { row, span: window(start, end) }
    }

    fn rectangle(left: f64, top: f64, width: f64, height: f64) -> Option<Rectangle> {
        Some(Rectangle { left, top, width, height })
    }

    /// A root, its two callees, and one callee of the second.
    fn chart() -> Chart {
        let places = [place(0, 0.0, 1.0), place(1, 0.0, 0.25), place(1, 0.25, 0.75), place(2, 0.25, 0.375)];
        let frame = |place| ChartBox {
            place,
            spot: None,
            label: None,
            kind: Kind::Mine,
            shade: 0,
            inlined: false,
            thin: false,
            trend: None,
            matched: false,
        };
        Chart { boxes: places.map(frame).into(), ..Chart::default() }
    }

    fn place_at(viewport: Viewport, x: f64, y: f64) -> Option<Place> {
        viewport.box_at(&chart(), x, y).map(|found| found.place)
    }

    #[test]
    fn a_box_fills_its_share_of_its_row_less_a_gap() {
        let middle = place(1, 0.25, 0.75);
        assert_eq!(ICICLE.rectangle(middle, 1.0), rectangle(200.0, 20.0, 399.0, 19.0));
        assert_eq!(FLAME.rectangle(middle, 1.0), rectangle(200.0, 60.0, 399.0, 19.0));
        assert_eq!(ICICLE.rectangle(middle, 2.0), rectangle(400.0, 40.0, 798.0, 38.0));
        assert_eq!(ICICLE.rectangle(middle, 1.25), rectangle(250.0, 25.0, 499.0, 24.0));
    }

    #[test]
    fn no_gap_is_taken_from_a_narrow_box_at_the_right_edge_or_in_the_minimap() {
        assert_eq!(ICICLE.rectangle(place(0, 0.0, 3.0 / 800.0), 1.0), rectangle(0.0, 0.0, 3.0, 19.0));
        assert_eq!(ICICLE.rectangle(place(0, 0.5, 1.0), 1.0), rectangle(400.0, 0.0, 400.0, 19.0));
        let minimap = Viewport { row_height: 2.0, ..ICICLE };
        assert_eq!(minimap.rectangle(place(3, 0.0, 0.5), 1.0), rectangle(0.0, 6.0, 400.0, 2.0));
    }

    #[test]
    fn a_box_is_cut_to_the_window_and_left_out_beyond_it() {
        assert_eq!(ZOOMED.rectangle(place(0, 0.0, 1.0), 1.0), rectangle(0.0, 0.0, 800.0, 19.0));
        assert_eq!(ZOOMED.rectangle(place(2, 0.25, 0.375), 1.0), rectangle(0.0, 40.0, 399.0, 19.0));
        assert_eq!(ZOOMED.rectangle(place(1, 0.0, 0.25), 1.0), None);
        assert_eq!(ZOOMED.rectangle(place(1, 0.5, 1.0), 1.0), None);

        let scrolled = Viewport { scrolled: 30.0, ..ICICLE };
        let drawn = Vec::from_iter((0..10).filter(|&row| scrolled.rectangle(place(row, 0.0, 1.0), 1.0).is_some()));
        assert_eq!(drawn, [1, 2, 3, 4, 5, 6]);
        assert_eq!(scrolled.rows(), 1..7);
    }

    #[test]
    fn every_pixel_of_a_box_points_at_that_box() {
        let scrolled_flame = Viewport { scrolled: 7.0, ..FLAME };
        for viewport in [ICICLE, FLAME, scrolled_flame] {
            for frame in chart().boxes {
                let drawn = viewport.rectangle(frame.place, 1.0).unwrap();
                for x in [drawn.left, drawn.left + drawn.width - 1.0] {
                    for y in [drawn.top, drawn.top + drawn.height - 1.0] {
                        assert_eq!(place_at(viewport, x, y), Some(frame.place), "at {x}, {y}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_point_is_read_through_the_window_and_may_hit_nothing() {
        assert_eq!(place_at(ZOOMED, 399.0, 50.0), Some(place(2, 0.25, 0.375)));
        assert_eq!(place_at(ZOOMED, 400.0, 50.0), None);
        assert_eq!(place_at(ICICLE, 700.0, 30.0), None);
        assert_eq!(place_at(ICICLE, 100.0, -2.0), None);
        assert_eq!(place_at(FLAME, 100.0, 102.0), None);
    }

    #[test]
    fn a_zoom_keeps_what_is_under_the_pointer_and_a_pan_follows_it() {
        assert_eq!(ICICLE.slid(200.0, 200.0, 0.5), window(0.125, 0.625));
        assert_eq!(ZOOMED.slid(400.0, 400.0, 2.0), window(0.125, 0.625));
        assert_eq!(ZOOMED.slid(600.0, 200.0, 1.0), window(0.375, 0.625));
    }

    #[test]
    fn a_slide_stops_at_the_ends_and_at_the_narrowest_window() {
        assert_eq!(ZOOMED.slid(0.0, 5000.0, 1.0), window(0.0, 0.25));
        assert_eq!(ZOOMED.slid(5000.0, 0.0, 1.0), window(0.75, 1.0));
        assert_eq!(ZOOMED.slid(100.0, 100.0, 50.0), Window::WHOLE);
        assert_eq!(ICICLE.slid(0.0, 0.0, 1e-30), window(0.0, Window::NARROWEST));
    }

    #[test]
    fn a_margin_is_asked_for_at_the_same_scale() {
        assert_eq!(ICICLE.extent_around(Window::WHOLE), Extent { window: Window::WHOLE, width_px: 800.0, rows: 0..24 });
        // Rows 50 to 54 are in view.
        let scrolled = Viewport { scrolled: 1000.0, ..ZOOMED };
        assert_eq!(
            scrolled.extent_around(scrolled.window),
            Extent { window: window(0.1875, 0.5625), width_px: 1200.0, rows: 36..72 }
        );
    }

    #[test]
    fn only_a_row_that_is_not_wholly_in_view_is_scrolled_to() {
        let scrolled = Viewport { scrolled: 210.0, ..ICICLE };
        let scrolls = [0, 10, 11, 14, 15].map(|row| scrolled.scroll_to_reveal(row));
        assert_eq!(scrolls, [Some(0.0), Some(150.0), None, None, Some(250.0)]);
    }
}
