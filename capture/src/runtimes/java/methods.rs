//! Reads the log of the JVM agent in `preload/`, and finds Java source.

use crate::model::{Managed, Site};
use crate::runtimes::Namer;
use crate::runtimes::code::Code;
use emberline_shared::profile::Line;
use emberline_shared::text::{base_name, encoding};
use foldhash::{HashMap, HashSet};
use std::collections::VecDeque;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// How much of a large tree is searched for source.
const MOST_FOLDER_ENTRIES: usize = 200_000;
/// The interpreter is among the first things that a JVM generates, so only this much of the log is searched for it.
const MOST_BYTES_BEFORE_INTERPRETER: u64 = 1 << 18;
const CLASS_PATH_FLAGS: [&str; 4] = ["-cp", "-classpath", "--class-path", "-jar"];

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

#[derive(Clone)]
struct Method {
    name: String,
    /// The path of its file under the source root. It is empty if the class does not name its file.
    path: String,
}

impl Method {
    /// `signature` is that of the class, such as `Ljava/util/Map$Entry;`.
    fn new(signature: &str, name: &str, file: &str) -> Self {
        let class = signature.strip_prefix('L').unwrap_or(signature).trim_end_matches(';');
        let package_folder = &class[..class.rfind('/').map_or(0, |slash| slash + 1)];
        let path = if file.is_empty() { String::new() } else { format!("{package_folder}{file}") };
        Self { name: format!("{}.{name}", class.replace('/', ".")), path }
    }
}

pub struct Methods<'a> {
    managed: &'a Managed,
    by_id: HashMap<u64, Method>,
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
                methods.by_id.insert(id, Method::new(class, name, file));
                if address != 0 {
                    methods.id_of_address.insert(address, id);
                }
            }
        }
        methods
    }

    fn site(&mut self, id: &str, line: &str) -> Option<Site> {
        let Method { name, path } = self.by_id.get(&id.parse().ok()?)?.clone();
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
        let mut found: Vec<_> = namesakes.iter().filter(|file| file.ends_with(path)).collect();
        if found.is_empty() {
            // A file need not lie in its package's folder, if it says which package it is in.
            let package = path.rsplit_once('/').map_or(String::new(), |(folder, _)| folder.replace('/', "."));
            found = namesakes.iter().filter(|file| declares_package(file, &package)).collect();
        }
        if let [only] = found[..] { only.to_str().map(String::from) } else { None }
    }

    /// Looks for source files, and for the time of the newest class file or jar.
    fn search(&mut self) {
        let class_path = class_path(self.managed);
        self.newest_class = class_path.iter().filter(|entry| entry.is_file()).filter_map(|jar| modified(jar)).max();
        let roots = class_path.iter().chain([&self.managed.folder]).filter_map(|root| root.canonicalize().ok());
        // A program that runs in `/` must not have the whole file system searched.
        let mut pending: VecDeque<_> = roots.filter(|root| root.parent().is_some()).collect();
        let mut sources = HashMap::<_, Vec<_>>::default();
        let mut seen = HashSet::default();
        while seen.len() < MOST_FOLDER_ENTRIES
            && let Some(folder) = pending.pop_front()
        {
            let Ok(entries) = std::fs::read_dir(folder) else { continue };
            for entry in entries.flatten() {
                let path = entry.path();
                if !seen.insert(path.clone()) {
                    continue;
                }
                let name = entry.file_name().to_string_lossy().into_owned();
                match name.rsplit_once('.') {
                    // Hidden entries, such as `.git`, are skipped.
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

fn class_path(managed: &Managed) -> Vec<PathBuf> {
    let mut entries = Vec::new();
    for pair in managed.arguments.windows(2) {
        if let [flag, list] = pair
            && CLASS_PATH_FLAGS.contains(&flag.as_str())
        {
            entries.extend(std::env::split_paths(list).map(|entry| managed.folder.join(entry)));
        }
    }
    entries
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

fn declares_package(file: &Path, package: &str) -> bool {
    crate::os::files::read_small(file).is_some_and(|bytes| package_in(&encoding::lenient(&bytes)) == package)
}

/// It is empty for the default package.
fn package_in(source: &str) -> &str {
    let declaration = source.lines().find_map(|line| line.trim_start().strip_prefix("package "));
    declaration.and_then(|rest| rest.trim_start().split([';', ' ', '\t', '/']).next()).unwrap_or_default()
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

    fn built(&self) -> Option<SystemTime> {
        // A program that is run from its source is compiled as it starts.
        let is_run_from_source = self.managed.arguments.iter().any(|word| word.ends_with(".java"));
        if is_run_from_source { None } else { self.newest_class }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_its_whole_name() {
        assert_eq!(package_in("/* A package of sorts. */\r\npackage com.shop.carts;\r\n"), "com.shop.carts");
        assert_eq!(package_in("package  shop // Kotlin"), "shop");
        assert_eq!(package_in("class Main {}"), "");
    }
}
