//! Ruby's `Marshal`, version 4.8. Symbols become strings, and so do the keys of a hash.

use super::{MOST_DEPTH, Rewriter};

pub const VERSION: &[u8] = b"\x04\x08";

pub fn to_json(bytes: &[u8]) -> Result<String, String> {
    Rewriter::run(bytes, VERSION.len(), value)
}

/// A first byte up to four gives the number of bytes that follow. Any other is the number itself, five further from zero.
fn small_integer(out: &mut Rewriter) -> Option<i64> {
    let first = out.input.u8()? as i8;
    if first.unsigned_abs() > 4 {
        return Some(i64::from(first - 5 * first.signum()));
    }
    let mut bytes = [if first < 0 { 0xff } else { 0 }; 8];
    let given = out.input.take(first.unsigned_abs().into())?;
    bytes[..given.len()].copy_from_slice(given);
    Some(i64::from_le_bytes(bytes))
}

fn length(out: &mut Rewriter) -> Option<u64> {
    small_integer(out)?.try_into().ok()
}

fn value(out: &mut Rewriter, depth: usize) -> Option<()> {
    if depth > MOST_DEPTH {
        return None;
    }
    let kind = out.input.u8()?;
    let start = out.json.len();
    let slot = out.values.len();
    let is_object = b"l\"f[{u".contains(&kind);
    if is_object {
        out.values.push(0..0);
    }
    match kind {
        b'0' => out.json += "null",
        b'T' | b'F' => out.write(kind == b'T'),
        b'i' => small_integer(out).map(|number| out.write(number))?,
        b'l' => big_integer(out)?,
        b'f' => length(out).and_then(|length| out.write_float_from_text(length))?,
        b'"' => length(out).and_then(|length| out.write_text(length))?,
        b':' => {
            length(out).and_then(|length| out.write_text(length))?;
            out.names.push(start..out.json.len());
        }
        b';' => length(out).and_then(|index| out.repeat(out.names.get(usize::try_from(index).ok()?)?.clone()))?,
        b'@' => length(out).and_then(|index| out.repeat(out.values.get(usize::try_from(index).ok()?)?.clone()))?,
        b'[' => length(out).and_then(|length| out.write_list(length, |out| value(out, depth + 1)))?,
        b'{' => hash(out, depth)?,
        b'I' => with_attributes(out, depth)?,
        // An object that dumps itself, such as a time in a profile's metadata: its class, then its bytes.
        b'u' => {
            out.json.push('[');
            value(out, depth + 1)?;
            length(out).and_then(|length| out.input.take(length))?;
            out.json.push(']');
        }
        _ => return None,
    }
    if is_object {
        out.values[slot] = start..out.json.len();
    }
    Some(())
}

fn big_integer(out: &mut Rewriter) -> Option<()> {
    let is_negative = out.input.u8()? == b'-';
    let given = length(out).and_then(|pairs| out.input.take(2 * pairs))?;
    let mut bytes = [0; 16];
    bytes.get_mut(..given.len())?.copy_from_slice(given);
    out.json += &format!("{}{}", if is_negative { "-" } else { "" }, u128::from_le_bytes(bytes));
    Some(())
}

fn hash(out: &mut Rewriter, depth: usize) -> Option<()> {
    out.json.push('{');
    for index in 0..length(out)? {
        if index > 0 {
            out.json.push(',');
        }
        let start = out.json.len();
        // A key is known to be a number only once it is read, so room is kept for its first quotation mark.
        out.json.push(' ');
        value(out, depth + 1)?;
        if !out.json.ends_with('"') {
            out.json.replace_range(start..=start, "\"");
            out.json.push('"');
        }
        out.json.push(':');
        value(out, depth + 1)?;
    }
    out.json.push('}');
    Some(())
}

/// A string's attributes give its encoding. They are not part of the JSON, but later values may refer to them.
fn with_attributes(out: &mut Rewriter, depth: usize) -> Option<()> {
    value(out, depth + 1)?;
    let end = out.json.len();
    let first_value = out.values.len();
    let first_name = out.names.len();
    for _ in 0..2 * length(out)? {
        value(out, depth + 1)?;
    }
    out.json.truncate(end);
    // Their text is gone, so a reference to one gives the value's last character. Only other attributes refer to them.
    for range in out.values[first_value..].iter_mut().chain(&mut out.names[first_name..]) {
        *range = end - 1..end;
    }
    Some(())
}
