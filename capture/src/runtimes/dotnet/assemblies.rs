//! The assemblies of one process. Each is read when it is first asked for.

use crate::binaries::dotnet::Assembly;
use crate::os::access::{self, Root, User};
use emberline_shared::profile::{Module, SymbolLevel};
use foldhash::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;

pub struct Loaded {
    /// The first by which it was asked for. Links can give a file several.
    pub path: String,
    pub inode: u64,
    pub assembly: Assembly,
}

impl Loaded {
    pub fn module(&self) -> Module {
        let symbols = if self.assembly.documents().is_empty() { SymbolLevel::Names } else { SymbolLevel::Lines };
        Module { path: self.path.clone(), symbols: Some(symbols), ..Module::default() }
    }
}

pub struct Assemblies<'a> {
    root: Option<&'a Root>,
    user: Option<&'a User>,
    by_path: HashMap<String, Option<Rc<Loaded>>>,
    /// By device and inode.
    by_file: HashMap<(u64, u64), Rc<Loaded>>,
}

impl<'a> Assemblies<'a> {
    pub fn new(root: Option<&'a Root>, user: Option<&'a User>) -> Self {
        Self { root, user, by_path: HashMap::default(), by_file: HashMap::default() }
    }

    pub fn at(&mut self, path: &str) -> Option<Rc<Loaded>> {
        if let Some(known) = self.by_path.get(path) {
            return known.clone();
        }
        let loaded = self.load(path);
        self.by_path.insert(path.into(), loaded.clone());
        loaded
    }

    /// Those that have been read.
    pub fn all(&self) -> impl Iterator<Item = &Loaded> {
        self.by_file.values().map(|loaded| &**loaded)
    }

    fn load(&mut self, path: &str) -> Option<Rc<Loaded>> {
        let file = access::open(self.root, Path::new(path)).ok()?.metadata().ok()?;
        let identity = (file.dev(), file.ino());
        if let Some(known) = self.by_file.get(&identity) {
            return Some(known.clone());
        }
        let root = self.root;
        let read = || Assembly::read(root, Path::new(path));
        // The process chose the path, and a PDB can hold source text.
        let assembly = match self.user {
            Some(user) => user.act(read)??,
            None => read()?,
        };
        let loaded = Rc::new(Loaded { path: path.into(), inode: file.ino(), assembly });
        self.by_file.insert(identity, loaded.clone());
        Some(loaded)
    }
}
