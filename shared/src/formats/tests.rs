use super::*;
use crate::profile::Space;
use std::collections::BTreeMap;
use std::io::Write;

/// The weight of each stack, as folded text.
fn fold(bytes: &[u8], metric: usize) -> BTreeMap<String, f64> {
    let profile = open(bytes, &|_| {}).unwrap();
    let (stream, mut folded) = (&profile.streams[0], BTreeMap::new());
    for (row, &stack) in stream.stack.iter().enumerate() {
        let mut names: Vec<_> =
            profile.ancestry(stack).map(|stack| profile.function_name(profile.leaf(stack).function)).collect();
        names.reverse();
        *folded.entry(names.join("|")).or_default() += stream.weight(&stream.metrics[metric], row);
    }
    folded
}

fn expected(rows: &[(&str, f64)]) -> BTreeMap<String, f64> {
    rows.iter().map(|&(stack, weight)| (stack.into(), weight)).collect()
}

fn refusal(text: &str) -> String {
    open(text.as_bytes(), &|_| {}).unwrap_err().to_string()
}

fn caveats(text: &str) -> Vec<String> {
    open(text.as_bytes(), &|_| {}).unwrap().meta.caveats.into_iter().map(|caveat| caveat.kind).collect()
}

const FOLDED: &str = "main;thread 1;sum<[u8; 4]> 2.5\nmain;é 3\n 4\nmain;é 1\n";
const CPUPROFILE: &str = r#"{"nodes": [
    {"id": 1, "callFrame": {"functionName": "(root)"}, "children": [7]},
    {"id": 9, "callFrame": {"functionName": "", "url": "file:///my%20app/a.js", "lineNumber": 4}},
    {"id": 7, "callFrame": {"functionName": "main"}, "children": [9]}],
  "startTime": 1000, "endTime": 1500, "samples": [9, 7, 9], "timeDeltas": [100, 200, -50]}
"#;

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let folded = expected(&[("main|thread 1|sum<[u8; 4]>", 2.5), ("main|é", 4.0), ("[no stack]", 4.0)]);
    // In order of time: 9 at 100 µs, 9 at 250, 7 at 300, the end at 500.
    let timed = expected(&[("main|(anonymous)", 200.0), ("main", 200.0)]);
    let others = [
        &[("[c.so]|work()|leaf", 30.0), ("schedule", 12.0)][..],
        &[("outer", 4.0), ("outer|inner", 3.0)],
        &[("a|b", 5.0), ("[no stack]", 1.0)],
        &[("a", 4.0), ("a|b", 8.0)],
        &[("a|x+0x1f", 3.0), ("[no stack]", 1.0)],
        &[("f", 2.0)],
    ];
    for (text, truth) in SAMPLES.into_iter().zip([folded, timed].into_iter().chain(others.map(expected))) {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(text.as_bytes()).unwrap();
        for bytes in [
            text.into(),
            format!("\u{feff}{text}").into_bytes(),
            text.replace('\n', "\r\n").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            text.replace('\n', " \n\n").into_bytes(),
            format!("Profile of the app\n# comment 7\n\n{text}").into_bytes(),
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            gzip.finish().unwrap(),
        ] {
            assert_eq!(fold(&bytes, 0), truth, "{}", String::from_utf8_lossy(&bytes));
        }
    }
}

#[test]
fn folded_frames_keep_their_marks_files_and_lines() {
    let profile = open(b"load (app.py:4);read_[k] 1", &|_| {}).unwrap();
    let (load, read) = (profile.frames.rows()[0], profile.frames.rows()[1]);
    assert_eq!((profile.function_name(load.function), &*profile.files[load.file.unwrap()].path), ("load", "app.py"));
    assert_eq!((load.line.unwrap().get(), profile.functions[read.function].space), (4, Space::Kernel));
}

#[test]
fn two_folded_weights_are_before_and_after() {
    assert_eq!(fold(b"a;b 1 70\na;b 2 30", 0), expected(&[("a|b 1", 70.0), ("a|b 2", 30.0)]));
    let text = b"a;b 1 10\na 2 20\n";
    assert_eq!(
        [fold(text, 0), fold(text, 1)],
        [expected(&[("a|b", 10.0), ("a", 20.0)]), expected(&[("a|b", 1.0), ("a", 2.0)])]
    );
}

