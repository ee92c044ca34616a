//! The 60/30/10 workload in each managed language, on its real runtime.

use emberline_tests::*;

/// `name` gives a function's name in the profile from that in lower case.
#[track_caller]
fn assert_split(sandbox: &Sandbox, name: fn(&str) -> String) -> Report {
    let report = sandbox.report("profile.ember");
    for (function, percent) in [("heavy", 60.0), ("medium", 30.0), ("light", 10.0)] {
        report.assert_share(&name(function), percent, 5.0);
    }
    assert!(
        ["likely", "verified"].contains(&report.row(&name("heavy"))["source"].as_str().unwrap()),
        "{}",
        report.row(&name("heavy"))
    );
    assert!(
        !sandbox
            .shell("ls . /tmp")
            .stdout
            .lines()
            .any(|file| file.starts_with("isolate-") || file.ends_with(".dump") || file.ends_with(".spool"))
    );
    report
}

#[track_caller]
fn assert_hot_line(sandbox: &Sandbox, function: &str, figure: &str) {
    let annotated = sandbox.run(&format!("annotate profile.ember {function}")).succeeds().stdout;
    assert_has(annotated.lines().find(|line| line.contains("the hot line")).expect(&annotated), figure);
}

#[test]
fn node_directly_and_behind_a_wrapper_in_a_folder_that_it_cannot_write() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("split.js");
    assert_has(&sandbox.run("record -- node split.js 9").succeeds().stderr, "Node ran with --perf-prof");
    assert_split(&sandbox, str::to_string);
    assert_hot_line(&sandbox, "heavy", "%");

    sandbox.write("wrapper", "#!/bin/sh\nscript=$PWD/split.js\ncd /usr\nnode $script 9\n");
    sandbox.shell("chmod +x wrapper");
    assert_eq!(sandbox.run("record -d 1 -- ./wrapper").succeeds().stdout, "");
    assert!(sandbox.report("profile.ember").percent("heavy", "total") > 30.0);
    assert_eq!(sandbox.record("--no-runtime-setup -- node split.js 0.3").percent("heavy", "total"), 0.0);
}

#[test]
fn what_v8_inlines_keeps_its_name_and_its_collections_are_labelled() {
    let sandbox = Sandbox::default();
    // A sample lands on the instruction after a slow one. So one root in eight goes to the loop, which comes next.
    let script = "function inner(x) {
                    x = Math.sqrt(Math.sqrt(Math.sqrt(Math.sqrt(x + 1.5))));
                    return Math.sqrt(Math.sqrt(Math.sqrt(Math.sqrt(x + 2.5))));
                  }
                  function outer() {
                    let x = 0;
                    for (let i = 0; i < 1e7; i++) x = inner(x);
                    return x;
                  }
                  outer();
                  let kept = [];
                  for (let i = 0; i < 3e6; i++) kept[i % 5e5] = {i};";
    sandbox.write("a.js", script);
    let report = sandbox.record("-- node a.js");
    assert!(report.percent("inner", "self") > report.percent("outer", "self"), "{}", report.0);
    assert!(report.percent("(garbage collector)", "total") > 1.0);
    assert_eq!(sandbox.report("profile.ember --label work=gc").percent("(garbage collector)", "total"), 100.0);
}

#[test]
fn a_builtin_of_v8_keeps_its_callers() {
    let sandbox = Sandbox::default();
    let script = "function listKeys(object) { return Object.keys(object).join().split(',').length; }
                  for (const end = Date.now() + 1500; Date.now() < end; ) for (let i = 0; i < 100; i++) listKeys({a: 1, b: 2, c: 3});";
    sandbox.write("a.js", script);
    let report = sandbox.record("-- node a.js");
    assert!(report.percent_of_stacks("[cut stack]") < 3.0, "{}", report.0);
}

#[test]
fn python_with_its_waits() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("split.py");
    let report = sandbox.record("-- /usr/bin/python3 split.py 8");
    assert!((7.6e9..8.4e9).contains(&report["total"].as_f64().unwrap()), "each moment counts once");
    assert_split(&sandbox, str::to_string);
    assert_hot_line(&sandbox, "heavy", "%");

    sandbox.write("nap.py", "import threading, time\ndef nap():\n    time.sleep(0.3)\ndef spin():\n    sum(i for i in range(5000000))\nspin()\nthreading.Thread(target=nap).start()\n");
    sandbox.record("--off-cpu -- /usr/bin/python3 nap.py");
    assert!(
        (2.7e8..3.3e8)
            .contains(&sandbox.report("profile.ember --metric off-cpu").row("nap")["total"].as_f64().unwrap())
    );
}

