//! Node, whose frames are read from V8's memory while a thread is held still.
//!
//! `layout` learns from the binary where things are. At each sample `frames` follows the frames, `bodies` finds their code
//! and `functions` their names. At the end `originals` turns offsets into the lines of the files that were written.
//! `awaits` finds the async functions that are suspended.
//!
//! A Node that we launch also logs its code, and `scripts` reads that. It names the samples of perf's ring, WebAssembly,
//! and all the code of a V8 whose layout is not known.

mod awaits;
mod bodies;
mod deferred;
mod frames;
mod functions;
mod heap;
mod layout;
mod originals;
mod positions;
mod scripts;
mod text;

use super::code::{self, Code, Logs};
use super::{Launch, Namer, Runtime};
use crate::binaries::Loaded;
use crate::model::{Managed, TaskReader};
use crate::os::{child, files};
use crate::unwind::FrameReader;
use emberline_shared::text::{base_name, shell_word};
use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The map is written line by line, and stands in where the buffered jitdump is cut short by a signal.
const FLAGS: [&str; 3] = ["--perf-prof", "--perf-basic-prof", "--interpreted-frames-native-stack"];
/// Those flags also start a log, which goes to standard output where its file cannot be made. `+` is a file with no
/// name. `NODE_OPTIONS` does not allow these.
const LOG_FLAGS: [&str; 2] = ["--logfile=+", "--no-logfile-per-isolate"];
/// Programs whose job is to start another.
const WRAPPERS: [&str; 14] = [
    "sh", "bash", "dash", "zsh", "env", "time", "timeout", "nice", "nohup", "taskset", "setsid", "stdbuf", "xargs",
    "make",
];
/// How much of a script is searched for a path to Node.
const MOST_SCRIPT_BYTES: u64 = 1 << 16;
const FIRST_RELEASE_WITH_FLAGS: u32 = 12;
const PRELOAD: &str = include_str!("preload.js");
const PRELOAD_NAME: &str = "emberline-preload.cjs";
const ANNOUNCEMENT: &str = "Node ran with --perf-prof, --perf-basic-prof and --interpreted-frames-native-stack, and with \
                            a script in NODE_OPTIONS that hides those and has V8 keep its lines";
const REGULAR_EXPRESSION: &str = "(regular expression)";

pub struct Node;

impl Runtime for Node {
    fn is_its_file(&self, name: &str) -> bool {
        // Fedora's is `node-22` or the like.
        let is_numbered = name.strip_prefix("node-").is_some_and(|release| release.parse::<u32>().is_ok());
        name == "node" || name == "nodejs" || name.starts_with("libnode.so") || is_numbered
    }

    fn set_up(&self, launch: &mut Launch, scratch: &Path) -> Option<&'static str> {
        let words: Vec<_> = launch.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let options = std::env::var("NODE_OPTIONS").unwrap_or_default();
        // Whoever passes these flags wants to keep the files.
        if words.iter().chain([&options]).any(|word| word.contains("--perf-") && word.contains("prof")) {
            return None;
        }
        if self.is_its_file(base_name(&words[0])) {
            if is_too_old(words[0].as_ref()) {
                return None;
            }
            launch.command.splice(1..1, FLAGS.iter().chain(&LOG_FLAGS).map(OsString::from));
            add_preload(launch, &words, &options);
            return Some(ANNOUNCEMENT);
        }
        let script = wrapper_text(&words[0])?;
        if is_too_old("node".as_ref()) {
            return None;
        }
        // Node that is started by its path passes our stand-in by. The variable reaches it, but its log then needs a
        // working folder that can be written to.
        if words.iter().chain([&script]).any(|text| names_a_path_to_node(text)) && tempfile::tempfile_in(".").is_ok() {
            launch.prepend("NODE_OPTIONS", FLAGS.join(" ").into(), " ");
        }
        add_preload(launch, &words, &options);
        if let Some(node) = child::find_program("node".as_ref())
            && let Some(programs) = launch.scratch_for_programs()
        {
            let folder = write_stand_in(&node, &programs, scratch).ok()?;
            launch.prepend("PATH", folder.into(), ":");
        }
        Some(ANNOUNCEMENT)
    }

    fn namer<'a>(&self, logs: &Logs<'a>, codes: &mut Vec<Code>) -> Option<Box<dyn Namer + 'a>> {
        Some(Box::new(scripts::Scripts::new(codes, logs.root())))
    }

    fn is_generator(&self) -> bool {
        true
    }

    fn frame_reader(&self, files: &[Loaded]) -> Option<Result<Box<dyn FrameReader>, String>> {
        Some(match layout::find(files) {
            Ok(layout) => Ok(Box::new(frames::Frames::new(layout))),
            Err(reason) => Err(format!(
                "Node's memory could not be read. {reason} So only optimised code has lines, and only a Node that \
                 `emberline record --` starts has names."
            )),
        })
    }

    fn task_reader(&self, files: &[Loaded]) -> Option<Result<Box<dyn TaskReader>, String>> {
        Some(layout::find(files).map(|layout| Box::new(awaits::Awaits::new(layout)) as _))
    }

    fn attached_announcement(&self) -> Option<&'static str> {
        Some("Node's threads were stopped and its memory read. Nothing was loaded into it, and no port was opened")
    }

    fn litters_with_jitdump(&self) -> bool {
        true
    }

    fn leftovers(&self, managed: &Managed) -> Vec<PathBuf> {
        let mut paths = vec![code::perf_map_path("/tmp".as_ref(), managed)];
        let folder = managed.jitdump.as_deref().and_then(Path::parent).unwrap_or(&managed.folder);
        let ending = format!("-{}-v8.log", managed.own_pid);
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(|name| name.starts_with("isolate-") && name.ends_with(&ending)) {
                paths.push(entry.path());
            }
        }
        paths
    }
}

