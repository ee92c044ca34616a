//! Spends its time in a crate and in the standard library.

fn main() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut numbers: Vec<u64> = (0..60_000).map(|_| random.u64(..1_000_003)).collect();
        numbers.sort_unstable();
        std::hint::black_box(numbers);
    }
}
