//! The requests whose answer is a file. The open profile is only read: [`crate::edit`] makes a new one of it, and
//! [`crate::export`] writes that.

use super::{Query, Session};
use crate::analysis::Filter;
use crate::bundle::{self, UnknownParts};
use crate::edit::{self, Disclosed, Redaction};
use crate::export::{self, ExportFormat, PageHeading};
use crate::formats::{self, archives};
use crate::profile::{FileId, Profile};
use crate::source::supply::Offers;
use crate::text::base_name;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::io::{self, Write};

/// A profile that needs no filter to show what the filter shows. Its metric is the default. One side of a comparison
/// is a plain profile.
pub fn filtered(session: &mut Session, filter: &Filter) -> Profile {
    let mut profile = edit::filter(&session.scope(filter), &filter.samples);
    if profile.meta.sides.is_some() && filter.chosen_side().is_some() {
        edit::leave_comparison(&mut profile);
    }
    profile.meta.caveats.extend(session.unknown_parts().map(UnknownParts::caveat));
    profile.meta.add_claims(&filter.claims());
    profile
}

/// One line for each call path, in alphabetical order, weighted by the filter's metric.
pub fn write_folded(session: &mut Session, filter: &Filter, out: &mut dyn Write) -> io::Result<()> {
    export::write_folded(session.scope(filter), None, out)
}

/// For a format that has no place for them.
pub fn refuse_negative_weights(session: &mut Session, filter: &Filter) -> io::Result<()> {
    let scope = session.scope(filter);
    if !scope.support.is_signed() {
        return Ok(());
    }
    let name = &scope.metric;
    Err(io::Error::other(format!(
        "{name} has values below zero, which only pprof and a bundle can hold. Choose the metric {name}-gained or {name}-lost"
    )))
}

impl ExportFormat {
    pub fn write(self, session: &mut Session, filter: &Filter, out: &mut dyn Write) -> io::Result<()> {
        if !matches!(self, Self::Bundle | Self::Pprof) {
            refuse_negative_weights(session, filter)?;
        }
        match self {
            Self::Folded => {
                let period = export::sample_period(&session.profile, filter);
                export::write_folded(session.scope(filter), period, out)
            }
            Self::Bundle if *filter == Filter::default() => {
                bundle::write_copy(&session.profile, session.unknown_parts(), out).map(drop)
            }
            Self::Bundle if filter.keeps_everything() => {
                let mut profile = Profile::clone(&session.profile);
                profile.meta.add_claims(&filter.claims());
                bundle::write_copy(&profile, session.unknown_parts(), out).map(drop)
            }
            Self::Bundle => bundle::write(&filtered(session, filter), out),
            Self::Pprof => formats::pprof::write(&filtered(session, filter), out),
            Self::Speedscope => formats::speedscope::write(&filtered(session, filter), out),
            Self::Firefox => formats::firefox::write(&filtered(session, filter), out),
        }
    }
}

