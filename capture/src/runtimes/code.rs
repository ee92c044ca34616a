//! Which generated code was at an address at a time, from jitdump files, perf maps and the JVM agent's log.

use super::{Held, Managed, Runtime, Site, dotnet, java, node};
use crate::os::access;
use emberline_shared::formats::binary::Reader;
use emberline_shared::profile::SourceFile;
use emberline_shared::text::encoding;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const PAGE_BITS: u32 = 12;
const MOST_CODE_BYTES: u64 = 64 << 20;
const MOST_LOG_BYTES: u64 = 1_000_000_000;

#[derive(Clone)]
pub struct Code {
    pub range: Range<u64>,
    /// A perf map has no times.
    pub loaded_ns: Option<u64>,
    pub name: String,
    /// Its lines, as its log has them, and the start that they refer to.
    pub detail: (Vec<u8>, u64),
}

/// Turns the code of one runtime into sites.
pub trait Namer {
    /// Outermost first.
    fn sites(&mut self, code: &Code, address: u64) -> Vec<Site>;

    fn interpreted(&mut self, _method: u64) -> Option<Site> {
        None
    }

    /// What it knows of a file that it has named, with any embedded text.
    fn describe(&self, path: &str) -> (SourceFile, Option<Vec<u8>>) {
        (SourceFile { path: path.into(), ..SourceFile::default() }, None)
    }

    /// When that file was compiled, if that was before the process started.
    fn built(&self) -> Option<std::time::SystemTime> {
        None
    }
}

struct Plain;

impl Namer for Plain {
    fn sites(&mut self, code: &Code, _: u64) -> Vec<Site> {
        vec![Site { name: code.name.clone(), ..Site::default() }]
    }
}

pub struct CodeMap<'a> {
    codes: Vec<Code>,
    by_page: HashMap<u64, Vec<u32>>,
    pub namer: Box<dyn Namer + 'a>,
}

/// By the number of their address space; each is read when it is first asked for.
pub struct CodeMaps<'a> {
    pub managed: &'a BTreeMap<u32, Managed>,
    pub held: &'a HashMap<u32, Held>,
    pub scratch: Option<&'a Path>,
    pub read: HashMap<u32, Option<CodeMap<'a>>>,
}

impl<'a> CodeMaps<'a> {
    pub fn of(&mut self, space: u32) -> Option<&mut CodeMap<'a>> {
        self.read
            .entry(space)
            .or_insert_with(|| Some(CodeMap::read(self.managed.get(&space)?, self.held.get(&space), self.scratch)))
            .as_mut()
    }
}

pub fn perf_map_path(managed: &Managed) -> PathBuf {
    format!("/tmp/perf-{}.map", managed.own_pid).into()
}

impl<'a> CodeMap<'a> {
    fn read(managed: &'a Managed, held: Option<&'a Held>, scratch: Option<&Path>) -> Self {
        let root = held.and_then(|held| held.root.as_deref());
        let bytes_of = |file: &std::fs::File| {
            // Anybody can write to /tmp, and an earlier process of the same pid may have.
            file.metadata()
                .ok()
                .filter(|file| file.uid() == managed.uid && file.mtime() as u64 + 2 >= managed.started_unix_s)?;
            let mut bytes = Vec::new();
            std::io::Seek::rewind(&mut &*file)
                .and_then(|()| file.take(MOST_LOG_BYTES).read_to_end(&mut bytes))
                .ok()
                .map(|_| bytes)
        };
        let read = |path: PathBuf| bytes_of(&access::open(root, &path).ok().filter(|_| !path.is_symlink())?);
        let dump = held.and_then(|held| bytes_of(held.jitdump.as_ref()?)).or_else(|| read(managed.jitdump.clone()?));
        let map = scratch
            .and_then(|scratch| read(scratch.join(format!("perf-{}.map", managed.own_pid))))
            .or_else(|| read(perf_map_path(managed)));
        let mut codes = perf_map(&map.unwrap_or_default());
        codes.extend(jitdump(&dump.unwrap_or_default()).unwrap_or_default());
        let namer: Box<dyn Namer> = match managed.runtime {
            Runtime::Node => Box::new(node::Scripts::new(&codes, root)),
            Runtime::Java => Box::new(java::Methods::read(
                &scratch.and_then(|scratch| read(java::log_path(scratch, managed))).unwrap_or_default(),
                managed,
                &mut codes,
            )),
            Runtime::Dotnet => Box::new(dotnet::Assemblies::new(managed)),
            Runtime::Other => Box::new(Plain),
        };
        let mut by_page = HashMap::<_, Vec<_>>::default();
        for (index, Code { range, .. }) in
            (0..).zip(&codes).filter(|(_, code)| code.range.end - code.range.start <= MOST_CODE_BYTES)
        {
            (range.start >> PAGE_BITS..=range.end >> PAGE_BITS)
                .for_each(|page| by_page.entry(page).or_default().push(index));
        }
        Self { codes, by_page, namer }
    }

