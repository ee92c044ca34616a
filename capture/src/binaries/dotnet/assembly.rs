//! One assembly with its PDB: from a method's row and an IL offset to a name and a line.

use super::calls::{self, PossibleCall};
use super::il_map::InIl;
use super::metadata::Metadata;
use super::metadata::fields::{METHOD_ADDRESS, METHOD_NAME};
use super::methods;
use super::pdb_search::{self, Pdb};
use super::portable_executable::PortableExecutable;
use super::precompiled::{Found, Precompiled};
use super::spelling::Name;
use crate::model::Site;
use crate::os::access::Root;
use emberline_shared::profile::Line;
use emberline_shared::source::pdb::{Document, SequencePoint};
use std::ops::Range;
use std::path::Path;

const IMPORT_STUB: &str = "stub <import>";

/// Where in the source some machine code is.
#[derive(Clone)]
pub struct Located {
    pub site: Site,
    /// If the code may be that of several lines, the calls that they make.
    pub calls: Vec<PossibleCall>,
}

impl From<Site> for Located {
    fn from(site: Site) -> Self {
        Self { site, calls: Vec::new() }
    }
}

pub struct Assembly {
    image: PortableExecutable,
    metadata: Metadata,
    /// They tell one build from another.
    pub pdb_guids: Vec<[u8; 16]>,
    pdb: Option<Pdb>,
    precompiled: Option<Precompiled>,
}

impl Assembly {
    pub fn read(root: Option<&Root>, path: &Path) -> Option<Self> {
        let image = PortableExecutable::parse(pdb_search::read(root, path)?)?;
        let pdb = pdb_search::find(root, path, &image);
        Self::new(image, pdb)
    }

    pub(super) fn new(image: PortableExecutable, pdb: Option<Pdb>) -> Option<Self> {
        Some(Self {
            metadata: Metadata::parse(image.metadata()?)?,
            pdb_guids: image.pdb_guids(),
            pdb,
            precompiled: Precompiled::parse(&image),
            image,
        })
    }

    pub fn documents(&self) -> &[Document] {
        self.pdb.as_ref().map_or(&[], |pdb| &pdb.main.documents)
    }

    pub fn has_method(&self, row: u32, name: &str) -> bool {
        self.metadata.text(METHOD_NAME, row).is_some_and(|found| found == name)
    }

    /// The rows of all overloads.
    pub fn methods_named(&self, classes: &[Name], method: &str) -> Vec<u32> {
        methods::find(&self.metadata, classes, method)
    }

    /// Whether its PDB is of no use for its precompiled code.
    pub fn has_unreadable_lines(&self) -> bool {
        self.pdb.is_some() && self.precompiled.as_ref().is_some_and(Precompiled::is_newer_than_known)
    }

    pub fn locate_precompiled(&self, address: u64) -> Option<Located> {
        match self.precompiled.as_ref()?.find(&self.image, address)? {
            Found::Method { row, in_il } => self.locate(row, in_il),
            Found::Stub => Some(Site::named(IMPORT_STUB).into()),
        }
    }

    pub fn locate(&self, method: u32, in_il: Option<InIl>) -> Option<Located> {
        let Some(pdb) = &self.pdb else { return Some(Site::named(methods::name(&self.metadata, method)?).into()) };
        // An async method or an iterator is compiled to two: one that starts a state machine, and that machine's step.
        let machines = &pdb.details.state_machines;
        let machine = machines.iter().find(|machine| machine.kickoff == method || machine.move_next == method);
        let name = methods::name(&self.metadata, machine.map_or(method, |machine| machine.kickoff))?;
        let Some(first) = points_of(pdb, machine.map_or(method, |machine| machine.move_next)).first() else {
            return Some(Site::named(name).into());
        };
        let lost_calls = match &in_il {
            Some(InIl::Between { after, previous, .. }) => self.calls_lost_before(pdb, method, after.start, *previous),
            _ => Vec::new(),
        };
        let running = match &in_il {
            Some(InIl::Span { span, .. }) => self.only_point_in(pdb, method, span),
            Some(InIl::Between { before, after, .. }) if lost_calls.is_empty() => {
                let line_before = self.only_point_in(pdb, method, before).map(|point| point.line);
                self.only_point_in(pdb, method, after).filter(|point| Some(point.line) == line_before)
            }
            _ => None,
        };
        // A constructor runs the initialisers of fields, which may be in another file of a partial class.
        let document = running.unwrap_or(first).document;
        let site = Site {
            name,
            path: pdb.main.documents[document].path.clone(),
            definition: if document == first.document { Line::new(first.line) } else { None },
            line: running.and_then(|point| Line::new(point.line)),
        };
        let Some(InIl::Span { span, previous }) = in_il else { return Some(Located { site, calls: lost_calls }) };
        // A statement whose value is used only by the next one can be moved into that one's code.
        let is_left_out = |point: &&SequencePoint| Some(point.il_offset) > previous && point.il_offset < span.start;
        let calls = match points_of(pdb, method).iter().find(is_left_out) {
            Some(left_out) => self.calls_in(pdb, method, &(left_out.il_offset..span.end), document),
            None if running.is_none() => self.calls_in(pdb, method, &span, document),
            None => Vec::new(),
        };
        Some(Located { site, calls })
    }

