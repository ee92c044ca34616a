//! What recording a JVM's calls costs a service.

use crate::figures::spread;
use emberline_tests::*;

const H2: &str = "/usr/share/java/h2.jar";
const ROUNDS: usize = 5;
/// On two cores the JIT has not finished after these.
const WARMING_S: usize = 12;
const COUNTED_S: usize = 6;

pub fn throughput(sandbox: &Sandbox) {
    sandbox.add_workload("Shop.java");
    sandbox.shell(&format!("javac -g -cp {H2} -d out Shop.java"));
    let requests_a_second = |recorder: &str| {
        let script = format!("{recorder} java -cp out:{H2} shop.Shop load {}", WARMING_S + COUNTED_S);
        let each_second: Vec<f64> = serde_json::from_str(&sandbox.shell_unprivileged(&script).stdout).unwrap();
        each_second[WARMING_S..].iter().sum::<f64>() / COUNTED_S as f64
    };
    let cases = [
        ("samples alone", ""),
        ("a method that no request calls", "--calls shop.Shop.listen"),
        ("a method that every request calls", "--calls shop.Pricing.total --max-calls 100000"),
    ];
    let mut alone = Vec::new();
    let mut recorded = cases.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        alone.push(requests_a_second(""));
        for (rates, (_, options)) in recorded.iter_mut().zip(cases) {
            rates.push(requests_a_second(&format!("./emberline record {options} --")));
        }
    }
    let report = sandbox.report("profile.ember");
    println!("not recorded: {} requests a second; {ROUNDS} rounds", spread(alone.iter().copied()));
    for (rates, (name, _)) in recorded.iter().zip(cases) {
        let over = |others: &[f64]| spread(rates.iter().zip(others).map(|(rate, other)| rate / other));
        println!("{name}: {} of that; {} of that with samples alone", over(&alone), over(&recorded[0]));
    }
    println!("the last run has {} calls; caveats {:?}", report["calls"].as_array().unwrap().len(), report.caveats());
}
