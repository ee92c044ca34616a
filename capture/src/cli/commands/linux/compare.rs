use super::overwriting;
use super::recorder::fail;
use super::sampling::Sampling;
use crate::cli::commands::presenting::Presenting;
use crate::cli::terminal::{self, progress};
use crate::model::{Failure, Subject};
use crate::os::child;
use crate::os::signals::Interrupts;
use crate::record::Plan;
use crate::record::compare::{Checkouts, Contender, Contest, Ending, Halt, Rules, stopwatch};
use crate::sources::{self, Finder};
use anyhow::Result;
use emberline_shared::analysis::Filter;
use emberline_shared::analysis::comparison::MOST_RUNS;
use emberline_shared::profile::{Meta, Profile, Rounds};
use emberline_shared::quality;
use emberline_shared::query::Session;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Run two commands in turn until it is clear which is faster, and show the line that explains it
#[derive(clap::Args)]
#[command(
    override_usage = "emberline compare [OPTIONS] 'OLD COMMAND' 'NEW COMMAND'\n       \
                      emberline compare [OPTIONS] --git REV [--build CMD] -- COMMAND…",
    after_help = "Examples:\n  emberline compare --max-time 5 './app' './app --its-own-flags'\n  \
                  emberline compare --git main --build 'make app' --fail-above 5 --max-time 5 -- ./app"
)]
pub struct Compare {
    /// The old command and the new, each as one line of shell; with --git, one command and its arguments
    #[arg(required = true, value_name = "COMMAND")]
    commands: Vec<OsString>,
    /// Compare this commit with your tree as it is now, each in a temporary worktree
    #[arg(long, value_name = "REV")]
    git: Option<String>,
    /// With --git: a line of shell that builds a side
    #[arg(long, value_name = "CMD", requires = "git")]
    build: Option<String>,
    /// Start no round that would end after this long [default: 60, or five rounds]
    #[arg(long, value_name = "SECONDS", value_parser = quality::parse_duration, allow_hyphen_values = true)]
    max_time: Option<Duration>,
    /// Runs of each side that do not count
    #[arg(long, value_name = "N", default_value_t = 1)]
    warmup: u32,
    /// The metric of the recordings to compare [default: cpu]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    #[command(flatten)]
    presenting: Presenting,
    #[command(flatten)]
    sampling: Sampling,
    #[command(flatten)]
    sources: sources::Options,
}

impl Compare {
    /// Gives the exit status.
    pub fn run(self) -> Result<u8> {
        let commands = match self.commands() {
            Ok(commands) => commands,
            Err(misuse) => {
                terminal::error(&misuse);
                return Ok(2);
            }
        };
        let output = self.presenting.prepare_output()?;
        let (profile, ending) = match self.contest(commands) {
            Ok(result) => result,
            Err(halt) => return Ok(self.explain(halt)),
        };
        match ending {
            Ending::Settled => {}
            Ending::TimeUp => terminal::note("the time is up; --max-time allows more."),
            Ending::MostRounds => terminal::note(&format!("stopped at the limit of {MOST_RUNS} rounds.")),
            Ending::Signal(_) => terminal::note("interrupted; these are the rounds so far."),
        }
        let status = self.presenting.present(Session::new(profile, None), Filter::default(), output)?;
        Ok(if let Ending::Signal(signal) = ending { 128 + signal as u8 } else { status })
    }

    /// Before and after.
    fn commands(&self) -> Result<[Vec<OsString>; 2], String> {
        let commands = match (&self.git, &self.commands[..]) {
            (None, [old, new]) => split_alike([old, new])?,
            (None, _) => {
                return Err("give two commands, each in quotes: emberline compare './old input' './new input'".into());
            }
            (Some(_), [line]) => split_alike([line, line])?,
            (Some(_), [first, ..]) if first.as_encoded_bytes().contains(&b' ') && !Path::new(first).exists() => {
                return Err(
                    "with --git, give one command for both sides: emberline compare --git main -- ./app input".into()
                );
            }
            (Some(_), words) => [words.into(), words.into()],
        };
        if let Some(output) = &self.presenting.output {
            for command in &commands {
                overwriting::check("-o", output, &Subject::Command, command)?;
            }
        }
        Ok(commands)
    }

