//! Python's `marshal`, of versions 2 and 3. A tuple becomes a list, and a dictionary a list of pairs.

use super::{MOST_DEPTH, Rewriter};

/// In a value's first byte, this says that later values may refer to it.
pub const IS_REFERRED_TO: u8 = 0x80;
const END_OF_DICTIONARY: u8 = b'0';
const BITS_OF_A_DIGIT: u32 = 15;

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
        b'N' => out.json += "null",
        b'i' => out.input.u32().map(|number| out.write(number as i32))?,
        b'I' => out.input.u64().map(|number| out.write(number as i64))?,
        b'l' => long_integer(out)?,
        b'g' => out.input.u64().map(|bits| out.write(f64::from_bits(bits)))?,
        b'f' => out.input.u8().and_then(|length| out.write_float_from_text(length.into()))?,
        b'z' | b'Z' => out.input.u8().and_then(|length| out.write_text(length.into()))?,
        b's' | b't' | b'u' | b'a' | b'A' => out.input.u32().and_then(|length| out.write_text(length.into()))?,
        b')' => out.input.u8().and_then(|length| out.write_list(length.into(), |out| value(out, depth + 1)))?,
        b'(' | b'[' => out.input.u32().and_then(|length| out.write_list(length.into(), |out| value(out, depth + 1)))?,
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
    let mut size = 0i64;
    for place in 0..signed_length.unsigned_abs() {
        let digit = i64::from(out.input.u16()?);
        size = size.checked_add(digit.checked_mul(2i64.checked_pow(place * BITS_OF_A_DIGIT)?)?)?;
    }
    out.write(size * i64::from(signed_length.signum()));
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
