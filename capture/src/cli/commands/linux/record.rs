use super::recorder::{Job, Recorder};
use crate::model::Subject;
use std::ffi::OsString;
use std::path::PathBuf;

/// Run a command, sample it and all that it starts, and write one bundle
#[derive(clap::Parser)]
#[command(
    after_help = "Examples:\n  emberline record --open -- ./app --its-own-flags\n  emberline record --delay 5 -d 30 -o server.ember -- ./server\n  emberline record --off-cpu -p 1234 -d 10"
)]
#[command(mut_arg("repeat", |repeat| repeat.requires("command")))]
#[command(mut_arg("spans", |spans| spans.conflicts_with_all(["pid", "all", "cgroup"])))]
#[command(mut_arg("calls", |calls| calls.conflicts_with_all(["all", "cgroup"])))]
pub struct Record {
    /// Sample these running processes and their children instead, until they end, -d runs out or Ctrl-C (repeatable)
    #[arg(short, long, value_name = "PID[,PID…]", value_delimiter = ',', group = "subject", value_parser = clap::value_parser!(i32).range(1..), help_heading = "What to record")]
    pid: Vec<i32>,
    /// Sample the whole machine; a command then only says for how long
    #[arg(short, long, group = "subject", help_heading = "What to record")]
    all: bool,
    /// The same, but only this cgroup, such as system.slice/nginx.service
    #[arg(long, value_name = "PATH", conflicts_with = "pid", help_heading = "What to record")]
    cgroup: Option<PathBuf>,
    /// The command and its arguments
    #[arg(required_unless_present_any = ["pid", "all", "cgroup"], trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    recorder: Recorder,
}

impl Record {
    /// Gives the exit status.
    pub fn run(self) -> u8 {
        let subject = Subject::of_processes(self.pid)
            .or(self.cgroup.map(Subject::Cgroup))
            .or(self.all.then_some(Subject::Machine));
        self.recorder.run(Job { subject: subject.unwrap_or_default(), command: self.command, ..Job::default() })
    }
}
