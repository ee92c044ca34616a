//! Remembers the resolved addresses of each build, so that a continuous recording looks each up only once.

use super::{Binary, DebugFile, DebugSearch, Resolved};
use foldhash::HashMap;
use std::collections::BTreeSet;

const MOST_BUILDS: usize = 512;

#[derive(Default)]
pub struct Cache(HashMap<Build, Resolved>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Build {
    path: String,
    build_id: Option<Vec<u8>>,
    inode: Option<u64>,
}

impl Resolved {
    fn without_sites(&self) -> Self {
        Self {
            sites: HashMap::default(),
            files: Vec::new(),
            listings: Vec::new(),
            level: self.level,
            optimised: self.optimised,
        }
    }

    /// Copies the sites of some addresses from `other`, with the files that they name.
    fn take_in(&mut self, other: &Self, addresses: impl Iterator<Item = u64>) {
        let key = |file: &DebugFile| (file.path.clone(), file.md5);
        let mut own_indexes: HashMap<_, _> = self.files.iter().map(key).zip(0..).collect();
        let mut other_to_own = HashMap::default();
        for address in addresses {
            let Some(mut sites) = other.sites.get(&address).cloned() else { continue };
            for index in sites.iter_mut().flat_map(|site| [&mut site.definition.file, &mut site.place.file]).flatten() {
                if let Some(&own) = other_to_own.get(index) {
                    *index = own;
                    continue;
                }
                let file = &other.files[*index];
                let own = *own_indexes.entry(key(file)).or_insert(self.files.len());
                if own == self.files.len() {
                    self.files.push(file.clone());
                }
                other_to_own.insert(*index, own);
                *index = own;
            }
            self.sites.insert(address, sites);
        }
        self.level = self.level.max(other.level);
        self.optimised = self.optimised.or(other.optimised);
    }
}

impl Cache {
    /// As [`super::resolve()`], but without machine code.
    pub fn resolve(&mut self, binary: &Binary, addresses: &HashMap<u64, u64>, search: DebugSearch) -> Resolved {
        if self.0.len() > MOST_BUILDS {
            self.0.clear();
        }
        let build = Build { path: binary.path.clone(), build_id: binary.build_id.clone(), inode: binary.inode };
        let known = self.0.get(&build);
        let is_new = |address: &u64| known.is_none_or(|known| !known.sites.contains_key(address));
        let new: HashMap<_, _> = addresses.keys().copied().filter(is_new).map(|address| (address, 0)).collect();
        if !new.is_empty() || known.is_none() {
            let found = super::resolve(binary, &new, u64::MAX, search);
            self.0.entry(build.clone()).or_insert_with(|| found.without_sites()).take_in(&found, new.into_keys());
        }
        let known = &self.0[&build];
        let in_order: BTreeSet<_> = addresses.keys().copied().collect();
        let mut wanted = known.without_sites();
        wanted.take_in(known, in_order.into_iter());
        wanted
    }
}
