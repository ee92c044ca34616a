//! Files of other tools, made by those tools; and files for them, read by them.

use emberline_shared::formats;
use emberline_tests::*;

const HOT: &str = "// the hot line";

#[track_caller]
fn assert_hot_line(sandbox: &Sandbox, file: &str, function: &str) {
    let annotated = sandbox.run(&format!("annotate {file} {function}")).succeeds().stdout;
    assert_has(annotated.lines().find(|line| line.contains(HOT)).expect(&annotated), "%");
}

#[test]
fn perf_data_is_unwound_in_every_layout() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g");
    for how in ["-- ./app 1.2", "-z -- ./app 1.2", "-o - -- ./app 1.2 > perf.data"] {
        sandbox.shell_unprivileged(&format!(
            "rm -f perf.data; perf record -q --all-user --user-callchains -o perf.data -e cpu-clock -F 999 --call-graph dwarf {how}"
        ));
        let report = sandbox.report("perf.data");
        report.assert_share("heavy", 60.0, 7.0);
        assert!(report.percent("main", "total") > 98.0 && report.percent("light", "self") > 5.0, "{how}");
        sandbox.run("import perf.data -o profile.ember").succeeds();
        assert_hot_line(&sandbox, "profile.ember", "heavy");

        // As the page opens it.
        let bare = formats::open(&std::fs::read(sandbox.path("perf.data")).unwrap(), &|_| {}).unwrap();
        assert_eq!(bare.streams[0].len() as f64, report.samples());
        assert_has(&bare.meta.caveats[0].message, "emberline import");
    }
}

#[test]
fn the_members_of_a_group_get_their_own_weights() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g").shell_unprivileged(
        "perf record -q --all-user --user-callchains -o perf.data -e '{cpu-clock,task-clock}:S' -F 999 -g -- ./app 0.5",
    );
    let metrics = sandbox.report("perf.data")["metrics"].clone();
    assert_eq!(metrics.as_array().unwrap().len(), 2, "{metrics}");
    let member = sandbox.report(&format!("perf.data --metric {}", metrics[1]["name"].as_str().unwrap()));
    assert!((4e8..7e8).contains(&member["total"].as_f64().unwrap()) && member.percent("heavy", "self") > 40.0);
}

#[test]
fn perf_script_gives_the_same_with_any_fields() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g -fno-omit-frame-pointer").shell("cp app 'dd 2: x'");
    for chains in ["-g", ""] {
        // With --show-round-events, perf script reads each CPU's records in turn, and names no sample that it meets
        // before its mapping. On one CPU that cannot happen.
        sandbox.shell_unprivileged(&format!(
            "taskset -c 0 perf record -q --all-user --user-callchains -o perf.data -e cpu-clock -F 499 --sample-cpu {chains} -- './dd 2: x' 0.4"
        ));
        let truth = sandbox.report("perf.data --hide-inlined --metric samples");
        for fields in [
            "",
            "--header",
            "--ns",
            "-F+pid",
            "-F+misc",
            "-F-period",
            "-F-time",
            "-F-event",
            "-F-dso",
            "-F+srcline",
            "-F-comm",
            "-Fip,sym",
            "-Fcomm,ip,sym,dso",
            "-Fcomm,tid,period,ip,sym,symoff",
            "-Fcomm,pid,tid,event,ip,sym",
            "-Ftime,ip,sym",
            "--show-mmap-events --show-task-events --show-lost-events --show-round-events",
        ] {
            sandbox.shell_unprivileged(&format!("perf script -i perf.data {fields} > script"));
            let report = sandbox.report("script --hide-inlined --metric samples");
            let figures = |report: &Report| (report.samples(), report.percent("heavy", "self"));
            assert_eq!(
                figures(&report),
                figures(&truth),
                "perf script -i perf.data {fields}, of perf record {chains}: {:.600}",
                sandbox.read("script")
            );
            assert!(!report.caveats().contains(&"lines_skipped"), "{fields}: {}", report["quality"]["caveats"]);
        }
    }
    sandbox.shell_unprivileged(
        "perf script -i perf.data -F+srcline > script; ./emberline import script --source-root . -o profile.ember",
    );
    assert_hot_line(&sandbox, "profile.ember", "heavy");
}

