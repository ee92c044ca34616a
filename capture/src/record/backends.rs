//! Chooses and opens the back ends of a recording, and starts its command.

use super::Plan;
use crate::backend::heap::Heap;
use crate::backend::inspect::Scripts;
use crate::backend::kept::KeptProfiles;
use crate::backend::perf::{self, Perf, Scope, refusal};
use crate::backend::resident::Residents;
use crate::backend::running::Running;
use crate::backend::steering::{self, Steering};
use crate::backend::tasks::Tasks;
use crate::backend::tracer::{self, Tracer};
use crate::backend::waits::{Polling, Reader, Switches};
use crate::backend::{Backend, stop};
use crate::binaries::signatures;
use crate::model::{Failure, SamplerChoice, Settings, Subject};
use crate::os::child::{self, Child, Held, Streams, Variable};
use crate::os::memory::Memory;
use crate::os::{console, machine, process};
use crate::runtimes::{self, Launch};
use emberline_shared::quality::FailureCause;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::sync::Once;

const SCRIPTS: Scripts = Scripts {
    is_interpreter: runtimes::is_interpreter,
    open: runtimes::stack_reader,
    is_generator: runtimes::is_generator,
    open_generator: runtimes::frame_reader,
    open_goroutines: runtimes::goroutine_reader,
    open_tasks: runtimes::task_reader,
    open_heap: runtimes::heap_reader,
};

/// The back ends are open, and the command has not run yet.
pub struct Ready {
    /// In the order in which they are asked for events.
    pub backends: Vec<Box<dyn Backend>>,
    pub command: Option<Held>,
    /// The plan's, as far as this machine allows them.
    pub settings: Settings,
    pub ring: Option<Ring>,
}

/// What the kernel has granted of perf.
#[derive(Clone, Copy)]
pub struct Ring {
    pub sees_kernel: bool,
    /// The size of each CPU's.
    pub bytes: usize,
}

pub fn open(plan: &Plan, launch: &mut Launch) -> Result<Ready, Failure> {
    check_calls(plan)?;
    check_sanitizer(plan)?;
    if let Subject::Processes(pids) = &plan.subject
        && let Some(&absent) = pids.iter().find(|&&pid| !process::is_alive(pid))
    {
        return Err(refusal::of_absent_process(absent));
    }
    let perf_refusal = refusal_to_work_around(plan)?;
    let has_perf = perf_refusal.is_none();
    let settings = if has_perf { plan.settings.clone() } else { without_perf(&plan.settings) };

    // If this fails, the caveat on allocations says that none were sampled.
    let mut heap = None;
    if settings.memory
        && let Some(programs) = launch.scratch_for_programs()
        && let Some(logs) = launch.scratch().map(Path::to_path_buf)
    {
        heap = Heap::listen(&programs, &logs, &mut launch.variables, &settings, SCRIPTS, has_perf).ok();
    }
    let mut command = None;
    if !launch.command.is_empty() {
        command = Some(hold(&launch.command, &launch.variables, &plan.streams)?);
    }
    let command_pid = command.as_ref().map(Held::pid);

    let mut running = Vec::new();
    if let Subject::Processes(pids) = &plan.subject {
        running = reachable_family(pids);
    }

    let mut perf = None;
    if has_perf {
        let starts_at_exec = plan.starts_at_exec() && settings.sampler != SamplerChoice::Stop;
        perf = Some(Perf::open(&scope_of(&plan.subject, command_pid, &running)?, &settings, starts_at_exec)?);
    }
    // Listed once perf is open, so that a process that starts meanwhile is seen by one of the two.
    if matches!(plan.subject, Subject::Machine | Subject::Cgroup(_)) {
        running = process::all();
    }
    let ring = perf.as_ref().map(|perf| Ring { sees_kernel: perf.sees_kernel(), bytes: perf.ring_bytes() });
    let mut kept = None;
    if settings.memory && settings.runtime_setup && matches!(plan.subject, Subject::Command | Subject::Processes(_)) {
        kept.insert(KeptProfiles::new(&settings, SCRIPTS, plan.subject == Subject::Command, has_perf)).add(&running);
    }
    let mut steering = steer(plan, &settings, perf.as_ref(), command_pid, kept.clone())
        .map_err(|error| cannot_trace(&error, perf_refusal.as_ref()))?;
    if matches!(plan.subject, Subject::Processes(_)) {
        steering = steering.with_members(&running);
    }
    if let Some(refusal) = &perf_refusal
        && plan.settings.sampler == SamplerChoice::Auto
    {
        announce_stops(&settings, refusal);
    }

    let mut backends = Vec::<Box<dyn Backend>>::new();
    if let Some(perf) = perf {
        backends.push(Box::new(perf));
    }
    // Which of the machine's processes are in a cgroup is not known, so their earlier waits are left out.
    let with_waits = settings.off_cpu && has_perf && !matches!(plan.subject, Subject::Cgroup(_));
    backends.push(Box::new(Running::read(&running, with_waits)));
    backends.push(Box::new(steering));
    if let Some(heap) = heap {
        backends.push(Box::new(heap));
    }
    if let Some(kept) = kept {
        backends.push(Box::new(kept));
    }
    if settings.memory {
        backends.push(Box::new(Residents::default()));
    }
    if settings.off_cpu {
        let reader = Reader::new(&settings, SCRIPTS, has_perf);
        backends.push(if has_perf { Box::new(Switches(reader)) } else { Box::new(Polling::new(reader)) });
    }
    if settings.off_cpu && settings.runtime_setup {
        backends.push(Box::new(Tasks::new(SCRIPTS)));
    }
    Ok(Ready { backends, command, settings, ring })
}

