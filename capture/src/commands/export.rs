use super::filters::Filters;
use super::report::Thresholds;
use crate::files::{self, Output};
use crate::terminal;
use anyhow::Result;
use emberline_shared::query::{self, Summary};
use std::path::PathBuf;

/// Write a profile in a form that other tools read
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline export profile.ember --format summaries -o perf-summary")]
pub struct Export {
    /// A profile; - is standard input
    file: PathBuf,
    #[arg(long, value_enum)]
    format: Format,
    /// Where to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    thresholds: Thresholds,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A folder of folded stacks, TSV tables and JSON summaries
    Summaries,
    /// One line for each call path
    Folded,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let (mut session, limit) = self.thresholds.open(&self.file)?;
        let filter = self.filters.resolve(&session.profile)?;
        if let Some(message) = session.quality(&filter).caveat_message {
            terminal::warning(&message);
        }
        // Readers of folded stacks call the numbers samples, so they are, unless a metric is asked for.
        let mut counted = filter.clone();
        counted.samples.metric.get_or_insert("samples".into());
        match self.format {
            Format::Folded => {
                Output::prepare(&self.output)?.write(|out| query::write_folded(&mut session, &counted, out))
            }
            Format::Summaries => {
                files::create_folder(&self.output)?;
                let inside = |name: &str| Output::prepare(&self.output.join(name));
                inside("perf.folded.txt")?.write(|out| query::write_folded(&mut session, &counted, out))?;
                for summary in Summary::ALL {
                    let table = summary.table(&mut session, &filter, limit);
                    inside(&format!("{}.tsv", summary.stem()))?.write(|out| table.write_tsv(out))?;
                    inside(&format!("{}.summary.json", summary.stem()))?.write_json(&table)?;
                }
                Ok(())
            }
        }
    }
}
