use super::recorder::{fail, see_to_its_end};
use super::sampling::Sampling;
use crate::assemble;
use crate::cli::terminal;
use crate::cli::watching::Labels;
use crate::cli::watching::folder::{self, Retention};
use crate::cli::watching::hook::Hook;
use crate::cli::watching::pyroscope::{self, Server};
use crate::cli::watching::queue::Queue;
use crate::cli::watching::successor::Succession;
use crate::os::Output;
use crate::os::files;
use crate::sampler::windows::{Window, Windows};
use crate::sampler::{self, Failure, Interrupts, Plan, Stop, Subject};
use crate::sources::{self, Finder};
use anyhow::Result;
use emberline_shared::{bundle, quality};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

/// How many windows may wait to be written, and how many bundles for `--on-bundle`.
const MOST_WAITING: usize = 16;
const SEARCH_INTERVAL: Duration = Duration::from_millis(200);

/// Record a service without end, one bundle for each window of time
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  emberline watch --dir profiles --keep-age 7d --label version=1.4 -p 1234\n  emberline view profiles"
)]
pub struct Watch {
    /// Where the bundles go
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// The length of a window
    #[arg(long, value_name = "SECONDS", value_parser = parse_window, default_value = "60", allow_hyphen_values = true)]
    every: Duration,
    /// Watch this process, and then each that takes its place
    #[arg(short, long, value_name = "PID", conflicts_with_all = ["command", "cgroup"], value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// Watch this cgroup, such as system.slice/nginx.service
    #[arg(long, value_name = "PATH", conflicts_with = "command")]
    cgroup: Option<PathBuf>,
    /// Start the command again whenever it ends
    #[arg(long, requires = "command")]
    restart: bool,
    /// Run this program on each new bundle, with the path as its last argument and no shell
    #[arg(long, value_name = "COMMAND", value_parser = Hook::parse)]
    on_bundle: Option<Hook>,
    /// Send each window to Grafana Pyroscope; see `emberline push --help`
    #[arg(long, value_name = "URL", value_parser = Server::parse)]
    push: Option<Server>,
    /// The command and its arguments
    #[arg(required_unless_present_any = ["pid", "cgroup"], trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    retention: Retention,
    #[command(flatten)]
    sampling: Sampling,
    #[command(flatten)]
    sources: sources::Options,
}

fn parse_window(text: &str) -> Result<Duration, String> {
    let length = quality::parse_duration(text).map_err(|error| error.to_string())?;
    Some(length).filter(|length| length.as_millis() >= 100).ok_or("a window must last at least 0.1 seconds".into())
}

impl Watch {
    /// Gives the exit status.
    pub fn run(self) -> Result<u8> {
        if self.sampling.memory {
            terminal::error(
                "watch cannot follow allocations from one window to the next. Use -e page-faults, or `emberline record --memory`.",
            );
            return Ok(2);
        }
        files::create_folder(&self.dir)?;
        Output::prepare(&self.dir.join(folder::name_of(0)))?;
        let finder = Finder::new(&self.sources)?.remembering();
        let queue = self.push.as_ref().map(|_| Queue::beside(&self.dir)).transpose()?;
        let ((windows, closed), (bundles, written), (wake, woken)) =
            (sync_channel(MOST_WAITING), sync_channel(MOST_WAITING), sync_channel(1));
        let (watch, queue, mut interrupts) = (&self, queue.as_ref(), Interrupts::catch()?);
        std::thread::scope(|threads| {
            watch.on_bundle.as_ref().map(|hook| threads.spawn(|| hook.serve(written)));
            queue.zip(watch.push.as_ref()).map(|(queue, server)| threads.spawn(|| queue.serve(server, woken)));
            threads.spawn(move || watch.write_all(finder, closed, queue, &bundles, &wake));
            Ok(watch
                .follow(Windows::new(watch.every, windows), &mut interrupts)
                .unwrap_or_else(|failure| fail(&failure)))
        })
    }

    fn follow(&self, windows: Windows, interrupts: &mut Interrupts) -> Result<u8, Failure> {
        let mut plan = Plan {
            variables: Vec::new(),
            subject: self.pid.map(Subject::Process).or(self.cgroup.clone().map(Subject::Cgroup)).unwrap_or_default(),
            command: self.command.clone(),
            settings: self.sampling.settings(self.sampling.frequency_hz(quality::LIGHT_FREQUENCY_HZ))?,
            windows: Some(windows),
            ..Plan::default()
        };
        let mut is_first = true;
        loop {
            let succession = if let Subject::Process(pid) = plan.subject { Some(Succession::of(pid)) } else { None };
            match sampler::record(&plan, &mut Default::default(), interrupts, &|_| {}) {
                Ok(mut outcome) => {
                    let status =
                        outcome.target.as_mut().map_or(0, |target| see_to_its_end(target, outcome.stop, interrupts));
                    if let Some(windows) = &plan.windows {
                        // The runtimes' logs are needed until the last window is written.
                        windows.hand_over(outcome.last_window, outcome.runtimes);
                    }
                    if outcome.stop != Stop::TargetEnded {
                        return Ok(0);
                    } else if succession.is_none() && !self.restart {
                        return Ok(status);
                    }
                }
                // An heir can be gone again before it is attached to.
                Err(failure) if !is_first && succession.is_some() => terminal::warning(&failure.message),
                Err(failure) => return Err(failure),
            }
            is_first = false;
            terminal::note(if self.restart {
                "the command ended; starting it again."
            } else {
                "the process ended; waiting for the same program to start again."
            });
            loop {
                std::thread::sleep(if self.restart { Duration::from_secs(1) } else { SEARCH_INTERVAL });
                if interrupts.take(None).is_some() {
                    return Ok(0);
                } else if let Some(heir) =
                    succession.as_ref().map_or(Some(Subject::Command), |line| line.heir().map(Subject::Process))
                {
                    plan.subject = heir;
                    break;
                }
            }
        }
    }

    /// A window that cannot be written is reported, and the next is tried.
    fn write_all(
        &self,
        mut finder: Finder,
        closed: Receiver<Window>,
        queue: Option<&Queue>,
        bundles: &SyncSender<PathBuf>,
        wake: &SyncSender<()>,
    ) {
        for Window { recording, runtimes } in closed {
            let mut profile = assemble::profile(recording, &runtimes, &mut finder);
            runtimes.tidy();
            self.labels.apply(&mut profile.meta);
            let name = folder::name_of(profile.meta.started_unix_ms.unwrap_or_default());
            let write = || {
                let path = std::path::absolute(self.dir.join(&name))?;
                let written =
                    Output::prepare(&path).and_then(|output| output.write(|out| bundle::write(&profile, out)));
                self.retention.apply(&self.dir);
                written?;
                if self.on_bundle.is_some() && bundles.try_send(path).is_err() {
                    terminal::warning(&format!("--on-bundle is too slow, and is not run on {name}."));
                }
                if let Some(queue) = queue.filter(|_| profile.streams_of("cpu").any(|(stream, _)| !stream.is_empty())) {
                    queue.add(&name, &pyroscope::request(profile)?)?;
                    let _ = wake.try_send(());
                }
                anyhow::Ok(())
            };
            write().unwrap_or_else(|error| terminal::warning(&format!("{error:#}")));
        }
    }
}
