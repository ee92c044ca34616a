//! A thousand known calls, and calls that leave by a panic.

use std::hint::black_box;

#[derive(Clone, Copy)]
enum Mode {
    Plain,
    Double,
}

#[inline(never)]
fn score(id: i32, name: &str, weight: f64, values: &[u16], mode: Mode, flag: bool) -> i64 {
    let sum: i64 = values.iter().map(|&value| i64::from(value)).sum();
    let quotes = name.bytes().filter(|&byte| byte == b'"').count() as i64;
    i64::from(id) * 3 + quotes + (weight * 4.0) as i64 + sum + mode as i64 + i64::from(flag)
}

#[inline(never)]
fn risky(n: u32) -> u32 {
    assert!(n % 2 == 0);
    n * 10
}

fn main() {
    for id in 0..1000u16 {
        let (name, mode) = (format!("n\"{id}\\\né"), if id % 3 == 0 { Mode::Double } else { Mode::Plain });
        let (values, weight) = ([id, 7], f64::from(id) / 4.0);
        black_box(score(i32::from(id) - 500, &name, weight, black_box(&values), mode, id % 2 == 1));
    }
    std::panic::set_hook(Box::new(|_| {}));
    for n in 0..10 {
        let _ = black_box(std::panic::catch_unwind(|| risky(black_box(n))));
    }
}
