use super::filters::Filters;
use super::view::Serving;
use crate::cli::load::Original;
use crate::cli::terminal;
use crate::cli::terminal::comparison as print;
use crate::os::Output;
use anyhow::{Context, Result, anyhow};
use emberline_shared::analysis::comparison::Verdict;
use emberline_shared::edit;
use emberline_shared::export::ExportFormat;
use emberline_shared::profile::Profile;
use emberline_shared::query::{ComparisonQuery, Query};
use std::io::{self, Write};
use std::path::PathBuf;

/// Compare two profiles, or two sets of runs, and tell change from noise
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  emberline diff old.ember new.ember --open\n  \
    emberline diff --before a1.ember a2.ember --after b1.ember b2.ember --fail-above 5")]
pub struct Diff {
    /// BEFORE and AFTER, in any format; or one comparison that -o saved
    #[arg(value_name = "FILE", num_args = 1..=2, required_unless_present = "before", conflicts_with_all = ["before", "after"])]
    files: Vec<PathBuf>,
    /// Runs before the change (repeatable)
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "after")]
    before: Vec<PathBuf>,
    /// Runs after it (repeatable)
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "before")]
    after: Vec<PathBuf>,
    /// Exit with 3 if the total, or a function, grew by over this much of the total before; with 4 if noise hides it
    #[arg(long, value_name = "PERCENT", value_parser = parse_threshold, allow_hyphen_values = true)]
    fail_above: Option<f64>,
    /// Compare shares of each side's total instead of costs
    #[arg(long)]
    shares: bool,
    /// How to print it
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Save the comparison as one bundle, with both versions of the source
    #[arg(short, long, value_name = "OUT.ember")]
    output: Option<PathBuf>,
    /// Open it in the browser
    #[arg(long, conflicts_with = "fail_above")]
    open: bool,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Markdown,
}

fn parse_threshold(text: &str) -> Result<f64, &'static str> {
    let percent =
        text.trim_end_matches('%').parse().ok().filter(|percent: &f64| percent.is_finite() && *percent >= 0.0);
    percent.ok_or("give a percentage of 0 or more, such as 5")
}

impl Diff {
    /// The comparison that was given, or else that of the given files.
    fn open_comparison(&self) -> Result<Original> {
        let [before, after] = match &self.files[..] {
            [saved] => return Original::open(saved),
            [_, _] => [&self.files[..1], &self.files[1..]],
            _ => [&self.before[..], &self.after],
        };
        let profile = edit::pair([self.open_side(before)?, self.open_side(after)?], self.filters.metric.as_deref())
            .context("the files cannot be compared")?;
        profile.validate().map_err(|reason| anyhow!("the files cannot be compared: {reason}"))?;
        Ok(Original { profile, unknown_parts: None })
    }

    /// The name of a side, and its runs.
    fn open_side(&self, paths: &[PathBuf]) -> Result<(String, Vec<Profile>)> {
        let mut runs = Vec::new();
        for path in paths {
            let original = Original::open(path)?;
            // Unknown parts are lost only to a comparison that is saved.
            if self.output.is_some()
                && let Some(parts) = &original.unknown_parts
            {
                terminal::warning(&parts.caveat().message);
                runs.push(original.without_unknown_parts());
            } else {
                runs.push(original.profile);
            }
        }
        let first = paths[0].file_name().unwrap_or_default().to_string_lossy();
        let name = if paths.len() > 1 { format!("{first} and {} more", paths.len() - 1) } else { first.into() };
        Ok((name, runs))
    }

    /// Gives the exit status.
    pub fn run(self) -> Result<u8> {
        let output = self.output.as_deref().map(Output::prepare).transpose()?;
        let mut session = self.open_comparison()?.into_session(None);
        let filter = self.filters.resolve(&session.profile)?;
        let format = if self.json { Format::Json } else { self.format };
        let claims = filter.only_claims();
        let query = ComparisonQuery {
            filter,
            shares: self.shares,
            threshold_percent: self.fail_above,
            most_rows: (format != Format::Json).then_some(15),
        };
        let compared =
            query.answer(&mut session).context("that file is no comparison. Give two: emberline diff BEFORE AFTER")?;
        if let Some(output) = output {
            output.write(|out| ExportFormat::Bundle.write(&mut session, &claims, out))?;
        }

        let source = print::worst_source(&mut session, &query, &compared);
        let out = &mut anstream::stdout().lock();
        let printed = match format {
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&compared).map_err(io::Error::from)?),
            Format::Table => print::table(out, &compared, source.as_ref()),
            Format::Markdown => print::markdown(out, &compared, source.as_ref()),
        };
        // The gate's status must not depend on whether anyone reads this.
        if let Err(error) = printed
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            return Err(error.into());
        }
        if self.open {
            let mut bytes = Vec::new();
            ExportFormat::Bundle.write(&mut session, &claims, &mut bytes)?;
            Serving::default().serve("comparison.ember".as_ref(), bytes)?;
        }
        Ok(match self.fail_above.and(Some(compared.verdict)) {
            Some(Verdict::Regression) => 3,
            Some(Verdict::Inconclusive) => 4,
            Some(Verdict::Pass) | None => 0,
        })
    }
}
