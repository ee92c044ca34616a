//! Node and TypeScript, to the line.

use emberline_tests::*;

const FUNCTIONS: LineFunctions = LineFunctions { hot: "work", caller: "drive" };

fn with_lines() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.add_workload("lines.js");
    sandbox
}

/// `lines.ts` is the workload with types, below so many lines that no line of its output is the same line of it.
fn with_typescript() -> Sandbox {
    let sandbox = with_lines();
    let types = format!("declare const process: any;\ninterface Padding {{\n{}}}\n", "  // More padding.\n".repeat(7));
    let typed = sandbox.read("lines.js").replace("(turns) {", "(turns: number): void {");
    sandbox.write("lines.ts", types + &typed.replace("drive(seconds)", "drive(seconds: number)"));
    sandbox.shell(&format!("rm lines.js; cp -r {}/target/tools/typescript/node_modules .", root().display()));
    sandbox
}

#[track_caller]
fn assert_place(report: &Report, function: &str, ending: &str, line: usize) {
    let row = report.row(function);
    assert!(row["file"].as_str().unwrap().ends_with(ending) && row["line"] == line, "{row}");
}

#[test]
fn lines_in_optimised_code() {
    let report = with_lines().assert_lines_of_launched("node lines.js 6", FUNCTIONS);
    assert_eq!(report.row("work")["source"], "verified");
}

#[test]
fn lines_in_interpreted_code() {
    with_lines().assert_lines_of_launched("node --jitless lines.js 6", FUNCTIONS);
}

#[test]
fn lines_in_baseline_code() {
    with_lines().assert_lines_of_launched("node --sparkplug --always-sparkplug --no-opt lines.js 6", FUNCTIONS);
}

#[test]
fn lines_of_a_process_that_runs_already() {
    let sandbox = with_lines();
    let (printed, said) = sandbox.record_attached(sandbox.unprivileged("node").args(["lines.js", "6"]));
    sandbox.assert_hot_lines(&printed, "work");
    sandbox.assert_calls(&printed, "drive");
    assert_has(&said, "Nothing was loaded into it");
    assert!(Coverage::of(&sandbox.path("profile.ember")).generated < 2.0);
}

#[test]
fn children_and_workers_have_names_and_lines_and_workers_take_the_flags() {
    let sandbox = with_lines();
    let script = "const { Worker } = require('worker_threads');
                  require('child_process').spawnSync(process.execPath, ['--jitless', 'lines.js', '0.5']);
                  const spin = 'function spin() { for (const end = Date.now() + 1000; Date.now() < end; ); }\\nspin();';
                  require('fs').writeFileSync('worker.js', spin);
                  new Worker('./worker.js', { execArgv: process.execArgv });
                  console.log(JSON.stringify(process.execArgv));";
    sandbox.write("main.js", script);
    assert_eq!(sandbox.run("record -- node --no-warnings main.js").succeeds().stdout, "[\"--no-warnings\"]\n");
    let report = sandbox.report("profile.ember");
    assert!(report.percent("work", "total") > 25.0 && report.percent("spin", "total") > 15.0, "{}", report.0);
    let coverage = Coverage::of(&sandbox.path("profile.ember"));
    assert!(coverage.innermost_with_line > 90.0, "{}", coverage.innermost_with_line);
}

#[test]
fn a_script_that_changes_meanwhile_keeps_the_text_that_ran() {
    let sandbox = Sandbox::default();
    let script = "require('fs').writeFileSync(__filename, '// Edited.\\n'.repeat(9));
                  function spin() {
                    for (const end = Date.now() + 500; Date.now() < end; ); // as it ran
                  }
                  spin();";
    sandbox.write("a.js", script);
    sandbox.shell("chmod a+w a.js");
    sandbox.record("-- node a.js");
    assert_has(&sandbox.run("annotate profile.ember spin").succeeds().stdout, "3 │                     for (const end");
}

#[test]
fn typescript_under_a_loader_that_compiles_in_memory() {
    let sandbox = with_typescript();
    let report = sandbox.assert_lines_of_launched("node_modules/.bin/tsx lines.ts 6", FUNCTIONS);
    assert_place(&report, "work", "/lines.ts", sandbox.line_of("lines.ts", "function work"));
}

#[test]
fn typescript_interpreted_with_a_map_beside_it() {
    let sandbox = with_typescript();
    sandbox
        .shell("node_modules/.bin/tsc --sourceMap --target es2020 --lib es2020 --typeRoots none --outDir out lines.ts");
    let line = sandbox.line_of("lines.ts", "function work");
    assert_place(
        &sandbox.assert_lines_of_launched("node --jitless out/lines.js 6", FUNCTIONS),
        "work",
        "/lines.ts",
        line,
    );

    // The map is of an older text now.
    sandbox.shell("sed -i '1i // A new line.' lines.ts; touch -d '-1 minute' out/*");
    let compiled_line = sandbox.line_of("out/lines.js", "function work");
    assert_place(&sandbox.record("-- node out/lines.js 0"), "work", "/out/lines.js", compiled_line);
}

#[test]
fn a_minified_bundle_that_runs_already_has_the_names_that_were_written() {
    let sandbox = with_typescript();
    sandbox.shell(
        "node_modules/.bin/esbuild --bundle --minify --sourcemap=inline --outfile=bundle.js lines.ts; rm lines.ts",
    );
    assert!(!sandbox.read("bundle.js").contains("work("));
    let (printed, _) = sandbox.record_attached(sandbox.unprivileged("node").args(["bundle.js", "6"]));
    sandbox.assert_hot_lines(&printed, "work");
    sandbox.assert_calls(&printed, "drive");
}

#[test]
fn without_a_map_no_line_of_the_typescript_is_shown() {
    let sandbox = with_typescript();
    let loader = "require.extensions['.ts'] = (module, path) =>
                    module._compile(require('typescript').transpile(require('fs').readFileSync(path, 'utf8'), { target: 'es2020' }), path);";
    sandbox.write("loader.js", loader);
    let report = sandbox.record("-- node -r ./loader.js lines.ts 0");
    assert!(report.row("work")["file"].as_str().unwrap().ends_with("/lines.ts (compiled).js"));
    assert_has(&sandbox.run("annotate profile.ember work").succeeds().stdout, "function work(turns) {");

    let from_logs = sandbox.record("--sampler perf -- node -r ./loader.js lines.ts 0");
    assert!(from_logs.row("work")["line"].is_null(), "{}", from_logs.row("work"));
}
