use crate::backend::perf::{catalogue, refusal};
use crate::cli::terminal::{DOUBT, GOOD, HOT, QUIET, wrap};
use crate::collect::Spool;
use crate::model::{DEFAULT_RING_KIB, Failure, Settings, Subject};
use crate::os::machine;
use crate::os::signals::Interrupts;
use crate::record::{self, Plan};
use crate::sources::Finder;
use anyhow::Result;
use emberline_shared::profile::{CallGraph, CaveatKind, MetricName, Space};
use emberline_shared::quality::Quality;
use emberline_shared::query::Session;
use emberline_shared::text::units;
use std::io::Write;
use std::time::{Duration, Instant};

/// Try each kind of recording here, as this user, and say how to fix what does not work
///
/// The exit status is 1 if nothing can be recorded.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline doctor")]
pub struct Doctor {
    /// Be the program that the trials record
    #[arg(long, hide = true)]
    patient: bool,
}

struct Trial {
    session: Session,
    quality: Quality,
    ring_bytes: usize,
}

impl Doctor {
    /// Gives the exit status.
    pub fn run(self) -> Result<u8> {
        if self.patient {
            keep_busy();
            return Ok(0);
        }
        let out = &mut anstream::stdout().lock();
        let about = machine::describe();
        let paranoid =
            machine::setting("kernel/perf_event_paranoid").map_or("absent".into(), |level| level.to_string());
        let place = if machine::is_container() { ", in a container" } else { "" };
        writeln!(
            out,
            "{QUIET}{} {}{place}; kernel.perf_event_paranoid is {paranoid}{QUIET:#}\n",
            about.kernel.unwrap_or_default(),
            about.architecture.unwrap_or_default()
        )?;

        let mut say = |what: &str, outcome: Result<String, String>, style| match outcome {
            Ok(evidence) => writeln!(out, "{GOOD}works{GOOD:#}  {what}: {evidence}"),
            Err(cure) => writeln!(out, "{style}fails{style:#}  {what}\n{}", wrap(&cure, "       ", "       ")),
        };
        let trials = [CallGraph::Auto, CallGraph::Dwarf, CallGraph::Fp].map(|call_graph| {
            (call_graph, try_recording(Settings { call_graph, ..Settings::default() }, Subject::Command))
        });
        let Some(working) = trials.iter().find_map(|(_, trial)| trial.as_ref().ok()) else {
            say(
                "Sampling CPU time",
                Err(trials[0].1.as_ref().err().map(|failure| failure.message.clone()).unwrap_or_default()),
                HOT,
            )?;
            return Ok(1);
        };
        for (call_graph, trial) in &trials {
            let outcome =
                trial.as_ref().map_err(|failure| failure.message.clone()).and_then(|trial| trial.stacks(*call_graph));
            say(&format!("Sampling CPU time with --call-graph {}", call_graph.word()), outcome, HOT)?;
        }
        try_the_rest().try_for_each(|(what, outcome)| say(what, outcome, DOUBT))?;
        if machine::setting("kernel/yama/ptrace_scope") > Some(0) {
            say("With -p: the stacks of waits, Python and Ruby (optional)", Err(machine::ptrace_cure()), DOUBT)?;
        }
        say("Sampling inside the kernel (optional)", working.kernel(), DOUBT)?;
        say("Sample buffers of full size (optional)", working.buffers(), DOUBT)?;
        let cap = machine::setting("kernel/perf_event_max_sample_rate").unwrap_or(0);
        let slow =
            format!("The kernel's cap is {cap} Hz. Raise it: sudo sysctl kernel.perf_event_max_sample_rate=10000");
        say(
            "The default frequency",
            if cap >= 999 { Ok(format!("up to {cap} Hz is allowed")) } else { Err(slow) },
            DOUBT,
        )?;
        Ok(0)
    }
}

/// Works a little in user code and a little in the kernel.
fn keep_busy() {
    std::hint::black_box(vec![0u8; 10 << 20]);
    std::thread::sleep(Duration::from_millis(20));
    let started = Instant::now();
    while started.elapsed() < Duration::from_millis(200) {
        std::hint::black_box((0..20_000).fold(1u64, |state, turn| std::hint::black_box(state.wrapping_mul(31) ^ turn)));
        std::hint::black_box(std::fs::read("/proc/self/stat").ok());
    }
}

