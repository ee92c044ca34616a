//! What it takes to read any interpreter from outside its process. Nothing here knows a language.

mod exports;
mod identity;
mod pages;
mod placing;

pub use exports::{Exports, PerBinary};
pub use identity::{Identities, Identity};
pub use pages::Pages;
pub use placing::depth_holding;
