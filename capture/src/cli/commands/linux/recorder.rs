//! The options that `record` and `cargo` share, and what they print.

use super::overwriting;
use super::sampling::Sampling;
use crate::binaries::signatures::MOST_FUNCTIONS;
use crate::cli::commands::view::Serving;
use crate::cli::terminal::report::WithSamplers;
use crate::cli::terminal::{self, progress, summary};
use crate::model::{Failure, Settings, Subject};
use crate::os::child::Variable;
use crate::os::{Output, files};
use crate::record::{self, Plan, Recorded};
use crate::sources::{self, Finder};
use emberline_shared::analysis::comparison;
use emberline_shared::quality::{self, FailureCause, Quality, Sampler};
use emberline_shared::query::Session;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Recorder {
    /// Where to write the bundle
    #[arg(short, long, value_name = "OUT.ember", default_value = "profile.ember", help_heading = "The result")]
    output: PathBuf,
    /// Open the result in the browser
    #[arg(long, help_heading = "The result")]
    open: bool,
    /// Stop after this long; a command is then ended
    #[arg(short, long, value_name = "SECONDS", value_parser = quality::parse_duration, allow_hyphen_values = true, help_heading = "What to record")]
    duration: Option<Duration>,
    /// Let the command run this long before sampling starts
    #[arg(long, value_name = "SECONDS", value_parser = quality::parse_seconds, default_value = "0", allow_hyphen_values = true, help_heading = "What to record")]
    delay: Duration,
    /// Run the command this many times, into one bundle; `diff` then knows the spread between runs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=comparison::MOST_RUNS as i64), help_heading = "What to record")]
    repeat: u16,
    /// Write the verdict here as JSON, even if recording fails
    #[arg(long, value_name = "FILE", help_heading = "The result")]
    json_status: Option<PathBuf>,
    #[command(flatten)]
    sampling: Sampling,
    /// Also record each call of this C, C++ or Rust function (up to three), or JVM method, class or package, with its values
    #[arg(long, value_name = "FUNCTION", conflicts_with = "delay", value_parser = parse_name, help_heading = "Spans and calls")]
    calls: Vec<String>,
    /// Mask a JVM's fields, parameters, columns and headers with this in their name, as passwords are (repeatable)
    #[arg(long, value_name = "NAME", requires = "calls", value_delimiter = ',', value_parser = parse_name, help_heading = "Spans and calls")]
    mask: Vec<String>,
    /// Stop recording calls after this many
    #[arg(long, value_name = "N", default_value_t = Settings::default().most_calls, requires = "calls", value_parser = clap::value_parser!(u32).range(1..=100_000), help_heading = "Spans and calls")]
    max_calls: u32,
    /// Make each call of this C, C++, Rust or Go function a span, such as a request, to profile the slow ones (up to three)
    #[arg(long, value_name = "FUNCTION", conflicts_with = "delay", help_heading = "Spans and calls")]
    spans: Vec<String>,
    #[command(flatten)]
    sources: sources::Options,
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_name = text.contains(char::is_alphabetic) && !text.contains(char::is_control);
    is_name.then(|| text.into()).ok_or("give a name")
}

/// What is recorded.
#[derive(Default)]
pub struct Job {
    pub subject: Subject,
    pub command: Vec<OsString>,
    /// For the command's environment.
    pub variables: Vec<Variable>,
    /// Of source files by path, as they were when the command was built.
    pub checksums: sources::Checksums,
}

impl Recorder {
    pub fn wants_calls(&self) -> bool {
        !self.calls.is_empty() || !self.spans.is_empty()
    }

    /// Changes the working folder, for the command. What is written still goes where the user meant.
    pub fn move_to(&mut self, folder: &Path) -> std::io::Result<()> {
        for path in self.json_status.iter_mut().chain([&mut self.output]) {
            if *path != *"-" {
                *path = std::path::absolute(&path)?;
            }
        }
        std::env::set_current_dir(folder)
    }

    /// Gives the exit status.
    pub fn run(self, job: Job) -> u8 {
        crate::os::mapped::set_status_of_failure(Failure::other("").exit_status());
        let frequency_hz = self.sampling.frequency_hz(quality::DEFAULT_FREQUENCY_HZ);
        if let Err(misuse) = self.check_usage(&job, frequency_hz).and_then(|()| self.check_outputs(&job)) {
            terminal::error(&misuse);
            return 2;
        }
        let status_file = match self.json_status.as_deref().map(Output::prepare).transpose() {
            Ok(file) => file,
            Err(error) => return fail(&Failure::unwritable(error)),
        };

        let recorded = self.record(job, frequency_hz);
        let has_bundle = recorded.is_ok();
        let status = match &recorded {
            Ok(recorded) => recorded.status,
            Err(failure) => fail(failure),
        };
        let samplers = recorded.as_ref().map(|recorded| Sampler::all_in(&recorded.profile)).unwrap_or_default();
        let verdict = match recorded {
            Ok(recorded) => self.summarise(recorded),
            Err(failure) => Quality::failed(failure.cause, failure.message, self.sampling.min_samples),
        };
        if let Some(file) = status_file
            && let Err(error) = file.write_json(&WithSamplers { rest: verdict, samplers })
        {
            return fail(&Failure::unwritable(error));
        }
        if has_bundle
            && self.open
            && let Err(error) = self.serve()
        {
            terminal::error(&format!("{error:#}"));
        }
        status
    }

