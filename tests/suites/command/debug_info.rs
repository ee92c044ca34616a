//! Debug info is found wherever it is kept, and never taken from another build.

use emberline_tests::*;

/// Whether the inlined function is known, which takes the whole of DWARF.
fn has_inlined_frames(report: &Report) -> bool {
    report.rows().iter().any(|row| row["function"] == "light" && row["source"] != "missing" && row["line"].is_number())
}

const SEPARATE: &str = "objcopy --only-keep-debug app info; strip app";

#[test]
fn every_place_and_packing_gives_lines_and_inlined_frames() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("split.c");
    let in_id_folder = format!(
        "gcc -O2 -g split.c -o app; {SEPARATE}; at=debug/.build-id/$(./emberline buildid app | sed 's|..|&/|').debug; mkdir -p ${{at%/*}}; mv info $at"
    );
    for build in [
        "gcc -O2 -g -gz=zlib split.c -o app",
        "gcc -O2 -g split.c -o app; objcopy --compress-debug-sections=zlib-gnu app",
        "gcc -O2 -g split.c -o app; objcopy --compress-debug-sections=zstd app",
        "gcc -O2 -g -gsplit-dwarf split.c -o app",
        "clang -O2 -g -gsplit-dwarf -c split.c; clang split.o -o app",
        "gcc -O2 -gdwarf-4 -gsplit-dwarf split.c -o app; dwp -e app; rm *.dwo",
        &format!("gcc -O2 -g -Wl,--build-id=none split.c -o app; {SEPARATE}; objcopy --add-gnu-debuglink=info app"),
        &in_id_folder,
    ] {
        sandbox.shell(&format!("rm -rf app* info debug *.dwo; mkdir debug; {build}"));
        assert!(has_inlined_frames(&sandbox.record("--debug-dir debug -- ./app 0.3")), "{build}");
    }
    for packing in ["packed", "unpacked"] {
        let report = sandbox.build("split.rs", &format!("-O -g -Csplit-debuginfo={packing}")).record("-- ./app 0.2");
        assert_eq!(report.row("split::stir")["source"], "likely", "{packing}");
    }
}

#[test]
fn debug_info_of_another_build_is_never_used() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("split.c");
    for build in [
        format!(
            "gcc -O2 -g split.c -o app; {SEPARATE}; objcopy --add-gnu-debuglink=info app; gcc -O1 -g split.c -o info"
        ),
        format!(
            "gcc -O2 -g -Wl,--build-id=none split.c -o app; {SEPARATE}; objcopy --add-gnu-debuglink=info app; gcc -O1 -g split.c -o info"
        ),
        "gcc -O2 -g -gsplit-dwarf -c split.c; gcc split.o -o app; gcc -O1 -g -gsplit-dwarf -c split.c".into(),
    ] {
        sandbox.shell(&build);
        assert_eq!(sandbox.record("-- ./app 0.3").percent("light", "total"), 0.0, "{build}");
    }
}

#[test]
fn mini_debug_info_gives_names() {
    let sandbox = Sandbox::default();
    sandbox
        .build("split.c", "")
        .shell(&format!("{SEPARATE}; xz info; objcopy --add-section .gnu_debugdata=info.xz app"));
    assert!(sandbox.record("-- ./app 0.2").percent("heavy", "self") > 30.0);
}

#[test]
fn debuginfod_gives_symbols_and_source_and_they_are_cached() {
    let sandbox = Sandbox::default();
    ["split.c", "debuginfod.sh"].into_iter().for_each(|name| sandbox.add_workload(name));
    sandbox.shell("mkdir served; mv split.c served; cd served; gcc -O2 -g split.c -o app; strip app -o ../app");
    sandbox.shell_unprivileged("unshare --user --map-root-user --net sh debuginfod.sh");
    for (run, asks) in [("served", true), ("cached", false)] {
        assert!(has_inlined_frames(&sandbox.report(&format!("{run}.ember"))));
        assert_has(&sandbox.run(&format!("annotate {run}.ember heavy")).stdout, "from debuginfod");
        assert_eq!(sandbox.read(&format!("{run}.log")).contains("for the debug info of app"), asks);
    }
}

#[test]
fn a_silent_debuginfod_costs_one_time_out() {
    let (sandbox, silent) = (Sandbox::default(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command = sandbox.build("split.c", "-s").command("record -- ./app 0.1");
    command.env("DEBUGINFOD_URLS", format!("http://{}", silent.local_addr().unwrap())).env("DEBUGINFOD_TIMEOUT", "1");
    assert_eq!(Run::of(&mut command).succeeds().stderr.matches("did not answer in time").count(), 1);
}
