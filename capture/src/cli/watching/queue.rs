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
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(300)];

pub struct Queue(PathBuf);

impl Queue {
    pub fn beside(windows: &Path) -> Result<Self> {
        let folder = windows.join("push-queue");
        files::create_folder(&folder).map(|()| Self(folder))
    }

    /// Oldest first.
    fn requests(&self) -> Vec<PathBuf> {
        let paths = std::fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        Vec::from_iter(std::collections::BTreeSet::from_iter(
            paths.filter(|path| path.to_string_lossy().ends_with(".ember.json")),
        ))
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
        let (mut pause, mut next_try) = (PAUSES[0], Some(Instant::now()));
        while wake.recv_timeout(next_try.map_or(PAUSES[1], |time| time.saturating_duration_since(Instant::now())))
            != Err(RecvTimeoutError::Disconnected)
        {
            if next_try.is_none_or(|time| time <= Instant::now()) {
                (next_try, pause) = match self.flush(server) {
                    Ok(()) => (None, PAUSES[0]),
                    Err(reason) => {
                        warning(&format!("cannot push: {reason}. Trying again in {} s.", pause.as_secs()));
                        (Some(Instant::now() + pause), (pause * 2).min(PAUSES[1]))
                    }
                };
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
        ["2.ember", "3.ember"].iter().for_each(|name| queue.add(name, b"x").unwrap());
        assert_eq!(queue.requests(), ["2.ember.json", "3.ember.json"].map(|name| queue.0.join(name)));
    }
}
