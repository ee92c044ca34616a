//! `--mine` and `--not-mine`, when recording and when reading.

use emberline_tests::{Report, Sandbox};

/// A program whose time is in a function of `generated/`, called from one of `vendor/`.
fn project() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.shell(
        "mkdir generated vendor
        echo 'void table(void) { for (volatile long turn = 0; turn < 300000000; turn++); }' > generated/table.c
        echo 'void table(void); void helper(void) { table(); }' > vendor/helper.c
        echo 'void helper(void); int main(void) { helper(); }' > main.c
        gcc -g main.c generated/table.c vendor/helper.c -o app",
    );
    sandbox
}

const CLAIMS: &str = "--not-mine ./generated --mine vendor";
const BY_DEFAULT: [&str; 3] = ["mine", "dependency", "mine"];
const AS_CLAIMED: [&str; 3] = ["mine", "mine", "dependency"];

fn column<'a>(report: &'a Report, key: &str) -> [&'a str; 3] {
    ["main", "helper", "table"].map(|function| report.row(function)[key].as_str().unwrap())
}

#[test]
fn a_recording_keeps_its_patterns_and_only_their_source() {
    let sandbox = project();
    let report = sandbox.record(&format!("{CLAIMS} --sources mine -- ./app"));
    assert_eq!(column(&report, "kind"), AS_CLAIMED);
    assert_eq!(column(&report, "source").map(|source| source != "missing"), [true, true, false]);
    assert!(sandbox.report("--my-code profile.ember").percent("helper", "self") > 90.0);
    assert_eq!(column(&sandbox.report("--mine table profile.ember"), "kind"), ["mine"; 3]);

    let pattern = format!("not-mine={}", sandbox.path("generated").display());
    assert!(sandbox.run("inspect profile.ember").succeeds().stdout.contains(&pattern));
    sandbox.run("redact profile.ember -o redacted.ember").succeeds();
    assert!(!sandbox.unpacked("redacted.ember").contains("generated"));
    assert_eq!(column(&sandbox.report("redacted.ember"), "kind"), AS_CLAIMED);
}

#[test]
fn every_command_that_writes_a_bundle_takes_patterns_and_keeps_them() {
    let sandbox = project();
    assert_eq!(column(&sandbox.record("-- ./app"), "kind"), BY_DEFAULT);
    for command in [
        "import profile.ember",
        "merge profile.ember profile.ember",
        "diff profile.ember profile.ember",
        "redact profile.ember",
        "enrich profile.ember",
        "export profile.ember --format ember",
        "export profile.ember --format ember --focus main",
    ] {
        sandbox.run(&format!("{command} {CLAIMS} -o copy.ember")).succeeds();
        assert_eq!(column(&sandbox.report("copy.ember"), "kind"), AS_CLAIMED, "{command}");
    }
    let kinds = |options: &str| column(&sandbox.report(&format!("{options} profile.ember")), "kind").map(String::from);
    assert_eq!(kinds("--mine helper --not-mine *.c"), ["dependency"; 3]);
    assert_eq!(kinds("--not-mine *.c --mine helper"), ["dependency", "mine", "dependency"]);
    assert!(sandbox.run("report profile.ember --mine vend").succeeds().stderr.contains("--mine vend matches no"));
}

#[test]
fn two_instances_of_a_template_are_two_rows_that_look_different() {
    let sandbox = Sandbox::default();
    sandbox.write("stacks.folded", "main;lib::Vec<int>::push(int) 600\nmain;lib::Vec<char>::push(char) 400\n");
    let table = sandbox.run("report stacks.folded").succeeds().stdout;
    assert!(table.contains(" Vec<int>::push ") && table.contains(" Vec<char>::push "), "{table}");
}
