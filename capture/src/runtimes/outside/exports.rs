//! The symbols that a binary exports, which even a stripped one keeps, and a place to keep what they led to.

use crate::binaries::{Binary, Image};
use foldhash::HashMap;
use object::{Object, ObjectSymbol};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

pub struct Exports<'a> {
    by_name: HashMap<&'a [u8], Range<u64>>,
}

impl<'a> Exports<'a> {
    /// It is empty for a 32-bit binary, whose structures no reader knows.
    pub fn of(image: &'a Image) -> Self {
        let mut by_name = HashMap::default();
        if let Some(object) = image.object()
            && object.is_64()
        {
            for symbol in object.dynamic_symbols() {
                if !symbol.is_undefined()
                    && let Ok(name) = symbol.name_bytes()
                {
                    by_name.insert(name, symbol.address()..symbol.address().saturating_add(symbol.size()));
                }
            }
        }
        Self { by_name }
    }

    /// A symbol's addresses in the file.
    pub fn range(&self, name: &str) -> Option<Range<u64>> {
        self.by_name.get(name.as_bytes()).cloned()
    }

    /// The first in the alphabet, if there are several.
    pub fn name_starting_with(&self, start: &str) -> Option<&'a str> {
        std::str::from_utf8(self.by_name.keys().filter(|name| name.starts_with(start.as_bytes())).min()?).ok()
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name.as_bytes())
    }
}

/// What was worked out once from a binary, for the thousands of processes that may run it.
pub struct PerBinary<T> {
    known: Mutex<Vec<(Weak<Binary>, T)>>,
}

impl<T: Clone> PerBinary<T> {
    pub const fn new() -> Self {
        Self { known: Mutex::new(Vec::new()) }
    }

    pub fn get(&self, binary: &Arc<Binary>, work_out: impl FnOnce(&Binary) -> T) -> T {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        // A weak reference keeps its address from being reused, so the address identifies the binary.
        if let Some((_, value)) = known.iter().find(|(other, _)| other.as_ptr() == Arc::as_ptr(binary)) {
            return value.clone();
        }
        known.retain(|(other, _)| other.strong_count() > 0);
        let value = work_out(binary);
        known.push((Arc::downgrade(binary), value.clone()));
        value
    }
}
