//! Chooses and opens the back ends of a recording, and starts its command.

use super::Plan;
use crate::backend::Backend;
use crate::backend::calls::Calls;
use crate::backend::heap::Heap;
use crate::backend::perf::{Perf, Scope, refusal};
use crate::backend::running::Running;
use crate::backend::waits::Waits;
use crate::model::{Failure, Subject};
use crate::os::child::{self, Child, Held};
use crate::os::{machine, process};
use crate::runtimes::Launch;
use emberline_shared::quality::FailureCause;
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::thread::JoinHandle;

/// The back ends are open, and the command has not run yet.
pub struct Ready {
    /// In the order in which they are asked for events.
    pub backends: Vec<Box<dyn Backend>>,
    pub command: Option<HeldCommand>,
    pub sees_kernel: bool,
    /// The size that the kernel granted each ring.
    pub ring_bytes: usize,
}

pub struct HeldCommand {
    held: Held,
    tracer: Option<JoinHandle<()>>,
}

pub fn open(plan: &Plan, launch: &mut Launch) -> Result<Ready, Failure> {
    let settings = &plan.settings;
    let mut backends = Vec::<Box<dyn Backend>>::new();
    // If this fails, the caveat on allocations says that none were sampled.
    if settings.memory
        && let Some(scratch) = launch.scratch_for_programs()
        && let Ok(heap) = Heap::listen(&scratch, &mut launch.variables)
    {
        backends.push(Box::new(heap));
    }

    let mut command = None;
    if let Some(program) = launch.command.first() {
        let held = Held::fork(&launch.command, &launch.variables).map_err(|error| cannot_start(program, &error))?;
        command = Some(HeldCommand { held, tracer: None });
    }

    let scope = scope_of(&plan.subject, command.as_ref().map(|command| command.held.pid()))?;
    let starts_at_exec = plan.delay.is_zero() && plan.subject == Subject::Command;
    let perf = Perf::open(&scope, settings, starts_at_exec)?;
    let sees_kernel = perf.sees_kernel();
    let ring_bytes = perf.ring_bytes();
    backends.push(Box::new(perf));

    // Which of the machine's processes are in a cgroup is not known, so their earlier waits are left out.
    let with_waits = settings.off_cpu && !matches!(plan.subject, Subject::Cgroup(_));
    backends.push(Box::new(Running::read(&running_processes(&plan.subject), with_waits)));
    if settings.off_cpu {
        backends.push(Box::new(Waits::new(settings.stack_bytes)));
    }
    if let Some(command) = &mut command
        && !settings.calls.is_empty()
    {
        let (calls, tracer) = Calls::trace(command.held.pid(), plan.command[0].as_ref(), settings)?;
        command.tracer = Some(tracer);
        backends.push(Box::new(calls));
    }
    Ok(Ready { backends, command, sees_kernel, ring_bytes })
}

impl HeldCommand {
    pub fn release(self, program: &OsStr) -> Result<Child, Failure> {
        let mut child = self.held.release().map_err(|error| cannot_start(program, &error))?;
        if let Some(tracer) = self.tracer {
            child.leave_stops_to(tracer);
        }
        Ok(child)
    }
}

fn scope_of(subject: &Subject, command: Option<i32>) -> Result<Scope, Failure> {
    match subject {
        Subject::Command => Ok(Scope::Command(command.unwrap_or_default())),
        Subject::Process(pid) => Ok(Scope::Process(*pid)),
        Subject::Machine => Ok(Scope::Machine),
        Subject::Cgroup(path) => machine::open_cgroup(path).map(Scope::Cgroup).map_err(|error| {
            let path = path.display();
            Failure::other(format!("cannot open the cgroup {path}: {error}. Give its folder under /sys/fs/cgroup."))
        }),
    }
}

fn running_processes(subject: &Subject) -> Vec<i32> {
    match *subject {
        Subject::Command => Vec::new(),
        Subject::Process(pid) => vec![pid],
        Subject::Machine | Subject::Cgroup(_) => process::all(),
    }
}

fn cannot_start(program: &OsStr, error: &io::Error) -> Failure {
    let name = program.to_string_lossy();
    let is_path = name.contains('/');
    let is_absent = match error.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE) => return refusal::of_open(error),
        Some(libc::ENOENT) => true,
        // A folder on the PATH that this user may not enter turns "not found" into "permission denied".
        Some(libc::EACCES) => !is_path && child::find_program(program.as_ref()).is_none(),
        _ => false,
    };
    if !is_absent {
        let cure = "Check that it is a program for this machine, and executable (chmod +x).";
        return Failure::new(FailureCause::CommandNotExecutable, format!("{name} cannot be run: {error}. {cure}"));
    }
    let hint = if !Path::new(program).is_file() {
        "Check the name, and PATH.".into()
    } else if is_path {
        "The file exists, so check the interpreter on its first line.".into()
    } else {
        format!("For the file in this folder, write ./{name}")
    };
    Failure::new(FailureCause::CommandNotFound, format!("{name}: command not found. {hint}"))
}
