use crate::cli::load::Original;
use crate::cli::terminal;
use crate::os::Output;
use crate::sources::folders;
use crate::sources::options;
use anyhow::Result;
use std::path::PathBuf;

/// Turn another profiler's file into a bundle, with its source
///
/// A perf.data or gperftools file is symbolised with the binaries on this machine, and gets its source as a recording does.
/// For any other format, source is read only from under --source-root, which is searched at any depth.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  emberline import perf.data -o profile.ember\n  emberline import cpu.pprof --source-root . -o profile.ember"
)]
pub struct Import {
    /// A profile; - is standard input
    file: PathBuf,
    /// Where to write
    #[arg(short, long, value_name = "OUT.ember", default_value = "profile.ember")]
    output: PathBuf,
    #[command(flatten)]
    sources: options::Options,
}

impl Import {
    pub fn run(self) -> Result<()> {
        let output = Output::prepare(&self.output)?;
        let mut original = Original::open_with(&self.file, &self.sources)?;
        self.sources.claims.store_in(&mut original.profile);
        for root in self.sources.roots() {
            terminal::note(&folders::attach(&mut original.profile, root));
        }
        self.sources.drop_unwanted(&mut original.profile);
        output.write(|out| original.write_copy(out))?;
        // The bundle is written, so a summary that cannot be shown is no failure.
        let _ = terminal::summary::print(&mut anstream::stderr(), &mut original.into_session(None), &self.output);
        Ok(())
    }
}
