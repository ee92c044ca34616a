use super::view::Serving;
use crate::assemble;
use crate::files::{self, Output};
use crate::sampler::{self, Failure, Interrupts, Plan, Settings, Stop, Target, machine};
use crate::sources::{self, Finder};
use crate::terminal::{self, progress, summary};
use clap::Parser;
use emberline_shared::bundle;
use emberline_shared::profile::{CallGraph, Caveat};
use emberline_shared::quality::{self, FailureCause, Quality};
use emberline_shared::query::Session;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long a command that was told to end is given, before it is told more firmly.
const GRACE: Duration = Duration::from_secs(5);
/// The kernel's timer fires at most every 10 µs.
const HIGHEST_FREQUENCY_HZ: u64 = 100_000;

/// Run a command, sample it and all that it starts, and write one bundle
#[derive(Parser)]
#[command(
    after_help = "Examples:\n  emberline record --open -- ./app --its-own-flags\n  emberline record --delay 5 -d 30 -o server.ember -- ./server"
)]
pub struct Record {
    /// Where to write the bundle
    #[arg(short, long, value_name = "OUT.ember", default_value = "profile.ember")]
    output: PathBuf,
    /// Open the result in the browser
    #[arg(long)]
    open: bool,
    /// Stop after this long, and end the command
    #[arg(short, long, value_name = "SECONDS", value_parser = quality::parse_duration, allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// Let the command run this long before sampling starts
    #[arg(long, value_name = "SECONDS", value_parser = quality::parse_seconds, default_value = "0", allow_hyphen_values = true)]
    delay: Duration,
    /// Samples for each second of CPU time [default: 999]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = quality::parse_frequency)]
    frequency: Option<u64>,
    /// How stacks are walked: by unwind tables (dwarf), frame pointers (fp), or both [default: auto]
    #[arg(long, value_name = "auto|dwarf|fp", value_parser = quality::parse_call_graph)]
    call_graph: Option<CallGraph>,
    /// The low-overhead preset: -F 99 --call-graph fp
    #[arg(long)]
    light: bool,
    /// How much of the stack is copied for unwinding; deeper stacks are cut
    #[arg(long, value_name = "BYTES", default_value_t = Settings::default().stack_bytes, value_parser = clap::value_parser!(u32).range(8..=65536))]
    stack_size: u32,
    /// The kernel's buffer for each CPU; it is halved until the kernel grants it
    #[arg(long, value_name = "KIB", default_value_t = sampler::DEFAULT_RING_KIB, value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    ring_size: u32,
    /// The fewest samples to trust
    #[arg(long, value_name = "N", default_value_t = quality::DEFAULT_MINIMUM_SAMPLES, value_parser = quality::parse_minimum_samples)]
    min_samples: u64,
    /// Reports leave out rows under this percentage
    #[arg(long, value_name = "P", default_value_t = quality::DEFAULT_PERCENT_LIMIT, value_parser = quality::parse_percent_limit, allow_hyphen_values = true)]
    percent_limit: f64,
    /// Write the verdict here as JSON, even if recording fails
    #[arg(long, value_name = "FILE")]
    json_status: Option<PathBuf>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    sources: sources::Options,
}

impl Record {
    /// With every default.
    pub fn of(program: &Path, output: &Path) -> Self {
        Self::parse_from(["record".as_ref(), "-o".as_ref(), output, "--".as_ref(), program])
    }

    /// Gives the exit status.
    pub fn run(self) -> u8 {
        let plan = self.plan();
        if let Err(error) = quality::check_reachable(self.min_samples, plan.settings.frequency_hz) {
            terminal::error(&error.to_string());
            return 2;
        }
        let status_file = match self.json_status.as_deref().map(Output::prepare).transpose() {
            Ok(file) => file,
            Err(error) => return fail(&unwritable(error)),
        };
        let (quality, status, recorded) = match self.record(&plan) {
            Ok((quality, status)) => (quality, status, true),
            Err(failure) => {
                (Quality::failed(failure.cause, failure.message.clone(), self.min_samples), fail(&failure), false)
            }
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

    fn plan(&self) -> Plan {
        let (frequency_hz, call_graph) = match self.light {
            true => (quality::LIGHT_FREQUENCY_HZ, CallGraph::Fp),
            false => (quality::DEFAULT_FREQUENCY_HZ, CallGraph::Auto),
        };
        let asked = self.frequency.unwrap_or(frequency_hz);
        let cap = machine::setting("kernel/perf_event_max_sample_rate")
            .map_or(u64::MAX, |cap| cap.max(1) as u64)
            .min(HIGHEST_FREQUENCY_HZ);
        if asked > cap {
            terminal::warning(&format!(
                "{asked} Hz is above the kernel's cap (kernel.perf_event_max_sample_rate); lowered to {cap} Hz."
            ));
        }
        let settings = Settings {
            frequency_hz: asked.min(cap),
            call_graph: self.call_graph.unwrap_or(call_graph),
            // The kernel takes a multiple of eight that fits 16 bits.
            stack_bytes: self.stack_size.next_multiple_of(8).min(65528),
            ring_kib: self.ring_size,
            minimum_samples: self.min_samples,
            percent_limit: self.percent_limit,
        };
        Plan { command: self.command.clone(), settings, delay: self.delay, duration: self.duration }
    }

    fn record(&self, plan: &Plan) -> Result<(Quality, u8), Failure> {
        let output = Output::prepare(&self.output).map_err(unwritable)?;
        let mut finder = Finder::new(&self.sources).map_err(|error| Failure::other(format!("{error:#}")))?;
        let mut interrupts = Interrupts::catch().map_err(|error| Failure::from_open(&error))?;
        let line = progress::Line::new();
        let sampler::Outcome { recording, mut meta, stop, mut target, .. } =
            sampler::record(plan, &mut interrupts, &|progress| line.sampled(&progress))?;
        if stop == Stop::TimeUp {
            target.signal(libc::SIGTERM);
        }
        meta.exit_status = target.wait_for(Duration::ZERO).filter(|_| stop == Stop::CommandEnded);
        let killed = stop == Stop::CommandEnded && target.was_killed();
        let killed_message = "The command was killed (SIGKILL), perhaps for lack of memory: see `dmesg`. The bundle holds the run up to then.";
        meta.caveats.extend(killed.then(|| Caveat::new("killed", killed_message)));

        line.say("reading symbols and source");
        let profile = assemble::profile(recording, meta, plan.settings.periods_ns()[0], &mut finder);
        let written = output.write(|out| bundle::write(&profile, out));
        drop(line);
        let status = see_to_its_end(&mut target, stop, &mut interrupts);
        written.map_err(unwritable)?;

        let mut session = Session::new(profile, None);
        // The command's own output owns standard output. A summary that cannot be shown is no failure.
        let _ = summary::print(&mut anstream::stderr(), &mut session, &self.output);
        let mut quality = session.quality(&Default::default());
        if killed {
            quality = quality.failed_after_all(FailureCause::Killed, killed_message.into());
        }
        Ok((quality, status))
    }
}

fn unwritable(error: anyhow::Error) -> Failure {
    Failure::new(FailureCause::Output, format!("{error:#}"))
}

fn fail(failure: &Failure) -> u8 {
    terminal::error(&failure.message);
    failure.exit_status()
}

/// Leaves no command running unwatched, and gives the status to pass on.
fn see_to_its_end(target: &mut Target, stop: Stop, interrupts: &mut Interrupts) -> u8 {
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
        if (interrupts.take(target).is_some() || Instant::now() > deadline)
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
