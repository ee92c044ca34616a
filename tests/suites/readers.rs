//! The readers of other profilers' files, on generated stacks and on small files whose figures are worked out by hand.

use emberline_shared::analysis::{Filter, GroupBy};
use emberline_shared::formats::{self, pprof};
use emberline_shared::profile::Profile;
use emberline_shared::query::{ExportFormat, Report, Session};
use emberline_tests::assert_has;
use emberline_tests::written::{Stacks, WRITERS, Writer, address_of};
use std::collections::BTreeMap;

#[track_caller]
fn open(bytes: impl AsRef<[u8]>) -> Profile {
    formats::open(bytes.as_ref(), &|_| {}).unwrap()
}

#[track_caller]
fn refusal(bytes: impl AsRef<[u8]>) -> String {
    formats::open(bytes.as_ref(), &|_| {}).map(|profile| profile.meta.origin).unwrap_err().to_string()
}

fn of_metric(name: &str) -> Filter {
    let mut filter = Filter::default();
    filter.samples.metric = Some(name.into());
    filter
}

fn caveats(profile: &Profile) -> Vec<&str> {
    profile.meta.caveats.iter().map(|caveat| &*caveat.kind).collect()
}

/// One line for each call path.
fn folded(profile: &Profile, metric: &str) -> String {
    assert!(profile.streams_of(metric).next().is_some(), "no metric {metric} in {:?}", profile.metrics());
    let mut text = Vec::new();
    emberline_shared::query::write_folded(&mut Session::new(profile.clone(), None), &of_metric(metric), &mut text)
        .unwrap();
    String::from_utf8(text).unwrap()
}

/// `name:line own/total` of each row.
fn rows(profile: &Profile, metric: &str, group_by: GroupBy) -> String {
    let mut filter = of_metric(metric);
    filter.shape.group_by = group_by;
    let report = Report::new(&mut Session::new(profile.clone(), None), &filter, 0.0);
    let row = |row: &emberline_shared::query::ReportRow| {
        let line = row.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line} {}/{}", row.function, row.own, row.total)
    };
    Vec::from_iter(report.rows.iter().map(row)).join(", ")
}

/// `None` for GHC's root.
fn number_of(name: &str) -> Option<usize> {
    match name.strip_prefix("app+0x") {
        Some(address) => Some((u64::from_str_radix(address, 16).unwrap() / address_of(0) - 1) as usize),
        None => Some(name.strip_prefix('f')?.trim_end_matches("'2").parse().unwrap()),
    }
}

fn read_back(bytes: &[u8], writer: &Writer) -> Stacks {
    let (metric, weight_of_one) = writer.metric;
    let mut stacks = Stacks::default();
    for line in folded(&open(bytes), metric).lines() {
        let (path, weight) = line.rsplit_once(' ').unwrap();
        let count = (weight.parse::<f64>().unwrap() / weight_of_one).round() as u64;
        if count > 0 {
            *stacks.0.entry(path.split(';').filter_map(number_of).collect()).or_default() += count;
        }
    }
    stacks
}

#[test]
fn any_stacks_read_back_as_they_were_written() {
    for seed in 0..60 {
        let stacks = Stacks::random(seed, 1 + seed as usize, 6, true);
        for writer in WRITERS.iter().filter(|writer| writer.has_stacks) {
            assert_eq!(read_back(&(writer.write)(&stacks), writer), stacks, "{}, seed {seed}", writer.name);
        }
    }
}

#[test]
fn of_a_file_without_stacks_each_function_has_its_exact_figures() {
    for seed in 0..300 {
        let recurses = seed % 2 == 0;
        let stacks = Stacks::random(seed, 1 + seed as usize / 4, 2 + seed as usize % 23, recurses);
        for writer in WRITERS.iter().filter(|writer| !writer.has_stacks) {
            let context = format!("{}, seed {seed}", writer.name);
            let profile = open((writer.write)(&stacks));
            assert!(caveats(&profile).iter().all(|&kind| kind == "estimated_paths"), "{context}");
            let mut bundle = Vec::new();
            emberline_shared::bundle::write(&profile, &mut bundle).unwrap();
            let mut found = BTreeMap::<usize, (u64, u64)>::new();
            for row in Report::new(&mut Session::new(open(bundle), None), &of_metric(writer.metric.0), 0.0).rows {
                let figures = found.entry(number_of(&row.function).unwrap()).or_default();
                figures.0 += row.own.round() as u64;
                if !row.function.ends_with("'2") {
                    figures.1 = row.total.round() as u64;
                }
            }
            assert_eq!(found, stacks.by_function(), "{context}");
        }
    }
}

