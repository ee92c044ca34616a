//! The thread that takes the back ends' events. It does nothing else, so slow unwinding or a slow disk loses no sample.

use crate::backend::Backend;
use crate::model::{Event, Timed};
use crate::os::clock::monotonic_ns;
use crate::os::poll::Poller;
use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

/// Bounds the memory held in stack copies. Past it the back ends' buffers fill, and they count the loss.
const MOST_WAITING_BYTES: u64 = 48 << 20;
/// An event is stamped before it can be gathered, by at most this much.
const LONGEST_DELAY_NS: u64 = 5_000_000;

/// What one pass over all the back ends found.
pub struct Round {
    pub events: Vec<Timed>,
    /// No later round holds anything from before this. `None` in the last round.
    pub complete_until_ns: Option<u64>,
}

/// What the other threads of a session tell the gatherer.
pub struct Controls {
    /// Stack copies that are gathered but not yet unwound. The collecting thread lowers it.
    pub waiting_bytes: AtomicU64,
    /// The processes whose stacks the collector has found too deep for a copy.
    pub too_deep: Mutex<Vec<i32>>,
    is_finished: AtomicBool,
    wake_reader: PipeReader,
    wake_writer: PipeWriter,
}

impl Controls {
    pub fn new() -> io::Result<Self> {
        let (wake_reader, wake_writer) = io::pipe()?;
        Ok(Self {
            waiting_bytes: AtomicU64::new(0),
            too_deep: Mutex::default(),
            is_finished: AtomicBool::new(false),
            wake_reader,
            wake_writer,
        })
    }

    pub fn finish(&self) {
        self.is_finished.store(true, Ordering::Release);
        // Should this fail, the gatherer still wakes by itself in a moment.
        let _ = io::Write::write(&mut &self.wake_writer, &[0]);
    }

    fn is_finished(&self) -> bool {
        self.is_finished.load(Ordering::Acquire)
    }
}

/// A round whose events the sorter still holds back.
struct RecentRound {
    began_ns: u64,
    stack_bytes: u64,
}

pub struct Gatherer {
    backends: Vec<Box<dyn Backend>>,
    /// For the next round.
    events: Vec<Timed>,
    /// When sampling is to begin. `None` once it has.
    start_due_ns: Option<u64>,
    recent: VecDeque<RecentRound>,
}

impl Gatherer {
    /// Without a delay, sampling has begun when this returns.
    pub fn new(backends: Vec<Box<dyn Backend>>, delay: Duration) -> Self {
        let start_due_ns = Some(monotonic_ns() + delay.as_nanos() as u64);
        let mut gatherer = Self { backends, events: Vec::new(), start_due_ns, recent: VecDeque::new() };
        gatherer.start_if_due();
        gatherer
    }

    /// Gives the time at which sampling ended.
    pub fn run(mut self, rounds: Sender<Round>, controls: &Controls) -> u64 {
        let descriptors = self.backends.iter().flat_map(|backend| backend.descriptors());
        let mut poller = Poller::new(descriptors.chain([controls.wake_reader.as_raw_fd()]));
        let patience = self.backends.iter().map(|backend| backend.patience()).min().unwrap_or_default();
        while !controls.is_finished() {
            self.start_if_due();
            let events = self.gather(controls);
            if rounds.send(Round { events, complete_until_ns: Some(self.complete_until_ns()) }).is_err() {
                break;
            }
            self.wait_for_room(controls);
            poller.wait(patience);
        }
        for backend in &mut self.backends {
            backend.stop(&mut self.events);
        }
        let end_ns = monotonic_ns();
        let _ = rounds.send(Round { events: self.gather(controls), complete_until_ns: None });
        end_ns
    }

    fn start_if_due(&mut self) {
        let now_ns = monotonic_ns();
        if self.start_due_ns.take_if(|due_ns| *due_ns <= now_ns).is_none() {
            return;
        }
        self.events.push(Event::Start.at(now_ns));
        for backend in &mut self.backends {
            backend.start(&mut self.events);
        }
    }

    fn gather(&mut self, controls: &Controls) -> Vec<Timed> {
        let began_ns = monotonic_ns();
        let too_deep = controls.too_deep.lock().map(|mut pids| std::mem::take(&mut *pids)).unwrap_or_default();
        for backend in &mut self.backends {
            for &pid in &too_deep {
                backend.notice_deep_stacks(pid, &mut self.events);
            }
            backend.gather(&mut self.events);
        }
        let stack_bytes = self.events.iter().map(|timed| timed.event.stack_bytes()).sum();
        controls.waiting_bytes.fetch_add(stack_bytes, Ordering::Relaxed);
        self.recent.push_back(RecentRound { began_ns, stack_bytes });
        while self.recent.get(1).is_some_and(|second| second.began_ns + LONGEST_DELAY_NS < began_ns) {
            self.recent.pop_front();
        }
        std::mem::take(&mut self.events)
    }

    /// All that was stamped before the oldest of the recent rounds began has been gathered by now.
    fn complete_until_ns(&self) -> u64 {
        if self.recent.len() > 1 { self.recent[0].began_ns } else { 0 }
    }

    fn wait_for_room(&self, controls: &Controls) {
        // The recent rounds wait for the next one, so only the rest can be waited for.
        let held_back: u64 = self.recent.iter().map(|round| round.stack_bytes).sum();
        while controls.waiting_bytes.load(Ordering::Relaxed) > MOST_WAITING_BYTES + held_back && !controls.is_finished()
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
