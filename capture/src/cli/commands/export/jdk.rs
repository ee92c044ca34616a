//! A JDK with JUnit and Mockito, in which generated tests are compiled and run.

use crate::os::files;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const CHECKER: &str = include_str!("Checker.java");
/// The groups and names of the jars that a test needs. The first four are JUnit's.
const LIBRARIES: [(&str, &str); 8] = [
    ("org.junit.jupiter", "junit-jupiter-api"),
    ("org.junit.platform", "junit-platform-commons"),
    ("org.opentest4j", "opentest4j"),
    ("org.apiguardian", "apiguardian-api"),
    ("org.mockito", "mockito-core"),
    ("net.bytebuddy", "byte-buddy"),
    ("net.bytebuddy", "byte-buddy-agent"),
    ("org.objenesis", "objenesis"),
];

pub struct Jdk {
    bin: PathBuf,
    class_path: OsString,
    /// The tests run in here, so that what they write to relative paths goes with it.
    folder: tempfile::TempDir,
}

/// By task, why it failed. A test that passed has `None`.
pub type Results = BTreeMap<String, Option<String>>;

fn is_jar_of(path: &Path, library: &str) -> bool {
    let rest = path.file_name().and_then(|name| name.to_str()?.strip_prefix(library)?.strip_suffix(".jar"));
    let is_version = |version: &str| {
        version.starts_with(|c: char| c.is_ascii_digit())
            && !version.ends_with("-sources")
            && !version.ends_with("-javadoc")
    };
    rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_version))
}

fn entries_of(folder: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The newest that Maven or Gradle has fetched, or else the system's.
fn find_library(group: &str, library: &str) -> Option<PathBuf> {
    let home = std::env::home_dir().unwrap_or_default();
    let mut versions = entries_of(&home.join(".m2/repository").join(group.replace('.', "/")).join(library));
    versions.extend(entries_of(&home.join(".gradle/caches/modules-2/files-2.1").join(group).join(library)));
    let numbers = |folder: &PathBuf| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        std::cmp::Reverse(Vec::from_iter(name.split(['.', '-']).map(|part| part.parse::<u32>().ok())))
    };
    versions.sort_by_cached_key(numbers);
    // Gradle keeps each file in a folder of its own.
    let files = versions
        .iter()
        .flat_map(|version| entries_of(version))
        .flat_map(|entry| [entries_of(&entry), vec![entry]].concat());
    files
        .chain([format!("/usr/share/java/{library}.jar").into()])
        .find(|file| is_jar_of(file, library) && file.is_file())
}

/// As `java` does, it takes `lib/*` for the jars in that folder.
pub fn split_class_path(text: &str) -> Vec<PathBuf> {
    let mut entries = Vec::new();
    for entry in std::env::split_paths(text).filter_map(|entry| std::path::absolute(entry).ok()) {
        match entry.parent() {
            Some(folder) if entry.ends_with("*") => {
                entries.extend(entries_of(folder).into_iter().filter(|file| file.extension() == Some("jar".as_ref())))
            }
            _ => entries.push(entry),
        }
    }
    entries
}

