use crate::cli::load;
use crate::cli::terminal;
use crate::cli::watching::Labels;
use crate::cli::watching::pyroscope::{self, Server};
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};

const PAUSES_S: [u64; 2] = [1, 2];

/// Send the CPU time of profiles to Grafana Pyroscope
///
/// It authenticates with EMBERLINE_PUSH_TOKEN, or EMBERLINE_PUSH_USER and EMBERLINE_PUSH_PASSWORD, and EMBERLINE_PUSH_TENANT.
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
        self.files
            .iter()
            .try_for_each(|path| self.push(path).with_context(|| format!("cannot push {}", path.display())))
    }

    fn push(&self, path: &Path) -> Result<()> {
        let (mut profile, request, mut pauses) =
            (load::profile(path)?, tempfile::NamedTempFile::new()?, PAUSES_S.into_iter());
        self.labels.apply(&mut profile.meta);
        std::fs::write(&request, pyroscope::request(profile)?)?;
        while let Err(refusal) = self.url.send(request.path()) {
            let Some(pause) = pauses.next().filter(|_| !refusal.is_final) else { bail!(refusal.reason) };
            std::thread::sleep(std::time::Duration::from_secs(pause));
        }
        terminal::note(&format!("pushed {}.", path.display()));
        Ok(())
    }
}
