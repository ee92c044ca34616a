//! Python's `marshal`, of versions 2 and 3. A tuple becomes a list, and a dictionary a list of pairs. The kinds of value
//! that a profile has only inside a piece of code become null.

use super::{MOST_DEPTH, Rewriter};

/// In a value's first byte, this says that later values may refer to it.
pub const IS_REFERRED_TO: u8 = 0x80;
const END_OF_DICTIONARY: u8 = b'0';
const DIGIT_BASE: f64 = 32768.0;

pub fn to_json(bytes: &[u8]) -> Result<String, String> {
    Rewriter::run(bytes, 0, value)
}

fn value(out: &mut Rewriter, depth: usize) -> Option<()> {
    if depth > MOST_DEPTH {
        return None;
    }
    let code = out.input.u8()?;
    let start = out.json.len();
    let slot = out.values.len();
    if code & IS_REFERRED_TO != 0 {
        out.values.push(0..0);
    }
    let kind = code & !IS_REFERRED_TO;
    match kind {
        b'N' | b'.' | b'T' | b'F' => out.json += "null",
        b'y' => out.input.take(16).map(|_| out.json += "null")?,
        b':' => out.write_list(3, |out| value(out, depth + 1))?,
        b'c' => code_object(out, depth)?,
        b'i' => out.input.u32().map(|number| out.write(number as i32))?,
        b'I' => out.input.u64().map(|number| out.write(number as i64))?,
        b'l' => long_integer(out)?,
        b'g' => out.input.u64().map(|bits| out.write(f64::from_bits(bits)))?,
        b'f' => out.input.u8().and_then(|length| out.write_float_from_text(length.into()))?,
        b'z' | b'Z' => out.input.u8().and_then(|length| out.write_text(length.into()))?,
        b's' | b't' | b'u' | b'a' | b'A' => out.input.u32().and_then(|length| out.write_text(length.into()))?,
        b')' => out.input.u8().and_then(|length| out.write_list(length.into(), |out| value(out, depth + 1)))?,
        b'(' | b'[' | b'>' => {
            out.input.u32().and_then(|length| out.write_list(length.into(), |out| value(out, depth + 1)))?
        }
        b'{' => dictionary(out, depth)?,
        b'r' => out.input.u32().and_then(|index| out.repeat(out.values.get(index as usize)?.clone()))?,
        b'R' => out.input.u32().and_then(|index| out.repeat(out.names.get(index as usize)?.clone()))?,
        _ => return None,
    }
    if kind == b't' {
        out.names.push(start..out.json.len());
    }
    if code & IS_REFERRED_TO != 0 {
        out.values[slot] = start..out.json.len();
    }
    Some(())
}

fn long_integer(out: &mut Rewriter) -> Option<()> {
    let signed_length = out.input.u32()? as i32;
    let digits = out.input.take(2 * u64::from(signed_length.unsigned_abs()))?.as_chunks().0.iter();
    let size = digits.rfold(0.0, |size, &digit| size * DIGIT_BASE + f64::from(u16::from_le_bytes(digit)));
    out.write(size * f64::from(signed_length.signum()));
    Some(())
}

/// `python -m profile` puts the compiled script where a name should be. It becomes a list of its parts, since later
/// values may refer to them: some numbers, eight values, a line, and one table or from Python 3.11 on two.
fn code_object(out: &mut Rewriter, depth: usize) -> Option<()> {
    out.input.take(20)?;
    // Python 3.8 to 3.10 have a sixth number. Otherwise the bytecode is next.
    if out.input.rest().first()? & !IS_REFERRED_TO != b's' {
        out.input.u32()?;
    }
    let mut has_two_tables = false;
    out.json.push('[');
    for part in 0..8 {
        let start = out.json.len();
        value(out, depth + 1)?;
        // The fifth is bytes in the newer layout, and a tuple in the older ones.
        has_two_tables |= part == 4 && out.json[start..].starts_with('"');
        out.json.push(',');
    }
    let _first_line = out.input.u32()?;
    out.write_list(1 + u64::from(has_two_tables), |out| value(out, depth + 1))?;
    out.json.push(']');
    Some(())
}

fn dictionary(out: &mut Rewriter, depth: usize) -> Option<()> {
    out.json.push('[');
    let start = out.json.len();
    while *out.input.rest().first()? != END_OF_DICTIONARY {
        if out.json.len() > start {
            out.json.push(',');
        }
        out.write_list(2, |out| value(out, depth + 1))?;
    }
    out.input.u8()?;
    out.json.push(']');
    Some(())
}
