//! What becomes of the command once sampling has stopped.

use super::session::Outcome;
use crate::os::console;
use crate::os::signals::Interrupts;
use emberline_shared::profile::{Caveat, CaveatKind, Meta};
use signal_hook::low_level::signal_name;
use std::time::{Duration, Instant};

/// How long a command that was told to end is given, before it is told more firmly.
const GRACE: Duration = Duration::from_secs(5);
const WAIT_INTERVAL: Duration = Duration::from_millis(10);
/// The signals of a program's own faults.
const CRASHES: [i32; 5] = [libc::SIGSEGV, libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];
const KILLED: &str =
    "The command was killed (SIGKILL), perhaps for lack of memory: see `dmesg`. The bundle holds the run up to then.";

/// Why sampling stopped.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    SubjectEnded,
    TimeUp,
    Signal(i32),
}

impl Outcome {
    /// Asks the command to end if its time is up. Any other stop has reached it already.
    pub(super) fn ask_command_to_end(&mut self) {
        if let Some(command) = &mut self.command
            && self.stop == Stop::TimeUp
        {
            command.signal(libc::SIGTERM);
        }
    }

    /// Adds how the command ended, if it ended by itself.
    pub(super) fn describe_end(&mut self, meta: &mut Meta) {
        let Some(command) = &mut self.command else { return };
        if self.stop != Stop::SubjectEnded {
            return;
        }
        meta.exit_status = command.wait_for(Duration::ZERO);
        match command.fatal_signal() {
            Some(libc::SIGKILL) => meta.caveats.push(Caveat::of(CaveatKind::Killed, KILLED)),
            Some(signal) if CRASHES.contains(&signal) => {
                let name = signal_name(signal).unwrap_or_default();
                let message = format!("The command crashed ({name}). The bundle holds the run up to then.");
                meta.caveats.push(Caveat::of(CaveatKind::Crashed, message));
            }
            _ => {}
        }
    }

    /// Leaves no command running unwatched, and gives the status to pass on.
    pub fn see_command_out(&mut self, interrupts: &mut Interrupts) -> u8 {
        let Some(command) = &mut self.command else { return 0 };
        let has_had_sigterm = matches!(self.stop, Stop::TimeUp | Stop::Signal(libc::SIGTERM));
        let mut firmer: &[i32] = if has_had_sigterm { &[libc::SIGKILL] } else { &[libc::SIGTERM, libc::SIGKILL] };
        let mut deadline = Instant::now() + GRACE;
        let status = loop {
            if let Some(status) = command.wait_for(Duration::ZERO)
                && (firmer.is_empty() || !command.has_stragglers())
            {
                break status;
            }
            std::thread::sleep(WAIT_INTERVAL);
            // Another Ctrl-C cuts one wait short.
            let is_overdue = interrupts.take(Some(command)).is_some() || Instant::now() > deadline;
            if is_overdue && let Some(&signal) = firmer.split_off_first() {
                let name = signal_name(signal).unwrap_or_default();
                console::warning(&format!("the command is still running; sending it {name}."));
                command.signal(signal);
                deadline = Instant::now() + GRACE;
            }
        };
        // A command that ended because -d told it to has not failed.
        let ended_as_told = self.stop == Stop::TimeUp && [libc::SIGTERM, libc::SIGKILL].contains(&(status - 128));
        if ended_as_told { 0 } else { status as u8 }
    }
}
