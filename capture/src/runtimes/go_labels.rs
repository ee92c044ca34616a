//! Reads which goroutine a stopped thread runs, and the labels that `pprof.Do` has given it.

use crate::binaries::{Image, go};
use crate::model::{Goroutine, GoroutineReader};
use crate::os::memory::Memory;

/// Offsets in a `g`.
const THREAD: u64 = 48;
const SELF: u64 = 72;
/// The linker leaves it out of a program that sets no labels.
const SETTER: &str = "runtime/pprof.runtime_setProfLabel";
const MOST_LABELS: u64 = 32;
const MOST_TEXT_BYTES: u64 = 256;
/// A bucket of a map has a byte of each hash, then its keys, then its values, then a pointer to the next.
const SLOTS: u64 = 8;
const STRING_BYTES: u64 = 16;
const BUCKET_BYTES: u64 = SLOTS * (1 + 2 * STRING_BYTES) + 8;
/// A smaller byte of a hash says that the slot is empty.
const LEAST_HASH: u8 = 5;

/// `None` for a program that is not Go, or not for x86-64.
pub fn reader(image: &Image) -> Option<Box<dyn GoroutineReader>> {
    if !cfg!(target_arch = "x86_64") {
        return None;
    }
    let table = go::Table::of(image)?;
    let setter = table.range_of(SETTER).and_then(|setter| image.bytes_at(&setter));
    Some(Box::new(Reader { release: go::release(image)?, labels: setter.and_then(field_stored) }))
}

/// The offset of the field into which some code stores its first argument: `mov %rax, OFFSET(%register)`.
fn field_stored(code: &[u8]) -> Option<u64> {
    code.array_windows().find_map(|&bytes| match bytes {
        [0x48 | 0x49, 0x89, 0x80..=0x87, low, high, 0, 0] => Some(u16::from_le_bytes([low, high]).into()),
        _ => None,
    })
}

struct Reader {
    /// The 26 of Go 1.26.
    release: u32,
    /// The offset of `g.labels`.
    labels: Option<u64>,
}

impl GoroutineReader for Reader {
    fn has_labels(&self) -> bool {
        self.labels.is_some()
    }

    fn read(&self, tid: i32, register: u64) -> Option<Goroutine> {
        let memory = Memory::of(tid);
        let field = |structure: u64, offset: u64| memory.word(structure.checked_add(offset)?);
        // In C code the register may hold anything.
        field(register, SELF).filter(|&own| own == register)?;
        // The runtime does some of a goroutine's work on a stack of its own, with another `g`. So it is `m.curg` that counts.
        let thread = field(register, THREAD)?;
        let address = field(thread, if self.release >= 25 { 184 } else { 192 })?;
        field(address, THREAD).filter(|&its_thread| its_thread == thread)?;
        let set = self.labels.and_then(|offset| field(address, offset));
        Some(Goroutine { address, labels: set.and_then(|set| self.labels_in(memory, set)).unwrap_or_default() })
    }
}

impl Reader {
    /// A set is never changed once a goroutine has it.
    fn labels_in(&self, memory: Memory, set: u64) -> Option<Vec<(String, String)>> {
        let mut places = Vec::new();
        if self.release >= 24 {
            let [first, count] = memory.words(set)?;
            let keys = (0..count.min(MOST_LABELS)).map(|index| first + index * 2 * STRING_BYTES);
            places.extend(keys.map(|key| (key, key + STRING_BYTES)));
        } else {
            // `hmap.count`, a word whose second byte is the logarithm of the number of buckets, and `buckets`.
            let [_, header, first] = memory.words(memory.word(set)?)?;
            let count = 1u64.checked_shl(header.to_le_bytes()[1].into())?.min(MOST_LABELS / SLOTS);
            for start in (0..count).map(|index| first + index * BUCKET_BYTES) {
                let next = |&bucket: &u64| memory.word(bucket + BUCKET_BYTES - 8).filter(|&next| next != 0);
                for bucket in std::iter::successors(Some(start), next).take(SLOTS as usize) {
                    let hashes = memory.word(bucket)?.to_le_bytes();
                    let used = (0..SLOTS).filter(|&slot| hashes[slot as usize] >= LEAST_HASH);
                    let keys = used.map(|slot| bucket + SLOTS + slot * STRING_BYTES);
                    places.extend(keys.map(|key| (key, key + SLOTS * STRING_BYTES)));
                }
            }
        }
        places.into_iter().map(|(key, value)| Some((string(memory, key)?, string(memory, value)?))).collect()
    }
}

fn string(memory: Memory, address: u64) -> Option<String> {
    let [start, length] = memory.words(address)?;
    let text = String::from_utf8_lossy(&memory.read(start, length.min(MOST_TEXT_BYTES) as usize)).into_owned();
    Some(if length > MOST_TEXT_BYTES { text + "…" } else { text })
}
