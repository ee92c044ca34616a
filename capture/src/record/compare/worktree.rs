//! Two temporary worktrees of the user's repository: one at an earlier commit, and one as the user's tree is now.
//!
//! Both sides are built afresh and alike, and nothing is written into the user's own tree or index.

use super::contender::{Checkout, Halt, run_to_end};
use crate::os::child::Streams;
use crate::os::console;
use crate::os::signals::Interrupts;
use anyhow::{Context, Result, bail};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// It removes the worktrees when it is dropped.
pub struct Checkouts {
    scratch: tempfile::TempDir,
    top: PathBuf,
    /// The user's working folder, from the top.
    inside: PathBuf,
    /// Each worktree, with the repository that knows of it. Submodules have their own.
    added: Vec<(PathBuf, PathBuf)>,
}

/// Of the same length, since the length of a path can change how fast a program runs.
const FOLDERS: [&str; 2] = ["old", "new"];

impl Checkouts {
    pub fn of(revision: &str) -> Result<Self> {
        let here = std::env::current_dir().context("cannot find the working folder")?;
        let top = git(&here, ["rev-parse", "--show-toplevel"]).context("--git must be used in a git repository")?;
        let top = PathBuf::from(OsStr::from_bytes(top.trim_ascii_end()));
        let Ok(commit) = commit_of(&top, revision) else {
            bail!("git knows no commit named {revision}. In a shallow clone, fetch it first");
        };
        let mut checkouts = Self {
            scratch: tempfile::TempDir::with_prefix("emberline-").context("cannot write in the temporary folder")?,
            inside: here.strip_prefix(&top).unwrap_or(Path::new("")).into(),
            top: top.clone(),
            added: Vec::new(),
        };
        let [old, new] = checkouts.sides();
        checkouts.add_at_commit(&top, &old.top, &commit)?;
        checkouts.add_as_it_is(&top, &new.top)?;
        if !old.folder.is_dir() {
            bail!("{revision} has no folder {}. Run this from one that both sides have", checkouts.inside.display());
        }
        Ok(checkouts)
    }

    /// Before and after.
    pub fn sides(&self) -> [Checkout; 2] {
        let scratch = self.scratch.path().canonicalize().unwrap_or(self.scratch.path().into());
        FOLDERS.map(|name| {
            let top = scratch.join(name);
            Checkout { folder: top.join(&self.inside), top, original: self.top.clone() }
        })
    }

    /// A path into the user's own tree is the same on both sides. That is right for an input that git ignores, but for
    /// code it would hide every change.
    pub fn check_paths(&self, command: &[OsString]) -> Result<()> {
        let top = self.top.to_string_lossy();
        let [old, _] = self.sides();
        for (index, word) in command.iter().enumerate() {
            for after_top in word.to_string_lossy().split(&*top).skip(1) {
                let rest =
                    after_top.split(|c: char| c.is_whitespace() || "'\":;&|)".contains(c)).next().unwrap_or_default();
                if !rest.is_empty() && !rest.starts_with('/') {
                    continue;
                }
                if index == 0 || old.top.join(rest.trim_start_matches('/')).exists() {
                    bail!("both sides would use {top}{rest} from your own tree. Give it as a relative path");
                }
                console::warning(&format!(
                    "both sides use {top}{rest} from your own tree, and any code that it loads from there."
                ));
            }
        }
        Ok(())
    }

    /// Runs a line of shell on each side. What it prints goes to standard error.
    pub fn build(&self, line: &str, interrupts: &mut Interrupts) -> Result<(), Halt> {
        for (checkout, name) in self.sides().iter().zip(FOLDERS) {
            console::note(&format!("building the {name} side in {}.", checkout.top.display()));
            let command = ["sh", "-c", line].map(Into::into);
            let status = run_to_end(&command, &checkout.enter()?, &Streams::AllToErrors, interrupts)?;
            if status != 0 {
                return Err(Halt::Failed {
                    what: format!("the build of the {name} side"),
                    status,
                    errors: String::new(),
                });
            }
        }
        Ok(())
    }

