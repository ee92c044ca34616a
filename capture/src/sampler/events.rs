//! Opens and controls the perf events.
//!
//! The kernel maps a ring for an inherited event only if the event is bound to one CPU, so each CPU gets its own
//! events: a dummy that reports mappings and tasks from the first instruction on, two clocks, and whatever else is
//! sampled. All those of a CPU write into one ring.
#![allow(unsafe_code)]

use super::catalogue::Event;
use super::collector::{Input, Source};
use super::failure::Failure;
use super::ring::Ring;
use super::{Settings, machine};
use crate::unwind::SAMPLED_REGISTERS;
use emberline_shared::formats::perf::{Layout, RawRecord, Record};
use emberline_shared::profile::CallGraph;
use foldhash::HashMap;
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter};
use perf_event_open_sys::{bindings as sys, ioctls};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// Whose activity the events see.
pub enum Scope {
    /// A child that is about to `exec`, and all that it starts.
    Command(i32),
    /// All threads of a running process, and all that they start.
    Process(i32),
    Machine,
    Cgroup(File),
}

/// What this kernel grants this user, learnt by asking.
#[derive(Clone, Copy)]
struct Abilities {
    kernel: bool,
    /// Linux 6.0 on.
    counts_loss: bool,
    /// Linux 5.12 on.
    build_ids: bool,
}

impl Abilities {
    /// Gives up whatever the error may be about, or says that nothing is left to give up.
    fn concede(&mut self, error: &io::Error) -> bool {
        match error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => std::mem::take(&mut self.kernel),
            Some(libc::EINVAL) => std::mem::take(&mut self.counts_loss) || std::mem::take(&mut self.build_ids),
            _ => false,
        }
    }
}

struct Opened {
    counter: Counter,
    /// `None` for the dummy.
    source: Option<Source>,
    cpu: usize,
}

pub struct Events {
    all: Vec<Opened>,
    abilities: Abilities,
}

pub struct Counts {
    pub cpu_time_ns: Option<u64>,
    pub lost_samples: Option<u64>,
    pub lost_notices: u64,
}

/// Tells whose record each one in a ring is.
#[derive(Default)]
pub struct Decoder {
    /// By id: what it samples, its layout, and the thread that it was opened on.
    events: HashMap<u64, (Option<Source>, Layout, i32)>,
    /// A thread that started while its process was being attached to can have two sets of events. Only one counts.
    chosen: Option<HashMap<i32, i32>>,
}

impl Decoder {
    pub fn decode(&mut self, raw: RawRecord) -> Option<(u64, Input)> {
        let &(source, layout, owner) = self.events.get(&Layout::identifier(raw)?)?;
        let input = match (layout.decode(raw)??, &mut self.chosen) {
            (Record::Sample(sample), chosen) => {
                let counts = chosen.as_mut().is_none_or(|chosen| *chosen.entry(sample.tid).or_insert(owner) == owner);
                Input::Sample(source.filter(|_| counts)?, sample)
            }
            (Record::Exit { pid, tid }, Some(chosen)) => {
                chosen.remove(&tid);
                Input::Notice(Record::Exit { pid, tid })
            }
            (record, _) => Input::Notice(record),
        };
        Some((layout.time_ns(raw)?, input))
    }
}

struct Opener<'a> {
    scope: &'a Scope,
    settings: &'a Settings,
    sample_from_exec: bool,
    events: Events,
    decoder: Decoder,
}

impl Events {
    /// A command is followed from its `exec`, and with `sample_from_exec` sampled too; anything else is followed at once.
    pub fn open(
        scope: &Scope,
        settings: &Settings,
        sample_from_exec: bool,
    ) -> Result<(Self, Vec<Ring>, Decoder), Failure> {
        machine::raise_file_limit();
        let events =
            Self { all: Vec::new(), abilities: Abilities { kernel: true, counts_loss: true, build_ids: true } };
        let decoder =
            Decoder { chosen: matches!(scope, Scope::Process(_)).then(HashMap::default), ..Decoder::default() };
        let (mut opener, mut attached) =
            (Opener { scope, settings, sample_from_exec, events, decoder }, foldhash::HashSet::default());
        // Threads that start meanwhile are found by looking again. Those of attached threads need not be.
        for _ in 0..4 {
            let threads = match *scope {
                Scope::Command(pid) => vec![pid],
                Scope::Process(pid) => machine::threads_of(pid),
                Scope::Machine | Scope::Cgroup(_) => vec![-1],
            };
            for tid in threads.into_iter().filter(|&tid| attached.insert(tid)) {
                opener.attach(tid)?;
            }
        }
        let Opener { mut events, decoder, .. } = opener;
        if events.all.is_empty() {
            return Err(Failure::from_scope(scope, &io::Error::from_raw_os_error(libc::ESRCH)));
        }
        let rings = events.map_rings(settings)?;
        events.switch(|source| source.is_none() && !matches!(scope, Scope::Command(_)), Counter::enable);
        Ok((events, rings, decoder))
    }

