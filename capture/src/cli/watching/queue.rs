//! Requests that wait on disk for a server, so that they outlast its outages and our restarts.

use super::pyroscope::{Cause, Refusal, Server};
use crate::cli::terminal::warning;
use crate::os::files;
use anyhow::Result;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const ENDING: &str = ".ember.json";
const MOST_REQUESTS: usize = 1000;
const MOST_BYTES: u64 = 64_000_000;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const LONGEST_ENDING: Duration = Duration::from_secs(15);
/// A request is set aside once it has failed in this many rounds in which a later one went through.
const MOST_LONE_FAILURES: u32 = 3;
/// A round goes past this many failing requests, and so costs a server that is down no more than that.
const MOST_PASSED_OVER: usize = 8;

pub struct Queue {
    waiting: PathBuf,
    refused: PathBuf,
}

/// How a request has fared since this process started.
#[derive(Default)]
struct Failures {
    all: u32,
    lone: u32,
}

/// What came of one pass over the queue.
#[derive(Default)]
struct Round {
    /// Whether any request was sent or split.
    has_progressed: bool,
    /// Why some are left.
    failure: Option<String>,
}

/// Oldest first.
fn requests_in(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut requests: Vec<_> = paths.filter(|path| path.to_string_lossy().ends_with(ENDING)).collect();
    requests.sort();
    requests.dedup();
    requests
}

/// Removes the oldest requests that are past the limits, and gives their paths.
fn trim(folder: &Path) -> Vec<PathBuf> {
    let mut bytes = 0;
    let mut removed = Vec::new();
    for (newer, path) in requests_in(folder).into_iter().rev().enumerate() {
        bytes += path.metadata().map_or(0, |file| file.len());
        if (newer >= MOST_REQUESTS || bytes > MOST_BYTES) && std::fs::remove_file(&path).is_ok() {
            removed.push(path);
        }
    }
    removed
}

impl Queue {
    pub fn beside(windows: &Path) -> Result<Self> {
        let waiting = windows.join("push-queue");
        files::create_folder(&waiting)?;
        Ok(Self { waiting, refused: windows.join("push-refused") })
    }

    /// `name` is that of a window, or of the request that these are the parts of.
    pub fn add(&self, name: &str, requests: &[Vec<u8>]) -> Result<()> {
        let stem = name.trim_end_matches(".json").trim_end_matches(".ember");
        for (index, request) in requests.iter().enumerate() {
            let part = if requests.len() > 1 { format!("-{index:03}") } else { String::new() };
            files::write(&self.waiting.join(format!("{stem}{part}{ENDING}")), request)?;
        }
        for path in trim(&self.waiting) {
            warning(&format!("the queue is full, so {} will not be pushed.", path.display()));
        }
        Ok(())
    }

    fn set_aside(&self, path: &Path, reason: &str) {
        let place = self.refused.join(path.file_name().unwrap_or_default());
        if files::create_folder(&self.refused).is_ok() && std::fs::rename(path, &place).is_ok() {
            warning(&format!("a request is set aside as {}: {reason}.", place.display()));
        } else if std::fs::remove_file(path).is_ok() {
            warning(&format!("{} is dropped: {reason}.", path.display()));
        }
        trim(&self.refused);
    }

    /// Says whether smaller requests have taken its place.
    fn split(&self, path: &Path, refusal: &Refusal, failures: u32) -> bool {
        let parts = std::fs::read(path).ok().and_then(|request| refusal.smaller_requests(&request, failures));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_split = parts.is_some_and(|parts| self.add(&name, &parts).is_ok());
        if is_split {
            let _ = std::fs::remove_file(path);
        }
        is_split
    }

    /// Sends in order, and stops at a request's first failure. One that fails again is passed over.
    fn send_round(&self, server: &Server, failures: &mut HashMap<PathBuf, Failures>) -> Round {
        let mut round = Round::default();
        let mut passed_over: Vec<(PathBuf, String)> = Vec::new();
        failures.retain(|path, _| path.exists());
        for path in requests_in(&self.waiting) {
            let Err(refusal) = server.send(&path) else {
                let _ = std::fs::remove_file(path);
                round.has_progressed = true;
                for (earlier, reason) in passed_over.drain(..) {
                    let counts = failures.entry(earlier.clone()).or_default();
                    counts.lone += 1;
                    if counts.lone >= MOST_LONE_FAILURES {
                        self.set_aside(&earlier, &reason);
                    }
                }
                continue;
            };
            let counts = failures.entry(path.clone()).or_default();
            counts.all += u32::from(refusal.cause != Cause::Unavailable);
            if self.split(&path, &refusal, counts.all) {
                round.has_progressed = true;
            } else if matches!(refusal.cause, Cause::Invalid | Cause::TooLarge) {
                self.set_aside(&path, &refusal.reason);
            } else {
                round.failure = Some(refusal.reason.clone());
                if refusal.cause == Cause::Unavailable || counts.all < 2 || passed_over.len() == MOST_PASSED_OVER {
                    break;
                }
                passed_over.push((path, refusal.reason));
            }
        }
        round
    }

    /// Gives the last round. The parts of a request that was split need another.
    fn flush(&self, server: &Server, failures: &mut HashMap<PathBuf, Failures>) -> Round {
        let mut round = self.send_round(server, failures);
        let mut has_progressed = round.has_progressed;
        while round.has_progressed && round.failure.is_none() {
            round = self.send_round(server, failures);
            has_progressed |= round.has_progressed;
        }
        if requests_in(&self.waiting).is_empty() {
            round.failure = None;
        }
        Round { has_progressed, ..round }
    }

    /// Sends whenever it is woken, and backs off after a failure. At the end it goes on while it gets anywhere.
    pub fn serve(&self, server: &Server, wake: Receiver<()>) {
        let mut failures = HashMap::new();
        let mut pause = SHORTEST_PAUSE;
        // This is `None` while the queue is known to be empty.
        let mut next_try = Some(Instant::now());
        loop {
            let wait = next_try.map_or(LONGEST_PAUSE, |time| time.saturating_duration_since(Instant::now()));
            if wake.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected) {
                break;
            }
            if next_try.is_some_and(|time| time > Instant::now()) {
                continue;
            }
            let round = self.flush(server, &mut failures);
            if round.has_progressed || round.failure.is_none() {
                pause = SHORTEST_PAUSE;
            }
            next_try = None;
            if let Some(reason) = round.failure {
                warning(&format!("cannot push: {reason}. Trying again in {} s.", pause.as_secs()));
                next_try = Some(Instant::now() + pause);
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }
        let deadline = Instant::now() + LONGEST_ENDING;
        while let Round { has_progressed, failure: Some(reason) } = self.flush(server, &mut failures) {
            if !has_progressed || Instant::now() > deadline {
                let folder = self.waiting.display();
                return warning(&format!("cannot push: {reason}. What is left stays in {folder} for the next start."));
            }
            std::thread::sleep(SHORTEST_PAUSE);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_full_queue_drops_its_oldest() {
        let folder = tempfile::tempdir().unwrap();
        let queue = super::Queue::beside(folder.path()).unwrap();
        std::fs::File::create(queue.waiting.join("1.ember.json")).unwrap().set_len(super::MOST_BYTES - 1).unwrap();
        queue.add("2.ember", &[b"x".into()]).unwrap();
        queue.add("3.ember", &[b"x".into()]).unwrap();
        let left = ["2.ember.json", "3.ember.json"].map(|name| queue.waiting.join(name));
        assert_eq!(super::requests_in(&queue.waiting), left);
    }
}
