//! Starts a command, holds it before its `exec` until the recorder is ready, and sees it to its end.
#![allow(unsafe_code)]

use super::{inherited, poll, process};
use std::ffi::OsString;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

/// A name and its value, for the environment.
pub type Variable = (OsString, OsString);

/// What a command reads, and where it writes.
#[derive(Clone, Default)]
pub enum Streams {
    #[default]
    Inherited,
    /// It reads nothing, and all that it writes goes to the recorder's standard error.
    AllToErrors,
    /// It reads nothing, its output is dropped, and its errors go into a file.
    Aside { errors: Arc<tempfile::NamedTempFile> },
}

/// The file that a program's name stands for, as `execvp` would find it.
pub fn find_program(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return Some(program.into());
    }
    let folders = std::env::var_os("PATH")?;
    let places = std::env::split_paths(&folders).map(|folder| folder.join(program));
    let files: Vec<_> = places.filter(|path| path.is_file()).collect();
    files.iter().find(|file| is_executable(file)).or(files.first()).cloned()
}

/// Signals a process that is no child. One that has ended needs none.
pub fn signal_other(pid: i32, signal: i32) {
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(pid, signal) };
}

pub fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o111 != 0)
}

/// A child that has not yet run its command. Dropping it ends the child.
pub struct Held {
    pid: i32,
    gate: PipeWriter,
    spawner: JoinHandle<io::Result<std::process::Child>>,
}

impl Held {
    pub fn fork(command: &[OsString], variables: &[Variable], streams: &Streams) -> io::Result<Self> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::NotFound)?;
        // SAFETY: no handler is involved. If it stayed ignored, the kernel would discard the exit status.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        let (mut pid_reader, pid_writer) = io::pipe()?;
        let (gate_reader, gate) = io::pipe()?;
        let gate_descriptor = gate.as_raw_fd();
        let wait_at_gate = move || {
            // SAFETY: this is the child's copy of the descriptor, which nothing else there uses. Closing
            // it lets the child see the gate close when the parent gives up or dies.
            unsafe { libc::close(gate_descriptor) };
            inherited::restore();
            (&pid_writer).write_all(&std::process::id().to_ne_bytes())?;
            if (&gate_reader).read_exact(&mut [0]).is_err() {
                // SAFETY: ends the child without running the parent's exit handlers.
                unsafe { libc::_exit(125) };
            }
            Ok(())
        };
        let mut spawn = Command::new(program);
        spawn.args(arguments).envs(variables.iter().cloned());
        match streams {
            Streams::Inherited => {}
            Streams::AllToErrors => _ = spawn.stdin(Stdio::null()).stdout(io::stderr()),
            Streams::Aside { errors } => {
                spawn.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.as_file().try_clone()?);
            }
        }
        // SAFETY: the closure makes only async-signal-safe calls, and does not allocate.
        unsafe { spawn.pre_exec(wait_at_gate) };
        // `spawn` returns only after the `exec`, so it waits on a thread of its own.
        let spawner = std::thread::Builder::new().spawn(move || spawn.spawn())?;
        let mut pid = [0; 4];
        match pid_reader.read_exact(&mut pid) {
            Ok(()) => Ok(Self { pid: i32::from_ne_bytes(pid), gate, spawner }),
            Err(error) => Err(spawner.join().ok().and_then(Result::err).unwrap_or(error)),
        }
    }

    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// Lets it run its command. The error is that of the `exec`.
    pub fn release(mut self) -> io::Result<Child> {
        // SAFETY: the call takes no pointer. The child is not yet reaped, so the pid is still its own.
        let descriptor = unsafe { libc::syscall(libc::SYS_pidfd_open, self.pid, 0) } as i32;
        // SAFETY: a result that is not negative is a new descriptor, owned by nobody else.
        let exit_notice = (descriptor >= 0).then(|| unsafe { OwnedFd::from_raw_fd(descriptor) });
        self.gate.write_all(&[1])?;
        let process = self.spawner.join().map_err(|_| io::ErrorKind::Other)??;
        Ok(Child { process, exit_notice, status: None, signalled: Vec::new(), was_suspended: false })
    }
}

/// A traced command's job stop is reported to its tracer alone.
static IS_SUSPENDED_UNDER_TRACER: AtomicBool = AtomicBool::new(false);

/// For the tracer, which knows whether `SIGTSTP` has the command stopped.
pub fn note_suspension(is_suspended: bool) {
    IS_SUSPENDED_UNDER_TRACER.store(is_suspended, Ordering::Relaxed);
}

