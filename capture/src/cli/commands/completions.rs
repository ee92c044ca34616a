use super::Arguments;
use crate::os::files;
use anyhow::Result;
use clap::CommandFactory;
use std::io::Write;
use std::path::PathBuf;

/// Print completions for a shell, or write the man pages
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  emberline completions bash > emberline.bash\n  emberline completions --man man1")]
pub struct Completions {
    #[arg(value_enum, required_unless_present = "man")]
    shell: Option<clap_complete::Shell>,
    /// Write a man page for each command into this folder
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        if let Some(folder) = &self.man {
            files::create_folder(folder)?;
            clap_mangen::generate_to(Arguments::command(), folder)?;
        }
        // The library panics if it cannot write, so it is given a buffer and not standard output.
        let mut script = Vec::new();
        if let Some(shell) = self.shell {
            clap_complete::generate(shell, &mut Arguments::command(), "emberline", &mut script);
        }
        Ok(std::io::stdout().write_all(&script)?)
    }
}
