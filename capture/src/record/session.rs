//! One stretch of sampling, from opening the back ends to a complete spool.

use super::backends::{self, Ring};
use super::collecting;
use super::ending::Stop;
use super::gathering::{Controls, Gatherer};
use super::plan::Plan;
use crate::backend::perf::refusal;
use crate::binaries::{Binaries, ReadAhead};
use crate::collect::{Collected, Collector, Remarks, Spool};
use crate::model::{Event, Failure, Header, Subject, Totals};
use crate::os::child::Child;
use crate::os::signals::Interrupts;
use crate::os::{machine, process};
use crate::runtimes::{CallAgents, Launch, Reach, Runtimes};
use emberline_shared::profile::{Caveat, CaveatKind};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

const WATCH_INTERVAL: Duration = Duration::from_millis(10);

/// How far a recording has come.
pub enum Progress {
    Delayed,
    Sampling { elapsed: Duration, samples: u64, lost: u64 },
    Assembling,
    Done,
}

pub struct Outcome {
    pub collected: Collected,
    pub stop: Stop,
    /// The command, if there is one. It is still running, unless it ended the recording.
    pub command: Option<Child>,
    /// Whether the delay was over before the recording was.
    pub has_started: bool,
}

pub struct Session<'a> {
    plan: &'a Plan,
    header: Header,
    launch: Launch,
    call_agents: CallAgents,
    gatherer: Gatherer,
    controls: Controls,
    command: Option<Child>,
    ring: Option<Ring>,
    /// It is told of each new address.
    pub ahead: Option<ReadAhead>,
}

impl<'a> Session<'a> {
    /// Does all that can be refused. The command is running when this returns, so [`Self::run`] must follow at once.
    pub fn open(plan: &'a Plan) -> Result<Self, Failure> {
        let controls = Controls::new().map_err(|error| refusal::of_open(&error))?;
        let mut launch = Launch::prepare(&plan.command, &plan.settings);
        launch.variables.extend(plan.variables.iter().cloned());
        let running =
            if let Subject::Processes(pids) = &plan.subject { process::with_descendants(pids) } else { Vec::new() };
        let call_agents = CallAgents::start(&plan.settings, &mut launch, &running)?;
        let ready = backends::open(plan, &mut launch)?;
        let sees_kernel = ready.ring.is_some_and(|ring| ring.sees_kernel);
        // Where the whole machine is sampled, this would be too.
        if sees_kernel && !matches!(plan.subject, Subject::Machine | Subject::Cgroup(_)) {
            crate::binaries::read_kernel_symbols_ahead();
        }
        let header = plan.header(&ready.settings, sees_kernel, launch.scratch());
        let gatherer = Gatherer::new(ready.backends, plan.delay);
        let command = ready.command.map(|held| backends::release(held, &launch.command[0])).transpose()?;
        Ok(Self { plan, header, launch, call_agents, gatherer, controls, command, ring: ready.ring, ahead: None })
    }

    /// `None` where there is no perf.
    pub fn ring(&self) -> Option<Ring> {
        self.ring
    }

    /// Samples until the subject ends, the time is up or a signal comes.
    pub fn run(
        self,
        spool: Spool,
        interrupts: &mut Interrupts,
        progress: &dyn Fn(Progress),
    ) -> Result<Outcome, Failure> {
        let Self { plan, header, launch, call_agents, gatherer, controls, mut command, ring: _, ahead } = self;
        let runtimes = Runtimes::live(launch, reach_of(plan), plan.settings.memory);
        let mut collector = Collector::new(header, spool, Binaries::default(), runtimes);
        let totals = Mutex::new(Totals::default());
        let (round_sender, rounds) = mpsc::channel();
        let ahead = Mutex::new(ahead);
        let windows = plan.windows.as_ref();

        let ended = std::thread::scope(|threads| {
            let gathering = threads.spawn(|| gatherer.run(round_sender, &controls));
            let collecting =
                threads.spawn(|| collecting::run(&mut collector, rounds, &controls, windows, &totals, &ahead));
            let stop = wait_for_stop(plan, command.as_mut(), interrupts, &totals, &ahead, progress);
            controls.finish();
            let end_ns = gathering.join();
            collecting.join().ok()?;
            Some((stop, end_ns.ok()?))
        });
        let (stop, end_ns) =
            ended.ok_or_else(|| Failure::other("the collector of samples stopped; this is a bug in Emberline"))?;

        call_agents.finish();
        collector.hear_runtimes_out();
        let remarks = collector.remarks();
        for caveat in caveats(plan, &remarks, stop) {
            collector.apply(Event::Caveat(caveat).at(end_ns));
        }
        Ok(Outcome { collected: collector.finish(end_ns), stop, command, has_started: remarks.has_started })
    }
}

