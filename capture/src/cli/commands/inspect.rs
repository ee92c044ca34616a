use crate::cli::load::Original;
use crate::cli::terminal::{QUIET, STRONG};
use crate::os::{Output, files};
use anyhow::Result;
use emberline_shared::edit::Disclosed;
use emberline_shared::export::PageHeading;
use emberline_shared::query::{DisclosureQuery, Query};
use emberline_shared::text::printable;
use serde_json::{Value, json};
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
        let bytes = files::read(&self.file)?;
        let mut session = Original::parse(&self.file, &bytes)?.into_session(None);
        let mut sections = DisclosureQuery::default().answer(&mut session);
        sections.extend(PageHeading::of_page(&bytes).map(|heading| heading.disclosed()));
        if self.json {
            return Output::prepare("-".as_ref())?.write_json(&as_json(sections));
        }
        // The names of functions can fill many screens, so what can be removed comes last, where it stays in sight.
        sections.sort_by_key(|section| section.removed_by.is_some());
        let out = &mut anstream::stdout().lock();
        for section in sections {
            let cure = match section.removed_by {
                Some(option) if !section.items.is_empty() => format!("  (emberline redact {option})"),
                _ => String::new(),
            };
            writeln!(out, "{STRONG}{}{STRONG:#}{QUIET}{cure}{QUIET:#}", section.title)?;
            if section.items.is_empty() {
                writeln!(out, "  none")?;
            }
            for item in &section.items {
                writeln!(out, "  {}", printable(item))?;
            }
        }
        let limit = if session.profile.meta.calls.rows.is_empty() {
            "A bundle never holds environment variables or the memory of the stack."
        } else {
            "The values of calls can hold whatever the program handles, environment variables too."
        };
        Ok(writeln!(out, "\n{QUIET}{limit}{QUIET:#}")?)
    }
}

/// Scripts rely on a list of these many sections, so the later ones stand under the key `further` of its last.
const TOP_SECTIONS: usize = 11;

fn as_json(mut sections: Vec<Disclosed>) -> Value {
    let further = sections.split_off(TOP_SECTIONS);
    let mut list = json!(sections);
    list[TOP_SECTIONS - 1]["further"] = json!(further);
    list
}
