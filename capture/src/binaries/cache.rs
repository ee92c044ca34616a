//! Remembers what the addresses of a build came to, so that a recording without end reads each once.

use super::{Binary, DebugFile, DebugSearch, Resolved};
use foldhash::HashMap;

const MOST_BUILDS: usize = 512;

/// By path, build ID and inode.
#[derive(Default)]
pub struct Cache(HashMap<Key, Resolved>);

type Key = (String, Option<Vec<u8>>, Option<u64>);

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

    /// Takes in some of another's addresses, with the files that they name.
    fn take_in(&mut self, other: &Self, addresses: impl Iterator<Item = u64>) {
        let key = |file: &DebugFile| (file.path.clone(), file.md5);
        let mut known: HashMap<_, _> = self.files.iter().map(key).zip(0..).collect();
        let mut indexes = HashMap::default();
        for (address, mut sites) in addresses.filter_map(|address| Some((address, other.sites.get(&address)?.clone())))
        {
            for index in sites.iter_mut().flat_map(|site| [&mut site.definition.file, &mut site.place.file]).flatten() {
                let file: &DebugFile = &other.files[*index];
                *index = *indexes.entry(*index).or_insert_with(|| {
                    *known.entry(key(file)).or_insert_with(|| {
                        self.files.push(file.clone());
                        self.files.len() - 1
                    })
                });
            }
            self.sites.insert(address, sites);
        }
        (self.level, self.optimised) = (self.level.max(other.level), self.optimised.or(other.optimised));
    }
}

impl Cache {
    /// As [`super::resolve`], but without machine code.
    pub fn resolve(&mut self, binary: &Binary, addresses: &HashMap<u64, u64>, search: DebugSearch) -> Resolved {
        if self.0.len() > MOST_BUILDS {
            self.0.clear();
        }
        let key = (binary.path.clone(), binary.build_id.clone(), binary.inode);
        let is_new = |address: &u64| self.0.get(&key).is_none_or(|known| !known.sites.contains_key(address));
        let new: HashMap<_, _> = addresses.keys().copied().filter(is_new).map(|address| (address, 0)).collect();
        if !new.is_empty() || !self.0.contains_key(&key) {
            let found = super::resolve(binary, &new, u64::MAX, search);
            self.0.entry(key.clone()).or_insert_with(|| found.without_sites()).take_in(&found, new.into_keys());
        }
        let mut wanted = self.0[&key].without_sites();
        wanted.take_in(&self.0[&key], std::collections::BTreeSet::from_iter(addresses.keys().copied()).into_iter());
        wanted
    }
}