#[test]
fn without_recursion_each_call_keeps_its_cost_too() {
    let callgrind = WRITERS.iter().find(|writer| writer.name == "callgrind").unwrap();
    for seed in 0..200 {
        let stacks = Stacks::random(seed, 40, 3 + seed as usize % 20, false);
        let estimated = read_back(&(callgrind.write)(&stacks), callgrind);
        assert_eq!(estimated.by_call(true), stacks.by_call(true), "seed {seed}");
    }
}

#[test]
fn a_text_reads_the_same_however_it_was_saved() {
    let stacks = Stacks::random(3, 12, 5, false);
    for writer in WRITERS.iter().filter(|writer| writer.is_text) {
        let text = String::from_utf8((writer.write)(&stacks)).unwrap();
        let clean = open(&text);
        for (how, bytes) in [
            ("a mark", format!("\u{feff}{text}").into_bytes()),
            ("CRLF", text.replace('\n', "\r\n").into()),
            ("CR", text.replace('\n', "\r").into()),
            ("blank lines", text.replace('\n', " \n\n").into()),
            ("a banner", format!("Profile of the app\n$ cat profile 7\n\n{text}").into()),
            ("UTF-16", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ] {
            assert!(formats::open(&bytes, &|_| {}).as_ref() == Ok(&clean), "{} with {how}", writer.name);
        }
    }
}

#[test]
fn a_file_that_is_cut_never_has_more_than_the_whole_and_mostly_says_so() {
    let stacks = Stacks::random(5, 6, 4, false);
    let total =
        |profile: &Profile| Report::new(&mut Session::new(profile.clone(), None), &Filter::default(), 0.0).total;
    for writer in &WRITERS {
        let bytes = (writer.write)(&stacks);
        let whole = open(&bytes);
        for length in 0..bytes.len() {
            let Ok(part) = formats::open(&bytes[..length], &|_| {}) else { continue };
            // "Sampling at 49" is a folded stack as much as it is the start of a banner.
            if part.meta.origin != whole.meta.origin && !bytes[..length].trim_ascii_end().contains(&b'\n') {
                continue;
            }
            assert!(total(&part) <= total(&whole), "{} cut at {length}", writer.name);
            // These have no end by which to tell.
            let is_open_ended = ["dtrace", "bpftrace", "bcc", "instruments"].contains(&writer.name);
            let is_told = caveats(&part).contains(&"cut_short");
            assert!(is_open_ended || is_told || total(&part) == total(&whole), "{} cut at {length}", writer.name);
        }
    }
}

#[test]
fn mangled_files_are_read_or_refused_but_never_panic() {
    let mut random = fastrand::Rng::with_seed(9);
    for writer in &WRITERS {
        let whole = (writer.write)(&Stacks::random(1, 5, 4, true));
        let mut opened = 0;
        for _ in 0..1500 {
            let mut bytes = whole.clone();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..bytes.len());
                match random.u8(..8) {
                    0 => drop(bytes.splice(at..at, *b"18446744073709551")),
                    _ if writer.is_text => bytes[at] = *random.choice(b"0179-+.e;[]{}()\",: \t\n#\xff").unwrap(),
                    _ => bytes[at] = random.u8(..),
                }
            }
            if let Ok(profile) = formats::open(&bytes, &|_| {}) {
                Report::new(&mut Session::new(profile, None), &Filter::default(), 0.0);
                opened += 1;
            }
        }
        assert!(opened >= 10, "{}: {opened}", writer.name);
    }
}

#[test]
fn two_files_in_one_are_added_up_or_refused() {
    let stacks = Stacks::random(2, 8, 4, false);
    let twice = Stacks(stacks.0.iter().map(|(path, count)| (path.clone(), 2 * count)).collect());
    for writer in &WRITERS {
        let bytes = (writer.write)(&stacks).repeat(2);
        match formats::open(&bytes, &|_| {}) {
            Ok(_) => assert_eq!(read_back(&bytes, writer).by_function(), twice.by_function(), "{}", writer.name),
            Err(error) => {
                let message = error.to_string();
                assert!(message.contains("concatenated") || message.contains("second document"), "{message}");
            }
        }
    }
    let mut bytes = Vec::new();
    pprof::write(&open("a;b 4\n"), &mut bytes).unwrap();
    assert_has(&refusal(bytes.repeat(2)), "concatenated");
}

