//! What the end-to-end tests and the benchmarks share: a scratch folder with the built command in it,
//! and a real browser. Whatever is missing makes a test fail; none is skipped.

mod browser;
mod sandbox;
mod site;

pub use browser::{Browser, keys};
pub use sandbox::{Report, Run, Running, Sandbox, built, is_root, root};
pub use site::{Site, http};

use std::time::{Duration, Instant};

/// Waits for something to come true. The limit is for a broken product, and measures nothing.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Some(value) => return value,
            None => assert!(started.elapsed() < Duration::from_secs(25), "never came true: {what}"),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_has(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
}
