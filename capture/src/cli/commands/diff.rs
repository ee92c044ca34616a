use super::presenting::Presenting;
use crate::cli::filters::Filters;
use crate::cli::load::Original;
use crate::cli::terminal;
use anyhow::{Context, Result, anyhow, ensure};
use emberline_shared::edit;
use emberline_shared::profile::Profile;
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
    #[command(flatten)]
    presenting: Presenting,
    #[command(flatten)]
    filters: Filters,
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
            if self.presenting.output.is_some()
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

    /// A saved comparison may replace itself, but none may replace a recording that it was made of.
    fn check_output(&self) -> Result<()> {
        let output = self.presenting.output.as_ref().and_then(|path| path.canonicalize().ok());
        let mut inputs = self.files.iter().chain(&self.before).chain(&self.after);
        let is_input = output.is_some() && inputs.any(|path| path.canonicalize().ok() == output);
        ensure!(
            !is_input || self.files.len() == 1,
            "-o would overwrite one of the files that are compared. Choose another name"
        );
        Ok(())
    }

    /// Gives the exit status.
    pub fn run(self) -> Result<u8> {
        self.check_output()?;
        let output = self.presenting.prepare_output()?;
        let session = self.open_comparison()?.into_session(None);
        let filter = self.filters.resolve(&session.profile)?;
        self.presenting.present(session, filter, output)
    }
}