    /// All CPUs share one allowance of locked memory, so the rings shrink together until they fit.
    fn map_rings(&mut self, settings: &Settings) -> Result<Vec<Ring>, Failure> {
        let mut owners = std::collections::BTreeMap::new();
        self.all.iter().for_each(|event| _ = owners.entry(event.cpu).or_insert(event.counter.as_raw_fd()));
        let least = (2 * settings.copied_stack_bytes() as usize).max(machine::page_bytes()).next_power_of_two();
        let mut bytes = (settings.ring_kib as usize * 1024).next_power_of_two().max(least);
        let rings = loop {
            match owners.values().map(|&owner| Ring::map(owner, bytes)).collect::<io::Result<Vec<_>>>() {
                Ok(rings) => break rings,
                Err(_) if bytes > least => bytes /= 2,
                Err(error) => return Err(Failure::from_ring(&error)),
            }
        };
        for (descriptor, owner) in self.all.iter().map(|event| (event.counter.as_raw_fd(), owners[&event.cpu])) {
            // SAFETY: both descriptors are open perf events, and the request takes no pointer.
            if descriptor != owner && unsafe { ioctls::SET_OUTPUT(descriptor, owner) } != 0 {
                return Err(Failure::from_open(&io::Error::last_os_error()));
            }
        }
        Ok(rings)
    }

    pub fn sees_kernel(&self) -> bool {
        self.abilities.kernel
    }

    /// It fails only for an event whose tasks have all ended, which has nothing left to sample.
    fn switch(&mut self, wanted: impl Fn(Option<Source>) -> bool, turn: fn(&mut Counter) -> io::Result<()>) {
        self.all.iter_mut().filter(|event| wanted(event.source)).for_each(|event| drop(turn(&mut event.counter)));
    }

    pub fn enable(&mut self) {
        self.switch(|source| source.is_some(), Counter::enable);
    }

    pub fn disable(&mut self) {
        self.switch(|_| true, Counter::disable);
    }

    /// A clock counts CPU time in the kernel too, even where it may not sample there.
    pub fn counts(&self) -> Counts {
        let of = |wanted: fn(Option<Source>) -> bool| {
            self.all.iter().filter(move |event| wanted(event.source)).map(|event| read(&event.counter))
        };
        let lost = |values: Option<[u64; 2]>| values.filter(|_| self.abilities.counts_loss).map(|[_, lost]| lost);
        Counts {
            cpu_time_ns: of(|source| source == Some(Source::Clock(0))).map(|values| values.map(|[time, _]| time)).sum(),
            lost_samples: of(|source| source.is_some()).map(lost).sum(),
            lost_notices: of(|source| source.is_none()).filter_map(lost).sum(),
        }
    }
}

/// The event's count, and its lost records if it was asked to count them.
fn read(counter: &Counter) -> Option<[u64; 2]> {
    let mut values = [0u64; 2];
    // SAFETY: the buffer is as long as is claimed, and any bytes make a valid `u64`.
    let length = unsafe { libc::read(counter.as_raw_fd(), values.as_mut_ptr().cast(), size_of_val(&values)) };
    (length >= 8).then_some(values)
}

