//! What `record` and `cargo` share: the options, and the way from a command to its bundle.

use super::sampling::Sampling;
use crate::assemble;
use crate::cli::commands::view::Serving;
use crate::cli::terminal::{self, progress, summary};
use crate::os::Output;
use crate::os::files;
use crate::sampler::{self, Failure, Interrupts, Plan, Settings, Stop, Subject, Target};
use crate::sources::{self, Finder};
use crate::spool::Spool;
use emberline_shared::analysis::comparison;
use emberline_shared::bundle;
use emberline_shared::profile::{Caveat, Profile};
use emberline_shared::quality::{self, FailureCause, Quality};
use emberline_shared::query::Session;
use emberline_shared::text::shell_word;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long a command that was told to end is given, before it is told more firmly.
const GRACE: Duration = Duration::from_secs(5);
const KILLED: &str =
    "The command was killed (SIGKILL), perhaps for lack of memory: see `dmesg`. The bundle holds the run up to then.";

#[derive(clap::Args)]
pub struct Recorder {
    /// Where to write the bundle
    #[arg(short, long, value_name = "OUT.ember", default_value = "profile.ember")]
    output: PathBuf,
    /// Open the result in the browser
    #[arg(long)]
    open: bool,
    /// Stop after this long; a command is then ended
    #[arg(short, long, value_name = "SECONDS", value_parser = quality::parse_duration, allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// Let the command run this long before sampling starts
    #[arg(long, value_name = "SECONDS", value_parser = quality::parse_seconds, default_value = "0", allow_hyphen_values = true)]
    delay: Duration,
    /// Run the command this many times, into one bundle; `diff` then knows the spread between runs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=comparison::MOST_RUNS as i64))]
    repeat: u16,
    /// Also record each call of this C, C++ or Rust function, with its arguments and result (up to three)
    #[arg(long, value_name = "FUNCTION", conflicts_with = "delay")]
    calls: Vec<String>,
    /// Stop recording calls after this many
    #[arg(long, value_name = "N", default_value_t = Settings::default().most_calls, requires = "calls", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    max_calls: u32,
    /// Write the verdict here as JSON, even if recording fails
    #[arg(long, value_name = "FILE")]
    json_status: Option<PathBuf>,
    #[command(flatten)]
    sampling: Sampling,
    #[command(flatten)]
    sources: sources::Options,
}

/// What is recorded.
#[derive(Default)]
pub struct Job {
    pub subject: Subject,
    pub command: Vec<OsString>,
    /// For the command's environment.
    pub variables: Vec<(OsString, OsString)>,
    /// Of source files by path, as they were when the command was built.
    pub checksums: sources::Checksums,
}

impl Recorder {
    pub fn wants_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Changes the working folder, for the command. What is written still goes where the user meant.
    pub fn move_to(&mut self, folder: &Path) -> std::io::Result<()> {
        for path in self.json_status.iter_mut().chain([&mut self.output]).filter(|path| **path != *"-") {
            *path = std::path::absolute(&path)?;
        }
        std::env::set_current_dir(folder)
    }

    /// Gives the exit status.
    pub fn run(self, job: Job) -> u8 {
        let frequency_hz = self.sampling.frequency_hz(quality::DEFAULT_FREQUENCY_HZ);
        if let Err(error) = quality::check_reachable(self.sampling.min_samples, frequency_hz) {
            terminal::error(&error.to_string());
            return 2;
        }
        if self.calls.len() > crate::binaries::signatures::MOST_FUNCTIONS {
            terminal::error(
                "--calls can watch at most three functions at once: the CPU has four breakpoints, and one is for returns. Record again for the others.",
            );
            return 2;
        }
        let status_file = match self.json_status.as_deref().map(Output::prepare).transpose() {
            Ok(file) => file,
            Err(error) => return fail(&unwritable(error)),
        };
        let (quality, status, recorded) =
            match self.plan(&job, frequency_hz).and_then(|plan| self.record(&plan, job.checksums)) {
                Ok((quality, status)) => (quality, status, true),
                Err(failure) => (
                    Quality::failed(failure.cause, failure.message.clone(), self.sampling.min_samples),
                    fail(&failure),
                    false,
                ),
            };

        if let Some(Err(error)) = status_file.map(|file| file.write_json(&quality)) {
            return fail(&unwritable(error));
        }
        if recorded
            && self.open
            && let Err(error) =
                files::read(&self.output).and_then(|bytes| Serving::default().serve(&self.output, bytes))
        {
            terminal::error(&format!("{error:#}"));
        }
        status
    }

