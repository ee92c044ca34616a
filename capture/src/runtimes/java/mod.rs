//! The JVM, which loads the agent in `preload/` to log its code.

mod methods;

use super::code::{Code, Logs};
use super::{Launch, Namer, Runtime};
use crate::model::Managed;
use std::ops::Range;
use std::path::Path;

/// Empty in a build for another machine that had no linker for it.
const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/jvm.so"));
const AGENT_NAME: &str = "libemberline-jvm.so";

pub struct Java;

impl Runtime for Java {
    fn is_its_file(&self, name: &str) -> bool {
        name == "libjvm.so"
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
        Some(Box::new(methods::Methods::read(&log.unwrap_or_default(), logs.managed, codes)))
    }

    fn interpreter_range(&self, managed: &Managed, scratch: &Path) -> Option<Range<u64>> {
        Some(methods::interpreter(&methods::log_path(scratch, managed)).unwrap_or_default())
    }
}