fn try_recording(settings: Settings, subject: Subject) -> Result<Trial, Failure> {
    let program = std::env::current_exe()
        .map_err(|error| Failure::other(format!("cannot find this program's own file: {error}")))?;
    let plan = Plan {
        subject,
        command: vec![program.into(), "doctor".into(), "--patient".into()],
        settings,
        ..Plan::default()
    };
    let mut interrupts = Interrupts::catch().map_err(|error| refusal::of_open(&error))?;
    let recording = record::Session::open(&plan)?;
    let ring_bytes = recording.ring_bytes();
    let mut outcome = recording.run(Spool::default(), &mut interrupts, &|_| {})?;
    let mut session = Session::new(record::profile_of(&mut outcome.collected, &mut Finder::nothing())?, None);
    Ok(Trial { quality: session.quality(&Default::default()), session, ring_bytes })
}

/// What else can be recorded, each with the metric that shows that it was.
fn try_the_rest() -> impl Iterator<Item = (&'static str, Result<String, String>)> {
    let with = |change: fn(&mut Settings)| {
        let mut settings = Settings::default();
        change(&mut settings);
        settings
    };
    let kinds = [
        (
            "Waiting time, with --off-cpu",
            with(|settings| settings.off_cpu = true),
            Subject::Command,
            MetricName::OffCpu.as_str(),
        ),
        (
            "Allocations, with --memory",
            with(|settings| settings.memory = true),
            Subject::Command,
            MetricName::Allocated.as_str(),
        ),
        (
            "A running process, with -p",
            Settings::default(),
            Subject::Process(std::process::id() as i32),
            MetricName::Cpu.as_str(),
        ),
        ("The whole machine, with -a (optional)", Settings::default(), Subject::Machine, MetricName::Cpu.as_str()),
        (
            "Hardware events, with -e cycles (optional)",
            with(|settings| settings.counters.extend(catalogue::named("cycles", None))),
            Subject::Command,
            "cycles",
        ),
    ];
    kinds.into_iter().map(|(what, settings, subject, metric)| {
        let judge = |trial: Trial| {
            let profile = &trial.session.profile;
            let refusal =
                profile.meta.caveats.iter().find(|caveat| {
                    caveat.is(CaveatKind::WaitsUnreadable) || caveat.is(CaveatKind::AllocationsUnavailable)
                });
            let rows = profile.streams_of(metric).map(|(stream, _)| stream.len() as u64).sum();
            refusal.map_or(
                Ok(units::counted(rows, if metric == MetricName::OffCpu.as_str() { "wait" } else { "sample" })),
                |caveat| Err(caveat.message.clone()),
            )
        };
        (what, try_recording(settings, subject).map_err(|failure| failure.message).and_then(judge))
    })
}

impl Trial {
    fn stacks(&self, call_graph: CallGraph) -> Result<String, String> {
        let chains = &self.quality.callchains;
        let (all, whole) = (chains.sample_count, chains.sample_count - chains.cut_stack_samples);
        match call_graph {
            _ if all == 0 => {
                Err("The events open, but no sample comes. Sandboxes such as gVisor do that; record on the host."
                    .into())
            }
            CallGraph::Fp => Ok(format!("{all} samples; stacks are whole only in programs built with frame pointers")),
            _ if 2 * whole < all => Err(format!(
                "Only {whole} of {all} stacks were whole. Build with frame pointers, and use --call-graph fp."
            )),
            _ => Ok(format!("{all} samples, {whole} with whole stacks")),
        }
    }

    fn kernel(&self) -> Result<String, String> {
        let profile = &self.session.profile;
        let in_kernel = || profile.functions.rows().iter().filter(|function| function.space == Space::Kernel);
        let container = if machine::is_container() {
            format!(" In a container, run this on the host, or {}.", refusal::CONTAINER_CURE)
        } else {
            String::new()
        };
        match in_kernel().filter(|function| function.role == emberline_shared::profile::Role::Named).count() {
            _ if !profile.meta.sampling.as_ref().is_some_and(|sampling| sampling.kernel) => Err(format!(
                "Time in system calls and page faults is not seen; each verdict says how much that is.{container} To see it: \
                 sudo sysctl kernel.perf_event_paranoid=1"
            )),
            0 if in_kernel().count() > 0 => {
                Err("Kernel frames have no names. To name them: sudo sysctl kernel.kptr_restrict=0".into())
            }
            named => Ok(format!("{} named", units::counted(named as u64, "kernel function"))),
        }
    }

    fn buffers(&self) -> Result<String, String> {
        let size = format!("{} KiB a CPU", self.ring_bytes / 1024);
        if self.ring_bytes >= DEFAULT_RING_KIB as usize * 1024 {
            return Ok(size);
        }
        Err(format!(
            "Locked memory allows only {size}, so a busy machine may lose samples. In a container, add `--ulimit memlock=-1`; \
             otherwise: sudo sysctl kernel.perf_event_mlock_kb={}",
            DEFAULT_RING_KIB + 4
        ))
    }
}
