//! A folder of windows: their names, how many are kept, and the list that the page draws.

use crate::cli::load;
use chrono::{DateTime, NaiveDateTime};
use emberline_shared::query::HistoryEntry;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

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

fn with_suffix(text: &str, scales: &[(&str, f64)]) -> Option<u64> {
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = scales.iter().find(|(known, _)| known.eq_ignore_ascii_case(suffix))?.1;
    Some(number.trim().parse::<f64>().ok()? * scale)
        .filter(|value| (1.0..1e18).contains(value))
        .map(|value| value as u64)
}

fn parse_age_ms(text: &str) -> Result<u64, &'static str> {
    with_suffix(text, &[("", 1e3), ("s", 1e3), ("m", 6e4), ("h", 3.6e6), ("d", 8.64e7)])
        .ok_or("give a time such as 90s, 30m, 12h or 7d")
}

fn parse_bytes(text: &str) -> Result<u64, &'static str> {
    with_suffix(text.trim_end_matches(['B', 'b']), &[("", 1.0), ("k", 1e3), ("m", 1e6), ("g", 1e9)])
        .ok_or("give a size such as 500M or 2G")
}

#[derive(clap::Args)]
#[command(next_help_heading = "Retention; the oldest go first, and the newest always stays")]
pub struct Retention {
    /// Keep at most this many windows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    keep: Option<u64>,
    /// Keep none that is older than this, such as 7d
    #[arg(long, value_name = "AGE", value_parser = parse_age_ms)]
    keep_age: Option<u64>,
    /// Keep at most this much
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, default_value = "1G")]
    keep_bytes: u64,
}

impl Retention {
    /// Removes only files that are named as `watch` names them.
    pub fn apply(&self, folder: &Path) {
        let (now_ms, mut bytes) = (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64, 0);
        let age_of = |name: &str| {
            NaiveDateTime::parse_from_str(name, NAME)
                .ok()
                .map(|time| (now_ms - time.and_utc().timestamp_millis()).max(0) as u64)
        };
        let windows =
            bundles(folder).into_iter().rev().filter_map(|(name, file)| Some((age_of(&name)?, file.len(), name)));
        for (newer, (age_ms, size, name)) in (0..).zip(windows) {
            bytes += size;
            if newer > 0
                && (self.keep.is_some_and(|most| newer >= most)
                    || self.keep_age.is_some_and(|most| age_ms > most)
                    || bytes > self.keep_bytes)
            {
                let _ = std::fs::remove_file(folder.join(name));
            }
        }
    }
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
        for key in bundles(&self.folder).into_iter().map(|(name, file)| (name, file.modified().ok())) {
            let read = || {
                let profile = load::profile(&self.folder.join(&key.0))
                    .inspect_err(|error| crate::cli::terminal::warning(&format!("{error:#}")));
                HistoryEntry::of(&key.0, &profile.ok().filter(|profile| profile.meta.sides.is_none())?)
            };
            let entry = old.remove(&key).unwrap_or_else(read);
            self.known.insert(key, entry);
        }
        let mut entries: Vec<_> = self.known.values().flatten().cloned().collect();
        entries.sort_by_key(|entry| entry.started_unix_ms);
        entries
    }

    pub fn has(&self, name: &str) -> bool {
        self.known.values().flatten().any(|entry| entry.file == name)
    }
}
