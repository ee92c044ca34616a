use crate::cli::load::Original;
use crate::cli::server;
use crate::os::files;
use crate::sources::claims::Claims;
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
    #[command(flatten)]
    claims: Claims,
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
        let has_claims = !self.claims.all().is_empty();
        if self.file.is_dir() {
            anyhow::ensure!(
                !has_claims,
                "--mine and --not-mine do not apply to a folder. Give them to `emberline watch`, or use a frame's menu"
            );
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
        let mut original = Original::parse(&self.file, &bytes)?;
        self.claims.store_in(&mut original.profile);
        // The browser cannot read the binaries that name the addresses of perf.data, so it is given a bundle.
        if has_claims || original.profile.meta.origin == "perf.data" {
            bytes.clear();
            original.write_copy(&mut bytes)?;
        }
        drop(original);
        self.serving.serve(&self.file, bytes)
    }
}
