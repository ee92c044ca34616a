use crate::backend::perf::{self, Scope, catalogue, refusal};
use crate::cli::terminal::{DOUBT, GOOD, HOT, QUIET, wrap};
use crate::collect::Spool;
use crate::model::{DEFAULT_RING_KIB, Failure, SamplerChoice, Settings};
use crate::os::machine;
use crate::os::signals::Interrupts;
use crate::record::{self, Plan, Ring};
use crate::sources::Finder;
use anstyle::Style;
use anyhow::Result;
use emberline_shared::profile::{CallGraph, CaveatKind, MetricName, Role, Space};
use emberline_shared::quality::{DEFAULT_FREQUENCY_HZ, Quality};
use emberline_shared::query::Session;
use emberline_shared::text::units;
use std::io::{self, Write};
use std::time::{Duration, Instant};

/// Say which kinds of recording work here, as this user, and how to fix those that do not
///
/// It records only a small program of its own. For anything else, it opens the events and closes them unused. The exit
/// status is 1 if nothing can be recorded.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline doctor")]
pub struct Doctor {
    /// Be the program that the trials record
    #[arg(long, hide = true)]
    patient: bool,
}

/// The evidence that something works, or the cure.
type Finding = Result<String, String>;

impl Doctor {
    /// Gives the exit status.
    pub fn run(self) -> Result<u8> {
        if self.patient {
            keep_busy();
            return Ok(0);
        }
        let out = &mut anstream::stdout().lock();
        describe_machine(out)?;
        let usual = match Trial::of(Settings::default()) {
            Ok(trial) => trial,
            Err(cure) => {
                say(out, "Sampling CPU time", Err(cure), HOT)?;
                return Ok(1);
            }
        };
        say(out, "Sampling CPU time with --call-graph auto", usual.stacks(CallGraph::Auto), HOT)?;
        for call_graph in [CallGraph::Dwarf, CallGraph::Fp] {
            let finding =
                Trial::of(Settings { call_graph, ..Settings::default() }).and_then(|trial| trial.stacks(call_graph));
            say(out, &format!("Sampling CPU time with --call-graph {}", call_graph.word()), finding, HOT)?;
        }
        for (what, finding) in try_samplers().into_iter().chain(try_metrics()).chain(try_subjects(usual.ring)) {
            say(out, what, finding, DOUBT)?;
        }
        if let Some(ring) = usual.ring {
            say(out, "The kernel's own frames (optional)", usual.kernel_frames(ring), DOUBT)?;
            say(out, "Sample buffers of full size (optional)", buffers(ring), DOUBT)?;
            say(out, "The default frequency", frequency(), DOUBT)?;
        }
        Ok(0)
    }
}

fn describe_machine(out: &mut dyn Write) -> io::Result<()> {
    let about = machine::describe();
    let kernel = about.kernel.unwrap_or_default();
    let architecture = about.architecture.unwrap_or_default();
    let place = if machine::is_container() { ", in a container" } else { "" };
    let paranoid = machine::setting("kernel/perf_event_paranoid").map_or("absent".into(), |level| level.to_string());
    writeln!(out, "{QUIET}{kernel} {architecture}{place}; kernel.perf_event_paranoid is {paranoid}{QUIET:#}\n")
}