impl Jdk {
    /// The one that was recorded if that is given and has a compiler, or else `JAVA_HOME`'s or the `PATH`'s. The error is
    /// a sentence on what is missing.
    pub fn find(recorded_home: Option<&Path>, mut class_path: Vec<PathBuf>, needs_mockito: bool) -> Result<Self> {
        let homes =
            recorded_home.map(PathBuf::from).into_iter().chain(std::env::var_os("JAVA_HOME").map(PathBuf::from));
        let mut folders = Vec::from_iter(homes.map(|home| home.join("bin")));
        folders.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        let has_compiler = |folder: &PathBuf| folder.join(format!("javac{}", std::env::consts::EXE_SUFFIX)).is_file();
        let bin =
            folders.into_iter().find(has_compiler).context("there is no JDK here. Install one, or set JAVA_HOME")?;

        for (index, (group, library)) in LIBRARIES.into_iter().enumerate() {
            if class_path.iter().any(|entry| is_jar_of(entry, library)) {
                continue;
            }
            let is_needed = index < 3 || index > 3 && needs_mockito;
            let has_all_of_junit =
                index <= 3 && class_path.iter().any(|entry| is_jar_of(entry, "junit-platform-console-standalone"));
            match find_library(group, library) {
                _ if has_all_of_junit => {}
                Some(jar) => class_path.push(jar),
                None if is_needed => bail!(
                    "{library}.jar was not found in ~/.m2, ~/.gradle or /usr/share/java. Give it with --class-path, or on Debian install junit5 and libmockito-java"
                ),
                None => {}
            }
        }
        let folder = tempfile::tempdir().context("there is no temporary folder")?;
        files::create_folder(&folder.path().join("classes"))?;
        files::write(&folder.path().join("Checker.java"), CHECKER.as_bytes())?;
        let class_path = std::env::join_paths(std::iter::once(folder.path().join("classes")).chain(class_path))?;
        let jdk = Self { bin: std::path::absolute(bin)?, class_path, folder };
        let compiled = jdk.command("javac").args(["-proc:none", "-d", "classes", "Checker.java"]).output()?;
        ensure!(
            compiled.status.success(),
            "{} does not work, or is older than Java 11",
            jdk.bin.join("javac").display()
        );
        Ok(jdk)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.bin.join(program));
        command.current_dir(self.folder.path()).env("CLASSPATH", &self.class_path).stdin(Stdio::null());
        command
    }

    /// Each is a word, a task and a reason.
    fn check(&self, mode: &str, tasks: &[String]) -> Result<(Vec<[String; 3]>, bool)> {
        let [tasks_file, results_file] = ["tasks", "results"].map(|name| self.folder.path().join(name));
        files::write(&tasks_file, tasks.join("\n").as_bytes())?;
        files::write(&results_file, b"")?;
        let mut java = self.command("java");
        java.args(["-XX:TieredStopAtLevel=1", "Checker", mode]).args([&tasks_file, &results_file]);
        let status = java.stdout(Stdio::null()).stderr(Stdio::null()).status().context("java cannot be run")?;
        let text = String::from_utf8_lossy(&files::read(&results_file)?).into_owned();
        let results =
            text.lines().filter_map(|line| Vec::from_iter(line.splitn(3, '\t').map(String::from)).try_into().ok());
        Ok((results.collect(), status.success()))
    }

    /// Each source has the name of its class. The results have only those that failed, by that name.
    pub fn compile(&self, sources: &[(String, String)]) -> Result<Results> {
        let mut classes = BTreeMap::new();
        for (class, source) in sources {
            let path = self.folder.path().join("source").join(class.replace('.', "/") + ".java");
            files::create_folder(path.parent().unwrap_or(&path))?;
            std::fs::write(&path, source)?;
            classes.insert(path.to_string_lossy().into_owned(), class);
        }
        let (results, has_ended) = self.check("compile", &Vec::from_iter(classes.keys().cloned()))?;
        ensure!(has_ended, "the compiler failed");
        Ok(results
            .into_iter()
            .filter_map(|[_, file, reason]| Some((classes.get(&file)?.to_string(), Some(reason))))
            .collect())
    }

    /// Each test is `CLASS#METHOD`. One that ends the JVM fails, and the rest run in a new one.
    pub fn run(&self, tests: &[String]) -> Result<Results> {
        let mut all = Results::new();
        loop {
            let left = Vec::from_iter(tests.iter().filter(|test| !all.contains_key(*test)).cloned());
            if left.is_empty() {
                return Ok(all);
            }
            let (results, _) = self.check("run", &left)?;
            let count = all.len();
            for [word, test, reason] in results {
                let failure = match word.as_str() {
                    "PASS" => None,
                    "BEGIN" => Some("it ended the JVM".into()),
                    _ => Some(reason),
                };
                all.insert(test, failure);
            }
            ensure!(all.len() > count, "java could not run the tests");
        }
    }
}
