//! What it takes to read any interpreter from outside its process. Nothing here knows a language.

mod cycles;
mod exports;
mod identity;
mod machine_code;
mod pages;
mod placing;

pub use cycles::CycleGuard;
pub use exports::{Exports, PerBinary};
pub use identity::{Identities, Identity};
pub use machine_code::{Function, callees, first_variable_loaded, variables_loaded};
pub use pages::Pages;
pub use placing::depth_holding;
