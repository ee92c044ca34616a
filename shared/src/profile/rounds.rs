//! What `compare` measured of whole runs. In each of its rounds, each side runs once with nothing watching it, and once
//! more to be recorded.
//!
//! The released [`Meta`] cannot gain a field, so the rounds travel as a label under a key of their own, as claims do.

use super::Meta;

/// Its value has a line for each round, with the three figures of before and then those of after.
pub(crate) const ROUNDS_KEY: &str = "emberline.rounds";

/// What one run of a command took, with all the processes that it waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Usage {
    pub elapsed_ns: u64,
    pub cpu_ns: u64,
    /// The resident memory of its largest process.
    pub peak_bytes: u64,
}

/// Before and after.
pub type Round = [Usage; 2];

/// Empty if any line is not a round.
pub(crate) fn parse_rounds(text: &str) -> Vec<Round> {
    let parse_line = |line: &str| {
        let numbers: Vec<u64> = line.split(' ').map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let (&[before, after], []) = numbers.as_chunks() else { return None };
        Some([before, after].map(|[elapsed_ns, cpu_ns, peak_bytes]| Usage { elapsed_ns, cpu_ns, peak_bytes }))
    };
    text.lines().map(parse_line).collect::<Option<_>>().unwrap_or_default()
}

pub(crate) fn write_rounds(rounds: &[Round]) -> String {
    let figures = |usage: Usage| format!("{} {} {}", usage.elapsed_ns, usage.cpu_ns, usage.peak_bytes);
    let lines: Vec<String> = rounds.iter().map(|round| round.map(figures).join(" ")).collect();
    lines.join("\n")
}

impl Meta {
    /// Empty unless it is a comparison in which the runs of the same number were made together.
    pub fn rounds(&self) -> Vec<Round> {
        let rounds = self.labels.get(ROUNDS_KEY).map(|text| parse_rounds(text)).unwrap_or_default();
        let fits_sides = self.sides.as_ref().is_some_and(|sides| sides.iter().all(|side| side.runs == rounds.len()));
        if fits_sides { rounds } else { Vec::new() }
    }

    pub fn set_rounds(&mut self, rounds: &[Round]) {
        if rounds.is_empty() {
            self.labels.remove(ROUNDS_KEY);
        } else {
            self.labels.insert(ROUNDS_KEY.into(), write_rounds(rounds));
        }
    }
}
