//! Spends 60%, 30% and 10% of its time in three functions, for as many CPU seconds as it is told.

extern "C" {
    fn clock() -> i64;
}

/// `black_box` keeps the loop from being unrolled. Unrolled, it spills a register, and the debug info gives those
/// instructions to the caller.
#[inline(always)]
fn stir(mut state: u64, turns: u64) -> u64 {
    for turn in 0..turns / 2 {
        let square = state.wrapping_mul(state);
        state = square.wrapping_add(std::hint::black_box(turn)).wrapping_mul(square).wrapping_add(turn);
    }
    state
}

#[inline(never)]
fn heavy(state: u64) -> u64 {
    stir(state, 6_000_000) // the hot line
}

#[inline(never)]
fn medium(state: u64) -> u64 {
    stir(state, 3_000_000)
}

#[inline(never)]
fn light(state: u64) -> u64 {
    stir(state, 1_000_000)
}

fn main() {
    let seconds: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut state = 3;
    // SAFETY: `clock` takes nothing and only reads a counter.
    while (unsafe { clock() } as f64) < seconds * 1e6 {
        state = std::hint::black_box(light(medium(heavy(state))));
    }
}
