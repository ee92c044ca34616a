//! Which jar a class is from, and where this machine has the source of that jar or of the JDK. Nothing is fetched.

use super::project::package_in;
use super::zip::Zip;
use crate::os::access::Root;
use emberline_shared::formats::archives;
use emberline_shared::text::{base_name, encoding};
use foldhash::{HashMap, HashSet};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

const MANIFEST: &str = "META-INF/MANIFEST.MF";
const MAVEN_CACHE: &str = ".m2/repository";
const GRADLE_CACHE: &str = ".gradle/caches/modules-2/files-2.1";
const MOST_JARS: usize = 5000;

/// A library's name in a Maven repository.
struct Coordinates {
    group: String,
    artifact: String,
    version: String,
}

impl Coordinates {
    /// From a `pom.properties`, which Maven puts in a jar for each library in it.
    fn parse(properties: &[u8]) -> Option<Self> {
        let text = encoding::lenient(properties);
        let value = |key: &str| {
            let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))?.trim();
            (!value.contains('/') && !value.contains("..")).then(|| value.to_string())
        };
        Some(Self { group: value("groupId")?, artifact: value("artifactId")?, version: value("version")? })
    }
}

struct Jar {
    /// `outer.jar!/inner.jar` for one inside another.
    path: String,
    contents: Vec<Coordinates>,
    /// `None` until they are first wanted.
    sources: Option<Vec<Sources>>,
}

/// An archive of source files.
struct Sources {
    path: PathBuf,
    zip: Zip,
    /// The members by their base names.
    namesakes: HashMap<String, Vec<String>>,
}

pub struct Source {
    pub text: Vec<u8>,
    pub archive: String,
}

pub struct Libraries<'a> {
    root: Option<&'a Root>,
    jars: Vec<Jar>,
    /// The first jar that has each class, such as `com/shop/Cart`, and each package, such as `com/shop/`.
    holders: HashMap<String, usize>,
    /// The first two parts of the package of each jar's main class.
    main_packages: HashMap<usize, String>,
    jdk: Option<Sources>,
}

impl<'a> Libraries<'a> {
    pub fn index(root: Option<&'a Root>, java: &Path, jars: Vec<PathBuf>) -> Self {
        // Java 8 has it above the `jre` folder, and later ones in `lib`.
        let homes = java.ancestors().skip(2).take(2);
        let mut places = homes.flat_map(|home| [home.join("lib/src.zip"), home.join("src.zip")]);
        let jdk = places.find_map(|path| Sources::open(root, path));
        let mut libraries =
            Self { root, jars: Vec::new(), holders: HashMap::default(), main_packages: HashMap::default(), jdk };
        let mut pending = VecDeque::from(jars);
        let mut seen = HashSet::default();
        while let Some(path) = pending.pop_front()
            && seen.len() < MOST_JARS
        {
            // Java 8 has its own classes in jars.
            let is_the_jdks = java
                .ancestors()
                .skip(2)
                .take(2)
                .any(|home| path.starts_with(home.join("jre/lib")) || path == home.join("lib/tools.jar"));
            if !is_the_jdks
                && seen.insert(path.clone())
                && let Some(zip) = Zip::open(root, &path)
            {
                pending.extend(libraries.add(&path, &zip));
            }
        }
        libraries
    }

    /// Gives the further jars that its manifest names.
    fn add(&mut self, path: &Path, zip: &Zip) -> Vec<PathBuf> {
        // A long value goes on in a line that begins with a space.
        let manifest = encoding::lenient(&zip.read(MANIFEST).unwrap_or_default()).replace('\r', "").replace("\n ", "");
        let value = |key: &str| manifest.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "));
        if let Some(main) = value("Start-Class").or(value("Main-Class")) {
            let package = main.rsplit_once('.').map_or("", |(package, _)| package);
            let parts = package.split('.').filter(|part| !part.is_empty()).take(2);
            self.main_packages.insert(self.jars.len(), parts.map(|part| format!("{part}/")).collect());
        }
        let properties = zip.names().filter(|name| is_properties(name)).filter_map(|name| zip.read(name));
        self.add_classes(path.to_string_lossy().into(), zip.names(), properties.collect());

        for inner in zip.names().filter(|name| name.ends_with(".jar") && name.contains("-INF/lib/")) {
            let names = RefCell::new(Vec::new());
            let note = |name: &str| {
                names.borrow_mut().push(name.to_string());
                is_properties(name)
            };
            let properties = archives::extract(&zip.read(inner).unwrap_or_default(), &note).unwrap_or_default();
            let properties = properties.into_iter().map(|(_, bytes)| bytes).collect();
            self.add_classes(
                format!("{}!/{inner}", path.display()),
                names.take().iter().map(String::as_str),
                properties,
            );
        }
        value("Class-Path").unwrap_or_default().split_whitespace().map(|other| path.with_file_name(other)).collect()
    }

