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
    /// The first sequence point of each method of a name. Overloads cannot be told apart.
    first_points: HashMap<String, Vec<usize>>,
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

    fn first_line(&mut self, assembly: &str, method: &str) -> Option<(String, Option<Line>)> {
        let read = || {
            let mut paths = self.folders.iter().map(|folder| folder.join(format!("{assembly}.dll")));
            let (path, bytes) =
                paths.find_map(|path| crate::os::files::read_small(&path).map(|bytes| (path, bytes)))?;
            let (pdb, names) =
                (dotnet::pdbs(&path, &bytes).ok()?.pop()?, assembly::method_names(dotnet::metadata(&bytes)?)?);
            let mut first_points = HashMap::<_, Vec<_>>::default();
            for (index, point) in pdb
                .sequence_points
                .iter()
                .enumerate()
                .filter(|&(index, point)| index == 0 || pdb.sequence_points[index - 1].method != point.method)
            {
                first_points
                    .entry(names.get((point.method as usize).checked_sub(1)?)?.clone())
                    .or_default()
                    .push(index);
            }
            Some(Assembly { pdb, first_points })
        };
        let Assembly { pdb, first_points } = self.by_name.entry(assembly.into()).or_insert_with(read).as_ref()?;
        let points = first_points.get(method)?;
        let point = pdb.sequence_points[points[0]];
        Some((pdb.documents[point.document].path.clone(), Line::new(point.line).filter(|_| points.len() == 1)))
    }
}

/// The assembly, the type and the method, without generic arguments.
fn parse(name: &str) -> Option<(&str, String, &str)> {
    let (before, after) = name.split_once("::")?;
    let mut depth = 0;
    // The type is the last word outside brackets.
    let space = before.rfind(|c| {
        depth += i32::from(c == ']') - i32::from(c == '[');
        depth == 0 && c == ' '
    })?;
    let assembly = before[..space].strip_suffix(']')?.rsplit_once('[')?.1;
    Some((assembly, before[space + 1..].split('[').next()?.replace('/', "+"), after.split(['(', '[']).next()?))
}

impl Namer for Assemblies {
    fn sites(&mut self, code: &Code, _: u64) -> Vec<Site> {
        let Some((assembly, class, method)) = parse(&code.name) else {
            return vec![Site::named(&code.name)];
        };
        let (path, definition) = self
            .first_line(assembly, &format!("{}::{method}", class.rsplit('+').next().unwrap_or(&class)))
            .unwrap_or_default();
        vec![Site { name: format!("{class}.{method}"), path, definition, line: None }]
    }

    fn describe(&self, path: &str) -> Option<(SourceFile, Option<Vec<u8>>)> {
        let mut documents = self.by_name.values().flatten().flat_map(|assembly| &assembly.pdb.documents);
        documents
            .find(|document| document.path == path)
            .map(|document| (document.described(), document.embedded.clone()))
    }
}
