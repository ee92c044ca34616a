//! A real pseudo-terminal with a shell in it. tmux reads what is drawn there.

use crate::{Run, Sandbox, eventually};
use std::time::{Duration, Instant};

pub struct Terminal<'a>(&'a Sandbox);

impl<'a> Terminal<'a> {
    /// Its prompt is `ready>`.
    pub fn open(sandbox: &'a Sandbox, columns: u32, rows: u32) -> Self {
        let terminal = Self(sandbox);
        let shell = "env -u COLUMNS -u NO_COLOR PS1='ready> ' bash --norc --noediting";
        terminal.tmux(&["new-session", "-d", "-x", &columns.to_string(), "-y", &rows.to_string(), shell]);
        terminal.wait_for("ready>");
        terminal
    }

    fn command(&self) -> std::process::Command {
        let mut command = self.0.unprivileged("tmux");
        let path = format!("{}:{}", self.0.path("").display(), std::env::var("PATH").unwrap());
        command.envs([("LC_ALL", "C.UTF-8"), ("SHELL", "/bin/sh"), ("PATH", &path)]).env_remove("TMUX");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path("tmux.socket"));
        command
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        Run::of(self.command().args(arguments)).succeeds().stdout
    }

    pub fn run(&self, line: &str) {
        self.tmux(&["send-keys", "-l", line]);
        self.press("Enter");
    }

    /// Names as tmux has them, with spaces between.
    pub fn press(&self, keys: &str) {
        self.tmux(&[&["send-keys"], &Vec::from_iter(keys.split(' '))[..]].concat());
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// The first line of the screen that holds a phrase, once there is one.
    #[track_caller]
    pub fn wait_for(&self, phrase: &str) -> String {
        let started = Instant::now();
        loop {
            let screen = self.screen();
            if let Some(line) = screen.lines().find(|line| line.contains(phrase)) {
                return line.into();
            }
            assert!(started.elapsed() < Duration::from_secs(25), "no {phrase:?} on the screen:\n{screen}");
        }
    }

    /// Waits until the shell has its own screen and cursor back, and checks that it has its modes too.
    #[track_caller]
    pub fn assert_restored(&self) {
        let state = || self.tmux(&["display-message", "-p", "#{alternate_on} #{cursor_flag} #{pane_current_command}"]);
        eventually("the shell is back", || (state().trim() == "0 1 bash").then_some(()));
        let modes =
            self.0.shell(&format!("stty -a -F {}", self.tmux(&["display-message", "-p", "#{pane_tty}"]))).stdout;
        for mode in ["icanon", "echo", "isig", "opost"] {
            assert!(modes.split_whitespace().any(|word| word == mode), "{mode} is off:\n{modes}");
        }
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}
