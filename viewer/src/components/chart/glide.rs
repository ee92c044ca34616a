//! The way from one window to another, when a click zooms.

use super::power;
use emberline_shared::query::Window;

/// The window at a point on the way, where `progress` runs from 0 to 1. It starts fast and slows towards the end.
pub fn between(from: Window, to: Window, progress: f64) -> Window {
    if progress >= 1.0 {
        return to;
    }
    let eased = 1.0 - (1.0 - progress).powi(3);
    // The width changes by equal ratios, which the eye takes as an even speed.
    let width = from.width() * power(to.width() / from.width(), eased);
    // The start keeps step with the width, so that one point of the chart stands still on the screen.
    let growth = to.width() - from.width();
    let is_pan = growth.abs() <= 1e-6 * width;
    let along = if is_pan { eased } else { (width - from.width()) / growth };
    Window::fitted(from.start + (to.start - from.start) * along, width)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_near(found: f64, expected: f64) {
        assert!((found - expected).abs() < 1e-9, "{found} is not {expected}");
    }

    #[test]
    fn a_glide_begins_and_ends_exactly() {
        let goal = Window { start: 0.3, end: 0.4 };
        assert_eq!(between(Window::WHOLE, goal, 0.0), Window::WHOLE);
        assert_eq!(between(Window::WHOLE, goal, 1.0), goal);
        assert_eq!(between(Window::WHOLE, goal, 1.7), goal);
    }

    #[test]
    fn half_of_the_time_does_seven_of_eight_halvings() {
        let goal = Window { start: 0.5, end: 0.5 + 1.0 / 256.0 };
        assert_near(between(Window::WHOLE, goal, 0.5).width(), 1.0 / 128.0);
    }

    #[test]
    fn one_point_stands_still_during_a_zoom() {
        // The share 0.4 is at 40% of the screen in both windows.
        let goal = Window { start: 0.36, end: 0.46 };
        for progress in [0.1, 0.4, 0.9] {
            for window in [between(Window::WHOLE, goal, progress), between(goal, Window::WHOLE, progress)] {
                assert_near((0.4 - window.start) / window.width(), 0.4);
            }
        }
    }

    #[test]
    fn between_windows_of_one_width_it_pans() {
        let halfway = between(Window { start: 0.0, end: 0.1 }, Window { start: 0.8, end: 0.9 }, 0.5);
        assert_near(halfway.start, 0.7);
        assert_near(halfway.end, 0.8);
    }
}