/// `command` must not be empty.
pub fn hold(command: &[OsString], variables: &[Variable], streams: &Streams) -> Result<Held, Failure> {
    Held::fork(command, variables, streams).map_err(|error| cannot_start(&command[0], &error))
}

pub fn release(command: Held, program: &OsStr) -> Result<Child, Failure> {
    command.release().map_err(|error| cannot_start(program, &error))
}

/// Refuses, before anything runs, the functions that the command's program cannot give.
fn check_calls(plan: &Plan) -> Result<(), Failure> {
    for name in plan.settings.traced_functions() {
        if !cfg!(target_arch = "x86_64") {
            return Err(Failure::other("--calls and --spans work only on x86-64."));
        }
        let is_for_spans = !plan.settings.calls.contains(name);
        signatures::find_in_command(plan.command[0].as_ref(), name, is_for_spans).map_err(Failure::other)?;
    }
    Ok(())
}

/// Its memory would be the sanitizer's, with red zones around every block and freed ones held back.
fn check_sanitizer(plan: &Plan) -> Result<(), Failure> {
    if plan.settings.memory
        && plan.subject == Subject::Command
        && let Some(program) = child::find_program(plan.command[0].as_ref())
        && tracer::has_leak_sanitizer(&program)
    {
        return Err(Failure::other(format!(
            "--memory cannot record {}: it is built with AddressSanitizer or LeakSanitizer, which replace the \
             allocator. Record a build without -fsanitize=address and -fsanitize=leak.",
            program.display()
        )));
    }
    Ok(())
}

/// Why there is no perf, if there is none and stops can stand in for it.
fn refusal_to_work_around(plan: &Plan) -> Result<Option<Failure>, Failure> {
    let settings = &plan.settings;
    let needs_perf = settings.sampler == SamplerChoice::Perf
        || settings.counters.len() > settings.implied_counters
        || matches!(plan.subject, Subject::Machine | Subject::Cgroup(_))
        || !cfg!(target_arch = "x86_64");
    if needs_perf {
        return Ok(None);
    }
    let refusal = perf::try_to_open().err();
    if let Subject::Processes(pids) = &plan.subject
        && (refusal.is_some() || settings.sampler == SamplerChoice::Stop)
        && pids.iter().any(|&pid| Memory::of(pid).is_forbidden())
    {
        return Err(cannot_trace(&io::Error::from_raw_os_error(libc::EPERM), refusal.as_ref()));
    }
    Ok(refusal)
}

