//! The two formats in which runtimes tell perf of their code: perf maps and jitdump files.

use super::code::{Code, Detail};
use emberline_shared::formats::binary::Reader;
use emberline_shared::text::encoding;
use foldhash::HashMap;

/// `7f92800228c0 378 JS:*fib /app/a.js:1:13`, with or without `0x`. A line of anything else is part of a name.
pub fn perf_map(text: &[u8]) -> Vec<Code> {
    let code = |line: &str| {
        let mut fields = line.splitn(3, ' ');
        let mut number = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
        let (start, size) = (number()?, number()?);
        Some(Code {
            range: start..start.checked_add(size)?,
            loaded_ns: None,
            name: fields.next()?.into(),
            detail: Default::default(),
        })
    };
    encoding::lenient(text).lines().filter_map(code).collect()
}

/// A header, then records of a kind, a size and a time. The last may be half written.
pub fn jitdump(bytes: &[u8]) -> Option<Vec<Code>> {
    const MAGIC: u32 = 0x4a69_5444;
    let mut reader =
        Reader::at(bytes, Reader::at(bytes, 8).u32().filter(|_| Reader::at(bytes, 0).u32() == Some(MAGIC))? as usize);
    // With this flag, its times are not those of our clock.
    let is_timed = Reader::at(bytes, 32).u64()? & 1 == 0;
    let (mut codes, mut lines, mut by_number) = (Vec::<Code>::new(), (&[][..], 0), HashMap::default());
    let mut next = || {
        let (kind, size, time_ns) = (reader.u32()?, reader.u32()?, reader.u64()?);
        let (body, loaded_ns) =
            (&mut Reader::at(reader.take(size.checked_sub(16)?.into())?, 0), is_timed.then_some(time_ns));
        match kind {
            0 => {
                let (_ids, _vma, start, size, number) =
                    (body.u64()?, body.u64()?, body.u64()?, body.u64()?, body.u64()?);
                let (detail, name) = (
                    if lines.1 == start { lines.0.into() } else { Vec::new() },
                    encoding::lenient(body.until_zero()).into(),
                );
                lines.1 = 0;
                by_number.insert(number, codes.len());
                codes.push(Code {
                    range: start..start.checked_add(size)?,
                    loaded_ns,
                    name,
                    detail: Detail { bytes: detail, start },
                });
            }
            1 => {
                let (_ids, _vma, _old, start, size, number) =
                    (body.u64()?, body.u64()?, body.u64()?, body.u64()?, body.u64()?, body.u64()?);
                let range = start..start.checked_add(size)?;
                codes.extend(by_number.get(&number).map(|&index| Code { range, loaded_ns, ..codes[index].clone() }));
            }
            // The lines of the code that is loaded next.
            2 => lines = body.u64().and_then(|start| Some((body.u64().map(|_count| body.rest())?, start)))?,
            _ => {}
        }
        Some(())
    };
    while next().is_some() {}
    Some(codes)
}
