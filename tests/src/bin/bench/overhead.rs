//! What being recorded costs a program.

use crate::command::PERF_RECORD;
use crate::figures::{median_with_interval, rounds};
use emberline_tests::*;

pub fn slowdown_and_loss(sandbox: &Sandbox) {
    sandbox.build("gaps.c", "-g");
    let mut recorders = vec![("ours", "./emberline record -F"), ("perf", &*format!("{PERF_RECORD} -F").leak())];
    let samply = "samply record --save-only -o samply.json.gz -r";
    match Run::of(sandbox.unprivileged("sh").args(["-c", &format!("{samply} 99 true")])).status {
        0 => recorders.push(("samply", samply)),
        _ => println!("samply is left out: it is not installed, or may not record here"),
    }
    stops(sandbox);
    let cores = std::thread::available_parallelism().unwrap().get();
    for (hz, threads) in [(999, 1), (99, 1), (999, cores)] {
        let percent = |recorder: &str| {
            sandbox.shell_unprivileged(&format!("{recorder} ./app {threads}")).stdout.trim().parse::<f64>().unwrap()
        };
        let mut lost = 0;
        let all = rounds(41, || {
            let alone = percent("");
            let round =
                Vec::from_iter(recorders.iter().map(|(_, recorder)| percent(&format!("{recorder} {hz} --")) - alone));
            lost += sandbox.report("profile.ember")["quality"]["lost_samples"].as_u64().unwrap();
            round
        });
        let each = recorders
            .iter()
            .enumerate()
            .map(|(index, (name, _))| format!("{name} {}", median_with_interval(all.iter().map(|round| round[index]))));
        println!(
            "{hz} Hz, {threads} of {cores} cores busy, % of time taken: {}; ours less perf's {}; we lost {lost} samples; {} rounds",
            Vec::from_iter(each).join("; "),
            median_with_interval(all.iter().map(|round| round[0] - round[1])),
            all.len()
        );
    }
}

/// The same where threads are stopped, at the usual rates; and all the CPU time that recording Python takes.
fn stops(sandbox: &Sandbox) {
    sandbox.shell("mv app gaps");
    sandbox.build("refuse.c", "").shell("mv app refuse; cp gaps app");
    let percent = |recorder: &str| {
        sandbox.shell_unprivileged(&format!("{recorder} ./app 1")).stdout.trim().parse::<f64>().unwrap()
    };
    for recorder in ["./emberline record --sampler stop --", "./refuse 1 ./emberline record --"] {
        let slowdowns = rounds(15, || percent(recorder) - percent(""));
        println!("{recorder}: % of time taken {}", median_with_interval(slowdowns.into_iter()));
    }
    sandbox.add_workload("split.py");
    let ratios = rounds(3, || {
        let script = "/usr/bin/time -o used -f '%U %S' ./emberline record -- /usr/bin/python3 split.py 5";
        sandbox.shell_unprivileged(script);
        sandbox.read("used").split_whitespace().map(|figure| figure.parse::<f64>().unwrap()).sum::<f64>() / 5.0
    });
    println!("Python, the CPU time of all over the program's: {ratios:.3?}");
}
