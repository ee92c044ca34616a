//! Finds out where and for what threads wait, without privileges: by reading each while it does.

mod class;
mod polling;
mod reader;
mod switches;

pub use polling::Polling;
pub use reader::Reader;
pub use switches::Switches;
