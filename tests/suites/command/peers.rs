//! Files that other profilers write here and now, beside those profilers' own reports of them.

use emberline_tests::*;
use std::collections::BTreeMap;

fn figure(word: &str) -> f64 {
    word.replace(',', "").parse().unwrap_or_else(|_| panic!("{word} is no number"))
}

/// A column of each function, over all its rows.
fn column(report: &Report, name: &str) -> BTreeMap<String, f64> {
    let mut sums = BTreeMap::new();
    for row in report.rows() {
        *sums.entry(row["function"].as_str().unwrap().into()).or_default() += row[name].as_f64().unwrap();
    }
    sums
}

/// The own cost of the line of a file that holds a phrase.
fn on_line(sandbox: &Sandbox, options: &str, file: &str, phrase: &str) -> f64 {
    let report = sandbox.report(&format!("{options} --by line"));
    let line = sandbox.line_of(file, phrase);
    let is_it =
        |row: &&serde_json::Value| row["line"] == line && row["file"].as_str().is_some_and(|path| path.ends_with(file));
    report.rows().iter().filter(is_it).map(|row| row["self"].as_f64().unwrap()).sum()
}

#[test]
#[ignore = "needs Valgrind; run tests/run --all"]
fn callgrind_agrees_with_callgrind_annotate() {
    let sandbox = Sandbox::default();
    sandbox.build("blocks.c", "-g -O1");
    sandbox.shell("valgrind --tool=callgrind --cache-sim=yes --dump-instr=yes --collect-jumps=yes --callgrind-out-file=out ./app; chmod +r out");
    let annotate = |options: &str| {
        sandbox.shell(&format!("callgrind_annotate --threshold=100 --show-percs=no {options} out")).stdout
    };
    for event in ["Ir", "D1mr"] {
        let report = sandbox.report(&format!("out --metric {event}"));
        let figure_of = |text: &str, phrase: &str| {
            let line =
                text.lines().find(|line| line.contains(phrase)).unwrap_or_else(|| panic!("no {phrase} in {text}"));
            match line.split_whitespace().next().unwrap() {
                // Its way to write zero.
                "." => 0.0,
                word => figure(word),
            }
        };
        let own = annotate(&format!("--show={event} --sort={event}"));
        let inclusive = annotate(&format!("--show={event} --sort={event} --inclusive=yes --auto=no"));
        // Its own "PROGRAM TOTALS" has a few instructions that are of no function.
        let table = annotate(&format!("--show={event} --sort={event} --auto=no"));
        let sum_of_functions = |phrase: &str| {
            let functions = table.lines().skip_while(|line| !line.ends_with("file:function"));
            let words =
                functions.filter(|line| line.contains(phrase)).filter_map(|line| line.split_whitespace().next());
            words.filter_map(|word| word.replace(',', "").parse::<f64>().ok()).sum::<f64>()
        };
        assert_eq!(report["total"], sum_of_functions(""));
        for function in ["main", "keep", "churn", "descend"] {
            let theirs = [&own, &inclusive].map(|text| figure_of(text, &format!("blocks.c:{function} [")));
            // A function that never missed the cache has no row.
            let row = report.rows().iter().find(|row| row["function"] == function);
            let ours = ["self", "total"].map(|column| row.map_or(0.0, |row| row[column].as_f64().unwrap()));
            assert_eq!(ours, theirs, "{event} of {function}");
        }
        if event == "Ir" {
            assert_eq!(on_line(&sandbox, "out", "blocks.c", "// the sum"), figure_of(&own, "// the sum"));
        }
        // One of some 900 misses is enough for this, and the size of the environment decides where they fall.
        if sum_of_functions(":0x0") >= 0.001 * sum_of_functions("") {
            assert_eq!(report.caveats(), ["unresolved_modules", "estimated_paths"]);
        } else {
            assert_eq!(report.caveats(), ["estimated_paths"]);
        }
    }
    sandbox.run("import out --source-root . -o profile.ember").succeeds();
    assert_has(&sandbox.run("annotate profile.ember churn").succeeds().stdout, "// the sum");
}

