use super::filters::{Filters, require_function};
use crate::cli::load;
use crate::cli::terminal;
use anyhow::{Result, bail};
use emberline_shared::analysis::Filter;
use emberline_shared::query::{self, Session};
use std::io::Write;
use std::path::PathBuf;

/// Print a function's source, with the cost of each line; of a comparison, both versions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline annotate profile.ember parse_row")]
pub struct Annotate {
    /// A profile; - is standard input
    file: PathBuf,
    /// Its whole name, or the end of its path, such as Lexer::next
    function: String,
    /// Draw figures on source that changed after the build, although its lines may have moved
    #[arg(long)]
    trust_stale: bool,
    #[command(flatten)]
    filters: Filters,
}

impl Annotate {
    pub fn run(self) -> Result<()> {
        let mut session = Session::new(load::profile(&self.file)?, None);
        let filter = self.filters.resolve(&session.profile)?;
        require_function(&session.profile, &self.function)?;
        if session.profile.meta.sides.is_some() && filter.chosen_side().is_none() {
            return self.print_both_sides(&mut session, &filter);
        }
        let annotations = query::annotate(&mut session, &filter, &self.function);
        if annotations.is_empty() {
            bail!("{} has no samples, or the filters leave it none", self.function);
        }
        if let Some(message) = session.quality(&filter).caveat_message {
            terminal::warning(&message);
        }
        if annotations.len() == query::MOST_ANNOTATIONS {
            terminal::warning("many functions have that name; only the costliest are shown.");
        }
        let out = &mut anstream::stdout().lock();
        for (index, annotation) in annotations.iter().enumerate() {
            if index > 0 {
                writeln!(out)?;
            }
            terminal::annotation::print(out, annotation, self.trust_stale)?;
        }
        Ok(())
    }

    fn print_both_sides(&self, session: &mut Session, filter: &Filter) -> Result<()> {
        let changes = query::annotate_change(session, filter, &self.function, self.trust_stale);
        if changes.is_empty() {
            bail!("{} has no samples, or the filters leave it none", self.function);
        }
        let out = &mut anstream::stdout().lock();
        for (index, change) in changes.iter().enumerate() {
            if index > 0 {
                writeln!(out)?;
            }
            terminal::function_change::print(out, change)?;
        }
        Ok(())
    }
}
