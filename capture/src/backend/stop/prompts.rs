//! The things that make a thread stop to be sampled. Each sends it a signal, which the
//! tracer takes and the program never sees.
//!
//! - A POSIX timer on the thread's own CPU clock fires at the scheduler's ticks, in user code and in the kernel alike.
//!   The kernel raises its signal only on the way back to user code, so it interrupts no system call.
//! - A perf event fires at any rate, but for an unprivileged user only in user code.
//! - A poll is sent by the recorder, to a thread that is not asleep.

use crate::backend::tracer::context::Context;
use crate::backend::tracer::stub::{Argument, DATA_WORDS, Stub, SystemCall};
use crate::model::Task;
use crate::os::perf::SignallingClock;
use crate::os::process;
use crate::os::ptrace::{self, SignalInfo};

/// Both are ignored by default, so a timer that outlives a killed recorder ends nothing. Servers such as Apache and
/// nginx act on SIGWINCH, so it is only for a program that handles SIGURG: one of those that it sends to a thread would
/// be merged into ours, and lost.
pub const USUAL_SIGNAL: i32 = libc::SIGURG;
pub const OTHER_SIGNAL: i32 = libc::SIGWINCH;
/// The value that our timers' signals carry.
const COOKIE: u64 = u64::from_be_bytes(*b"emberlin");
/// The upper half of the value that a poll carries.
const POLL_COOKIE: u64 = COOKIE >> 32;
/// The calling thread's `CPUCLOCK_PROF`, which each tick that meets it moves on. See `linux/posix-timers_types.h`.
const OWN_TICKS_CLOCK: i32 = !0 << 3 | 4;
/// An interval this short has always run out by the next tick.
const EVERY_TICK_NS: u64 = 1000;
/// A newborn spends about this long in the kernel anyway, and a shorter period would fire again and again.
const SHORTEST_LOT_NS: u64 = 20_000;
/// The `si_code` of a signal for a descriptor with `O_ASYNC` lies between `POLL_IN` and `POLL_HUP`.
const DESCRIPTOR_CODES: std::ops::RangeInclusive<i32> = 1..=6;

/// What has stopped a thread.
#[derive(Clone, Copy, PartialEq)]
pub enum Prompt {
    Tick { timer: i32, overruns: u32 },
    Clock,
    Poll(Poll),
}

impl Prompt {
    /// `None` if the signal is the program's own.
    pub fn of(signal: &SignalInfo) -> Option<Self> {
        if signal.number != USUAL_SIGNAL && signal.number != OTHER_SIGNAL {
            return None;
        }
        if signal.code == libc::SI_TIMER && signal.value == COOKIE {
            return Some(Self::Tick { timer: signal.timer, overruns: signal.overruns });
        }
        if signal.code == libc::SI_QUEUE && signal.value >> 32 == POLL_COOKIE {
            return Some(Self::Poll(Poll::of_bits(signal.value as u32)));
        }
        DESCRIPTOR_CODES.contains(&signal.code).then_some(Self::Clock)
    }
}

/// What was known of a thread when it was polled. A signal has room for 32 bits of it.
#[derive(Clone, Copy, PartialEq)]
pub struct Poll {
    /// Its whole wait for a CPU so far. Only the low bits count.
    pub queued_us: u32,
    /// Whether the poller may have taken the CPU from it.
    pub shares_cpu: bool,
}

impl Poll {
    pub fn send(self, task: Task, signal: i32) {
        let bits = self.queued_us << 1 | u32::from(self.shares_cpu);
        ptrace::queue_signal(task.pid, task.tid, signal, POLL_COOKIE << 32 | u64::from(bits));
    }

    fn of_bits(bits: u32) -> Self {
        Self { queued_us: bits >> 1, shares_cpu: bits & 1 != 0 }
    }

    /// How much longer the thread has waited for a CPU by now.
    pub fn wait_since_us(self, queued_ns: u64) -> u32 {
        ((queued_ns / 1000) as u32).wrapping_sub(self.queued_us) << 1 >> 1
    }
}

/// A timer that fires at every `stride`-th tick.
#[derive(Clone, Copy, PartialEq)]
pub struct Ticking {
    pub tick_ns: u64,
    pub stride: u64,
    /// Whether it goes by the thread's exact CPU time. Otherwise it goes by the ticks that have met the thread.
    pub is_exact: bool,
}

impl Ticking {
    pub fn period_ns(self) -> u64 {
        self.tick_ns * self.stride
    }

    fn interval_ns(self) -> u64 {
        if self.stride == 1 { EVERY_TICK_NS } else { self.period_ns() }
    }

    /// The CPU time from the setting of a timer to its first signal. Only an exact one for every tick counts that finely.
    pub fn first_wait_ns(self, overruns: u32) -> Option<u64> {
        (self.is_exact && self.stride == 1).then(|| u64::from(overruns) * EVERY_TICK_NS)
    }

    /// How many periods a signal stands for. It waits while the thread is in the kernel, or has it blocked.
    pub fn periods(self, overruns: u32) -> u64 {
        let waited_ns = (u64::from(overruns) + 1) * self.interval_ns();
        ((waited_ns + self.tick_ns / 4) / self.period_ns()).max(1)
    }
}

pub struct NewTimer {
    /// The thread's id, as it knows it.
    pub own_tid: i32,
    pub signal: i32,
    pub ticking: Ticking,
}

