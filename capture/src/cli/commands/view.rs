use crate::cli::filters::{FilterWords, Filters};
use crate::cli::load::Original;
use crate::cli::{load, screen, server};
use crate::os::files;
use anyhow::Result;
use emberline_shared::formats::gperftools;
use emberline_shared::query::Session;
use std::path::{Path, PathBuf};

/// Open a profile in the browser, served from this machine only; or in the terminal
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  emberline view profile.ember\n  emberline view --terminal profile.ember")]
pub struct View {
    /// A profile, or a folder that `watch` fills; - is standard input
    file: PathBuf,
    /// Show it in this terminal
    #[arg(long, conflicts_with_all = ["port", "no_open"])]
    terminal: bool,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    filter_words: FilterWords,
    #[command(flatten)]
    filters: Filters,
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
        self.offer(&server::Content::Profile { name: files::plain_name(path), bytes }, "")
    }

    fn offer(&self, content: &server::Content, fragment: &str) -> Result<()> {
        server::serve(content, fragment, self.port.unwrap_or(0), !self.no_open)
    }
}

impl View {
    fn is_of_windows(&self) -> bool {
        self.file.is_dir() && !files::is_perf_folder(&self.file)
    }

    fn show_in_terminal(&self) -> Result<()> {
        anyhow::ensure!(
            !self.is_of_windows(),
            "--terminal shows one file. Give a recording in that folder, or a merge of some"
        );
        screen::require_terminal()?;
        let session = Session::new(load::profile(&self.file)?, None);
        let view = self.filters.view(self.filters.resolve_for_opening(&session.profile)?);
        screen::show(session, view, &self.filters.linked_extras(), &self.file)
    }

    pub fn run(mut self) -> Result<()> {
        if self.terminal {
            return self.show_in_terminal();
        }
        let claims = std::mem::take(&mut self.filters.claims);
        let has_claims = !claims.all().is_empty();
        let has_filters = self.filter_words.0.len() > claims.all().len();
        if self.is_of_windows() {
            anyhow::ensure!(
                !has_claims,
                "--mine and --not-mine do not apply to a folder. Give them to `emberline watch`, or use a frame's menu"
            );
            anyhow::ensure!(!has_filters, "filters do not apply to a folder. Choose them in the page");
            let mut history = crate::cli::watching::folder::History::new(&self.file);
            anyhow::ensure!(
                !history.entries().is_empty(),
                "{} is a folder with no recording in it. Give a profile, or a folder that `emberline watch` fills",
                self.file.display()
            );
            return self.serving.offer(&server::Content::History(history.into()), "");
        }
        // A bad file is better refused here than in a browser tab.
        let mut bytes = files::read(&self.file)?;
        let mut original = Original::parse(&self.file, &bytes)?;
        claims.store_in(&mut original.profile);
        // The browser cannot read the binaries that name the addresses of these, so it is given a bundle.
        if has_claims || ["perf.data", gperftools::ORIGIN].contains(&&*original.profile.meta.origin) {
            bytes.clear();
            original.write_copy(&mut bytes)?;
        }
        let mut fragment = String::new();
        if has_filters {
            let view = self.filters.view(self.filters.resolve(&original.profile)?);
            fragment = self.filters.linked_extras().to_fragment(&view);
        }
        drop(original);
        self.serving.offer(&server::Content::Profile { name: files::plain_name(&self.file), bytes }, &fragment)
    }
}