    fn plan(&self, job: &Job, frequency_hz: u64) -> Result<Plan, Failure> {
        Ok(Plan {
            subject: job.subject.clone(),
            command: job.command.clone(),
            variables: job.variables.clone(),
            settings: Settings {
                calls: self.calls.clone(),
                most_calls: self.max_calls,
                ..self.sampling.settings(frequency_hz)?
            },
            delay: self.delay,
            duration: self.duration,
            windows: None,
        })
    }

    fn record(&self, plan: &Plan, checksums: sources::Checksums) -> Result<(Quality, u8), Failure> {
        let output = Output::prepare(&self.output).map_err(unwritable)?;
        let mut finder = Finder::new(&self.sources).map_err(|error| Failure::other(format!("{error:#}")))?;
        finder.checksums = checksums;
        let (mut interrupts, mut runs) = (Interrupts::catch().map_err(|error| Failure::from_open(&error))?, Vec::new());
        loop {
            let run = self.run_once(plan, &output, &mut finder, &mut interrupts, &mut runs);
            if run.is_err() && !runs.is_empty() {
                let _ = merged(&runs).map(|profile| output.write(|out| bundle::write(&profile, out)));
            }
            let Some(Ended { profile, status, killed }) = run? else { continue };
            let mut session = Session::new(profile, None);
            // The command's own output owns standard output. A summary that cannot be shown is no failure.
            let _ = summary::print(&mut anstream::stderr(), &mut session, &self.output);
            let quality = session.quality(&Default::default());
            return Ok((
                if killed { quality.failed_after_all(FailureCause::Killed, KILLED.into()) } else { quality },
                status,
            ));
        }
    }

    /// Gives `None` if more runs follow. The bundle is also written whenever their number has doubled: a killed
    /// recorder then leaves most of them, and the work does not grow with their square.
    fn run_once(
        &self,
        plan: &Plan,
        output: &Output,
        finder: &mut Finder,
        interrupts: &mut Interrupts,
        runs: &mut Vec<Profile>,
    ) -> Result<Option<Ended>, Failure> {
        let (line, mut spool) =
            (progress::Line::new(), output.file().and_then(|file| Spool::create(file).ok()).unwrap_or_default());
        let outcome = sampler::record(plan, &mut spool, interrupts, &|progress| line.sampled(&progress));
        let sampler::Outcome { mut recording, runtimes, stop, mut target, .. } =
            outcome.inspect_err(|_| spool.remove())?;
        target.iter_mut().filter(|_| stop == Stop::TimeUp).for_each(|target| target.signal(libc::SIGTERM));
        let meta = &mut recording.header.meta;
        meta.exit_status =
            target.as_mut().and_then(|target| target.wait_for(Duration::ZERO)).filter(|_| stop == Stop::TargetEnded);
        let killed = stop == Stop::TargetEnded && target.as_ref().is_some_and(Target::was_killed);
        meta.caveats.extend(killed.then(|| Caveat::new("killed", KILLED)));
        let crash = target.as_ref().and_then(Target::crash).filter(|_| stop == Stop::TargetEnded);
        meta.caveats.extend(crash.map(|signal| {
            Caveat::new("crashed", format!("The command crashed ({signal}). The bundle holds the run up to then."))
        }));

        line.say("reading symbols and source");
        let mut profile = assemble::profile(recording, &runtimes, finder);
        let is_due = (runs.len() + 1).is_power_of_two();
        if self.repeat > 1 {
            runs.push(std::mem::take(&mut profile));
            profile = if is_due { merged(runs)? } else { profile };
        }
        let mut written = if is_due { save(&profile, output, &mut spool) } else { Ok(()) };
        drop(line);
        let status = target.as_mut().map_or(0, |target| see_to_its_end(target, stop, interrupts));
        runtimes.tidy();
        runtimes
            .announcements()
            .filter(|_| runs.len() < 2)
            .for_each(|what| terminal::note(&format!("{what}; --no-runtime-setup turns that off.")));

        let is_last =
            self.repeat == 1 || runs.len() >= self.repeat.into() || status != 0 || matches!(stop, Stop::Signal(_));
        if is_last && !is_due {
            profile = merged(runs)?;
            written = save(&profile, output, &mut spool);
        }
        written.map_err(unwritable)?;
        spool.remove();
        if is_last && self.repeat > 1 && runs.len() < self.repeat.into() {
            terminal::warning(&format!("run {} of {} did not end well, so it is the last.", runs.len(), self.repeat));
        }
        Ok(is_last.then_some(Ended { profile, status, killed }))
    }
}