fn without_perf(settings: &Settings) -> Settings {
    Settings {
        sampler: SamplerChoice::Stop,
        frequency_hz: stop::tick_frequency_hz(settings),
        is_frequency_given: true,
        counters: Vec::new(),
        implied_counters: 0,
        ..settings.clone()
    }
}

fn steer(
    plan: &Plan,
    settings: &Settings,
    perf: Option<&Perf>,
    command: Option<i32>,
    kept: Option<KeptProfiles>,
) -> io::Result<Steering> {
    let scope = match plan.subject {
        Subject::Command => steering::Scope::Family(command.unwrap_or_default()),
        Subject::Processes(ref pids) => steering::Scope::Family(pids[0]),
        Subject::Machine | Subject::Cgroup(_) => steering::Scope::Everything,
    };
    let stops_all = settings.sampler == SamplerChoice::Stop;
    let is_on = stops_all && plan.starts_at_exec();
    let mut tracer = None;
    if settings.sampler != SamplerChoice::Perf || settings.traces_functions() {
        let ring = perf.map(|perf| stop::Ring {
            switch: perf.switch(),
            is_allowed: !stops_all,
            sees_kernel: perf.sees_kernel(),
        });
        let is_seized_at_once = plan.subject == Subject::Command && (stops_all || settings.traces_functions());
        let attached = if let Subject::Processes(pids) = &plan.subject { pids.clone() } else { Vec::new() };
        let setup = stop::Setup { ring, scripts: SCRIPTS, is_on, attached };
        let kept = if plan.subject == Subject::Command { kept } else { None };
        tracer = Some(Tracer::start(settings, setup, command, is_seized_at_once, kept)?);
    }
    let steering = Steering::new(settings, scope, tracer, perf.map(Perf::switch), SCRIPTS);
    Ok(if is_on { steering.handed_over() } else { steering })
}

fn announce_stops(settings: &Settings, refusal: &Failure) {
    static ANNOUNCED: Once = Once::new();
    ANNOUNCED.call_once(|| {
        let rate = settings.frequency_hz;
        console::note(&format!("sampling by stopping threads, at {rate} Hz. perf costs less, but {}", refusal.message));
    });
}

fn cannot_trace(error: &io::Error, perf_refusal: Option<&Failure>) -> Failure {
    let cure = match machine::setting("kernel/yama/ptrace_scope") {
        Some(1..) => machine::ptrace_cure(),
        _ => "The process must be this user's and have no debugger attached, and no seccomp filter may forbid ptrace."
            .into(),
    };
    let of_ptrace = format!("ptrace was refused ({error}). {cure}");
    match perf_refusal {
        Some(refusal) => {
            Failure::new(refusal.cause, format!("neither sampler works here. {of_ptrace} And {}", refusal.message))
        }
        None => Failure::new(
            FailureCause::Permission,
            format!("--calls, --spans and --sampler stop need ptrace, but {of_ptrace}"),
        ),
    }
}

fn scope_of(subject: &Subject, command: Option<i32>, running: &[i32]) -> Result<Scope, Failure> {
    match subject {
        Subject::Command => Ok(Scope::Command(command.unwrap_or_default())),
        Subject::Processes(_) => Ok(Scope::Processes(running.into())),
        Subject::Machine => Ok(Scope::Machine),
        Subject::Cgroup(path) => machine::open_cgroup(path).map(Scope::Cgroup).map_err(|error| {
            let path = path.display();
            Failure::other(format!("cannot open the cgroup {path}: {error}. Give its folder under /sys/fs/cgroup."))
        }),
    }
}

/// A descendant that this user may not look into is left out with a warning. One that was named is refused later.
fn reachable_family(named: &[i32]) -> Vec<i32> {
    let mut family = process::with_descendants(named);
    let is_closed = |pid: &mut i32| !named.contains(pid) && process::is_closed(*pid);
    let closed: Vec<_> = family.extract_if(.., is_closed).map(|pid| pid.to_string()).collect();
    if !closed.is_empty() && !named.iter().any(|&pid| process::is_closed(pid)) {
        console::warning(&format!(
            "these children are another user's, or have changed their user, and are not sampled: {}. Record as root.",
            closed.join(", ")
        ));
    }
    family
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
