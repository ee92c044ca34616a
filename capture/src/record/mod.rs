//! Runs the steps of a recording.

pub mod cargo;
pub mod perf_data;