struct Ended {
    profile: Profile,
    status: u8,
    killed: bool,
}

fn merged(runs: &[Profile]) -> Result<Profile, Failure> {
    comparison::repeated(runs.to_vec()).map_err(|error| Failure::other(error.to_string()))
}

/// Where the disk is full, the error says what was saved instead.
fn save(profile: &Profile, output: &Output, spool: &mut Spool) -> anyhow::Result<()> {
    let write = |output: &Output| output.write(|out| bundle::write(profile, out));
    let Err(error) = write(output) else {
        spool.remove();
        return Ok(());
    };
    let elsewhere = std::env::temp_dir().join(format!("emberline-{}.ember", std::process::id()));
    if Output::prepare(&elsewhere).and_then(|output| write(&output)).is_ok() {
        spool.remove();
        // That may have made room.
        return match write(output) {
            Ok(()) => Ok(std::fs::remove_file(elsewhere)?),
            Err(_) => Err(anyhow::anyhow!("{error:#}. The recording is in {} instead", elsewhere.display())),
        };
    }
    let part = if spool.failure.is_some() { "The start of the recording" } else { "The recording" };
    let cure = spool.path().map(|path| {
        format!(
            ". {part} is kept: make room, then run `emberline recover {} -o OUT.ember`",
            shell_word(&path.to_string_lossy())
        )
    });
    anyhow::bail!("{error:#}{}", cure.unwrap_or_default())
}

fn unwritable(error: anyhow::Error) -> Failure {
    Failure::new(FailureCause::Output, format!("{error:#}"))
}

pub fn fail(failure: &Failure) -> u8 {
    terminal::error(&failure.message);
    failure.exit_status()
}

/// Leaves no command running unwatched, and gives the status to pass on.
pub fn see_to_its_end(target: &mut Target, stop: Stop, interrupts: &mut Interrupts) -> u8 {
    let mut firmer = [(libc::SIGTERM, "SIGTERM"), (libc::SIGKILL, "SIGKILL")]
        .into_iter()
        .skip(matches!(stop, Stop::TimeUp | Stop::Signal(libc::SIGTERM)).into());
    let mut deadline = Instant::now() + GRACE;
    let status = loop {
        match target.wait_for(Duration::ZERO) {
            Some(status) if !target.has_stragglers() || firmer.len() == 0 => break status,
            _ => std::thread::sleep(Duration::from_millis(10)),
        }
        // Another Ctrl-C cuts one wait short.
        if (interrupts.take(Some(target)).is_some() || Instant::now() > deadline)
            && let Some((signal, name)) = firmer.next()
        {
            terminal::warning(&format!("the command is still running; sending it {name}."));
            target.signal(signal);
            deadline = Instant::now() + GRACE;
        }
    };
    // A command that ended because -d told it to has not failed.
    let as_told = stop == Stop::TimeUp && [libc::SIGTERM, libc::SIGKILL].contains(&(status - 128));
    if as_told { 0 } else { status as u8 }
}
