use crate::cli::load::Original;
use crate::cli::terminal;
use crate::os::Output;
use crate::sources::claims::Claims;
use anyhow::Result;
use emberline_shared::bundle;
use emberline_shared::edit::Redaction;
use std::path::PathBuf;

/// Copy a bundle without its source, paths, arguments or host name
///
/// Without any of the four options, all four are removed. The figures stay, and so do the names of functions.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline redact profile.ember --source --host -o shareable.ember")]
pub struct Redact {
    /// A profile; - is standard input
    file: PathBuf,
    /// Where to write
    #[arg(short, long, value_name = "OUT.ember")]
    output: PathBuf,
    /// Remove source text, machine code, and regular expressions that name a frame
    #[arg(long, alias = "sources")]
    source: bool,
    /// Cut paths down to base names, also inside names and arguments, and remove repositories and links
    #[arg(long)]
    paths: bool,
    /// Remove the command's arguments, labels, the names of compared files, and the values of recorded calls
    #[arg(long)]
    arguments: bool,
    /// Remove the host name, and labels that name a machine
    #[arg(long)]
    host: bool,
    #[command(flatten)]
    claims: Claims,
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
        let original = Original::open(&self.file)?;
        if let Some(parts) = &original.unknown_parts {
            terminal::warning(&parts.caveat().message);
        }
        let mut profile = original.without_unknown_parts();
        self.claims.store_in(&mut profile);
        redaction.apply(&mut profile);
        Output::prepare(&self.output)?.write(|out| bundle::write(&profile, out))?;
        terminal::note(&format!("wrote {}. `emberline inspect` lists what is left in it.", self.output.display()));
        Ok(())
    }
}
