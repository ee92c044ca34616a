//! Gives .NET's code its names and lines.
//!
//! The runtime's events have the row and the lines of each method that it compiles. A perf map has only names, but also
//! those of stubs, and of the last methods of a process that was killed. Precompiled code is read from its file.

use super::assemblies::{Assemblies, Loaded};
use super::trace::{Method, Trace};
use crate::binaries::Binary;
use crate::binaries::dotnet::{Located, Name, spell};
use crate::model::Site;
use crate::runtimes::code::{Code, Detail, Logs};
use crate::runtimes::{Namer, Origin};
use emberline_shared::formats::nettrace;
use emberline_shared::profile::SourceFile;
use emberline_shared::text::base_name;
use foldhash::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

const UNKNOWN_EVENTS: &str = "The code of a .NET process lacks lines, and perhaps names: its events are in a format that \
                              is newer than this Emberline. Upgrade Emberline.";
const UNKNOWN_PRECOMPILED_CODE: &str = "Precompiled .NET code lacks lines: its format is newer than this Emberline. \
                                        Upgrade Emberline, or start the program with DOTNET_ReadyToRun=0.";

pub struct DotnetNamer<'a> {
    trace: Trace,
    has_unknown_events: bool,
    /// Whether the trace has every method of the process.
    is_complete: bool,
    assemblies: Assemblies<'a>,
    /// Where an assembly is sought of which only the name is known.
    folders: Vec<PathBuf>,
    /// What has been made of the names in a perf map.
    by_logged_name: HashMap<String, Named>,
}

#[derive(Clone)]
struct Named {
    located: Located,
    assembly: Option<Rc<Loaded>>,
}

impl<'a> DotnetNamer<'a> {
    /// The methods of the events take the place of the same ones among `codes`.
    pub fn new(logs: &Logs<'a>, codes: &mut Vec<Code>) -> Self {
        let mut trace = Trace::default();
        let mut has_unknown_events = false;
        let mut is_complete = false;
        if let Some(listener) = logs.listener() {
            let heard = listener.heard();
            for stream in [&heard.new_code, &heard.existing_code] {
                has_unknown_events |= !nettrace::is_known(stream);
                trace.read(stream);
            }
            is_complete = heard.has_all_existing_code && heard.failure.is_none() && !trace.methods.is_empty();
        }
        let traced: HashSet<_> = trace.methods.iter().map(|method| &method.range).collect();
        codes.retain(|code| !traced.contains(&code.range));
        for code in codes.iter_mut() {
            code.detail.bytes.clear();
        }
        codes.extend(trace.methods.iter().enumerate().map(|(index, method)| code_of(index, method)));

        let managed = logs.managed;
        let programs =
            managed.arguments.iter().enumerate().filter(|(index, word)| *index == 0 || word.ends_with(".dll"));
        Self {
            trace,
            has_unknown_events,
            is_complete,
            assemblies: Assemblies::new(logs.root(), logs.user()),
            folders: programs.filter_map(|(_, path)| Some(managed.folder.join(Path::new(path).parent()?))).collect(),
            by_logged_name: HashMap::default(),
        }
    }

    fn name(&mut self, code: &Code, address: u64) -> Named {
        if let Some(&index) = code.detail.bytes.first_chunk() {
            return self.name_traced(usize::from_le_bytes(index), address);
        }
        if let Some(known) = self.by_logged_name.get(&code.name) {
            return known.clone();
        }
        let named = self.name_logged(&code.name);
        self.by_logged_name.insert(code.name.clone(), named.clone());
        named
    }

    fn name_traced(&mut self, index: usize, address: u64) -> Named {
        let method = &self.trace.methods[index];
        let classes = classes_in(&method.class);
        if let Some(row) = method.row
            && let Some(module) = self.trace.module_of(method)
            && let Some(loaded) = self.assemblies.at(&module.path)
            // The file may have been built again since it was loaded.
            && match module.pdb_guid {
                Some(guid) => loaded.assembly.pdb_guids.contains(&guid),
                None => loaded.assembly.pdb_guids.is_empty() && loaded.assembly.has_method(row, &method.name),
            }
            && let Some(located) = loaded.assembly.locate(row, method.il_map.find((address - method.range.start) as u32))
        {
            return Named { located, assembly: Some(loaded) };
        }
        Named { located: by_name_alone(&classes, &method.name).into(), assembly: None }
    }

