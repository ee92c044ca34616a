//! `--memory` beside heaptrack, tracemalloc and memray: what it costs, and whether the bytes agree. Also the
//! heaps of the newest runtimes, which the tests do not install.

use crate::figures::{rounds, seconds, spread};
use crate::languages::{has_micromamba, install};
use emberline_tests::*;

const OURS: &str = "./emberline record --memory --";
const HEAPTRACK: &str = "heaptrack -o track";
const COMPILER_RUN: &str = "clang++ -std=c++17 -w -O2 -c symptoms.cpp";
const NATIVE_PROGRAMS: [&str; 3] = [
    COMPILER_RUN,
    "perl -e 'my %h; $h{$_ x 9} = [split //] for 1..200000; print scalar keys %h'",
    "gdb -batch -ex 'info line main' -ex 'info types Stream' ./emberline",
];
/// Parses a part of Python's own library and keeps the trees. It calls few Python functions, since memray makes each such call
/// allocate a frame, and counts that.
const PYTHON_PROGRAM: &str = "import ast, glob, os\n\
    trees = [ast.parse(open(path).read()) for path in sorted(glob.glob(os.path.dirname(os.__file__) + '/*.py'))]\n";
/// memray counts a resized block whole. This gives that sum, and the one with only each block's growth.
const MEMRAY_SUMS: &str = "import memray\n\
    sizes, whole, grown, last = {}, 0, 0, 0\n\
    for record in memray.FileReader('memray.bin').get_allocation_records():\n    \
        kind = memray.AllocatorType(record.allocator).name\n    \
        if kind.endswith('FREE') or kind == 'MUNMAP':\n        last = sizes.pop(record.address, 0)\n        continue\n    \
        whole += record.size\n    \
        grown += max(record.size - last, 0) if kind.endswith('REALLOC') else record.size\n    \
        sizes[record.address], last = record.size, 0\n\
    print(whole, grown)\n";

pub fn cost(sandbox: &Sandbox) {
    sandbox.build("leaks.c", "-g").add_workload("symptoms.cpp");
    // Each times itself, so that no recorder's start and end are in the figure.
    sandbox.write("compile", format!("/usr/bin/time -o took -f %e {COMPILER_RUN}"));
    let of_loop = |recorder: &str, turns: f64| {
        let printed = sandbox.shell_unprivileged(&format!("{recorder} ./app loop {turns}")).stdout;
        printed.lines().find_map(|line| line.parse::<f64>().ok()).unwrap() / turns
    };
    let all = rounds(9, || {
        let alone = of_loop("", 2e8);
        // heaptrack gets fewer turns, or it would take minutes.
        [of_loop(OURS, 2e8) / alone, of_loop(HEAPTRACK, 2e6) / alone, alone * 1e9]
    });
    let [ours, theirs, alone] = [0, 1, 2].map(|index| spread(all.iter().map(|round| round[index])));
    println!("a loop of small blocks, {alone} ns a turn, times as long: ours {ours}; heaptrack {theirs}");

    let all = rounds(15, || {
        let [alone, ours, of_cpu] = ["", OURS, "./emberline record --"].map(|recorder| {
            sandbox.shell_unprivileged(&format!("{recorder} sh compile"));
            sandbox.read("took").trim().parse::<f64>().unwrap()
        });
        // It follows no child, so its own start and end are counted.
        let theirs = seconds(|| drop(sandbox.shell_unprivileged(&format!("{HEAPTRACK} {COMPILER_RUN}"))));
        [ours / alone, of_cpu / alone, theirs / alone, alone]
    });
    let [ours, of_cpu, theirs, alone] = [0, 1, 2, 3].map(|index| spread(all.iter().map(|round| round[index])));
    println!("{COMPILER_RUN}, {alone} s, times as long: ours {ours}, or without --memory {of_cpu}; heaptrack {theirs}");
}

