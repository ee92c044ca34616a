use emberline_tests::*;
use serde_json::Value;

#[test]
fn a_cut_or_damaged_bundle_gets_a_clear_error() {
    let sandbox = Sandbox::default();
    let mut bundle = std::fs::read(root().join("www/demo.ember")).unwrap();
    sandbox.write("cut.ember", &bundle[..bundle.len() / 2]);
    sandbox.run("report cut.ember").fails(1, "cut short");
    bundle[200] ^= 0xff;
    sandbox.write("damaged.ember", bundle);
    sandbox.run("report damaged.ember").fails(1, "damaged");
    sandbox.run("report absent.ember").fails(1, "cannot read absent.ember");
    sandbox.run("report emberline").fails(1, "emberline record -- PROGRAM");
    sandbox.shell("truncate -s 3G huge.ember");
    sandbox.run("report huge.ember").fails(1, "limit of 2 GB");
}

#[test]
fn the_reader_in_the_specification_agrees_with_the_command() {
    let sandbox = Sandbox::default();
    let specification = std::fs::read_to_string(root().join("docs/bundle.md")).unwrap();
    sandbox.write("reader.py", specification.split("```python\n").nth(1).unwrap().split("```").next().unwrap());
    std::fs::copy(root().join("www/demo.ember"), sandbox.path("demo.ember")).unwrap();
    let (printed, report) =
        (sandbox.shell("python3 reader.py demo.ember").stdout, sandbox.report("demo.ember --metric samples"));
    let top = &report.rows()[0];
    assert_eq!(printed.lines().next().unwrap(), format!("{} {}", top["self"], top["function"].as_str().unwrap()));
}

#[test]
fn report_takes_the_pages_filters() {
    let sandbox = Sandbox::default();
    sandbox.write("s", "main;a;a;b 6\nmain;c;b 3\nmain;sum<u8> 1\nmain;sum<i8> 2\n");
    let rows = |options: &str| {
        let row = |row: &Value| format!("{} {}/{}", row["function"].as_str().unwrap(), row["self"], row["total"]);
        sandbox.report(&format!("s {options}")).rows().iter().map(row).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(rows("--focus a"), "b 6/6, a 0/6");
    assert_eq!(rows("--drop b --merge-generics"), "sum 3/3, main 0/3");
    assert_eq!(rows("--focus c --merge b"), "c 3/3");
    assert_eq!(rows("--view http://127.0.0.1/#t=focus-named.c"), "b 3/3, c 0/3");
    sandbox.run("report s --focus su").fails(1, "Names that hold it: sum");
    sandbox.run("report s --metric cpu").fails(1, "This file has: weight");
    sandbox.run("report s --from 1").fails(1, "no times");
    let limited = sandbox.run("report s --json --percent-limit 25").succeeds().stdout;
    assert!(limited.contains("\"c\"") && !limited.contains("sum<"));
    let piped = Run::of(sandbox.command("report - --json").stdin(std::fs::File::open(sandbox.path("s")).unwrap()));
    assert_has(&piped.succeeds().stdout, "\"total\": 12,");
}

#[test]
fn names_stay_text_in_a_terminal() {
    let sandbox = Sandbox::default();
    sandbox.write("s", "main;evil\x1b]0\x07\x1b[2J (a\x1b[5m.py:3) 6\n");
    for arguments in ["report s", "report s --by file", "annotate s main", "annotate s evil"] {
        let run = Run::of(sandbox.command(arguments).env("CLICOLOR_FORCE", "1"));
        assert!(
            ["\x1b]", "\x07", "\x1b[2J", "\x1b[5m"]
                .iter()
                .all(|code| !(run.stdout.clone() + &run.stderr).contains(code)),
            "{arguments}"
        );
    }
}