#[test]
fn no_folded_line_is_skipped_in_silence() {
    assert_eq!(caveats("Banner\na;b 1\na;c 2\na;"), ["cut_short", "lines_skipped"]);
    assert!(refusal("a;b 1\n\na;c\na;d 1\n").contains("line 3 does not end in a number"));
    assert!(refusal("a;b 1\na;c -1\n").contains("line 2 is negative"));
}

#[test]
fn a_cpuprofile_has_definitions_and_a_count() {
    let profile = open(CPUPROFILE.as_bytes(), &|_| {}).unwrap();
    let anonymous = profile.functions.rows()[1];
    assert_eq!((&*profile.files[anonymous.file.unwrap()].path, anonymous.line.unwrap().get()), ("/my app/a.js", 5));
    assert_eq!(fold(CPUPROFILE.as_bytes(), 1), expected(&[("main|(anonymous)", 2.0), ("main", 1.0)]));
    assert_eq!(caveats(&CPUPROFILE.replace("[9, 7, 9]", "[9, 7, 55]")), ["missing_nodes"]);
}

#[test]
fn a_damaged_cpuprofile_says_where() {
    assert!(refusal(&CPUPROFILE[..200]).contains("cut short at line 4"));
    assert!(refusal(&CPUPROFILE.replace("[9]}", "[9, 1]}")).contains("form a cycle"));
    assert!(refusal(&CPUPROFILE.replace(", -50", "")).contains("3 samples, but 2 times"));
}

#[test]
fn other_files_are_told_what_they_look_like() {
    for (text, looks) in
        [("", "empty"), ("{\n \"a\": 1\n}", "JSON"), ("<html>", "web page"), ("Dear Sam,\nsee you at 5\nBye", "text")]
    {
        assert!(refusal(text).contains(looks) && refusal(text).contains(ACCEPTED), "{}", refusal(text));
    }
}

#[test]
fn generated_folded_stacks_add_up_as_written() {
    let names = ["a", "b c", "d (e)", "f<g, h>", "#private", "i 7"];
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut text, mut truth) = ("a;a 0\n".to_string(), expected(&[("a|a", 0.0)]));
        for _ in 0..random.usize(1..20) {
            let stack: Vec<_> = (0..random.usize(1..5)).map(|_| names[random.usize(..names.len())]).collect();
            let weight = f64::from(random.u16(..)) / 8.0;
            text += &format!("{} {weight}\n", stack.join(";"));
            *truth.entry(stack.join("|")).or_default() += weight;
        }
        assert_eq!(fold(text.as_bytes(), 0), truth, "seed {seed}");
    }
}

#[test]
fn mangled_files_are_read_or_refused_but_never_panic() {
    let mut random = fastrand::Rng::with_seed(9);
    let opened = (0..20_000).filter(|round| {
        let mut bytes = SAMPLES[round % SAMPLES.len()].as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = *random.choice(b"0179-.e;[]{}\",: \n#\xff").unwrap();
        }
        open(&bytes, &|_| {}).is_ok()
    });
    assert!((1000..19_000).contains(&opened.count()));
}

const SCRIPT: &str = "\
a b 7/8 [001] 5.000100: 30 cycles:u:
\t  4010 leaf+0x1 (inlined)
  a.h:4
\t  4010 _Z4workv+0x2 (/opt/a b (deleted))
\t  4020 [unknown] (/lib/c.so)

