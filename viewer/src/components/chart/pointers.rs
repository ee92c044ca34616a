//! Follows the mouse button or the fingers that are down, and tells a click from a drag and a pinch.

/// A press that moves less than this is a click.
const CLICK_SLACK_PX: f64 = 4.0;
/// Fingers that are closer count as this far apart, so that a pinch never divides by nearly nothing.
const LEAST_PINCH_PX: f64 = 20.0;

/// A point of the browser's window, in CSS pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// One step of a pointer that is down.
#[derive(Debug, PartialEq)]
pub struct Drag {
    pub from: Point,
    pub to: Point,
    /// By how much the width of the chart's window is multiplied. It is 1 unless a second finger is down.
    pub factor: f64,
}

struct Press {
    id: i32,
    at: Point,
}

#[derive(Default)]
pub struct Pointers {
    down: Vec<Press>,
    travelled_px: f64,
}

impl Pointers {
    pub fn any_down(&self) -> bool {
        !self.down.is_empty()
    }

    pub fn press(&mut self, id: i32, at: Point) {
        // Once a second finger is down, neither can end in a click.
        self.travelled_px = if self.any_down() { CLICK_SLACK_PX } else { 0.0 };
        self.down.push(Press { id, at });
    }

    /// `None` if this pointer is not down, or if the press may still be a click.
    pub fn move_to(&mut self, id: i32, to: Point) -> Option<Drag> {
        let press = self.down.iter_mut().find(|press| press.id == id)?;
        let from = std::mem::replace(&mut press.at, to);
        self.travelled_px += (to.x - from.x).abs() + (to.y - from.y).abs();
        if self.travelled_px < CLICK_SLACK_PX {
            return None;
        }
        // A second finger stays where it is, and the chart stretches between the two.
        let factor = match self.down.iter().find(|press| press.id != id) {
            Some(other) => {
                let distance = |point: Point| (point.x - other.at.x).abs().max(LEAST_PINCH_PX);
                distance(from) / distance(to)
            }
            None => 1.0,
        };
        Some(Drag { from, to, factor })
    }

    /// Says whether the press was a click.
    pub fn release(&mut self, id: i32) -> bool {
        let was_down = self.down.iter().any(|press| press.id == id);
        self.cancel(id);
        was_down && self.travelled_px < CLICK_SLACK_PX
    }

    pub fn cancel(&mut self, id: i32) {
        self.down.retain(|press| press.id != id);
    }

    pub fn cancel_all(&mut self) {
        self.down.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(x: f64) -> Point {
        Point { x, y: 50.0 }
    }

    fn pressed_at(x: f64) -> Pointers {
        let mut pointers = Pointers::default();
        pointers.press(1, at(x));
        pointers
    }

    #[test]
    fn a_press_that_moves_three_pixels_is_a_click() {
        let mut pointers = pressed_at(100.0);
        assert_eq!(pointers.move_to(1, Point { x: 102.0, y: 51.0 }), None);
        assert!(pointers.release(1));
        assert!(!pointers.any_down());
    }

    #[test]
    fn a_drag_is_no_click_even_if_it_ends_where_it_began_and_the_next_press_starts_afresh() {
        let mut pointers = pressed_at(100.0);
        assert_eq!(pointers.move_to(1, at(104.0)), Some(Drag { from: at(100.0), to: at(104.0), factor: 1.0 }));
        assert_eq!(pointers.move_to(1, at(100.0)), Some(Drag { from: at(104.0), to: at(100.0), factor: 1.0 }));
        assert!(!pointers.release(1));

        pointers.press(1, at(100.0));
        assert!(pointers.release(1));
    }

    #[test]
    fn a_pointer_that_is_not_down_neither_drags_nor_clicks() {
        let mut pointers = pressed_at(100.0);
        assert_eq!(pointers.move_to(2, at(300.0)), None);
        assert!(!pointers.release(2));
        pointers.cancel(1);
        assert!(!pointers.release(1));
    }

    #[test]
    fn fingers_twice_as_far_apart_halve_the_window() {
        let mut pointers = pressed_at(100.0);
        pointers.press(2, at(200.0));
        assert_eq!(pointers.move_to(2, at(300.0)), Some(Drag { from: at(200.0), to: at(300.0), factor: 0.5 }));
        // Fingers that meet count as 20 pixels apart, where they were 200.
        assert_eq!(pointers.move_to(1, at(300.0)).unwrap().factor, 10.0);
    }

    #[test]
    fn a_tap_with_two_fingers_is_no_click() {
        let mut pointers = pressed_at(100.0);
        pointers.press(2, at(200.0));
        assert!(!pointers.release(2));
        assert!(!pointers.release(1));
    }
}
