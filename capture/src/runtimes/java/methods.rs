//! Reads the log of the JVM agent in `preload/`, and finds Java source.

use crate::model::{Managed, Site};
use crate::runtimes::Namer;
use crate::runtimes::code::Code;
use emberline_shared::profile::Line;
use emberline_shared::text::{base_name, encoding};
use foldhash::HashMap;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// How much of a large tree is searched for source.
const MOST_FOLDER_ENTRIES: usize = 200_000;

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

/// The interpreter is among the first things that a JVM generates.
pub fn interpreter(log: &Path) -> Option<Range<u64>> {
    let mut start = String::new();
    crate::os::files::open_regular(log).ok()?.take(1 << 18).read_to_string(&mut start).ok()?;
    Some(code_of(&start.lines().find(|line| line.ends_with("\tInterpreter"))?.split('\t').collect::<Vec<_>>())?.range)
}

pub struct Methods<'a> {
    managed: &'a Managed,
    /// By id: the name, and the file's path under its source root.
    by_id: HashMap<u64, (String, String)>,
    id_of_address: HashMap<u64, u64>,
    /// Source files by base name, once they have been looked for.
    sources: Option<HashMap<String, Vec<PathBuf>>>,
    newest_class: Option<SystemTime>,
}

impl<'a> Methods<'a> {
    pub fn read(log: &[u8], managed: &'a Managed, codes: &mut Vec<Code>) -> Self {
        let mut methods = Self {
            managed,
            by_id: HashMap::default(),
            id_of_address: HashMap::default(),
            sources: None,
            newest_class: None,
        };
        for line in encoding::lenient(log).lines() {
            if let (Some(places), Some(code)) = (line.strip_prefix("P\t"), codes.last_mut()) {
                code.detail.bytes.extend(places.bytes().chain([b'\n']));
                continue;
            }
            let fields: Vec<_> = line.split('\t').collect();
            codes.extend(code_of(&fields));
            if let ["M", id, address, class, name, file] = fields[..]
                && let (Ok(id), Ok(address)) = (id.parse(), address.parse())
            {
                // `Ljava/util/Map$Entry;`
                let class = class.strip_prefix('L').unwrap_or(class).trim_end_matches(';');
                let path = if file.is_empty() {
                    String::new()
                } else {
                    format!("{}{file}", &class[..class.rfind('/').map_or(0, |slash| slash + 1)])
                };
                methods.by_id.insert(id, (format!("{}.{name}", class.replace('/', ".")), path));
                methods.id_of_address.insert(address, id);
            }
        }
        methods
    }

    fn site(&mut self, id: &str, line: &str) -> Option<Site> {
        let (name, path) = self.by_id.get(&id.parse().ok()?)?.clone();
        Some(Site {
            name,
            path: self.locate(&path).unwrap_or(path),
            definition: None,
            line: line.parse().ok().and_then(Line::new),
        })
    }

    /// The one file under the working folder or the class path that ends in a package's path.
    fn locate(&mut self, path: &str) -> Option<String> {
        if self.sources.is_none() {
            self.search();
        }
        let namesakes = self.sources.as_ref()?.get(base_name(path))?;
        let in_package: Vec<_> = namesakes.iter().filter(|found| found.ends_with(path)).collect();
        // A file need not lie in its package's folder, if it says which package it is in.
        let package = format!(
            "package {}",
            path.rsplit_once('/').map_or(String::new(), |(package, _)| package.replace('/', "."))
        );
        let declares = |found: &&PathBuf| {
            crate::os::files::read_small(found)
                .is_some_and(|text| memchr::memmem::find(&text, package.as_bytes()).is_some())
        };
        let found = if in_package.is_empty() { namesakes.iter().filter(declares).collect() } else { in_package };
        if let [only] = found[..] { only.to_str().map(String::from) } else { None }
    }

    fn search(&mut self) {
        let Managed { arguments, folder, .. } = self.managed;
        let after_flag = arguments
            .windows(2)
            .filter(|pair| ["-cp", "-classpath", "--class-path", "-jar"].contains(&&*pair[0]))
            .map(|pair| &pair[1]);
        let class_path: Vec<_> = after_flag.flat_map(std::env::split_paths).map(|entry| folder.join(entry)).collect();
        let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        self.newest_class = class_path.iter().filter(|entry| entry.is_file()).filter_map(|jar| modified(jar)).max();
        let roots = class_path
            .iter()
            .chain([folder])
            .filter_map(|root| root.canonicalize().ok())
            .filter(|root| root.parent().is_some());
        let (mut pending, mut sources, mut seen) = (
            std::collections::VecDeque::from_iter(roots),
            HashMap::<_, Vec<_>>::default(),
            foldhash::HashSet::default(),
        );
        while let Some(next) = pending.pop_front().filter(|_| seen.len() < MOST_FOLDER_ENTRIES) {
            for entry in
                std::fs::read_dir(next).into_iter().flatten().flatten().filter(|entry| seen.insert(entry.path()))
            {
                let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
                match name.rsplit_once('.') {
                    Some(("", _)) => {}
                    _ if entry.file_type().is_ok_and(|kind| kind.is_dir()) => pending.push_back(path),
                    Some((_, "java" | "kt" | "scala")) => sources.entry(name).or_default().push(path),
                    Some((_, "class")) => self.newest_class = self.newest_class.max(modified(&path)),
                    _ => {}
                }
            }
        }
        self.sources = Some(sources);
    }
}

impl Namer for Methods<'_> {
    fn sites(&mut self, code: &Code, address: u64) -> Vec<Site> {
        // A place describes the code that leads up to it.
        let places = std::str::from_utf8(&code.detail.bytes)
            .unwrap_or_default()
            .lines()
            .filter_map(|line| line.split_once('\t'));
        let place = places.into_iter().find(|(end, _)| end.parse::<u64>().is_ok_and(|end| end > address));
        let sites = place.and_then(|(_, methods)| {
            methods
                .rsplit('\t')
                .map(|method| method.split_once(':').and_then(|(id, line)| self.site(id, line)))
                .collect()
        });
        // A perf map says `void java.lang.Object.wait(long)`.
        let plain = || Site {
            name: code
                .name
                .split_once('(')
                .and_then(|(start, _)| start.rsplit(' ').next())
                .filter(|name| name.contains('.'))
                .unwrap_or(&code.name)
                .into(),
            ..Site::default()
        };
        sites.unwrap_or_else(|| vec![self.site(&code.name, "").unwrap_or_else(plain)])
    }

    fn interpreted(&mut self, method: u64) -> Option<Site> {
        self.site(&self.id_of_address.get(&method)?.to_string(), "")
    }

    fn built(&self) -> Option<SystemTime> {
        // A program that is run from its source is compiled as it starts.
        self.newest_class.filter(|_| !self.managed.arguments.iter().any(|word| word.ends_with(".java")))
    }
}
