//! The JVM, whose frames are read from HotSpot's memory while a thread is held still.
//!
//! `structs` learns from the process where things are. At each sample `frames` follows the frames, `blobs` finds their
//! code and `classes` their methods. At the end `files` finds the source.
//!
//! A JVM that we launch also loads the agent in `preload/`, and `methods` reads its log. That names the samples of perf's
//! ring, the JVM's stubs, and all the code of a JVM whose memory cannot be read.

mod blobs;
pub(super) mod calls;
mod classes;
mod compressed;
mod edges;
mod files;
mod frames;
mod inlined_lines;
mod libraries;
mod methods;
mod project;
mod reader;
mod structs;
mod zip;

use super::code::{Code, Logs};
use super::{Launch, Namer, Runtime};
use crate::binaries::Loaded;
use crate::model::{Managed, TaskReader};
use crate::unwind::FrameReader;
use std::ops::Range;
use std::path::Path;

/// Empty in a build for another machine that had no linker for it.
const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/jvm.so"));
const AGENT_NAME: &str = "libemberline-jvm.so";

pub struct Java;

impl Runtime for Java {
    fn is_its_file(&self, name: &str) -> bool {
        name == "libjvm.so" || name == AGENT_NAME
    }

    /// A JVM that cannot load its agent does not start, so the agent is offered only where that should work.
    fn set_up(&self, launch: &mut Launch, scratch: &Path) -> Option<&'static str> {
        let agent = launch.scratch_for_programs()?.join(AGENT_NAME);
        let agent = agent.to_str()?;
        if agent.contains([' ', '=', '"', '\'']) || AGENT.is_empty() {
            return None;
        }
        std::fs::write(agent, AGENT).ok()?;
        let options = format!("-XX:+PreserveFramePointer -agentpath:{agent}={}", scratch.to_str()?);
        launch.prepend("JAVA_TOOL_OPTIONS", options.into(), " ");
        Some("Java ran with -XX:+PreserveFramePointer and an agent that logs its code, through JAVA_TOOL_OPTIONS")
    }

    fn namer<'a>(&self, logs: &Logs<'a>, codes: &mut Vec<Code>) -> Option<Box<dyn Namer + 'a>> {
        let log = logs.scratch.and_then(|scratch| logs.read(&methods::log_path(scratch, logs.managed)));
        let files = files::Files::new(logs.managed, logs.root(), logs.user());
        Some(Box::new(methods::Methods::read(&log.unwrap_or_default(), files, codes)))
    }

    fn task_reader(&self, _: &[Loaded]) -> Option<Result<Box<dyn TaskReader>, String>> {
        Some(Err("The JVM's virtual threads and Kotlin's coroutines are not read.".into()))
    }

    fn is_generator(&self) -> bool {
        true
    }

    fn frame_reader(&self, files: &[Loaded]) -> Option<Result<Box<dyn FrameReader>, String>> {
        let has_agent = files.iter().any(|file| file.binary.path.contains(AGENT_NAME));
        Some(match files.iter().find_map(structs::Variables::of) {
            Some(variables) => Ok(Box::new(reader::Reader::new(variables, has_agent))),
            None => Err(unreadable("It is not HotSpot.")),
        })
    }

    fn attached_announcement(&self) -> Option<&'static str> {
        Some(
            "a JVM's compiled code has only the lines of its calls, unless it was started with \
             -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints. Sampling loads nothing into it: its threads were \
             stopped and its memory read",
        )
    }

    fn is_its_library(&self) -> Option<fn(&Path) -> bool> {
        Some(is_jar)
    }

    fn interpreter_range(&self, managed: &Managed, scratch: &Path) -> Option<Range<u64>> {
        Some(methods::interpreter(&methods::log_path(scratch, managed)).unwrap_or_default())
    }
}

fn is_jar(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jar" || extension == "war")
}

fn unreadable(reason: &str) -> String {
    format!(
        "The JVM's memory could not be read. {reason} So only compiled code has lines, and only a JVM that \
         `emberline record --` starts has names."
    )
}