/// Python imports within imports. By default Callgrind keeps the outermost call apart, which gives the true total.
#[test]
#[ignore = "needs Valgrind; run tests/run --all"]
fn a_total_in_a_cycle_is_estimated_near_the_truth_and_called_an_estimate() {
    let sandbox = Sandbox::default();
    for (file, levels) in [("apart", 2), ("together", 1)] {
        sandbox.shell(&format!(
            "valgrind --tool=callgrind --separate-recs={levels} --callgrind-out-file={file} /usr/bin/python3 -S -c 'import json'; chmod +r {file}"
        ));
    }
    let function = "PyImport_ImportModuleLevelObject";
    let truth = sandbox.report("apart").percent(function, "total");
    let estimate = sandbox.report("together").percent(function, "total");
    assert!(truth > 50.0 && (estimate - truth).abs() < 20.0, "{estimate}% for {truth}%");
    assert_has(&sandbox.run("report together").succeeds().stdout.replace("\n  ", " "), "in cycles of calls, such as");
}

#[test]
#[ignore = "needs Valgrind; run tests/run --all"]
fn cachegrind_agrees_with_its_summary_and_is_known_when_cut() {
    let sandbox = Sandbox::default();
    sandbox.build("blocks.c", "-g -O2");
    sandbox.shell("valgrind --tool=cachegrind --cache-sim=yes --cachegrind-out-file=out ./app; chmod +r out");
    let text = sandbox.read("out");
    let stated = figure(text.split("summary: ").nth(1).unwrap().split(' ').next().unwrap());
    let report = sandbox.report("out");
    assert_eq!(report["total"], stated);
    assert!(!report.caveats().contains(&"cut_short"));
    for length in (text.len() / 2..).take(12) {
        sandbox.write("cut", &text[..length]);
        assert!(sandbox.report("cut").caveats().contains(&"cut_short"), "at byte {length}");
    }
    sandbox.run("import out --source-root . -o profile.ember").succeeds();
    assert_eq!(sandbox.report("profile.ember").row("main")["source"], "likely");
}

#[test]
#[ignore = "needs stackprof; run tests/run --all"]
fn the_allocations_between_stackprofs_samples_are_not_lost_samples() {
    let sandbox = Sandbox::default();
    sandbox.shell("ruby -rstackprof -e 'StackProf.run(mode: :object, interval: 20, out: \"out\") { 20_000.times { Object.new } }'; chmod +r out");
    assert_eq!(sandbox.report("out")["quality"]["lost_samples"], 0);
}

#[test]
fn the_share_without_names_goes_by_cost_where_rows_are_no_samples() {
    let sandbox = Sandbox::default();
    sandbox.write("out", "events: Ir\nfl=a.c\nfn=main\n1 50\n2 20\n3 20\nfn=0x1000\n0 10\n");
    assert_has(&sandbox.run("report out").succeeds().stdout, "10.0% of the whole profile is in code with no name");
}

#[test]
fn xdebugs_file_takes_its_php() {
    let sandbox = Sandbox::default();
    sandbox.write("app.php", "<?php\nfunction work() {\n  return 1;\n}\nwork(); // the call\n");
    sandbox.write(
        "out",
        "version: 1\ncreator: xdebug 3.2.0 (PHP 8.2.0)\npositions: line\nevents: Time_(10ns)\n\nfl=(1) /srv/app.php\nfn=(1) work\n2 90\n\n\
         fl=(1)\nfn=(2) {main}\n1 10\ncfl=(1)\ncfn=(1)\ncalls=1 0 0\n5 90\n\nsummary: 100\n",
    );
    sandbox.run("import out --source-root . -o profile.ember").succeeds();
    let annotated = sandbox.run("annotate profile.ember app.php").succeeds().stdout;
    assert_has(annotated.lines().find(|line| line.contains("// the call")).expect(&annotated), "90.0%");
}