#[test]
fn other_text_is_not_taken_for_stacks() {
    for (text, said) in [
        ("192.0.2.1 - - [03/Mar/2024:10:15:01 +0000] \"GET /a;b HTTP/1.1\" 200 5120\n", "text of another kind"),
        (
            "2024-03-03 10:15:01 INFO started; took 12\n2024-03-03 10:15:02 INFO served; took 3\n",
            "text of another kind",
        ),
        ("Mar  3 10:15:01 host sshd[7]: Accepted password from 192.0.2.1 port 22\n", "text of another kind"),
        ("1 2 3\n4 5 6\n", "text of another kind"),
        ("width = 3\nheight = 4\n", "text of another kind"),
        ("name, age 3\n", "text of another kind"),
        ("{\n  \"loss\": NaN,\n  \"steps\": [\n                  1200,\n                  1300\n  ]\n}\n", "JSON"),
        ("            1200           0    0.0\n            1300           1    0.5\n", "text of another kind"),
        ("# HELP up Whether it is.\n# TYPE up gauge\nup 1\n", "Prometheus"),
        ("heap_v2/524288\n  t*: 1: 2 [0: 0]\n", "jeprof --collapsed"),
        ("desc: (none)\ntime_unit: i\nsnapshot=0\nmem_heap_B=0\n", "Massif"),
        ("goroutine profile: total 4\n1 @ 0x43a 0x44b\n", "debug=1"),
        ("go 1.22 trace\0\0\0\x01", "go tool trace"),
        ("Nettrace\0\0\0\0\x06\0\0\0\0\0\0\0", "dotnet-trace convert"),
        ("v 10400 3\nx 3 app\nX ./app\n", "heaptrack --interpret"),
        ("{\"resourceProfiles\": [{\"sample\": [{\"locationsLength\": 2}]}]}", "revision 1.7"),
        ("Weight\tSelf Weight\tSymbol Name\n9 ms\t9 ms\tleaf\n9 ms\t0 s\t main\n", "Invert Call Tree"),
    ] {
        assert_has(&refusal(text), said);
    }
    for stacks in
        ["main 3\nstd::vector<int, A>::at(unsigned long) const 4\n", "{main};f 3\n", "MOJO;run 1\n", "0x7f12 5\n"]
    {
        assert_eq!(open(stacks).meta.origin, "folded stacks", "{stacks}");
    }
}

#[test]
fn callgrind_has_the_lines_of_inlined_code_and_of_calls() {
    let profile = open(
        "events: Ir Dr\npositions: instr line\nfl=(1) a.c\nfn=(1) main\n0x10 5 10 1\n+2 +1 20\nfi=(2) b.h\n+1 40 7 2\n\
         fe=(1)\ncfn=(2) work\ncalls=3 0x80 20\n* -33 100 4\njump=1 +4 *\n* *\nfn=(2)\n0x80 20 100 4\n",
    );
    assert_eq!(
        rows(&profile, "Ir", GroupBy::Line),
        "work:20 100/100, main:6 20/20, main:5 10/10, main:40 7/7, main:7 0/100"
    );
    assert_eq!(rows(&profile, "Dr", GroupBy::Function), "work 4/4, main 3/7");
}

#[test]
fn a_shared_callee_is_split_by_the_sizes_of_its_calls() {
    let profile = open(
        "events: Ir\nfn=a\ncfn=c\ncalls=1 0\n0 30\nfn=b\ncfn=c\ncalls=1 0\n0 10\nfn=c\n0 20\ncfn=d\ncalls=1 0\n0 20\nfn=d\n0 20\n",
    );
    assert_eq!(folded(&profile, "Ir"), "a;c 15\na;c;d 15\nb;c 5\nb;c;d 5\n");
    assert_eq!(caveats(&profile), ["estimated_paths"]);
}