fn reach_of(plan: &Plan) -> Reach {
    match plan.subject {
        Subject::Command if plan.settings.runtime_setup => Reach::Launched,
        Subject::Processes(..) if plan.settings.runtime_setup => Reach::Attached,
        _ => Reach::None,
    }
}

fn wait_for_stop(
    plan: &Plan,
    mut command: Option<&mut Child>,
    interrupts: &mut Interrupts,
    totals: &Mutex<Totals>,
    ahead: &Mutex<Option<ReadAhead>>,
    progress: &dyn Fn(Progress),
) -> Stop {
    let launched = Instant::now();
    loop {
        let elapsed = launched.elapsed().checked_sub(plan.delay);
        let totals = totals.lock().map(|totals| *totals).unwrap_or_default();
        progress(match elapsed {
            Some(elapsed) => Progress::Sampling { elapsed, samples: totals.samples, lost: totals.lost_samples },
            None => Progress::Delayed,
        });
        let has_ended = wait_a_little(&plan.subject, command.as_deref_mut());
        if let Some(signal) = interrupts.take(command.as_deref_mut()) {
            return Stop::Signal(signal);
        }
        if has_ended || plan.is_outdated.as_ref().is_some_and(|is_outdated| is_outdated()) {
            return Stop::SubjectEnded;
        }
        if plan.duration.is_some() && elapsed >= plan.duration {
            return Stop::TimeUp;
        }
        if let Ok(mut ahead) = ahead.lock() {
            *ahead = ahead.take().and_then(ReadAhead::tend);
        }
    }
}

/// Says whether the command or all the processes that were named have ended.
fn wait_a_little(subject: &Subject, command: Option<&mut Child>) -> bool {
    let has_command_ended = match command {
        Some(command) => command.has_ended(WATCH_INTERVAL),
        None => {
            std::thread::sleep(WATCH_INTERVAL);
            false
        }
    };
    has_command_ended || matches!(subject, Subject::Processes(pids) if !pids.iter().any(|&pid| process::is_alive(pid)))
}

fn caveats(plan: &Plan, remarks: &Remarks, stop: Stop) -> Vec<Caveat> {
    let mut caveats = Vec::new();
    if plan.subject == Subject::Command && stop == Stop::SubjectEnded && remarks.survivors > 0 {
        let message = "The command ended while processes that it started ran on, and they were not sampled further. \
                       Keep it in the foreground, or end its script with `wait`.";
        caveats.push(Caveat::of(CaveatKind::LeftRunning, message));
    }
    if !remarks.has_started {
        let message = "The recording ended before --delay did. Shorten the delay.";
        caveats.push(Caveat::of(CaveatKind::EndedDuringDelay, message));
    }
    if plan.settings.memory && remarks.allocations == 0 {
        caveats.push(Caveat::of(CaveatKind::AllocationsUnavailable, why_no_allocations(&plan.subject, remarks)));
    }
    caveats
}

fn why_no_allocations(subject: &Subject, remarks: &Remarks) -> &'static str {
    if *subject != Subject::Command {
        "Allocations can only be sampled in a program that `emberline record --` launches, so there are only \
         page-faults and resident memory."
    } else if remarks.has_loaded_allocation_sampler {
        "No allocation was sampled. The program allocated next to nothing (lower --memory-rate), or has an allocator \
         that is stripped of its names. Record it unstripped, or go by page-faults."
    } else if machine::is_full(&std::env::temp_dir()) {
        "Allocations could not be sampled: the temporary folder's disk is full, and has no room for the sampler. Make \
         room, or set TMPDIR."
    } else {
        "Allocations could not be sampled: the program did not load the sampler, as one that is statically linked, \
         set-user-id, not 64-bit or in another PID namespace cannot. Link it dynamically, or go by page-faults."
    }
}