#[test]
#[ignore = "needs Valgrind; run tests/run --all"]
fn dhat_agrees_with_its_summary() {
    let sandbox = Sandbox::default();
    let summary = sandbox
        .build("blocks.c", "-g -O1")
        .shell("valgrind --tool=dhat --dhat-out-file=out ./app; chmod +r out")
        .stderr;
    for (metric, title) in [("allocated", "Total:"), ("peak", "t-gmax:"), ("leaked", "t-end:"), ("written", "Writes:")]
    {
        let theirs = figure(summary.split(title).nth(1).unwrap().split_whitespace().next().unwrap());
        assert_eq!(sandbox.report(&format!("out --metric {metric}"))["total"], theirs, "{metric}");
    }
    assert_eq!(sandbox.report("out --metric leaked").row("keep")["total"], 50_000);
}

#[test]
#[ignore = "needs heaptrack; run tests/run --all"]
fn heaptrack_agrees_with_heaptrack_print() {
    let sandbox = Sandbox::default();
    sandbox.build("blocks.c", "-g -O1").shell("heaptrack -o out ./app; chmod +r out.*; ln -s out.* log");
    for metric in ["allocations", "temporary", "peak", "leaked"] {
        sandbox.shell(&format!(
            "heaptrack_print --disable-builtin-suppressions --flamegraph-cost-type {metric} -F theirs out.* >/dev/null"
        ));
        let theirs = sandbox.read("theirs");
        let sum = |phrase: &str| {
            let stacks = theirs.lines().filter(|line| line.contains(phrase));
            stacks.map(|line| figure(line.rsplit(' ').next().unwrap())).sum::<f64>()
        };
        let report = sandbox.report(&format!("log --metric {metric}"));
        let totals = column(&report, "total");
        // heaptrack_print takes the very first block for temporary if it is freed after any other.
        if metric != "temporary" {
            assert_eq!(report["total"], sum(""), "{metric}");
        }
        for function in ["main", "keep", "churn"] {
            assert_eq!(
                totals.get(function).copied().unwrap_or(0.0),
                sum(&format!("{function} (")),
                "{metric} of {function}"
            );
        }
    }
    assert_eq!(on_line(&sandbox, "log --metric leaked", "blocks.c", "// never freed"), 50_000.0);
}

#[test]
#[ignore = "needs gperftools; run tests/run --all"]
fn gperftools_agrees_with_its_pprof_and_is_named_only_by_its_own_binary() {
    let sandbox = Sandbox::default();
    let flat = |profile: &str, function: &str| {
        let table = sandbox.shell(&format!("google-pprof --text --show_bytes app {profile}")).stdout;
        let line =
            table.lines().find(|line| line.ends_with(&format!(" {function}"))).unwrap_or_else(|| panic!("{table}"));
        figure(line.split_whitespace().next().unwrap())
    };
    sandbox.build("blocks.c", "-g -O1 -Wl,--no-as-needed -ltcmalloc -lprofiler");
    sandbox.shell("CPUPROFILE=cpu CPUPROFILE_FREQUENCY=250 ./app 20000; HEAPPROFILE=heap ./app; chmod +r cpu heap*");
    let cpu = sandbox.report("cpu --metric samples");
    assert!(flat("cpu", "churn") > 20.0);
    assert_eq!(cpu.row("churn")["self"], flat("cpu", "churn"));
    assert!(on_line(&sandbox, "cpu", "blocks.c", "// the sum") > 0.0 && !cpu.caveats().contains(&"no_binaries"));
    assert_eq!(sandbox.report("heap.0001.heap").row("keep")["self"], flat("heap.0001.heap", "keep"));

    sandbox.shell("mkdir kept; cp app kept; gcc -g -O0 blocks.c -o app");
    let rebuilt = sandbox.report("cpu");
    assert!(rebuilt.caveats().contains(&"no_binaries") && rebuilt.percent("churn", "total") == 0.0);
    sandbox.run("enrich cpu --binary kept/app -o named.ember").succeeds();
    let named = sandbox.report("named.ember --metric samples");
    assert_eq!(named.row("churn")["self"], cpu.row("churn")["self"]);
    assert!(named.caveats().contains(&"build_unchecked"));
}

