//! Holds the rules of ARCHITECTURE.md that a compiler does not.

use emberline_tests::root;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 11] =
    ["text", "profile", "quality", "source", "bundle", "formats", "analysis", "edit", "view", "export", "query"];
const COMMAND_LAYERS: [&str; 11] =
    ["os", "model", "binaries", "unwind", "backend", "runtimes", "collect", "sources", "assemble", "record", "cli"];
const TALK_TO_THE_KERNEL: &str = "capture/src/os/";

fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let read = |path: PathBuf| match path.is_dir() {
        true => sources(&path),
        false if path.extension().is_some_and(|end| end == "ember") => Vec::new(),
        false => vec![(path.strip_prefix(root()).unwrap().into(), std::fs::read_to_string(&path).unwrap())],
    };
    std::fs::read_dir(folder).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

#[test]
fn a_shared_module_imports_only_from_those_before_it() {
    for (index, layer) in LAYERS.iter().enumerate() {
        for (path, text) in sources(&root().join("shared/src").join(layer)) {
            // A re-export keeps a moved item at the path where it was released.
            let code = Vec::from_iter(text.lines().filter(|line| !line.starts_with("pub use crate::"))).join("\n");
            let names = |later: &&&str| code.contains(&format!("crate::{later}"));
            assert_eq!(LAYERS[index + 1..].iter().find(names), None, "{} reaches forward", path.display());
            assert!(
                !text.contains("crate::{"),
                "{} groups its imports, which hides them from this test",
                path.display()
            );
        }
    }
}

#[test]
fn shared_touches_no_file_clock_or_process() {
    for (path, text) in sources(&root().join("shared/src")) {
        let used = ["std::fs", "std::env", "std::process", "std::net", "Instant::now", "SystemTime"]
            .into_iter()
            // The benchmark that `replay` writes has a clock of its own.
            .find(|&name| {
                text.lines().any(|line| line.contains(name) && !line.starts_with("//"))
                    && !(name == "Instant::now" && path.ends_with("formats/replay.rs"))
            });
        assert_eq!(used, None, "{}", path.display());
    }
}

#[test]
fn unsafe_stays_in_the_modules_that_talk_to_the_kernel() {
    for (path, text) in ["shared/src", "capture/src", "viewer/src", "viewer/worker/src"]
        .iter()
        .flat_map(|folder| sources(&root().join(folder)))
    {
        let allowed = path.starts_with(TALK_TO_THE_KERNEL);
        assert!(allowed || !text.contains("allow(unsafe_code)"), "{}", path.display());
    }
}

/// The lines of a file that are no comment.
fn code_of(text: &str) -> String {
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_layer_of_the_command_imports_only_from_those_before_it() {
    for (path, text) in sources(&root().join("capture/src")) {
        let inside = path.strip_prefix("capture/src").unwrap();
        let top = inside.iter().next().unwrap().to_str().unwrap();
        if ["lib.rs", "main.rs", "bin"].contains(&top) {
            continue;
        }
        let own = COMMAND_LAYERS.iter().position(|layer| *layer == top);
        let own = own.unwrap_or_else(|| panic!("{} is in no layer", path.display()));
        let code = code_of(&text);
        for import in code.split("crate::").skip(1) {
            let module = import.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
            assert!(COMMAND_LAYERS[..=own].contains(&module), "{} reaches forward to {module:?}", path.display());
        }
        // As many `super`s as the file is deep would lead out of its layer unseen.
        let depth = inside.iter().count() - usize::from(inside.ends_with("mod.rs"));
        assert!(!code.contains(&"super::".repeat(depth)), "{} leaves its layer by `super`", path.display());
    }
}

#[test]
fn what_reads_events_knows_no_back_end() {
    for layer in ["unwind", "runtimes", "collect"] {
        for (path, text) in sources(&root().join("capture/src").join(layer)) {
            let code = code_of(&text);
            let used = ["crate::backend", "formats::perf", "perf_event", "os::perf"]
                .into_iter()
                .find(|name| code.contains(name));
            assert_eq!(used, None, "{}", path.display());
        }
    }
}

#[test]
fn the_collector_makes_no_system_call_of_its_own() {
    for (path, text) in sources(&root().join("capture/src/collect")) {
        // The spool is handed a log, which may have a file behind it.
        let code = code_of(&text).replace("crate::os::log", "");
        let banned = ["crate::os", "libc", "std::fs", "std::env", "std::process", "std::thread", "std::time"];
        assert_eq!(banned.into_iter().find(|name| code.contains(name)), None, "{}", path.display());
    }
}
