//! What the user can say about where source is, and how much of it to keep.

use super::claims::Claims;
use emberline_shared::analysis::Kind;
use emberline_shared::analysis::classify::Classifier;
use emberline_shared::profile::{Forge, Profile, Trust};
use emberline_shared::source::links::web_address;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Keep {
    /// Like all, but a short recording leaves out library files that cost little; `enrich` adds them
    #[default]
    Auto,
    /// Your own files and all those of libraries
    All,
    /// Your own files only
    Mine,
    /// No source text and no machine code
    None,
}

impl Keep {
    pub fn includes(self, kind: Kind) -> bool {
        match self {
            Self::Auto | Self::All => true,
            Self::Mine => kind == Kind::Mine,
            Self::None => false,
        }
    }
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Source")]
pub struct Options {
    /// Which source files to keep
    #[arg(long, value_enum, default_value = "auto")]
    pub sources: Keep,
    /// Look for files under this folder, by the ends of their paths (repeatable)
    #[arg(long, value_name = "DIR", value_parser = existing)]
    pub source_root: Vec<PathBuf>,
    /// Look for files built under FROM in TO (repeatable)
    #[arg(long, value_name = "FROM=TO", value_parser = parse_mapping)]
    pub path_map: Vec<(PathBuf, PathBuf)>,
    /// An archive made by `emberline sources`, or a folder of them (repeatable)
    #[arg(long, value_name = "FILE|DIR", value_parser = existing)]
    pub source_archive: Vec<PathBuf>,
    /// Look for separate debug info here, as in /usr/lib/debug (repeatable)
    #[arg(long, value_name = "DIR", value_parser = existing)]
    pub debug_dir: Vec<PathBuf>,
    /// The repository of your own files, for links [default: git's remote, or the CI's]
    #[arg(long, value_name = "URL", value_parser = parse_repository)]
    pub repository: Option<String>,
    /// The commit that was built, where there is no checkout [default: the CI's]
    #[arg(long, value_name = "HASH")]
    pub commit: Option<String>,
    /// The kind of a self-hosted forge, where its address does not tell
    #[arg(long, value_name = "github|gitlab|bitbucket|azure|gitea")]
    pub forge: Option<Forge>,
    #[command(flatten)]
    pub claims: Claims,
}

impl Options {
    /// The folders that the user has pointed to.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        self.source_root.iter().chain(self.path_map.iter().map(|(_, to)| to)).map(PathBuf::as_path)
    }

    /// Takes out the text that `--sources` does not keep.
    pub fn drop_unwanted(&self, profile: &mut Profile) {
        let kinds = Classifier::new(profile, self.claims.all()).kinds_of_all_files();
        for (file, &kind) in profile.files.rows_mut().iter_mut().zip(kinds.rows()) {
            if file.content.is_some() && !self.sources.includes(kind) {
                file.content = None;
                file.trust = Trust::Missing;
                file.evidence = "It was left out by --sources.".into();
            }
        }
        profile.forget_unused_sources();
    }
}

fn existing(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

fn parse_mapping(text: &str) -> Result<(PathBuf, PathBuf), String> {
    let (from, to) = text.split_once('=').ok_or("expected FROM=TO, such as /build=/home/me/app")?;
    Ok((from.into(), existing(to).map_err(|error| format!("{to}: {error}"))?))
}

fn parse_repository(remote: &str) -> Result<String, &'static str> {
    web_address(remote).ok_or("expected an http, https or SSH address of a repository")
}
