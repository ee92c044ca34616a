//! .NET, which writes a perf map and a jitdump file when two variables tell it to.

mod assemblies;

use super::code::{Code, Logs};
use super::{Launch, Namer, Runtime};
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

    fn namer<'a>(&self, logs: &Logs<'a>, _: &mut Vec<Code>) -> Option<Box<dyn Namer + 'a>> {
        Some(Box::new(assemblies::Assemblies::new(logs.managed)))
    }
}