fn bytes_of(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    write(&mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ExportQuery(pub Filter, pub ExportFormat);

impl Query for ExportQuery {
    type Answer = Result<Vec<u8>, String>;

    fn answer(&self, session: &mut Session) -> Self::Answer {
        let Self(filter, format) = self;
        bytes_of(|out| format.write(session, filter, out))
    }
}

/// The open profile as one page that can be passed on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ShareQuery {
    pub name: String,
    /// The view that it opens at. All samples are in it, whatever that shows.
    pub fragment: String,
    /// It applies to the name and the view too.
    pub left_out: Redaction,
    /// As [`Page::viewer`](formats::html::Page::viewer).
    pub viewer: Vec<Vec<u8>>,
}

impl ShareQuery {
    pub fn write(&self, session: &Session, out: &mut dyn Write) -> io::Result<()> {
        let heading = PageHeading::of_fragment(&self.name, &self.fragment);
        export::write_page(&session.profile, session.unknown_parts(), heading, self.left_out, &self.viewer, out)
    }
}

impl Query for ShareQuery {
    type Answer = Result<Vec<u8>, String>;

    fn answer(&self, session: &mut Session) -> Self::Answer {
        bytes_of(|out| self.write(session, out))
    }
}

/// All that the profile would disclose with these parts left out.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DisclosureQuery(pub Redaction);

impl Query for DisclosureQuery {
    type Answer = Vec<Disclosed>;

    fn answer(&self, session: &mut Session) -> Vec<Disclosed> {
        let Self(left_out) = *self;
        let mut sections = edit::disclosed(&left_out.applied_to(&session.profile));
        if let Some(parts) = session.unknown_parts() {
            let is_whole = left_out == Redaction::default();
            sections.push(Disclosed {
                title: "Parts of a newer format, which this version cannot read".into(),
                removed_by: Some("--source".into()),
                items: if is_whole { parts.names().to_vec() } else { vec![parts.caveat().message] },
            });
        }
        sections
    }
}

/// The base names of the files that lack their source, so that only those of a folder need be read.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct WantedQuery;

impl Query for WantedQuery {
    type Answer = BTreeSet<String>;

    fn answer(&self, session: &mut Session) -> Self::Answer {
        edit::wanted_names(&session.profile)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Completion {
    pub message: String,
    /// The profile with what was added, if anything was.
    pub bundle: Option<Vec<u8>>,
    /// The base names that are still wanted, among them those that a source map has brought.
    pub wanted: BTreeSet<String>,
}

impl Completion {
    /// Holds the bundle of an edited profile, which the page opens in place of the session's.
    fn with_bundle(mut self, edited: &Profile, session: &Session) -> Self {
        let mut bytes = Vec::new();
        match bundle::write_copy(edited, session.unknown_parts(), &mut bytes) {
            Ok(Some(loss)) => self.message = format!("{} {}", self.message, loss.message),
            Ok(None) => {}
            Err(error) => return Self { message: format!("Cannot make the new bundle: {error}."), ..Self::default() },
        }
        self.bundle = Some(bytes);
        self
    }
}

/// Completes the open profile with source that the user hands to the page.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct CompleteQuery {
    /// Paths and bytes. An archive stands for all that is in it.
    pub files: Vec<(String, Vec<u8>)>,
    /// The one file that they are meant for; it then gives them its path.
    pub only: Option<FileId>,
    /// Where they came from, to continue "It is a.c of …".
    pub from: String,
}

impl CompleteQuery {
    fn offer(&self, only_path: Option<&String>, wanted: &BTreeSet<String>, offers: &mut Offers) -> Result<(), String> {
        for (path, bytes) in &self.files {
            let path = only_path.unwrap_or(path);
            if only_path.is_none() && archives::is_archive(bytes) {
                let inside = archives::extract(bytes, &|path| wanted.contains(base_name(path)))
                    .map_err(|error| format!("Cannot read {path} as an archive of source: {error}."))?;
                for (path, bytes) in inside {
                    offers.add(&path, bytes);
                }
            } else if wanted.contains(base_name(path)) {
                offers.add(path, bytes.clone());
            }
        }
        Ok(())
    }
}

impl Query for CompleteQuery {
    type Answer = Completion;

    fn answer(&self, session: &mut Session) -> Completion {
        let only_path = self.only.and_then(|only| session.profile.files.get(only)).map(|file| &file.path);
        let mut profile = Profile::clone(&session.profile);
        let mut gather = |wanted: &BTreeSet<String>, offers: &mut Offers| self.offer(only_path, wanted, offers);
        let completed = edit::complete_from(&mut profile, self.only, &self.from, &mut gather);
        let (added, message) = completed.unwrap_or_else(|message| (0, message));
        let completion = Completion { message, bundle: None, wanted: edit::wanted_names(&profile) };
        if added > 0 { completion.with_bundle(&profile, session) } else { completion }
    }
}

/// Gives one file the text that the user has picked for it, whatever it has now, or takes its text away.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct EditSourceQuestion {
    pub file: FileId,
    /// Its name and its bytes. `None` removes the text.
    pub text: Option<(String, Vec<u8>)>,
}

impl EditSourceQuestion {
    pub(super) fn answer(&self, session: &Session) -> Completion {
        let Some(file) = session.profile.files.get(self.file) else { return Completion::default() };
        let name = base_name(&file.path);
        let profile = Profile::clone(&session.profile);
        let said = |message| Completion { message, ..Completion::default() };
        let Some((chosen, bytes)) = &self.text else {
            return said(format!("Removed the text of {name}."))
                .with_bundle(&edit::remove_source(profile, self.file), session);
        };
        match edit::replace_source(profile, self.file, chosen, bytes) {
            Ok(edited) => {
                let trust = edited.files[self.file].trust.word();
                said(format!("{name} now has the text of {chosen}, and is {trust}.")).with_bundle(&edited, session)
            }
            Err(reason) => said(format!("{chosen} cannot stand for {name}, which {reason}.")),
        }
    }
}

/// The same comparison, the other way round.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SwapQuery;

impl Query for SwapQuery {
    type Answer = Completion;

    fn answer(&self, session: &mut Session) -> Completion {
        let swapped = edit::swap_sides(Profile::clone(&session.profile));
        let completion =
            Completion { message: "Before and after have changed places.".into(), ..Completion::default() };
        completion.with_bundle(&swapped, session)
    }
}
