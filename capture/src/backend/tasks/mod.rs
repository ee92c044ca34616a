//! Samples the tasks that runtimes have suspended. No thread is stopped for it.
//!
//! A look can take tens of milliseconds, and a wait's stack must be read within one. So it has a thread of its own.

mod looker;

use super::Backend;
use super::inspect::Scripts;
use crate::model::{Event, Timed};
use crate::os::clock::monotonic_ns;
use foldhash::HashSet;
use looker::{Change, Looker};
use std::sync::mpsc::{self, Receiver, Sender};

/// It must come after the back ends that report mappings.
pub struct Tasks {
    /// `None` once sampling has begun.
    looker: Option<Looker>,
    /// `None` once sampling has ended, which ends the looker.
    changes: Option<Sender<Change>>,
    found: Receiver<Event>,
    living: HashSet<i32>,
}

impl Tasks {
    pub fn new(scripts: Scripts) -> Self {
        let (changes, changes_received) = mpsc::channel();
        let (found_sent, found) = mpsc::channel();
        let looker = Looker::new(scripts, changes_received, found_sent);
        Self { looker: Some(looker), changes: Some(changes), found, living: HashSet::default() }
    }

    fn follow(&mut self, events: &[Timed]) {
        let Some(changes) = &self.changes else { return };
        let mut in_order = Vec::from_iter(events.iter().filter_map(|timed| Some((timed.time_ns, change_of(timed)?))));
        in_order.sort_by_key(|&(time_ns, _)| time_ns);
        for (_, change) in in_order {
            match change {
                Change::Loaded(pid) => self.living.insert(pid),
                Change::Gone(pid) => self.living.remove(&pid),
            };
            // It fails only if the looker has panicked.
            let _ = changes.send(change);
        }
    }
}

fn change_of(timed: &Timed) -> Option<Change> {
    match timed.event {
        Event::Mapping(ref mapping) if !mapping.has_no_file() => Some(Change::Loaded(mapping.pid)),
        Event::Fork { child, .. } if child.is_main_thread() => Some(Change::Loaded(child.pid)),
        Event::Exec { task, .. } | Event::Exit(task) if task.is_main_thread() => Some(Change::Gone(task.pid)),
        _ => None,
    }
}

impl Backend for Tasks {
    fn start(&mut self, _: &mut Vec<Timed>) {
        if let Some(looker) = self.looker.take() {
            // Nobody waits for it: it may be in the middle of a program's debug info when the recording ends.
            std::thread::spawn(|| looker.run());
        }
    }

    fn gather(&mut self, events: &mut Vec<Timed>) {
        self.follow(events);
        for event in self.found.try_iter() {
            // The collector has forgotten the mappings of a process that is gone.
            if !matches!(event, Event::Suspended { task, .. } if !self.living.contains(&task.pid)) {
                events.push(event.at(monotonic_ns()));
            }
        }
    }

    fn stop(&mut self, _: &mut Vec<Timed>) {
        self.changes = None;
    }
}
