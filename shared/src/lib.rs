//! Everything that the `emberline` command and its web page have in common.
//!
//! The crate takes bytes and returns values. It touches no file, clock, kernel or DOM, so it runs
//! unchanged in a browser. Each module imports only from those listed before it:
//! [`text`], [`profile`], [`quality`], [`source`], [`bundle`], [`formats`], [`analysis`], [`edit`], [`view`],
//! [`export`], [`query`]. An item that has moved from one to another is still reachable at its old path.
//!
//! # The hottest lines of a bundle
//!
//! [`formats::open`] reads a bundle, or any other format that Emberline knows. A [`query::Session`] answers
//! questions about it, under an [`analysis::Filter`].
//!
//! ```
//! use emberline_shared::analysis::{Filter, GroupBy};
//! use emberline_shared::formats;
//! use emberline_shared::query::{Report, Session};
//!
//! # let mut bytes = Vec::new();
//! # let stacks = b"main (app.c:3);scan (app.c:20) 700\nmain (app.c:4) 300\n";
//! # emberline_shared::bundle::write(&formats::open(stacks, &|_| {})?, &mut bytes)?;
//! // let bytes = std::fs::read("profile.ember")?;
//! let mut session = Session::new(formats::open(&bytes, &|_progress| {})?, None);
//!
//! let mut filter = Filter::default();
//! filter.shape.group_by = GroupBy::Line;
//! let report = Report::new(&mut session, &filter, 0.5);
//!
//! // Read the verdict before the numbers.
//! for caveat in report.quality.messages() {
//!     eprintln!("{caveat}");
//! }
//!
//! let mut lines = Vec::new();
//! for row in report.rows.iter().take(10).filter(|row| row.own > 0.0) {
//!     if let (Some(file), Some(line)) = (&row.file, row.line) {
//!         lines.push(format!("{} {file}:{line} in {}", report.scale.percent(row.own), row.function));
//!     }
//! }
//! assert_eq!(lines, ["70.0% app.c:20 in scan", "30.0% app.c:4 in main"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod analysis;
mod blocks;
pub mod bundle;
pub mod edit;
pub mod export;
pub mod formats;
pub mod profile;
pub mod quality;
pub mod query;
pub mod sorting;
pub mod source;
pub mod text;
pub mod view;

/// How files say what wrote them.
pub const WRITER: &str = concat!("emberline ", env!("CARGO_PKG_VERSION"));

#[cfg(test)]
mod fixtures;
