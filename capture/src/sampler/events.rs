//! Opens and controls the perf events.
//!
//! The kernel maps a ring for an inherited event only if the event is bound to one CPU, so each CPU
//! gets its own: a dummy that reports mappings and tasks from the first instruction on, and two
//! clocks that write into the dummy's ring.
#![allow(unsafe_code)]

use super::failure::Failure;
use super::machine;
use super::ring::Ring;
use crate::unwind::SAMPLED_REGISTERS;
use emberline_shared::formats::perf::Layout;
use emberline_shared::profile::CallGraph;
use emberline_shared::quality;
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter};
use perf_event_open_sys::{bindings as sys, ioctls};
use std::io;
use std::os::fd::AsRawFd;

pub const DEFAULT_RING_KIB: u32 = 4096;
/// The ratio that is worst approximated by fractions, so the two clocks never share a rhythm.
const GOLDEN_SHARE: f64 = 0.618_033_988_749_895;

#[derive(Clone)]
pub struct Settings {
    pub frequency_hz: u64,
    pub call_graph: CallGraph,
    pub stack_bytes: u32,
    pub ring_kib: u32,
    pub minimum_samples: u64,
    pub percent_limit: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            frequency_hz: quality::DEFAULT_FREQUENCY_HZ,
            call_graph: CallGraph::Auto,
            stack_bytes: 32 * 1024,
            ring_kib: DEFAULT_RING_KIB,
            minimum_samples: quality::DEFAULT_MINIMUM_SAMPLES,
            percent_limit: quality::DEFAULT_PERCENT_LIMIT,
        }
    }
}

impl Settings {
    /// The periods of the two clocks, whose rates add up to the frequency.
    pub fn periods_ns(&self) -> [u64; 2] {
        [GOLDEN_SHARE, 1.0 - GOLDEN_SHARE].map(|share| (1e9 / (self.frequency_hz as f64 * share)).round() as u64)
    }

    pub fn copied_stack_bytes(&self) -> u32 {
        if self.call_graph == CallGraph::Fp { 0 } else { self.stack_bytes }
    }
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

pub struct Events {
    trackers: Vec<Counter>,
    clocks: Vec<[Counter; 2]>,
    abilities: Abilities,
    layout: Layout,
}

pub struct Counts {
    pub cpu_time_ns: Option<u64>,
    pub lost_samples: Option<u64>,
    pub lost_notices: u64,
}

impl Events {
    /// Follows `pid` and all that it starts. Sampling begins at its `exec`, or else at [`Self::enable`].
    pub fn open(pid: i32, settings: &Settings, from_exec: bool) -> Result<(Self, Vec<Ring>), Failure> {
        machine::raise_file_limit();
        let mut abilities = Abilities { kernel: true, counts_loss: true, build_ids: true };
        let mut events = loop {
            match Self::open_with(pid, settings, from_exec, abilities) {
                Ok(events) => break events,
                Err(error) if abilities.concede(&error) => {}
                Err(error) => return Err(Failure::from_open(&error)),
            }
        };
        let rings = events.map_rings(settings)?;
        Ok((events, rings))
    }

    fn open_with(pid: i32, settings: &Settings, from_exec: bool, abilities: Abilities) -> io::Result<Self> {
        let (mut trackers, mut clocks) = (Vec::new(), Vec::new());
        for cpu in machine::online_cpus() {
            trackers.push(tracker(pid, cpu, settings, abilities).build()?);
            let [first, second] = settings.periods_ns().map(|period| {
                let mut builder = clock(pid, cpu, settings, abilities);
                builder.sample_period(period).enable_on_exec(from_exec);
                builder.build()
            });
            clocks.push([first?, second?]);
        }
        let attributes = *clock(pid, 0, settings, abilities).attrs();
        // SAFETY: `perf_event_attr` is plain integers with its padding spelt out, so all its bytes are set.
        let bytes =
            unsafe { std::slice::from_raw_parts((&raw const attributes).cast::<u8>(), size_of_val(&attributes)) };
        Ok(Self { trackers, clocks, abilities, layout: Layout::of(bytes) })
    }

