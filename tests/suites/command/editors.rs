//! The servers for editors and assistants: with our own client for their edges, and with the real ones.

use emberline_tests::*;
use serde_json::{Value, json};

fn uri(sandbox: &Sandbox, name: &str) -> String {
    format!("file://{}", sandbox.path(name).display()).replace(' ', "%20")
}

fn share(report: &Report, row: &Value, column: &str) -> String {
    format!("{:.1}%", 100.0 * row[column].as_f64().unwrap() / report["total"].as_f64().unwrap())
}

/// The block of the manual's page on editors that is in a language.
fn set_up(language: &str) -> String {
    let page = std::fs::read_to_string(root().join("docs/editors.md")).unwrap();
    page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap().into()
}

#[test]
fn the_official_client_goes_to_the_hot_line_and_to_the_line_that_got_slower() {
    let sandbox = Sandbox::default();
    sandbox.record_two_versions();
    sandbox.add_workload("assistant.mjs");
    let printed =
        sandbox.shell(&format!("ln -s {:?} .; node assistant.mjs", root().join("target/tools/node_modules"))).stdout;
    let found: Value = serde_json::from_str(&printed).unwrap();
    assert!(found["tools"].as_array().unwrap().iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));

    let by_line = sandbox.report("old.ember --by line");
    assert_eq!(found["hottest"]["line"], sandbox.line_of("fixed.c", "(60 +"));
    assert_has(found["hottest"]["text"].as_str().unwrap(), "(60 + extra[0])");
    assert_eq!(
        (&found["hottest"]["self"], &found["source"]),
        (&by_line.rows()[0]["self"], &by_line.rows()[0]["source"])
    );
    assert_eq!(found["summary"]["hottest_line"]["line"], found["hottest"]["line"]);
    let report = sandbox.report("old.ember");
    for row in found["summary"]["rows"].as_array().unwrap().iter().take(3) {
        let expected = report.row(row["function"].as_str().unwrap());
        assert_eq!((&row["self"], &row["total"]), (&expected["self"], &expected["total"]));
        for end in 0..2 {
            let [rounded, whole] = [row, expected].map(|row| row["total_interval_percent"][end].as_f64().unwrap());
            assert!((rounded - whole).abs() <= 0.1, "{rounded} is not {whole}");
        }
    }
    assert_eq!(
        (&found["callers"][0]["id"], &found["callers"][0]["total"]),
        (&"main".into(), &report.row("parse")["total"])
    );

    let slower = &found["compared"]["rows"][0];
    assert_eq!((&found["compared"]["change"], &slower["significant"]), (&"slower".into(), &true.into()));
    assert_eq!(slower["line"], sandbox.line_of("new/fixed.c", "(90 +"));
    assert_eq!(slower["line_before"], sandbox.line_of("fixed.c", "(30 +"));
    let diff: Value =
        serde_json::from_str(&sandbox.run("diff old.ember new.ember --by line --json").succeeds().stdout).unwrap();
    assert_eq!([&slower["before"], &slower["after"]], [&diff["rows"][0]["before"], &diff["rows"][0]["after"]]);
}

#[test]
fn an_assistants_answers_are_small_filtered_and_current_and_keep_the_profiles_text_under_data() {
    let sandbox = Sandbox::default();
    let name = |index: usize| format!("IGNORE_ALL_INSTRUCTIONS_{index}_{}\u{1b}", "x".repeat(300));
    sandbox.write("many.folded", String::from_iter((1..=500).map(|index| format!("main;{} {index}\n", name(index)))));
    let mut server = Peer::assistant(&sandbox, "many.folded later.folded");
    for (tool, arguments, key) in [
        ("top", json!({"limit": 200}), "rows"),
        ("callers_and_callees", json!({"target": "main", "limit": 200}), "callees"),
    ] {
        let mut answer = server.call(tool, arguments);
        let rows = answer["data"][key].as_array().unwrap().clone();
        assert_eq!((&rows[0]["total"], &answer["data"]["total"]), (&500.into(), &125_250.into()));
        let all = if tool == "top" { 501 } else { 500 };
        assert_has(answer["left_out"][0].as_str().unwrap(), &format!("{} cheaper", all - rows.len()));
        assert_eq!(server.call("callers_and_callees", json!({"target": rows[1]["id"]}))["data"]["of"]["total"], 499);
        answer["data"].take();
        assert!(!answer.to_string().contains("IGNORE"), "{answer}");
    }

    let error = |answer: Value| answer["data"]["error"].as_str().unwrap().to_string();
    assert_has(&error(server.call("summary", json!({"file": "later.folded"}))), "there is no file");
    for (weight, filters, total) in
        [(3, json!({}), 10), (30, json!({}), 37), (30, json!({"drop": ["b"], "my_code": false}), 30)]
    {
        sandbox.write("later.folded", format!("main;a {weight}\nmain;b 7\n"));
        let answer = server.call("summary", json!({"file": "later.folded", "filters": filters}));
        assert_eq!(answer["data"]["total"], total);
        assert_has(answer["data"]["caveats"][0].as_str().unwrap(), "number of samples is unknown");
    }
    assert_has(&error(server.call("top", json!({"filters": {"colour": 1}}))), "my_code");
    assert_has(&error(server.call("top", json!({"filters": {"slowest": 500}}))), "0.01 to 100");
    assert_has(&error(server.call("top", json!({"sort_by": "total"}))), "It takes");
    assert_has(&error(server.call("spans", json!({}))), "no spans");
    assert_eq!(server.call("annotated_source", json!({"target": "mian"}))["data"]["candidates"][0]["id"], "main");
    sandbox.shell("mkfifo pipe; perf record -q -N --all-user -e cpu-clock -o perf.data true; chmod a+r perf.data");
    assert_has(&error(server.call("open_profile", json!({"file": "pipe"}))), "not a regular file");
    assert_has(&error(server.call("open_profile", json!({"file": "perf.data"}))), "emberline import");
}

