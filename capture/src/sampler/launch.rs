//! Starts the command, held before its `exec` until the events are open, and sees it to its end.
#![allow(unsafe_code)]

use super::{Failure, machine};
use std::ffi::OsString;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::thread::JoinHandle;
use std::time::Duration;

/// Dropping it ends the child before the command has run.
pub struct Held {
    pid: i32,
    program: OsString,
    gate: PipeWriter,
    spawner: JoinHandle<io::Result<Child>>,
}

pub fn hold(command: &[OsString], variables: &[(OsString, OsString)]) -> Result<Held, Failure> {
    let program = command.first().cloned().unwrap_or_default();
    let cannot_start = |error: io::Error| Failure::from_spawn(&program, &error);
    // SAFETY: no handler is involved. If it stayed ignored, the kernel would discard the exit status.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let (mut pid_reader, pid_writer) = io::pipe().map_err(cannot_start)?;
    let (gate_reader, gate) = io::pipe().map_err(cannot_start)?;
    let gate_descriptor = gate.as_raw_fd();
    let mut spawn = Command::new(&program);
    spawn.args(command.iter().skip(1)).envs(variables.iter().cloned());
    let wait_at_gate = move || {
        // SAFETY: this is the child's copy of the descriptor, which nothing else there uses. Closing
        // it lets the child see the gate close when the parent gives up or dies.
        unsafe { libc::close(gate_descriptor) };
        (&pid_writer).write_all(&std::process::id().to_ne_bytes())?;
        if (&gate_reader).read_exact(&mut [0]).is_err() {
            // SAFETY: ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(125) };
        }
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls, and does not allocate.
    unsafe { spawn.pre_exec(wait_at_gate) };
    // `spawn` returns only after the `exec`, so it waits on a thread of its own.
    let spawner = std::thread::Builder::new().spawn(move || spawn.spawn()).map_err(cannot_start)?;
    let mut pid = [0; 4];
    match pid_reader.read_exact(&mut pid) {
        Ok(()) => Ok(Held { pid: i32::from_ne_bytes(pid), program, gate, spawner }),
        Err(error) => Err(cannot_start(spawner.join().ok().and_then(Result::err).unwrap_or(error))),
    }
}

impl Held {
    pub fn pid(&self) -> i32 {
        self.pid
    }

    pub fn release(mut self) -> Result<Target, Failure> {
        // SAFETY: the call takes no pointer. The child is not yet reaped, so the pid is still its own.
        let descriptor = unsafe { libc::syscall(libc::SYS_pidfd_open, self.pid, 0) } as i32;
        // SAFETY: a result that is not negative is a new descriptor, owned by nobody else.
        let exit_notice = (descriptor >= 0).then(|| unsafe { OwnedFd::from_raw_fd(descriptor) });
        let spawned =
            self.gate.write_all(&[1]).and_then(|()| self.spawner.join().unwrap_or(Err(io::ErrorKind::Other.into())));
        let child = spawned.map_err(|error| Failure::from_spawn(&self.program, &error))?;
        Ok(Target { child, exit_notice, status: None, tracer: None, signalled: Vec::new() })
    }
}

pub struct Target {
    child: Child,
    /// Readable once the command has ended. Linux 5.3 on.
    exit_notice: Option<OwnedFd>,
    status: Option<ExitStatus>,
    /// While it runs, waiting for the child here would take its stops away from it.
    pub(super) tracer: Option<JoinHandle<()>>,
    /// The processes that were told to end. They are remembered, since they may outlive their parent.
    signalled: Vec<i32>,
}

impl Target {
    /// The command's status as a shell gives it, if it has ended. Waits up to `patience` for that.
    pub fn wait_for(&mut self, patience: Duration) -> Option<i32> {
        if self.status.is_none() {
            let fd = self.exit_notice.as_ref().map_or(-1, AsRawFd::as_raw_fd);
            // SAFETY: one valid entry. With a negative descriptor the call only sleeps.
            unsafe {
                libc::poll(&mut libc::pollfd { fd, events: libc::POLLIN, revents: 0 }, 1, patience.as_millis() as i32)
            };
            if self.tracer.as_ref().is_none_or(JoinHandle::is_finished) {
                self.status = self.child.try_wait().ok().flatten();
            }
        }
        self.status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)))
    }

    pub fn was_killed(&self) -> bool {
        self.status.is_some_and(|status| status.signal() == Some(libc::SIGKILL))
    }

    /// The name of the signal, if a fault of its own ended it.
    pub fn crash(&self) -> Option<&'static str> {
        let signal = self.status?.signal()?;
        signal_hook::low_level::signal_name(signal)
            .filter(|_| [libc::SIGSEGV, libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGFPE].contains(&signal))
    }

    /// Whether any process that was told to end is still there.
    pub fn has_stragglers(&mut self) -> bool {
        self.signalled.retain(|&pid| machine::parent_of(pid).is_some());
        !self.signalled.is_empty()
    }

    /// Signals the command and all that it started, so that a server behind a wrapper script hears it.
    pub fn signal(&mut self, signal: i32) {
        self.has_stragglers();
        self.signalled.extend(self.status.is_none().then_some(self.child.id() as i32));
        self.signalled = machine::families_of(&self.signalled);
        for &pid in &self.signalled {
            // SAFETY: the call takes no pointer.
            unsafe { libc::kill(pid, signal) };
        }
    }
}
