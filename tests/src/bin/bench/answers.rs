//! How soon the terminal view and the two servers answer on a million samples, once the file is open. Each question is
//! asked of a new process, so that only what the earlier ones in its list have worked out is at hand.

use crate::figures::{compare, rounds, seconds};
use crate::inputs::Input;
use emberline_tests::{Peer, Sandbox, Terminal};
use serde_json::json;

const FUNCTION: &str = "module_0::Part0::function_0";

type Times = Vec<(&'static str, f64)>;

pub fn million_samples(sandbox: &Sandbox) {
    let (input, text) = Input::of(1_000_000).with_source();
    input.write_bundle(sandbox, "big.ember");
    let all = rounds(5, || {
        let report = seconds(|| drop(sandbox.run("report big.ember --json").succeeds()));
        ([assistant(sandbox), editor(sandbox, &text), terminal(sandbox)].concat(), report)
    });
    for (index, (name, _)) in all[0].0.iter().enumerate() {
        let pairs = all.iter().map(|(times, report)| [times[index].1 * 1e3, report * 1e3]);
        compare(&format!("{name}, in ms"), "report --json", pairs);
    }
}

fn assistant(sandbox: &Sandbox) -> Times {
    let mut server = Peer::assistant(sandbox, "");
    server.call("open_profile", json!({"file": "big.ember"}));
    let calls = [
        ("mcp: summary", "summary", json!({})),
        ("mcp: top lines", "top", json!({"by": "line"})),
        ("mcp: top threads", "top", json!({"by": "thread"})),
        ("mcp: callers and callees", "callers_and_callees", json!({"target": FUNCTION})),
        ("mcp: source", "annotated_source", json!({"target": FUNCTION})),
        ("mcp: a whole file", "annotated_source", json!({"target": "file0.js"})),
        ("mcp: a new filter", "top", json!({"filters": {"from": 100, "merge": [FUNCTION]}})),
    ];
    let time =
        |(name, tool, arguments)| (name, seconds(|| assert!(server.call(tool, arguments)["data"]["error"].is_null())));
    calls.into_iter().map(time).collect()
}

fn editor(sandbox: &Sandbox, text: &str) -> Times {
    let uri = "file:///elsewhere/file0.js";
    let mut server = Peer::language_server(sandbox, "big.ember", "");
    server.hints("file:///nothing");
    let open = seconds(|| {
        server.open(uri, text);
        assert!(!server.hints(uri).is_empty());
    });
    let edit = seconds(|| {
        server.change(uri, &format!("// new\n{text}"));
        assert!(!server.hints(uri).is_empty());
    });
    let hover = seconds(|| assert!(server.hover(uri, 2).contains("Callees")));
    vec![("lsp: a file's first hints", open), ("lsp: hints after an edit", edit), ("lsp: hover", hover)]
}

/// The times take in two runs of tmux, at least.
fn terminal(sandbox: &Sandbox) -> Times {
    let terminal = Terminal::open(sandbox, 160, 50);
    terminal.run("emberline view --terminal big.ember");
    terminal.wait_for("q quit");
    let keys = [
        ("terminal: zoom", "Down Enter", "Zoomed"),
        ("terminal: invert", "i", "Inverted"),
        ("terminal: search", "/ 7", "matches"),
        ("terminal: functions", "Enter 4", "[4 Functions]"),
        ("terminal: callers and callees", "w", "Callees ("),
        ("terminal: a transform", "r", "Collapse recursion"),
    ];
    let time = |(name, keys, sign)| {
        let taken = seconds(|| {
            terminal.press(keys);
            terminal.wait_for(sign);
        });
        (name, taken)
    };
    keys.into_iter().map(time).collect()
}