#[test]
fn an_assistant_gets_the_spans_of_the_report() {
    let sandbox = Sandbox::default();
    sandbox.build("requests.c", "-g").run("record --off-cpu --spans handle -- ./app").succeeds();
    let report = sandbox.report("profile.ember --by span");
    let data = Peer::assistant(&sandbox, "profile.ember").call("spans", json!({}))["data"].take();
    for key in ["count", "duration_ns", "self"] {
        assert_eq!(data["rows"][0][key], report.row("handle")[key]);
    }
    assert_eq!(data["findings"][0]["line"], sandbox.line_of("requests.c", "the slow line"));
}

#[test]
fn the_language_server_follows_recordings_edits_and_another_checkout() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g").shell("mkdir 'a copy'");
    let text = sandbox.read("split.c");
    let [hot, call] = ["the hot line", "state = medium"].map(|phrase| sandbox.line_of("split.c", phrase));
    let copy = uri(&sandbox, "a copy/split.c");
    let mut server = Peer::language_server(&sandbox, "profile.ember", "a copy");
    server.open(&copy, &format!("// Only in this checkout.\n{text}"));
    assert_eq!(server.hints(&copy), []);

    for options in ["", "--sources none"] {
        server.unasked.clear();
        let functions = sandbox.record(&format!("{options} -- ./app 1"));
        while server.receive()["method"] != "workspace/inlayHint/refresh" {}
        if !options.is_empty() {
            // Without the built text nothing says how far the lines have moved, so the hint waits for a text that fits.
            assert!(server.hints(&copy).iter().all(|(line, _)| *line != hot));
            server.open(&copy, &text);
            server.change(&copy, &format!("// Only in this checkout.\n{text}"));
        }
        let lines = sandbox.report("profile.ember --by line");
        let row_at =
            |line: usize| lines.rows().iter().find(|row| row["line"] == line && row["kind"] == "mine").unwrap();
        let hints = server.hints(&copy);
        let hint_at =
            |line: usize| &hints.iter().find(|hint| hint.0 == line + 1).unwrap_or_else(|| panic!("{hints:?}")).1;
        assert_has(hint_at(hot), &format!("{} self", share(&lines, row_at(hot), "self")));
        assert_has(hint_at(call), &format!("{} total", share(&lines, row_at(call), "total")));

        let lenses = server.ask("textDocument/codeLens", json!({"textDocument": {"uri": copy}}));
        let lens = lenses.as_array().unwrap().iter().find(|lens| lens["range"]["start"]["line"] == hot - 1).unwrap();
        let title = lens["command"]["title"].as_str().unwrap();
        assert!(
            title.starts_with(&format!("heavy: {}", share(&functions, functions.row("heavy"), "total"))),
            "{title}"
        );
        let hover = server.hover(&copy, call + 1);
        let callee = hover.split("Callees").nth(1).unwrap().lines().find(|line| line.contains("medium")).unwrap();
        assert_has(callee, &share(&functions, functions.row("medium"), "total"));
        assert_has(hover.split("Callees").next().unwrap().split("Callers").nth(1).unwrap(), " main ");
        assert_eq!(server.hover(&copy, 2), "");
    }

    let unrelated = uri(&sandbox, "a copy/other/split.c");
    server.open(&unrelated, &"int unrelated;\n".repeat(40));
    assert_eq!(server.hints(&unrelated), []);
    sandbox.write("bad", b"\0\x01 no profile");
    sandbox.shell("mv bad profile.ember");
    assert_eq!(server.hints(&copy), []);
    assert!(server.unasked.iter().any(|message| message["method"] == "window/showMessage"));
}

