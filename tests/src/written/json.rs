use super::{Node, Stacks, address_of};
use serde_json::{Map, Value, json};

fn pretty(value: &Value) -> Vec<u8> {
    format!("{value:#}\n").into()
}

/// The roots of the tree, as objects that are open at their list of children.
fn nested(stacks: &Stacks, fields: fn(&Node) -> String) -> String {
    let mut text = String::new();
    let mut depth = 0;
    for node in stacks.tree() {
        if depth >= node.path.len() {
            text += &format!("{},\n", "]}".repeat(depth + 1 - node.path.len()));
        }
        text += &format!("{{{}, \"children\": [", fields(&node));
        depth = node.path.len();
    }
    text + &"]}".repeat(depth)
}

/// Its root is the cost centre `MAIN`.
pub fn ghc(stacks: &Stacks) -> Vec<u8> {
    let centre =
        |id: usize, label: String| json!({"id": id, "label": label, "module": "Main", "src_loc": "M.hs:5:1-9"});
    let mut centres = vec![centre(0, "MAIN".into())];
    centres.extend(stacks.functions().map(|function| centre(function + 1, format!("f{function}"))));
    let tree = nested(stacks, |node| format!(r#""id": {}, "ticks": {}"#, node.function() + 1, node.own));
    format!("{{\"cost_centres\": {},\n\"profile\": {{\"id\": 0, \"children\": [{tree}]}}}}\n", json!(centres)).into()
}

pub(super) fn stackprof_value(stacks: &Stacks, is_raw: bool) -> Value {
    let calls = stacks.by_call(true);
    let mut frames = Map::new();
    for (function, (own, total)) in stacks.by_function() {
        let callees = calls.range((function, 0)..(function + 1, 0));
        let edges = Map::from_iter(callees.map(|(&(_, callee), &count)| (callee.to_string(), count.into())));
        let frame = json!({"name": format!("f{function}"), "file": "a.rb", "line": 3, "samples": own,
            "total_samples": total, "edges": edges, "lines": {"4": [total, own / 2], "5": [total, own - own / 2]}});
        frames.insert(function.to_string(), frame);
    }
    let mut dump = json!({"gc_samples": 0, "mode": "cpu", "interval": 1000, "frames": frames});
    if is_raw {
        let mut raw = Vec::new();
        for (path, &count) in &stacks.0 {
            raw.extend([&[path.len()], &path[..], &[count as usize]].concat());
        }
        dump["raw"] = raw.into();
    }
    dump
}

pub fn stackprof(stacks: &Stacks) -> Vec<u8> {
    pretty(&stackprof_value(stacks, true))
}

pub fn stackprof_edges(stacks: &Stacks) -> Vec<u8> {
    pretty(&stackprof_value(stacks, false))
}

fn innermost_first(path: &[usize], frame: impl Fn(usize) -> Value) -> Value {
    path.iter().rev().map(|&function| frame(function)).collect()
}

pub fn dhat(stacks: &Stacks) -> Vec<u8> {
    let mut table = vec!["[root]".to_string()];
    table.extend(stacks.functions().map(|function| format!("{:#x}: f{function} (app.c:7)", address_of(function))));
    let point = |(path, count): (&Vec<usize>, _)| json!({"tb": count, "tbk": 1, "fs": innermost_first(path, |function| (function + 1).into())});
    pretty(
        &json!({"dhatFileVersion": 2, "mode": "heap", "pps": Vec::from_iter(stacks.0.iter().map(point)), "ftbl": table}),
    )
}

pub fn safari(stacks: &Stacks) -> Vec<u8> {
    let frame = |function| json!({"name": format!("f{function}"), "url": "a.js", "line": 3, "column": 1});
    let trace =
        |(time, path): (usize, &Vec<usize>)| json!({"timestamp": time, "stackFrames": innermost_first(path, frame)});
    let traces = Vec::from_iter(stacks.0.keys().enumerate().map(trace));
    let durations = Vec::from_iter(stacks.0.values());
    format!("{}\n", json!({"recording": {"sampleStackTraces": traces, "sampleDurations": durations}})).into()
}

pub fn pyinstrument_session(stacks: &Stacks) -> Vec<u8> {
    let record = |(path, count): (&Vec<usize>, _)| {
        json!([Vec::from_iter(path.iter().map(|function| format!("f{function}\0a.py\03\u{1}l4"))), count])
    };
    pretty(&json!({"frame_records": Vec::from_iter(stacks.0.iter().map(record))}))
}

pub fn pyinstrument_tree(stacks: &Stacks) -> Vec<u8> {
    let tree = nested(stacks, |node| format!(r#""function": "f{}", "time": {}"#, node.function(), node.total));
    let total = stacks.total();
    format!("{{\"root_frame\": {{\"function\": \"[root]\", \"time\": {total}, \"children\": [{tree}]}}}}\n").into()
}

pub fn otlp(stacks: &Stacks) -> Vec<u8> {
    let mut strings = Vec::from(["", "cpu", "nanoseconds"].map(String::from));
    let mut functions = vec![json!({})];
    let mut locations = vec![json!({})];
    for function in stacks.functions() {
        functions.push(json!({"nameStrindex": strings.len()}));
        strings.push(format!("f{function}"));
        locations.push(json!({"lines": [{"functionIndex": function + 1, "line": "4"}]}));
    }
    let mut table = vec![json!({})];
    let mut samples = Vec::new();
    for (path, count) in &stacks.0 {
        samples.push(json!({"stackIndex": table.len(), "values": [count.to_string()]}));
        table.push(json!({"locationIndices": innermost_first(path, |function| (function + 1).into())}));
    }
    let profile = json!({"sampleType": {"typeStrindex": 1, "unitStrindex": 2}, "samples": samples});
    let dictionary =
        json!({"stringTable": strings, "functionTable": functions, "locationTable": locations, "stackTable": table});
    format!(
        "{}\n",
        json!({"resourceProfiles": [{"scopeProfiles": [{"profiles": [profile]}]}], "dictionary": dictionary})
    )
    .into()
}