    /// The compiler leaves some statements out of its map, and their code then seems to be that of the one before. Those
    /// that call nothing have mostly been optimised away, but one that calls may be what is running.
    fn only_point_in<'a>(&self, pdb: &'a Pdb, method: u32, span: &Range<u32>) -> Option<&'a SequencePoint> {
        let calls_nothing = |il: Range<u32>| self.il(method, &il).is_some_and(|il| calls::find(il).next().is_none());
        let mut inside = points_of(pdb, method).iter().filter(|point| span.contains(&point.il_offset));
        // F# often loads a call's arguments before the call's statement begins.
        let point = point_at(pdb, method, span.start)
            .or_else(|| inside.next().filter(|first| calls_nothing(span.start..first.il_offset)))?;
        match inside.find(|other| other.line != point.line) {
            Some(left_out) if !calls_nothing(left_out.il_offset..span.end) => None,
            _ => Some(point),
        }
    }

    /// Those of the statement before an IL offset, if the map leaves it out. Its code may then be mapped to nothing.
    fn calls_lost_before(&self, pdb: &Pdb, method: u32, il_offset: u32, previous: Option<u32>) -> Vec<PossibleCall> {
        match points_of(pdb, method).iter().rfind(|point| point.il_offset < il_offset) {
            Some(point) if Some(point.il_offset) > previous => {
                self.calls_in(pdb, method, &(point.il_offset..il_offset), point.document)
            }
            _ => Vec::new(),
        }
    }

    /// Only those in `document` have a line.
    fn calls_in(&self, pdb: &Pdb, method: u32, span: &Range<u32>, document: usize) -> Vec<PossibleCall> {
        let mut possible = Vec::new();
        for call in calls::find(self.il(method, span).unwrap_or_default()) {
            if let Some(callee) = call.callee(&self.metadata) {
                let point = point_at(pdb, method, span.start + call.offset).filter(|point| point.document == document);
                possible.push(PossibleCall { callee, line: point.and_then(|point| Line::new(point.line)) });
            }
        }
        possible
    }

    fn il(&self, method: u32, span: &Range<u32>) -> Option<&[u8]> {
        let body = self.image.method_body(self.metadata.number(METHOD_ADDRESS, method)?)?;
        body.get(span.start as usize..body.len().min(span.end as usize))
    }
}

fn points_of(pdb: &Pdb, method: u32) -> &[SequencePoint] {
    let points = &pdb.main.sequence_points;
    &points
        [points.partition_point(|point| point.method < method)..points.partition_point(|point| point.method <= method)]
}

/// `None` in code that the compiler hides, such as the end of a `using`: the statement before it is not what runs.
fn point_at(pdb: &Pdb, method: u32, il_offset: u32) -> Option<&SequencePoint> {
    let point = points_of(pdb, method).iter().rfind(|point| point.il_offset <= il_offset)?;
    let hidden = &pdb.details.hidden;
    let count = hidden.partition_point(|place| (place.method, place.il_offset) <= (method, il_offset));
    let is_hidden =
        hidden[..count].last().is_some_and(|place| place.method == method && place.il_offset > point.il_offset);
    (!is_hidden).then_some(point)
}
