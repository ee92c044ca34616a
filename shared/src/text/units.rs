//! Figures in the units a person would say: 38 ms, 1.2 GB, 2,997.

/// Nanoseconds in one of `unit`, if it is a unit of time.
pub fn nanoseconds_in(unit: &str) -> Option<f64> {
    match unit {
        "nanoseconds" => Some(1.0),
        "microseconds" => Some(1e3),
        "milliseconds" => Some(1e6),
        "seconds" => Some(1e9),
        _ => None,
    }
}

pub fn amount(value: f64, unit: &str) -> String {
    match nanoseconds_in(unit) {
        Some(scale) => duration(value * scale),
        None if unit == "bytes" => bytes(value),
        None if value < 0.0 => format!("-{}", amount(-value, unit)),
        None if value.fract() == 0.0 && (0.0..1e15).contains(&value) => count(value as u64),
        None if value.abs() >= 1e15 => format!("{value:.3e}"),
        None => format!("{value:.3}").trim_end_matches('0').trim_end_matches('.').into(),
    }
}

pub fn duration(nanoseconds: f64) -> String {
    let steps = [(1.0, "ns"), (1e3, "µs"), (1e6, "ms"), (1e9, "s")];
    match nanoseconds {
        0.0 => "0 ms".into(),
        7200e9.. => format!("{:.1} h", nanoseconds / 3600e9),
        600e9.. => format!("{:.1} min", nanoseconds / 60e9),
        _ => scaled(nanoseconds, &steps),
    }
}

/// Two times, with as many digits as tell them apart and give the stretch between them to a tenth.
pub fn time_range(start_ns: f64, end_ns: f64) -> String {
    let length_ns = (end_ns - start_ns).max(1.0);
    if end_ns <= 10.0 * length_ns {
        return format!("{} to {}", duration(start_ns), duration(end_ns));
    }
    let (size, unit) = if end_ns >= 1e9 { (1e9, "s") } else { (1e6, "ms") };
    let decimals = (10.0 * size / length_ns).log10().ceil().max(0.0) as usize;
    format!("{:.decimals$} {unit} to {:.decimals$} {unit}", start_ns / size, end_ns / size)
}

/// Round times between two, in nanoseconds, each with just the digits that tell it from the next.
pub fn time_marks(start: f64, end: f64) -> Vec<(f64, String)> {
    let rough = ((end - start) / 8.0).max(1.0);
    let power = 10f64.powf(rough.log10().floor());
    let step =
        [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|&step| step >= rough).unwrap_or(10.0 * power);
    let (size, unit) = if end >= 1e9 { (1e9, "s") } else { (1e6, "ms") };
    let decimals = (size / step).log10().ceil().max(0.0) as usize;
    let times = (0..10).map(|index| ((start / step).ceil() + f64::from(index)) * step).take_while(|&time| time < end);
    times.map(|time| (time, format!("{:.decimals$} {unit}", time / size))).collect()
}

pub fn bytes(bytes: f64) -> String {
    scaled(bytes, &[(1.0, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB"), (1e12, "TB")])
}

/// Three significant digits in the largest unit that the rounded value reaches.
fn scaled(value: f64, steps: &[(f64, &str)]) -> String {
    let reached = steps.iter().rev().find(|(size, _)| value.abs() >= size * 0.9995);
    let (size, name) = reached.unwrap_or(&steps[0]);
    let value = value / size;
    let decimals = match value.abs() {
        _ if *size == 1.0 => 0,
        99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$} {name}")
}

pub fn count(count: u64) -> String {
    let digits = count.to_string();
    let mut grouped = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// A count with its noun: `1 file`, `2,048 files`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A share of one, which is never rounded to nothing or to everything.
pub fn percent(share: f64) -> String {
    match share {
        _ if share > 0.0 && share < 0.0005 => "<0.1%".into(),
        _ if (0.9995..1.0 - 1e-9).contains(&share) => ">99.9%".into(),
        _ => format!("{:.1}%", share * 100.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_spoken() {
        assert_eq!(amount(38e6, "nanoseconds"), "38.0 ms");
        assert_eq!(amount(999_900.0, "microseconds"), "1.00 s");
        assert_eq!(amount(1.2e9, "bytes"), "1.20 GB");
        assert_eq!(amount(1_234_567.0, "count"), "1,234,567");
        assert_eq!(amount(0.125, "count"), "0.125");
        assert_eq!(duration(900e9), "15.0 min");
        assert_eq!([percent(0.0), percent(1e-5), percent(0.9999)], ["0.0%", "<0.1%", ">99.9%"]);
    }
}
