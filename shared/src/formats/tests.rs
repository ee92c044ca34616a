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
    for (text, truth) in [(FOLDED, folded), (CPUPROFILE, timed)] {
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
        let mut bytes = [FOLDED, CPUPROFILE][round % 2].as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = *random.choice(b"0179-.e;[]{}\",: \n#\xff").unwrap();
        }
        open(&bytes, &|_| {}).is_ok()
    });
    assert!((1000..19_000).contains(&opened.count()));
}
