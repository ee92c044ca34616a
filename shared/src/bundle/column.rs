//! One column of numbers as bytes that deflate well: all the lowest bytes, then the next, and so on.

use crate::blocks::{self, BLOCK};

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

/// Decodes exactly `rows` values, handing each to `convert` with the column's coding. It must accept zero.
pub fn decode<T: Copy>(bytes: &[u8], rows: usize, convert: impl Fn(u64, Coding) -> Option<T>) -> Option<Vec<T>> {
    let (&[coding, width @ 1..=8], planes) = bytes.split_first_chunk()? else {
        return None;
    };
    let coding = *[Coding::Plain, Coding::Delta, Coding::Float].get(usize::from(coding))?;
    if Some(planes.len()) != rows.checked_mul(width.into()) {
        return None;
    }
    let (mut values, mut is_valid) = (Vec::with_capacity(rows), true);
    let (stand_in, mut block, mut previous) = (convert(0, coding)?, vec![0; BLOCK], 0);
    blocks::each(0..rows, &mut |part| {
        let block = &mut block[..part.len()];
        gather(block, planes, rows, part.start, (coding == Coding::Delta).then_some(&mut previous));
        values.extend(block.iter().map(|&value| {
            convert(value, coding).unwrap_or_else(|| {
                is_valid = false;
                stand_in
            })
        }));
    });
    is_valid.then_some(values)
}

/// Lays the planes over a block of rows. With the value before them, it adds their differences up.
fn gather(block: &mut [u64], planes: &[u8], rows: usize, start: usize, previous: Option<&mut u64>) {
    block.fill(0);
    for (plane, bytes) in planes.chunks_exact(rows).enumerate() {
        let bytes = &bytes[start..];
        (0..block.len()).for_each(|row| block[row] |= u64::from(bytes[row]) << (8 * plane));
    }
    if let Some(previous) = previous {
        for coded in block {
            *previous = previous.wrapping_add((*coded >> 1) ^ (*coded & 1).wrapping_neg());
            *coded = *previous;
        }
    }
}
