//! Allocations of every allocator and runtime, held against the programs' own counts; leaks; and resident memory.
//!
//! Where a figure is of a few megabytes, the rate is set so that chance cannot reach the tolerance.
//!
//! Each `heaps` workload has a line marked "the kept" and one marked "the garbage", and prints the bytes of both.

use emberline_tests::*;
use serde_json::Value;

#[track_caller]
fn assert_near(found: f64, truth: f64, what: &str) {
    assert!((found / truth - 1.0).abs() < 0.15, "{what} has {found}, not {truth}");
}

fn total(sandbox: &Sandbox, arguments: &str) -> f64 {
    sandbox.report(arguments)["total"].as_f64().unwrap()
}

/// Gives what the program printed.
#[track_caller]
fn check_heap(sandbox: &Sandbox, file: &str, heap: &str, command: &str) -> Value {
    let printed = sandbox.shell_unprivileged(command).stdout;
    let truth: Value = serde_json::from_str(&printed).unwrap();
    let [kept, garbage] = ["keep", "churn"].map(|name| truth[name].as_f64().unwrap());
    for metric in ["allocated", "live-at-peak", "live-at-exit"] {
        let what = format!("{metric} of the kept, in {command},");
        assert_near(sandbox.bytes_on(&format!("{metric} --label heap={heap}"), file, "the kept"), kept, &what);
    }
    // Without a label, so that a byte which is on both heaps would show.
    assert_near(sandbox.bytes_on("allocated", file, "the kept"), kept, command);
    assert_near(sandbox.bytes_on("allocated", file, "the garbage"), garbage, command);
    assert!(sandbox.bytes_on("live-at-exit", file, "the garbage") < 0.03 * garbage, "{command}");
    truth
}

fn sandbox_with(workload: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.add_workload(workload);
    sandbox
}

#[track_caller]
fn check_every_form(sandbox: &Sandbox, how: &str, environment: &str) {
    const FILE: &str = "heaps.cpp";
    // Where Debian's mimalloc has no memory, it aborts.
    let argument = if how.contains("mimalloc") { "" } else { "throw" };
    sandbox.shell_unprivileged(&format!("{environment} ./emberline record --memory-rate 64K -- ./app {argument}"));
    let source = sandbox.read(FILE);
    let reports = ["allocated", "live-at-exit"]
        .map(|metric| sandbox.report(&format!("profile.ember --by line --metric {metric}")));
    for (line, text) in (1..).zip(source.lines()) {
        let [allocated, live] = reports.each_ref().map(|report| {
            let is_it = |row: &&Value| row["line"] == line && row["kind"] == "mine";
            report.rows().iter().find(is_it).map_or(0.0, |row| row["total"].as_f64().unwrap())
        });
        let what = format!("{text}, {how},");
        if text.contains("// kept") {
            assert_near(allocated, 20e6, &what);
            assert_near(live, 20e6, &what);
        } else if text.contains("// freed") {
            assert_near(allocated, 20e6, &what);
            assert_eq!(live, 0.0, "{what}");
        } else if text.contains("mmap(") && !how.contains("tcmalloc_minimal.a") {
            // That one puts an `mmap` of its own into the program, which is not seen.
            assert_eq!([allocated, live], [40 << 20, 20 << 20].map(f64::from), "{what}");
        }
    }
    assert!(!reports[0]["rows"].to_string().contains("operator new"), "{how}");
    // The allocator's own mappings do not count again.
    assert_near(reports[0]["total"].as_f64().unwrap(), 342e6, how);
}

#[test]
fn every_form_of_allocating_counts_once() {
    let sandbox = Sandbox::default();
    check_every_form(sandbox.build("heaps.cpp", "-g"), "with the C library's", "");
}

#[test]
#[ignore = "needs jemalloc, mimalloc and tcmalloc: tests/run --all"]
fn other_allocators_preloaded_linked_and_static() {
    let sandbox = Sandbox::default();
    sandbox.build("heaps.cpp", "-g");
    for library in ["libjemalloc.so", "libmimalloc.so", "libtcmalloc_minimal.so"] {
        check_every_form(&sandbox, library, &format!("LD_PRELOAD={library}"));
    }
    for flags in ["-ljemalloc", "-lmimalloc", "-ltcmalloc", "-l:libjemalloc_pic.a", "-l:libtcmalloc_minimal.a"] {
        check_every_form(sandbox.build("heaps.cpp", &format!("-g {flags}")), flags, "");
    }
}

