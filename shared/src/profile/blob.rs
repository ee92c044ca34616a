//! Bytes that stay compressed until somebody asks for them.

use sha2::{Digest, Sha256};
use std::borrow::Cow;
use std::io::Read;

#[derive(Clone, Debug)]
pub enum Blob {
    Plain(Vec<u8>),
    Deflated { bytes: Vec<u8>, size: u64 },
}

impl Blob {
    /// `None` if the compressed bytes are damaged.
    pub fn bytes(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Plain(bytes) => Some(bytes.into()),
            Self::Deflated { bytes, size } => inflate(bytes, *size).map(Cow::Owned),
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Plain(bytes) => bytes.len() as u64,
            Self::Deflated { size, .. } => *size,
        }
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

/// Inflates a raw deflate stream that must come to exactly `size` bytes.
pub fn inflate(deflated: &[u8], size: u64) -> Option<Vec<u8>> {
    // Deflate cannot shrink anything further, so a larger claim is a lie and gets no memory.
    const BEST_RATIO: u64 = 1032;
    if size > (deflated.len() as u64 + 1) * BEST_RATIO {
        return None;
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(usize::try_from(size + 1).ok()?).ok()?;
    flate2::bufread::DeflateDecoder::new(deflated).take(size + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 == size).then_some(bytes)
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    crate::text::hex(&Sha256::digest(bytes))
}
