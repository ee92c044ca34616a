use super::report::print_json;
use crate::cli::filters::{FilterWords, Filters};
use crate::cli::terminal::drill::Steps;
use crate::cli::terminal::{self, annotation, layout};
use crate::cli::{annotation_json, load};
use anyhow::{Result, bail};
use emberline_shared::analysis::{Filter, GroupBy};
use emberline_shared::profile::SideName;
use emberline_shared::query::{self, Annotation, Session, Subject};
use std::io::Write;
use std::path::PathBuf;

/// Print the source of a function or a file, with the cost of each line; of a comparison, both versions
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  emberline annotate profile.ember parse_row\n  emberline annotate profile.ember app.c:4"
)]
pub struct Annotate {
    /// A profile; - is standard input
    file: PathBuf,
    /// A function's name or the end of it, such as Lexer::next; PATH:LINE for the function there; or PATH for a file
    #[arg(value_name = "FUNCTION|PATH[:LINE]")]
    subject: String,
    /// Print JSON instead of a listing
    #[arg(long)]
    json: bool,
    /// Draw figures on source that changed after the build, although its lines may have moved
    #[arg(long)]
    trust_stale: bool,
    // It comes first, since a derived parser removes the values that it reads.
    #[command(flatten)]
    filter_words: FilterWords,
    #[command(flatten)]
    filters: Filters,
}

impl Annotate {
    pub fn run(self) -> Result<()> {
        let mut session = Session::new(load::profile(&self.file)?, None);
        let filter = self.filters.resolve(&session.profile)?.grouped_by(GroupBy::Function);
        let subject = query::subject(&mut session, &filter, &self.subject)?;
        if let Subject::Functions(functions) = &subject
            && functions.len() > 1
        {
            let mut several = query::several_functions(&mut session, &filter, &self.subject, functions);
            let shown = if functions.len() > query::MOST_ANNOTATIONS { "only the costliest" } else { "all" };
            several.message =
                format!("{} functions have that name, and {shown} are shown. For one, give:", functions.len());
            terminal::warning(&several.message);
            terminal::candidates(&several);
        }
        if session.profile.meta.sides.is_some() && filter.chosen_side().is_none() {
            return self.print_both_sides(&mut session, &filter, &subject);
        }
        let annotations = query::annotate_subject(&mut session, &filter, &subject)?;
        if self.json {
            return print_json(&annotation_json::of_all(&mut session, &filter, &annotations, self.trust_stale));
        }
        if let Some(message) = session.quality(&filter).caveat_message {
            terminal::warning(&message);
        }
        let out = &mut layout::stdout();
        for (index, annotation) in annotations.iter().enumerate() {
            if index > 0 {
                writeln!(out)?;
            }
            annotation::print(out, annotation, self.trust_stale, &subject)?;
        }
        self.print_next_step(out, &mut session, &filter, &subject, &annotations[0])
    }

    fn steps(&self) -> Steps<'_> {
        Steps { file: self.file.to_string_lossy().into(), filter_words: &self.filter_words.0 }
    }

    /// From a file to its hottest line, and from a function to where its cost goes, or else comes from.
    fn print_next_step(
        &self,
        out: &mut layout::Fitted<impl Write>,
        session: &mut Session,
        filter: &Filter,
        subject: &Subject,
        annotation: &Annotation,
    ) -> Result<()> {
        if let (Subject::File(_), Some((file, cost))) = (subject, annotation.hottest_own_line()) {
            let place = format!("{}:{}", query::text_for_file(&session.profile, &file.path), cost.line);
            return Ok(self.steps().print(out, "the function with the hottest line", &["annotate", &place])?);
        }
        let function = query::functions_in(session, filter, subject)?[0];
        let name = query::text_for_function(session, filter, function);
        if annotation.own.weight < annotation.total.weight / 2.0 {
            return Ok(self.steps().print_option(out, "what it calls", "--callees", &name)?);
        }
        Ok(self.steps().print_option(out, "who calls it", "--callers", &name)?)
    }

    fn print_both_sides(&self, session: &mut Session, filter: &Filter, subject: &Subject) -> Result<()> {
        let functions = match subject {
            // A line's number is that of the newer text.
            Subject::Line(..) => query::functions_in(session, &filter.on_side(Some(SideName::After)), subject)?,
            _ => query::functions_in(session, filter, subject)?,
        };
        let changes = query::annotate_changes_of(session, filter, &functions, self.trust_stale);
        if changes.is_empty() {
            bail!("{} has no samples, or the filters leave it none", self.subject);
        }
        if matches!(subject, Subject::File(_)) && functions.len() > query::MOST_ANNOTATIONS {
            terminal::warning("only the costliest functions of that file are shown.");
        }
        if self.json {
            return print_json(&annotation_json::of_changes(&changes));
        }
        let out = &mut layout::stdout();
        for (index, change) in changes.iter().enumerate() {
            if index > 0 {
                writeln!(out)?;
            }
            terminal::function_change::print(out, change)?;
        }
        Ok(self.steps().print(out, "the lines that changed most", &["diff", "--by", "line"])?)
    }
}