    /// The code that was loaded last before the time. A JVM announces code a moment after it starts to run, so
    /// failing that, the first after it; failing that, the last line of a map. Also says whether the time mattered.
    pub fn find(&self, address: u64, time_ns: u64) -> (Option<u32>, bool) {
        let holders = self
            .by_page
            .get(&(address >> PAGE_BITS))
            .into_iter()
            .flatten()
            .filter(|&&index| self.codes[index as usize].range.contains(&address));
        let timed = || holders.clone().filter_map(|&index| Some((self.codes[index as usize].loaded_ns?, index)));
        let best = timed().filter(|&(loaded_ns, _)| loaded_ns <= time_ns).max().or_else(|| timed().min());
        (best.map(|(_, index)| index).or(holders.clone().max().copied()), timed().count() > 1)
    }

    pub fn sites(&mut self, code: u32, address: u64) -> Vec<Site> {
        self.namer.sites(&self.codes[code as usize], address)
    }
}

/// `7f92800228c0 378 JS:*fib /app/a.js:1:13`, with or without `0x`. A line of anything else is part of a name.
fn perf_map(text: &[u8]) -> Vec<Code> {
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
fn jitdump(bytes: &[u8]) -> Option<Vec<Code>> {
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
                codes.push(Code { range: start..start.checked_add(size)?, loaded_ns, name, detail: (detail, start) });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_is_replaced_or_moved_is_told_by_time() {
        let record = |kind: u32, time_ns: u64, words: &[u64], name: &str| {
            let body =
                [&Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()))[..], name.as_bytes()].concat();
            [&kind.to_le_bytes()[..], &(16 + body.len() as u32).to_le_bytes(), &time_ns.to_le_bytes(), &body].concat()
        };
        let header = [&b"DTiJ\x01\0\0\0\x28\0\0\0"[..], &[0; 28]].concat();
        let records = [
            record(0, 10, &[0, 0, 0x1000, 64, 1], "old\0"),
            record(1, 20, &[0, 0, 0x1000, 0x5000, 64, 1], ""),
            record(0, 30, &[0, 0, 0x1000, 32, 2], "new\0"),
        ];
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("dump"), [header, records.concat(), b"\0\0\0\0\xff".into()].concat())
            .unwrap();
        std::fs::write(
            folder.path().join("perf-1.map"),
            "1000 40 mapped\nhalf a name\n0x9000 0x10 first\n9000 10 last one\n",
        )
        .unwrap();
        let (uid, jitdump) = (folder.path().metadata().unwrap().uid(), Some(folder.path().join("dump")));
        let managed = Managed {
            space: 1,
            runtime: Runtime::Other,
            own_pid: 1,
            uid,
            started_unix_s: 0,
            folder: "/".into(),
            arguments: Vec::new(),
            jitdump,
        };
        let mut map = CodeMap::read(&managed, None, Some(folder.path()));
        let mut name = |address, time_ns| {
            map.find(address, time_ns).0.map_or(String::new(), |code| map.sites(code, address).remove(0).name)
        };
        assert_eq!(
            [name(0x1008, 5), name(0x1008, 29), name(0x1008, 30), name(0x5008, 40), name(0x9008, 0), name(0x2000, 0)],
            ["old", "old", "new", "old", "last one", ""]
        );
    }
}
