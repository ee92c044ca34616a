//! What is needed to read a function's calls: where it is, and where its arguments are as it is entered.

mod find;
mod layout;
mod types;

pub use find::{Absence, Traced, find, find_in_command};
pub use types::Machine;

use emberline_shared::profile::{Signature, Value};
use serde::{Deserialize, Serialize};

/// The CPU has four debug registers, and one is needed to see returns.
pub const MOST_FUNCTIONS: usize = 3;

/// Functions and calls are numbered as they come.
#[derive(Serialize, Deserialize)]
pub enum Event {
    Function(Signature),
    Entered {
        function: u32,
        arguments: Vec<Value>,
    },
    Returned {
        call: u32,
        value: Value,
        duration_ns: u64,
    },
    /// All the time that tracing has cost so far.
    Added(u64),
    Caveat(String, String),
}
