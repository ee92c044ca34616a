use crate::{files, terminal, viewer};
use anyhow::Result;
use std::path::PathBuf;

/// Write the viewer as a static site, which works under any path of any web server
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline site public && python3 -m http.server --bind 127.0.0.1 -d public")]
pub struct Site {
    /// The folder to write into; it is made if need be
    dir: PathBuf,
}

impl Site {
    pub fn run(self) -> Result<()> {
        files::create_folder(&self.dir)?;
        for (name, bytes) in viewer::FILES {
            files::write(&self.dir.join(name), bytes)?;
        }
        terminal::note(&format!("wrote the viewer to {}. Serve that folder with any web server.", self.dir.display()));
        Ok(())
    }
}
