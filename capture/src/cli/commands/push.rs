use crate::cli::load;
use crate::cli::terminal;
use crate::cli::watching::Labels;
use crate::cli::watching::pyroscope::{self, Server};
use anyhow::{Context, Result, bail};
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
        let request = tempfile::NamedTempFile::new()?;
        self.labels.apply(&mut profile.meta);
        std::fs::write(&request, pyroscope::request(profile)?)?;
        let mut pauses = PAUSES.into_iter();
        while let Err(refusal) = self.url.send(request.path()) {
            match pauses.next() {
                Some(pause) if !refusal.is_final => std::thread::sleep(pause),
                _ => bail!(refusal.reason),
            }
        }
        terminal::note(&format!("pushed {}.", path.display()));
        Ok(())
    }
}
