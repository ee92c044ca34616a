//! Reads the log of the JVM agent in `preload/`.

use super::files::Files;
use crate::model::{Managed, Site};
use crate::runtimes::code::Code;
use crate::runtimes::{InText, Namer};
use emberline_shared::profile::{Line, SourceFile};
use emberline_shared::text::encoding;
use foldhash::HashMap;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The interpreter is among the first things that a JVM generates, so only this much of the log is searched for it.
const MOST_BYTES_BEFORE_INTERPRETER: u64 = 1 << 18;

pub fn log_path(scratch: &Path, managed: &Managed) -> PathBuf {
    scratch.join(format!("jvm-{}.log", managed.own_pid))
}

fn code_of(fields: &[&str]) -> Option<Code> {
    let ["S" | "C", time_ns, start, size, name] = *fields else { return None };
    let start: u64 = start.parse().ok()?;
    Some(Code {
        range: start..start.checked_add(size.parse().ok()?)?,
        loaded_ns: time_ns.parse().ok(),
        name: name.into(),
        detail: Default::default(),
    })
}

/// The addresses of the JVM's interpreter.
pub fn interpreter(log: &Path) -> Option<Range<u64>> {
    let mut start = String::new();
    crate::os::files::open_regular(log).ok()?.take(MOST_BYTES_BEFORE_INTERPRETER).read_to_string(&mut start).ok()?;
    let line = start.lines().find(|line| line.ends_with("\tInterpreter"))?;
    let fields: Vec<_> = line.split('\t').collect();
    Some(code_of(&fields)?.range)
}

/// A method with no line yet. `class` is such as `java/util/Map$Entry`, and `file` is empty if it names none.
pub fn site_of(class: &str, name: &str, file: &str) -> Site {
    // The name of a class that was made for a lambda ends in its address, which differs from run to run.
    let class = class.split(['+', '.']).next().unwrap_or(class);
    let class = class.split_once("$$Lambda").map_or(class.into(), |(outer, _)| format!("{outer}$$Lambda"));
    let package_folder = &class[..class.rfind('/').map_or(0, |slash| slash + 1)];
    // A class that was generated names no file, or something that is none.
    let is_file = file.contains('.') && !file.contains('/');
    let path = if is_file { format!("{package_folder}{file}") } else { String::new() };
    let name = if file.ends_with(".scala") { with_scala_signs(name) } else { name.into() };
    Site { name: format!("{}.{name}", class.replace('/', ".")), path, ..Site::default() }
}

/// Scala spells out the signs in a method's name.
fn with_scala_signs(name: &str) -> String {
    let words =
        "eq greater less plus minus times div bslash percent amp bar up tilde bang qmark colon hash at".split(' ');
    let signs = "=><+-*/\\%&|^~!?:#@".chars();
    let mut parts = name.split('$');
    let mut plain = parts.next().unwrap_or_default().to_string();
    for part in parts {
        match words.clone().zip(signs.clone()).find(|&(word, _)| word == part) {
            Some((_, sign)) => plain.push(sign),
            None => plain.extend(["$", part]),
        }
    }
    plain
}

pub struct Methods<'a> {
    by_id: HashMap<u64, Site>,
    id_of_address: HashMap<u64, u64>,
    files: Files<'a>,
}

impl<'a> Methods<'a> {
    pub fn read(log: &[u8], files: Files<'a>, codes: &mut Vec<Code>) -> Self {
        let mut methods = Self { by_id: HashMap::default(), id_of_address: HashMap::default(), files };
        for line in encoding::lenient(log).lines() {
            if let Some(places) = line.strip_prefix("P\t")
                && let Some(code) = codes.last_mut()
            {
                code.detail.bytes.extend(places.bytes().chain([b'\n']));
                continue;
            }
            let fields: Vec<_> = line.split('\t').collect();
            codes.extend(code_of(&fields));
            if let ["M", id, address, class, name, file] = fields[..]
                && let (Ok(id), Ok(address)) = (id.parse(), address.parse())
            {
                let class = class.strip_prefix('L').unwrap_or(class).trim_end_matches(';');
                methods.by_id.insert(id, site_of(class, name, file));
                if address != 0 {
                    methods.id_of_address.insert(address, id);
                }
            }
        }
        methods
    }

    fn site(&mut self, id: &str, line: &str) -> Option<Site> {
        let method = self.by_id.get(&id.parse().ok()?)?;
        Some(self.files.place(Site { line: line.parse().ok().and_then(Line::new), ..method.clone() }))
    }

    /// The methods at an address of compiled code, outermost first, if the log gives them all.
    fn sites_in_compiled(&mut self, code: &Code, address: u64) -> Option<Vec<Site>> {
        let text = std::str::from_utf8(&code.detail.bytes).ok()?;
        let mut places = text.lines().filter_map(|line| line.split_once('\t'));
        // A place describes the code that leads up to it.
        let (_, methods) = places.find(|(end, _)| end.parse::<u64>().is_ok_and(|end| end > address))?;
        let mut sites = Vec::new();
        for method in methods.rsplit('\t') {
            let (id, line) = method.split_once(':')?;
            sites.push(self.site(id, line)?);
        }
        Some(sites)
    }
}

/// A perf map names a method as `void java.lang.Object.wait(long)`. This gives `java.lang.Object.wait`.
fn without_signature(name: &str) -> Option<&str> {
    let (start, _) = name.split_once('(')?;
    start.rsplit(' ').next().filter(|name| name.contains('.'))
}

impl Namer for Methods<'_> {
    fn sites(&mut self, code: &Code, address: u64) -> Vec<Site> {
        if let Some(sites) = self.sites_in_compiled(code, address) {
            return sites;
        }
        // In the agent's log, the name of a compiled method is its id.
        if let Some(site) = self.site(&code.name, "") {
            return vec![site];
        }
        vec![Site { name: without_signature(&code.name).unwrap_or(&code.name).into(), ..Site::default() }]
    }

    fn interpreted(&mut self, method: u64) -> Option<Site> {
        self.site(&self.id_of_address.get(&method)?.to_string(), "")
    }

    fn complete(&mut self, site: &Site, _: Option<InText>) -> Option<Site> {
        Some(self.files.place(site.clone()))
    }

    fn describe(&self, path: &str) -> Option<(SourceFile, Option<Vec<u8>>)> {
        self.files.describe(path)
    }

    fn built(&self) -> Option<SystemTime> {
        self.files.built()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_has_the_name_and_the_file_that_were_written() {
        for (class, name, file, expected) in [
            ("a/Map$Entry", "<init>", "Map.java", ("a.Map$Entry.<init>", "a/Map.java")),
            ("a/B$$Lambda$14+0x08001", "run", "", ("a.B$$Lambda.run", "")),
            ("a/Form$MH+0x08002", "invoke", "Form$MH", ("a.Form$MH.invoke", "")),
            ("a/List", "$plus$plus$eq", "List.scala", ("a.List.++=", "a/List.scala")),
            ("a/List", "$anonfun$attach$1", "List.scala", ("a.List.$anonfun$attach$1", "a/List.scala")),
        ] {
            let site = site_of(class, name, file);
            assert_eq!((&*site.name, &*site.path), expected);
        }
    }
}
