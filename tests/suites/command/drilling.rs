//! Drilling down in the terminal: by `report` and `annotate`, and in `view --terminal`.

use emberline_tests::*;
use serde_json::Value;

fn json(sandbox: &Sandbox, arguments: &str) -> Value {
    serde_json::from_str(&sandbox.run(arguments).succeeds().stdout).unwrap()
}

fn figures(row: &Value) -> [&Value; 4] {
    [&row["self"], &row["total"], &row["total_samples"], &row["total_interval_percent"]]
}

fn names(report: &Report) -> Vec<&str> {
    report.rows().iter().map(|row| row["function"].as_str().unwrap()).collect()
}

#[test]
fn a_tree_callers_callees_and_lines_have_the_shares_that_the_program_was_written_with() {
    let sandbox = Sandbox::default();
    let flat = sandbox.build("split.c", "-g").record("-- ./app 3");
    let callees = sandbox.report("profile.ember --callees one_round");
    assert_eq!(names(&callees)[..3], ["heavy", "medium", "light"]);
    callees.assert_share("heavy", 60.0, 4.0);
    callees.assert_share("light", 10.0, 4.0);
    assert_eq!(figures(callees.row("heavy")), figures(flat.row("heavy")));
    assert_eq!(callees.row("medium")["call_line"], sandbox.line_of("split.c", "state = medium"));
    assert_eq!(figures(&callees["of"]), figures(flat.row("one_round")));

    let hot_line = sandbox.line_of("split.c", "the hot line");
    let callers = sandbox.report(&format!("profile.ember --callers split.c:{hot_line}"));
    assert_eq!((names(&callers), figures(&callers.rows()[0])), (vec!["one_round"], figures(flat.row("heavy"))));
    let inverted = sandbox.report("profile.ember --tree --invert --depth 3");
    assert_eq!(names(&inverted)[..4], ["heavy", "one_round", "main", "medium"]);
    assert_eq!(inverted.rows()[2]["total"], flat.row("heavy")["self"]);
    let tree = sandbox.report("profile.ember --tree --focus main --limit 4");
    let depths = Vec::from_iter(tree.rows().iter().map(|row| row["depth"].as_u64().unwrap()));
    assert_eq!((names(&tree), depths), (vec!["main", "one_round", "heavy", "medium"], vec![0, 1, 2, 2]));
    assert_eq!(
        names(&sandbox.report("profile.ember --focus one_round --sort total --limit 2")),
        ["one_round", "heavy"]
    );

    let by_line = sandbox.report("profile.ember --by line");
    for subject in ["heavy".into(), "split.c".into(), format!("/some/other/checkout/split.c:{}", hot_line - 1)] {
        let annotated = json(&sandbox, &format!("annotate --json profile.ember {subject}"));
        let file = &annotated["annotations"][0]["files"][0];
        let line = file["lines"].as_array().unwrap().iter().find(|line| line["line"] == hot_line).unwrap();
        assert_eq!((figures(line), &file["source"]), (figures(&by_line.rows()[0]), &by_line.rows()[0]["source"]));
        assert_has(line["text"].as_str().unwrap(), "the hot line");
    }

    let quickfix = sandbox.run("export profile.ember --format quickfix -o -").succeeds().stdout;
    let share = sandbox.report("profile.ember --by line --my-code").rows()[0]["self"].as_f64().unwrap()
        / flat["total"].as_f64().unwrap();
    let start = format!("{}:{hot_line}: {:.1}% (", sandbox.path("split.c").display(), 100.0 * share);
    assert!(quickfix.starts_with(&start), "{quickfix}");
}

const TWO_THREADS: &str = "app 10/10 1.000: 1000 cpu-clock:\n\t1 a::run+0x1 (/app)\n\t2 main+0x1 (/app)\n\n\
                           pool 10/11 1.001: 1000 cpu-clock:\n\t3 b::run+0x1 (/app)\n\n\
                           pool 10/11 1.002: 1000 cpu-clock:\n\t3 b::run+0x1 (/app)\n\n\
                           other 20/20 1.003: 1000 cpu-clock:\n\t4 idle+0x1 (/other)\n";

