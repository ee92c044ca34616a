//! The back ends. Each turns what the system gives into [events](crate::model::Event), and does nothing else.
//!
//! A new way to sample is a module here that implements [`Backend`], and a line in `record::backends`.

mod calls;
pub mod heap;
pub mod inspect;
pub mod kept;
pub mod perf;
mod remapped;
pub mod resident;
pub mod running;
pub mod steering;
pub mod stop;
pub mod tasks;
pub mod tracer;
pub mod waits;

use crate::model::Timed;
use std::os::fd::RawFd;
use std::time::Duration;

/// One thread calls all the back ends of a recording in turn, always in the same order.
pub trait Backend: Send {
    /// Sampling begins. Tasks and mappings may be reported before that.
    fn start(&mut self, _events: &mut Vec<Timed>) {}

    /// Adds what has happened since the last call, in any order. `events` holds what the back ends before this one
    /// have added in the same round.
    fn gather(&mut self, events: &mut Vec<Timed>);

    /// The collector has found a process's stacks to be deeper than what is copied of them.
    fn notice_deep_stacks(&mut self, _pid: i32, _events: &mut Vec<Timed>) {}

    /// Sampling ends. One more `gather` follows.
    fn stop(&mut self, _events: &mut Vec<Timed>) {}

    /// Descriptors that become readable when `gather` should be called soon.
    fn descriptors(&self) -> Vec<RawFd> {
        Vec::new()
    }

    /// The longest time between two calls of `gather`. The default is short enough to open a brief process's files
    /// before they are deleted.
    fn patience(&self) -> Duration {
        Duration::from_millis(10)
    }
}
