//! Has Cargo build one program for profiling, and works out how Cargo would run it.

mod checksums;
mod messages;

use crate::sources::Checksums;
use anyhow::{Context, Result, bail, ensure};
use messages::{Artifact, Message, Metadata};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

/// A profile of its own has a folder of its own, so that no other build is made stale.
const PROFILE: &str = "emberline";

#[derive(clap::Args)]
#[command(next_help_heading = "What to build, as for Cargo")]
pub struct Selection {
    /// The package
    #[arg(short, long, value_name = "SPEC")]
    package: Option<String>,
    /// This binary [default: the only one, or default-run]
    #[arg(long, value_name = "NAME", group = "program")]
    bin: Option<String>,
    /// This example
    #[arg(long, value_name = "NAME", group = "program")]
    example: Option<String>,
    /// This integration test
    #[arg(long, value_name = "NAME", group = "program")]
    test: Option<String>,
    /// This benchmark
    #[arg(long, value_name = "NAME", group = "program")]
    bench: Option<String>,
    /// The unit tests of the library
    #[arg(long, group = "program")]
    lib: bool,
    /// Features to turn on (-F is the sampling frequency)
    #[arg(long, value_name = "FEATURES")]
    features: Vec<String>,
    /// Turn all features on
    #[arg(long)]
    all_features: bool,
    /// Turn the default features off
    #[arg(long)]
    no_default_features: bool,
    /// The profile to start from [default: release; for a benchmark, bench]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// The default; accepted out of habit
    #[arg(short, long, conflicts_with = "profile")]
    release: bool,
    /// Build for this triple, which this machine must be able to run
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// The folder of all builds
    #[arg(long, value_name = "DIR")]
    target_dir: Option<String>,
    /// The path of Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<String>,
    /// Leave Cargo.lock as it is
    #[arg(long)]
    locked: bool,
    /// Use no network
    #[arg(long)]
    offline: bool,
    /// Both of those
    #[arg(long)]
    frozen: bool,
}

pub struct Built {
    pub command: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    /// Where it is to run, if not here.
    pub folder: Option<PathBuf>,
    pub checksums: Checksums,
}

impl Selection {
    /// `with_types` asks for full debug info, without which the arguments of calls cannot be decoded.
    pub fn build(&self, with_types: bool) -> Result<Built> {
        let printed = run(self.cargo("metadata").args(["--no-deps", "--format-version=1"]))?;
        let metadata: Metadata =
            serde_json::from_slice(&printed).context("cannot read what `cargo metadata` printed")?;
        let began = SystemTime::now();
        let printed = run(&mut self.build_command(with_types))?;
        let messages: Vec<Message> = printed.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice).collect();
        let artifacts = || messages.iter().filter_map(Message::artifact);

        let (program, path) = self.choose(artifacts(), &metadata)?;
        let mut command = vec![path.into()];
        if self.bench.is_some() {
            command.push("--bench".into());
        }
        let package_folder = program.manifest_path.parent().unwrap_or(".".as_ref());
        let runs_in_package = self.lib || self.test.is_some() || self.bench.is_some();
        // A library is built before its users, whose lists may repeat its files. In reverse, its own checksums win.
        let local = artifacts().rev().filter(|artifact| artifact.package_id.contains("path+"));
        let checksums = local.filter_map(|artifact| checksums::of(artifact, &metadata.workspace_root, began));
        Ok(Built {
            command,
            variables: variables(program, package_folder, &metadata, &messages),
            folder: runs_in_package.then(|| package_folder.into()),
            checksums: checksums.flatten().collect(),
        })
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.arg(subcommand).args(flags([
            ("--locked", self.locked),
            ("--offline", self.offline),
            ("--frozen", self.frozen),
        ]));
        cargo.args(options([("manifest-path", &self.manifest_path)]));
        cargo
    }

    fn named(&self) -> [(&'static str, &Option<String>); 4] {
        [("bin", &self.bin), ("example", &self.example), ("test", &self.test), ("bench", &self.bench)]
    }

    fn build_command(&self, with_types: bool) -> Command {
        let mut cargo = self.cargo(if self.lib { "test" } else { "build" });
        cargo.args(["--message-format=json-render-diagnostics", "--profile", PROFILE]);
        let parent = self.profile.as_deref().unwrap_or(if self.bench.is_some() { "bench" } else { "release" });
        // Level 1 also has the full names of inlined functions, which line tables alone lack.
        let debug = format!("debug={}", if with_types { 2 } else { 1 });
        for setting in [&format!("inherits={parent:?}"), "strip=false", &debug, &format!("package.\"*\".{debug}")] {
            cargo.arg(format!("--config=profile.{PROFILE}.{setting}"));
        }
        cargo.args(options(self.named()));
        cargo.args(options([("package", &self.package), ("target", &self.target), ("target-dir", &self.target_dir)]));
        cargo.args(self.features.iter().map(|features| format!("--features={features}")));
        cargo.args(flags([
            ("--lib", self.lib),
            ("--no-run", self.lib),
            ("--all-features", self.all_features),
            ("--no-default-features", self.no_default_features),
        ]));
        cargo
    }

    fn choose<'a>(
        &self,
        built: impl Iterator<Item = &'a Artifact>,
        metadata: &Metadata,
    ) -> Result<(&'a Artifact, &'a Path)> {
        // Building a test also builds the package's binaries.
        let kind = self.named().into_iter().find(|(_, name)| name.is_some()).map_or("bin", |(kind, _)| kind);
        let is_wanted = |artifact: &&Artifact| {
            if self.lib { artifact.profile.test } else { artifact.target.kind.iter().any(|own| own == kind) }
        };
        let programs: Vec<_> =
            built.filter(is_wanted).filter_map(|artifact| Some((artifact, artifact.executable.as_deref()?))).collect();
        if programs.is_empty() {
            bail!("there is no binary to record. Choose something else with --example, --test, --bench or --lib");
        }
        if let [only] = programs[..] {
            return Ok(only);
        }
        let defaults: Vec<_> = programs.iter().filter(|(artifact, _)| is_default_run(artifact, metadata)).collect();
        if let [only] = defaults[..] {
            return Ok(*only);
        }
        let mut names: Vec<_> = programs.iter().map(|(artifact, _)| &*artifact.target.name).collect();
        names.sort();
        bail!("there are several programs ({}). Choose one with --bin or --package", names.join(", "))
    }
}

