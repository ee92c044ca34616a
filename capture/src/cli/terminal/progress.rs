//! The live line. It is drawn only where standard error is a terminal.
//!
//! The command shares that terminal. Progress-bar libraries erase whole lines, and with them whatever
//! the command printed meanwhile. This line stands at the right edge and leaves the cursor where it was.

use super::HOT;
use crate::record::Progress;
use emberline_shared::analysis::comparison::{DEFAULT_THRESHOLD_PERCENT, Headline, Measures};
use emberline_shared::profile::Rounds;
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

    pub fn show(&self, progress: Progress) {
        let is_redraw_due = self.drawn.get().is_some_and(|drawn| drawn.elapsed() >= REDRAW_INTERVAL);
        match progress {
            Progress::Delayed | Progress::Sampling { .. } if !is_redraw_due => {}
            Progress::Delayed => self.say("waiting out the delay"),
            Progress::Sampling { elapsed, samples, lost } => self.say(&figures(elapsed, samples, lost)),
            Progress::Assembling => self.say("reading symbols and source"),
            Progress::Done => self.draw(""),
        }
    }

    /// Of a comparison.
    pub fn show_rounds(&self, rounds: &Rounds) {
        let Some(measures) = Measures::of(rounds) else { return self.say("warming up") };
        let so_far = Headline::of_measures(&measures, DEFAULT_THRESHOLD_PERCENT).headline;
        self.say(&format!("{} · {so_far}", units::counted(measures.rounds as u64, "round")));
    }

    fn say(&self, message: &str) {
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

fn figures(elapsed: Duration, samples: u64, lost: u64) -> String {
    let mut parts = vec![format!("recording {:.1} s", elapsed.as_secs_f64()), units::counted(samples, "sample")];
    if let Some(points) = half_width_percent(Some(samples)) {
        parts.push(format!("±{points:.1} points"));
    }
    if lost > 0 {
        parts.push(format!("{} lost", units::count(lost)));
    }
    parts.join(" · ")
}
