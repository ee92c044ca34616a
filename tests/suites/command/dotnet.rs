//! The lines and names of .NET, launched and attached, on its real runtime.

use emberline_tests::*;
use std::process::Command;

const SPIN: &str = "Work.Lines.Spin";
const DRIVE: &str = "Work.Lines.Drive";
/// No method is compiled again for being called often. The runtime reads its numbers as hexadecimal.
const NO_SECOND_TIER: &str = "DOTNET_TC_CallCountingDelayMs=FFFFFF";
const NO_REPLACED_LOOPS: &str = "DOTNET_TC_OnStackReplacement_InitialCounter=7FFFFFFF";
const LIBRARY: &str = "public static class Library {
    [System.Runtime.CompilerServices.MethodImpl(System.Runtime.CompilerServices.MethodImplOptions.NoInlining)]
    public static long Spin(long state) {
        for (long turn = 0; turn < 1000000; turn++) state = state * state + turn; // in the library
        return state;
    }
}";

/// Has a copy of the runtime, because `nobody` may not be able to reach the tools.
pub fn sandbox_with_runtime() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.shell(
        "root=$(dirname $(readlink -f $(command -v dotnet))); ln -s $root tools; mkdir -p runtime/shared; \
         cp -r $root/dotnet $root/host runtime; cp -r $root/shared/Microsoft.NETCore.App runtime/shared",
    );
    let framework = r#"{"name": "Microsoft.NETCore.App", "version": "8.0.0"}"#;
    let properties = r#"{"System.Globalization.Invariant": true}"#;
    sandbox.write(
        "app.runtimeconfig.json",
        format!(r#"{{"runtimeOptions": {{"framework": {framework}, "rollForward": "Major", "configProperties": {properties}}}}}"#),
    );
    sandbox
}

/// Runs the compiler alone, which takes a tenth of the time of `dotnet build`.
pub fn compile(sandbox: &Sandbox, arguments: &str) {
    sandbox.shell(&format!(
        "framework=$(ls -d runtime/shared/*/* | tail -1); compiler=$(ls tools/sdk/*/Roslyn/bincore/csc.dll | tail -1); \
         DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 dotnet $compiler -nologo -optimize -debug:portable {arguments} \
         -r:$framework/System.Private.CoreLib.dll -r:$framework/System.Runtime.dll -r:$framework/System.Console.dll"
    ));
}

fn sandbox_with_lines() -> Sandbox {
    let sandbox = sandbox_with_runtime();
    sandbox.add_workload("Lines.cs");
    compile(&sandbox, "-out:app.dll Lines.cs");
    sandbox
}

/// Its library is a package: the PDB is only in NuGet's cache, and the source only in the PDB.
fn sandbox_with_members() -> Sandbox {
    let sandbox = sandbox_with_runtime();
    sandbox.add_workload("Members.cs");
    sandbox.write("Library.cs", LIBRARY);
    compile(&sandbox, "-target:library -embed -out:Library.dll Library.cs");
    compile(&sandbox, "-r:Library.dll -out:app.dll Members.cs");
    sandbox.shell("rm Library.cs; lib=.nuget/packages/library/1.0.0/lib/net8.0; mkdir -p $lib; mv Library.pdb $lib");
    sandbox.write(
        "app.deps.json",
        r#"{"runtimeTarget": {"name": "net"},
            "targets": {"net": {"app/1.0.0": {"runtime": {"app.dll": {}}},
                                "Library/1.0.0": {"runtime": {"lib/net8.0/Library.dll": {}}}}},
            "libraries": {"app/1.0.0": {"type": "project", "sha512": ""},
                          "Library/1.0.0": {"type": "package", "sha512": "", "path": "library/1.0.0"}}}"#,
    );
    sandbox
}

/// Its sockets go with the sandbox, even if it is killed.
fn app(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.unprivileged(sandbox.path("runtime/dotnet"));
    command.arg("app.dll").env("TMPDIR", sandbox.path(""));
    command
}

fn start_warm(command: &mut Command) -> Running {
    let mut running = Running::start(command);
    running.line_with("ready");
    running
}

#[track_caller]
fn assert_line_has_time(sandbox: &Sandbox, bundle: &str, function: &str, comment: &str) {
    let annotated = sandbox.run(&format!("annotate {bundle} {function}")).succeeds().stdout;
    assert_has(annotated.lines().find(|line| line.ends_with(comment)).expect(&annotated), "%");
}

#[test]
#[ignore = "needs the .NET SDK: tests/run --all"]
fn lines_are_true_to_the_clock_in_every_tier() {
    let sandbox = sandbox_with_lines();
    for variables in ["", NO_SECOND_TIER, &format!("{NO_SECOND_TIER} {NO_REPLACED_LOOPS}")] {
        let command = format!("record --sampler perf -- env {variables} runtime/dotnet app.dll 1.3");
        let printed = sandbox.run(&command).succeeds().stdout;
        sandbox.assert_hot_lines(&printed, SPIN);
        sandbox.assert_calls(&printed, DRIVE);
        // A replaced loop neither hides its caller nor stands under itself.
        let report = sandbox.report("profile.ember");
        assert!(report.percent(DRIVE, "total") > report.percent(SPIN, "total") - 1.0, "{variables}");
    }
}

