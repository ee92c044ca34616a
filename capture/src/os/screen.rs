//! Takes the terminal over, and gives it back however the process ends or is stopped.

use ratatui::crossterm::{cursor, execute, terminal};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static NEEDS_REDRAW: AtomicBool = AtomicBool::new(false);

/// While it lives, keys arrive one by one, and drawing goes to a screen of its own.
pub struct Screen(());

impl Screen {
    pub fn take() -> io::Result<Self> {
        let earlier_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            earlier_hook(panic);
        }));
        #[cfg(unix)]
        watch_signals()?;
        let screen = Self(());
        take_over()?;
        Ok(screen)
    }

    /// Whether the screen was lent to the shell since the last call.
    pub fn needs_redraw(&self) -> bool {
        NEEDS_REDRAW.swap(false, Ordering::SeqCst)
    }

    /// What Ctrl-Z does in a terminal that is not taken over.
    pub fn suspend(&self) {
        #[cfg(unix)]
        let _ = signal_hook::low_level::raise(libc::SIGTSTP);
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn take_over() -> io::Result<()> {
    IS_TAKEN.store(true, Ordering::SeqCst);
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), terminal::EnterAlternateScreen, cursor::Hide)
}

/// A terminal that is gone needs nothing back, so failures are ignored.
fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = terminal::disable_raw_mode();
        let _ =
            execute!(io::stdout(), ratatui::crossterm::style::ResetColor, terminal::LeaveAlternateScreen, cursor::Show);
    }
}

/// A thread of its own acts on signals, since the main one may be deep in a query, or reading from a terminal that has
/// hung up.
#[cfg(unix)]
fn watch_signals() -> io::Result<()> {
    use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};
    let mut signals =
        signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGTSTP])?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            // While this is held, nothing is drawn on the shell's screen.
            let _output = io::stdout().lock();
            let was_taken = IS_TAKEN.load(Ordering::SeqCst);
            give_back();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
            // Only a stop returns, once the process has been continued.
            if was_taken && take_over().is_ok() {
                NEEDS_REDRAW.store(true, Ordering::SeqCst);
            }
        }
    });
    Ok(())
}
