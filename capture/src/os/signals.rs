//! Ctrl-C and its kin end the recording, not the recorder.

use super::child::Child;
use super::process::Status;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Interrupts {
    signals: SignalsInfo<WithOrigin>,
    released: Arc<AtomicBool>,
}

impl Interrupts {
    /// Catches the signals until it is dropped.
    pub fn catch() -> std::io::Result<Self> {
        let mut caught = vec![SIGINT, SIGTERM];
        // Under `nohup` a hang-up must end neither the recording nor the command.
        if !Status::own().is_some_and(|status| status.ignores(SIGHUP)) {
            caught.push(SIGHUP);
        }
        let released = Arc::new(AtomicBool::new(false));
        for &signal in &caught {
            signal_hook::flag::register_conditional_default(signal, released.clone())?;
        }
        // Past a limit on file size, a write then fails as on a full disk. The command does not inherit a handler.
        signal_hook::flag::register(libc::SIGXFSZ, Arc::default())?;
        Ok(Self { signals: SignalsInfo::new(caught)?, released })
    }

    /// The signal that came since the last call. One that a process sent is passed on to the command; the terminal
    /// sends its own to the command as well.
    pub fn take(&mut self, command: Option<&mut Child>) -> Option<i32> {
        let origin = self.signals.pending().last()?;
        if let Some(command) = command
            && origin.process.is_some()
        {
            command.signal(origin.signal);
        }
        Some(origin.signal)
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        self.released.store(true, Ordering::SeqCst);
    }
}