/// Such a Node refuses to start with the flags.
fn is_too_old(node: &Path) -> bool {
    let asked = Command::new(node).arg("--version").stdin(Stdio::null()).output();
    let version = asked.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let release = version.trim_start_matches('v').split('.').next().and_then(|release| release.parse::<u32>().ok());
    release.is_some_and(|release| release < FIRST_RELEASE_WITH_FLAGS)
}

/// A Node that may read only some files would refuse to start, so that one is left without.
fn add_preload(launch: &mut Launch, words: &[String], options: &str) {
    let is_restricted = |text: &str| text.contains("-permission") || text.contains("--experimental-policy");
    if is_restricted(options) || words.iter().any(|word| is_restricted(word)) {
        return;
    }
    if let Some(path) = launch.scratch_for_programs().map(|folder| folder.join(PRELOAD_NAME))
        && let Some(path) = path.to_str().filter(|path| !path.contains(['"', '\\']))
        && std::fs::write(path, PRELOAD).is_ok()
    {
        launch.prepend("NODE_OPTIONS", format!("--require \"{path}\"").into(), " ");
    }
}

/// The text of a script, or nothing for a known wrapper. `None` for any other program, which is left alone.
fn wrapper_text(program: &str) -> Option<String> {
    let file = files::open_regular(&child::find_program(program.as_ref())?).ok()?;
    let mut start = Vec::new();
    file.take(MOST_SCRIPT_BYTES).read_to_end(&mut start).ok()?;
    if start.starts_with(b"#!") {
        return Some(String::from_utf8_lossy(&start).into());
    }
    WRAPPERS.contains(&base_name(program)).then(String::new)
}

fn names_a_path_to_node(text: &str) -> bool {
    text.split([' ', '"', '\'', '\n']).any(|word| word.ends_with("/node"))
}

/// Writes a `node` that starts the real one, and gives its folder. It adds the flags only while `logs` is there, since
/// nobody would remove the files that they make after the recording.
fn write_stand_in(node: &Path, programs: &Path, logs: &Path) -> io::Result<PathBuf> {
    let folder = programs.join("bin");
    std::fs::create_dir(&folder)?;
    let path = folder.join("node");
    let node = node.to_string_lossy();
    let node = shell_word(&node);
    let logs = logs.to_string_lossy();
    let logs = shell_word(&logs);
    let flags = [&FLAGS[..], &LOG_FLAGS].concat().join(" ");
    let script = format!("#!/bin/sh\n[ -d {logs} ] || exec {node} \"$@\"\nexec {node} {flags} \"$@\"\n");
    std::fs::write(&path, script)?;
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755))?;
    Ok(folder)
}