/// A command that has started.
pub struct Child {
    process: std::process::Child,
    /// Readable once the command has ended. Linux 5.3 on.
    exit_notice: Option<OwnedFd>,
    status: Option<ExitStatus>,
    /// The processes that were told to end. They are remembered, since they may outlive their parent.
    signalled: Vec<i32>,
    /// Whether job control had stopped the command at the last look.
    was_suspended: bool,
}

impl Child {
    /// Waits up to `patience` for the command to end. It reaps nothing, and so takes no stop away from a tracer.
    pub fn has_ended(&mut self, patience: Duration) -> bool {
        poll::Poller::new(self.exit_notice.as_ref().map(AsRawFd::as_raw_fd)).wait(patience);
        self.suspend_along();
        // SAFETY: all zeros is a valid `siginfo_t`, and it is a valid place for the result.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
            libc::waitid(libc::P_PID, self.process.id(), &mut info, flags) != 0
                || matches!(info.si_code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED)
        }
    }

    /// The command's status as a shell gives it, if it has ended. Waits up to `patience` for that.
    pub fn wait_for(&mut self, patience: Duration) -> Option<i32> {
        if self.status.is_none() && self.has_ended(patience) {
            self.status = self.process.try_wait().ok().flatten();
        }
        self.status.map(as_shell_gives_it)
    }

    /// The same, however long it takes.
    pub fn wait(mut self) -> io::Result<i32> {
        self.process.wait().map(as_shell_gives_it)
    }

    /// An editor reads Ctrl-Z as a key, and may then stop only itself. The shell waits for the recorder, so that must
    /// stop too before the user gets a prompt.
    fn suspend_along(&mut self) {
        let is_suspended = self.is_suspended();
        // At the first look, the recorder's own copy of a signal to the group may still be on its way.
        let has_lasted = std::mem::replace(&mut self.was_suspended, is_suspended) && is_suspended;
        if !has_lasted || !has_terminal() {
            return;
        }
        // SAFETY: the call takes no pointer. It returns once the recorder has been continued.
        unsafe { libc::raise(libc::SIGTSTP) };
        self.was_suspended = false;
        if self.is_suspended() {
            self.signal_alone(libc::SIGCONT);
        }
    }

    fn is_suspended(&self) -> bool {
        if self.status.is_some() {
            return false;
        }
        if IS_SUSPENDED_UNDER_TRACER.load(Ordering::Relaxed) {
            return true;
        }
        let options = libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: all zeros is a valid `siginfo_t`, and it is a valid place for the result. The status is read only
        // where the code says that there is one. `WNOWAIT` leaves the report for a tracer.
        unsafe {
            let mut report: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, self.process.id(), &mut report, options);
            report.si_code == libc::CLD_STOPPED && report.si_status() == libc::SIGTSTP
        }
    }

    /// The signal that ended it, if one did.
    pub fn fatal_signal(&self) -> Option<i32> {
        self.status?.signal()
    }

    /// Whether any process that was told to end is still there.
    pub fn has_stragglers(&self) -> bool {
        self.signalled.iter().any(|&pid| process::is_alive(pid))
    }

    /// Signals the command, but nothing that it started.
    pub fn signal_alone(&self, signal: i32) {
        if self.status.is_none() {
            // SAFETY: the call takes no pointer. The child is not yet reaped, so the pid is still its own.
            unsafe { libc::kill(self.process.id() as i32, signal) };
        }
    }

    /// Passes on a signal to the recorder's group, if the command has made a group of its own, as `timeout` does.
    pub fn signal_if_in_another_group(&self, signal: i32) {
        let pid = self.process.id() as i32;
        // SAFETY: the calls take no pointer. The child is not yet reaped, so the pid is still its own.
        unsafe {
            if self.status.is_none() && libc::getpgid(pid) == pid {
                libc::killpg(pid, signal);
            }
        }
    }

    /// Signals the command and all that it started, so that a server behind a wrapper script hears it.
    pub fn signal(&mut self, signal: i32) {
        self.signalled.retain(|&pid| process::is_alive(pid));
        if self.status.is_none() {
            self.signalled.push(self.process.id() as i32);
        }
        self.signalled = process::families_of(&self.signalled);
        for &pid in &self.signalled {
            // SAFETY: the call takes no pointer.
            unsafe { libc::kill(pid, signal) };
        }
    }
}

fn as_shell_gives_it(status: ExitStatus) -> i32 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0))
}

/// Whether the recorder is in the foreground job of a terminal.
fn has_terminal() -> bool {
    let Ok(terminal) = std::fs::File::open("/dev/tty") else { return false };
    // SAFETY: the calls take no pointer, and the descriptor is open.
    unsafe { libc::tcgetpgrp(terminal.as_raw_fd()) == libc::getpgrp() }
}
