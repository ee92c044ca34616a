//! Bundles that released versions wrote. The files in `tests/frozen` are never changed or removed.

use emberline_tests::*;
use serde_json::Value;

/// A later release may add keys, and reword its sentences.
#[track_caller]
fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match (found, expected) {
        (_, Value::Object(keys)) => {
            keys.iter().for_each(|(key, value)| assert_holds(&found[key], value, &format!("{place}.{key}")))
        }
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => (0..found.len())
            .for_each(|index| assert_holds(&found[index], &expected[index], &format!("{place}[{index}]"))),
        _ => assert_eq!(found, expected, "{place}"),
    }
}

#[test]
fn every_frozen_bundle_opens_whole() {
    let (sandbox, mut count) = (Sandbox::default(), 0);
    let formats = std::fs::read_dir(root().join("tests/frozen")).unwrap().map(|entry| entry.unwrap().path());
    let files = formats.filter(|path| path.is_dir()).flat_map(|folder| std::fs::read_dir(folder).unwrap());
    for bundle in
        files.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "ember"))
    {
        std::fs::copy(&bundle, sandbox.path("old.ember")).unwrap();
        sandbox.run("import old.ember -o again.ember").succeeds();
        let expected: Value = serde_json::from_slice(&std::fs::read(bundle.with_extension("json")).unwrap()).unwrap();
        for (command, answer) in expected.as_object().unwrap() {
            for file in ["old.ember", "again.ember"] {
                let found = serde_json::from_str(&sandbox.run(&format!("{command} {file}")).succeeds().stdout).unwrap();
                assert_holds(&found, answer, &format!("{}, {command} {file}: ", bundle.display()));
            }
        }
        count += 1;
    }
    assert!(count >= 15, "only {count} bundles");
}

#[test]
fn frozen_bundles_keep_their_source() {
    let sandbox = Sandbox::default();
    for (name, function) in [
        ("native", "heavy"),
        ("python", "heavy"),
        ("node", "heavy"),
        ("ruby", "heavy"),
        ("go", "main.heavy"),
        ("java", "sample.Split.heavy"),
        ("dotnet", "Work.Split.Heavy"),
    ] {
        std::fs::copy(root().join(format!("tests/frozen/1/{name}.ember")), sandbox.path("old.ember")).unwrap();
        let annotated = sandbox.run(&format!("annotate old.ember {function}")).succeeds().stdout;
        assert!(annotated.contains("the hot line"), "{name}");
    }
}
