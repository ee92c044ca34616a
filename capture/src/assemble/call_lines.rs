//! Gives a caller its line by what it calls, where its address alone leaves several lines open.

use crate::binaries::dotnet::PossibleCall;
use crate::model::Location;
use emberline_shared::profile::{Frame, FrameId, Line, ProfileBuilder};
use foldhash::HashMap;

#[derive(Default)]
pub struct CallLines {
    /// By a location and its frame, since other code may have been there at another time.
    open: HashMap<(Location, FrameId), Vec<PossibleCall>>,
}

impl CallLines {
    pub fn add(&mut self, location: Location, frame: FrameId, calls: Vec<PossibleCall>) {
        if !calls.is_empty() {
            self.open.insert((location, frame), calls);
        }
    }

    /// `frames` are the caller's at `location`, then its callee's. The first gets a line if only one calls that function.
    pub fn settle(&self, builder: &mut ProfileBuilder, location: Location, frames: &mut [FrameId]) {
        let [caller, callee, ..] = frames else { return };
        let callee_name = builder.profile.function_name(builder.profile.frames[*callee].function);
        if let Some(line) = self.only_line(location, *caller, |call| call.may_reach(callee_name)) {
            *caller = on_line(builder, *caller, line);
        }
    }

    /// The same for the innermost frame of an allocation, which has no callee.
    pub fn settle_allocation(&self, builder: &mut ProfileBuilder, location: Location, frame: &mut FrameId) {
        if let Some(line) = self.only_line(location, *frame, PossibleCall::allocates) {
            *frame = on_line(builder, *frame, line);
        }
    }

    fn only_line(&self, location: Location, frame: FrameId, fits: impl Fn(&PossibleCall) -> bool) -> Option<Line> {
        let mut lines = self.open.get(&(location, frame))?.iter().filter(|call| fits(call)).map(|call| call.line);
        let line = lines.next()??;
        lines.all(|other| other == Some(line)).then_some(line)
    }
}

fn on_line(builder: &mut ProfileBuilder, frame: FrameId, line: Line) -> FrameId {
    let frame = builder.profile.frames[frame];
    let file = builder.profile.functions[frame.function].file;
    builder.frame(Frame { file, line: Some(line), ..frame })
}
