//! Runs two commands in turn until it is known how they compare.
//!
//! A round runs each side once with nothing watching it, which gives its time and memory. Some rounds also record each,
//! which says where the time goes. The sides take their turns in a random order, so that what else the machine does
//! falls on both alike.

mod contender;
mod settling;
pub mod stopwatch;
mod worktree;

pub use contender::{Contender, Halt};
pub use worktree::Checkouts;

use crate::model::Failure;
use crate::os::console;
use crate::os::signals::Interrupts;
use emberline_shared::analysis::comparison::MOST_RUNS;
use emberline_shared::edit;
use emberline_shared::profile::{Profile, Rounds, Usage};
use settling::{LEAST_ROUNDS, Settling};
use std::time::{Duration, Instant};

/// Without a limit from the user, a slow command still gets the rounds that a first answer needs.
const USUAL_TIME: Duration = Duration::from_secs(60);

pub struct Rules {
    pub warm_ups: u32,
    pub most_time: Option<Duration>,
    pub metric: Option<String>,
    /// Set if the gate's verdict is wanted too.
    pub threshold_percent: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Settled,
    TimeUp,
    MostRounds,
    Signal(i32),
}

pub struct Contest<'a> {
    contenders: [Contender; 2],
    rules: &'a Rules,
    rounds: Rounds,
    recordings: [Vec<Profile>; 2],
}

impl<'a> Contest<'a> {
    pub fn new(contenders: [Contender; 2], rules: &'a Rules) -> Self {
        Self { contenders, rules, rounds: Rounds::default(), recordings: Default::default() }
    }

    /// Gives the comparison of the rounds that were finished. `progress` is told of those after each.
    pub fn run(mut self, interrupts: &mut Interrupts, progress: &dyn Fn(&Rounds)) -> Result<(Profile, Ending), Halt> {
        let started = Instant::now();
        for _ in 0..self.rules.warm_ups {
            for contender in &mut self.contenders {
                contender.measure(interrupts)?;
            }
        }
        let mut settling = Settling::new(self.rules);
        let mut longest_round = Duration::ZERO;
        let ending = loop {
            let round_started = Instant::now();
            match self.add_round(settling.wants_recording(&self.rounds), interrupts) {
                Err(Halt::Signal(signal)) if !self.rounds.usages.is_empty() => break Ending::Signal(signal),
                other => other?,
            }
            progress(&self.rounds);
            if settling.is_settled(&self.rounds, || self.comparison())? {
                break Ending::Settled;
            }
            if self.rounds.usages.len() == MOST_RUNS {
                break Ending::MostRounds;
            }
            longest_round = longest_round.max(round_started.elapsed());
            if !self.has_time_until(started.elapsed() + longest_round) {
                break Ending::TimeUp;
            }
        };
        self.rounds.has_met_limit = matches!(ending, Ending::TimeUp | Ending::MostRounds);
        Ok((self.comparison()?, ending))
    }

    fn has_time_until(&self, end: Duration) -> bool {
        match self.rules.most_time {
            Some(most) => end <= most,
            None => end <= USUAL_TIME || self.rounds.usages.len() < LEAST_ROUNDS,
        }
    }

    /// A round that is cut short leaves nothing behind.
    fn add_round(&mut self, is_recorded: bool, interrupts: &mut Interrupts) -> Result<(), Halt> {
        let mut round = [Usage::default(); 2];
        for side in random_order() {
            round[side] = self.contenders[side].measure(interrupts)?;
        }
        let mut recorded = Vec::new();
        if is_recorded {
            for side in random_order() {
                recorded.push((side, self.contenders[side].record(interrupts)?));
            }
        }
        if self.rounds.usages.is_empty() {
            self.announce_changes();
            for (_, profile) in &recorded {
                self.check_metric(profile)?;
            }
        }
        self.rounds.usages.push(round);
        for (side, profile) in recorded {
            self.recordings[side].push(profile);
        }
        Ok(())
    }

    fn check_metric(&self, profile: &Profile) -> Result<(), Failure> {
        let names = Vec::from_iter(profile.metrics().iter().map(|metric| metric.name.as_str()));
        match self.rules.metric.as_deref() {
            Some(name) if !names.contains(&name) => Err(Failure::other(format!(
                "there is no metric named {name}. The recordings have: {}. --off-cpu and --memory add more.",
                names.join(", ")
            ))),
            _ => Ok(()),
        }
    }

    fn announce_changes(&self) {
        let all = self.contenders.iter().flat_map(|contender| &contender.announcements);
        for announcement in std::collections::BTreeSet::from_iter(all) {
            console::note(&format!("in the recorded runs, {announcement}; --no-runtime-setup turns that off."));
        }
    }

    fn comparison(&self) -> Result<Profile, Failure> {
        let sides = [0, 1].map(|side| (self.contenders[side].name.clone(), self.recordings[side].clone()));
        let mut profile = edit::pair(sides, self.rules.metric.as_deref())
            .map_err(|error| Failure::other(format!("the runs cannot be compared: {error}")))?;
        profile.meta.set_rounds(&self.rounds);
        Ok(profile)
    }
}

fn random_order() -> [usize; 2] {
    if fastrand::bool() { [0, 1] } else { [1, 0] }
}
