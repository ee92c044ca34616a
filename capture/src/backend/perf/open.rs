//! Opens the perf events of a recording, and maps their rings.

use super::decode::{Decoder, Origin};
use super::hotplug::Hotplug;
use super::multiplexing::Multiplexing;
use super::translate::SAMPLED_REGISTERS;
use super::{catalogue, refusal};
use crate::model::{Clock, Counter, Failure, Settings};
use crate::os::perf::{Ring, attribute_bytes};
use crate::os::{machine, process};
use emberline_shared::formats::perf::Layout;
use emberline_shared::profile::CallGraph;
use emberline_shared::quality::FailureCause;
use foldhash::HashSet;
use perf_event::Builder;
use perf_event::events::Software;
use perf_event_open_sys::bindings as sys;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;

/// How often a running process is searched for threads that started while the others were being attached to.
const SEARCHES: usize = 4;
/// Stands for a thread where the events are those of a whole CPU.
const ANY_THREAD: i32 = -1;
/// The smallest ring that the default allowance of locked memory gives.
const USUAL_LEAST_RING_BYTES: usize = 512 * 1024;

/// Whose activity the events see.
pub enum Scope {
    /// A child that is about to `exec`, and all that it starts.
    Command(i32),
    /// All threads of some running processes, and all that they start.
    Processes(Vec<i32>),
    Machine,
    Cgroup(File),
}

/// What an event is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It samples nothing, and reports mappings, tasks and switches.
    Notices,
    Clock(Clock),
    /// It samples each thread that leaves a CPU.
    Switches,
    /// An index into [`Settings::counters`].
    Counter(u32),
}

pub struct Opened {
    pub counter: perf_event::Counter,
    pub role: Role,
    cpu: usize,
}

pub struct AllOpened {
    pub events: Vec<Opened>,
    pub decoder: Decoder,
    pub hotplug: Hotplug,
    pub multiplexing: Multiplexing,
    pub sees_kernel: bool,
}

pub fn all(scope: &Scope, settings: &Settings, starts_at_exec: bool) -> Result<AllOpened, Failure> {
    machine::raise_file_limit();
    let mut opener = Opener {
        scope,
        settings,
        starts_at_exec,
        cpus: machine::online_cpus(),
        abilities: Abilities { sees_kernel: true, counts_loss: true, gives_build_ids: true },
        events: Vec::new(),
        decoder: Decoder::new(matches!(scope, Scope::Processes(_))),
    };
    let mut attached = HashSet::default();
    for _ in 0..SEARCHES {
        let threads = match scope {
            Scope::Command(pid) => vec![*pid],
            Scope::Processes(pids) => pids.iter().flat_map(|&pid| process::threads_of(pid)).collect(),
            Scope::Machine | Scope::Cgroup(_) => vec![ANY_THREAD],
        };
        for &tid in &threads {
            if attached.insert(tid) {
                opener.attach(tid).map_err(|failure| opener.with_files_needed(failure, threads.len()))?;
            }
        }
    }
    if opener.events.is_empty() {
        return Err(refusal::of_scope(scope, None, &io::Error::from_raw_os_error(libc::ESRCH)));
    }
    Ok(AllOpened {
        hotplug: Hotplug::new(opener.cpus, matches!(scope, Scope::Machine | Scope::Cgroup(_))),
        multiplexing: Multiplexing::new(&settings.counters),
        events: opener.events,
        decoder: opener.decoder,
        sees_kernel: opener.abilities.sees_kernel,
    })
}

/// Gives each CPU one ring, into which all its events write.
pub fn map_rings(events: &[Opened], settings: &Settings) -> Result<Vec<Ring>, Failure> {
    let mut first_of_cpu = BTreeMap::new();
    for event in events {
        first_of_cpu.entry(event.cpu).or_insert(&event.counter);
    }
    let least_bytes = (2 * settings.copied_stack_bytes() as usize).max(machine::page_bytes()).next_power_of_two();
    let mut bytes = (settings.ring_kib as usize * 1024).next_power_of_two().max(least_bytes);
    // All CPUs share one allowance of locked memory, so the rings shrink together until they fit.
    let rings = loop {
        let mapped = first_of_cpu.iter().map(|(&cpu, owner)| Ok((cpu, Ring::map(owner, bytes)?)));
        match mapped.collect::<io::Result<BTreeMap<_, _>>>() {
            Ok(rings) => break rings,
            Err(_) if bytes > least_bytes => bytes /= 2,
            Err(error) => return Err(refusal::of_ring(&error)),
        }
    };
    for event in events {
        rings[&event.cpu].take_output_of(&event.counter).map_err(|error| refusal::of_open(&error))?;
    }
    Ok(rings.into_values().collect())
}

/// What this kernel grants this user, learnt by asking.
#[derive(Clone, Copy)]
struct Abilities {
    sees_kernel: bool,
    /// Linux 6.0 on.
    counts_loss: bool,
    /// Linux 5.12 on.
    gives_build_ids: bool,
}

impl Abilities {
    /// Gives up whatever the error may be about, or says that nothing is left to give up.
    fn concede(&mut self, error: &io::Error) -> bool {
        let ability = match error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => &mut self.sees_kernel,
            Some(libc::EINVAL) if self.counts_loss => &mut self.counts_loss,
            Some(libc::EINVAL) => &mut self.gives_build_ids,
            _ => return false,
        };
        std::mem::replace(ability, false)
    }
}

struct Opener<'a> {
    scope: &'a Scope,
    settings: &'a Settings,
    starts_at_exec: bool,
    cpus: Vec<usize>,
    abilities: Abilities,
    events: Vec<Opened>,
    decoder: Decoder,
}

fn is_gone(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ESRCH)
}