#[test]
fn a_global_allocator_of_rust() {
    let sandbox = Sandbox::default();
    check_heap(sandbox.build("heaps.rs", "-g"), "heaps.rs", "native", "./emberline record --memory -- ./app");
    let inlined = sandbox.build("heaps.rs", "-g -O").record("--memory -- ./app");
    assert_has(&inlined["quality"]["caveats"].to_string(), "the compiler has inlined");
    assert!(inlined.caveats().contains(&"memory_unexplained"));
}

#[test]
#[ignore = "needs the crate mimalloc: tests/run --all"]
fn mimalloc_as_the_global_allocator_of_rust() {
    let sandbox = sandbox_with("heaps.rs");
    let package = "[package]\nname = 'app'\nedition = '2021'\n[[bin]]\nname = 'app'\npath = 'heaps.rs'\n[workspace]\n\
                   [features]\ncrate = []\n[dependencies]\nmimalloc = '0.1'\n[profile.release]\ndebug = true\n";
    sandbox.write("Cargo.toml", package);
    let choice = "#[global_allocator]\nstatic ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;\n";
    sandbox.write("heaps.rs", sandbox.read("heaps.rs") + choice);
    sandbox.shell("CARGO_TARGET_DIR=target cargo build --quiet --release --features crate; cp target/release/app .");
    check_heap(&sandbox, "heaps.rs", "native", "./emberline record --memory -- ./app");
}

#[test]
fn python_with_and_without_perf() {
    let sandbox = sandbox_with("heaps.py");
    sandbox.build("refuse.c", "");
    let python = std::env::var("EMBERLINE_TEST_PYTHON").unwrap_or("/usr/bin/python3".into());
    for wrapper in ["", "./app 1"] {
        let command = format!("{wrapper} ./emberline record --memory -- {python} heaps.py");
        let truth = check_heap(&sandbox, "heaps.py", "managed", &command);
        assert_near(sandbox.bytes_on("allocated", "heaps.py", "the growth"), truth["grow"].as_f64().unwrap(), "a list");
    }
}

#[test]
fn node_at_either_kind_of_exit() {
    let sandbox = sandbox_with("heaps.js");
    check_heap(&sandbox, "heaps.js", "managed", "./emberline record --memory -- node heaps.js");
    sandbox.write("heaps.js", sandbox.read("heaps.js") + "process.exit();\n");
    check_heap(&sandbox, "heaps.js", "managed", "./emberline record --memory -- sh -c 'node heaps.js'");
}

#[test]
#[ignore = "needs Java: tests/run --all"]
fn java_with_its_classes() {
    let sandbox = sandbox_with("Heaps.java");
    sandbox.shell("javac -g Heaps.java");
    for flag in ["-XX:+UseG1GC", "-XX:+UseSerialGC"] {
        let truth =
            check_heap(&sandbox, "Heaps.java", "managed", &format!("./emberline record --memory -- java {flag} Heaps"));
        for (class, name) in [("long[]", "keep"), ("java.lang.String[]", "churn")] {
            let found = total(&sandbox, &format!("profile.ember --metric allocated --label class={class}"));
            assert_near(found, truth[name].as_f64().unwrap(), class);
        }
    }
    // This collector has stopped by the time that the JVM says that it is ending.
    sandbox.shell_unprivileged("timeout 60 ./emberline record --memory -- java -XX:+UseZGC Heaps");
    assert_near(sandbox.bytes_on("live-at-exit", "Heaps.java", "the kept"), 101.6e6, "ZGC");
}

#[test]
#[ignore = "needs Go: tests/run --all"]
fn go_stripped_too_and_behind_a_shell() {
    let sandbox = sandbox_with("heaps.go");
    for (flags, command) in [("", "./app"), ("-ldflags='-s -w' -buildmode=pie", "sh -c './app; true'")] {
        sandbox.shell(&format!("GOCACHE=/tmp/emberline-test-go-cache go build -o app {flags} heaps.go"));
        check_heap(&sandbox, "heaps.go", "managed", &format!("./emberline record --memory -- {command}"));
    }
}

#[test]
#[ignore = "needs Ruby: tests/run --all"]
fn ruby_which_may_start_a_ractor() {
    let sandbox = sandbox_with("heaps.rb");
    check_heap(&sandbox, "heaps.rb", "managed", "./emberline record --memory -- ruby heaps.rb");
    sandbox.write("ractor.rb", "puts Ractor.new { Array.new(100_000) { Object.new }.size }.take");
    assert_eq!(sandbox.run("record --memory -- ruby ractor.rb").succeeds().stdout, "100000\n");
    assert!(sandbox.report("profile.ember").caveats().contains(&"frees_missed"));
}

