//! Finds the line of an instruction in a code object's table. CPython has had four formats of that table.

use emberline_shared::profile::{Line, line};

/// From 3.6 on, bytecode comes in units of two bytes.
pub const UNIT_BYTES: i64 = 2;
/// In 3.10, this step in lines marks a range that has no line.
const NO_LINE_STEP: i8 = i8::MIN;
/// The kinds of entry in the table of 3.11. The kinds below these stay on the same line.
const SAME_LINE_KIND: u8 = 10;
const TWO_LINES_ON_KIND: u8 = 12;
const NO_COLUMNS_KIND: u8 = 13;
const LONG_KIND: u8 = 14;
const NO_LOCATION_KIND: u8 = 15;
/// Only the first byte of an entry has this bit.
const ENTRY_BIT: u8 = 0x80;
/// A number has six bits in each byte, lowest first, and this bit in all of its bytes but the last.
const MORE_BIT: u8 = 0x40;
const MOST_NUMBER_BYTES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineFormat {
    /// 2.7: pairs of a step in bytes and a step in lines, which lead to where the next line starts.
    UnsignedSteps,
    /// 3.6 to 3.9: the same, but a step in lines can be negative.
    SignedSteps,
    /// 3.10: pairs of a range's length in bytes and the step to that range's line.
    Ranges,
    /// From 3.11 on: entries of varying length, which hold columns too.
    Locations,
}

/// `offset` is in bytes, and is negative in a frame that has not started. Some instructions belong to no line.
pub fn line_at(format: LineFormat, table: &[u8], first_line: i32, offset: i64) -> Option<Line> {
    let first_line = i64::from(first_line);
    if offset < 0 {
        return line(first_line);
    }
    let step = match format {
        LineFormat::UnsignedSteps => in_steps(table, offset, i64::from),
        LineFormat::SignedSteps => in_steps(table, offset, |step| step.cast_signed().into()),
        LineFormat::Ranges => in_ranges(table, offset)?,
        LineFormat::Locations => in_locations(table, offset)?,
    };
    line(first_line + step)
}

fn in_steps(table: &[u8], offset: i64, line_step: fn(u8) -> i64) -> i64 {
    let mut start = 0;
    let mut lines = 0;
    for &[bytes, step] in table.as_chunks().0 {
        start += i64::from(bytes);
        if start > offset {
            break;
        }
        lines += line_step(step);
    }
    lines
}

fn in_ranges(table: &[u8], offset: i64) -> Option<i64> {
    let mut end = 0;
    let mut lines = 0;
    for &[bytes, step] in table.as_chunks().0 {
        let step = step.cast_signed();
        end += i64::from(bytes);
        if step != NO_LINE_STEP {
            lines += i64::from(step);
        }
        if offset < end {
            return (step != NO_LINE_STEP).then_some(lines);
        }
    }
    None
}

/// An entry's first byte is `1kkkkuuu`: its kind, and one less than the number of units that it covers.
fn in_locations(table: &[u8], offset: i64) -> Option<i64> {
    let mut end = 0;
    let mut lines = 0;
    for (index, &byte) in table.iter().enumerate() {
        if byte & ENTRY_BIT == 0 {
            continue;
        }
        let kind = (byte >> 3) & 0b1111;
        end += (i64::from(byte & 0b111) + 1) * UNIT_BYTES;
        lines += match kind {
            SAME_LINE_KIND..=TWO_LINES_ON_KIND => i64::from(kind - SAME_LINE_KIND),
            NO_COLUMNS_KIND | LONG_KIND => signed_number(&table[index + 1..])?,
            _ => 0,
        };
        if offset < end {
            return (kind != NO_LOCATION_KIND).then_some(lines);
        }
    }
    None
}

/// The lowest bit of the number is its sign.
fn signed_number(bytes: &[u8]) -> Option<i64> {
    let mut number = 0;
    for (index, &byte) in bytes.iter().take(MOST_NUMBER_BYTES).enumerate() {
        number |= i64::from(byte & (MORE_BIT - 1)) << (6 * index);
        if byte & MORE_BIT == 0 {
            return Some(if number & 1 == 0 { number >> 1 } else { -(number >> 1) });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::LineFormat::*;
    use super::*;

    const FORMATS: [LineFormat; 4] = [UnsignedSteps, SignedSteps, Ranges, Locations];
    const FIRST_LINE: i32 = 100_000;

    /// Some units of bytecode. `step` leads from the last line to theirs, if they have one.
    struct Run {
        units: u8,
        step: Option<i64>,
    }

    fn random_run(format: LineFormat, random: &mut fastrand::Rng) -> Run {
        let step = match format {
            UnsignedSteps => Some(random.i64(0..=255)),
            SignedSteps => Some(random.i64(-128..=127)),
            Ranges | Locations if random.u8(..8) == 0 => None,
            Ranges => Some(random.i64(-127..=127)),
            Locations if random.bool() => Some(random.i64(0..3)),
            Locations => Some(random.i64(-3000..3000)),
        };
        Run { units: random.u8(1..=8), step }
    }

    fn location_entry(run: &Run, random: &mut fastrand::Rng) -> Vec<u8> {
        let head = |kind: u8| ENTRY_BIT | kind << 3 | (run.units - 1);
        let Some(step) = run.step else { return vec![head(NO_LOCATION_KIND)] };
        if step == 0 && random.bool() {
            return vec![head(random.u8(..SAME_LINE_KIND)), random.u8(..128)];
        }
        if (0..3).contains(&step) {
            return vec![head(SAME_LINE_KIND + step as u8), random.u8(..128), random.u8(..128)];
        }
        let has_columns = random.bool();
        let mut entry = vec![head(if has_columns { LONG_KIND } else { NO_COLUMNS_KIND })];
        let mut number = step.abs() << 1 | i64::from(step < 0);
        while number >= 64 {
            entry.push(MORE_BIT | (number % 64) as u8);
            number /= 64;
        }
        entry.push(number as u8);
        if has_columns {
            entry.extend([0, 5, 9]);
        }
        entry
    }

    #[test]
    fn every_instruction_gets_the_line_that_was_encoded() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            for format in FORMATS {
                let mut table = Vec::new();
                let mut expected = Vec::new();
                let mut current = i64::from(FIRST_LINE);
                let mut last_bytes = 0;
                for _ in 0..20 {
                    let run = random_run(format, &mut random);
                    let step_byte = run.step.unwrap_or(NO_LINE_STEP.into()) as u8;
                    match format {
                        UnsignedSteps | SignedSteps => table.extend([last_bytes, step_byte]),
                        Ranges => table.extend([run.units * 2, step_byte]),
                        Locations => table.extend(location_entry(&run, &mut random)),
                    }
                    last_bytes = run.units * 2;
                    current += run.step.unwrap_or(0);
                    expected.extend(vec![run.step.and(line(current)); run.units.into()]);
                }
                for (unit, &expected) in (0..).zip(&expected) {
                    let found = line_at(format, &table, FIRST_LINE, unit * UNIT_BYTES);
                    assert_eq!(found, expected, "seed {seed}, {format:?}, unit {unit}");
                }
            }
        }
    }

    #[test]
    fn a_frame_that_has_not_started_is_on_its_first_line() {
        for format in FORMATS {
            assert_eq!(line_at(format, &[0, 1], 7, -2), Line::new(7));
        }
    }

    #[test]
    fn garbage_causes_no_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let table: Vec<_> = (0..random.usize(..40)).map(|_| random.u8(..)).collect();
            for format in FORMATS {
                line_at(format, &table, random.i32(..), random.i64(-4..400));
            }
        }
    }
}