impl<'a> Opener<'a> {
    /// A thread that has ended meanwhile is passed over.
    fn attach(&mut self, tid: i32) -> Result<(), Failure> {
        let (settings, is_gone) = (self.settings, |error: &io::Error| error.raw_os_error() == Some(libc::ESRCH));
        for cpu in machine::online_cpus() {
            while let Err(error) = self.add(None, tid, cpu) {
                if is_gone(&error) {
                    return Ok(());
                } else if !self.events.all.is_empty() || !self.events.abilities.concede(&error) {
                    return Err(Failure::from_scope(self.scope, &error));
                }
            }
            let switches = (settings.off_cpu && self.events.abilities.kernel).then_some(Source::Switch);
            for source in [Source::Clock(0), Source::Clock(1)]
                .into_iter()
                .chain(switches)
                .chain((0..settings.events.len() as u32).map(Source::Event))
            {
                match (self.add(Some(source), tid, cpu), source) {
                    (Err(error), _) if is_gone(&error) => return Ok(()),
                    (Err(error), Source::Event(index)) => return Err(settings.events[index as usize].explain(&error)),
                    (result, _) => result.map_err(|error| Failure::from_open(&error))?,
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, source: Option<Source>, tid: i32, cpu: usize) -> io::Result<()> {
        let (abilities, settings) = (self.events.abilities, self.settings);
        let builder = Builder::new().kind(Software::DUMMY).one_cpu(cpu);
        let mut builder = match self.scope {
            Scope::Command(_) | Scope::Process(_) => builder.observe_pid(tid),
            Scope::Machine => builder.any_pid(),
            Scope::Cgroup(folder) => builder.observe_cgroup(folder),
        };
        builder
            .inherit(tid >= 0)
            .sample_id_all(true)
            .clockid(Clock::MONOTONIC)
            .exclude_idle(tid < 0 && matches!(source, Some(Source::Clock(_))));
        builder.exclude_kernel(!abilities.kernel).exclude_callchain_kernel(!abilities.kernel);
        builder.enable_on_exec(matches!(self.scope, Scope::Command(_)) && (source.is_none() || self.sample_from_exec));
        let attributes = builder.attrs_mut();
        attributes.sample_type = u64::from(sys::PERF_SAMPLE_IDENTIFIER | sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME);
        attributes.read_format = if abilities.counts_loss { sys::PERF_FORMAT_LOST.into() } else { 0 };
        match source {
            None => {
                builder
                    .task(true)
                    .comm(true)
                    .comm_exec(true)
                    .mmap(true)
                    .mmap2(true)
                    .build_id(abilities.build_ids)
                    .context_switch(settings.off_cpu);
                // A quarter of the smallest ring that the default allowance of locked memory gives.
                builder.wakeup_watermark((settings.ring_kib as usize * 1024).min(512 * 1024) / 4);
            }
            Some(source) => self.sample(&mut builder, source),
        }
        let attributes = *builder.attrs();
        // SAFETY: `perf_event_attr` is plain integers with its padding spelt out, so all its bytes are set.
        let layout = Layout::of(unsafe {
            std::slice::from_raw_parts((&raw const attributes).cast::<u8>(), size_of_val(&attributes))
        });
        let counter = builder.build()?;
        self.decoder.events.insert(counter.id(), (source, layout, tid));
        self.events.all.push(Opened { counter, source, cpu });
        Ok(())
    }

    fn sample(&self, builder: &mut Builder<'a>, source: Source) {
        let settings = self.settings;
        let software = |config: u32, period| Event {
            name: String::new(),
            kind: sys::PERF_TYPE_SOFTWARE,
            config: config.into(),
            period: Some(period),
            needs_kernel: false,
            user_only: false,
        };
        let event = match source {
            Source::Clock(clock) => &software(sys::PERF_COUNT_SW_CPU_CLOCK, settings.periods_ns()[usize::from(clock)]),
            Source::Switch => &software(sys::PERF_COUNT_SW_CONTEXT_SWITCHES, 1),
            Source::Event(index) => &settings.events[index as usize],
        };
        (builder.attrs_mut().type_, builder.attrs_mut().config) = (event.kind, event.config);
        // Better refused than silent.
        builder.exclude_kernel(event.user_only || !event.needs_kernel && !self.events.abilities.kernel);
        let mut fields = sys::PERF_SAMPLE_IP | sys::PERF_SAMPLE_CALLCHAIN;
        match event.period {
            // Asked to report its period, a software event would ignore it and sample every time.
            Some(period) => builder.sample_period(period),
            None => {
                fields |= sys::PERF_SAMPLE_PERIOD;
                builder.sample_frequency(settings.frequency_hz)
            }
        };
        if settings.call_graph != CallGraph::Fp {
            fields |= sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER;
            let registers = SAMPLED_REGISTERS.iter().fold(0, |mask, register| mask | 1 << register);
            builder.exclude_callchain_user(true).sample_regs_user(registers).sample_stack_user(settings.stack_bytes);
        }
        builder.attrs_mut().sample_type |= u64::from(fields);
    }
}