#[test]
fn a_sanitizer_is_refused_or_left_unharmed() {
    let sandbox = Sandbox::default();
    sandbox.build("leaks.c", "-g -fsanitize=address");
    sandbox.run("record --memory -- ./app 0.01").fails(125, "built with AddressSanitizer");
    sandbox.shell_unprivileged("ASAN_OPTIONS=detect_leaks=0 ./emberline record --memory -- sh -c './app 0.01'");
}

#[test]
fn only_the_line_that_leaks_is_named_and_a_range_has_its_part() {
    let sandbox = Sandbox::default();
    let report = sandbox.build("leaks.c", "-g").record("--memory-rate 4096 -d 3 -- ./app 100");
    let growing =
        Vec::from_iter(report["findings"].as_array().unwrap().iter().filter(|found| found["kind"] == "memory_growth"));
    assert_eq!(Vec::from_iter(growing.iter().map(|found| &found["line"])), [sandbox.line_of("leaks.c", "the leak")]);
    let (_, rate) = growing[0]["message"].as_str().unwrap().split_once("by about ").unwrap();
    assert_near(rate.split_once(" MB a second").unwrap().0.parse().unwrap(), 4.0, "the rate");

    let middle = "live-at-exit --from 1 --to 2";
    assert_near(sandbox.bytes_on(middle, "leaks.c", "the leak"), 4e6, "a second of the leak");
    assert_near(total(&sandbox, &format!("profile.ember --metric {middle}")), 4e6, "all that is left of that second");
    let [peak] = &report["memory"].as_array().unwrap()[..] else { panic!("{}", report["memory"]) };
    for figure in ["private_bytes", "live_bytes"] {
        assert_near(peak[figure].as_f64().unwrap(), 12e6 + 6e6 + 3e6, figure);
    }
    assert!(!report.caveats().contains(&"memory_unexplained"));
}

#[test]
fn each_window_has_all_that_is_live_and_only_its_own_allocations() {
    let sandbox = Sandbox::default();
    sandbox.build("leaks.c", "-g").run("watch --memory-rate 4096 --dir windows --every 1 -- ./app 3.5").succeeds();
    let listed = sandbox.shell("ls windows/*.ember").stdout;
    let windows = Vec::from_iter(listed.lines());
    for (seconds, window) in (1..=3).zip(&windows) {
        sandbox.shell(&format!("cp {window} profile.ember"));
        assert_near(sandbox.bytes_on("allocated", "leaks.c", "the leak"), 4e6, window);
        assert_near(sandbox.bytes_on("live-at-exit", "leaks.c", "the leak"), 4e6 * f64::from(seconds), window);
        assert_near(sandbox.bytes_on("live-at-exit", "leaks.c", "the cache"), 6e6, window);
    }
    let compared = sandbox.run(&format!("diff {} {} --metric live-at-exit --json", windows[0], windows[2])).succeeds();
    let compared: Value = serde_json::from_str(&compared.stdout).unwrap();
    let total = &compared["total"];
    assert_near(total["after"].as_f64().unwrap() - total["before"].as_f64().unwrap(), 8e6, "the growth");
}

#[test]
fn running_out_of_descriptors_loses_nothing() {
    let sandbox = Sandbox::default();
    sandbox.build("leaks.c", "-g").record("--memory -- ./app descriptors");
    assert_near(total(&sandbox, "profile.ember --metric live-at-peak"), 100e6, "the peak");
    assert_near(total(&sandbox, "profile.ember --metric live-at-exit"), 7e6, "what is left");
}

#[test]
fn memory_that_no_allocation_explains_is_told_with_both_figures() {
    let sandbox = Sandbox::default();
    for (flags, explained, reason) in [("-g", "1.00 MB", "static data"), ("-g -static", "0 B", "statically linked")] {
        let report = sandbox.build("leaks.c", flags).record("--memory -- ./app unexplained");
        let caveats = report["quality"]["caveats"].as_array().unwrap();
        let message =
            caveats.iter().find(|caveat| caveat["kind"] == "memory_unexplained").unwrap()["message"].to_string();
        for phrase in ["up to 100 MB", &format!("explain only {explained}"), reason] {
            assert_has(&message, phrase);
        }
        assert!(sandbox.report("profile.ember --metric page-faults").percent("fill", "total") > 70.0);
    }
}

