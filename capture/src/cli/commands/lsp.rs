use crate::cli::filters::Filters;
use crate::cli::lsp;
use anyhow::{Result, ensure};
use emberline_shared::quality::parse_percent_limit;
use std::path::PathBuf;

/// Show a profile's costs in an editor, as a language server on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline lsp profile.ember --my-code")]
pub struct Lsp {
    /// A profile. It need not exist yet, and is read again whenever it changes
    file: PathBuf,
    /// Give no hint to a line or function under this percentage [default: 0.5, or the recording's]
    #[arg(long, value_name = "P", value_parser = parse_percent_limit, allow_hyphen_values = true)]
    percent_limit: Option<f64>,
    /// Some editors add this to every language server's command
    #[arg(long, hide = true)]
    stdio: bool,
    #[command(flatten)]
    filters: Filters,
}

impl Lsp {
    pub fn run(self) -> Result<()> {
        ensure!(self.file.as_os_str() != "-", "standard input carries the editor's messages. Give the profile's path");
        lsp::serve(lsp::Settings { file: self.file, percent_limit: self.percent_limit, filters: self.filters })
    }
}
