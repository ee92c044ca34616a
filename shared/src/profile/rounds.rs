//! What `compare` measured of whole runs. In each of its rounds, each side runs once with nothing watching it. In some,
//! each also runs once to be recorded.
//!
//! The released [`Meta`] cannot gain a field, so the rounds travel as a label under a key of their own, as claims do.

use super::Meta;

/// Its value has a word on how they ended, and then a line for each: the three figures of before, and those of after.
pub(crate) const ROUNDS_KEY: &str = "emberline.rounds";
const AT_LIMIT: &str = "limit";
const EARLY: &str = "early";

/// What one run of a command took, with all the processes that it waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Usage {
    pub elapsed_ns: u64,
    pub cpu_ns: u64,
    /// The resident memory of its largest process.
    pub peak_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rounds {
    /// Before and after, for each round.
    pub usages: Vec<[Usage; 2]>,
    /// Whether they ended at a limit that was set beforehand, and not because of what they showed.
    pub has_met_limit: bool,
}

impl Rounds {
    /// Empty if any line is not a round.
    pub(crate) fn parse(text: &str) -> Self {
        let parse_line = |line: &str| {
            let numbers: Vec<u64> = line.split(' ').map(|word| word.parse().ok()).collect::<Option<_>>()?;
            let (&[before, after], []) = numbers.as_chunks() else { return None };
            Some([before, after].map(|[elapsed_ns, cpu_ns, peak_bytes]| Usage { elapsed_ns, cpu_ns, peak_bytes }))
        };
        let mut lines = text.lines();
        let has_met_limit = lines.next() == Some(AT_LIMIT);
        Self { usages: lines.map(parse_line).collect::<Option<_>>().unwrap_or_default(), has_met_limit }
    }

    pub(crate) fn to_text(&self) -> String {
        let mut text = String::from(if self.has_met_limit { AT_LIMIT } else { EARLY });
        for round in &self.usages {
            let figures = round.map(|usage| format!("{} {} {}", usage.elapsed_ns, usage.cpu_ns, usage.peak_bytes));
            text += &format!("\n{}", figures.join(" "));
        }
        text
    }
}

impl Meta {
    /// Empty unless it is a comparison in which the runs of the same number were made together.
    pub fn rounds(&self) -> Rounds {
        match (&self.sides, self.labels.get(ROUNDS_KEY)) {
            (Some([before, after]), Some(text)) if before.runs == after.runs => Rounds::parse(text),
            _ => Rounds::default(),
        }
    }

    pub fn set_rounds(&mut self, rounds: &Rounds) {
        if rounds.usages.is_empty() {
            self.labels.remove(ROUNDS_KEY);
        } else {
            self.labels.insert(ROUNDS_KEY.into(), rounds.to_text());
        }
    }
}
