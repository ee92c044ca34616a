//! The kernel's own names.

use crate::os::idle::{Ahead, Room};
use emberline_shared::text::demangle::demangle;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// In a longer run a module may well be loaded, and the time to read the list again does not matter.
const MOST_AGE: Duration = Duration::from_secs(10);

static READ_AHEAD: Mutex<Option<Ahead<List>>> = Mutex::new(None);

struct List {
    read_at: Instant,
    symbols: Vec<Symbol>,
}

struct Symbol {
    address: u64,
    /// `None` for a symbol that only marks where the code before it ends.
    function: Option<String>,
}

pub fn kernel_address(symbol: &[u8]) -> Option<u64> {
    let text = std::fs::read_to_string("/proc/kallsyms").ok()?;
    let line = text.lines().find(|line| line.rsplit(' ').next().is_some_and(|name| name.as_bytes() == symbol))?;
    u64::from_str_radix(line.split(' ').next()?, 16).ok().filter(|&address| address != 0)
}

/// The kernel takes a fifth of a second to write its list, which is better spent while the program runs.
pub fn read_kernel_symbols_ahead() {
    let has_free_core = Room::of_this_machine().and_then(Room::free_cores).is_some_and(|free| free > 0);
    if has_free_core && let Ok(mut ahead) = READ_AHEAD.lock() {
        *ahead = Ahead::start(|| List { read_at: Instant::now(), symbols: read_symbols() });
    }
}

fn read_symbols() -> Vec<Symbol> {
    let text = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let mut symbols: Vec<_> = text.lines().filter_map(parse_symbol).collect();
    symbols.sort_by_key(|symbol| symbol.address);
    symbols
}

/// A lookup over `/proc/kallsyms`. It finds nothing where this user is shown zeros for addresses.
pub fn kernel_symbols() -> impl Fn(u64) -> Option<String> {
    let ahead = READ_AHEAD.lock().ok().and_then(|mut ahead| ahead.take()?.result());
    let ahead = ahead.filter(|list| list.read_at.elapsed() < MOST_AGE).map(|list| list.symbols);
    let symbols = ahead.unwrap_or_else(read_symbols);
    move |address| {
        let next = symbols.partition_point(|symbol| symbol.address <= address);
        // Past the last symbol lies generated code, of which the list says nothing.
        if next == symbols.len() {
            return None;
        }
        symbols[..next].last()?.function.as_deref().map(demangle)
    }
}

// ffffffff81000000 T _stext
// ffffffffc0203010 t nf_log_unset	[nf_log]
fn parse_symbol(line: &str) -> Option<Symbol> {
    let mut fields = line.split_ascii_whitespace();
    let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|&address| address != 0)?;
    let is_code = matches!(fields.next()?, "t" | "T" | "w" | "W");
    let name = fields.next()?;
    let is_function = is_code && !name.ends_with("etext");
    Some(Symbol { address, function: is_function.then(|| name.to_string()) })
}
