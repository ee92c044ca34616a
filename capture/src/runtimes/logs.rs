//! The two formats in which runtimes tell perf of their code: perf maps and jitdump files.

use super::code::{Code, Detail};
use emberline_shared::formats::binary::Reader;
use emberline_shared::text::encoding;
use foldhash::HashMap;

/// Reads a perf map. Its numbers may start with `0x`. A line of any other shape continues a name, and is skipped.
///
/// ```text
/// 7f92800228c0 378 JS:*fib /app/a.js:1:13
/// ```
pub fn perf_map(text: &[u8]) -> Vec<Code> {
    encoding::lenient(text).lines().filter_map(perf_map_line).collect()
}

fn perf_map_line(line: &str) -> Option<Code> {
    let hexadecimal = |field: &str| u64::from_str_radix(field.trim_start_matches("0x"), 16).ok();
    let mut fields = line.splitn(3, ' ');
    let start = hexadecimal(fields.next()?)?;
    let size = hexadecimal(fields.next()?)?;
    let name = fields.next()?;
    Some(Code {
        range: start..start.checked_add(size)?,
        loaded_ns: None,
        name: name.into(),
        detail: Default::default(),
    })
}

// The names are those of the jitdump specification, in the kernel's `tools/perf/Documentation`.
const JITDUMP_MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE_OFFSET: usize = 8;
const FLAGS_OFFSET: usize = 32;
/// With this flag, the times in the file are not those of our clock.
const JITDUMP_FLAGS_ARCH_TIMESTAMP: u64 = 1;
const RECORD_HEADER_BYTES: u32 = 16;
const JIT_CODE_LOAD: u32 = 0;
const JIT_CODE_MOVE: u32 = 1;
const JIT_CODE_DEBUG_INFO: u32 = 2;

/// Reads a jitdump file: a header, then records that each start with a kind, a size and a time.
pub fn jitdump(bytes: &[u8]) -> Option<Vec<Code>> {
    if Reader::at(bytes, 0).u32()? != JITDUMP_MAGIC {
        return None;
    }
    let header_bytes = Reader::at(bytes, HEADER_SIZE_OFFSET).u32()?;
    let flags = Reader::at(bytes, FLAGS_OFFSET).u64()?;
    let mut dump = Jitdump { is_timed: flags & JITDUMP_FLAGS_ARCH_TIMESTAMP == 0, ..Jitdump::default() };
    let mut records = Reader::at(bytes, header_bytes as usize);
    // The last record may be half written. All before it are kept.
    while dump.read_record(&mut records).is_some() {}
    Some(dump.codes)
}

#[derive(Default)]
struct Jitdump<'a> {
    is_timed: bool,
    codes: Vec<Code>,
    /// Where in `codes` each load is, by the number that the runtime gave it.
    by_number: HashMap<u64, usize>,
    /// The line table of the code that is loaded next, and the address at which that code starts.
    next_lines: &'a [u8],
    next_start: u64,
}

impl<'a> Jitdump<'a> {
    fn read_record(&mut self, records: &mut Reader<'a>) -> Option<()> {
        let kind = records.u32()?;
        let size = records.u32()?;
        let time_ns = records.u64()?;
        let body = Reader::at(records.take(size.checked_sub(RECORD_HEADER_BYTES)?.into())?, 0);
        let loaded_ns = self.is_timed.then_some(time_ns);
        match kind {
            JIT_CODE_LOAD => self.read_load(body, loaded_ns),
            JIT_CODE_MOVE => self.read_move(body, loaded_ns),
            JIT_CODE_DEBUG_INFO => self.read_debug_info(body),
            _ => Some(()),
        }
    }

    fn read_load(&mut self, mut body: Reader, loaded_ns: Option<u64>) -> Option<()> {
        let _pid_and_tid = body.u64()?;
        let _vma = body.u64()?;
        let start = body.u64()?;
        let size = body.u64()?;
        let number = body.u64()?;
        let name = encoding::lenient(body.until_zero()).into();
        let range = start..start.checked_add(size)?;
        let lines = if self.next_start == start { self.next_lines.into() } else { Vec::new() };
        self.next_start = 0;
        self.by_number.insert(number, self.codes.len());
        self.codes.push(Code { range, loaded_ns, name, detail: Detail { bytes: lines, start } });
        Some(())
    }

    fn read_move(&mut self, mut body: Reader, loaded_ns: Option<u64>) -> Option<()> {
        let _pid_and_tid = body.u64()?;
        let _vma = body.u64()?;
        let _old_start = body.u64()?;
        let start = body.u64()?;
        let size = body.u64()?;
        let number = body.u64()?;
        let range = start..start.checked_add(size)?;
        if let Some(&index) = self.by_number.get(&number) {
            self.codes.push(Code { range, loaded_ns, ..self.codes[index].clone() });
        }
        Some(())
    }

    fn read_debug_info(&mut self, mut body: Reader<'a>) -> Option<()> {
        let start = body.u64()?;
        let _entry_count = body.u64()?;
        self.next_lines = body.rest();
        self.next_start = start;
        Some(())
    }
}
