use crate::cli::mcp;
use anyhow::Result;
use std::path::PathBuf;

/// Answer a coding assistant's questions about profiles, by the Model Context Protocol on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline mcp profile.ember")]
pub struct Mcp {
    /// Profiles to have open from the start. The assistant can open others
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Mcp {
    pub fn run(self) -> Result<()> {
        mcp::serve(self.files)
    }
}
