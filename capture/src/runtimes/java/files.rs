//! From the package and the file name that a class gives, to a source file: the user's, a library's or the JDK's.

use super::libraries::{Libraries, Source};
use super::project::Project;
use crate::model::{Managed, Site};
use crate::os::access::{self, Root, User};
use emberline_shared::analysis::{Kind, classify};
use emberline_shared::profile::{Line, SourceFile, Trust};
use emberline_shared::text::encoding;
use foldhash::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const PATH_FLAGS: [&str; 6] = ["-cp", "-classpath", "--class-path", "-jar", "-p", "--module-path"];

pub struct Files<'a> {
    managed: &'a Managed,
    root: Option<&'a Root>,
    user: Option<&'a User>,
    /// `None` until a file is first asked for.
    places: Option<Places<'a>>,
    /// From what a class says to the path in the profile.
    paths: HashMap<String, String>,
    /// By the path in the profile.
    archived: HashMap<String, Source>,
    line_counts: HashMap<String, Option<u32>>,
}

struct Places<'a> {
    project: Project,
    libraries: Libraries<'a>,
}

impl<'a> Files<'a> {
    pub fn new(managed: &'a Managed, root: Option<&'a Root>, user: Option<&'a User>) -> Self {
        Self {
            managed,
            root,
            user,
            places: None,
            paths: HashMap::default(),
            archived: HashMap::default(),
            line_counts: HashMap::default(),
        }
    }

    /// Gives a site its path. Where a Kotlin class's source map was not read, an inlined line is past the file's end.
    pub fn place(&mut self, site: Site) -> Site {
        let path = self.path_of(&site.path);
        let is_written =
            |line: &Line| !path.ends_with(".kt") || self.line_count(&path).is_none_or(|count| line.get() <= count);
        Site { line: site.line.filter(is_written), path, ..site }
    }

    fn line_count(&mut self, path: &str) -> Option<u32> {
        if !self.line_counts.contains_key(path) {
            let archived = self.archived.get(path).map(|source| source.text.clone());
            let text = archived.or_else(|| access::read(self.root, path.as_ref()).ok().map(|file| file.bytes));
            self.line_counts.insert(path.into(), text.map(|text| encoding::lenient(&text).lines().count() as u32));
        }
        self.line_counts[path]
    }

    /// `file` is such as `com/shop/Cart.java`, and stays so if it is the JDK's or is not found.
    fn path_of(&mut self, file: &str) -> String {
        if file.is_empty() {
            return String::new();
        }
        if let Some(path) = self.paths.get(file) {
            return path.clone();
        }
        let path = match self.user {
            Some(user) => user.act(|| self.find(file)).unwrap_or(file.into()),
            None => self.find(file),
        };
        self.paths.insert(file.into(), path.clone());
        path
    }

    fn find(&mut self, file: &str) -> String {
        let managed = self.managed;
        let Places { project, libraries } = self.places.get_or_insert_with(|| Places::of(managed, self.root));
        let jar = libraries.jar_of(file);
        let is_the_jdks = jar.is_none() && classify::kind_of_path(file) == Kind::Standard;
        // A copy of a library's source in the project may be of another version.
        let is_others = jar
            .is_some_and(|jar| !libraries.is_under(jar, &managed.folder) && libraries.source_of(jar, file).is_some());
        if !is_the_jdks
            && !is_others
            && let Some(path) = project.locate(file)
        {
            return path;
        }
        let is_launched =
            |jar: &str| values_of(managed, &["-jar"]).any(|main| managed.folder.join(main) == Path::new(jar));
        let (path, source) = match jar {
            Some(jar) => (libraries.path_in(jar, file, is_launched), libraries.source_of(jar, file)),
            None => (file.to_string(), libraries.source_in_jdk(file)),
        };
        self.archived.extend(source.map(|source| (path.clone(), source)));
        path
    }

    pub fn describe(&self, path: &str) -> Option<(SourceFile, Option<Vec<u8>>)> {
        let Source { text, archive } = self.archived.get(path)?;
        let evidence = format!("It is from {archive}, which goes with the classes that ran. A class has no checksum.");
        Some((
            SourceFile { path: path.into(), trust: Trust::Likely, evidence, ..Default::default() },
            Some(text.clone()),
        ))
    }

    pub fn built(&self) -> Option<SystemTime> {
        // A program that is run from its source is compiled as it starts.
        let is_run_from_source = self.managed.arguments.iter().any(|word| word.ends_with(".java"));
        if is_run_from_source { None } else { self.places.as_ref()?.project.built }
    }
}

impl<'a> Places<'a> {
    fn of(managed: &Managed, root: Option<&'a Root>) -> Self {
        let entries = values_of(managed, &PATH_FLAGS).flat_map(std::env::split_paths);
        let class_path: Vec<PathBuf> = entries.map(|entry| managed.folder.join(entry).components().collect()).collect();
        let mut jars = Vec::new();
        for entry in &class_path {
            match entry.parent() {
                Some(folder) if entry.ends_with("*") => {
                    jars.extend(super::libraries::entries_of(folder).filter(|file| super::is_jar(file)));
                }
                _ => jars.push(entry.clone()),
            }
        }
        jars.extend(managed.libraries.iter().cloned());
        let java = managed.arguments.first().map(Path::new).unwrap_or(Path::new(""));
        Self { project: Project::search(&class_path, &managed.folder), libraries: Libraries::index(root, java, jars) }
    }
}

fn values_of<'m>(managed: &'m Managed, flags: &'m [&str]) -> impl Iterator<Item = &'m String> {
    managed.arguments.windows(2).filter(|pair| flags.contains(&pair[0].as_str())).map(|pair| &pair[1])
}