#[test]
fn pstats_agrees_with_pythons_own_module_through_its_imports_and_recursion() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "app.py",
        "import argparse, difflib, json\nprint(json.dumps(list(difflib.ndiff(dir(json), dir(argparse))), indent=1))\n",
    );
    sandbox.write(
        "theirs.py",
        "import json, pstats, sys\nprint(json.dumps([[*key, *figures[1:4]] for key, figures in pstats.Stats(sys.argv[1]).stats.items()], default=str))\n",
    );
    for module in ["cProfile", "profile"] {
        sandbox.shell(&format!("/usr/bin/python3 -m {module} -o out app.py; chmod +r out"));
        let theirs: Vec<(String, u64, String, f64, f64, f64)> =
            serde_json::from_str(&sandbox.shell("/usr/bin/python3 theirs.py out").stdout).unwrap();
        let [times, calls] = ["time", "ncalls"].map(|metric| sandbox.report(&format!("out --metric {metric}")));
        let mut compared = 0;
        for (file, line, name, count, own_s, total_s) in theirs.iter().filter(|entry| entry.1 > 0 && entry.4 > 0.0) {
            let is_it =
                |row: &&serde_json::Value| row["function"] == *name && row["file"] == *file && row["line"] == *line;
            let row = times.rows().iter().find(is_it).unwrap_or_else(|| panic!("no {name}"));
            for (column, seconds) in [("self", own_s), ("total", total_s)] {
                assert!((row[column].as_f64().unwrap() - seconds).abs() < 1e-8, "{module}: {row}, not {seconds}");
            }
            assert_eq!(calls.rows().iter().find(is_it).unwrap()["self"], *count, "{name}");
            compared += 1;
        }
        assert!(compared > 100, "{compared}");
    }
}

#[test]
#[ignore = "needs Ruby and stackprof; run tests/run --all"]
fn stackprof_agrees_with_its_own_report_in_each_of_its_forms() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "app.rb",
        "require 'stackprof'\nrequire 'json'\n\
         def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)\n\
         def words = (1..100_000).map { |n| n.to_s * 3 }.sort\n\
         [true, false].each do |raw|\n  \
           profile = StackProf.run(mode: :wall, interval: 500, raw: raw, metadata: {at: Time.now}) { fib(29); words }\n  \
           File.binwrite(\"#{raw}.dump\", Marshal.dump(profile))\n  File.write(\"#{raw}.json\", JSON.pretty_generate(profile))\nend\n",
    );
    sandbox.shell("ruby app.rb; chmod +r *.dump *.json");
    for raw in ["true", "false"] {
        let table = sandbox.shell(&format!("stackprof --text {raw}.dump")).stdout;
        for form in ["dump", "json"] {
            let report = sandbox.report(&format!("{raw}.{form}"));
            assert_has(&table, &format!("Samples: {} ", report["total"]));
            for function in ["Object#fib", "Object#words", "Array#sort"] {
                let line = table.lines().find(|line| line.ends_with(function)).unwrap_or_else(|| panic!("{table}"));
                let theirs = Vec::from_iter(line.split_whitespace().filter_map(|word| word.parse::<u64>().ok()));
                let row = report.row(function);
                assert_eq!([&row["total"], &row["self"]], [theirs[0], theirs[1]], "{function} in {raw}.{form}");
            }
            assert_eq!(report.caveats().contains(&"estimated_paths"), raw == "false");
        }
    }
}

