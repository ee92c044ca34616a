//! What a file says of its functions' totals, where its stacks are estimates that add up to something else.
//!
//! The released [`Profile`] cannot gain a table, so the differences are the rows of a stream, which
//! [`Profile::metrics`] leaves out. Being differences, they stay right when profiles are merged.

use super::*;

const EVENT: &str = "emberline.corrections";
const PREFIX: &str = "correction-of-";

pub(crate) struct TotalCorrections(Stream);

impl TotalCorrections {
    pub fn of(metric: &Metric) -> Self {
        let differences = Metric { exact: true, ..Metric::each(&format!("{PREFIX}{}", metric.name), &metric.unit) };
        Self(Stream { counts: Counts::Unknown, ..Stream::new(EVENT, vec![differences]) })
    }

    pub fn add(&mut self, builder: &mut ProfileBuilder, thread: ThreadId, function: FunctionId, difference: f64) {
        let frame = builder.frame(Frame::of(function));
        self.0.push(thread, builder.stack(None, frame), 0, &[difference]);
    }

    /// `None` if nothing needs correcting.
    pub fn into_stream(self) -> Option<Stream> {
        (!self.0.is_empty()).then_some(self.0)
    }
}

impl Stream {
    pub(crate) fn holds_corrections(&self) -> bool {
        self.event == EVENT
    }

    /// Whether its rows are something else than costs that add up.
    pub(crate) fn is_aside(&self) -> bool {
        self.holds_levels() || self.holds_corrections()
    }
}

impl Profile {
    /// What is to be added to the total of each stack's function, over the whole profile.
    pub(crate) fn corrections(&self, metric: &str, unit: &str) -> Vec<(StackId, f64)> {
        let mut corrections = Vec::new();
        for (stream, differences) in self.streams_of(&format!("{PREFIX}{metric}")) {
            if let Some(factor) = conversion(&differences.unit, unit) {
                let rows = stream.stack.iter().enumerate();
                corrections.extend(rows.map(|(row, &stack)| (stack, stream.weight(differences, row) * factor)));
            }
        }
        corrections
    }
}
