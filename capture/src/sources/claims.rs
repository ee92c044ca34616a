//! The options `--mine` and `--not-mine`, which every command that records or reads a profile has.

use crate::os::console;
use clap::{Arg, ArgAction, ArgMatches, Command};
use emberline_shared::analysis::classify;
use emberline_shared::profile::{Claim, Profile};

const MINE: &str = "mine";
const NOT_MINE: &str = "not-mine";
const HEADING: &str = "My code";

/// In the order of the command line, since the last that matches holds. A derived parser would lose that order.
#[derive(Clone, Default)]
pub struct Claims(Vec<Claim>);

impl Claims {
    pub fn all(&self) -> &[Claim] {
        &self.0
    }

    /// Makes them a part of the profile.
    pub fn store_in(&self, profile: &mut Profile) {
        self.warn_of_unmatched(profile);
        profile.meta.add_claims(&self.0);
    }

    pub fn warn_of_unmatched(&self, profile: &Profile) {
        for claim in self.0.iter().filter(|claim| !classify::matches_any(profile, claim.pattern())) {
            let option = if claim.is_mine() { MINE } else { NOT_MINE };
            console::warning(&format!(
                "--{option} {} matches no file, module, package or function here. It must match whole words; * is any text.",
                emberline_shared::text::shell_word(claim.pattern())
            ));
        }
    }
}

/// A profile's paths do not start at the working folder, so a pattern that does is made absolute.
fn parse_pattern(text: &str) -> Result<String, String> {
    if text.is_empty() {
        return Err("give a part of a path or a name, such as src/generated".into());
    }
    let (start, rest) = text.split_at(text.len() - text.trim_start_matches(['.', '/']).len());
    let is_relative = start.starts_with('.') && (rest.is_empty() || start.ends_with('/'));
    if !is_relative {
        return Ok(text.into());
    }
    let folder = std::fs::canonicalize(start).map_err(|error| format!("{start}: {error}"))?;
    Ok(folder.join(rest).to_string_lossy().into())
}

impl clap::Args for Claims {
    fn augment_args(command: Command) -> Command {
        let option = |name: &'static str, help: &'static str| {
            let option = Arg::new(name).long(name).value_name("PATTERN").help(help).help_heading(HEADING);
            option.action(ArgAction::Append).value_parser(parse_pattern)
        };
        command
            .arg(option(MINE, "Count the files, modules, packages and functions that match as yours (repeatable)"))
            .arg(option(NOT_MINE, "Count them as a library's; the last pattern that matches holds (repeatable)"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Claims {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut by_position = std::collections::BTreeMap::new();
        for name in [MINE, NOT_MINE] {
            let positions = matches.indices_of(name).into_iter().flatten();
            for (position, pattern) in positions.zip(matches.get_many::<String>(name).into_iter().flatten()) {
                by_position.insert(position, Claim::new(name == MINE, pattern));
            }
        }
        Ok(Self(by_position.into_values().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
