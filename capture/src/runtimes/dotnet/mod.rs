//! .NET, which tells of its code on its diagnostics socket, and in a perf map when two variables ask for one.

mod assemblies;
mod diagnostics;
mod listener;
mod namer;
#[cfg(test)]
mod tests;
mod ticks;
mod trace;

pub use listener::{Listener, Target};

use super::code::{Code, Logs};
use super::{Launch, Namer, Runtime};
use crate::binaries::Loaded;
use crate::model::TaskReader;
use std::path::Path;

const ENABLED: &str = "DOTNET_PerfMapEnabled";
const FOLDER: &str = "DOTNET_PerfMapJitDumpPath";

pub struct Dotnet;

impl Runtime for Dotnet {
    fn is_its_file(&self, name: &str) -> bool {
        name == "libcoreclr.so"
    }

    fn set_up(&self, launch: &mut Launch, scratch: &Path) -> Option<&'static str> {
        // Whoever sets these wants to keep the files.
        if std::env::var_os(ENABLED).is_some() || std::env::var_os(FOLDER).is_some() {
            return None;
        }
        launch.variables.push((ENABLED.into(), "1".into()));
        launch.variables.push((FOLDER.into(), scratch.into()));
        Some(".NET ran with DOTNET_PerfMapEnabled=1")
    }

    fn namer<'a>(&self, logs: &Logs<'a>, codes: &mut Vec<Code>) -> Option<Box<dyn Namer + 'a>> {
        Some(Box::new(namer::DotnetNamer::new(logs, codes)))
    }

    fn task_reader(&self, _: &[Loaded]) -> Option<Result<Box<dyn TaskReader>, String>> {
        Some(Err(".NET's tasks are not read.".into()))
    }

    fn listen(&self, target: Target) -> Option<Listener> {
        Listener::start(target)
    }
}
