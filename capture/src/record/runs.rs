//! Records a plan once or several times over, into one bundle.

use super::ending::Stop;
use super::plan::Plan;
use super::saving;
use super::session::{Progress, Session};
use crate::backend::perf::refusal;
use crate::collect::Spool;
use crate::model::{Failure, Subject};
use crate::os::input::Input;
use crate::os::signals::Interrupts;
use crate::os::{Output, console};
use crate::sources::{Finder, Keep, thinning};
use emberline_shared::analysis::comparison;
use emberline_shared::profile::{Caveat, CaveatKind, Profile};

pub struct Recorded {
    /// As it was saved.
    pub profile: Profile,
    /// The command's, from its last run.
    pub status: u8,
    /// Set if SIGKILL ended that run.
    pub killed: Option<Caveat>,
}

/// A run that does not end well is the last.
pub fn to_bundle(
    plan: &Plan,
    wanted_runs: usize,
    output: &Output,
    finder: &mut Finder,
    progress: &dyn Fn(Progress),
) -> Result<Recorded, Failure> {
    let mut interrupts = Interrupts::catch().map_err(|error| refusal::of_open(&error))?;
    let input = Input::now();
    if wanted_runs > 1 && matches!(input, Input::Stream) {
        console::warning(
            "standard input is a pipe, so --repeat cannot give each run the same input: what one reads, the next \
             lacks. Redirect it from a file, or from /dev/null.",
        );
    }
    let mut runs = Runs { input, output, wanted: wanted_runs, profiles: Vec::new(), saved: None };
    let last = loop {
        match runs.record_another(plan, finder, &mut interrupts, progress) {
            Ok(run) if run.is_last => break run,
            Ok(mut run) => run.spool.remove(),
            Err(failure) => {
                runs.keep_what_there_is();
                return Err(failure);
            }
        }
    };
    runs.finish(last)
}

struct Run {
    spool: Spool,
    status: u8,
    killed: Option<Caveat>,
    is_last: bool,
}

struct Runs<'a> {
    input: Input,
    output: &'a Output,
    wanted: usize,
    /// Empty if only one run is wanted, whose profile is saved as it is.
    profiles: Vec<Profile>,
    /// What the output holds, if that is all the runs so far.
    saved: Option<Profile>,
}

impl Runs<'_> {
    fn record_another(
        &mut self,
        plan: &Plan,
        finder: &mut Finder,
        interrupts: &mut Interrupts,
        progress: &dyn Fn(Progress),
    ) -> Result<Run, Failure> {
        if !self.profiles.is_empty() {
            let rewound = self.input.rewind();
            rewound
                .map_err(|error| Failure::other(format!("cannot rewind standard input for the next run: {error}")))?;
        }
        // Repeated runs are timed, and of a whole machine the reading would be sampled too.
        let is_single = self.wanted == 1 && matches!(plan.subject, Subject::Command | Subject::Processes(_));
        let ahead = if is_single { finder.read_ahead() } else { None };
        let mut session = Session::open(plan)?;
        session.ahead = ahead;
        // Beside a pipe or a device there is no place for a spool, which then stays in memory.
        let spool = self.output.file().and_then(|bundle| Spool::create(bundle).ok()).unwrap_or_default();
        let mut outcome = session.run(spool, interrupts, progress)?;
        outcome.ask_command_to_end();

        progress(Progress::Assembling);
        let mut profile = super::profile_of(&mut outcome.collected, finder)?;
        outcome.describe_end(&mut profile.meta);
        if finder.keeps() == Keep::Auto && self.wanted == 1 {
            thinning::leave_out_cold_files(&mut profile);
        }
        let killed = profile.meta.caveats.iter().find(|caveat| caveat.is(CaveatKind::Killed)).cloned();
        // The bundle comes first, since a command can be slow to end and the user may not wait.
        let added = self.add(profile, &mut outcome.collected.spool);
        progress(Progress::Done);

        let status = outcome.see_command_out(interrupts);
        outcome.collected.runtimes.tidy();
        if self.profiles.len() <= 1 {
            for announcement in outcome.collected.runtimes.announcements() {
                console::note(&format!("{announcement}; --no-runtime-setup turns that off."));
            }
        }
        added?;
        let has_ended_well = status == 0 && !matches!(outcome.stop, Stop::Signal(_));
        let is_last = self.wanted == 1 || self.profiles.len() == self.wanted || !has_ended_well;
        Ok(Run { spool: outcome.collected.spool, status, killed, is_last })
    }

    /// Several runs are saved whenever their number has doubled. A killed recorder then leaves most of them, and the
    /// work does not grow with their square. A pipe cannot take back what it was given, so it gets only the last.
    fn add(&mut self, profile: Profile, spool: &mut Spool) -> Result<(), Failure> {
        self.saved = None;
        if self.wanted == 1 {
            saving::save(&profile, self.output, spool)?;
            self.saved = Some(profile);
            return Ok(());
        }
        self.profiles.push(profile);
        if self.profiles.len().is_power_of_two() && self.output.file().is_some() {
            self.saved = Some(self.save_all(spool)?);
        }
        Ok(())
    }

    fn save_all(&self, spool: &mut Spool) -> Result<Profile, Failure> {
        let merged = comparison::repeated(self.profiles.clone()).map_err(|error| Failure::other(error.to_string()))?;
        saving::save(&merged, self.output, spool)?;
        Ok(merged)
    }

    /// After a failure, which is the one to report even if this fails too.
    fn keep_what_there_is(&self) {
        if self.saved.is_none() && !self.profiles.is_empty() {
            let _ = self.save_all(&mut Spool::default());
        }
    }

    fn finish(mut self, mut last: Run) -> Result<Recorded, Failure> {
        let profile = match self.saved.take() {
            Some(profile) => profile,
            None => self.save_all(&mut last.spool)?,
        };
        let count = self.profiles.len();
        if self.wanted > 1 && count < self.wanted {
            console::warning(&format!("run {count} of {} did not end well, so it is the last.", self.wanted));
        }
        Ok(Recorded { profile, status: last.status, killed: last.killed })
    }
}
