//! Code and threads are shown under the names that are theirs.

use emberline_tests::*;

const FOLD: &str = "-fno-ipa-icf -ffunction-sections -Wl,--icf=all";
const LINKERS: [&str; 2] = ["-fuse-ld=gold", "-fuse-ld=lld -B$(rustc --print target-libdir)/../bin/gcc-ld"];

#[test]
fn folded_functions_are_shown_together_and_aliases_are_not() {
    let sandbox = Sandbox::default();
    for linker in LINKERS {
        for debug in ["-g", ""] {
            let report = sandbox.build("folded.c", &format!("{FOLD} {linker} {debug}")).record("-- ./app");
            assert!(report.percent("never | often (folded)", "self") > 25.0, "{linker} {debug}: {}", report.0);
            assert!(report.row("never | often (folded)")["line"].is_null());
            assert!(report.percent("single", "self") > 25.0, "{linker} {debug}: {}", report.0);
        }
        let report = sandbox.build("folded.cpp", &format!("{FOLD} {linker} -g")).record("-- ./app");
        assert!(report.percent("Never::run() | Often::run() (folded)", "self") > 25.0, "{}", report.0);
        assert_has(&sandbox.run("report profile.ember").succeeds().stdout, "Never::run | Often::run (folded)");
        assert!(report.percent("Built::Built()", "self") > 25.0, "{}", report.0);
    }
}

#[test]
fn aliases_in_assembly_are_not_taken_for_folded_functions() {
    let sandbox = Sandbox::default();
    let declare = |name| format!(".globl {name}\n.type {name}, @function\n{name}:\n");
    let body = "dec %rdi\njnz count\nret\n.size count, . - count\n.size __count, . - __count\n";
    sandbox.write("count.s", declare("count") + &declare("__count") + body);
    sandbox.write("main.c", "void count(long); int main(void) { count(1000000000); }");
    sandbox.shell("gcc -g main.c count.s -z noexecstack -o app");
    let report = sandbox.record("-- ./app");
    assert!(report.percent("count", "self") + report.percent("__count", "self") > 90.0, "{}", report.0);
}

#[test]
fn remapped_text_keeps_its_names_but_lends_them_to_nothing_else() {
    let sandbox = Sandbox::default();
    sandbox.build("remap.c", "-g -ldl").shell("gcc -O2 -g -shared -fPIC remap.c -o work.so");
    for mode in ["own", "library ./work.so", "file ./work.so"] {
        let report = sandbox.record(&format!("-- ./app {mode}"));
        assert!(report.percent("work", "self") > 90.0, "{mode}: {}", report.0);
        assert!(report.percent("main", "total") > 90.0, "{mode}: {}", report.0);
    }
    let reused = sandbox.record("-- ./app reuse ./work.so");
    assert_eq!(reused.percent("work", "total"), 0.0);
    assert!(reused.percent("[generated code]", "self") > 90.0, "{}", reused.0);

    let mut running = Running::start(sandbox.unprivileged("./app").arg("own"));
    running.line_with("moved");
    let attached = sandbox.record(&format!("-p {}", running.0.id()));
    assert!(attached.percent("work", "self") > 90.0, "{}", attached.0);
}

#[test]
fn a_thread_is_shown_under_the_name_that_it_had_at_the_time() {
    let sandbox = Sandbox::default();
    sandbox.build("jobs.c", "-g").record("-- ./app");
    for (thread, function) in [("worker", "prepare"), ("parsing", "parse"), ("rendering", "render")] {
        let report = sandbox.report(&format!("profile.ember --thread {thread}"));
        assert!(report.percent(function, "total") > 90.0, "{thread}: {}", report.0);
    }
}
