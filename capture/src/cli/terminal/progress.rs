//! The live line. It is drawn only where standard error is a terminal.
//!
//! The command shares that terminal. Progress-bar libraries erase whole lines, and with them whatever
//! the command printed meanwhile. This line stands at the right edge and leaves the cursor where it was.

use super::HOT;
use crate::sampler::Progress;
use emberline_shared::quality::half_width_percent;
use emberline_shared::text::units;
use std::cell::Cell;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

pub struct Line {
    /// `None` where there is no terminal.
    drawn: Cell<Option<Instant>>,
}

impl Line {
    pub fn new() -> Self {
        let capable = std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        Self { drawn: Cell::new(capable.then(Instant::now)) }
    }

    pub fn sampled(&self, progress: &Progress) {
        if self.drawn.get().is_none_or(|drawn| drawn.elapsed() < REDRAW_INTERVAL) {
            return;
        }
        let Some(elapsed) = progress.elapsed else {
            return self.say("waiting out the delay");
        };
        let mut parts =
            vec![format!("recording {:.1} s", elapsed.as_secs_f64()), units::counted(progress.samples, "sample")];
        parts.extend(half_width_percent(Some(progress.samples)).map(|points| format!("±{points:.1} points")));
        parts.extend((progress.lost > 0).then(|| format!("{} lost", units::count(progress.lost))));
        self.say(&parts.join(" · "));
    }

    pub fn say(&self, message: &str) {
        let columns = message.chars().count() + 2;
        self.draw(&format!("\x1b[999C\x1b[{columns}D{HOT}●{HOT:#} {message}"));
    }

    fn draw(&self, text: &str) {
        if self.drawn.get().is_some() {
            self.drawn.set(Some(Instant::now()));
            // Save the cursor, erase to its right, draw without wrapping, go back. In one write.
            let _ = std::io::stderr().write_all(format!("\x1b7\x1b[K\x1b[?7l{text}\x1b[?7h\x1b8").as_bytes());
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.draw("");
    }
}
