//! Says what a file is that no reader takes, and for a profile of another tool how to convert it.

use super::archives;
use super::lines::start_of;
use super::protobuf::nested;
use crate::text::encoding;

/// How a file starts, and what it is then.
const BY_START: &[(&[u8], &str)] = &[
    (b"\x7fELF", "a program (to profile it, run `emberline record -- PROGRAM`)"),
    (b"2ELIFREP", "a big-endian perf.data file (open the output of `perf script` instead)"),
    (b"BZh", "packed with bzip2 (unpack it first)"),
    (b"\xfd7zXZ", "packed with xz (unpack it first)"),
    (b"\x04\x22\x4d\x18", "packed with LZ4 (unpack it first)"),
    (b"{\"snapshot\"", "a V8 heap snapshot (take an allocation sampling profile instead)"),
    (b"%PDF-", "a PDF document"),
    (b"\x89PNG", "a picture"),
    (b"\xff\xd8\xff", "a picture"),
    (b"gmon\x01\0", "gprof's gmon.out (record the program with `emberline record` instead)"),
    (b"go 1.", "a Go execution trace (convert it with `go tool trace -pprof=sched FILE`)"),
    (b"JAVA PROFILE 1.0", "a Java heap dump (open a JFR recording instead)"),
    (b"memray\0", "a capture of memray (convert it with `memray transform speedscope FILE`)"),
    (b"MOJO", "Austin's binary form (convert it with `mojo2austin FILE OUT`)"),
    (b"NYTProf ", "a profile of Devel::NYTProf (convert it with `nytprofcalls FILE`)"),
    (b"rbspy0", "rbspy's raw recording (convert it with `rbspy report --format speedscope`)"),
    (b"MMPD", "a self-profile of rustc (convert it with `crox FILE`)"),
    (b"hdrbhetb", "an eventlog of GHC (convert it with `hs-speedscope FILE`)"),
    (
        b"\x14\0\0\0!FastSerialization",
        "a .netperf trace (convert it with `dotnet-trace convert --format speedscope FILE`)",
    ),
    (b"*version\n", "a method trace of Android (record with simpleperf instead)"),
    (b"SLOW", "a method trace of Android (record with simpleperf instead)"),
    (b"SQLite format 3", "an SQLite database"),
    (b"v8-version,", "a log of `node --prof` (record with `node --cpu-prof` instead)"),
    (b"heap_v2/", "a heap profile of jemalloc (convert it with `jeprof --collapsed PROGRAM FILE`)"),
];

/// Phrases that the start of a text has all of, and what it is then.
const BY_PHRASES: &[(&[&str], &str)] = &[
    (&["time_unit:", "mem_heap_B="], "a profile of Massif (record with `valgrind --tool=dhat` instead)"),
    (&["Report Version:", "Steps:", "Heavy format"], "a report of spindump (record with `sample PID` instead)"),
    (&["Data Source:", "Stackshots"], "a report of spindump (record with `sample PID` instead)"),
    (&["# Overhead ", " Symbol"], "the output of `perf report` (open perf.data or the output of `perf script`)"),
    (&["# Children ", " Symbol"], "the output of `perf report` (open perf.data or the output of `perf script`)"),
    (&["Performance counter stats for"], "the output of `perf stat`, which has no stacks"),
    (&["# tracer: "], "the output of ftrace (convert it with `traceconv json FILE OUT`)"),
    (&["Full thread dump "], "a Java thread dump (convert it with `stackcollapse-jstack.pl FILE`)"),
    (&[" profile: total ", " @ 0x"], "a Go profile as text (fetch it again without `?debug=1`)"),
    (&["cycles/second=", " @ 0x"], "a contention profile as text (convert it with `go tool pprof -proto FILE`)"),
    (&["goroutine ", "]:\n", ".go:"], "a dump of goroutines (fetch the goroutine profile without `?debug=2`)"),
    (
        &["ncalls  tottime  percall"],
        "the table that pstats prints (save the profile with `python -m cProfile -o FILE`)",
    ),
    (
        &["Flat profile:", "Each sample counts"],
        "the output of gprof (record the program with `emberline record` instead)",
    ),
    (&["TRACE START ["], "a function trace of Xdebug (convert it with `stackcollapse-xdebug.php FILE`)"),
    (&["SAMPLE_UNIT \"", "BEGIN_SAMPLE"], "a heap profile of GHC (record with `+RTS -pj` instead)"),
    (&["<trace-query-result"], "an export of xctrace (convert it with `inferno-collapse-xctrace FILE`)"),
    (&["{\"type\": \"attached_probes\""], "bpftrace's JSON (run bpftrace without `-f json`)"),
    (&["{\"resourceSpans\""], "OpenTelemetry's traces"),
    (&["# HELP ", "# TYPE "], "a page of Prometheus metrics"),
];

/// What a file surely is, if that is something that Emberline does not read.
pub fn name_of(bytes: &[u8]) -> Option<&'static str> {
    let is_text = encoding::is_text(bytes);
    // Folded stacks can start with any word, so a short mark counts only in a binary file.
    let is_marked = |start: &[u8]| {
        bytes.trim_ascii_start().starts_with(start)
            && (!is_text || start.len() > 5 || !start.is_ascii() || start[0] == b'%')
    };
    if let Some((_, name)) = BY_START.iter().find(|(start, _)| is_marked(start)) {
        return Some(name);
    }
    if !is_text {
        return None;
    }
    let start = start_of(bytes).replace("\r\n", "\n");
    let found = BY_PHRASES.iter().find(|(phrases, _)| phrases.iter().all(|phrase| start.contains(phrase)));
    found.map(|(_, name)| *name)
}

/// What any other file looks like.
pub fn kind_of(bytes: &[u8]) -> &'static str {
    match bytes.trim_ascii_start() {
        [] => "an empty file",
        _ if archives::is_archive(bytes) => "a tar archive (unpack it first)",
        _ if !encoding::is_text(bytes) && is_list_of_messages(bytes) => {
            "a protocol buffer of another kind (convert a Perfetto trace with `traceconv json FILE OUT`)"
        }
        _ if !encoding::is_text(bytes) => "binary data",
        [b'{' | b'[', ..] => "JSON of another kind",
        [b'<', b'?', b'p', b'h', b'p', ..] => "source code",
        [b'<', ..] => "a web page, SVG or XML (open the data that it was drawn from instead)",
        _ => "text of another kind",
    }
}

fn is_list_of_messages(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x0a") && nested(bytes, 1).take(3).count() == 3
}