#[test]
fn a_minified_node_profile_leads_back_through_its_source_map() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("split.js");
    for map in ["--sourcemap", "--sourcemap=inline", "--sourcemap --sources-content=false"] {
        sandbox.shell(&format!(
            "rm -rf app; mkdir -p app/src; cp split.js app/src; cd app; esbuild src/split.js --bundle --minify {map} --outfile=dist/out.js; \
             node --no-turbo-inlining --cpu-prof --cpu-prof-name=../p.cpuprofile dist/out.js 0.5; cd ..; chmod +r p*; rm -rf moved; mv app moved"
        ));
        sandbox.run("import p.cpuprofile --source-root moved -o profile.ember").succeeds();
        let top = sandbox.report("profile.ember").rows()[0].clone();
        assert_eq!(
            (&top["function"], &top["line"], &top["source"]),
            (&"heavy".into(), &2.into(), &"likely".into()),
            "{map}: {top}"
        );
    }
    sandbox.shell("node --no-turbo-inlining --cpu-prof --cpu-prof-name=p.cpuprofile split.js 0.5; chmod +r p*");
    sandbox.run("import p.cpuprofile --source-root . -o profile.ember").succeeds();
    assert_hot_line(&sandbox, "profile.ember", "heavy");
}

#[test]
fn the_source_map_of_a_later_build_is_not_used() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("split.js");
    let added = r"s/^function heavy/function audit(order) {\n  console.log(order, 'never ran');\n}\nif (process.env.X) audit(audit);\n&/";
    for options in ["--minify", ""] {
        let build = format!("esbuild src/split.js --bundle {options} --sourcemap --outfile=dist/out.js");
        sandbox.shell(&format!(
            "rm -rf app ran later; mkdir -p app/src; cp split.js app/src; cd app; {build}; \
             node --no-turbo-inlining --cpu-prof --cpu-prof-name=../p.cpuprofile dist/out.js 0.3; chmod +r ../p.*; \
             cp -r dist ../ran; sed -i \"{added}\" src/split.js; {build}; mv dist ../later"
        ));
        let import = |files: &str| {
            sandbox.shell(&format!("rm -rf dist; mkdir dist; cp {files} dist"));
            let said = sandbox.run("import p.cpuprofile --source-root dist -o profile.ember").succeeds().stderr;
            let top = sandbox.report("profile.ember").rows()[0].clone();
            (said, top["file"].as_str().unwrap().ends_with("split.js"))
        };
        for files in ["later/*", "later/out.js.map", "ran/out.js later/out.js.map"] {
            let (said, is_mapped) = import(files);
            assert!(said.contains("another build") && !is_mapped, "{options} {files}: {said}");
        }
        for files in ["ran/*", "ran/out.js.map"] {
            let (said, is_mapped) = import(files);
            assert!(is_mapped, "{options} {files}: {said}");
        }
    }
}

#[test]
fn nodes_heap_profile_and_trace_open() {
    let sandbox = Sandbox::default();
    sandbox.write("a.js", "function deep(n) { return n ? deep(n - 1) + 1 : hoard(); }\nfunction hoard() { for (let i = 0; i < 400; i++) kept.push(new Array(10000).fill(i)); }\nconst kept = globalThis.kept = []; deep(100);");
    sandbox.shell("node --heap-prof --heap-prof-interval=4096 --heap-prof-name=h --trace-event-categories=node,v8 --trace-event-file-pattern=t a.js; chmod +r h t");
    let heap = sandbox.report("h");
    assert!(
        heap["metric"]["unit"] == "bytes" && heap.percent("hoard", "total") > 90.0 && heap["samples"].is_null(),
        "{}",
        heap.0
    );
    assert!(sandbox.report("t")["total"].as_f64() > Some(0.0));
}

