//! A folder of windows: their names, how many are kept, and the list that the page draws.

use crate::cli::load;
use chrono::{DateTime, NaiveDateTime};
use emberline_shared::quality;
use emberline_shared::query::HistoryEntry;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const NAME: &str = "%Y%m%dT%H%M%S%.3fZ.ember";

pub fn name_of(started_unix_ms: u64) -> String {
    DateTime::from_timestamp_millis(started_unix_ms as i64).unwrap_or_default().format(NAME).to_string()
}

/// Names and sizes, in order. Links and folders are no bundles.
fn bundles(folder: &Path) -> BTreeMap<String, std::fs::Metadata> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.metadata().ok()?)));
    named.filter(|(name, file)| name.ends_with(".ember") && file.is_file()).collect()
}

/// Reads a size such as `500M` or `2 GB`.
pub fn parse_bytes(text: &str) -> Result<u64, &'static str> {
    const HINT: &str = "give a size such as 500M or 2G";
    let text = text.trim_end_matches(['B', 'b']);
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit_bytes = match unit {
        "" => 1.0,
        "k" | "K" => 1e3,
        "m" | "M" => 1e6,
        "g" | "G" => 1e9,
        _ => return Err(HINT),
    };
    let bytes = number.trim().parse::<f64>().map_err(|_| HINT)? * unit_bytes;
    if (1.0..1e18).contains(&bytes) { Ok(bytes as u64) } else { Err(HINT) }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Retention; the oldest go first, and the newest always stays")]
pub struct Retention {
    /// Keep at most this many windows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    keep: Option<u64>,
    /// Keep none that is older than this, such as 7d
    #[arg(long, value_name = "AGE", value_parser = quality::parse_age)]
    keep_age: Option<Duration>,
    /// Keep at most this much
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, default_value = "1G")]
    keep_bytes: u64,
}

impl Retention {
    /// Removes only files that are named as `watch` names them.
    pub fn apply(&self, folder: &Path) {
        let mut newer_windows = 0;
        let mut bytes = 0;
        for (name, file) in bundles(folder).into_iter().rev() {
            let Some(age) = age_of(&name) else { continue };
            bytes += file.len();
            let is_over_a_limit = self.keep.is_some_and(|most| newer_windows >= most)
                || self.keep_age.is_some_and(|most| age > most)
                || bytes > self.keep_bytes;
            if newer_windows > 0 && is_over_a_limit {
                // One that cannot be removed is tried again after the next window.
                let _ = std::fs::remove_file(folder.join(name));
            }
            newer_windows += 1;
        }
    }
}

/// `None` for a name that is no window's.
fn age_of(name: &str) -> Option<Duration> {
    let started_unix_ms = NaiveDateTime::parse_from_str(name, NAME).ok()?.and_utc().timestamp_millis();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Some(now.saturating_sub(Duration::from_millis(started_unix_ms.max(0) as u64)))
}

/// Reads each bundle once.
pub struct History {
    pub folder: PathBuf,
    known: BTreeMap<(String, Option<SystemTime>), Option<HistoryEntry>>,
}

impl History {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), known: BTreeMap::new() }
    }

    /// As the folder is now, oldest first.
    pub fn entries(&mut self) -> Vec<HistoryEntry> {
        let mut old = std::mem::take(&mut self.known);
        for (name, file) in bundles(&self.folder) {
            let key = (name, file.modified().ok());
            let entry = old.remove(&key).unwrap_or_else(|| self.read(&key.0));
            self.known.insert(key, entry);
        }
        let mut entries: Vec<_> = self.known.values().flatten().cloned().collect();
        entries.sort_by_key(|entry| entry.started_unix_ms);
        entries
    }

    /// `None` for a file that cannot be opened, and for a comparison.
    fn read(&self, name: &str) -> Option<HistoryEntry> {
        match load::profile(&self.folder.join(name)) {
            Ok(profile) if profile.meta.sides.is_some() => None,
            Ok(profile) => HistoryEntry::of(name, &profile),
            Err(error) => {
                crate::cli::terminal::warning(&format!("{error:#}"));
                None
            }
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.known.values().flatten().any(|entry| entry.file == name)
    }
}