#[test]
fn the_kernels_stack_is_the_inner_one_and_other_keys_name_the_thread() {
    let profile = open(
        "@a[\n    read+18\n    main+9@app.c:7\n, \n    vfs_read+1\n    entry_SYSCALL_64+2\n, redis]: 5\n@a[, , idle]: 2\n\
         @count[7]: 9\n@b[\n    main+9\n]: 1\n",
    );
    assert_eq!(folded(&profile, "@a"), "[no stack] 2\nmain;read;entry_SYSCALL_64;vfs_read 5\n");
    assert_eq!(Vec::from_iter(profile.metrics().iter().map(|metric| &*metric.name)), ["@a", "@b"]);
    assert_eq!(profile.threads.rows()[0].name, "redis");
    assert_has(&rows(&profile, "@a", GroupBy::Line), "main:7 0/5");

    let waits = open(
        "Tracing off-CPU time (us) of all threads\n\n    b'schedule'\n    -                app (7)\n        900\n",
    );
    assert_eq!((&*waits.metrics()[0].unit, folded(&waits, "time")), ("microseconds", "schedule 900\n".into()));
}

#[test]
fn instruments_is_read_in_any_locale() {
    let profile =
        open("Weight\tSelf Weight\tSymbol Names\n1,50 s  100,0 %\t250,00 ms\ta\n1.250,00 ms  83,3 %\t1,25 s\t b\n");
    assert_eq!(folded(&profile, "time"), "a 250\na;b 1250\n");
}

#[test]
fn what_ghcs_shares_leave_out_is_unattributed() {
    let profile = open(
        "Time and Allocation Profiling Report\ntotal time = 9 secs (10000 ticks @ 1000 us)\ntotal alloc = 1,000 bytes\n\
         COST CENTRE MODULE SRC no. entries %time %alloc %time %alloc\nMAIN M M.hs:(3,1)-(4,2) 1 0 99.7 100.0 100.0 100.0\n \
         f M M.hs:9:1-5 2 7 0.0 0.0 0.0 0.0\n",
    );
    assert_eq!(rows(&profile, "samples", GroupBy::Function), "MAIN:3 9970/9970, (unattributed) 30/30");
    assert_eq!(caveats(&profile), ["rounded_figures"]);
}

#[test]
fn a_sample_of_stackprof_that_found_no_frame_still_counts() {
    let head = r#""mode": "wall", "samples": 5, "gc_samples": 0, "frames": {"7": {"name": "work", "samples": 4}}"#;
    for raw in ["", r#", "raw": [1, 7, 4]"#] {
        let profile = open(format!("{{{head}{raw}}}"));
        assert_eq!(rows(&profile, "samples", GroupBy::Function), "work 4/4, [no stack] 1/1");
    }
}

#[test]
fn heaptracks_peak_is_of_one_moment() {
    let profile = open(
        "v 10400 3\nX app\ns 1 a\ns 1 b\ni 1 0 1\ni 2 0 2\nt 1 0\nt 2 0\na a 1\na 14 2\n\
         + 0\n+ 0\n+ 1\n- 1\n- 0\n- 0\n+ 1\n# ips: 2\n",
    );
    let figures = ["allocated", "peak", "leaked", "temporary"].map(|metric| folded(&profile, metric));
    assert_eq!(figures, ["a 20\nb 40\n", "a 20\nb 20\n", "b 20\n", "b 1\n"]);
}

#[test]
fn a_go_heap_as_text_has_names_and_is_scaled_up() {
    let profile =
        open("heap profile: 1: 100 [2: 200] @ heap/200\n1: 100 [2: 200] @ 0x11\n#\t0x10\tmain.f+0x5\t/m.go:9\n");
    // 100 / (1 - 1/e)
    assert_eq!(rows(&profile, "inuse_space", GroupBy::Line), "main.f:9 158/158");
}

