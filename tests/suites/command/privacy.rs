//! Nothing enters a bundle by accident, and what is in it can be listed and removed.

use emberline_tests::*;

const SECRET: &str = "open-sesame";

/// Builds `app` so that its debug info gives `path` as its source, and records it.
fn record_claiming(sandbox: &Sandbox, path: &str, recorder: &str) -> String {
    let workload = std::fs::read_to_string(root().join("tests/workloads/split.c")).unwrap();
    sandbox.write("claims.c", format!("#line 1 {path:?}\n{workload}"));
    sandbox.shell(&format!("gcc -O2 -g claims.c -o app; rm claims.c; {recorder}"));
    if recorder.is_empty() {
        sandbox.record("-- ./app 0.1");
    }
    sandbox.run("annotate profile.ember heavy").succeeds().stdout
}

/// A file that would pass for the workload's source.
fn lookalike(extra: &str) -> String {
    format!("{}\n// {SECRET}\n{extra}", std::fs::read_to_string(root().join("tests/workloads/split.c")).unwrap())
}

#[test]
fn debug_info_that_names_something_else_gets_nothing_embedded() {
    let sandbox = Sandbox::default();
    sandbox.shell("mkdir .ssh; mkfifo pipe.c; ln -s .env link.c; ln -s /dev/zero device.c");
    for name in ["honest.c", ".env", ".ssh/id.c", "id_rsa"] {
        sandbox.write(name, lookalike(""));
    }
    sandbox.write("key.c", lookalike(concat!("-----BEGIN OPENSSH PRIVATE", " KEY-----\nAAAA\n")));
    sandbox.write("huge.c", lookalike(&"\n".repeat(17_000_000)));
    record_claiming(&sandbox, "honest.c", "");
    assert!(sandbox.unpacked("profile.ember").contains(SECRET));
    for (path, reason) in [
        (".env", "secrets"),
        (".ssh/id.c", "secrets"),
        ("link.c", "secrets"),
        ("id_rsa", "not named as a source file"),
        ("/dev/zero", "not named as a source file"),
        ("key.c", "private key"),
        ("huge.c", "over 16 MB"),
        ("pipe.c", "not a regular file"),
        ("device.c", "not a regular file"),
    ] {
        assert_has(&record_claiming(&sandbox, path, "").split_whitespace().collect::<Vec<_>>().join(" "), reason);
        assert!(!sandbox.unpacked("profile.ember").contains(SECRET), "{path}");
    }
}

#[test]
#[ignore = "needs root: tests/run --all, as root or with sudo"]
fn root_reads_for_another_user_only_what_that_user_could() {
    let sandbox = Sandbox::default();
    sandbox.write("private.c", lookalike(""));
    let as_root = if is_root() { "" } else { "sudo -n" };
    let recorder = |as_whom: &str| format!("chmod 600 private.c; {as_root} ./emberline record -- {as_whom} ./app 0.3");
    assert_has(
        &record_claiming(&sandbox, "private.c", &recorder("setpriv --reuid=65534 --regid=65534 --clear-groups")),
        "may not be read",
    );
    assert!(!sandbox.unpacked("profile.ember").contains(SECRET));
    record_claiming(&sandbox, "private.c", &recorder(""));
    assert!(sandbox.unpacked("profile.ember").contains(SECRET));
}

#[test]
fn inspect_lists_what_is_disclosed_and_redact_removes_it() {
    let sandbox = Sandbox::default();
    let mut record = sandbox.build("split.c", "-g").command("record -- ./app 0.2 --token=swordfish");
    assert_has(&Run::of(record.env("PASSWORD", SECRET)).succeeds().stderr, "source file");
    assert!(!sandbox.unpacked("profile.ember").contains(SECRET), "neither the environment nor the stack is kept");

    let host = format!("\"{}\"", sandbox.shell("uname -n").stdout.trim());
    let folder = sandbox.path("").display().to_string();
    let parts = [
        ("--source", "the hot line"),
        ("--paths", folder.trim_end_matches('/')),
        ("--arguments", "swordfish"),
        ("--host", &host),
    ];
    let listed = sandbox.run("inspect profile.ember").succeeds().stdout;
    for phrase in
        ["--token=swordfish", host.trim_matches('"'), &format!("{folder}split.c ("), &format!("{folder}app (build ID")]
    {
        assert_has(&listed, phrase);
    }
    let figures = |file| sandbox.report(file).percent("heavy", "self");
    for option in parts.map(|(option, _)| option).into_iter().chain([""]) {
        sandbox.run(&format!("redact profile.ember {option} -o less.ember")).succeeds();
        let left = sandbox.unpacked("less.ember");
        for (remover, trace) in parts {
            assert_eq!(left.contains(trace), !["", remover].contains(&option), "{trace} after redact {option}");
        }
        assert_eq!(figures("less.ember"), figures("profile.ember"));
    }

    assert_has(&sandbox.run("record --sources none -- ./app 0.1").succeeds().stderr, "0 source files");
    assert!(!["the hot line", "imul", "madd"].iter().any(|trace| sandbox.unpacked("profile.ember").contains(trace)));
}

#[test]
fn paths_in_names_and_regular_expressions_are_listed_and_removed() {
    let sandbox = Sandbox::default();
    sandbox.write("stacks", "main;JS:*heavy /home/u/My Documents/a.js:2:15 60\nmain;RegExp:^swordfish$ 40\n");
    let listed = sandbox.run("inspect stacks").succeeds().stdout;
    assert_has(&listed, "(emberline redact --paths)\n  JS:*heavy /home/u/My Documents/a.js:2:15\n");
    assert_has(&listed, "(emberline redact --source)\n  RegExp:^swordfish$\n");

    let json: serde_json::Value = serde_json::from_str(&sandbox.run("inspect stacks --json").stdout).unwrap();
    assert_eq!(json[10]["title"], "Also");
    assert_eq!(json[10]["further"][0]["items"][0], "RegExp:^swordfish$");

    sandbox.run("redact stacks -o less.ember").succeeds();
    let left = sandbox.unpacked("less.ember");
    assert!(!["home", "My", "Documents", "swordfish"].iter().any(|trace| left.contains(trace)), "{left}");
    let report = sandbox.report("less.ember");
    assert_eq!(report.percent("JS:*heavy a.js:2:15", "self"), 60.0);
    assert_eq!(report.percent("RegExp: [redacted]", "self"), 40.0);
}

#[test]
fn inspect_lists_the_title_and_the_view_of_a_page() {
    let sandbox = Sandbox::default();
    sandbox.write("acme", "main;work 5\n");
    sandbox.run("export acme --format html --view #search=/home/u/secret -o page.html").succeeds();
    assert_has(&sandbox.run("inspect page.html").succeeds().stdout, "  Title: acme\n  Search: /home/u/secret\n");
}
