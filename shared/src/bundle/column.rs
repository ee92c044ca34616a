//! One column of numbers as bytes that deflate well: all the lowest bytes, then the next, and so on.

#[derive(Clone, Copy, PartialEq)]
pub enum Coding {
    Plain = 0,
    /// Zigzag-coded differences, for values that are close to their neighbours.
    Delta = 1,
    /// The bits of an `f64`.
    Float = 2,
}

pub fn encode(coding: Coding, values: impl Iterator<Item = u64>) -> Vec<u8> {
    let mut previous = 0u64;
    let coded: Vec<u64> = values
        .map(|value| match coding {
            Coding::Delta => {
                let step = value.wrapping_sub(std::mem::replace(&mut previous, value)) as i64;
                ((step << 1) ^ (step >> 63)) as u64
            }
            Coding::Plain | Coding::Float => value,
        })
        .collect();
    let width = coded.iter().fold(1, |all, value| all | value).ilog2() / 8 + 1;
    let mut bytes = Vec::with_capacity(2 + coded.len() * width as usize);
    bytes.extend([coding as u8, width as u8]);
    for plane in 0..width {
        bytes.extend(coded.iter().map(|value| (value >> (8 * plane)) as u8));
    }
    bytes
}

pub fn encode_weights(weights: &[f64]) -> Vec<u8> {
    if weights.iter().all(|&weight| weight as u64 as f64 == weight) {
        encode(Coding::Plain, weights.iter().map(|&weight| weight as u64))
    } else {
        encode(Coding::Float, weights.iter().map(|weight| weight.to_bits()))
    }
}

/// Decodes exactly `rows` values, handing each to `convert` with the column's coding.
pub fn decode<T>(bytes: &[u8], rows: usize, convert: impl Fn(u64, Coding) -> Option<T>) -> Option<Vec<T>> {
    // Small enough to stay in cache while each plane is laid over it.
    const BLOCK: usize = 4096;
    let (&[coding, width @ 1..=8], planes) = bytes.split_first_chunk()? else {
        return None;
    };
    let coding = *[Coding::Plain, Coding::Delta, Coding::Float].get(usize::from(coding))?;
    if Some(planes.len()) != rows.checked_mul(width.into()) {
        return None;
    }
    let mut values = Vec::with_capacity(rows);
    let mut previous = 0u64;
    for start in (0..rows).step_by(BLOCK) {
        let mut block = [0u64; BLOCK];
        let block = &mut block[..BLOCK.min(rows - start)];
        for (plane, bytes) in planes.chunks_exact(rows).enumerate() {
            for (value, &byte) in block.iter_mut().zip(&bytes[start..]) {
                *value |= u64::from(byte) << (8 * plane);
            }
        }
        for &mut coded in block {
            previous = match coding {
                Coding::Delta => previous.wrapping_add((coded >> 1) ^ (coded & 1).wrapping_neg()),
                Coding::Plain | Coding::Float => coded,
            };
            values.push(convert(previous, coding)?);
        }
    }
    Some(values)
}
