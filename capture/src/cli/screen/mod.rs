//! `view --terminal`. Its state is the page's `View`, and what it draws are the answers to the page's queries.

mod flame;
mod frame;
mod keys;
mod lists;
mod source;
mod state;
mod theme;

use crate::cli::terminal::layout;
use crate::os::screen::Screen;
use anyhow::{Context, Result, ensure};
use emberline_shared::query::Session;
use emberline_shared::view::{Extras, View};
use keys::Outcome;
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use ratatui::layout::Rect;
use state::State;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

/// How soon the screen is drawn again after the process has been stopped and continued.
const LONGEST_WAIT: Duration = Duration::from_millis(200);

pub fn require_terminal() -> Result<()> {
    let is_dumb = std::env::var_os("TERM").is_some_and(|kind| kind == "dumb");
    ensure!(
        io::stdout().is_terminal() && !is_dumb,
        "--terminal needs a terminal that can be drawn on. Over SSH, use ssh -t; for a pipe, use `emberline report --tree`"
    );
    Ok(())
}

pub fn show(session: Session, view: View, extras: &Extras, file: &Path) -> Result<()> {
    let mut state = State::new(session, view, extras);
    run(&mut state).context("the terminal cannot be used")?;
    let file = if file == "-" { "FILE".into() } else { file.to_string_lossy() };
    let words = ["view".into(), file.into(), "--view".into(), format!("#{}", state.fragment())];
    Ok(layout::stdout().next_step("the same view in the page", &words)?)
}

fn run(state: &mut State) -> io::Result<()> {
    let screen = Screen::take()?;
    let mut terminal = Terminal::new(CrosstermBackend::new(io::stdout()))?;
    loop {
        {
            // A signal then waits for the whole frame before it gives the screen back.
            let _output = io::stdout().lock();
            terminal.draw(|frame| frame::draw(frame, state))?;
        }
        while !event::poll(LONGEST_WAIT)? {
            if screen.needs_redraw() {
                let size = terminal.size()?;
                terminal.resize(Rect::new(0, 0, size.width, size.height))?;
                break;
            }
        }
        // Keys that have piled up are all obeyed before the next frame.
        while event::poll(Duration::ZERO)? {
            if let Event::Key(key) = event::read()?
                && key.kind != KeyEventKind::Release
            {
                match keys::press(state, key) {
                    Outcome::GoOn => {}
                    Outcome::Suspend => screen.suspend(),
                    Outcome::Quit => return Ok(()),
                }
            }
        }
    }
}
