//! Tells which event each record in a ring is from, and decodes it.

use super::open::Role;
use super::translate::Translator;
use crate::model::{Timed, Trigger};
use emberline_shared::formats::perf::{Layout, RawRecord, Record};
use foldhash::HashMap;

#[derive(Clone, Copy)]
pub struct Origin {
    pub role: Role,
    pub layout: Layout,
    /// The thread that the event was opened on. Those that it starts inherit the event.
    pub opened_on: i32,
}

pub struct Decoder {
    /// By the event's id.
    origins: HashMap<u64, Origin>,
    /// A thread that starts while its process is being attached to can get two sets of events: inherited ones, and
    /// its own. For each thread, this holds the `opened_on` of the set that counts. `None` where that cannot happen.
    counted_sets: Option<HashMap<i32, i32>>,
    translator: Translator,
}

impl Decoder {
    pub fn new(is_attached: bool) -> Self {
        let counted_sets = is_attached.then(HashMap::default);
        Self { origins: HashMap::default(), counted_sets, translator: Translator::new(true) }
    }

    pub fn add(&mut self, id: u64, origin: Origin) {
        self.origins.insert(id, origin);
    }

    pub fn decode(&mut self, raw: RawRecord) -> Option<Timed> {
        let origin = *self.origins.get(&Layout::identifier(raw)?)?;
        let record = origin.layout.decode(raw)??;
        if self.is_duplicate(&record, origin) {
            return None;
        }
        let event = self.translator.event(record, |count| match origin.role {
            Role::Clock(clock) => Trigger::Clock(clock),
            Role::Counter(index) => Trigger::Counter { index, count },
            // The event for notices takes no samples.
            Role::Switches | Role::Notices => Trigger::Switch,
        })?;
        Some(event.at(origin.layout.time_ns(raw)?))
    }

    fn is_duplicate(&mut self, record: &Record, origin: Origin) -> bool {
        let Some(counted_sets) = &mut self.counted_sets else { return false };
        match record {
            Record::Sample(sample) => *counted_sets.entry(sample.tid).or_insert(origin.opened_on) != origin.opened_on,
            Record::Exit { tid, .. } => {
                counted_sets.remove(tid);
                false
            }
            _ => false,
        }
    }
}
