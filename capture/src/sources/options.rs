//! What the user can say about where source is, and how much of it to keep.

use emberline_shared::analysis::{Kind, classify};
use emberline_shared::profile::{FileState, Forge, Profile, Trust, Upstream};
use emberline_shared::source::links::web_address;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Keep {
    /// Your own files and those of libraries
    #[default]
    All,
    /// Your own files only
    Mine,
    /// No source text and no machine code
    None,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Source")]
pub struct Options {
    /// Which source files to keep
    #[arg(long, value_enum, default_value = "all")]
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
}

impl Options {
    /// The folders that the user has pointed to.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        self.source_root.iter().chain(self.path_map.iter().map(|(_, to)| to)).map(PathBuf::as_path)
    }

    /// Takes out the text that `--sources` does not keep.
    pub fn drop_unwanted(&self, profile: &mut Profile) {
        let is_kept = |path: &str| {
            self.sources == Keep::All || self.sources == Keep::Mine && classify::kind_of_path(path) == Kind::Mine
        };
        for file in profile.files.rows_mut().iter_mut().filter(|file| file.content.is_some() && !is_kept(&file.path)) {
            (file.content, file.trust, file.evidence) = (None, Trust::Missing, "It was left out by --sources.".into());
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

/// For each CI system: the variables whose values, joined by slashes, are the repository; then those
/// of the commit and of the checkout's folder. Gitea also sets GitHub's, so it comes first.
const CI_SYSTEMS: [(&str, Forge, &[&str], &str, &str); 5] = [
    ("GITEA_ACTIONS", Forge::Gitea, &["GITHUB_SERVER_URL", "GITHUB_REPOSITORY"], "GITHUB_SHA", "GITHUB_WORKSPACE"),
    ("GITHUB_SHA", Forge::GitHub, &["GITHUB_SERVER_URL", "GITHUB_REPOSITORY"], "GITHUB_SHA", "GITHUB_WORKSPACE"),
    ("CI_COMMIT_SHA", Forge::GitLab, &["CI_PROJECT_URL"], "CI_COMMIT_SHA", "CI_PROJECT_DIR"),
    ("BITBUCKET_COMMIT", Forge::Bitbucket, &["BITBUCKET_GIT_HTTP_ORIGIN"], "BITBUCKET_COMMIT", "BITBUCKET_CLONE_DIR"),
    ("BUILD_SOURCEVERSION", Forge::Azure, &["BUILD_REPOSITORY_URI"], "BUILD_SOURCEVERSION", "BUILD_SOURCESDIRECTORY"),
];

/// The repository as the options or the CI give it.
pub struct Stated {
    pub repository: Option<String>,
    pub forge: Option<Forge>,
    commit: Option<String>,
    /// Folders that may be the top of the checkout.
    tops: Vec<PathBuf>,
}

impl Stated {
    pub fn new(options: &Options) -> Self {
        let variable = |name: &&str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let ci = CI_SYSTEMS.iter().find(|system| variable(&system.0).is_some());
        let ci_repository =
            ci.and_then(|system| web_address(&system.2.iter().map(variable).collect::<Option<Vec<_>>>()?.join("/")));
        // Azure Pipelines also builds repositories of other forges; its own are told by their address.
        let ci_forge = ci.map(|system| system.1).filter(|&forge| forge != Forge::Azure && options.repository.is_none());
        let given =
            options.source_root.iter().chain(options.path_map.iter().flat_map(|(from, to)| [to, from])).cloned();
        Self {
            repository: options.repository.clone().or(ci_repository),
            forge: options.forge.or(ci_forge),
            commit: options.commit.clone().or(ci.and_then(|system| variable(&system.3))),
            tops: given
                .chain(ci.and_then(|system| variable(&system.4)).map(PathBuf::from))
                .chain(std::env::current_dir())
                .collect(),
        }
    }

    /// For a file that is in no checkout. A relative path is taken to start at the repository's top.
    pub fn upstream(&self, path: &Path) -> Option<Upstream> {
        let inside = self.tops.iter().filter(|top| top.parent().is_some()).find_map(|top| path.strip_prefix(top).ok());
        let inside = inside.or(path.is_relative().then_some(path))?.to_string_lossy();
        let path = emberline_shared::source::supply::path_parts(&inside).join("/");
        Some(Upstream {
            repository: Some(self.repository.clone()?),
            forge: self.forge,
            commit: self.commit.clone()?,
            path,
            state: FileState::Unknown,
        })
    }
}