#[test]
fn what_a_dotnet_thread_was_doing_is_a_label_and_no_function() {
    let event =
        |phase: &str, name: &str, time: u32| format!(r#"{{"ph":"{phase}","name":"{name}","pid":1,"ts":{time}}}"#);
    let events = [
        ("B", "Main", 0),
        ("B", "CPU_TIME", 0),
        ("E", "", 3),
        ("B", "UNMANAGED_CODE_TIME", 3),
        ("E", "", 8),
        ("E", "", 8),
    ];
    let profile = open(format!("[{}]", events.map(|(phase, name, time)| event(phase, name, time)).join(",")));
    assert_eq!(folded(&profile, "duration"), "Main 8\n");
    assert_eq!(Vec::from_iter(profile.labels()), [("state", "external"), ("state", "managed")]);
}

#[test]
fn asynchronous_spans_are_not_added_to_a_threads_work() {
    let profile = open(
        r#"[{"ph":"X","name":"work","pid":1,"ts":0,"dur":10},
            {"ph":"b","name":"load","pid":1,"cat":"net","id2":{"global":"7"},"ts":2},
            {"ph":"e","pid":2,"cat":"net","id2":{"global":"7"},"ts":30},
            {"ph":"b","name":"load","pid":1,"cat":"disk","id":7,"ts":5}, {"ph":"e","name":"load","pid":1,"cat":"disk","id":7,"ts":6}]"#,
    );
    assert_eq!([folded(&profile, "duration"), folded(&profile, "async-duration")], ["work 10\n", "load 29\n"]);
    assert!(profile.meta.caveats.is_empty());
}

#[test]
fn asynchronous_spans_cover_the_sum_of_their_operations() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut events = Vec::new();
        let mut covered = 0;
        for id in 0..random.usize(1..20) {
            let start = random.u32(..50);
            let length = random.u32(3..30);
            covered += length;
            for (name, from, to) in [("outer", start, start + length), ("inner", start + 1, start + length - 1)] {
                for (phase, time) in [("b", from), ("e", to)] {
                    let tid = random.u8(..3);
                    events.push(format!(r#"{{"ph":"{phase}","name":"{name}","id":{id},"tid":{tid},"ts":{time}}}"#));
                }
            }
        }
        random.shuffle(&mut events);
        let own = events.len() as u32 / 2;
        let profile = open(format!("[{}]", events.join(",")));
        assert_eq!(
            folded(&profile, "duration"),
            format!("outer {own}\nouter;inner {}\n", covered - own),
            "seed {seed}"
        );
    }
}

#[test]
fn the_cores_of_a_hybrid_cpu_are_one_event() {
    let profile = open(
        "app 1 1.000000: 30 cpu_core/cycles/P:\n\t  10 a (/x)\n\napp 1 2.000000: 12 cpu_atom/cycles/P:\n\t  20 b (/x)\n\n",
    );
    assert_eq!(profile.metrics()[0].name, "cycles:P");
    assert_eq!([folded(&profile, "cycles:P"), folded(&profile, "samples")], ["a 30\nb 12\n", "a 1\nb 1\n"]);
    assert_eq!(Vec::from_iter(profile.labels()), [("core", "cpu_atom"), ("core", "cpu_core")]);
}

#[test]
fn deferred_user_frames_join_their_samples() {
    let record = |kind: u64, words: &[u64]| [&[kind | (8 * words.len() as u64 + 8) << 48], words].concat();
    // A software event of a fixed period, whose samples have a call chain.
    let mut attributes = vec![0; 16];
    attributes[..4].copy_from_slice(&[1 | 128 << 32, 0, 5, 1 << 5]);
    let sample = |cookie| record(9, &[4, -128i64 as u64, 0xffff_8000, -640i64 as u64, cookie]);
    let words = [
        vec![u64::from_le_bytes(*b"PERFILE2"), 16],
        record(64, &attributes),
        record(1, &[0, 0x1000, 0x1000, 0, u64::from_le_bytes(*b"/app\0\0\0\0")]),
        sample(77),
        sample(77),
        record(22, &[77, 2, 0x1010, 0x1020]),
        sample(78),
    ];
    let profile = open(Vec::from_iter(words.concat().into_iter().flat_map(u64::to_le_bytes)));
    assert_eq!(folded(&profile, "samples"), "[app];[app];[kernel] 2\n[kernel] 1\n");
    assert_has(&caveats(&profile).join(" "), "deferred_stacks_missing");
}

#[test]
fn a_cookie_in_perfs_text_is_no_function_and_unmerged_frames_are_refused() {
    let sample = "app 7 1.000000: 5 cycles:\n\tffffffff81000010 vfs_read+0x10 ([kernel.kallsyms])\n\t b00000006 (cookie) ([unknown])\n\n";
    assert_eq!(folded(&open(sample), "cycles"), "[cut stack];vfs_read 5\n");
    let deferred = "app 7 1.000010: DEFERRED CALLCHAIN [cookie: b00000006]\n\t 401010 main+0x10 (/app)\n\n";
    assert_has(&refusal(format!("{sample}{deferred}")), "without --no-merge-callchains");
}

