//! Runs the steps of a recording, for `record`, `cargo`, `compare`, `watch` and `doctor`.
//!
//! A sample goes one way, and so do these modules:
//!
//! 1. `backends` chooses and opens the back ends that a [`Plan`] needs, and starts the command.
//! 2. `gathering` is the thread that takes their events, in rounds.
//! 3. `collecting` is the thread that sorts those and feeds the collector, which writes the spool.
//! 4. `session` runs both threads, and watches the command and the clock until it is time to stop.
//! 5. `ending` deals with the command afterwards.
//! 6. `runs` assembles the spool into a profile and saves it, once for each run of the command.

mod backends;
pub mod cargo;
mod collecting;
pub mod compare;
mod ending;
mod gathering;
pub mod perf_data;
mod plan;
mod runs;
mod saving;
mod session;

pub use backends::Ring;
pub use collecting::Windows;
pub use ending::Stop;
pub use plan::Plan;
pub use runs::{Recorded, to_bundle};
pub use session::{Progress, Session};

use crate::assemble::{self, Recording};
use crate::collect::Collected;
use crate::model::Failure;
use crate::sources::Finder;
use emberline_shared::profile::Profile;

/// Reads the spool back, and gives its addresses names and source.
pub fn profile_of(collected: &mut Collected, finder: &mut Finder) -> Result<Profile, Failure> {
    let recording = Recording::read(&mut collected.spool, std::mem::take(&mut collected.binaries))
        .map_err(|error| Failure::other(format!("cannot read the spool back: {error}")))?;
    Ok(assemble::profile(recording, &collected.runtimes, finder))
}