#[test]
fn the_rate_is_the_users_and_our_frames_are_the_profilers() {
    let sandbox = Sandbox::default();
    sandbox.build("leaks.c", "-g");
    for rate in [4_000.0, 400_000.0] {
        sandbox.record(&format!("--memory-rate {rate} -- ./app loop 1000000"));
        let report = sandbox.report("profile.ember --metric allocated");
        assert_near(report.samples(), 72e6 / rate, "the samples");
        assert_near(report["total"].as_f64().unwrap(), 72e6, "the bytes");
    }
    sandbox.run("record --memory-rate 0 -- ./app").fails(2, "from 1 to 1G");

    let report = sandbox.record("--memory -- ./app loop 100000000");
    assert!(report.percent("(profiler)", "self") > 3.0 && report.row("(profiler)")["kind"] == "unknown");
    assert!(!report.0.to_string().contains("libemberline") && !report.findings().contains(&"missing_symbols"));
    // Thinning has set in, and the sum allows for it.
    let allocated = sandbox.report("profile.ember --metric allocated");
    assert!(allocated.samples() < 0.2 * 7.2e9 / 32768.0);
    assert_near(allocated["total"].as_f64().unwrap(), 7.2e9, "the bytes");
    assert!(total(&sandbox, "profile.ember --metric live-at-peak") < 2e6);
}

#[test]
fn a_program_outlives_a_recorder_that_is_killed() {
    let sandbox = Sandbox::default();
    sandbox.build("leaks.c", "-g").write("job", "touch began; sleep 0.3; ./app loop 30000000; touch ended");
    sandbox.shell_unprivileged(
        "./emberline record --memory -- sh job > log 2>&1 & until [ -e began ]; do sleep 0.05; done; kill -9 $!",
    );
    eventually("the program ends", || sandbox.path("ended").exists().then_some(()));
    assert!(sandbox.read("log").trim().parse::<f64>().is_ok(), "{}", sandbox.read("log"));
}

#[test]
fn what_a_child_has_from_its_parent_is_not_unexplained() {
    let sandbox = Sandbox::default();
    let report = sandbox.build("leaks.c", "-g").record("--memory -- ./app fork");
    let private = report["memory"].as_array().unwrap().iter().map(|peak| peak["private_bytes"].as_f64().unwrap());
    assert_eq!(private.len(), 2);
    assert_near(private.sum(), 100e6, "the private memory of both");
    assert!(!report.caveats().contains(&"memory_unexplained"));
}

/// The program has a ring of 8 MB, whose entries live long enough to be moved to the old generation, and leaks nothing.
#[track_caller]
fn check_ring(sandbox: &Sandbox, file: &str, command: &str) {
    sandbox.record(&format!("--memory-rate 32K -d 3 -- {command}"));
    // ZGC's native tables do grow under that line, with each new page of its heap.
    let report = sandbox.report("profile.ember --metric live-at-exit --label heap=managed");
    assert!(!report.findings().contains(&"memory_growth"), "{command}");
    let live = sandbox.bytes_on("live-at-exit --label heap=managed", file, "the ring");
    assert!((4e6..12e6).contains(&live) && sandbox.bytes_on("allocated", file, "the ring") > 30e6, "{command}: {live}");
    assert!(!report.caveats().contains(&"garbage_counted"));

    sandbox.run(&format!("record --memory -- timeout -s KILL 2 {command}"));
    let killed = sandbox.report("profile.ember --metric live-at-exit");
    assert!(killed.caveats().contains(&"garbage_counted"));
    assert!(!killed["findings"].to_string().contains("it is a leak"));
}

#[test]
fn the_garbage_of_node_is_collected_when_the_time_is_up_or_said_to_be_counted() {
    let sandbox = Sandbox::default();
    let ring = "const ring = new Array(10000); let turn = 0;
        function step() { for (let count = 0; count < 500; count++) ring[turn++ % 10000] = new Array(94).fill(turn); } // the ring\n";
    for driver in
        ["setInterval(step, 10);", "for (;;) { step(); const until = Date.now() + 10; while (Date.now() < until); }"]
    {
        sandbox.write("ring.js", format!("{ring}{driver}"));
        check_ring(&sandbox, "ring.js", "node ring.js");
    }
}

#[test]
#[ignore = "needs Java: tests/run --all"]
fn the_garbage_of_java_is_collected_when_the_time_is_up_or_said_to_be_counted() {
    let sandbox = Sandbox::default();
    let source = "public class Ring { static byte[][] ring = new byte[10000][];
        public static void main(String[] arguments) throws Exception { for (int turn = 0; ; turn++) {
            ring[turn % 10000] = new byte[784]; // the ring
            if (turn % 500 == 0) Thread.sleep(10); } } }";
    sandbox.write("Ring.java", source);
    sandbox.shell("javac -g Ring.java");
    for collector in ["G1", "Z"] {
        check_ring(&sandbox, "Ring.java", &format!("java -XX:+Use{collector}GC Ring"));
    }
}