fn with_weights(text: &str, change: impl Fn(&mut Vec<f64>)) -> Vec<u8> {
    let mut profile = open(text);
    profile.streams[0].weight_columns().take(1).for_each(change);
    let mut bytes = Vec::new();
    pprof::write(&profile, &mut bytes).unwrap();
    bytes
}

#[test]
fn a_change_is_summed_with_its_signs_and_drawn_without() {
    let profile = open(with_weights("a;b 5\na;c 5\nd 2\n", |weights| weights[1] = -5.0));
    assert_eq!(rows(&profile, "weight", GroupBy::Function), "b 5/5, c -5/-5, d 2/2, a 0/0");
    assert_eq!([folded(&profile, "weight-gained"), folded(&profile, "weight-lost")], ["a;b 5\nd 2\n", "a;c 5\n"]);
    let mut session = Session::new(profile, None);
    let report = Report::new(&mut session, &Filter::default(), 30.0);
    assert_eq!((report.total, report.rows.len(), report.scale.percent(-6.0)), (2.0, 2, "-50.0%".into()));
    for format in [ExportFormat::Bundle, ExportFormat::Pprof] {
        let mut bytes = Vec::new();
        format.write(&mut session, &Filter::default(), &mut bytes).unwrap();
        assert_eq!(rows(&open(bytes), "weight", GroupBy::Function), "b 5/5, c -5/-5, d 2/2, a 0/0");
    }
    let refused = ExportFormat::Folded.write(&mut session, &Filter::default(), &mut Vec::new()).unwrap_err();
    assert_has(&refused.to_string(), "weight-gained");
}

#[test]
fn a_file_opens_on_a_metric_that_has_data() {
    for bytes in ["a;b 3 0\na 4 0\n".into(), with_weights("a;b 3 1\na 4 1\n", |weights| weights.fill(0.0))] {
        let profile = open(bytes);
        assert_eq!(profile.metrics()[0].name, "before");
        assert_has(&caveats(&profile).join(" "), "default_metric_empty");
    }
}

#[test]
fn the_parts_of_a_pprof_add_up_to_the_whole_and_never_start_together() {
    let dtrace = &WRITERS[0];
    for seed in 0..40 {
        let stacks = Stacks::random(seed, 60, 9, true);
        let mut profile = open((dtrace.write)(&stacks));
        profile.meta.started_unix_ms = Some(1000);
        let limits = pprof::PartLimits { rows: 1 + seed as usize, bytes: 600 };
        let mut pending = pprof::write_parts(&profile, limits).unwrap();
        assert!(pending.iter().all(|part| open(part).streams[0].len() <= limits.rows));
        let mut found = Stacks::default();
        let mut times = std::collections::BTreeSet::new();
        while let Some(part) = pending.pop() {
            if let Some(halves) = pprof::halve(&part) {
                pending.extend(halves);
                continue;
            }
            found.0.extend(read_back(&part, dtrace).0);
            // The time is the last field: its key, and five bytes.
            times.insert(formats::Unpacked::of(&part).unwrap().bytes.last_chunk::<6>().copied());
        }
        assert_eq!((times.len(), &found), (stacks.0.len(), &stacks), "seed {seed}");
    }
}

#[test]
fn a_source_archive_may_be_in_several_zstd_frames() {
    let packed = formats::archives::pack_sources("0abc", [("/a.c", &b"a"[..])].into_iter()).unwrap();
    let whole = formats::archives::extract(&packed, &|_| true).unwrap();
    let tar = formats::Unpacked::of(&packed).unwrap().bytes;
    let mut frames = Vec::new();
    for piece in tar.chunks(200) {
        // As pzstd writes them: a frame to skip, then one of a single raw block.
        frames.extend(b"\x50\x2a\x4d\x18\x04\0\0\0size\x28\xb5\x2f\xfd\x20");
        frames.push(piece.len() as u8);
        frames.extend(&((piece.len() as u32) << 3 | 1).to_le_bytes()[..3]);
        frames.extend(piece);
    }
    assert!(formats::archives::is_archive(&frames));
    assert_eq!(formats::archives::extract(&frames, &|_| true).unwrap(), whole);
}