    fn names(&self) -> [String; 2] {
        let words = Vec::from_iter(self.commands.iter().map(|word| word.to_string_lossy().into_owned()));
        match &self.git {
            Some(revision) => {
                let line = Meta { command: words, ..Meta::default() }.command_line();
                [format!("{line} at {revision}"), format!("{line} in your tree")]
            }
            None => [words[0].clone(), words[1].clone()],
        }
    }

    fn contest(&self, commands: [Vec<OsString>; 2]) -> Result<(Profile, Ending), Halt> {
        let describe = |error: anyhow::Error| Failure::other(format!("{error:#}"));
        let settings = self.sampling.settings(self.sampling.frequency_hz(quality::DEFAULT_FREQUENCY_HZ))?;
        let mut interrupts = Interrupts::catch().map_err(|error| describe(error.into()))?;
        let checkouts = self.git.as_deref().map(Checkouts::of).transpose().map_err(describe)?;
        if let Some(checkouts) = &checkouts {
            checkouts.check_paths(&commands[0]).map_err(describe)?;
        }
        let mut places = checkouts.iter().flat_map(Checkouts::sides);
        let mut contender = |name: String, command: Vec<OsString>| {
            let plan = Plan { command, settings: settings.clone(), ..Plan::default() };
            Contender::new(name, plan, places.next(), Finder::new(&self.sources).map_err(describe)?)
        };
        let [old_name, new_name] = self.names();
        let [old_command, new_command] = commands;
        let contenders = [contender(old_name, old_command)?, contender(new_name, new_command)?];
        if let Some((checkouts, line)) = checkouts.as_ref().zip(self.build.as_ref()) {
            checkouts.build(line, &mut interrupts)?;
        }

        let rules = Rules {
            warm_ups: self.warmup,
            most_time: self.max_time,
            metric: self.metric.clone(),
            threshold_percent: self.presenting.fail_above,
        };
        let line = progress::Line::new();
        line.show_rounds(&Rounds::default());
        Contest::new(contenders, &rules).run(&mut interrupts, &|rounds| line.show_rounds(rounds))
    }

    /// Gives the exit status.
    fn explain(&self, halt: Halt) -> u8 {
        match halt {
            Halt::Broken(failure) => fail(&failure),
            Halt::Signal(signal) => {
                terminal::error("interrupted before a round was finished.");
                128 + signal as u8
            }
            Halt::Failed { what, status, errors } => {
                for line in errors.lines() {
                    let _ =
                        writeln!(std::io::stderr(), "{}", emberline_shared::text::printable(&line.replace('\t', " ")));
                }
                terminal::error(&format!("{what} ended with status {status}, so nothing is compared."));
                if self.git.is_some() && !errors.is_empty() {
                    terminal::note(
                        "a worktree lacks the files that git ignores, and the old one those that are new. Make them in \
                         --build, or name such inputs by absolute paths.",
                    );
                }
                status
            }
        }
    }
}

/// A shell would add its own start to each run. So there is none, unless a line needs one: then both sides have it.
fn split_alike(lines: [&OsString; 2]) -> Result<[Vec<OsString>; 2], String> {
    if lines.iter().any(|line| line.as_encoded_bytes().trim_ascii().is_empty()) {
        return Err("a command is empty.".into());
    }
    Ok(match lines.map(plain_words) {
        [Some(old), Some(new)] => [old, new],
        _ => lines.map(|line| vec!["sh".into(), "-c".into(), line.clone()]),
    })
}

/// `None` if a shell would do more with the line than split it and run a program.
fn plain_words(line: &OsString) -> Option<Vec<OsString>> {
    let line = line.to_str()?;
    let words = shlex::split(line)?;
    let program = words.first()?;
    let has_syntax = line.contains(|c| "|&;<>()$`*?[{~#!\n".contains(c)) || program.contains('=');
    if has_syntax || child::find_program(program.as_ref()).is_none() {
        return None;
    }
    Some(words.into_iter().map(OsString::from).collect())
}

/// Measure one run for `compare`
#[derive(clap::Args)]
pub struct Stopwatch {
    result: PathBuf,
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

impl Stopwatch {
    /// Gives the exit status.
    pub fn run(self) -> u8 {
        stopwatch::run(&self.command, &self.result).unwrap_or_else(|failure| fail(&failure))
    }
}