#[test]
#[ignore = "needs the .NET SDK: tests/run --all"]
fn lines_are_true_to_the_clock_in_a_process_that_was_running_and_ends() {
    let sandbox = sandbox_with_lines();
    let (printed, stderr) = sandbox.record_attached(app(&sandbox).arg("6"));
    assert_has(&stderr, "through its diagnostics socket");
    sandbox.assert_hot_lines(&printed, SPIN);
    sandbox.assert_calls(&printed, DRIVE);
}

#[test]
#[ignore = "needs the .NET SDK: tests/run --all"]
fn a_child_that_is_killed_has_the_names_of_its_source_whole_stacks_and_its_packages_lines() {
    let sandbox = sandbox_with_members();
    // The limit is of CPU time, so that busy cores do not shorten the run.
    sandbox.write("wrapper", format!("(ulimit -t 2; TMPDIR=$PWD {NO_SECOND_TIER} runtime/dotnet app.dll); true"));
    let report = sandbox.record("--sampler perf -- sh wrapper");
    for name in
        ["Box<T>.Box", "Members.Mix(long)", "Members.Mix(string[])", "Members.MixAsync", "Members.Main.{lambda#1}"]
    {
        assert_eq!(report.row(&format!("Work.{name}"))["source"], "verified");
    }
    assert_line_has_time(&sandbox, "profile.ember", "Work.Members.MixAsync", "after the await");
    assert_line_has_time(&sandbox, "profile.ember", "Work.Members.Chain", "kept on the stack");
    assert_line_has_time(&sandbox, "profile.ember", "Work.Members.Chain", "left out of the map");
    assert_line_has_time(&sandbox, "profile.ember", "Library.Spin", "in the library");

    sandbox.run("export profile.ember --format folded -o stacks").succeeds();
    let stacks = sandbox.read("stacks");
    assert_has(&stacks, "Work.Members.Main;Work.Members.Mix(string[]);System.String.Split");
    assert!(!stacks.contains(".dll+0x"), "{stacks}");
    let leaf = report.percent("Work.Members.Leaf", "total");
    assert!(leaf > 1.0);
    for caller in ["Work.Members.Wrapper", "Work.Members.Roots"] {
        assert!(report.percent(caller, "total") > 0.9 * leaf, "{stacks}");
    }
}

#[test]
#[ignore = "needs the .NET SDK: tests/run --all"]
fn a_service_is_watched_and_left_as_it_was() {
    let sandbox = sandbox_with_members();
    let running = start_warm(&mut app(&sandbox));
    let pid = running.0.id();
    // Each session holds a socket open.
    let count_sockets = || sandbox.shell_unprivileged(&format!("ls -l /proc/{pid}/fd | grep -c socket:")).stdout;
    let sockets_before = count_sockets();

    let untouched = sandbox.run(&format!("record -d 0.3 --no-runtime-setup -p {pid}")).succeeds();
    assert!(!untouched.stderr.contains("diagnostics socket"));
    assert_eq!(sandbox.report("profile.ember").percent("Work.Members.Main", "total"), 0.0);

    let mut watching = Running::start(&mut sandbox.command(&format!("watch -p {pid} --every 1 --dir windows")));
    let second_window = eventually("two windows", || {
        sandbox.shell("ls windows/*.ember 2>/dev/null || true").stdout.lines().nth(1).map(String::from)
    });
    watching.terminate();
    assert_line_has_time(&sandbox, &second_window, "Library.Spin", "in the library");
    eventually("the session to be gone", || (count_sockets() == sockets_before).then_some(()));
    assert_eq!(sandbox.shell(&format!("ls . /tmp | grep -c -e perf-{pid} -e jit-{pid} || true")).stdout.trim(), "0");
}

#[test]
#[ignore = "needs the .NET SDK: tests/run --all"]
fn a_process_without_a_socket_gets_a_cure() {
    let sandbox = sandbox_with_members();
    let running = start_warm(app(&sandbox).env("DOTNET_EnableDiagnostics", "0"));
    let recorded = sandbox.run(&format!("record -d 1.5 -p {}", running.0.id())).succeeds();
    assert_has(&recorded.stderr, "DOTNET_EnableDiagnostics=0");
    assert!(sandbox.report("profile.ember").caveats().contains(&"interpreter_unreadable"));
}

#[test]
#[ignore = "needs .NET: tests/run --all"]
fn allocations_have_their_line_and_class_and_what_is_live_is_unknown() {
    let sandbox = sandbox_with_runtime();
    sandbox.add_workload("Heaps.cs");
    compile(&sandbox, "-out:app.dll Heaps.cs");
    let truth: f64 = sandbox.run("record --memory -- runtime/dotnet app.dll").succeeds().stdout.trim().parse().unwrap();
    let report = sandbox.report("profile.ember --metric allocated --by line --label class=System.Int64[]");
    let row = &report.rows()[0];
    assert_eq!(
        (&row["function"], &row["line"]),
        (&"Heaps.Keep".into(), &sandbox.line_of("Heaps.cs", "the kept").into())
    );
    assert!((row["self"].as_f64().unwrap() / truth - 1.0).abs() < 0.15, "{row}, not {truth}");
    assert!(report.caveats().contains(&"live_bytes_unknown") && report["memory"][0]["live_bytes"].is_null());
    assert!(!report["metrics"].to_string().contains("live-at"));
}