#[test]
fn rows_can_be_threads_processes_or_the_values_of_a_label() {
    let sandbox = Sandbox::default();
    sandbox.write("perf.txt", TWO_THREADS);
    let threads = sandbox.report("perf.txt --by thread");
    assert_eq!(
        (&threads.rows()[0]["tid"], threads.percent("pool", "self"), threads.rows().len()),
        (&11.into(), 50.0, 3)
    );
    let processes = sandbox.report("perf.txt --by process");
    assert_eq!((&processes.rows()[0]["pid"], &processes.rows()[0]["threads"]), (&10.into(), &2.into()));
    assert_eq!(processes.percent("other", "total"), 25.0);
    sandbox.run("report perf.txt --by label:wait").fails(1, "have no labels");
    sandbox.run("report perf.txt --by nonsense").fails(2, "thread");

    sandbox.shell(&format!("cp {:?} .", root().join("tests/frozen/1/waits.ember")));
    let by_wait = sandbox.report("waits.ember --metric off-cpu --by label:wait");
    assert!(by_wait.rows().len() > 1);
    for row in by_wait.rows() {
        let only =
            sandbox.report(&format!("waits.ember --metric off-cpu --label wait={}", row["value"].as_str().unwrap()));
        assert_eq!(row["total"], only["total"]);
    }
}

#[test]
fn a_name_of_several_functions_or_of_none_lists_the_candidates() {
    let sandbox = Sandbox::default();
    sandbox.write("perf.txt", TWO_THREADS);
    assert_has(
        &sandbox.run("report perf.txt --callers run").fails(1, "means 2 functions").stderr,
        "50.0%  b::run\n   25.0%  a::run",
    );
    assert_has(&sandbox.run("report perf.txt --callees mian").fails(1, "come near").stderr, "25.0%  main");
    sandbox.run("annotate perf.txt zzz").fails(1, "50.0%  b::run");
    assert_has(&sandbox.run("annotate perf.txt run").succeeds().stderr, "2 functions have that name");
}

#[test]
fn output_fits_the_terminal_and_ends_in_a_command_that_runs() {
    let sandbox = Sandbox::default();
    sandbox.shell(&format!("cp {:?} 'a demo.ember'", root().join("www/demo.ember")));
    let wide_names = (0..90).map(|depth| format!("関数{depth}_with_a_long_name\x1b[2J"));
    sandbox.write("deep.folded", format!("{};leaf 500\n-other;x 400\n", Vec::from_iter(wide_names).join(";")));
    for start in [
        "report 'a demo.ember' --my-code --merge-generics",
        "report 'a demo.ember' --tree",
        "report 'a demo.ember' --by line",
        "report 'a demo.ember' --by file",
        "report 'a demo.ember' --by thread",
        "report deep.folded --tree",
        "report deep.folded --tree --invert",
        "report deep.folded --callers x",
    ] {
        for columns in [50, 80, 132] {
            let mut command = format!("emberline {start}");
            for _ in 0..3 {
                let mut shell = sandbox.with_emberline_installed("sh");
                let printed =
                    Run::of(shell.args(["-c", &command]).env("COLUMNS", columns.to_string())).succeeds().stdout;
                assert!(!printed.contains('\x1b'), "{printed}");
                let (body, step) = printed.rsplit_once("\nNext, ").unwrap_or_else(|| panic!("{command}: {printed}"));
                for line in body.lines() {
                    let width = line.chars().count() + line.matches(['関', '数']).count();
                    assert!(width <= columns, "{command}: {line:?} in {columns} columns");
                }
                command = step[step.find("  emberline").unwrap()..].into();
                assert_eq!(command.contains("--my-code"), start.contains("--my-code"), "{command}");
            }
        }
    }
}

/// As the screen has it, such as `60.1%`.
fn share(report: &Report, function: &str, column: &str) -> String {
    format!("{:.1}%", report.percent(function, column))
}

