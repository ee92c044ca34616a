//! Records the calls of chosen functions, by stopping a thread as it enters or leaves one. It runs on the tracer's thread.

mod budget;
mod goroutines;
mod thread;
mod watcher;

pub use watcher::{Thread, Watcher};
