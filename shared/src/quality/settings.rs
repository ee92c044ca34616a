//! The sampling settings that a user can give, and why a value is refused.

use super::least_cpu_time_ns;
use crate::profile::CallGraph;
use std::time::Duration;

pub const DEFAULT_FREQUENCY_HZ: u64 = 999;
pub const LIGHT_FREQUENCY_HZ: u64 = 99;
pub const DEFAULT_MINIMUM_SAMPLES: u64 = 400;
pub const DEFAULT_PERCENT_LIMIT: f64 = 0.5;

/// The units of a length of time, in seconds. `ms` comes before `s`, with which it ends.
const TIME_UNITS: [(&str, f64); 5] = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0)];
/// About 146 years, so that two times can be added.
const LONGEST_NS: u128 = 1 << 62;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SettingError {
    #[error("expected a whole number above zero")]
    NotACount,
    #[error("the frequency cannot be zero; 999 is the default, and 99 costs least")]
    ZeroFrequency,
    #[error("the minimum number of samples cannot be zero; 400 is the default")]
    ZeroMinimum,
    #[error("the call graph is empty; choose auto, dwarf or fp")]
    EmptyCallGraph,
    #[error("unknown call graph; choose auto, dwarf or fp")]
    UnknownCallGraph,
    #[error("the percent limit must be a finite number, such as 0.5")]
    LimitNotFinite,
    #[error("the percent limit must be between 0 and 100")]
    LimitOutOfRange,
    #[error("expected a number of seconds that is not negative, such as 2.5, or a time such as 500ms, 30m, 12h or 7d")]
    NotSeconds,
    #[error("the duration cannot be zero; give a number of seconds, such as 2.5")]
    ZeroDuration,
    #[error("the duration overflows: it must be under 146 years")]
    DurationOverflows,
    #[error("the CPU time needed for that many samples at that frequency overflows; lower --min-samples")]
    LeastTimeOverflows,
}

fn positive(text: &str, if_zero: SettingError) -> Result<u64, SettingError> {
    match text.trim().parse() {
        Ok(0) => Err(if_zero),
        parsed => parsed.map_err(|_| SettingError::NotACount),
    }
}

pub fn parse_frequency(text: &str) -> Result<u64, SettingError> {
    positive(text, SettingError::ZeroFrequency)
}

pub fn parse_minimum_samples(text: &str) -> Result<u64, SettingError> {
    positive(text, SettingError::ZeroMinimum)
}

pub fn parse_call_graph(text: &str) -> Result<CallGraph, SettingError> {
    match text.trim() {
        "" => Err(SettingError::EmptyCallGraph),
        word => CallGraph::ALL.into_iter().find(|graph| graph.word() == word).ok_or(SettingError::UnknownCallGraph),
    }
}

pub fn parse_percent_limit(text: &str) -> Result<f64, SettingError> {
    match text.trim().parse::<f64>() {
        Ok(limit @ 0.0..=100.0) => Ok(limit),
        Ok(limit) if limit.is_finite() => Err(SettingError::LimitOutOfRange),
        _ => Err(SettingError::LimitNotFinite),
    }
}

/// The one grammar for lengths of time: a number, then optionally `ms`, `s`, `m`, `h` or `d`. Without a unit it is seconds.
fn parse_length(text: &str) -> Result<Duration, SettingError> {
    let text = text.trim().to_ascii_lowercase();
    let with_unit = TIME_UNITS.iter().find_map(|&(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)));
    let (number, unit_seconds) = with_unit.unwrap_or((&text, 1.0));
    match number.trim().parse::<f64>() {
        Ok(number) if number >= 0.0 => {
            Duration::try_from_secs_f64(number * unit_seconds).map_err(|_| SettingError::DurationOverflows)
        }
        _ => Err(SettingError::NotSeconds),
    }
}

fn not_zero(length: Duration) -> Result<Duration, SettingError> {
    if length.is_zero() { Err(SettingError::ZeroDuration) } else { Ok(length) }
}

/// A time within a recording, such as `2.5` or `90s`. It may be zero.
pub fn parse_seconds(text: &str) -> Result<Duration, SettingError> {
    let length = parse_length(text)?;
    if length.as_nanos() < LONGEST_NS { Ok(length) } else { Err(SettingError::DurationOverflows) }
}

/// Like [`parse_seconds`], but not zero.
pub fn parse_duration(text: &str) -> Result<Duration, SettingError> {
    not_zero(parse_seconds(text)?)
}

/// Like [`parse_duration`], for an age that is only compared with, and so may be longer than any recording.
pub fn parse_age(text: &str) -> Result<Duration, SettingError> {
    not_zero(parse_length(text)?)
}

/// Checks the two settings that can only be wrong together.
pub fn check_reachable(minimum_samples: u64, frequency_hz: u64) -> Result<(), SettingError> {
    least_cpu_time_ns(minimum_samples, frequency_hz).map(drop).ok_or(SettingError::LeastTimeOverflows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_reads_a_length_of_time_alike() {
        let milliseconds = [
            ("2.5", 2500),
            (" +2 ", 2000),
            ("1e3", 1_000_000),
            ("1E-3", 1),
            (".5s", 500),
            ("250ms", 250),
            ("30m", 1_800_000),
            ("1.5 H", 5_400_000),
            ("7d", 604_800_000),
        ];
        for parse in [parse_seconds, parse_duration, parse_age] {
            for (text, expected) in milliseconds {
                assert_eq!(parse(text), Ok(Duration::from_millis(expected)), "{text}");
            }
            for text in ["", "s", "-1", "-1s", "nan", "5x", "5ss", "1h30m", "1,5"] {
                assert_eq!(parse(text), Err(SettingError::NotSeconds), "{text}");
            }
            assert_eq!(parse("inf"), Err(SettingError::DurationOverflows));
        }
        assert_eq!(parse_seconds("0s"), Ok(Duration::ZERO));
        assert_eq!(parse_duration("0s"), Err(SettingError::ZeroDuration));
        assert_eq!(parse_duration("99999d"), Err(SettingError::DurationOverflows));
        assert_eq!(parse_age("99999d"), Ok(Duration::from_secs(99_999 * 86_400)));
    }

    #[test]
    fn a_length_is_its_number_times_its_unit() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let number = random.u64(1..50_000);
            let (unit, unit_ms) =
                [("ms", 1), ("", 1000), ("S", 1000), ("m", 60_000), ("h", 3_600_000), ("D", 86_400_000)]
                    [random.usize(..6)];
            let text = format!("{number}{}{unit}", " ".repeat(random.usize(..2)));
            assert_eq!(parse_duration(&text), Ok(Duration::from_millis(number * unit_ms)), "{text}");
        }
    }
}
