use crate::cli::load::Original;
use crate::cli::terminal;
use crate::os::Output;
use crate::sources::claims::Claims;
use anyhow::{Context, Result, anyhow};
use emberline_shared::bundle;
use emberline_shared::edit::Merger;
use emberline_shared::profile::Profile;
use std::path::PathBuf;

/// Add profiles up, whatever their formats
///
/// Their default metrics are added, and the others that all of them have. Units of time are converted; other units must match.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline merge monday.ember tuesday.pb.gz -o week.ember")]
pub struct Merge {
    /// The profiles; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where to write
    #[arg(short, long, value_name = "OUT.ember")]
    output: PathBuf,
    /// Add up this metric instead of each file's default
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    #[command(flatten)]
    claims: Claims,
}

fn merged(paths: &[PathBuf], metric: Option<&str>) -> Result<Profile> {
    let mut merger = Merger::default();
    for path in paths {
        let profile = Original::open(path)?.without_unknown_parts();
        merger.add(profile, metric).with_context(|| format!("cannot add {}", path.display()))?;
    }
    let profile = merger.finish();
    profile.validate().map_err(|reason| anyhow!("the profiles cannot be added: {reason}"))?;
    Ok(profile)
}

impl Merge {
    pub fn run(self) -> Result<()> {
        let output = Output::prepare(&self.output)?;
        let mut profile = merged(&self.files, self.metric.as_deref())?;
        self.claims.store_in(&mut profile);
        output.write(|out| bundle::write(&profile, out))?;
        for caveat in &profile.meta.caveats {
            terminal::warning(&caveat.message);
        }
        terminal::note(&format!("wrote {}.", self.output.display()));
        Ok(())
    }
}
