use super::recorder::fail;
use super::sampling::Sampling;
use crate::cli::terminal;
use crate::cli::watching::Labels;
use crate::cli::watching::folder::{self, Retention};
use crate::cli::watching::hook::Hook;
use crate::cli::watching::pyroscope::{self, Server};
use crate::cli::watching::queue::Queue;
use crate::cli::watching::successor::{Posts, SEARCH_INTERVAL};
use crate::collect::{Collected, Spool};
use crate::model::{Failure, Subject};
use crate::os::signals::Interrupts;
use crate::os::{Output, files};
use crate::record::{self, Plan, Session, Stop, Windows};
use crate::sources::{self, Finder};
use anyhow::{Result, anyhow};
use emberline_shared::profile::MetricName;
use emberline_shared::{bundle, quality};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

/// How many windows may wait to be written, and how many bundles for `--on-bundle`.
const MOST_WAITING: usize = 16;
const RESTART_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_WINDOW: Duration = Duration::from_millis(100);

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
    /// Watch these processes and their children, and then each that takes the place of one (repeatable)
    #[arg(short, long, value_name = "PID[,PID…]", value_delimiter = ',', conflicts_with_all = ["command", "cgroup"], value_parser = clap::value_parser!(i32).range(1..))]
    pid: Vec<i32>,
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
    if length < SHORTEST_WINDOW {
        return Err("a window must last at least 0.1 seconds".into());
    }
    Ok(length)
}

impl Watch {
    /// Gives the exit status.
    pub fn run(self) -> Result<u8> {
        files::create_folder(&self.dir)?;
        Output::prepare(&self.dir.join(folder::name_of(0)))?;
        let finder = Finder::new(&self.sources)?.remembering();
        let queue = self.push.as_ref().map(|_| Queue::beside(&self.dir)).transpose()?;
        let mut interrupts = Interrupts::catch()?;

        let (windows, closed_windows) = sync_channel(MOST_WAITING);
        let (bundles, written_bundles) = sync_channel(MOST_WAITING);
        let (wake_queue, queue_woken) = sync_channel(1);
        let writer = Writer { watch: &self, finder, queue: queue.as_ref(), bundles, wake_queue };
        std::thread::scope(|threads| {
            if let Some(hook) = &self.on_bundle {
                threads.spawn(|| hook.serve(written_bundles));
            }
            if let Some(queue) = &queue
                && let Some(server) = &self.push
            {
                threads.spawn(|| queue.serve(server, queue_woken));
            }
            threads.spawn(|| writer.write_all(closed_windows));
            let followed = self.follow(Windows::new(self.every, windows), &mut interrupts);
            Ok(followed.unwrap_or_else(|failure| fail(&failure)))
        })
    }

    /// Records the subject, and then each that takes its place.
    fn follow(&self, windows: Windows, interrupts: &mut Interrupts) -> Result<u8, Failure> {
        let mut plan = Plan {
            subject: Subject::of_processes(self.pid.clone())
                .or(self.cgroup.clone().map(Subject::Cgroup))
                .unwrap_or_default(),
            command: self.command.clone(),
            settings: self.sampling.settings(self.sampling.frequency_hz(quality::LIGHT_FREQUENCY_HZ))?,
            windows: Some(windows.clone()),
            ..Plan::default()
        };
        let posts = if self.pid.is_empty() { None } else { Some(Arc::new(Posts::of(&self.pid))) };
        if let Some(posts) = posts.clone() {
            plan.is_outdated = Some(Arc::new(move || posts.fill()));
        }
        let mut is_heir = false;
        loop {
            match Session::open(&plan).and_then(|session| session.run(Spool::default(), interrupts, &|_| {})) {
                Ok(mut outcome) => {
                    let status = outcome.see_command_out(interrupts);
                    if outcome.has_started {
                        windows.hand_over(outcome.collected);
                    }
                    if outcome.stop != Stop::SubjectEnded {
                        return Ok(0);
                    }
                    if posts.is_none() && !self.restart {
                        return Ok(status);
                    }
                }
                // An heir can be gone again before it is attached to.
                Err(failure) if is_heir => terminal::warning(&failure.message),
                Err(failure) => return Err(failure),
            }
            let Some(next) = wait_for_next(posts.as_deref(), interrupts) else { return Ok(0) };
            plan.subject = next;
            is_heir = posts.is_some();
        }
    }
}

/// The processes that hold the posts now, or without posts the command again. `None` if a signal comes first.
fn wait_for_next(posts: Option<&Posts>, interrupts: &mut Interrupts) -> Option<Subject> {
    let Some(posts) = posts else {
        terminal::note("the command ended; starting it again.");
        std::thread::sleep(RESTART_PAUSE);
        return interrupts.take(None).is_none().then_some(Subject::Command);
    };
    if posts.holders().is_empty() {
        terminal::note("the process ended; waiting for the same program to start again.");
    }
    loop {
        std::thread::sleep(SEARCH_INTERVAL);
        if interrupts.take(None).is_some() {
            return None;
        }
        posts.fill();
        if let Some(subject) = Subject::of_processes(posts.holders()) {
            return Some(subject);
        }
    }
}

/// Turns the closed windows into bundles, and passes those on.
struct Writer<'a> {
    watch: &'a Watch,
    finder: Finder,
    queue: Option<&'a Queue>,
    /// For `--on-bundle`.
    bundles: SyncSender<PathBuf>,
    wake_queue: SyncSender<()>,
}

impl Writer<'_> {
    /// A window that cannot be written is reported, and the next is tried.
    fn write_all(mut self, windows: Receiver<Collected>) {
        for window in windows {
            if let Err(error) = self.write(window) {
                terminal::warning(&format!("{error:#}"));
            }
        }
    }

    fn write(&mut self, mut window: Collected) -> Result<()> {
        let watch = self.watch;
        let mut profile =
            record::profile_of(&mut window, &mut self.finder).map_err(|failure| anyhow!(failure.message))?;
        window.runtimes.tidy();
        watch.labels.apply(&mut profile.meta);

        let name = folder::name_of(profile.meta.started_unix_ms.unwrap_or_default());
        let path = std::path::absolute(watch.dir.join(&name))?;
        let written = Output::prepare(&path).and_then(|output| output.write(|out| bundle::write(&profile, out)));
        // Also after a failure, since a full disk is cured by it.
        watch.retention.apply(&watch.dir);
        written?;

        if watch.on_bundle.is_some() && self.bundles.try_send(path).is_err() {
            terminal::warning(&format!("--on-bundle is too slow, and is not run on {name}."));
        }
        let has_samples = profile.streams_of(MetricName::Cpu.as_str()).any(|(stream, _)| !stream.is_empty());
        if let Some(queue) = self.queue
            && has_samples
        {
            queue.add(&name, &pyroscope::requests(profile)?)?;
            // If the channel is full, the queue is about to be served anyway.
            let _ = self.wake_queue.try_send(());
        }
        Ok(())
    }
}
