//! Repeats a measurement, and says it with its spread.

use std::time::Instant;

/// Slow peers get fewer rounds than are asked for.
const PATIENCE_S: u64 = 100;

pub fn rounds<T>(count: usize, mut round: impl FnMut() -> T) -> Vec<T> {
    let start = Instant::now();
    (0..count).take_while(|_| start.elapsed().as_secs() < PATIENCE_S).map(|_| round()).collect()
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let sorted = sorted(values);
    sorted[sorted.len() / 2]
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values
}

/// The median, with the least and the most.
pub fn spread(values: impl IntoIterator<Item = f64>) -> String {
    let values = sorted(values);
    let [least, middle, most] = [values[0], values[values.len() / 2], values[values.len() - 1]];
    let digits = (2.0 - middle.abs().log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{middle:.digits$} ({least:.digits$} to {most:.digits$})")
}

/// For many noisy rounds: the median, with its 95% interval by ranks.
pub fn median_with_interval(values: impl IntoIterator<Item = f64>) -> String {
    let values = sorted(values);
    let count = values.len();
    let outside = (count as f64 / 2.0 - 0.98 * (count as f64).sqrt() - 0.5).max(0.0) as usize;
    format!("{:.2} ({:.2} to {:.2})", values[count / 2], values[outside], values[count - 1 - outside])
}

/// Each pair is our figure and the peer's, from one round.
pub fn compare(what: &str, peer: &str, pairs: impl IntoIterator<Item = [f64; 2]>) {
    let pairs = Vec::from_iter(pairs);
    let column = |of: fn(&[f64; 2]) -> f64| spread(pairs.iter().map(of));
    let [ours, theirs, ratio] = [column(|pair| pair[0]), column(|pair| pair[1]), column(|pair| pair[1] / pair[0])];
    println!("{what}: ours {ours}; {peer} {theirs}; ratio {ratio}; {} rounds", pairs.len());
}