    /// All CPUs share one allowance of locked memory, so the rings shrink together until they fit.
    fn map_rings(&mut self, settings: &Settings) -> Result<Vec<Ring>, Failure> {
        let least = (2 * settings.copied_stack_bytes() as usize).max(machine::page_bytes()).next_power_of_two();
        let mut bytes = (settings.ring_kib as usize * 1024).next_power_of_two().max(least);
        let rings = loop {
            match self
                .trackers
                .iter()
                .map(|tracker| Ring::map(tracker.as_raw_fd(), bytes))
                .collect::<io::Result<Vec<_>>>()
            {
                Ok(rings) => break rings,
                Err(_) if bytes > least => bytes /= 2,
                Err(error) => return Err(Failure::from_ring(&error)),
            }
        };
        for (tracker, clocks) in self.trackers.iter().zip(&self.clocks) {
            for clock in clocks {
                // SAFETY: both descriptors are open perf events, and the request takes no pointer.
                if unsafe { ioctls::SET_OUTPUT(clock.as_raw_fd(), tracker.as_raw_fd()) } != 0 {
                    return Err(Failure::from_open(&io::Error::last_os_error()));
                }
            }
        }
        Ok(rings)
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn sees_kernel(&self) -> bool {
        self.abilities.kernel
    }

    // These two fail only for an event whose tasks have all ended, which has nothing left to sample.
    pub fn enable(&mut self) {
        self.clocks.iter_mut().flatten().for_each(|clock| drop(clock.enable()));
    }

    pub fn disable(&mut self) {
        self.clocks.iter_mut().flatten().for_each(|clock| drop(clock.disable()));
    }

    /// A clock counts CPU time in the kernel too, even where it may not sample there.
    pub fn counts(&self) -> Counts {
        let lost = |counter| read(counter).filter(|_| self.abilities.counts_loss).map(|[_, lost]| lost);
        Counts {
            cpu_time_ns: self.clocks.iter().map(|[first, _]| read(first).map(|[time, _]| time)).sum(),
            lost_samples: self.clocks.iter().flatten().map(lost).sum(),
            lost_notices: self.trackers.iter().filter_map(lost).sum(),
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

fn common(event: Software, pid: i32, cpu: usize, abilities: Abilities) -> Builder<'static> {
    let mut builder = Builder::new().kind(event).observe_pid(pid).one_cpu(cpu);
    builder.inherit(true).sample_id_all(true).clockid(Clock::MONOTONIC);
    builder.exclude_kernel(!abilities.kernel).exclude_callchain_kernel(!abilities.kernel);
    let attributes = builder.attrs_mut();
    attributes.sample_type = u64::from(sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME);
    attributes.read_format = if abilities.counts_loss { sys::PERF_FORMAT_LOST.into() } else { 0 };
    builder
}

fn tracker(pid: i32, cpu: usize, settings: &Settings, abilities: Abilities) -> Builder<'static> {
    let mut builder = common(Software::DUMMY, pid, cpu, abilities);
    builder
        .enable_on_exec(true)
        .task(true)
        .comm(true)
        .comm_exec(true)
        .mmap(true)
        .mmap2(true)
        .build_id(abilities.build_ids);
    // A quarter of the smallest ring that the default allowance of locked memory gives.
    builder.wakeup_watermark((settings.ring_kib as usize * 1024).min(512 * 1024) / 4);
    builder
}

fn clock(pid: i32, cpu: usize, settings: &Settings, abilities: Abilities) -> Builder<'static> {
    let mut builder = common(Software::CPU_CLOCK, pid, cpu, abilities);
    let mut fields = sys::PERF_SAMPLE_IP | sys::PERF_SAMPLE_PERIOD | sys::PERF_SAMPLE_CALLCHAIN;
    if settings.call_graph != CallGraph::Fp {
        fields |= sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER;
        let registers = SAMPLED_REGISTERS.iter().fold(0, |mask, register| mask | 1 << register);
        builder.exclude_callchain_user(true).sample_regs_user(registers).sample_stack_user(settings.stack_bytes);
    }
    builder.attrs_mut().sample_type |= u64::from(fields);
    builder
}
