//! Gives a caller its line by what it calls, where its address alone leaves several lines open.

use crate::binaries::dotnet::PossibleCall;
use crate::model::Location;
use emberline_shared::profile::{Frame, FrameId, ProfileBuilder};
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
        let Some(calls) = self.open.get(&(location, *caller)) else { return };
        let profile = &builder.profile;
        let callee_name = profile.function_name(profile.frames[*callee].function);
        let mut lines = calls.iter().filter(|call| call.may_reach(callee_name)).map(|call| call.line);
        let Some(line @ Some(_)) = lines.next() else { return };
        if lines.all(|other| other == line) {
            let frame = profile.frames[*caller];
            let file = profile.functions[frame.function].file;
            *caller = builder.frame(Frame { file, line, ..frame });
        }
    }
}