a b 7/8 [001] 5.000200: PERF_RECORD_LOST lost 2
cc1 9/9 [000] 5.000300: 12 cycles:u:
\tffffffff81000000 schedule ([kernel.kallsyms])
";
const TRACE: &str = r#"[{"ph": "E", "pid": 1, "tid": "t", "ts": 9},
{"ph": "X", "name": "inner", "pid": 1, "tid": "t", "ts": "2", "dur": 3},
{"ph": "B", "name": "outer", "pid": 1, "tid": "t", "ts": 2},
"#;
const SPEEDSCOPE: &str = r#"{"profiles": [
{"type": "evented", "unit": "seconds", "events": [{"type": "O", "frame": 0, "at": 1}, {"type": "C", "frame": 0, "at": 2}]},
{"type": "sampled", "unit": "milliseconds", "samples": [[0, 1], []], "weights": [5, 1]}],
"shared": {"frames": [{"name": "a"}, {"name": "b"}]}}
"#;
const HEAP: &str = r#"{"head": {"callFrame": {"functionName": "(root)"}, "selfSize": 0, "children": [
{"children": [{"callFrame": {"functionName": "b"}, "selfSize": 8, "children": []}], "callFrame": {"functionName": "a"}, "selfSize": 4}]}}
"#;
const FIREFOX: &str = r#"{"meta": {"preprocessedProfileVersion": 70}, "libs": [{"name": "x"}],
"shared": {"stringArray": ["a", "0x1f"], "stackTable": {"frame": [0, 1], "prefixOffset": [0, 1]},
"frameTable": {"func": [0, 1], "lib": [-1, 0]}, "funcTable": {"name": [0, 1]}},
"threads": [{"pid": "3.1", "samples": {"stack": [1, null], "timeDeltas": [1, 1], "weight": [3, 1]}}]}
"#;
const GECKO: &str = r#"{"meta": {"startTime": 5}, "threads": [{"stringTable": ["f (http://h/a.js:3:4)[0]"],
"frameTable": {"schema": {"location": 0}, "data": [[0]]}, "stackTable": {"schema": {"frame": 0, "prefix": 1}, "data": [[0]]},
"samples": {"schema": {"stack": 0, "time": 1}, "data": [[0, 1], [0, 2]]}}]}
"#;
const SAMPLES: [&str; 8] = [FOLDED, CPUPROFILE, SCRIPT, TRACE, SPEEDSCOPE, HEAP, FIREFOX, GECKO];

#[test]
fn perf_script_keeps_places_tasks_and_loss() {
    let profile = open(SCRIPT.as_bytes(), &|_| {}).unwrap();
    let leaf = profile.leaf(profile.streams[0].stack[0]);
    let module = &profile.modules[profile.functions[leaf.function].module.unwrap()];
    assert_eq!((leaf.inlined, leaf.line.unwrap().get(), &*module.path), (true, 4, "/opt/a b (deleted)"));
    assert_eq!((&*profile.threads.rows()[0].name, profile.threads.rows()[0].tid), ("a b", Some(8)));
    assert_eq!((profile.meta.lost_samples, profile.streams[0].time_ns.clone()), (Some(2), Some(vec![0, 200_000])));
}

#[test]
fn a_text_cut_anywhere_gives_what_is_whole_or_says_so() {
    for cut in 60..SCRIPT.len() - 1 {
        let (text, at_line_end) = (&SCRIPT[..cut], SCRIPT[..cut].trim_end_matches([' ', '\t']).ends_with(['\n', ')']));
        let names = Vec::from_iter(fold(text.as_bytes(), 0).into_keys()).join("|");
        assert!(
            names.split('|').all(|name| ["", "leaf", "work()", "[c.so]", "schedule", "[no stack]"].contains(&name)),
            "{text}: {names}"
        );
        assert!(at_line_end || caveats(text).contains(&"cut_short".into()), "{text}");
    }
    assert_eq!(caveats(&TRACE[..TRACE.len() - 9]), ["cut_short", "unmatched_events"]);
    assert_eq!(caveats(&SCRIPT.replace("\n\n", "\nFailed to open /tmp/perf-7.map\n")), ["lines_skipped"]);
}