    fn check_usage(&self, job: &Job, frequency_hz: u64) -> Result<(), String> {
        quality::check_reachable(self.sampling.min_samples, frequency_hz).map_err(|error| error.to_string())?;
        let (jvm_calls, native_calls) = self.calls_by_kind(job);
        if jvm_calls.is_empty() && !self.mask.is_empty() {
            return Err(
                "--mask applies only to a JVM's calls. `emberline redact --arguments` removes a native call's values."
                    .into(),
            );
        }
        if std::collections::BTreeSet::from_iter(native_calls.iter().chain(&self.spans)).len() > MOST_FUNCTIONS {
            return Err(
                "--calls and --spans can watch at most three functions at once: the CPU has four breakpoints, \
                        and one is for returns. Record again for the others."
                    .into(),
            );
        }
        Ok(())
    }

    /// A JVM's, and native ones. A compiler's copy of a function, such as `parse.part.0`, has a dot too.
    fn calls_by_kind(&self, job: &Job) -> (Vec<String>, Vec<String>) {
        const LAUNCHERS: [&str; 6] = ["java", "mvn", "mvnw", "gradle", "gradlew", "kotlin"];
        let program = job.command.first().and_then(|program| Path::new(program).file_name());
        let is_all_java =
            job.subject != Subject::Command || program.is_some_and(|name| LAUNCHERS.iter().any(|known| name == *known));
        let is_dotted = |name: &str| {
            let last = name.rsplit_once('.').map(|(_, last)| last);
            !name.contains("::")
                && last.is_some_and(|last| last != "cold" && !last.starts_with(|c: char| c.is_ascii_digit()))
        };
        self.calls.iter().cloned().partition(|name| is_all_java || is_dotted(name))
    }

    fn check_outputs(&self, job: &Job) -> Result<(), String> {
        overwriting::check("-o", &self.output, &job.subject, &job.command)?;
        if let Some(status) = &self.json_status {
            overwriting::check("--json-status", status, &job.subject, &job.command)?;
            if overwriting::is_same_place(status, &self.output) {
                return Err("--json-status would overwrite the bundle. Choose another file.".into());
            }
        }
        let is_stream = self.output == *"-" || self.output.metadata().is_ok_and(|found| !found.is_file());
        if self.open && is_stream {
            return Err("--open reads the bundle back, so -o must name a regular file.".into());
        }
        Ok(())
    }

    fn record(&self, job: Job, frequency_hz: u64) -> Result<Recorded, Failure> {
        let (jvm_calls, calls) = self.calls_by_kind(&job);
        let settings = Settings {
            calls,
            jvm_calls,
            masked_names: self.mask.clone(),
            most_calls: self.max_calls,
            spans: self.spans.clone(),
            ..self.sampling.settings(frequency_hz)?
        };
        let plan = Plan {
            subject: job.subject,
            command: job.command,
            variables: job.variables,
            settings,
            delay: self.delay,
            duration: self.duration,
            ..Plan::default()
        };
        let output = Output::prepare(&self.output).map_err(Failure::unwritable)?;
        let mut finder = Finder::new(&self.sources).map_err(|error| Failure::other(format!("{error:#}")))?;
        finder.checksums = job.checksums;
        let line = progress::Line::new();
        record::to_bundle(&plan, self.repeat.into(), &output, &mut finder, &|progress| line.show(progress))
    }

    /// Prints the summary, and gives the verdict.
    fn summarise(&self, recorded: Recorded) -> Quality {
        let mut session = Session::new(recorded.profile, None);
        // The command's own output owns standard output. A summary that cannot be shown is no failure.
        let _ = summary::print(&mut anstream::stderr(), &mut session, &self.output);
        let verdict = session.quality(&Default::default());
        match recorded.killed {
            Some(caveat) => verdict.failed_after_all(FailureCause::Killed, caveat.message),
            None => verdict,
        }
    }

    fn serve(&self) -> anyhow::Result<()> {
        Serving::default().serve(&self.output, files::read(&self.output)?)
    }
}

/// Prints the failure, and gives its exit status.
pub fn fail(failure: &Failure) -> u8 {
    terminal::error(&failure.message);
    failure.exit_status()
}
