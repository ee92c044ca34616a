//! Programs that we did not write: recorded without privileges, and by perf as root.

use emberline_tests::*;
use std::collections::HashMap;

const REDIS: &str = "redis-server --port 0 --unixsocket redis.sock --save '' > /dev/null & sleep 0.5
    redis-benchmark -s redis.sock -q -n 150000 -P 4 -t set,get,lpush,zadd > /dev/null
    redis-cli -s redis.sock shutdown nosave; wait";
const WEB_SERVER: &str = r#"/usr/bin/python3 - <<END 2> /dev/null
import concurrent.futures, functools, http.server, threading, urllib.request
handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="/usr/include")
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
def fetch(_):
    opener.open(f"http://127.0.0.1:{server.server_port}/").read()
list(concurrent.futures.ThreadPoolExecutor(4).map(fetch, range(1000)))
END"#;
/// Emberline shows a Python function in the place of the interpreter's own functions that run it, and perf shows those.
const PYTHON: &str = "Python and its interpreter";
const MAKE: &str =
    "cd zstd; make -s -j2 CFLAGS=-O1 $(ls common/*.c decompress/*.c dictBuilder/*.c | sed 's/c$/o/'); rm */*.o";
const RUSTC: &str = "rust/bin/rustc --edition 2021 -O --crate-type lib --cfg 'feature=\"std\"' --cfg 'feature=\"string\"' \
                     --cap-lints allow regex-lite/src/lib.rs -o out$(id -u).rlib";

pub fn beside_perf(sandbox: &Sandbox) {
    if !is_root() {
        return not_run("perf must run as root to see the kernel");
    }
    copy_inputs(sandbox);
    println!("| Program | Samples | Whole stacks | Unattributed | Largest difference in perf's top ten, in points |");
    for (name, script) in [
        ("rustc", RUSTC),
        ("redis", REDIS),
        ("tar", "for turn in $(seq 20); do tar cf - /usr/include 2> /dev/null | cat > /dev/null; done"),
        ("make -j", MAKE),
        ("A Python web server", WEB_SERVER),
    ] {
        sandbox.write("job", script);
        sandbox.shell("perf record -q -N -e cpu-clock -F 999 -o perf.data -- sh job");
        sandbox.run("record -- sh job").succeeds();
        let ours = own_shares(sandbox);
        let difference = |(function, percent): &(String, f64)| (ours.get(function).unwrap_or(&0.0) - percent).abs();
        let theirs = costliest_by_perf(sandbox);
        let worst = theirs.iter().max_by(|one, other| difference(one).total_cmp(&difference(other))).unwrap();
        let report = sandbox.report("profile.ember");
        println!(
            "| {name} | {} | {:.1}% | {:.1}% | {:.1} (`{}`, {:.1}% by perf) |",
            report.samples(),
            100.0 - report.percent("[cut stack]", "total"),
            report.percent("(unattributed)", "self"),
            difference(worst),
            worst.0,
            worst.1
        );
    }
}

/// The compiler is copied because an unprivileged user may not be able to enter root's home.
fn copy_inputs(sandbox: &Sandbox) {
    sandbox.shell(
        "mkdir rust; cp -r \"$(rustc --print sysroot)\"/bin \"$(rustc --print sysroot)\"/lib rust
         cargo init -q --vcs none --name inputs inputs; cd inputs
         cargo add -q regex-lite@0.1 zstd-sys@2 --no-default-features; cargo vendor -q > /dev/null
         mv vendor/regex-lite ../regex-lite; mv vendor/zstd-sys/zstd/lib ../zstd
         chmod -R a+rwX ../regex-lite ../zstd",
    );
}

/// Each function's own share, in percent.
fn own_shares(sandbox: &Sandbox) -> HashMap<String, f64> {
    let report = sandbox.report("profile.ember --hide-inlined");
    let mut shares = HashMap::new();
    for row in report.rows() {
        let percent = 100.0 * row["self"].as_f64().unwrap() / report["total"].as_f64().unwrap();
        let is_python = row["file"].as_str().is_some_and(|file| file.ends_with(".py") || file.starts_with("<frozen"));
        let function = if is_python { PYTHON } else { row["function"].as_str().unwrap() };
        *shares.entry(plain_name(function)).or_default() += percent;
    }
    shares
}

/// The ten named user functions that have the largest shares of all time, the kernel's included.
fn costliest_by_perf(sandbox: &Sandbox) -> Vec<(String, f64)> {
    let table = sandbox.shell("perf report -i perf.data --stdio -q --no-children --sort dso,sym").stdout;
    let mut shares = HashMap::<_, f64>::new();
    for line in table.lines() {
        let Some((percent, place)) = line.split_once('%') else { continue };
        let Some((module, function)) = place.split_once("[.] ") else { continue };
        let function = if module.trim().starts_with("python3") { PYTHON } else { function.trim() };
        if !function.starts_with("0x") {
            *shares.entry(plain_name(function)).or_default() += percent.trim().parse::<f64>().unwrap();
        }
    }
    let mut functions = Vec::from_iter(shares);
    functions.sort_by(|one, other| other.1.total_cmp(&one.1));
    functions.truncate(10);
    functions
}

/// perf leaves out a C++ function's parameters, and of the C library's many names for a function it may choose another.
fn plain_name(function: &str) -> String {
    let function = function.replace("(anonymous namespace)::", "");
    let name = function.split(['(', '@']).next().unwrap();
    let name = name.trim_start_matches("__GI_").trim_start_matches("__libc_").trim_start_matches('_');
    name.trim_end_matches("64").replace("memmove", "memcpy")
}
