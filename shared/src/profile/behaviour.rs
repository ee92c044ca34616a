//! How the recorded calls of two versions differ. A comparison has no calls of its own, so this is worked out as it is
//! made, and travels as a label, as claims do.

use super::Meta;
use serde::{Deserialize, Serialize};

pub(crate) const BEHAVIOUR_KEY: &str = "emberline.behaviour";

/// Its counts are of distinct inputs, and not of calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Behaviour {
    /// Both sides were given these.
    pub compared: usize,
    /// Of those, the ones whose outcome varies within a side, so that a change cannot be told.
    pub unsteady: usize,
    pub only_before: usize,
    pub only_after: usize,
    /// Calls with an argument that was cut or not captured, or that were not seen to end.
    pub calls_unknown: usize,
    pub changes: Vec<BehaviourChange>,
    pub changes_left_out: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct BehaviourChange {
    /// `result`, `exception` or `queries`.
    pub kind: String,
    pub function: String,
    pub inputs: String,
    /// The part of the result that differs, such as `.lines[0].price`. Empty where it is the whole.
    pub part: String,
    pub before: String,
    pub after: String,
    /// Whether its collaborators answered otherwise too, so that the change may not be the function's own.
    pub answers_differ: bool,
    /// Whether an argument holds a secret, which is not known to have been the same on both sides.
    pub has_masked_input: bool,
}

impl BehaviourChange {
    /// `.total: 12.50 → 13.00`
    pub fn describe(&self) -> String {
        let part = if self.part.is_empty() { String::new() } else { format!("{}: ", self.part) };
        let doubt = if self.answers_differ { " (what it asked of others was answered differently too)" } else { "" };
        let secret = if self.has_masked_input { " (a masked input may differ)" } else { "" };
        format!("{part}{} → {}{doubt}{secret}", self.before, self.after)
    }
}

impl Behaviour {
    pub(crate) fn swapped(mut self) -> Self {
        std::mem::swap(&mut self.only_before, &mut self.only_after);
        for change in &mut self.changes {
            std::mem::swap(&mut change.before, &mut change.after);
        }
        self
    }

    pub fn headline(&self) -> String {
        use crate::text::units::{count, counted};
        let changes = self.changes.len() + self.changes_left_out;
        let inputs = counted(self.compared as u64, "input");
        let mut text = match (self.compared, changes) {
            (0, _) => "Behaviour: no call had the same inputs on both sides.".into(),
            (_, 0) => format!("Behaviour: no change in the {inputs} that both sides were given."),
            _ => {
                format!("Behaviour: {} in the {inputs} that both sides were given.", counted(changes as u64, "change"))
            }
        };
        for (number, what) in [
            (self.unsteady, "of them gave varying results within a side"),
            (self.only_before + self.only_after, "more came on one side only"),
            (self.calls_unknown, "of the calls had values that are not known"),
        ] {
            if number > 0 {
                text += &format!(" {} {what}.", count(number as u64));
            }
        }
        text
    }
}

impl Meta {
    /// `None` unless it is a comparison of two recordings of calls.
    pub fn behaviour(&self) -> Option<Behaviour> {
        serde_json::from_str(self.labels.get(BEHAVIOUR_KEY)?).ok()
    }

    pub(crate) fn set_behaviour(&mut self, behaviour: Option<&Behaviour>) {
        self.labels.remove(BEHAVIOUR_KEY);
        self.labels.extend(
            behaviour.and_then(|found| serde_json::to_string(found).ok()).map(|json| (BEHAVIOUR_KEY.into(), json)),
        );
    }
}