#[test]
fn an_import_reads_source_only_under_its_root() {
    let sandbox = Sandbox::default();
    sandbox.shell("mkdir root; echo 'def f(): secret' | tee outside.py > linked.py; ln -s ../linked.py root/linked.py; echo 'def f(): pass' > root/inside.py");
    sandbox.write(
        "s",
        format!(
            "f ({}:1);f (../outside.py:1);f (linked.py:1);f (/app/inside.py:1) 1\n",
            sandbox.path("outside.py").display()
        ),
    );
    sandbox.run("import s --source-root root -o profile.ember").succeeds();
    let unpacked = sandbox.unpacked("profile.ember");
    assert!(unpacked.contains("def f(): pass") && !unpacked.contains("secret"));
}

#[test]
#[ignore = "needs a JDK: tests/run --all"]
fn a_flight_recording_agrees_with_the_jdk_and_finds_its_source() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("Split.java");
    sandbox.shell("mkdir -p src/main/java/sample; mv Split.java src/main/java/sample; javac -d out src/main/java/sample/Split.java; \
                   java -XX:StartFlightRecording=filename=r.jfr,settings=profile -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -cp out sample.Split 2; chmod +r r.jfr");
    let counted = sandbox.shell("jfr summary r.jfr | awk '$1 == \"jdk.ExecutionSample\" { print $2 }'").stdout;
    sandbox.run("import r.jfr --source-root src -o profile.ember").succeeds();
    assert_eq!(sandbox.report("profile.ember")["samples"].to_string(), counted.trim());
    assert_hot_line(&sandbox, "profile.ember", "sample.Split.heavy");
}

#[test]
fn every_export_reads_back_with_its_filters_applied() {
    let sandbox = Sandbox::default();
    let report = sandbox.build("split.c", "-g").record("--sampler perf -- ./app 0.5");
    let filtered = sandbox.report("profile.ember --drop medium --hide-inlined");
    for format in ["folded --metric cpu", "pprof", "speedscope", "firefox", "ember"] {
        sandbox.run(&format!("export profile.ember --format {format} -o out")).succeeds();
        assert!(
            (sandbox.report("out").percent("light", "self") - report.percent("light", "self")).abs() < 1e-9,
            "{format}"
        );
        sandbox.run(&format!("export profile.ember --drop medium --hide-inlined --format {format} -o out")).succeeds();
        let back = sandbox.report("out");
        assert_eq!([back.percent("light", "total"), back.percent("medium", "total")], [0.0; 2], "{format}");
        assert!((back.percent("one_round", "self") - filtered.percent("one_round", "self")).abs() < 1e-9, "{format}");
    }
    sandbox.run("export profile.ember --format folded -o out").succeeds();
    assert_has(
        &sandbox.shell("inferno-flamegraph out").stdout,
        &format!("<title>heavy ({} samples", report.row("heavy")["total_samples"]),
    );
}

#[test]
fn an_svg_is_well_formed_whatever_the_names() {
    let sandbox = Sandbox::default();
    sandbox.write("s", "main;<script>&\x01\" 0.75\nmain;worker 7 0.25\n");
    sandbox.run("export s --format svg -o out.svg").succeeds();
    let titles = sandbox.shell("python3 -c \"import xml.etree.ElementTree as x; print(*(t.text for t in x.parse('out.svg').findall('.//{*}title')))\"").stdout;
    assert!(titles.contains("<script>&") && titles.contains("75.00%") && titles.contains("worker\u{a0}7"), "{titles}");
}