#[test]
fn nesting_has_no_limit_and_graphs_must_be_trees() {
    let node = r#"{"callFrame": {"functionName": "f"}, "selfSize": 1, "children": ["#;
    let deep =
        open(format!(r#"{{"head": {}{}}}"#, node.repeat(50_000), "]}".repeat(50_000)).as_bytes(), &|_| {}).unwrap();
    assert_eq!(deep.stacks.len(), 50_000);
    assert!(refusal(&FIREFOX.replace(r#""prefixOffset": [0, 1]"#, r#""prefix": [1, 0]"#)).contains("cycle"));
    let looped =
        r#"{"traceEvents": [], "stackFrames": {"1": {"name": "a", "parent": 1}}, "samples": [{"ts": 1, "sf": 1}]}"#;
    assert!(refusal(looped).contains("cycle"));
}

#[test]
fn a_length_of_two_to_the_sixty_is_refused() {
    let huge = 1u64 << 60;
    let pprof = [&b"\x0a\x04\x08\x01\x10\x02\x12"[..], &[0x80; 8], b"\x10"].concat();
    let jfr = [&b"FLR\0\0\x02\0\0"[..], &huge.to_be_bytes(), &[0; 60]].concat();
    let perf = [u64::from_le_bytes(*b"PERFILE2"), 104, 128, 104, huge, 104, huge].map(u64::to_le_bytes).concat();
    for bytes in [pprof, jfr, perf] {
        assert!(matches!(open(&bytes, &|_| {}), Err(OpenError::Damaged { reason, .. }) if reason.contains("byte")));
    }
}

#[test]
fn spans_in_any_order_cover_what_a_count_of_each_moment_gives() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let spans: Vec<_> = (0..random.usize(1..12)).map(|_| (random.u32(..30), random.u32(..15))).collect();
        let event = |(index, (start, length)): (usize, &(u32, u32))| {
            format!(r#"{{"ph":"X","name":"f{index}","ts":{start},"dur":{length}}}"#)
        };
        let text = format!("[{}]", Vec::from_iter(spans.iter().enumerate().map(event)).join(","));
        let folded = fold(text.as_bytes(), 0);
        let covered =
            (0..45).filter(|time| spans.iter().any(|&(start, length)| (start..start + length).contains(time)));
        assert_eq!(folded.values().sum::<f64>(), covered.count() as f64, "seed {seed}");
        for (index, &(_, length)) in spans.iter().enumerate() {
            let under = folded.iter().filter(|(stack, _)| stack.split('|').any(|name| name == format!("f{index}")));
            assert_eq!(under.map(|(_, weight)| weight).sum::<f64>(), f64::from(length), "seed {seed}");
        }
    }
}

#[test]
fn what_is_written_reads_back_the_same() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut line = |_| {
            format!(
                "{} {}\n",
                Vec::from_iter((0..random.usize(1..6)).map(|_| ["a", "b (b.py:3)", "\"c\\"][random.usize(..3)]))
                    .join(";"),
                random.u32(1..)
            )
        };
        let text: String = ["a;a 1\n".into()].into_iter().chain((0..20).map(&mut line)).collect();
        for write in [pprof::write, speedscope::write, firefox::write] {
            let mut bytes = Vec::new();
            write(&open(text.as_bytes(), &|_| {}).unwrap(), &mut bytes).unwrap();
            assert_eq!(fold(&bytes, 0), fold(text.as_bytes(), 0), "seed {seed}");
        }
    }
}

#[test]
fn perf_text_reads_the_same_whether_or_not_its_stacks_are_remembered() {
    let pieces = [
        "app 1 1.000000: 5 cycles:\n",
        "app 1 1.000000: 5 cycles:\n\t  10 a (/x)\n\t  20 b (/x)\n\n",
        "app 2 2.000000: 7 cycles:\n\t  20 b (/x)\n\n",
        "\t  30 c (/x)\n",
        "  c.c:3\n",
        "\n",
        "what is this\n",
        "# note\n",
        "app 1 3.000000: PERF_RECORD_LOST lost 2\n",
        "\t  40 d (/",
    ];
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let text = pieces[1].to_string() + &String::from_iter((0..12).map(|_| pieces[random.usize(..pieces.len())]));
        // With a space on each blank line, no run of frames is seen as one.
        let spaced = text.replace("\n\n", "\n \n").replace("\n\n", "\n \n");
        assert_eq!(open(text.as_bytes(), &|_| {}), open(spaced.as_bytes(), &|_| {}), "seed {seed}:\n{text}");
    }
}

#[test]
fn the_short_way_opens_a_cpuprofile_as_the_long_way_does() {
    let compact = CPUPROFILE.replacen(": [", ":[", 1);
    assert!(may_be_common(compact.as_bytes()) && open_common(CPUPROFILE.as_bytes(), &|_| {}).is_none());
    assert_eq!(open_common(compact.as_bytes(), &|_| {}), Some(open(CPUPROFILE.as_bytes(), &|_| {})));
}
