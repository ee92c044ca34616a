//! Judges from a thread's rhythm whether the scheduler's ticks are a fair sample of its time.
//!
//! They are for a thread that seldom sleeps. One that works and sleeps in turn can keep step with them, and so be met by
//! none, or always at the same place. So can short threads on busy cores, where each gets its turn just after a tick.

/// A thread is steady if it runs this long between sleeps, on average,
const STEADY_RUN_NS: u64 = 20_000_000;
/// and has done so at this many looks in a row.
const STEADY_LOOKS: u32 = 2;
/// A thread is in step once it has had this many ticks fewer than the first share of its due, or more than the
/// second. By chance alone, that happens about once in 5,000 ticks.
const STRAY_TICKS: f64 = 10.0;
const LEAST_SHARE: f64 = 0.7;
const MOST_SHARE: f64 = 1.45;
/// A thread is much in the kernel from this share of its recent ticks on, and until it has under half of that.
const MUCH_KERNEL_SHARE: f64 = 0.1;
const RECENT_TICKS: f64 = 64.0;
/// After this many looks without any CPU time, its rhythm is judged anew.
const IDLE_LOOKS: u32 = 20;

#[derive(Default)]
pub struct Pace {
    /// How often the thread had given up the CPU at the last look.
    yields: u64,
    /// Since the last look. Each of our stops counts as a yield too.
    stops: u64,
    ticks: u64,
    steady_looks: u32,
    idle_looks: u32,
    missed_ticks: f64,
    surplus_ticks: f64,
    is_in_step: bool,
    /// Of the recent ticks.
    kernel_share: f64,
    is_much_in_kernel: bool,
}

impl Pace {
    pub fn add_stop(&mut self) {
        self.stops += 1;
    }

    pub fn add_ticks(&mut self, ticks: u64, are_in_kernel: bool) {
        self.ticks += ticks;
        let weight = (ticks as f64 / RECENT_TICKS).min(1.0);
        self.kernel_share += weight * (f64::from(u8::from(are_in_kernel)) - self.kernel_share);
        let least_share = if self.is_much_in_kernel { MUCH_KERNEL_SHARE / 2.0 } else { MUCH_KERNEL_SHARE };
        self.is_much_in_kernel = self.kernel_share > least_share;
    }

    /// `cpu_ns` is the time used since the last look, and `yields` counts from the thread's birth.
    pub fn look(&mut self, cpu_ns: u64, yields: u64, tick_period_ns: u64) {
        let sleeps = yields.saturating_sub(self.yields + self.stops);
        self.yields = yields;
        self.stops = 0;
        self.steady_looks = if sleeps * STEADY_RUN_NS <= cpu_ns { self.steady_looks.saturating_add(1) } else { 0 };

        let ticks = std::mem::take(&mut self.ticks);
        self.compare(cpu_ns, ticks, tick_period_ns);
        if self.is_steady() {
            self.forget_step();
        }
    }

    /// Holds some CPU time against the ticks that came in it.
    pub fn compare(&mut self, cpu_ns: u64, ticks: u64, tick_period_ns: u64) {
        let due = cpu_ns as f64 / tick_period_ns as f64;
        let taken = ticks as f64;
        self.idle_looks = 0;
        self.missed_ticks = (self.missed_ticks + LEAST_SHARE * due - taken).max(0.0);
        self.surplus_ticks = (self.surplus_ticks + taken - MOST_SHARE * due).max(0.0);
        self.is_in_step |= self.missed_ticks > STRAY_TICKS || self.surplus_ticks > STRAY_TICKS;
    }

    /// A look that finds nothing to compare.
    pub fn look_idle(&mut self) {
        self.idle_looks = self.idle_looks.saturating_add(1);
        if self.idle_looks == IDLE_LOOKS {
            self.forget_step();
        }
    }

    pub fn is_idle(&self) -> bool {
        self.idle_looks > 0
    }

    fn forget_step(&mut self) {
        self.missed_ticks = 0.0;
        self.surplus_ticks = 0.0;
        self.is_in_step = false;
    }

    pub fn is_steady(&self) -> bool {
        self.steady_looks >= STEADY_LOOKS
    }

    /// Whether it is steady, and nearly always in its own code.
    pub fn is_calm(&self) -> bool {
        self.is_steady() && !self.is_much_in_kernel
    }

    /// Whether the ticks meet it much more or much less often than its time deserves.
    pub fn is_in_step(&self) -> bool {
        self.is_in_step
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK_NS: u64 = 4_000_000;

    /// The thread uses so many ticks' worth of time.
    fn run(pace: &mut Pace, due: u64, ticks: u64, sleeps: u64) {
        for _ in 0..ticks {
            pace.add_stop();
            pace.add_ticks(1, false);
        }
        pace.look(due * TICK_NS, pace.yields + ticks + sleeps, TICK_NS);
    }

    #[test]
    fn our_own_stops_are_no_sleeps() {
        let mut pace = Pace::default();
        let mut verdicts = Vec::new();
        for sleeps in [0, 1, 2, 3, 0, 0] {
            run(&mut pace, 12, 12, sleeps);
            verdicts.push(pace.is_steady());
        }
        assert_eq!(verdicts, [false, true, true, false, false, true]);
    }

    #[test]
    fn too_few_ticks_and_too_many_are_both_noticed_soon() {
        for (ticks, looks) in [(0, 5), (12, 2), (5, 16)] {
            let mut pace = Pace::default();
            for _ in 0..looks {
                assert!(!pace.is_in_step());
                run(&mut pace, 3, ticks, 12);
            }
            assert!(pace.is_in_step());
        }
    }

    #[test]
    fn a_thread_that_ticks_meet_by_chance_is_not_in_step() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut pace = Pace::default();
        for _ in 0..2000 {
            let ticks = (0..12).filter(|_| random.u8(..4) == 0).count();
            run(&mut pace, 3, ticks as u64, 12);
            assert!(!pace.is_in_step());
        }
    }
}
