//! What the end-to-end tests and the benchmarks share: a scratch folder with the built command in it,
//! and a real browser. A missing tool makes a test fail. What cannot be installed, such as the corpus, is told of
//! through [`not_run`].

mod browser;
mod coverage;
mod lines;
mod peer;
mod sandbox;
mod site;
mod stand_in;
mod terminal;
pub mod written;

pub use browser::{Browser, keys};
pub use coverage::Coverage;
pub use lines::LineFunctions;
pub use peer::Peer;
pub use sandbox::{Report, Run, Running, Sandbox, built, is_root, root};
pub use site::{Health, Site, http};
pub use stand_in::stand_in;
pub use terminal::Terminal;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Names a file in which `tests/run` gathers what was not run, to say it again at its end.
const NOT_RUN_LIST: &str = "EMBERLINE_NOT_RUN_LIST";

/// Says that the caller leaves a check out, and why. Rust's harness can only report such a test as passed.
#[track_caller]
pub fn not_run(reason: &str) {
    let line = format!("NOT RUN: {}: {reason}\n", std::panic::Location::caller());
    // The harness hides what a passing test prints with `eprintln!`, but not what it writes to the stream itself.
    std::io::stderr().write_all(format!("\n{line}").as_bytes()).unwrap();
    if let Some(path) = std::env::var_os(NOT_RUN_LIST) {
        let mut list = std::fs::File::options().create(true).append(true).open(path).unwrap();
        list.write_all(line.as_bytes()).unwrap();
    }
}

/// Other projects' public profiles, which are kept beside the checkout, each with what is expected of it. If they are
/// absent, this says that the caller is not run.
#[track_caller]
pub fn corpus_files() -> Option<Vec<(PathBuf, serde_json::Value)>> {
    let corpus = root().join("../shared/corpus");
    if !corpus.exists() {
        not_run(&format!("this test needs the corpus of public profiles, and there is none at {}", corpus.display()));
        return None;
    }
    let mut files = Vec::new();
    for folder in ["public", "reports", "public-2", "reports-2"].map(|name| corpus.join(name)) {
        let listing = std::fs::read(folder.join("expected.json")).unwrap();
        let listing: Vec<serde_json::Value> = serde_json::from_slice(&listing).unwrap();
        assert!(!listing.is_empty(), "{} lists no file", folder.display());
        files.extend(listing.into_iter().map(|expected| (folder.join(expected["file"].as_str().unwrap()), expected)));
    }
    Some(files)
}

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
