//! Runs a user's program on each new bundle, one at a time, and without a shell.

use crate::cli::terminal::warning;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A program and its arguments. The list is never empty.
#[derive(Clone)]
pub struct Hook(Vec<String>);

impl Hook {
    /// A path, or words that may be quoted. Nothing in them is expanded.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let words = if Path::new(text).is_file() { Some(vec![text.into()]) } else { shlex::split(text) };
        words
            .filter(|words| !words.is_empty())
            .map(Self)
            .ok_or("give a program and its arguments, with every quote closed")
    }

    pub fn serve(&self, bundles: Receiver<PathBuf>) {
        for bundle in bundles {
            if let Err(reason) = self.run(&bundle) {
                warning(&format!("--on-bundle {} failed on {}: {reason}.", self.0[0], bundle.display()));
            }
        }
    }

    fn run(&self, bundle: &Path) -> std::io::Result<()> {
        let mut child = Command::new(&self.0[0]).args(&self.0[1..]).arg(bundle).stdin(Stdio::null()).spawn()?;
        let started = Instant::now();
        loop {
            match child.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(std::io::Error::other(status.to_string())),
                None if started.elapsed() > PATIENCE => {
                    child.kill()?;
                    child.wait()?;
                    return Err(std::io::Error::other("it ran for over two minutes, and was killed"));
                }
                None => std::thread::sleep(POLL_INTERVAL),
            }
        }
    }
}