#[test]
#[ignore = "needs Go: tests/run --all"]
fn go_tool_pprof_reads_the_export_with_its_lines() {
    let sandbox = Sandbox::default();
    let report = sandbox.build("split.c", "-g").record("-- ./app 0.5");
    sandbox.run("export profile.ember --format pprof -o out").succeeds();
    let top = sandbox.shell("go tool pprof -top -lines -sample_index=samples out").stdout;
    let by_line = sandbox.report("profile.ember --by line");
    assert_has(&top, &format!("of {} total", report["samples"]));
    let hottest = top.lines().find(|line| line.contains(" heavy ")).unwrap();
    assert!(
        hottest.trim().starts_with(&format!("{} ", by_line.rows()[0]["self_samples"]))
            && hottest.ends_with("split.c:10"),
        "{top}"
    );
    assert!(top.lines().any(|line| line.contains(" light ") && line.ends_with("(inline)")), "{top}");

    // Pyroscope finds a profile by its period's type, which a metric without a fixed period needs too.
    sandbox.write("weighted", r#"{"shared":{"frames":[{"name":"a"}]},"profiles":[{"type":"sampled","unit":"nanoseconds","samples":[[0],[0]],"weights":[2,5]}]}"#);
    sandbox.run("export weighted --format pprof -o out").succeeds();
    let raw = sandbox.shell("go tool pprof -raw out").stdout;
    assert_has(raw.lines().find(|line| line.starts_with("PeriodType:")).expect(&raw), "nanoseconds");
}

#[test]
fn merge_adds_formats_up_and_refuses_other_units() {
    let sandbox = Sandbox::default();
    let sampled = |unit: &str| {
        format!(
            r#"{{"shared":{{"frames":[{{"name":"a"}}]}},"profiles":[{{"type":"sampled","unit":"{unit}","samples":[[0]],"weights":[2]}}]}}"#
        )
    };
    sandbox.write("script", "app 1 1.0: 500 cpu-clock:\n\t1f a\n\n");
    sandbox.write("folded", "a;b 3\na 1\n");
    for unit in ["microseconds", "bytes", "none"] {
        sandbox.write(unit, sampled(unit));
    }
    let merged = |files: &str| {
        sandbox.run(&format!("merge {files} -o sum.ember")).succeeds();
        let report = sandbox.report("sum.ember");
        format!("{} {} {}", report.row("a")["self"], report["metric"]["unit"], report["samples"])
    };
    assert_eq!(merged("script microseconds script"), "3000 \"nanoseconds\" 3");
    assert_eq!(merged("folded none"), "3 \"count\" null");
    sandbox
        .run("merge script bytes -o sum.ember")
        .fails(1, "bytes in bytes, which cannot be added to cpu-clock in nanoseconds");
    assert_eq!(merged("script bytes --metric samples"), "2 \"samples\" 2");
}

#[test]
fn packing_is_seen_through_and_a_bomb_is_refused() {
    let sandbox = Sandbox::default();
    sandbox.shell("seq 1 50000 | sed 's/.*/a;f& 1/' > s; gzip -k s; zstd -q s; echo notes > README; python3 -m zipfile -c s.zip README s.gz; cp s t; python3 -m zipfile -c two.zip s t");
    for file in ["s.gz", "s.zst", "s.zip"] {
        assert_eq!(sandbox.report(file)["total"], 50000, "{file}");
    }
    sandbox.run("report two.zip").fails(1, "several profiles (s, t)");
    sandbox.shell("head -c 30000 s.gz > cut.gz; head -c 300M /dev/zero > z; gzip -k z; zstd -q z; gzip -k z.zst; python3 -m zipfile -c z.zip z; rm z");
    assert!(sandbox.report("cut.gz").caveats().contains(&"cut_short"));
    for bomb in ["z.gz", "z.zst", "z.zst.gz", "z.zip"] {
        sandbox.run(&format!("report {bomb}")).fails(1, "times its size");
    }
}

#[test]
fn import_refuses_a_wrong_archive_whatever_the_format() {
    let sandbox = Sandbox::default();
    sandbox.write("stacks", "main;scan 5\n");
    sandbox.run("import stacks --source-archive stacks -o a.ember").fails(1, "no tar or ZIP archive");
}

#[test]
fn a_page_counts_its_source_files_as_the_bundle_does() {
    let sandbox = Sandbox::default();
    sandbox.shell("mkdir src; echo 'int main(void), scan(void);' | tee src/a.c src/b.c");
    sandbox.write("stacks", "main (src/a.c:1);scan (src/b.c:1) 5\n");
    assert_has(&sandbox.run("import stacks --source-root src -o a.ember").succeeds().stderr, "with 2 source files");
    assert_has(&sandbox.run("export a.ember --format html -o a.html").succeeds().stderr, "and 2 source files");
}
