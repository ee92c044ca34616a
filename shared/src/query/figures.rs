//! The figures of one row or line, under the names that `report --json` gives them.

use crate::analysis::Cost;
use crate::quality::{Interval, Support};
use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Figures {
    #[serde(rename = "self", serialize_with = "plain_number")]
    pub own: f64,
    #[serde(serialize_with = "plain_number")]
    pub total: f64,
    pub self_samples: Option<u64>,
    pub total_samples: Option<u64>,
    pub self_interval_percent: Option<[f64; 2]>,
    pub total_interval_percent: Option<[f64; 2]>,
}

impl Figures {
    pub fn new(support: &Support, own: Cost, total: Cost) -> Self {
        let in_percent = |Interval { low, high }| [low * 100.0, high * 100.0];
        Self {
            own: own.weight,
            total: total.weight,
            self_samples: support.samples.map(|_| own.samples),
            total_samples: support.samples.map(|_| total.samples),
            self_interval_percent: support.interval(own.weight).map(in_percent),
            total_interval_percent: support.interval(total.weight).map(in_percent),
        }
    }
}

/// Writes a whole number without `.0`, so that a reader in a typed language can take it as an integer.
pub fn plain_number<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if *value as u64 as f64 == *value {
        serializer.serialize_u64(*value as u64)
    } else if *value as i64 as f64 == *value {
        serializer.serialize_i64(*value as i64)
    } else {
        serializer.serialize_f64(*value)
    }
}
