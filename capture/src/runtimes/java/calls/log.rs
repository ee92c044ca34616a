//! Reads the agent's log: a line of JSON for each thing that it tells.

use super::super::methods::site_of;
use crate::model::Site;
use crate::os::files;
use emberline_shared::profile::Line;
use emberline_shared::profile::jvm::{Access, Class, Invocation, Place};
use serde::Deserialize;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

const LAST_LINE: &[u8] = b"{\"end\":true}\n";

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    JavaHome(String),
    ClassPath(String),
    /// The end of a caveat's kind, and its message.
    Problem(String, String),
    Class(Class),
    Method(Method),
    /// They are numbered as they come.
    Stack(Callers),
    Call(Box<LoggedCall>),
    End(bool),
}

#[derive(Deserialize)]
pub struct Method {
    pub number: u32,
    pub place: Place,
    pub types: Vec<String>,
    pub result_type: String,
    /// Empty if the class does not have them.
    pub names: Vec<String>,
    pub access: Access,
    pub is_overloaded: bool,
}

#[derive(Deserialize)]
pub struct Callers {
    pub is_whole: bool,
    /// Innermost first.
    pub callers: Vec<Place>,
}

#[derive(Deserialize)]
pub struct LoggedCall {
    pub method: u32,
    pub stack: usize,
    /// Zero if it is not known.
    pub thread_id: u32,
    pub thread_name: String,
    /// On the monotonic clock, as the JVM sees it.
    pub time_ns: u64,
    pub added_ns: u64,
    pub duration_ns: Option<u64>,
    pub invocation: Invocation,
}

pub(super) fn name_of(pid: i32) -> String {
    format!("calls-{pid}.log")
}

/// Each with the id of its process.
pub fn all_in(folder: &Path) -> Vec<(i32, PathBuf)> {
    let with_pid = |path: PathBuf| {
        let pid = path.file_name()?.to_str()?.strip_prefix("calls-")?.strip_suffix(".log")?.parse().ok()?;
        Some((pid, path))
    };
    let mut logs = Vec::from_iter(
        std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| with_pid(entry.path())),
    );
    logs.sort();
    logs
}

pub(super) fn has_ended(path: &Path) -> bool {
    let mut end = [0; LAST_LINE.len()];
    let read =
        |mut file: std::fs::File| file.seek(SeekFrom::End(-(end.len() as i64))).and_then(|_| file.read_exact(&mut end));
    files::open_regular(path).and_then(read).is_ok() && end == LAST_LINE
}

/// A line that cannot be read is `None`, as the last one of a killed JVM may be.
pub fn read(path: &Path) -> Vec<Option<Entry>> {
    let bytes = files::read_small(path).unwrap_or_default();
    bytes
        .split(|&byte| byte == b'\n')
        .filter(|line| !line.is_empty())
        .map(|line| serde_json::from_slice(line).ok())
        .collect()
}

/// As the sampled frames of the same method are named.
pub fn site_at(place: &Place) -> Site {
    Site { line: Line::new(place.line), ..site_of(&place.class.replace('.', "/"), &place.method, &place.file) }
}