#[test]
fn the_terminal_view_has_the_figures_of_the_report_and_leaves_the_link_to_itself() {
    let sandbox = Sandbox::default();
    let report = sandbox.build("split.c", "-g").record("-- ./app 1");
    let terminal = Terminal::open(&sandbox, 80, 24);
    terminal.run("NO_COLOR=1 emberline view --terminal profile.ember");
    let boxes = terminal.wait_for("[heavy");
    let width = boxes[boxes.find("[heavy").unwrap()..].find(']').unwrap() + 1;
    assert!((width as f64 - 0.8 * report.percent("heavy", "total")).abs() <= 1.0, "{boxes}");
    let styled = terminal.tmux(&["capture-pane", "-p", "-e"]);
    assert!(!styled.contains("38;5") && !styled.contains("48;5"), "{styled}");

    terminal.press("/ m e d i u m Enter");
    assert_has(&terminal.wait_for("Match 1 of 1"), &share(&report, "medium", "total"));
    assert_has(&terminal.wait_for(" · total "), &format!("self {}", share(&report, "medium", "self")));
    terminal.press("Enter");
    terminal.wait_for(&format!(">medium{}]", ".".repeat(72)));
    terminal.press("0 d");
    terminal.wait_for("Drop medium");
    terminal.press("Escape");
    terminal.wait_for("Enter zoom");
    terminal.press("4 Home");
    let without = sandbox.report("profile.ember --drop medium");
    assert!(
        terminal.wait_for(" heavy ").starts_with(&format!("> {}", share(&without, "heavy", "self"))),
        "{}",
        terminal.screen()
    );
    terminal.press("s");
    terminal.wait_for("] [ hot lines");
    let hot = &sandbox.report("profile.ember --drop medium --by line").rows()[0]["self"].clone();
    assert_has(
        &terminal.wait_for("the hot line"),
        &format!("{:.1}%", 100.0 * hot.as_f64().unwrap() / without["total"].as_f64().unwrap()),
    );
    terminal.press("w");
    assert_has(&terminal.wait_for(" one_round "), &share(&without, "heavy", "total"));
    terminal.press("1 i");
    terminal.wait_for("Inverted");

    terminal.press("q");
    terminal.assert_restored();
    let joined = terminal.tmux(&["capture-pane", "-p", "-J"]);
    let link = joined.split('\'').find(|part| part.starts_with('#')).unwrap_or_else(|| panic!("{joined}"));
    assert_eq!(sandbox.report(&format!("profile.ember --view {link}"))["rows"], without["rows"]);
    let url = Running::start(&mut sandbox.command(&format!("view profile.ember --no-open --view {link}")))
        .line_with("http://");
    assert!(url.ends_with(link) && link.contains("invert"), "{url}");
}

#[test]
fn the_terminal_is_given_back_whatever_ends_the_view() {
    let sandbox = Sandbox::default();
    sandbox.write("stacks.folded", "main;work\x1b[?1049l 900\nmain;rest 100\n");
    sandbox.run("view --terminal stacks.folded").fails(1, "needs a terminal");
    let terminal = Terminal::open(&sandbox, 80, 24);
    // dash leaves the terminal's modes as its command left them, where bash would mend them after a signal.
    let start = "sh -c 'sh -c \"echo \\$\\$ > pid; exec emberline view --terminal - < stacks.folded\"; exit'";
    for ending in ["TERM", "HUP", "INT", "key"] {
        terminal.run(start);
        terminal.wait_for(">work");
        assert_eq!(terminal.tmux(&["display-message", "-p", "#{alternate_on}"]).trim(), "1");
        if ending == "key" {
            terminal.press("C-c");
        } else {
            sandbox.shell(&format!("kill -{ending} $(cat pid)"));
        }
        terminal.assert_restored();
    }

    terminal.run("emberline view --terminal stacks.folded");
    terminal.wait_for(">work");
    terminal.press("C-z");
    terminal.assert_restored();
    terminal.run("fg");
    terminal.wait_for(">work");
    for (columns, rows, phrase) in [("20", "5", "Needs 40x10"), ("40", "10", "▏re…>work"), ("200", "60", "? keys")]
    {
        terminal.tmux(&["resize-window", "-x", columns, "-y", rows]);
        terminal.wait_for(phrase);
    }
    // Every key, in every view, with everything dropped on the way.
    let keys = "Down Right Enter End s ] [ A Home b v ! Enter ? NPage w Enter F f C m BSpace g y M o i r l G p n N d Up Left Up d";
    for tab in ["1", "3", "4", "5"] {
        terminal.press(&format!("{tab} {keys}"));
    }
    terminal.press("?");
    terminal.press("q");
    terminal.assert_restored();
    terminal.wait_for("the same view in the page");
}
