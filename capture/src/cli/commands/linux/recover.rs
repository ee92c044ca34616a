use crate::assemble::{self, Recording};
use crate::binaries::Binaries;
use crate::cli::terminal;
use crate::collect::Spool;
use crate::os::{Output, machine};
use crate::runtimes::{self, Runtimes};
use crate::sources::{self, Finder};
use anyhow::{Context, Result, ensure};
use emberline_shared::bundle;
use emberline_shared::profile::{Caveat, CaveatKind};
use emberline_shared::query::Session;
use std::path::PathBuf;

const RECOVERED: &str = "The recorder did not finish, and this is what it had written. The last moments may be \
                         missing, and so may waits that had not ended.";

/// Finish a recording whose recorder was killed, from the spool that it left
///
/// Run it on the same machine, while the binaries are still there. The spool is removed once the bundle is written.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline recover profile.ember.spool -o profile.ember")]
pub struct Recover {
    spool: PathBuf,
    /// Where to write
    #[arg(short, long, value_name = "OUT.ember")]
    output: PathBuf,
    #[command(flatten)]
    sources: sources::Options,
}

impl Recover {
    pub fn run(self) -> Result<()> {
        let output = Output::prepare(&self.output)?;
        let cannot = || format!("cannot recover {}", self.spool.display());
        let mut spool = Spool::open(&self.spool).with_context(cannot)?;
        let mut recording = Recording::read(&mut spool, Binaries::of_ended_processes()).with_context(cannot)?;
        ensure!(
            recording.header.meta.sampling.is_some(),
            "{}: the recorder ended before it had begun, so there is nothing in it",
            cannot()
        );
        recording.has_foreign_kernel = recording.header.boot_id != machine::boot_id();
        recording.header.meta.caveats.push(Caveat::of(CaveatKind::Recovered, RECOVERED));
        let scratch = recording.header.scratch.clone();
        let managed = recording.managed.clone();
        let profile = assemble::profile(recording, &Runtimes::default(), &mut Finder::new(&self.sources)?);
        profile.validate().map_err(anyhow::Error::msg).with_context(cannot)?;
        output.write(|out| bundle::write(&profile, out))?;

        if let Some(scratch) = scratch
            && runtimes::is_scratch(&scratch)
        {
            for process in managed.values() {
                runtimes::remove_leftovers(process);
            }
            runtimes::release_scratch(&scratch);
        }
        spool.remove();
        // The bundle is written, so a summary that cannot be shown is no failure.
        let _ = terminal::summary::print(&mut anstream::stderr(), &mut Session::new(profile, None), &self.output);
        Ok(())
    }
}
