//! A short recording leaves out the colder files of libraries, and nothing else.

use emberline_tests::*;

const PASSES: usize = 12;
/// This many fill the 600 kB that a short run has for libraries, beside the hot file.
const PASSES_THAT_FIT: usize = 4;

fn padded(code: &str, bytes: usize) -> String {
    format!("{code}\n{}", "// A line of padding, forty bytes long.\n".repeat(bytes / 40))
}

/// `main` calls `spin` through each of twelve library files. Four of them, chosen by its argument, get most of the time.
fn project() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.shell("mkdir library");
    let spin = "#include <time.h>\nvoid spin(int ms) {\n  clock_t end = clock() + ms * 1000;\n  \
                while (clock() < end) for (volatile int turn = 0; turn < 50000; turn++);\n}";
    sandbox.write("library/spin.c", padded(spin, 150_000));
    let mut declarations = String::from("#include <stdlib.h>\n");
    let mut calls = String::new();
    for pass in 0..PASSES {
        let code = format!("void spin(int);\nvoid pass_{pass}(int ms) {{\n  spin(ms);\n}}");
        sandbox.write(&format!("library/pass_{pass}.c"), padded(&code, 100_000));
        declarations += &format!("void pass_{pass}(int);\n");
        calls += &format!("  pass_{pass}({} == warm ? 60 : 15);\n", pass / PASSES_THAT_FIT);
    }
    let main = format!("{declarations}int main(int count, char **words) {{\n  int warm = atoi(words[1]);\n{calls}}}");
    sandbox.write("main.c", padded(&main, 900_000));
    sandbox.shell("gcc -O0 -g main.c library/*.c -o app");
    sandbox
}

fn passes_with_source(report: &Report) -> Vec<usize> {
    Vec::from_iter((0..PASSES).filter(|pass| report.row(&format!("pass_{pass}"))["source"] == "likely"))
}

#[test]
fn the_warmest_files_stay_and_the_others_can_be_added() {
    let sandbox = project();
    let report = sandbox.record("--sampler perf --not-mine library -- ./app 1");
    assert_eq!(passes_with_source(&report), [4, 5, 6, 7]);
    assert_eq!(report.row("spin")["source"], "likely");
    assert_eq!(report.row("pass_0")["source"], "missing");
    assert!(sandbox.unpacked("profile.ember").contains(&sandbox.read("main.c")), "the user's file is not whole");
    let annotated = sandbox.run("annotate profile.ember pass_0");
    assert_has(&(annotated.stdout + &annotated.stderr), "left out to keep this short recording small");

    let all = Vec::from_iter(0..PASSES);
    sandbox.run("enrich profile.ember --binary ./app -o enriched.ember").succeeds();
    assert_eq!(passes_with_source(&sandbox.report("enriched.ember")), all);
    assert_eq!(passes_with_source(&sandbox.record("--sampler perf --not-mine library --sources all -- ./app 1")), all);
}

#[test]
fn a_merge_has_each_function_once_with_the_text_that_either_kept() {
    let sandbox = project();
    for warm in [0, 2] {
        sandbox.run(&format!("record --sampler perf --not-mine library -o {warm}.ember -- ./app {warm}")).succeeds();
    }
    sandbox.run("merge 0.ember 2.ember -o profile.ember").succeeds();
    let report = sandbox.report("profile.ember");
    assert_eq!(passes_with_source(&report), [0, 1, 2, 3, 8, 9, 10, 11]);
    let passes = report.rows().iter().filter(|row| row["function"].as_str().unwrap().starts_with("pass_"));
    assert_eq!(passes.count(), PASSES);
}
