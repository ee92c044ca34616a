//! The source of Rust's standard library and of crates.

use emberline_shared::formats::archives;
use emberline_shared::profile::{FileState, Upstream, sha256_hex};
use emberline_shared::source::links::web_address;
use foldhash::HashMap;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};

const STANDARD_SOURCE: &str = "lib/rustlib/src/rust";

pub fn home(variable: &str, under_home: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).or(std::env::home_dir().map(|home| home.join(under_home)))
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn published(repository: &str, commit: &str, path: String) -> Upstream {
    Upstream {
        repository: web_address(repository),
        forge: None,
        commit: commit.into(),
        path,
        state: FileState::Committed,
    }
}

/// Only this user's own `rustc`s are run.
fn ask(rustc: &Path, arguments: &[&str]) -> Option<String> {
    String::from_utf8(Command::new(rustc).args(arguments).current_dir("/").output().ok()?.stdout).ok()
}

/// An installed toolchain that has `rust-src`.
struct Toolchain {
    folder: PathBuf,
    commit: OnceLock<Option<String>>,
}

impl Toolchain {
    fn at(folder: PathBuf) -> Option<Self> {
        let has_source = folder.is_absolute() && folder.join(STANDARD_SOURCE).exists();
        has_source.then(|| Self { folder, commit: OnceLock::new() })
    }

    fn commit(&self) -> Option<&str> {
        let read = || {
            let version = ask(&self.folder.join("bin/rustc"), &["-vV"])?;
            Some(version.lines().find_map(|line| line.strip_prefix("commit-hash: "))?.into())
        };
        self.commit.get_or_init(read).as_deref()
    }
}

#[derive(Default)]
pub struct Toolchains;

impl Toolchains {
    /// Starting `rustc` is slow, so the default one is asked where it is only if none of rustup's will do.
    fn find(&self, is_wanted: impl Fn(&Toolchain) -> bool) -> Option<&'static Toolchain> {
        static MANAGED: LazyLock<Vec<Toolchain>> = LazyLock::new(|| {
            let folders =
                home("RUSTUP_HOME", ".rustup").into_iter().flat_map(|home| folders_in(&home.join("toolchains")));
            BTreeSet::from_iter(folders).into_iter().filter_map(Toolchain::at).collect()
        });
        static DEFAULT: LazyLock<Option<Toolchain>> =
            LazyLock::new(|| Toolchain::at(ask("rustc".as_ref(), &["--print", "sysroot"])?.trim().into()));
        let managed = MANAGED.iter().find(|toolchain| is_wanted(toolchain));
        managed.or_else(|| DEFAULT.as_ref().filter(|toolchain| is_wanted(toolchain)))
    }

    /// For a file of the standard library: where it is published, and its copy in `rust-src` of the same commit.
    pub fn locate(&self, path: &str) -> Option<(Upstream, Option<PathBuf>)> {
        let (commit, inside) = match path.strip_prefix("/rustc/") {
            Some(rest) => rest.split_once('/').map(|(commit, inside)| (commit.to_string(), inside))?,
            // Where `rust-src` is installed, the compiler names its files directly.
            None => {
                let (folder, inside) = path.split_once(&format!("/{STANDARD_SOURCE}/"))?;
                (self.find(|toolchain| toolchain.folder == Path::new(folder))?.commit()?.to_string(), inside)
            }
        };
        let inside = emberline_shared::source::supply::path_parts(inside).join("/");
        let toolchain = self.find(|toolchain| toolchain.commit() == Some(&commit));
        let copy = toolchain.map(|toolchain| toolchain.folder.join(STANDARD_SOURCE).join(&inside));
        Some((
            published("https://github.com/rust-lang/rust", &commit, inside),
            copy.filter(|_| path.starts_with("/rustc/")),
        ))
    }
}

struct Package {
    files: HashMap<String, Vec<u8>>,
    /// Whether a lock file lists the package's checksum.
    locked: bool,
}

pub struct InCrate {
    pub bytes: Vec<u8>,
    pub package: String,
    pub locked: bool,
    pub upstream: Option<Upstream>,
}

#[derive(Default)]
pub struct Crates {
    packages: HashMap<String, Option<Package>>,
}

impl Crates {
    /// A file of a registry's crate, from the package in Cargo's cache. `near` are folders that may hold `Cargo.lock`.
    pub fn find(&mut self, path: &str, near: &[PathBuf]) -> Option<InCrate> {
        // `/rust/deps` holds the standard library's own crates; a remapped path may keep only `name-1.2.3/src/…`.
        let is_package = |part: &&str| {
            part.match_indices('-').any(|(at, _)| {
                part[at + 1..].starts_with(|c: char| c.is_ascii_digit()) && part[at..].matches('.').count() >= 2
            })
        };
        let parts = emberline_shared::source::supply::path_parts(path);
        let after_registry = parts.windows(2).position(|pair| pair == ["registry", "src"]).map(|at| at + 3);
        let may_be_remapped = after_registry.is_none() && !Path::new(path).exists();
        let at = after_registry
            .or(parts.iter().position(is_package).filter(|_| may_be_remapped))
            .filter(|_| path.ends_with(".rs") || !may_be_remapped)?;
        let name = *parts.get(at)?;
        let package = self.packages.entry(name.into()).or_insert_with(|| {
            let homes = path
                .split_once("/registry/src/")
                .map(|(home, _)| home.into())
                .into_iter()
                .chain(home("CARGO_HOME", ".cargo"));
            let mut copies = homes.flat_map(|home: PathBuf| folders_in(&home.join("registry/cache")));
            let archive =
                copies.find_map(|registry| crate::os::files::read_small(&registry.join(format!("{name}.crate"))))?;
            let line = format!("checksum = \"{}\"", sha256_hex(&archive));
            let lists_it = |lock: Vec<u8>| String::from_utf8_lossy(&lock).contains(&line);
            let locked =
                near.iter().filter_map(|folder| crate::os::files::read_small(&folder.join("Cargo.lock"))).any(lists_it);
            Some(Package { files: archives::extract(&archive, &|_| true).ok()?.into_iter().collect(), locked })
        });
        let Package { files, locked } = package.as_ref()?;
        let inside = parts[at + 1..].join("/");
        let file = |inside: &str| files.get(&format!("{name}/{inside}"));
        let upstream = || {
            let manifest = String::from_utf8_lossy(file("Cargo.toml")?);
            let address = manifest.lines().find_map(|line| line.strip_prefix("repository = \"")?.strip_suffix('"'))?;
            let origin: serde_json::Value = serde_json::from_slice(file(".cargo_vcs_info.json")?).ok()?;
            let path = format!("{}/{inside}", origin["path_in_vcs"].as_str().unwrap_or_default());
            let upstream = published(
                address.split("/tree/").next()?,
                origin["git"]["sha1"].as_str()?,
                path.trim_start_matches('/').into(),
            );
            Some(Upstream {
                state: if origin["git"]["dirty"] == true { FileState::Modified } else { upstream.state },
                ..upstream
            })
        };
        Some(InCrate { bytes: file(&inside)?.clone(), package: name.into(), locked: *locked, upstream: upstream() })
    }
}

/// The checkout of a git dependency in this user's Cargo home, for a path from another machine.
pub fn git_checkout(path: &str) -> Option<PathBuf> {
    Some(home("CARGO_HOME", ".cargo")?.join("git/checkouts").join(path.split_once("/git/checkouts/")?.1))
}
