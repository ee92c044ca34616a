//! How many calls may become spans. Each costs its thread two stops, so a function that is called without end is sampled.

const FIRST_SPANS: u32 = 20_000;
/// After those, so many more are granted at each turn. The breakpoints are off for the rest of it.
const SPANS_A_TURN: u32 = 100;
const TURN_NS: u64 = 100_000_000;

pub struct Budget {
    left: u32,
    next_turn_ns: u64,
    has_run_out: bool,
}

impl Default for Budget {
    fn default() -> Self {
        Self { left: FIRST_SPANS, next_turn_ns: 0, has_run_out: false }
    }
}

impl Budget {
    pub fn has_any(&self) -> bool {
        self.left > 0
    }

    /// Gives a sentence for the user the first time that it runs out.
    pub fn spend(&mut self) -> Option<String> {
        self.left = self.left.saturating_sub(1);
        if self.has_any() || std::mem::replace(&mut self.has_run_out, true) {
            return None;
        }
        Some(format!(
            "Spans are sampled: after the first {FIRST_SPANS}, only {SPANS_A_TURN} calls in a row became spans in each {} ms. \
             So their count is no total. Name a function that is called less often, or write markers.",
            TURN_NS / 1_000_000
        ))
    }

    /// Says whether there was none, and is some now.
    pub fn refill(&mut self, now_ns: u64) -> bool {
        if now_ns < self.next_turn_ns {
            return false;
        }
        self.next_turn_ns = now_ns + TURN_NS;
        let had_any = self.has_any();
        self.left = (self.left + SPANS_A_TURN).min(FIRST_SPANS);
        !had_any
    }
}
