//! The recorder's side of the allocation sampler in `preload/allocations`.

mod allocators;
#[cfg(test)]
#[path = "../../../preload/allocations/countdown.rs"]
mod countdown;
mod desk;
mod inbox;
// The sampler uses the rest.
#[allow(dead_code)]
#[path = "../../../preload/allocations/message.rs"]
mod message;
mod patches;
#[cfg(test)]
mod tests;

use super::Backend;
use super::inspect::{Inspector, Scripts};
use crate::model::{Event, SAMPLER_FILE, Settings, Timed};
use crate::os::child::Variable;
use crate::os::clock::monotonic_ns;
use crate::os::process;
use crate::os::shared::{self, SharedWords};
use desk::Desk;
use emberline_shared::profile::{Caveat, CaveatKind};
use inbox::Inbox;
use message::*;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const SAMPLER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/allocations.so"));
const NODE_ADDON: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/node.so"));
/// Where the distance between samples starts, unless the user names one.
const USUAL_MEAN_BYTES: u64 = 32 << 10;
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
const LONGEST_COLLECTION: Duration = Duration::from_secs(5);
/// Bounds the memory in copies of stacks that the gatherer has not taken yet. Past it, the programs wait.
const MOST_HELD_BYTES: u64 = 32 << 20;

/// A thread of its own answers the programs at once. The gatherer takes the other messages too, so that each of its rounds has
/// all that was sent before it.
pub struct Heap(Arc<Office>);

struct Office {
    words: SharedWords<CHANNEL_WORDS>,
    inbox: Mutex<Inbox>,
}

impl Heap {
    /// Adds the variables that make a program load the sampler. `logs` goes with the recording, and `programs` stays.
    pub fn listen(
        programs: &Path,
        logs: &Path,
        variables: &mut Vec<Variable>,
        settings: &Settings,
        scripts: Scripts,
        has_perf: bool,
    ) -> io::Result<Self> {
        let sampler = programs.join(SAMPLER_FILE);
        std::fs::write(&sampler, SAMPLER)?;
        // The script that Node is given looks for it beside itself.
        std::fs::write(programs.join("libemberline-node.so"), NODE_ADDON)?;
        let path = logs.join("allocations");
        let office = Arc::new(Office { words: SharedWords::create(&path)?, inbox: Mutex::default() });
        office.open(settings, has_perf);
        let for_thread = office.clone();
        let desk = Desk::new(Inspector::new(settings, scripts, !has_perf));
        std::thread::Builder::new().name("allocations".into()).spawn(move || for_thread.serve(desk))?;

        // Ours comes first, so that it can pass on to an allocator that the user preloads.
        variables.push(at_front_of("LD_PRELOAD", sampler.as_os_str()));
        // AddressSanitizer would otherwise end a program in which it is not the first library.
        variables.push(at_front_of("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref()));
        variables.push((CHANNEL_VARIABLE.to_string_lossy().into_owned().into(), path.into()));
        Ok(Self(office))
    }
}

fn at_front_of(name: &str, first: &std::ffi::OsStr) -> Variable {
    let mut value = first.to_owned();
    if let Some(others) = std::env::var_os(name) {
        value.push(":");
        value.push(others);
    }
    (name.into(), value)
}

impl Office {
    fn channel(&self) -> Channel<'_> {
        Channel(self.words.words())
    }

    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self, settings: &Settings, has_perf: bool) {
        let mut flags = 0;
        if settings.memory_rate.is_some() {
            flags |= IS_RATE_FIXED;
        }
        // Without perf, the mappings that a stack needs must be read while its process is still there.
        if !has_perf {
            flags |= ALWAYS_WAITS;
        }
        if settings.runtime_setup {
            flags |= SAMPLES_RUNTIMES;
        }
        for (setting, value) in [
            (Setting::MeanBytes, settings.memory_rate.unwrap_or(USUAL_MEAN_BYTES)),
            (Setting::Flags, flags),
            (Setting::PidNamespace, process::own_pid_namespace().unwrap_or(0)),
            (Setting::State, OPEN),
        ] {
            self.channel().setting(setting).store(value, Relaxed);
        }
    }

    fn serve(&self, mut desk: Desk) {
        let bell = self.channel().setting(Setting::Bell);
        while self.channel().setting(Setting::State).load(Relaxed) == OPEN {
            let rung = bell.load(Acquire);
            let mut inbox = self.inbox();
            for pid in std::mem::take(&mut inbox.gone) {
                desk.forget(pid);
            }
            if inbox.held_bytes() > MOST_HELD_BYTES {
                drop(inbox);
                std::thread::sleep(Duration::from_millis(1));
                continue;
            }
            inbox.empty(self.channel());
            drop(inbox);
            self.answer_all(&mut desk);
            shared::wait_while(bell, rung, LONGEST_SLEEP);
        }
    }

    /// The first look at a runtime takes long, so the gatherer is not kept waiting meanwhile.
    fn answer_all(&self, desk: &mut Desk) {
        for slot in self.channel().slots() {
            let state = slot.state.load(Acquire);
            let tid = state >> 32;
            if state == slot_state(tid, ASKED) {
                let events = desk.answer(self.channel(), slot);
                self.inbox().add_now(slot.read().pid as i32, events);
                slot.state.store(slot_state(tid, ANSWERED), Release);
                shared::wake_all(slot.state);
            }
        }
    }

    /// What is garbage as the recording ends would pass for a leak.
    fn have_garbage_collected(&self) {
        let end_is_near = self.channel().setting(Setting::EndIsNear);
        end_is_near.store(1, Release);
        shared::wake_all(end_is_near);
        let asked = Instant::now();
        while asked.elapsed() < LONGEST_COLLECTION {
            let mut inbox = self.inbox();
            inbox.empty(self.channel());
            inbox.collectors.retain(|&pid| process::has_memory(pid));
            if inbox.collectors.is_empty() {
                return;
            }
            drop(inbox);
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Gives the state that it had.
    fn close(&self) -> u64 {
        let state = self.channel().setting(Setting::State).swap(CLOSED, Relaxed);
        let bell = self.channel().setting(Setting::Bell);
        bell.fetch_add(1, Release);
        shared::wake_all(bell);
        state
    }
}

impl Backend for Heap {
    fn gather(&mut self, events: &mut Vec<Timed>) {
        let mut inbox = self.0.inbox();
        inbox.empty(self.0.channel());
        inbox.hand_over(events);
    }

    fn stop(&mut self, events: &mut Vec<Timed>) {
        self.0.have_garbage_collected();
        if self.0.close() == ABANDONED {
            let message = "The recorder did not answer for five seconds, so the program stopped reporting allocations. \
                           Later ones are missing, and later frees too, which overstates live bytes.";
            events.push(Event::Caveat(Caveat::of(CaveatKind::FreesMissed, message)).at(monotonic_ns()));
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.0.close();
    }
}
