//! What is needed to read a function's calls: where it is, and where its arguments are as it is entered.

mod find;
mod go;
mod layout;
pub(super) mod types;

pub use find::{Absence, Traced, find, find_in_command};
pub use go::{GoFunction, find_in_go};
pub use types::Machine;

/// The CPU has four debug registers, and one is needed to see returns.
pub const MOST_FUNCTIONS: usize = 3;
