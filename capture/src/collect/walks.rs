//! From a stack as a back end gives it, to locations.

use super::journal::Journal;
use crate::model::{AWAIT_BIT, BinaryId, Ending, Frame, Location, Script, Site, UserStack};
use crate::unwind::{AddressSpace, CopiedStack, Walked, Walker};

/// The locations of a stack, innermost first.
pub struct Walk {
    pub chain: Vec<Location>,
    pub ending: Ending,
    /// Whether the stack went on beyond the part that was copied.
    pub has_overrun: bool,
}

pub struct Walks {
    walker: Walker,
    /// Reused from one walk to the next.
    walked: Vec<Walked>,
}

impl Walks {
    pub fn new(follows_frame_pointers: bool) -> Self {
        Self { walker: Walker::new(follows_frame_pointers), walked: Vec::new() }
    }

    /// The journal gets the frames of any script.
    pub fn walk(&mut self, space: &mut AddressSpace, stack: &UserStack, journal: &mut Journal) -> Walk {
        match stack {
            UserStack::Copied(snapshot) => {
                let mut copy = CopiedStack::new(snapshot);
                self.walked.clear();
                let ending = self.walker.walk(space, snapshot.registers, &mut copy, None, &mut self.walked);
                let chain = self.walked.iter().map(|frame| frame.location).collect();
                Walk { chain, ending, has_overrun: copy.has_run_out && ending != Ending::Whole }
            }
            UserStack::Walked { addresses, ending } => {
                let mut chain = Vec::new();
                let stayed_in_code = space.locate_chain(addresses, &mut chain);
                Walk { chain, ending: if stayed_in_code { *ending } else { Ending::Unproven }, has_overrun: false }
            }
            UserStack::Read(read) => {
                let interpreter = read.interpreter.and_then(|address| space.locate(address).binary());
                let chain = locate_all(space, &read.frames, interpreter, journal);
                Walk { chain, ending: read.ending, has_overrun: false }
            }
        }
    }
}

pub fn locate_all(
    space: &AddressSpace,
    frames: &[Frame],
    interpreter: Option<BinaryId>,
    journal: &mut Journal,
) -> Vec<Location> {
    let mut chain = Vec::with_capacity(frames.len());
    for frame in frames {
        match *frame {
            Frame::Await { in_binary, entry } => {
                let binary = space.locate(in_binary).binary();
                chain.push(binary.map_or(Location::Unmapped, |binary| Location::File(binary, AWAIT_BIT | entry)));
            }
            Frame::Generated { address, method } if space.interpreter.contains(&address) => {
                chain.push(Location::Interpreted(space.id, method));
            }
            Frame::Generated { address, .. } | Frame::Native(address) => chain.push(space.locate(address)),
            Frame::Script(ref site) => {
                let site = Site::clone(site);
                let script = Script { site, space: space.id, interpreter, is_inlined: false, in_text: None };
                chain.push(journal.script(script));
            }
            Frame::Managed(ref places) => {
                for (depth, place) in (1..).zip(places.iter()) {
                    let script = Script {
                        site: place.site.clone(),
                        space: space.id,
                        interpreter: None,
                        is_inlined: depth < places.len(),
                        in_text: place.in_text.as_ref().map(|(text, offsets)| (journal.text(text), *offsets)),
                    };
                    chain.push(journal.script(script));
                }
            }
        }
    }
    chain
}