#[test]
#[ignore = "needs Ruby: tests/run --all"]
fn ruby() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("split.rb");
    sandbox.record("-- ruby --disable-gems split.rb 8");
    // Ruby 3.3 and later give the class too.
    let name: fn(&str) -> String = if sandbox.report("profile.ember").percent("heavy", "total") > 0.0 {
        str::to_string
    } else {
        |name| format!("Object#{name}")
    };
    assert_eq!(assert_split(&sandbox, name).row(&name("heavy"))["line"], 2);
    assert_hot_line(&sandbox, &name("heavy"), "while");
    assert!(!sandbox.run("report profile.ember").stdout.contains("split.rb:5"), "the line of `end` costs nothing");
}

#[test]
#[ignore = "needs Go: tests/run --all"]
fn go_stripped_too() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("split.go");
    for flags in ["", "-ldflags=-s", "-buildmode=pie -ldflags=-s"] {
        sandbox.shell(&format!("GOCACHE=/tmp/emberline-test-go-cache CGO_ENABLED=0 go build {flags} -o app split.go"));
        sandbox.record("-- ./app");
        assert!(assert_split(&sandbox, |name| format!("main.{name}")).percent_of_stacks("main.main") > 95.0, "{flags}");
        assert_hot_line(&sandbox, "main.heavy", "%");
    }
}

#[test]
#[ignore = "needs Go: tests/run --all"]
fn go_stacks_go_on_from_the_systems_stack() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("clock.go");
    for flags in ["", "-ldflags=-s"] {
        sandbox.shell(&format!("GOCACHE=/tmp/emberline-test-go-cache CGO_ENABLED=0 go build {flags} -o app clock.go"));
        let report = sandbox.record("-- ./app");
        // The rest is the runtime's other threads, and the ring's first samples.
        assert!(report.percent("main.watchClock", "total") > 85.0, "{flags}: {}", report.0);
    }
}

#[test]
#[ignore = "needs a JDK: tests/run --all"]
fn java_compiled_and_interpreted() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("Split.java");
    sandbox.shell("mkdir -p src/sample; mv Split.java src/sample; javac -d out src/sample/Split.java");
    assert_has(&sandbox.run("record -- java -cp out sample.Split 9").succeeds().stderr, "Java ran with");
    let report = assert_split(&sandbox, |name| format!("sample.Split.{name}"));
    assert!(report.percent("sample.Split.main", "total") > 90.0 && report.percent("(compiler)", "total") > 0.0);
    assert_hot_line(&sandbox, "sample.Split.heavy", "%");
    assert!(sandbox.record("-- java -Xint -cp out sample.Split 1").percent("sample.Split.heavy", "self") > 30.0);
}

#[test]
#[ignore = "needs the .NET SDK: tests/run --all"]
fn dotnet() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("Split.cs");
    sandbox.write("nuget.config", "<configuration><packageSources><clear /></packageSources></configuration>");
    let project = "<Project Sdk=\"Microsoft.NET.Sdk\"><PropertyGroup><OutputType>Exe</OutputType><TargetFramework>netVERSION.0</TargetFramework>\
                   <UseAppHost>false</UseAppHost><InvariantGlobalization>true</InvariantGlobalization></PropertyGroup></Project>";
    sandbox.write(
        "split.csproj",
        project.replace("VERSION", sandbox.shell("dotnet --version | cut -d. -f1").stdout.trim()),
    );
    // A copy of the runtime, because `nobody` may not be able to reach the tools.
    sandbox.shell("export DOTNET_CLI_HOME=$PWD DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1; dotnet build --disable-build-servers -c Release -o out; \
                   root=$(dirname $(readlink -f $(command -v dotnet))); mkdir runtime; cp -r $root/dotnet $root/host $root/shared runtime");
    sandbox.record("-- runtime/dotnet out/split.dll 9");
    let report = assert_split(&sandbox, |name| format!("Work.Split.{}{}", name[..1].to_uppercase(), &name[1..]));
    assert_eq!(report.row("Work.Split.Heavy")["source"], "verified");
    assert_hot_line(&sandbox, "Work.Split.Heavy", "turn += 2");
}
