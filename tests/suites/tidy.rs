//! Holds the rules of ARCHITECTURE.md that a compiler does not.

use emberline_tests::root;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 11] =
    ["text", "profile", "quality", "source", "bundle", "formats", "analysis", "edit", "view", "export", "query"];
const TALK_TO_THE_KERNEL: [&str; 2] = [
    "capture/src/sampler/",
    "capture/src/os/",
];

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
        let used = ["std::fs", "std::env", "std::process", "std::net", "Instant", "SystemTime"]
            .into_iter()
            // The benchmark that `replay` writes has a clock of its own.
            .find(|&name| {
                text.lines().any(|line| line.contains(name) && !line.starts_with("//"))
                    && !(name == "Instant" && path.ends_with("formats/replay.rs"))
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
        let allowed = TALK_TO_THE_KERNEL.iter().any(|start| path.starts_with(start));
        assert!(allowed || !text.contains("allow(unsafe_code)"), "{}", path.display());
    }
}
