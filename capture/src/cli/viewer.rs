//! The viewer's files, which `build.rs` builds and gathers.

pub const PAGE_NAME: &str = "index.html";
pub const DEMO_NAME: &str = "demo.ember";

/// Name and content.
pub const FILES: &[(&str, &[u8])] = &include!(concat!(env!("OUT_DIR"), "/viewer_files.rs"));

pub fn file(name: &str) -> Option<&'static [u8]> {
    FILES.iter().find(|(known, _)| *known == name).map(|(_, bytes)| *bytes)
}
