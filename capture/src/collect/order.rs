//! Puts the events of all back ends in order of time.
//!
//! Events arrive in rounds, each of which empties every source once. An event can be older than one of an earlier
//! round: it was stamped a moment before it was written, or its source had just been emptied. So the gatherer says up
//! to which time a round completes the picture, and later events wait here for the next.

use crate::model::Timed;

#[derive(Default)]
pub struct Sorter {
    waiting: Vec<Timed>,
}

impl Sorter {
    /// Takes in a round, and gives the events from before `complete_until_ns`. Those of one time keep their order.
    pub fn sort(&mut self, round: Vec<Timed>, complete_until_ns: u64) -> impl Iterator<Item = Timed> {
        self.waiting.extend(round);
        self.waiting.sort_by_key(|timed| timed.time_ns);
        let ready = self.waiting.partition_point(|timed| timed.time_ns < complete_until_ns);
        self.waiting.drain(..ready)
    }
}
