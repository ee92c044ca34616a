//! .NET's names, and the first line of each method from its assembly's Portable PDB.
//!
//! ```text
//! int64 [split] Work.Split::Heavy(int64)[OptimizedTier1]
//! ```

use crate::binaries::dotnet;
use crate::model::{Managed, Site};
use crate::runtimes::Namer;
use crate::runtimes::code::Code;
use emberline_shared::profile::{Line, SourceFile};
use emberline_shared::source::{assembly, pdb::PortablePdb};
use foldhash::HashMap;
use std::path::{Path, PathBuf};

struct Assembly {
    pdb: PortablePdb,
    /// For each method name, the index of the first sequence point of every method of that name.
    first_points: HashMap<String, Vec<usize>>,
}

impl Assembly {
    /// Reads the assembly of this name, with its PDB, from the first folder that has it.
    fn read(folders: &[PathBuf], name: &str) -> Option<Self> {
        let mut paths = folders.iter().map(|folder| folder.join(format!("{name}.dll")));
        let (path, bytes) = paths.find_map(|path| crate::os::files::read_small(&path).map(|bytes| (path, bytes)))?;
        let pdb = dotnet::pdbs(&path, &bytes).ok()?.pop()?;
        let names = assembly::method_names(dotnet::metadata(&bytes)?)?;
        let mut first_points = HashMap::<_, Vec<_>>::default();
        let mut previous_method = None;
        for (index, point) in pdb.sequence_points.iter().enumerate() {
            if previous_method != Some(point.method) {
                // Methods are numbered from one.
                let name = names.get((point.method as usize).checked_sub(1)?)?;
                first_points.entry(name.clone()).or_default().push(index);
            }
            previous_method = Some(point.method);
        }
        Some(Self { pdb, first_points })
    }
}

pub struct Assemblies {
    folders: Vec<PathBuf>,
    by_name: HashMap<String, Option<Assembly>>,
}

impl Assemblies {
    pub fn new(managed: &Managed) -> Self {
        let programs =
            managed.arguments.iter().enumerate().filter(|(index, word)| *index == 0 || word.ends_with(".dll"));
        let folders = programs.filter_map(|(_, path)| Some(managed.folder.join(Path::new(path).parent()?))).collect();
        Self { folders, by_name: HashMap::default() }
    }

    /// A method's file and first line. Overloads cannot be told apart, so an overloaded method gets no line.
    fn first_line(&mut self, assembly: &str, method: &str) -> Option<(String, Option<Line>)> {
        let read = || Assembly::read(&self.folders, assembly);
        let Assembly { pdb, first_points } = self.by_name.entry(assembly.into()).or_insert_with(read).as_ref()?;
        let points = first_points.get(method)?;
        let point = pdb.sequence_points[points[0]];
        let line = if points.len() == 1 { Line::new(point.line) } else { None };
        Some((pdb.documents[point.document].path.clone(), line))
    }
}

/// The parts of a method's name, without generic arguments.
struct MethodName<'a> {
    assembly: &'a str,
    /// With its namespace. A `+` comes before the name of a nested class.
    class: String,
    method: &'a str,
}

fn parse(name: &str) -> Option<MethodName<'_>> {
    let (before, after) = name.split_once("::")?;
    let mut depth = 0;
    // The type is the last word outside brackets.
    let space = before.rfind(|c| {
        depth += i32::from(c == ']') - i32::from(c == '[');
        depth == 0 && c == ' '
    })?;
    let (_, assembly) = before[..space].strip_suffix(']')?.rsplit_once('[')?;
    let class = before[space + 1..].split('[').next()?.replace('/', "+");
    let method = after.split(['(', '[']).next()?;
    Some(MethodName { assembly, class, method })
}

impl Namer for Assemblies {
    fn sites(&mut self, code: &Code, _: u64) -> Vec<Site> {
        let Some(MethodName { assembly, class, method }) = parse(&code.name) else {
            return vec![Site::named(&code.name)];
        };
        let innermost_class = class.rsplit('+').next().unwrap_or(&class);
        let (path, definition) = self.first_line(assembly, &format!("{innermost_class}::{method}")).unwrap_or_default();
        vec![Site { name: format!("{class}.{method}"), path, definition, line: None }]
    }

    fn describe(&self, path: &str) -> Option<(SourceFile, Option<Vec<u8>>)> {
        let mut documents = self.by_name.values().flatten().flat_map(|assembly| &assembly.pdb.documents);
        documents
            .find(|document| document.path == path)
            .map(|document| (document.described(), document.embedded.clone()))
    }
}
