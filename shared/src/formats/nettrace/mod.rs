//! .NET's `.nettrace`, as `dotnet-trace` and the runtime write it. The recorder reads its live streams with the same code.

mod events;
mod fields;
pub(super) mod file;

pub use events::{Event, Feed, Provider, events, is_known, text};
pub use fields::{AllocationTick, MethodLoad, ModuleLoad};