fn is_default_run(artifact: &Artifact, metadata: &Metadata) -> bool {
    let mut own = metadata.packages.iter().filter(|package| package.id == artifact.package_id);
    own.any(|package| package.default_run.as_ref() == Some(&artifact.target.name))
}

fn flags<const N: usize>(all: [(&str, bool); N]) -> impl Iterator<Item = &str> {
    all.into_iter().filter_map(|(flag, is_set)| is_set.then_some(flag))
}

fn options<const N: usize>(all: [(&str, &Option<String>); N]) -> impl Iterator<Item = String> {
    all.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)))
}

fn run(cargo: &mut Command) -> Result<Vec<u8>> {
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo. Is Rust installed?")?;
    ensure!(output.status.success(), "cargo failed, for the reason above, so nothing was recorded");
    Ok(output.stdout)
}

/// The variables of `cargo run` and `cargo test` that programs rely on.
fn variables(
    program: &Artifact,
    folder: &Path,
    metadata: &Metadata,
    messages: &[Message],
) -> Vec<(OsString, OsString)> {
    let mut variables = vec![
        ("CARGO_MANIFEST_DIR".into(), folder.into()),
        ("CARGO_MANIFEST_PATH".into(), program.manifest_path.clone().into()),
    ];
    for package in metadata.packages.iter().filter(|package| package.id == program.package_id) {
        variables.push(("CARGO_PKG_NAME".into(), package.name.clone().into()));
        variables.push(("CARGO_PKG_VERSION".into(), package.version.clone().into()));
    }
    for message in messages {
        if let Message::BuildScriptExecuted { package_id, env, .. } = message
            && *package_id == program.package_id
        {
            variables.extend(env.iter().map(|(name, value)| (name.into(), value.into())));
        }
    }
    let mut libraries = library_folders(program, messages);
    if let Some(inherited) = std::env::var_os("LD_LIBRARY_PATH") {
        libraries.extend(std::env::split_paths(&inherited));
    }
    if let Ok(paths) = std::env::join_paths(libraries) {
        variables.push(("LD_LIBRARY_PATH".into(), paths));
    }
    variables
}

/// The folders of this build that may hold shared libraries.
fn library_folders(program: &Artifact, messages: &[Message]) -> Vec<PathBuf> {
    let mut parents = program.filenames.iter().flat_map(|file| file.ancestors().skip(1));
    let Some(built) = parents.find(|folder| folder.ends_with(PROFILE)) else { return Vec::new() };
    let mut folders = vec![built.into(), built.join("deps")];
    for message in messages {
        let Message::BuildScriptExecuted { linked_paths, .. } = message else { continue };
        for linked in linked_paths {
            // A path may follow its kind, as in `native=/path`.
            let path = Path::new(linked.split_once('=').map_or(linked.as_str(), |(_, path)| path));
            if path.starts_with(built) {
                folders.push(path.into());
            }
        }
    }
    folders
}