    fn add_classes<'n>(&mut self, path: String, names: impl Iterator<Item = &'n str>, properties: Vec<Vec<u8>>) {
        for class in names.filter_map(|name| name.strip_suffix(".class")).filter(|class| !class.contains('$')) {
            let class = class.split_once("-INF/classes/").map_or(class, |(_, class)| class);
            for key in [class, package_of(class)] {
                if !key.is_empty() && !self.holders.contains_key(key) {
                    self.holders.insert(key.into(), self.jars.len());
                }
            }
        }
        let contents = properties.iter().filter_map(|bytes| Coordinates::parse(bytes)).collect();
        self.jars.push(Jar { path, contents, sources: None });
    }

    /// `file` is a package's folder and a file's name, such as `com/shop/Cart.java`.
    pub fn jar_of(&self, file: &str) -> Option<usize> {
        let class = file.rsplit_once('.').map_or(file, |(class, _)| class);
        self.holders.get(class).or(self.holders.get(package_of(file))).copied()
    }

    /// The path by which a file is known to be a library's. The files around a jar's main class are the program's own.
    pub fn path_in(&self, jar: usize, file: &str, is_launched: impl Fn(&str) -> bool) -> String {
        let path = &self.jars[jar].path;
        let is_around_main = |main: &String| if main.is_empty() { !file.contains('/') } else { file.starts_with(main) };
        if is_launched(path) && self.main_packages.get(&jar).is_some_and(is_around_main) {
            return file.into();
        }
        format!("{path}!/{file}")
    }

    pub fn is_under(&self, jar: usize, folder: &Path) -> bool {
        Path::new(&self.jars[jar].path).starts_with(folder)
    }

    pub fn source_in_jdk(&self, file: &str) -> Option<Source> {
        self.jdk.as_ref()?.find(file)
    }

    pub fn source_of(&mut self, jar: usize, file: &str) -> Option<Source> {
        let jar = &mut self.jars[jar];
        if jar.sources.is_none() {
            let places = places_of_sources(jar).into_iter();
            jar.sources = Some(places.filter_map(|path| Sources::open(self.root, path)).collect());
        }
        jar.sources.as_ref()?.iter().find_map(|sources| sources.find(file))
    }
}

fn is_properties(name: &str) -> bool {
    name.starts_with("META-INF/maven/") && name.ends_with("/pom.properties")
}

fn package_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

pub(super) fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Maven keeps a library's files side by side, and Gradle each in a folder that is named by its hash.
fn places_of_sources(jar: &Jar) -> Vec<PathBuf> {
    let path = Path::new(&jar.path);
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let own_name = format!("{stem}-sources.jar");
    let mut places = vec![path.with_file_name(&own_name)];
    if jar.path.contains("/files-2.1/") {
        places.extend(path.ancestors().nth(2).into_iter().flat_map(entries_of).map(|folder| folder.join(&own_name)));
    }
    if let Some(home) = std::env::home_dir() {
        for Coordinates { group, artifact, version } in &jar.contents {
            let name = format!("{artifact}-{version}-sources.jar");
            places.push(home.join(MAVEN_CACHE).join(group.replace('.', "/")).join(artifact).join(version).join(&name));
            let in_gradle = home.join(GRADLE_CACHE).join(group).join(artifact).join(version);
            places.extend(entries_of(&in_gradle).map(|folder| folder.join(&name)));
        }
        // A jar that Gradle built does not say what it is, but its name still ends in its version.
        let version_start =
            stem.match_indices('-').find(|(at, _)| stem[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
        if jar.contents.is_empty()
            && let Some((at, _)) = version_start
        {
            let versions =
                entries_of(&home.join(GRADLE_CACHE)).map(|group| group.join(&stem[..at]).join(&stem[at + 1..]));
            places.extend(versions.flat_map(|folder| entries_of(&folder)).map(|folder| folder.join(&own_name)));
        }
    }
    // Some jars hold their own source.
    places.push(path.into());
    places
}

impl Sources {
    fn open(root: Option<&Root>, path: PathBuf) -> Option<Self> {
        let zip = Zip::open(root, &path)?;
        let mut namesakes = HashMap::<_, Vec<_>>::default();
        for name in zip.names().filter(|name| !name.ends_with(".class")) {
            namesakes.entry(base_name(name).to_string()).or_default().push(name.to_string());
        }
        Some(Self { path, zip, namesakes })
    }

    /// A member may be under the folder of a module, and in Kotlin or Scala outside that of its package.
    fn find(&self, file: &str) -> Option<Source> {
        let package = package_of(file).trim_end_matches('/').replace('/', ".");
        let texts = self.namesakes.get(base_name(file))?.iter().filter_map(|name| self.zip.read(name));
        let in_package: Vec<_> = texts.filter(|text| package_in(&encoding::lenient(text)) == package).collect();
        let [text] = in_package.try_into().ok()?;
        Some(Source { text, archive: base_name(&self.path.to_string_lossy()).into() })
    }
}
