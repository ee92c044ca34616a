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
    /// Calls can only be decoded with the types of their arguments.
    pub fn build(&self, with_types: bool) -> Result<Built> {
        let metadata: Metadata =
            serde_json::from_slice(&run(self.cargo("metadata").args(["--no-deps", "--format-version=1"]))?)
                .context("cannot read what `cargo metadata` printed")?;
        let (began, said) = (SystemTime::now(), run(&mut self.build_command(with_types))?);
        let messages = Vec::from_iter(said.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Message>));
        let artifacts = || {
            messages
                .iter()
                .filter_map(|message| if let Message::CompilerArtifact(one) = message { Some(one) } else { None })
        };
        let (program, path) = self.choose(artifacts(), &metadata)?;
        let package_folder = program.manifest_path.parent().unwrap_or(".".as_ref());
        // A library comes before its users, whose lists may repeat its files. Its own checksums are the right ones.
        let own = artifacts().rev().filter(|artifact| artifact.package_id.contains("path+"));
        Ok(Built {
            command: [path.into()].into_iter().chain(self.bench.as_ref().map(|_| "--bench".into())).collect(),
            variables: variables(program, package_folder, &metadata, &messages),
            folder: (self.lib || self.test.is_some() || self.bench.is_some()).then(|| package_folder.into()),
            checksums: own
                .flat_map(|artifact| checksums::of(artifact, &metadata.workspace_root, began))
                .flatten()
                .collect(),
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
        let is_wanted =
            |one: &&Artifact| if self.lib { one.profile.test } else { one.target.kind.iter().any(|own| own == kind) };
        let programs =
            Vec::from_iter(built.filter(is_wanted).filter_map(|one| Some((one, one.executable.as_deref()?))));
        let is_default = |(one, _): &&(&Artifact, _)| {
            metadata
                .packages
                .iter()
                .any(|own| own.id == one.package_id && own.default_run.as_ref() == Some(&one.target.name))
        };
        match (&programs[..], &Vec::from_iter(programs.iter().filter(is_default))[..]) {
            ([only], _) | (_, &[only]) => Ok(*only),
            ([], _) => {
                bail!("there is no binary to record. Choose something else with --example, --test, --bench or --lib")
            }
            _ => {
                let mut names = Vec::from_iter(programs.iter().map(|(one, _)| &*one.target.name));
                names.sort();
                bail!("there are several programs ({}). Choose one with --bin or --package", names.join(", "))
            }
        }
    }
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

/// What programs rely on of the environment that `cargo run` and `cargo test` give them.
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
    let mut set = |name: &str, value: &str| variables.push((name.into(), value.into()));
    for package in metadata.packages.iter().filter(|package| package.id == program.package_id) {
        set("CARGO_PKG_NAME", &package.name);
        set("CARGO_PKG_VERSION", &package.version);
    }
    let built =
        program.filenames.iter().flat_map(|file| file.ancestors().skip(1)).find(|folder| folder.ends_with(PROFILE));
    let mut libraries = Vec::from_iter(built.into_iter().flat_map(|built| [built.into(), built.join("deps")]));
    for message in messages {
        if let Message::BuildScriptExecuted { package_id, linked_paths, env } = message {
            env.iter().filter(|_| *package_id == program.package_id).for_each(|(name, value)| set(name, value));
            let linked =
                linked_paths.iter().map(|path| PathBuf::from(path.split_once('=').map_or(&**path, |(_, path)| path)));
            libraries.extend(linked.filter(|path| built.is_some_and(|built| path.starts_with(built))));
        }
    }
    libraries.extend(std::env::var_os("LD_LIBRARY_PATH").iter().flat_map(std::env::split_paths));
    variables.extend(std::env::join_paths(libraries).map(|paths| ("LD_LIBRARY_PATH".into(), paths)));
    variables
}