#[test]
#[ignore = "needs .NET; run tests/run --all"]
fn a_nettrace_of_the_runtimes_own_has_the_programs_shares() {
    let sandbox = super::dotnet::sandbox_with_runtime();
    sandbox.add_workload("Split.cs");
    super::dotnet::compile(&sandbox, "-out:app.dll Split.cs");
    sandbox.shell(
        "DOTNET_EnableEventPipe=1 DOTNET_EventPipeOutputPath=out DOTNET_TieredCompilation=0 \
         DOTNET_EventPipeConfig=Microsoft-DotNETCore-SampleProfiler:0:5 runtime/dotnet app.dll 3; chmod +r out",
    );
    let report = sandbox.report("out");
    assert!(!report.caveats().contains(&"cut_short"));
    let shares = ["Heavy", "Medium"].map(|name| report.percent(&format!("Work.Split.{name}"), "total"));
    assert!((1.6..2.5).contains(&(shares[0] / shares[1])), "{shares:?}");
}

#[test]
fn the_folder_of_perf_record_threads_has_all_its_samples() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g");
    for compression in ["", "-z"] {
        let record = format!(
            "perf record -q --threads {compression} -e cpu-clock:u -o folder -- sh -c './app 0.3 & ./app 0.3; wait'"
        );
        sandbox.shell_unprivileged(&format!("rm -rf folder; {record}"));
        let counted = sandbox.shell_unprivileged("perf script -i folder -F tid | wc -l").stdout;
        let report = sandbox.report("folder");
        assert_eq!(report.samples(), figure(counted.trim()));
        assert_eq!(report.rows()[0]["function"], "heavy");
        sandbox.run("report folder/data").fails(1, "perf record --threads");
    }
}

#[test]
fn clangs_time_trace_has_the_time_that_it_sums_up_itself() {
    let sandbox = Sandbox::default();
    sandbox.write("a.cpp", "#include <regex>\nbool f() { return std::regex_match(\"a\", std::regex(\"a\")); }\n");
    sandbox.shell("clang -ftime-trace -c a.cpp");
    let trace = sandbox.json("a.json");
    let whole = trace["traceEvents"].as_array().unwrap().iter().find(|event| event["name"] == "ExecuteCompiler");
    assert_eq!(sandbox.report("a.json")["total"], whole.unwrap()["dur"]);
}

#[test]
fn an_svg_of_very_deep_stacks_is_bounded_and_keeps_its_total() {
    let sandbox = Sandbox::default();
    let node = r#"{"callFrame": {"functionName": "descend"}, "selfSize": 1, "children": ["#;
    sandbox.write("deep", format!(r#"{{"head": {}{}}}"#, node.repeat(50_000), "]}".repeat(50_000)));
    assert_has(&sandbox.run("export deep --format svg -o deep.svg").succeeds().stderr, "past the limits of an SVG");
    let svg = sandbox.read("deep.svg");
    assert_eq!(svg.matches("<title>descend").count(), 1000);
    for title in ["all (50,000 bytes", "[deeper frames left out] (49,000 bytes"] {
        assert_has(&svg, title);
    }
}

#[test]
fn advice_on_the_use_of_a_cpu_is_not_given_for_a_count_of_blocks() {
    let sandbox = Sandbox::default();
    for (event, is_advised) in [("Ir", true), ("allocations", false)] {
        sandbox.write(
            "out",
            format!("events: {event}\nfl=a.c\nfn=main\n1 50\nob=/usr/lib/libc.so.6\nfl=???\nfn=regcomp\n0 50\n"),
        );
        assert_eq!(sandbox.report("out").findings().contains(&"regex_compilation"), is_advised, "{event}");
    }
}

#[test]
fn a_functions_own_file_is_listed_before_the_headers_that_were_inlined() {
    let sandbox = Sandbox::default();
    sandbox.write("out", "events: Ir\nfl=vector.h\nfn=grow\n1 5\nfl=a.c\nfn=main\n1 50\nfi=vector.h\n9 50\n");
    let listing = sandbox.run("annotate out main").succeeds().stdout;
    assert!(listing.find("a.c").unwrap() < listing.find("vector.h").unwrap(), "{listing}");
}