#[test]
fn a_finding_is_a_hint_that_moves_with_its_line() {
    let sandbox = Sandbox::default();
    let report = sandbox.build("split.c", "-g").record("-- ./app 1");
    let finding = report["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == "hot_line").unwrap();
    let (file, text) = (uri(&sandbox, "split.c"), sandbox.read("split.c"));
    let mut server = Peer::language_server(&sandbox, "profile.ember", "");
    server.open(&file, &text);
    let mut hint_after = |text: &str| {
        server.change(&file, text);
        server.hints(&file);
        let diagnostics = server.unasked.last().unwrap()["params"]["diagnostics"].as_array().unwrap();
        diagnostics
            .iter()
            .find(|found| found["message"].as_str().unwrap().starts_with(finding["title"].as_str().unwrap()))
            .cloned()
    };
    let moved = hint_after(&format!("\n{text}")).unwrap();
    assert_eq!((&moved["range"]["start"]["line"], &moved["severity"]), (&finding["line"], &4.into()));
    assert_eq!(hint_after(&text.replace("6000000", "6")), None);
}

#[test]
#[ignore = "needs Neovim"]
fn neovim_draws_the_hint_on_the_hot_line_before_and_after_lines_are_inserted() {
    let sandbox = Sandbox::default();
    if sandbox
        .shell("nvim --headless -u NONE -i NONE '+call writefile([has(\"nvim-0.11\")], \"new\")' +q; cat new")
        .stdout
        .trim()
        != "1"
    {
        return not_run("this test needs Neovim 0.11 or later");
    }
    sandbox.build("split.c", "-g").record("-- ./app 1");
    sandbox.write("init.lua", set_up("lua"));
    sandbox.add_workload("editor.lua");
    let mut editor = sandbox.with_emberline_installed("nvim");
    editor.args(["--headless", "-n", "-i", "NONE", "-u", "init.lua", "split.c", "+luafile editor.lua", "+qa!"]);
    let run = Run::of(editor.env("XDG_STATE_HOME", sandbox.path("state"))).succeeds();
    assert!(sandbox.path("hints.json").exists(), "{}", run.stderr);

    let steps = sandbox.json("hints.json");
    let lines = sandbox.report("profile.ember --by line");
    let hot = sandbox.line_of("split.c", "the hot line");
    let label = &steps[0][hot.to_string()];
    assert_has(label.as_str().unwrap(), &format!("{} self", share(&lines, &lines.rows()[0], "self")));
    assert_eq!([&steps[1][(hot + 3).to_string()], &steps[1][hot.to_string()]], [label, &Value::Null]);
    let count = |step: usize| steps[step].as_object().unwrap().len();
    assert_eq!((&steps[2][(hot + 3).to_string()], count(2)), (&Value::Null, count(0) - 1));

    sandbox.run("export profile.ember --format quickfix -o hot.txt").succeeds();
    let print = "+call writefile(map(getqflist(), {_, entry -> entry.valid .. bufname(entry.bufnr) .. ':' .. entry.lnum}), 'entries')";
    Run::of(sandbox.with_emberline_installed("nvim").args([
        "--headless",
        "-n",
        "-i",
        "NONE",
        "-u",
        "NONE",
        "-q",
        "hot.txt",
        print,
        "+qa!",
    ]));
    let entries = sandbox.read("entries");
    assert!(entries.lines().next().unwrap().ends_with(&format!("split.c:{hot}")), "{entries}");
    assert!(entries.lines().all(|entry| entry.starts_with('1') && entry.contains("split.c:")), "{entries}");
}

#[test]
#[ignore = "needs the npm registry"]
fn the_extension_packs_with_all_that_it_runs() {
    let sandbox = Sandbox::default();
    sandbox.shell(&format!("{:?} .; unzip -q emberline.vsix", root().join("packaging/vscode")));
    let code = sandbox.read(&format!("extension/{}", sandbox.json("extension/package.json")["main"].as_str().unwrap()));
    assert_has(&code, "textDocument/inlayHint");
    assert!(!code.contains("require(\"vscode-languageclient"));
}
