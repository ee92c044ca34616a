use crate::cli::load;
use crate::cli::terminal;
use crate::cli::watching::Labels;
use crate::cli::watching::pyroscope::{self, Cause, Server};
use anyhow::{Context, Result, bail};
use emberline_shared::text::units;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How long to wait before each retry.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];

/// Send the CPU time of profiles to Grafana Pyroscope
///
/// It authenticates with EMBERLINE_PUSH_TOKEN, or EMBERLINE_PUSH_USER and EMBERLINE_PUSH_PASSWORD, and
/// EMBERLINE_PUSH_TENANT.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline push profile.ember --url http://localhost:4040 --service api")]
pub struct Push {
    /// The profiles; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The server
    #[arg(long, value_name = "URL", value_parser = Server::parse)]
    url: Server,
    #[command(flatten)]
    labels: Labels,
}

impl Push {
    pub fn run(self) -> Result<()> {
        for path in &self.files {
            self.push(path).with_context(|| format!("cannot push {}", path.display()))?;
        }
        Ok(())
    }

    fn push(&self, path: &Path) -> Result<()> {
        let mut profile = load::profile(path)?;
        self.labels.apply(&mut profile.meta);
        // The next to be sent is last.
        let mut pending = pyroscope::requests(profile)?;
        pending.reverse();
        let mut sent = 0;
        while let Some(request) = pending.pop() {
            match self.send(&request) {
                Ok(Sent::Whole) => sent += 1,
                Ok(Sent::NotUnlessSplit(parts)) => pending.extend(parts.into_iter().rev()),
                Err(error) if sent > 0 => {
                    bail!(
                        "{error}. It had taken {} of it, which a second push would repeat",
                        units::counted(sent, "part")
                    )
                }
                Err(error) => return Err(error),
            }
        }
        let parts = if sent > 1 { format!(", in {sent} parts") } else { String::new() };
        terminal::note(&format!("pushed {}{parts}.", path.display()));
        Ok(())
    }

    fn send(&self, request: &[u8]) -> Result<Sent> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, request)?;
        let mut failures = 0;
        while let Err(refusal) = self.url.send(file.path()) {
            failures += 1;
            if let Some(parts) = refusal.smaller_requests(request, failures) {
                return Ok(Sent::NotUnlessSplit(parts));
            }
            match PAUSES.get(failures as usize - 1) {
                Some(&pause) if !matches!(refusal.cause, Cause::Invalid | Cause::TooLarge) => std::thread::sleep(pause),
                _ => bail!(refusal.reason),
            }
        }
        Ok(Sent::Whole)
    }
}

enum Sent {
    Whole,
    NotUnlessSplit(Vec<Vec<u8>>),
}
