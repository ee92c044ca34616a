use super::view::Serving;
use crate::cli::terminal;
use crate::cli::viewer;
use crate::os::files;
use anyhow::{Context, Result, ensure};
use std::process::Command;

const SOURCE: &str = include_str!("../../../demo/bookworm.rs");

/// Build a small program, record it and open the result
///
/// Where that cannot be done, it says why and opens a stored recording of the same program.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline demo")]
pub struct Demo {
    #[command(flatten)]
    serving: Serving,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        let bytes = record_afresh().or_else(|error| {
            terminal::warning(&format!("{error:#}. Opening a stored recording instead."));
            viewer::file(viewer::DEMO_NAME).map(Vec::from).context("this build has no stored recording")
        })?;
        self.serving.serve(viewer::DEMO_NAME.as_ref(), bytes)
    }
}

fn record_afresh() -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().context("no temporary folder")?;
    let [source, program, bundle] = ["bookworm.rs", "bookworm", viewer::DEMO_NAME].map(|name| folder.path().join(name));
    files::write(&source, SOURCE.as_bytes())?;
    terminal::note("building a small program to record");
    let mut rustc = Command::new("rustc");
    rustc.args(["-O", "-g", "--edition=2021", "-o"]).args([&program, &source]);
    ensure!(rustc.status().context("rustc cannot be run")?.success(), "rustc could not build it");
    ensure!(super::linux::record(&program, &bundle), "it could not be recorded");
    files::read(&bundle)
}
