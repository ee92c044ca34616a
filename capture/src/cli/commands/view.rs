use crate::cli::load;
use crate::cli::server;
use crate::os::files;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// Open a profile in the browser, served from this machine only
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline view profile.ember")]
pub struct View {
    /// A profile, or a folder that `watch` fills; - is standard input
    file: PathBuf,
    #[command(flatten)]
    serving: Serving,
}

#[derive(clap::Args, Default)]
pub struct Serving {
    /// The port to listen on [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address; start no browser
    #[arg(long)]
    no_open: bool,
}

impl Serving {
    pub fn serve(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        self.offer(&server::Content::Profile { name: files::plain_name(path), bytes })
    }

    fn offer(&self, content: &server::Content) -> Result<()> {
        server::serve(content, self.port.unwrap_or(0), !self.no_open)
    }
}

impl View {
    pub fn run(self) -> Result<()> {
        if self.file.is_dir() {
            let mut history = crate::cli::watching::folder::History::new(&self.file);
            anyhow::ensure!(
                !history.entries().is_empty(),
                "{} is a folder with no recording in it. Give a profile, or a folder that `emberline watch` fills",
                self.file.display()
            );
            return self.serving.offer(&server::Content::History(history.into()));
        }
        // A bad file is better refused here than in a browser tab.
        let mut bytes = files::read(&self.file)?;
        let profile = load::parse(&self.file, &bytes)?;
        if profile.meta.origin == "perf.data" {
            // The browser cannot read the binaries that name its addresses, so it is given a bundle.
            bytes.clear();
            emberline_shared::bundle::write(&profile, &mut bytes)?;
        }
        drop(profile);
        self.serving.serve(&self.file, bytes)
    }
}
