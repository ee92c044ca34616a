//! How a back end has the suspended tasks of a runtime read, without knowing any language.

use super::{Ending, Frame};

/// How many tasks have their stacks read in one look, on average. It bounds what a look costs.
const MOST_READ: f64 = 256.0;

/// The logical stack of a task that is not running.
pub struct Suspension {
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub ending: Ending,
    pub goroutine: Option<u64>,
}

impl Suspension {
    pub fn whole(frames: Vec<Frame>) -> Self {
        Self { frames, ending: Ending::Whole, goroutine: None }
    }
}

/// One pass over the tasks of a process. Where there are many, a random share of them stands for all.
pub struct Look {
    expected: usize,
    /// How many tasks were met, read or not.
    pub met: usize,
    /// Each with the number of tasks that it stands for.
    pub found: Vec<(Suspension, f64)>,
}

impl Look {
    pub fn expecting(tasks: usize) -> Self {
        Self { expected: tasks, met: 0, found: Vec::new() }
    }

    /// To be asked once for each task. A reader that listed all first would lose those that end meanwhile.
    pub fn takes_next(&mut self) -> bool {
        self.met += 1;
        fastrand::f64() * self.tasks_for_each() < 1.0
    }

    /// Adds the stacks of the task that was last taken.
    pub fn add(&mut self, suspensions: impl IntoIterator<Item = Suspension>) {
        let tasks = self.tasks_for_each();
        self.found.extend(suspensions.into_iter().map(|suspension| (suspension, tasks)));
    }

    /// It grows as more tasks turn up than were expected.
    fn tasks_for_each(&self) -> f64 {
        (self.expected.max(self.met) as f64 / MOST_READ).max(1.0)
    }
}

/// Reads the tasks of one process, which runs on meanwhile.
pub trait TaskReader: Send {
    /// `None` if the list of tasks could not be followed to its end, as when it changed under the reader.
    fn look(&mut self, pid: i32, look: &mut Look) -> Option<()>;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_stand_for_all_however_many_were_expected() {
        fastrand::seed(1);
        for (expected, tasks) in [(0, 3), (0, 50_000), (50_000, 50_000), (50_000, 20_000)] {
            let mut sum = 0.0;
            for _ in 0..20 {
                let mut look = Look::expecting(expected);
                for _ in 0..tasks {
                    if look.takes_next() {
                        look.add([Suspension::whole(Vec::new())]);
                    }
                }
                assert!(look.found.len() < 2000);
                sum += look.found.iter().map(|(_, tasks)| tasks).sum::<f64>();
            }
            assert!((sum / 20.0 / f64::from(tasks) - 1.0).abs() < 0.06, "{sum} for {tasks}");
        }
    }
}
