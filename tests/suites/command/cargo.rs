//! `cargo emberline`, as the user who runs the tests, whose Cargo it needs.

use emberline_tests::*;

const LIBRARY: &str = "#[inline(never)]
pub fn stir() -> u64 {
    (0..150_000_000).fold(3u64, |state, turn| std::hint::black_box(state.wrapping_mul(state) ^ turn)) // as built
}

#[test]
fn inner() {
    stir();
}
";

fn cargo(sandbox: &Sandbox, arguments: &str) -> Run {
    let mut cargo = sandbox.with_emberline_installed("cargo");
    Run::of(cargo.args(arguments.split_whitespace()).current_dir(sandbox.path("my project")))
}

fn project() -> Sandbox {
    let sandbox = Sandbox::default();
    let program = |work: &str| format!("fn main() {{ app::stir(); {work} }}");
    let manifest = "[package]\nname = 'app'\nversion = '1.0.0'\nedition = '2021'\n[features]\nloud = []\n\
                    [[bench]]\nname = 'race'\nharness = false\n";
    let files = [
        ("Cargo.toml", "[workspace]\nmembers = ['app']\nresolver = '2'\n[profile.release]\nstrip = true\n".into()),
        ("app/Cargo.toml", manifest.into()),
        ("app/src/lib.rs", LIBRARY.into()),
        ("app/src/main.rs", program("print!(\"{:?} {}\", std::env::args().nth(1), cfg!(feature = \"loud\")); std::process::exit(7)")),
        ("app/examples/show.rs", program("assert!(!cfg!(debug_assertions))")),
        ("app/benches/race.rs", program("assert!(std::env::args().any(|word| word == \"--bench\"))")),
        ("app/tests/outer.rs", "#[test] fn outer() { app::stir(); std::fs::read(\"src/lib.rs\").unwrap(); std::env::var(\"CARGO_MANIFEST_DIR\").unwrap(); }".into()),
    ];
    sandbox.shell(&format!(
        "cp {:?} .; mkdir -p 'my project/app'; cd 'my project/app'; mkdir src examples benches tests",
        built("cargo-emberline")
    ));
    files.iter().for_each(|(name, text)| drop(sandbox.write(&format!("my project/{name}"), text)));
    sandbox
}

#[test]
fn it_records_each_kind_of_target_with_verified_source_and_leaves_other_builds_fresh() {
    let sandbox = project();
    cargo(&sandbox, "build --release").succeeds();
    let manifest = sandbox.read("my project/Cargo.toml");
    assert_eq!(cargo(&sandbox, "emberline --features loud -- --own").fails(7, "Wrote").stdout, "Some(\"--own\") true");
    for selection in ["--example show", "-p app --test outer", "--bench race", "--lib -F 2000 -- inner"] {
        cargo(&sandbox, &format!("emberline -o ../profile.ember {selection}")).succeeds();
        let report = sandbox.report("profile.ember --my-code --by line");
        let top = &report.rows()[0];
        assert!(top["function"].as_str().unwrap().starts_with("app::stir"), "{selection}: {top}");
        assert_eq!((&top["line"], &top["source"]), (&3.into(), &"verified".into()), "{selection}");
        sandbox.shell("rm profile.ember");
    }
    assert_eq!(sandbox.read("my project/Cargo.toml"), manifest);
    assert!(!cargo(&sandbox, "build --release").succeeds().stderr.contains("Compiling"));
}

#[test]
fn an_edit_that_cargo_overlooks_is_not_shown_as_what_was_built() {
    let sandbox = project();
    cargo(&sandbox, "emberline --example show").succeeds();
    sandbox.shell("cd 'my project/app/src'; sed -i 's/as built/edited/' lib.rs; touch -d 2001-01-01 lib.rs");
    assert!(!cargo(&sandbox, "emberline --example show -o ../profile.ember").succeeds().stderr.contains("Compiling"));
    assert_eq!(sandbox.report("profile.ember").row("app::stir")["source"], "stale");
}

#[test]
fn it_says_why_there_is_nothing_to_record() {
    let sandbox = project();
    cargo(&sandbox, "emberline --example absent").fails(125, "no example target named");
    sandbox.shell("cd 'my project/app/src'; mkdir bin; cp main.rs bin/other.rs");
    cargo(&sandbox, "emberline").fails(125, "several programs (app, other)");
    sandbox.shell("cd 'my project/app'; sed -i \"2i default-run = 'other'\" Cargo.toml");
    cargo(&sandbox, "emberline").fails(7, "emberline/other");
}
