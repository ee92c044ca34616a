//! Ctrl-C and its kin end the recording, not the recorder. The command gets each signal once.

use super::child::Child;
use super::inherited;
use super::process::Status;
use super::witness::Witness;
use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Origin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// These end the recording.
const ENDING: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];
/// These mean what the command makes of them, as do the real-time signals. A JVM prints its threads at Ctrl-\.
const FOR_THE_COMMAND: [i32; 4] = [SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM];
/// `timeout` and systemd signal the recorder first, and then the others. This is how long they are given for that.
const SENDER_PATIENCE: Duration = Duration::from_millis(20);

pub struct Interrupts {
    signals: SignalsInfo<WithOrigin>,
    witness: Option<Witness>,
    released: Arc<AtomicBool>,
}

impl Interrupts {
    /// Catches the signals until it is dropped.
    pub fn catch() -> std::io::Result<Self> {
        let mut caught = [&ENDING[..], &FOR_THE_COMMAND].concat();
        // Under `nohup` a hang-up must end neither the recording nor the command.
        if Status::own().is_some_and(|status| status.ignores(SIGHUP)) {
            caught.retain(|&signal| signal != SIGHUP);
        }
        let released = Arc::new(AtomicBool::new(false));
        for &signal in &caught {
            if !inherited::was_ignored(signal) {
                signal_hook::flag::register_conditional_default(signal, released.clone())?;
            }
        }
        caught.extend(libc::SIGRTMIN()..=libc::SIGRTMAX());
        // Past a limit on file size, a write then fails as on a full disk.
        signal_hook::flag::register(libc::SIGXFSZ, Arc::default())?;
        Ok(Self { signals: SignalsInfo::new(caught)?, witness: Witness::start(), released })
    }

    /// Passes on the signals that have come since the last call and have not reached the command by themselves. Gives
    /// the one that ends the recording, if there is one.
    pub fn take(&mut self, mut command: Option<&mut Child>) -> Option<i32> {
        let mut arrived: Vec<_> = self.signals.pending().collect();
        if arrived.is_empty() {
            return None;
        }
        std::thread::sleep(SENDER_PATIENCE);
        // A signal stays pending in a witness for good, so later ones need another.
        let witness = std::mem::replace(&mut self.witness, Witness::start());
        arrived.extend(self.signals.pending());

        let mut ending = None;
        for Origin { signal, process: sender, .. } in arrived {
            let was_to_group = match &witness {
                Some(witness) => witness.has_seen(signal),
                // The terminal, which is no process, always signals the group.
                None => sender.is_none(),
            };
            let ends_recording = ENDING.contains(&signal) || signal == SIGQUIT && command.is_none();
            match &mut command {
                Some(command) if was_to_group => command.signal_if_in_another_group(signal),
                Some(command) if ends_recording => command.signal(signal),
                Some(command) => command.signal_alone(signal),
                None => {}
            }
            // A script's background job starts with SIGINT ignored, so that Ctrl-C passes it by.
            let is_for_others = was_to_group && inherited::was_ignored(signal);
            if ends_recording && !is_for_others {
                ending = Some(signal);
            }
        }
        ending
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        self.released.store(true, Ordering::SeqCst);
    }
}
