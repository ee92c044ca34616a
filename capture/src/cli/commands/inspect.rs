use crate::cli::load;
use crate::cli::terminal::{QUIET, STRONG};
use anyhow::Result;
use emberline_shared::query::{DisclosureQuery, Query, Session};
use emberline_shared::text::printable;
use std::io::Write;
use std::path::PathBuf;

/// List all that a bundle discloses, before you share it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline inspect profile.ember")]
pub struct Inspect {
    /// A profile; - is standard input
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let sections = DisclosureQuery::default().answer(&mut Session::new(load::profile(&self.file)?, None));
        if self.json {
            return crate::os::Output::prepare("-".as_ref())?.write_json(&sections);
        }
        let out = &mut anstream::stdout().lock();
        for section in sections {
            let cure = section
                .removed_by
                .filter(|_| !section.items.is_empty())
                .map(|option| format!("  (emberline redact {option})"));
            writeln!(out, "{STRONG}{}{STRONG:#}{QUIET}{}{QUIET:#}", section.title, cure.unwrap_or_default())?;
            let none = section.items.is_empty().then_some("none");
            section
                .items
                .iter()
                .map(String::as_str)
                .chain(none)
                .try_for_each(|item| writeln!(out, "  {}", printable(item)))?;
        }
        Ok(writeln!(out, "\n{QUIET}A bundle never holds environment variables or the memory of the stack.{QUIET:#}")?)
    }
}
