//! Starts a command so that any Node, JVM or .NET in it logs the code that it generates.

use super::Runtime;
use crate::sampler::Settings;
use emberline_shared::text::{base_name, shell_word};
use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const JVM_AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/jvm.so"));
/// The map is written line by line, and stands in where the buffered jitdump is cut short by a signal.
const NODE_FLAGS: [&str; 3] = ["--perf-prof", "--perf-basic-prof", "--interpreted-frames-native-stack"];
/// Those flags also start a log, which goes to standard output where its file cannot be made. `+` is a file with no
/// name. `NODE_OPTIONS` does not allow these.
const NODE_LOG_FLAGS: [&str; 2] = ["--logfile=+", "--no-logfile-per-isolate"];
/// Programs whose job is to start another.
const WRAPPERS: [&str; 14] = [
    "sh", "bash", "dash", "zsh", "env", "time", "timeout", "nice", "nohup", "taskset", "setsid", "stdbuf", "xargs",
    "make",
];

type Variable = (OsString, OsString);

#[derive(Default)]
pub struct Launch {
    pub command: Vec<OsString>,
    pub variables: Vec<Variable>,
    scratch: Option<tempfile::TempDir>,
    set_up: Vec<Runtime>,
}

pub fn describe(runtime: Runtime) -> &'static str {
    match runtime {
        Runtime::Node => "Node ran with --perf-prof, --perf-basic-prof and --interpreted-frames-native-stack",
        Runtime::Java => {
            "Java ran with -XX:+PreserveFramePointer and an agent that logs its code, through JAVA_TOOL_OPTIONS"
        }
        Runtime::Dotnet | Runtime::Other => ".NET ran with DOTNET_PerfMapEnabled=1",
    }
}

pub fn on_path(program: &Path) -> Option<PathBuf> {
    let folders = std::env::split_paths(&std::env::var_os("PATH")?).collect::<Vec<_>>();
    folders.into_iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

impl Launch {
    /// Without a place for scratch files, the command runs as it is.
    pub fn prepare(command: &[OsString], settings: &Settings) -> Self {
        let is_needed = !command.is_empty() && (settings.runtime_setup || settings.memory);
        let scratch = is_needed
            .then(|| {
                tempfile::Builder::new()
                    .prefix("emberline-run-")
                    .permissions(PermissionsExt::from_mode(0o755))
                    .tempdir()
                    .ok()
            })
            .flatten();
        let mut launch = Self { command: command.into(), scratch, ..Self::default() };
        if let Some(scratch) = launch.scratch().filter(|_| settings.runtime_setup).map(PathBuf::from) {
            let results = [launch.set_up_node(&scratch), launch.set_up_java(&scratch), launch.set_up_dotnet(&scratch)];
            launch.set_up = [Runtime::Node, Runtime::Java, Runtime::Dotnet]
                .into_iter()
                .zip(results)
                .filter_map(|(runtime, result)| result.map(|()| runtime))
                .collect();
        }
        launch
    }

    pub fn scratch(&self) -> Option<&Path> {
        self.scratch.as_ref().map(tempfile::TempDir::path)
    }

    pub fn sets_up(&self, runtime: Runtime) -> bool {
        self.set_up.contains(&runtime)
    }

    /// Starts something that the command is to find through variables.
    pub fn listen<T, const N: usize>(
        &mut self,
        start: impl FnOnce(&Path) -> io::Result<(T, [Variable; N])>,
    ) -> Option<T> {
        let (listener, variables) =
            start(self.scratch().filter(|scratch| crate::sampler::machine::allows_programs(scratch))?).ok()?;
        self.variables.extend(variables);
        Some(listener)
    }

    fn prepend(&mut self, name: &str, mut value: OsString, separator: &str) {
        std::env::var_os(name)
            .filter(|old| !old.is_empty())
            .inspect(|old| value.extend([separator.as_ref(), old.as_os_str()]));
        self.variables.push((name.into(), value));
    }

    fn set_up_node(&mut self, scratch: &Path) -> Option<()> {
        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        // Whoever passes these flags wants to keep the files.
        if words
            .iter()
            .cloned()
            .chain(std::env::var("NODE_OPTIONS"))
            .any(|word| word.contains("--perf-") && word.contains("prof"))
        {
            return None;
        }
        let (program, flags) = (base_name(&words[0]), NODE_FLAGS.iter().chain(&NODE_LOG_FLAGS));
        if ["node", "nodejs"].contains(&program) {
            self.command.splice(1..1, flags.map(OsString::from));
            return Some(());
        }
        let (mut start, file) =
            (Vec::new(), if words[0].contains('/') { words[0].clone().into() } else { on_path(words[0].as_ref())? });
        crate::os::files::open_regular(&file).ok()?.take(1 << 16).read_to_end(&mut start).ok()?;
        let script = if start.starts_with(b"#!") {
            String::from_utf8_lossy(&start)
        } else {
            WRAPPERS.contains(&program).then_some("".into())?
        };
        let names_a_path = words
            .iter()
            .map(String::as_str)
            .chain([&*script])
            .any(|text| text.split([' ', '"', '\'', '\n']).any(|word| word.ends_with("/node")));
        if names_a_path && tempfile::tempfile_in(".").is_ok() {
            self.prepend("NODE_OPTIONS", NODE_FLAGS.join(" ").into(), " ");
        }
        if let Some(node) = on_path("node".as_ref()).filter(|_| crate::sampler::machine::allows_programs(scratch)) {
            let (folder, flags) = (scratch.join("bin"), flags.copied().collect::<Vec<_>>().join(" "));
            std::fs::create_dir(&folder).ok()?;
            std::fs::write(
                folder.join("node"),
                format!("#!/bin/sh\nexec {} {flags} \"$@\"\n", shell_word(&node.to_string_lossy())),
            )
            .ok()?;
            std::fs::set_permissions(folder.join("node"), PermissionsExt::from_mode(0o755)).ok()?;
            self.prepend("PATH", folder.into(), ":");
        }
        Some(())
    }

    /// A JVM that cannot load its agent does not start, so the agent is offered only where that should work.
    fn set_up_java(&mut self, scratch: &Path) -> Option<()> {
        let folder = scratch.to_str().filter(|path| {
            !path.contains([' ', '=', '"', '\''])
                && crate::sampler::machine::allows_programs(scratch)
                && !JVM_AGENT.is_empty()
        })?;
        std::fs::write(scratch.join("libemberline-jvm.so"), JVM_AGENT).ok()?;
        self.prepend(
            "JAVA_TOOL_OPTIONS",
            format!("-XX:+PreserveFramePointer -agentpath:{folder}/libemberline-jvm.so={folder}").into(),
            " ",
        );
        Some(())
    }

    fn set_up_dotnet(&mut self, scratch: &Path) -> Option<()> {
        let variables = [("DOTNET_PerfMapEnabled", "1".as_ref()), ("DOTNET_PerfMapJitDumpPath", scratch.as_os_str())];
        variables
            .iter()
            .all(|(name, _)| std::env::var_os(name).is_none())
            .then(|| self.variables.extend(variables.map(|(name, value)| (name.into(), value.into()))))
    }
}
