//! The back end behind `--calls`. It stops a thread of the command as that enters or leaves a chosen function.

mod thread;
mod tracer;
mod watcher;

use super::Backend;
use crate::binaries::signatures;
use crate::model::{Failure, Settings, Timed};
use crate::os::ptrace;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::thread::JoinHandle;
use watcher::Watcher;

pub struct Calls {
    events: Receiver<Timed>,
}

impl Calls {
    /// The command must still be held before its `exec`. Also gives the tracing thread, which ends when the command does.
    pub fn trace(pid: i32, program: &Path, settings: &Settings) -> Result<(Self, JoinHandle<()>), Failure> {
        if !cfg!(target_arch = "x86_64") {
            return Err(Failure::other("--calls works only on x86-64."));
        }
        for name in &settings.calls {
            signatures::find_in_command(program, name).map_err(Failure::other)?;
        }
        let settings = settings.clone();
        let (sender, events) = mpsc::channel();
        let (report, seized) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let result = ptrace::seize(pid);
            let is_seized = result.is_ok();
            let _ = report.send(result);
            if is_seized {
                tracer::run(pid, Watcher::new(settings, sender));
            }
        });
        if let Ok(Err(error)) = seized.recv() {
            return Err(Failure::other(format!(
                "--calls needs ptrace, which was refused ({error}). kernel.yama.ptrace_scope must be at most 1, and no \
                 debugger may be attached."
            )));
        }
        Ok((Self { events }, thread))
    }
}

impl Backend for Calls {
    fn gather(&mut self, events: &mut Vec<Timed>) {
        events.extend(self.events.try_iter());
    }
}