    fn add(&mut self, repository: &Path, place: &Path, commit: &str) -> Result<()> {
        git(
            repository,
            ["worktree".as_ref(), "add".as_ref(), "--detach".as_ref(), place.as_os_str(), commit.as_ref()],
        )?;
        self.added.push((repository.into(), place.into()));
        Ok(())
    }

    fn add_at_commit(&mut self, repository: &Path, place: &Path, commit: &str) -> Result<()> {
        self.add(repository, place, commit)?;
        for (path, commit) in submodules(place)? {
            if repository.join(&path).join(".git").exists() {
                self.add_at_commit(&repository.join(&path), &place.join(&path), &commit)?;
            }
        }
        Ok(())
    }

    /// With what is not committed, and without what git ignores.
    fn add_as_it_is(&mut self, repository: &Path, place: &Path) -> Result<()> {
        self.add(repository, place, &commit_of(repository, "HEAD")?)?;
        let changed = git(repository, ["diff-index", "--name-only", "-z", "HEAD", "--"])?;
        let untracked = git(repository, ["ls-files", "--others", "--exclude-standard", "-z"])?;
        for path in entries(&changed).chain(entries(&untracked)).map(OsStr::from_bytes) {
            let original = repository.join(path);
            copy_over(&original, &place.join(path)).with_context(|| format!("cannot copy {}", original.display()))?;
        }
        for (path, _) in submodules(repository)? {
            if repository.join(&path).join(".git").exists() {
                self.add_as_it_is(&repository.join(&path), &place.join(&path))?;
            }
        }
        Ok(())
    }
}

impl Drop for Checkouts {
    fn drop(&mut self) {
        let _ = std::env::set_current_dir(self.top.join(&self.inside));
        for (repository, place) in self.added.iter().rev() {
            // Should this fail, git forgets a worktree whose folder is gone by itself.
            let _ = git(repository, ["worktree".as_ref(), "remove".as_ref(), "--force".as_ref(), place.as_os_str()]);
        }
    }
}

/// Makes `copy` what `original` is: a file, a link or nothing. A folder is a repository of its own.
fn copy_over(original: &Path, copy: &Path) -> std::io::Result<()> {
    if copy.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
        std::fs::remove_file(copy)?;
    }
    let Ok(metadata) = original.symlink_metadata() else { return Ok(()) };
    if !metadata.is_symlink() && !metadata.is_file() {
        return Ok(());
    }
    if copy.is_dir() {
        std::fs::remove_dir_all(copy)?;
    }
    std::fs::create_dir_all(copy.parent().unwrap_or(copy))?;
    if metadata.is_symlink() {
        return std::os::unix::fs::symlink(std::fs::read_link(original)?, copy);
    }
    std::fs::copy(original, copy).map(drop)
}

fn commit_of(repository: &Path, revision: &str) -> Result<String> {
    let id = git(repository, ["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])?;
    Ok(String::from_utf8_lossy(id.trim_ascii()).into())
}

/// The path and the commit of each. An entry of the index is `160000 COMMIT STAGE`, a tab and the path.
fn submodules(repository: &Path) -> Result<Vec<(PathBuf, String)>> {
    let mut found = Vec::new();
    for entry in entries(&git(repository, ["ls-files", "--stage", "-z"])?) {
        if let Some(rest) = entry.strip_prefix(b"160000 ")
            && let Some(tab) = rest.iter().position(|&byte| byte == b'\t')
        {
            let commit = String::from_utf8_lossy(&rest[..tab]).split(' ').next().unwrap_or_default().into();
            found.push((OsStr::from_bytes(&rest[tab + 1..]).into(), commit));
        }
    }
    Ok(found)
}

fn entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == 0).filter(|entry| !entry.is_empty())
}

/// The user's hooks are for the user's own checkouts, so none runs. Nor do the variables that a hook is given hold.
fn git<const N: usize>(folder: &Path, arguments: [impl AsRef<OsStr>; N]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(["--no-optional-locks", "-c", "core.hooksPath=/dev/null", "-C"]).arg(folder).args(arguments);
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        git.env_remove(name);
    }
    let output = git.stdin(Stdio::null()).output().context("cannot run git")?;
    if !output.status.success() {
        bail!("git said: {}", String::from_utf8_lossy(&output.stderr).trim().replace('\n', " "));
    }
    Ok(output.stdout)
}
