//! Requests that wait on disk for a server, so that they outlast its outages and our restarts.

use super::pyroscope::Server;
use crate::cli::terminal::warning;
use crate::os::files;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const MOST_REQUESTS: usize = 1000;
const MOST_BYTES: u64 = 64_000_000;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Queue(PathBuf);

impl Queue {
    pub fn beside(windows: &Path) -> Result<Self> {
        let folder = windows.join("push-queue");
        files::create_folder(&folder)?;
        Ok(Self(folder))
    }

    /// Oldest first.
    fn requests(&self) -> Vec<PathBuf> {
        let paths = std::fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut requests: Vec<_> = paths.filter(|path| path.to_string_lossy().ends_with(".ember.json")).collect();
        requests.sort();
        requests.dedup();
        requests
    }

    pub fn add(&self, window: &str, request: &[u8]) -> Result<()> {
        files::write(&self.0.join(format!("{window}.json")), request)?;
        let mut bytes = 0;
        for (newer, path) in self.requests().iter().rev().enumerate() {
            bytes += path.metadata().map_or(0, |file| file.len());
            if (newer >= MOST_REQUESTS || bytes > MOST_BYTES) && std::fs::remove_file(path).is_ok() {
                warning(&format!("the queue is full, so {} will not be pushed.", path.display()));
            }
        }
        Ok(())
    }

    fn flush(&self, server: &Server) -> Result<(), String> {
        for path in self.requests() {
            match server.send(&path) {
                Err(refusal) if !refusal.is_final => return Err(refusal.reason),
                Err(refusal) => warning(&format!("{} is dropped: {}.", path.display(), refusal.reason)),
                Ok(()) => {}
            }
            let _ = std::fs::remove_file(path);
        }
        Ok(())
    }

    /// Sends whenever it is woken, backs off after a failure, and tries once more at the end.
    pub fn serve(&self, server: &Server, wake: Receiver<()>) {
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
            match self.flush(server) {
                Ok(()) => {
                    next_try = None;
                    pause = SHORTEST_PAUSE;
                }
                Err(reason) => {
                    warning(&format!("cannot push: {reason}. Trying again in {} s.", pause.as_secs()));
                    next_try = Some(Instant::now() + pause);
                    pause = (pause * 2).min(LONGEST_PAUSE);
                }
            }
        }
        if let Err(reason) = self.flush(server) {
            warning(&format!("cannot push: {reason}. What is left stays in {} for the next start.", self.0.display()));
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_full_queue_drops_its_oldest() {
        let folder = tempfile::tempdir().unwrap();
        let queue = super::Queue::beside(folder.path()).unwrap();
        std::fs::File::create(queue.0.join("1.ember.json")).unwrap().set_len(super::MOST_BYTES - 1).unwrap();
        queue.add("2.ember", b"x").unwrap();
        queue.add("3.ember", b"x").unwrap();
        assert_eq!(queue.requests(), ["2.ember.json", "3.ember.json"].map(|name| queue.0.join(name)));
    }
}