/// Has a stopped thread delete some timers of its process, and make one for itself. Says whether it will.
pub fn change_timers(stub: Stub, context: &mut Context, old: &[i32], new: Option<NewTimer>) -> bool {
    let values = |first: u64| [first, 0, 0, 0].map(Argument::Value);
    let mut calls = Vec::new();
    for &timer in old {
        calls.push(SystemCall { number: libc::SYS_timer_delete, arguments: values(timer as u64) });
    }
    let Some(NewTimer { own_tid, signal, ticking }) = new else { return stub.run(context, &calls, [0; DATA_WORDS]) };

    // The first tick is drawn by lot, so that a thread of any length is as likely to be sampled as its time deserves.
    let first_ns = fastrand::u64(..ticking.stride) * ticking.tick_ns + 1;
    let interval_ns = ticking.interval_ns();
    const SECOND_NS: u64 = 1_000_000_000;
    let data = [
        // A `struct itimerspec`.
        interval_ns / SECOND_NS,
        interval_ns % SECOND_NS,
        first_ns / SECOND_NS,
        first_ns % SECOND_NS,
        // The start of a `struct sigevent`. The kernel ignores the rest, which overlaps the thread's stack.
        COOKIE,
        signal as u64 | (libc::SIGEV_THREAD_ID as u64) << 32,
        own_tid as u64,
    ];
    let clock = if ticking.is_exact { libc::CLOCK_THREAD_CPUTIME_ID } else { OWN_TICKS_CLOCK };
    let unused = Argument::Value(0);
    calls.push(SystemCall {
        number: libc::SYS_timer_create,
        arguments: [Argument::Value(clock as u64), Argument::Data(4), Argument::NextCallsFirst, unused],
    });
    // If the timer could not be made, its id stays -1 and this call fails too.
    calls.push(SystemCall {
        number: libc::SYS_timer_settime,
        arguments: [Argument::Value(u64::MAX), unused, Argument::Data(0), unused],
    });
    stub.run(context, &calls, data)
}

/// Our timers in a process, each with the thread that it signals. `None` if the kernel does not list them.
pub fn timers_in(tid: i32) -> Option<Vec<process::Timer>> {
    let mut timers = process::timers_of(tid)?;
    timers.retain(|timer| timer.value == COOKIE);
    Some(timers)
}

/// A perf event that stops one thread in its own code. Each time that it runs out in the kernel, it only starts again.
pub struct UserClock {
    event: SignallingClock,
    /// The CPU time until it next fires. `None` while it is off.
    period_ns: Option<u64>,
    /// While that is only a part of a period, drawn by lot: the whole one.
    whole_period_ns: Option<u64>,
    /// The event's count when it was last set.
    set_at_ns: u64,
}

impl UserClock {
    /// Even while it is off, it keeps the kernel from swapping the thread's inherited events with those of a thread
    /// that it starts, which would carry their unfinished periods away.
    pub fn open(tid: i32) -> Option<Self> {
        Some(Self { event: SignallingClock::open(tid).ok()?, period_ns: None, whole_period_ns: None, set_at_ns: 0 })
    }

    pub fn start(&mut self, signal: i32, period_ns: u64) {
        self.set_at_ns = self.event.counted_ns().unwrap_or(0);
        self.whole_period_ns = None;
        if self.event.start(signal, period_ns).is_ok() {
            self.period_ns = Some(period_ns);
        }
    }

    /// Starts in the middle of a period, so that a thread of any length is as likely to be sampled as its time deserves.
    pub fn start_by_lot(&mut self, signal: i32, period_ns: u64) {
        self.start(signal, SHORTEST_LOT_NS + fastrand::u64(..period_ns));
        self.whole_period_ns = Some(period_ns);
    }

    /// The clock has stopped its thread. Gives the CPU time that a sample there stands for, if it is a fair one.
    pub fn lap(&mut self) -> Option<u64> {
        let period_ns = self.period_ns?;
        let counted_ns = self.event.counted_ns().ok()?;
        let elapsed_ns = counted_ns.saturating_sub(std::mem::replace(&mut self.set_at_ns, counted_ns));
        if let Some(whole_period_ns) = self.whole_period_ns.take() {
            // Otherwise the lot fell in the kernel.
            return (elapsed_ns < 2 * period_ns).then_some(whole_period_ns);
        }
        // Stopping takes a moment, which the thread spends at this very place.
        let stopping_ns = elapsed_ns % period_ns / 1000 * 1000;
        Some(period_ns + if stopping_ns < period_ns / 4 { stopping_ns } else { 0 })
    }

    /// The new period counts from now.
    pub fn set_period(&mut self, period_ns: u64) {
        if self.period_ns.is_some() && self.event.set_period(period_ns).is_ok() {
            self.period_ns = Some(period_ns);
        }
    }

    pub fn stop(&mut self) {
        if self.period_ns.take().is_some() {
            self.event.stop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_stands_for_all_the_ticks_that_it_has_waited() {
        let every = Ticking { tick_ns: 4_000_000, stride: 1, is_exact: false };
        assert_eq!([0, 3999, 7998, 99_999].map(|overruns| every.periods(overruns)), [1, 1, 2, 25]);
        assert_eq!([0, 3].map(|overruns| Ticking { stride: 4, ..every }.periods(overruns)), [1, 4]);
    }

    #[test]
    fn a_polls_wait_is_right_where_its_bits_run_over() {
        let poll = Poll::of_bits(u32::MAX);
        let then_ns = 1000 * ((7 << 31) - 1);
        assert_eq!([then_ns, then_ns + 5000].map(|queued_ns| poll.wait_since_us(queued_ns)), [0, 5]);
    }
}
