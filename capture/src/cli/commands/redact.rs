use crate::cli::load;
use crate::cli::terminal;
use crate::os::Output;
use anyhow::Result;
use emberline_shared::bundle;
use emberline_shared::query::Redaction;
use std::path::PathBuf;

/// Copy a bundle without its source, paths, arguments or host name
///
/// Without any of the four options, all four are removed. The figures and function names stay.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline redact profile.ember --source --host -o shareable.ember")]
pub struct Redact {
    /// A profile; - is standard input
    file: PathBuf,
    /// Where to write
    #[arg(short, long, value_name = "OUT.ember")]
    output: PathBuf,
    /// Remove source text and machine code
    #[arg(long, alias = "sources")]
    source: bool,
    /// Cut paths down to base names, and remove repositories and links
    #[arg(long)]
    paths: bool,
    /// Remove the command's arguments, labels, and the arguments and results of recorded calls
    #[arg(long)]
    arguments: bool,
    /// Remove the host name
    #[arg(long)]
    host: bool,
}

impl Redact {
    pub fn run(self) -> Result<()> {
        let Self { source, paths, arguments, host, .. } = self;
        let asked = Redaction { source, paths, arguments, host };
        let redaction = if asked == Redaction::default() {
            Redaction { source: true, paths: true, arguments: true, host: true }
        } else {
            asked
        };
        let mut profile = load::profile(&self.file)?;
        redaction.apply(&mut profile);
        Output::prepare(&self.output)?.write(|out| bundle::write(&profile, out))?;
        terminal::note(&format!("wrote {}. `emberline inspect` lists what is left in it.", self.output.display()));
        Ok(())
    }
}
