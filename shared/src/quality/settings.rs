//! The sampling settings that a user can give, and why a value is refused.

use super::least_cpu_time_ns;
use crate::profile::CallGraph;
use std::time::Duration;

pub const DEFAULT_FREQUENCY_HZ: u64 = 999;
pub const LIGHT_FREQUENCY_HZ: u64 = 99;
pub const DEFAULT_MINIMUM_SAMPLES: u64 = 400;
pub const DEFAULT_PERCENT_LIMIT: f64 = 0.5;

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
    #[error("expected a number of seconds that is not negative, such as 2.5")]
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

pub fn parse_seconds(text: &str) -> Result<Duration, SettingError> {
    let seconds = text.trim().parse().ok().filter(|&seconds: &f64| seconds >= 0.0).ok_or(SettingError::NotSeconds)?;
    let duration = Duration::try_from_secs_f64(seconds).ok();
    duration.filter(|duration| duration.as_nanos() < 1 << 62).ok_or(SettingError::DurationOverflows)
}

pub fn parse_duration(text: &str) -> Result<Duration, SettingError> {
    Some(parse_seconds(text)?).filter(|duration| !duration.is_zero()).ok_or(SettingError::ZeroDuration)
}

/// Checks the two settings that can only be wrong together.
pub fn check_reachable(minimum_samples: u64, frequency_hz: u64) -> Result<(), SettingError> {
    least_cpu_time_ns(minimum_samples, frequency_hz).map(drop).ok_or(SettingError::LeastTimeOverflows)
}
