//! Asks git which repository a file is in, and which other versions of it there are.

use emberline_shared::source::links::web_address;
use std::cell::Cell;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

/// How far back the history of one file is searched.
const MOST_VERSIONS: &str = "--max-count=200";

pub struct Repository {
    pub top: PathBuf,
    pub head: Option<String>,
    pub address: Option<String>,
    /// One `git cat-file --batch` for all files: starting git for each would take longer than all else.
    reader: Cell<Option<Reader>>,
}

struct Reader(Child);

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Where git keeps one version of a file.
#[derive(Clone, PartialEq)]
pub enum Version {
    Index,
    Stash(String),
    Commit(String),
}

impl Version {
    pub fn describe(&self) -> String {
        match self {
            Self::Index => "git's index".into(),
            Self::Stash(id) => format!("the stash {id:.10}"),
            Self::Commit(id) => format!("commit {id:.10}"),
        }
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

/// The outer `None` is a git that no longer answers. An answer is `ID TYPE SIZE`, the bytes and a line end; or `NAME missing`.
fn ask_for_blob(git: &mut Child, name: &str) -> Option<Option<Vec<u8>>> {
    if name.contains(['\n', '\r']) {
        return Some(None);
    }
    git.stdin.as_mut()?.write_all(format!("{name}\n").as_bytes()).ok()?;
    let (mut answer, mut heading) = (BufReader::new(git.stdout.as_mut()?), String::new());
    answer.read_line(&mut heading).ok().filter(|&length| length > 0)?;
    let (about, size) = heading.trim_end().rsplit_once(' ')?;
    let Ok(size) = size.parse::<u64>() else { return Some(None) };
    let mut bytes = Vec::new();
    answer.take(size + 1).read_to_end(&mut bytes).ok().filter(|&length| length as u64 == size + 1)?;
    bytes.pop();
    Some(about.ends_with(" blob").then_some(bytes))
}

impl Repository {
    /// The top of the work tree that holds a path, which need not exist.
    pub fn top_above(path: &Path) -> Option<&Path> {
        path.ancestors().skip(1).filter(|_| path.is_absolute()).find(|folder| folder.join(".git").exists())
    }

    /// `None` without git, or where git does not trust the repository's owner.
    pub fn open(top: &Path) -> Option<Self> {
        let mut repository = Self { top: top.into(), head: None, address: None, reader: Cell::default() };
        repository.run(&["rev-parse", "--git-dir"])?;
        repository.head = repository.lines(&["rev-parse", "--verify", "--quiet", "HEAD"]).pop();
        let mut remotes = repository.lines(&["config", "--get-regexp", r"^remote\..*\.url$"]);
        remotes.sort_by_key(|line| !line.starts_with("remote.origin."));
        repository.address = remotes.iter().find_map(|line| web_address(line.split_once(' ')?.1));
        Some(repository)
    }

    /// Only plumbing is used, with hooks, monitors and lazy fetches off: git runs nothing and contacts nobody.
    fn git(&self, arguments: &[&str]) -> Command {
        let mut git = Command::new("git");
        git.args(["--literal-pathspecs", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "-C"])
            .arg(&self.top)
            .args(arguments);
        git.env("GIT_NO_LAZY_FETCH", "1")
            .env_remove("GIT_DIR")
            .env_remove("GIT_WORK_TREE")
            .env_remove("GIT_INDEX_FILE");
        git
    }

    fn run(&self, arguments: &[&str]) -> Option<Vec<u8>> {
        let output = self.git(arguments).stdin(Stdio::null()).output().ok()?;
        output.status.success().then_some(output.stdout)
    }

    fn blob(&self, name: &str) -> Option<Vec<u8>> {
        let start = || {
            let mut git = self.git(&["cat-file", "--batch"]);
            git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok().map(Reader)
        };
        let mut git = self.reader.take().or_else(start)?;
        // It gives up on some objects, such as those that a partial clone lacks. The next file then gets a new one.
        let found = ask_for_blob(&mut git.0, name)?;
        self.reader.set(Some(git));
        found
    }

    fn lines(&self, arguments: &[&str]) -> Vec<String> {
        String::from_utf8_lossy(&self.run(arguments).unwrap_or_default()).lines().map(String::from).collect()
    }

    pub fn read(&self, version: &Version, path: &str) -> Option<Vec<u8>> {
        match version {
            Version::Index => self.blob(&format!(":0:{path}")),
            // A stash keeps untracked files in its third parent.
            Version::Stash(id) => [id, &format!("{id}^3")].iter().find_map(|tree| self.blob(&format!("{tree}:{path}"))),
            Version::Commit(id) => self.blob(&format!("{id}:{path}")),
        }
    }

    /// The commit that was checked out at a time.
    pub fn head_at(&self, time: SystemTime) -> Option<String> {
        // The log of HEAD would answer with its oldest entry for a time before the clone.
        let before = format!("--before=@{} +0000", seconds(time));
        let logged =
            self.lines(&["rev-parse", "--verify", "--quiet", &format!("HEAD@{{@{} +0000}}", seconds(time))]).pop();
        self.lines(&["rev-list", "--max-count=1", &before, logged.as_deref().unwrap_or("HEAD")]).pop()
    }

    /// Whether the indexed text was already in the work tree at a time, by the index's own record.
    pub fn was_indexed_by(&self, path: &str, time: SystemTime) -> bool {
        let written = self.lines(&["ls-files", "--debug", "--", path]).iter().find_map(|line| {
            let (seconds, nanoseconds) = line.trim().strip_prefix("mtime: ")?.split_once(':')?;
            Some(std::time::Duration::new(seconds.parse().ok()?, nanoseconds.parse().ok()?))
                .filter(|since| !since.is_zero())
        });
        written.is_some_and(|written| UNIX_EPOCH + written <= time)
    }

    /// Stashes, then the commits that changed a path; newest first, and only those since a time if one is given.
    pub fn versions(&self, path: &str, since: Option<SystemTime>) -> Vec<Version> {
        let since = format!("--since=@{} +0000", since.map_or(1, seconds));
        let stashes = self.lines(&["rev-list", "--walk-reflogs", MOST_VERSIONS, &since, "refs/stash", "--"]);
        let commits =
            self.lines(&["rev-list", "--all", "--reflog", "--full-history", MOST_VERSIONS, &since, "--", path]);
        let commits = commits.into_iter().filter(|id| !stashes.contains(id)).map(Version::Commit).collect::<Vec<_>>();
        stashes.into_iter().map(Version::Stash).chain(commits).collect()
    }
}