fn say(out: &mut dyn Write, what: &str, finding: Finding, failure_style: Style) -> io::Result<()> {
    match finding {
        Ok(evidence) => writeln!(out, "{GOOD}works{GOOD:#}  {what}: {evidence}"),
        Err(cure) => {
            writeln!(out, "{failure_style}fails{failure_style:#}  {what}\n{}", wrap(&cure, "       ", "       "))
        }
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

fn try_samplers() -> [(&'static str, Finding); 2] {
    let with = |sampler| Trial::of(Settings { sampler, ..Settings::default() })?.rows(MetricName::Samples, "sample");
    [
        ("perf's ring, the cheaper sampler", with(SamplerChoice::Perf)),
        (
            "Stopping threads, for the kernel's time, deep stacks, short threads, Python and Ruby",
            with(SamplerChoice::Stop),
        ),
    ]
}

fn try_metrics() -> [(&'static str, Finding); 2] {
    let waits = Trial::of(Settings { off_cpu: true, ..Settings::default() });
    let allocations = Trial::of(Settings { memory: true, ..Settings::default() });
    [
        ("Waiting time, with --off-cpu", waits.and_then(|trial| trial.rows(MetricName::OffCpu, "wait"))),
        ("Allocations, with --memory", allocations.and_then(|trial| trial.rows(MetricName::Allocated, "sample"))),
    ]
}

fn try_subjects(ring: Option<Ring>) -> [(&'static str, Finding); 3] {
    let opens = |scope, settings: &Settings| match perf::try_scope(&scope, settings) {
        Ok(()) => Ok("the events open".to_string()),
        Err(failure) => Err(failure.message),
    };
    let own_process = || Scope::Processes(vec![std::process::id() as i32]);
    let may_trace_others = machine::setting("kernel/yama/ptrace_scope") < Some(1) || machine::own_user() == 0;
    let attaching = match ring {
        Some(_) if may_trace_others => opens(own_process(), &Settings::default()),
        Some(_) => {
            Err(format!("Only perf's ring can sample it, and its waits have no stacks. {}", machine::ptrace_cure()))
        }
        None if may_trace_others => Ok("this user's processes may be traced".into()),
        None => Err(machine::ptrace_cure()),
    };
    let cycles = Settings { counters: catalogue::named("cycles", None).into_iter().collect(), ..Settings::default() };
    [
        ("A running process, with -p", attaching),
        ("The whole machine, with -a (optional)", opens(Scope::Machine, &Settings::default())),
        ("Hardware events, with -e cycles (optional)", opens(own_process(), &cycles)),
    ]
}

fn buffers(ring: Ring) -> Finding {
    let size = format!("{} KiB a CPU", ring.bytes / 1024);
    if ring.bytes >= DEFAULT_RING_KIB as usize * 1024 {
        return Ok(size);
    }
    Err(format!(
        "Locked memory allows only {size}, so a busy machine may lose samples. In a container, add `--ulimit memlock=-1`; \
         otherwise: sudo sysctl kernel.perf_event_mlock_kb={}",
        DEFAULT_RING_KIB + 4
    ))
}

fn frequency() -> Finding {
    let cap = machine::setting("kernel/perf_event_max_sample_rate").unwrap_or(0);
    if cap >= DEFAULT_FREQUENCY_HZ as i64 {
        return Ok(format!("up to {cap} Hz is allowed"));
    }
    Err(format!("The kernel's cap is {cap} Hz. Raise it: sudo sysctl kernel.perf_event_max_sample_rate=10000"))
}

/// A recording of the patient, made as `record` makes one.
struct Trial {
    session: Session,
    quality: Quality,
    ring: Option<Ring>,
}

impl Trial {
    fn of(settings: Settings) -> Result<Self, String> {
        Self::record(settings).map_err(|failure| failure.message)
    }

    fn record(settings: Settings) -> Result<Self, Failure> {
        let program = std::env::current_exe()
            .map_err(|error| Failure::other(format!("cannot find this program's own file: {error}")))?;
        let plan =
            Plan { command: vec![program.into(), "doctor".into(), "--patient".into()], settings, ..Plan::default() };
        let mut interrupts = Interrupts::catch().map_err(|error| refusal::of_open(&error))?;
        let recording = record::Session::open(&plan)?;
        let ring = recording.ring();
        let mut outcome = recording.run(Spool::default(), &mut interrupts, &|_| {})?;
        outcome.see_command_out(&mut interrupts);
        let mut session = Session::new(record::profile_of(&mut outcome.collected, &mut Finder::nothing())?, None);
        Ok(Self { quality: session.quality(&Default::default()), session, ring })
    }

    fn stacks(&self, call_graph: CallGraph) -> Finding {
        let all = self.quality.callchains.sample_count;
        let whole = all - self.quality.callchains.cut_stack_samples;
        if all == 0 {
            return Err(
                "The events open, but no sample comes. Sandboxes such as gVisor do that; record on the host.".into()
            );
        }
        if call_graph == CallGraph::Fp {
            return Ok(format!("{all} samples; stacks are whole only in programs built with frame pointers"));
        }
        if 2 * whole < all {
            return Err(format!(
                "Only {whole} of {all} stacks were whole. Build with frame pointers, and use --call-graph fp."
            ));
        }
        Ok(format!("{all} samples, {whole} with whole stacks"))
    }

    fn rows(&self, metric: MetricName, noun: &str) -> Finding {
        let profile = &self.session.profile;
        let refusals = [CaveatKind::WaitsUnreadable, CaveatKind::AllocationsUnavailable, CaveatKind::NotStopped];
        if let Some(caveat) = profile.meta.caveats.iter().find(|caveat| refusals.iter().any(|&kind| caveat.is(kind))) {
            return Err(caveat.message.clone());
        }
        let rows = profile.streams_of(metric.as_str()).map(|(stream, _)| stream.len() as u64).sum();
        Ok(units::counted(rows, noun))
    }

    fn kernel_frames(&self, ring: Ring) -> Finding {
        if !ring.sees_kernel {
            let mut cure = "Time in the kernel shows only its system call or page fault.".to_string();
            if machine::is_container() {
                cure += &format!(" In a container, run this on the host, or {}.", refusal::CONTAINER_CURE);
            }
            return Err(cure + " To see its functions too: sudo sysctl kernel.perf_event_paranoid=1");
        }
        let functions = self.session.profile.functions.rows();
        let in_kernel = functions.iter().filter(|function| function.space == Space::Kernel);
        let named = in_kernel.clone().filter(|function| function.role == Role::Named).count();
        // A few of those are our own, such as `(kernel)`, so it takes a nameless one to tell that the names are hidden.
        if crate::binaries::kernel_address(b"_stext").is_none() && in_kernel.count() > named {
            return Err("Kernel frames have no names. To name them: sudo sysctl kernel.kptr_restrict=0".into());
        }
        Ok(format!("{} named", units::counted(named as u64, "kernel function")))
    }
}
