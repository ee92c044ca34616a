//! The repository and commit of a build that is in no checkout.

use super::Options;
use emberline_shared::profile::{FileState, Forge, Upstream};
use emberline_shared::source::links::web_address;
use std::path::{Path, PathBuf};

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