    /// Overloads cannot be told apart by a name, so they get no definition.
    fn name_logged(&mut self, name: &str) -> Named {
        let Some(LoggedName { assembly, classes, method }) = LoggedName::parse(name) else {
            return Named { located: Site::named(name).into(), assembly: None };
        };
        let assembly = self.assembly_named(assembly);
        if let Some(loaded) = &assembly
            && let [row] = loaded.assembly.methods_named(&classes, method)[..]
            && let Some(located) = loaded.assembly.locate(row, None)
        {
            return Named { located, assembly };
        }
        Named { located: by_name_alone(&classes, method).into(), assembly }
    }

    fn assembly_named(&mut self, name: &str) -> Option<Rc<Loaded>> {
        let file = format!("{name}.dll");
        if let Some(module) = self.trace.modules().find(|module| base_name(&module.path) == file) {
            return self.assemblies.at(&module.path);
        }
        self.folders.iter().find_map(|folder| self.assemblies.at(&folder.join(&file).to_string_lossy()))
    }
}

impl Namer for DotnetNamer<'_> {
    fn sites(&mut self, code: &Code, address: u64) -> Vec<Site> {
        vec![self.name(code, address).located.site]
    }

    fn origin(&mut self, code: &Code, address: u64) -> Option<Origin> {
        let Named { located, assembly } = self.name(code, address);
        Some(Origin { module: assembly?.module(), calls: located.calls })
    }

    /// Besides methods, the runtime generates only stubs.
    fn unlisted(&self) -> Option<Site> {
        self.is_complete.then(|| Site::named("stub <runtime>"))
    }

    fn precompiled(&mut self, binary: &Binary, address: u64) -> Option<(Site, Origin)> {
        let loaded = self.assemblies.at(&binary.path).filter(|loaded| binary.inode == Some(loaded.inode))?;
        let Located { site, calls } = loaded.assembly.locate_precompiled(address)?;
        Some((site, Origin { module: loaded.module(), calls }))
    }

    fn describe(&self, path: &str) -> Option<(SourceFile, Option<Vec<u8>>)> {
        let mut documents = self.assemblies.all().flat_map(|loaded| loaded.assembly.documents());
        let document = documents.find(|document| document.path == path)?;
        Some((document.described(), document.embedded.clone()))
    }

    fn shortcomings(&self) -> Vec<&'static str> {
        let mut sentences = Vec::new();
        if self.has_unknown_events {
            sentences.push(UNKNOWN_EVENTS);
        }
        if self.assemblies.all().any(|loaded| loaded.assembly.has_unreadable_lines()) {
            sentences.push(UNKNOWN_PRECOMPILED_CODE);
        }
        sentences
    }
}

/// Its detail is the method's index in the trace.
fn code_of(index: usize, method: &Method) -> Code {
    Code {
        range: method.range.clone(),
        loaded_ns: Some(method.time_ns),
        name: String::new(),
        detail: Detail { bytes: index.to_le_bytes().into(), start: method.range.start },
    }
}

fn by_name_alone(classes: &[Name], method: &str) -> Site {
    Site::named(spell(classes, &Name { text: method.into(), ..Name::default() }))
}

/// Splits ``Shop.Cart`1+Line[System.Int32]`` at its nested classes, and drops the type arguments.
fn classes_in(class: &str) -> Vec<Name> {
    let without_arguments = class.split('[').next().unwrap_or_default();
    without_arguments.split(['+', '/']).filter(|name| !name.is_empty()).map(Name::of_class).collect()
}

/// A method's name in a perf map.
///
/// ```text
/// int64 [split] Work.Split::Heavy(int64)[OptimizedTier1]
/// ```
struct LoggedName<'a> {
    assembly: &'a str,
    classes: Vec<Name>,
    method: &'a str,
}

impl<'a> LoggedName<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let (before, after) = name.split_once("::")?;
        let mut depth = 0;
        // The type is the last word outside brackets.
        let space = before.rfind(|c| {
            depth += i32::from(c == ']') - i32::from(c == '[');
            depth == 0 && c == ' '
        })?;
        let (_, assembly) = before[..space].strip_suffix(']')?.rsplit_once('[')?;
        let method = after.split(['(', '[']).next()?;
        Some(Self { assembly, classes: classes_in(&before[space + 1..]), method })
    }
}