impl<'a> Opener<'a> {
    /// A thread that has ended meanwhile is passed over.
    fn attach(&mut self, tid: i32) -> Result<(), Failure> {
        for cpu in self.cpus.clone() {
            // The very first event finds out what is allowed.
            while let Err(error) = self.add(Role::Notices, tid, cpu) {
                if is_gone(&error) {
                    return Ok(());
                }
                if !self.events.is_empty() || !self.abilities.concede(&error) {
                    return Err(refusal::of_scope(self.scope, Some(tid), &error));
                }
            }
            for role in self.sampling_roles() {
                let Err(error) = self.add(role, tid, cpu) else { continue };
                return match role {
                    _ if is_gone(&error) => Ok(()),
                    Role::Counter(index) => Err(catalogue::explain(&self.settings.counters[index as usize], &error)),
                    _ => Err(refusal::of_open(&error)),
                };
            }
        }
        Ok(())
    }

    /// Only here is it known how many events a recording that ran out of files would have needed.
    fn with_files_needed(&self, failure: Failure, threads: usize) -> Failure {
        let events = threads * self.cpus.len() * (1 + self.sampling_roles().len());
        if failure.cause == FailureCause::FileLimit && refusal::is_past_file_limit(events) {
            return refusal::of_file_limit(events);
        }
        failure
    }

    fn sampling_roles(&self) -> Vec<Role> {
        let mut roles = vec![Role::Clock(Clock::First), Role::Clock(Clock::Second)];
        if self.settings.off_cpu && self.abilities.sees_kernel {
            roles.push(Role::Switches);
        }
        roles.extend((0..self.settings.counters.len() as u32).map(Role::Counter));
        roles
    }

    fn add(&mut self, role: Role, tid: i32, cpu: usize) -> io::Result<()> {
        let mut builder = self.builder(role, tid, cpu);
        match role {
            Role::Notices => self.ask_for_notices(&mut builder),
            Role::Clock(clock) => {
                let counter = catalogue::software(sys::PERF_COUNT_SW_CPU_CLOCK, self.settings.period_ns(clock));
                builder.exclude_idle(tid == ANY_THREAD);
                self.ask_for_samples(&mut builder, &counter);
            }
            Role::Switches => {
                self.ask_for_samples(&mut builder, &catalogue::software(sys::PERF_COUNT_SW_CONTEXT_SWITCHES, 1));
            }
            Role::Counter(index) => self.ask_for_samples(&mut builder, &self.settings.counters[index as usize]),
        }
        let layout = Layout::of(attribute_bytes(builder.attrs()));
        let counter = builder.build()?;
        self.decoder.add(counter.id(), Origin { role, layout, opened_on: tid });
        self.events.push(Opened { counter, role, cpu });
        Ok(())
    }

    /// What all events have in common.
    fn builder(&self, role: Role, tid: i32, cpu: usize) -> Builder<'a> {
        let builder = Builder::new().kind(Software::DUMMY).one_cpu(cpu);
        let mut builder = match self.scope {
            Scope::Command(_) | Scope::Processes(_) => builder.observe_pid(tid),
            Scope::Machine => builder.any_pid(),
            Scope::Cgroup(folder) => builder.observe_cgroup(folder),
        };
        let is_command = matches!(self.scope, Scope::Command(_));
        builder
            .inherit(tid != ANY_THREAD)
            .sample_id_all(true)
            .clockid(perf_event::Clock::MONOTONIC)
            .exclude_kernel(!self.abilities.sees_kernel)
            .exclude_callchain_kernel(!self.abilities.sees_kernel)
            .enable_on_exec(is_command && (role == Role::Notices || self.starts_at_exec));
        let attributes = builder.attrs_mut();
        attributes.sample_type = u64::from(sys::PERF_SAMPLE_IDENTIFIER | sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME);
        let loss = if self.abilities.counts_loss { sys::PERF_FORMAT_LOST } else { 0 };
        attributes.read_format = u64::from(sys::PERF_FORMAT_TOTAL_TIME_RUNNING | loss);
        builder
    }

    fn ask_for_notices(&self, builder: &mut Builder) {
        let ring_bytes = (self.settings.ring_kib as usize * 1024).min(USUAL_LEAST_RING_BYTES);
        builder
            .task(true)
            .comm(true)
            .comm_exec(true)
            .mmap(true)
            .mmap2(true)
            .build_id(self.abilities.gives_build_ids)
            .context_switch(self.settings.off_cpu)
            .wakeup_watermark(ring_bytes / 4);
    }

    fn ask_for_samples(&self, builder: &mut Builder, counter: &Counter) {
        builder.attrs_mut().type_ = counter.kind;
        builder.attrs_mut().config = counter.config;
        // An event that happens only in the kernel is asked for there, so that it is refused rather than silent.
        let includes_kernel = !counter.user_only && (counter.needs_kernel || self.abilities.sees_kernel);
        builder.exclude_kernel(!includes_kernel).exclude_user(counter.kernel_only);
        builder.attrs_mut().set_precise_ip(counter.precision.into());

        let mut fields = sys::PERF_SAMPLE_IP | sys::PERF_SAMPLE_CALLCHAIN;
        if let Some(period) = counter.period {
            // Asked to report its period, a software event would ignore it and sample every time.
            builder.sample_period(period);
        } else {
            fields |= sys::PERF_SAMPLE_PERIOD;
            builder.sample_frequency(self.settings.frequency_hz);
        }
        if self.settings.call_graph != CallGraph::Fp {
            fields |= sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER;
            builder
                .exclude_callchain_user(true)
                .sample_regs_user(SAMPLED_REGISTERS.mask())
                .sample_stack_user(self.settings.stack_bytes);
        }
        builder.attrs_mut().sample_type |= u64::from(fields);
    }
}
