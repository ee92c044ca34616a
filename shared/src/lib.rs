//! Everything that the `emberline` command and its web page have in common.
//!
//! The crate takes bytes and returns values. It touches no file, clock, kernel or DOM, so it runs
//! unchanged in a browser. Each module imports only from those listed before it:
//! [`text`], [`profile`], [`quality`], [`source`], [`bundle`], [`formats`], [`analysis`], [`query`].

pub mod analysis;
mod blocks;
pub mod bundle;
pub mod formats;
pub mod profile;
pub mod quality;
pub mod query;
pub mod sorting;
pub mod source;
pub mod text;

/// How files say what wrote them.
pub const WRITER: &str = concat!("emberline ", env!("CARGO_PKG_VERSION"));

#[cfg(test)]
mod fixtures;