/// Allocated and peak megabytes, in five runs.
fn our_figures(sandbox: &Sandbox, command: &str) -> String {
    let all = rounds(5, || {
        sandbox.shell_unprivileged(&format!("{OURS} {command}"));
        ["allocated", "live-at-peak"]
            .map(|metric| sandbox.report(&format!("profile.ember --metric {metric}"))["total"].as_f64().unwrap() / 1e6)
    });
    let [allocated, peak] = [0, 1].map(|index| spread(all.iter().map(|round| round[index])));
    format!("ours allocated {allocated}, peak {peak}")
}

fn numbers(sandbox: &Sandbox, script: &str) -> Vec<f64> {
    sandbox.shell(script).stdout.split_whitespace().map(|word| word.parse::<f64>().unwrap() / 1e6).collect()
}

pub fn agreement(sandbox: &Sandbox) {
    sandbox.add_workload("symptoms.cpp");
    for command in NATIVE_PROGRAMS {
        let script = format!(
            "rm -f track.*; {HEAPTRACK} {command} > /dev/null 2>&1; \
             heaptrack_print track.* -H sizes -F peaks --flamegraph-cost-type peak > /dev/null; \
             awk '{{ sum += $1 * $2 }} END {{ print sum }}' sizes; awk '{{ sum += $NF }} END {{ print sum }}' peaks; rm -f track.* *.o"
        );
        let theirs = numbers(sandbox, &script);
        println!("{command}, MB: {}; heaptrack {theirs:.1?}", our_figures(sandbox, command));
    }
    sandbox.write("parse.py", PYTHON_PROGRAM);
    sandbox.write("sums.py", MEMRAY_SUMS);
    let peak = numbers(
        sandbox,
        "/usr/bin/python3 -X tracemalloc -c \"exec(open('parse.py').read()); import tracemalloc; print(tracemalloc.get_traced_memory()[1])\"",
    );
    let sums = numbers(
        sandbox,
        "/usr/bin/python3 -m venv env; env/bin/pip -q install memray; \
         env/bin/memray run -q --trace-python-allocators -o memray.bin parse.py; env/bin/python sums.py",
    );
    let ours = our_figures(sandbox, "/usr/bin/python3 parse.py");
    println!("Python, MB: {ours}; tracemalloc's peak {peak:.1?}; memray's allocated, whole and by growth, {sums:.1?}");
}

struct Runtime {
    package: &'static str,
    workload: &'static str,
    /// A script that prints the release and builds the workload.
    build: &'static str,
    command: &'static str,
}

const RUNTIMES: [Runtime; 5] = [
    Runtime { package: "nodejs", workload: "heaps.js", build: "node --version", command: "runtime/bin/node heaps.js" },
    Runtime {
        package: "openjdk",
        workload: "Heaps.java",
        build: "javac -version; javac -g Heaps.java",
        command: "runtime/bin/java Heaps",
    },
    Runtime { package: "python", workload: "heaps.py", build: "python -V", command: "runtime/bin/python heaps.py" },
    Runtime {
        package: "ruby",
        workload: "heaps.rb",
        build: "ruby -e 'puts RUBY_VERSION'",
        command: "runtime/bin/ruby heaps.rb",
    },
    Runtime {
        package: "go-nocgo",
        workload: "heaps.go",
        build: "go env GOVERSION; CGO_ENABLED=0 GOCACHE=$PWD/cache go build -o app heaps.go",
        command: "./app",
    },
];

pub fn newest_runtimes(sandbox: &Sandbox) {
    if !has_micromamba() {
        return;
    }
    println!("| Runtime | Kept: allocated | Kept: live at the exit | Garbage: allocated | Garbage: live at the exit |");
    for Runtime { package, workload, build, command } in RUNTIMES {
        sandbox.add_workload(workload);
        let release = install(sandbox, package, build);
        let truth: serde_json::Value =
            serde_json::from_str(&sandbox.shell_unprivileged(&format!("{OURS} {command}")).stdout).unwrap();
        let mut row = format!("| {package} {release} |");
        for (comment, name) in [("the kept", "keep"), ("the garbage", "churn")] {
            for metric in ["allocated", "live-at-exit"] {
                let share = sandbox.bytes_on(metric, workload, comment) / truth[name].as_f64().unwrap();
                row += &format!(" {:.0}% |", 100.0 * share);
            }
        }
        println!("{row}");
    }
}
