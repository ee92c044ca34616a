//! How much memory each process had over time.
//!
//! The released [`Profile`] cannot gain a table, so the readings are the rows of a stream. They cannot be added up, so
//! [`Profile::metrics`] leaves that stream out.

use super::*;

const EVENT: &str = "emberline.levels";
const COLUMNS: [&str; 3] = ["level-resident", "level-private", "level-live"];

/// One reading, in bytes. All are zero at the end of a process.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Level {
    pub time_ns: u64,
    pub resident: f64,
    /// The part of that which no file backs, less what a forked process got from its parent.
    pub private: f64,
    /// What the sampled allocations that were live stand for.
    pub live: f64,
}

pub struct LevelWriter(Stream);

impl Default for LevelWriter {
    fn default() -> Self {
        let metrics = COLUMNS.map(|name| Metric { exact: true, ..Metric::each(name, "bytes") });
        Self(Stream { counts: Counts::Unknown, ..Stream::new(EVENT, metrics.into()).timed(true) })
    }
}

impl LevelWriter {
    /// The thread is any of the process.
    pub fn add(&mut self, builder: &mut ProfileBuilder, thread: ThreadId, level: Level) {
        self.0.push(thread, builder.no_stack(), level.time_ns, &[level.resident, level.private, level.live]);
    }

    /// `None` if there are no readings.
    pub fn into_stream(self) -> Option<Stream> {
        (!self.0.is_empty()).then_some(self.0)
    }
}

impl Stream {
    pub(crate) fn holds_levels(&self) -> bool {
        self.event == EVENT
    }
}

impl Profile {
    /// Those of each process that has any, in order of time.
    pub fn levels(&self) -> BTreeMap<ProcessId, Vec<Level>> {
        let mut levels = BTreeMap::<_, Vec<Level>>::new();
        for stream in self.streams.iter().filter(|stream| stream.holds_levels()) {
            let (Some(times), [resident, private, live]) = (&stream.time_ns, &stream.metrics[..]) else { continue };
            for (row, &time_ns) in times.iter().enumerate() {
                let [resident, private, live] = [resident, private, live].map(|metric| stream.weight(metric, row));
                let process = self.threads[stream.thread[row]].process;
                levels.entry(process).or_default().push(Level { time_ns, resident, private, live });
            }
        }
        for readings in levels.values_mut() {
            readings.arrange_by_key(|level| level.time_ns);
        }
        levels
    }
}
