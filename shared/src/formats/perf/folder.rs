//! `perf record --threads` writes a folder: `data` is a whole file but for its samples, which are in `data.0` and so on.

use super::file::{COMPRESSED, COMPRESSED_WITH_SIZE, FOLDER_FEATURE, LAST_BLOCK, next_record};
use crate::formats::binary::Reader;

/// Where the header has the offset and size of the records, and then its bits of features.
const RECORDS_AT: usize = 40;
const FEATURES_AT: usize = 72;
const POINTER_BYTES: usize = 16;
const RECORD_HEADER_BYTES: usize = 8;

/// One `perf.data` file with the records of all parts. `None` if the main file is damaged.
///
/// The records go after the main file's end, and the header is pointed at them. So every other offset stays right.
pub fn join_folder(main: &[u8], parts: &[Vec<u8>]) -> Option<Vec<u8>> {
    let mut header = Reader::at(main, RECORDS_AT);
    let mut body = Reader::at(main, header.u64()?.try_into().ok()?);
    let own_records = body.take(header.u64()?)?;
    let features = Reader::at(main, FEATURES_AT).u64()?;
    let mut pointers = body.take(u64::from(features.count_ones()) * POINTER_BYTES as u64)?.to_vec();
    if features >> FOLDER_FEATURE & 1 == 1 {
        let earlier = (features & ((1 << FOLDER_FEATURE) - 1)).count_ones() as usize;
        pointers.drain(earlier * POINTER_BYTES..(earlier + 1) * POINTER_BYTES);
    }

    let mut joined = main.to_vec();
    for records in [own_records].into_iter().chain(parts.iter().map(Vec::as_slice)) {
        joined.extend(records);
        end_compression(records, &mut joined);
    }
    let size = joined.len() - main.len();
    joined.extend(pointers);
    for (at, value) in [
        (RECORDS_AT, main.len() as u64),
        (RECORDS_AT + 8, size as u64),
        (FEATURES_AT, features & !(1 << FOLDER_FEATURE)),
    ] {
        joined[at..at + 8].copy_from_slice(&value.to_le_bytes());
    }
    Some(joined)
}

/// With `-z` each part has a zstd frame of its own, which must end before the next begins.
fn end_compression(records: &[u8], joined: &mut Vec<u8>) {
    let mut reader = Reader::at(records, 0);
    if std::iter::from_fn(|| next_record(&mut reader)).any(|raw| [COMPRESSED, COMPRESSED_WITH_SIZE].contains(&raw.kind))
    {
        joined.extend(COMPRESSED.to_le_bytes());
        joined.extend(0u16.to_le_bytes());
        joined.extend(((RECORD_HEADER_BYTES + LAST_BLOCK.len()) as u16).to_le_bytes());
        joined.extend(LAST_BLOCK);
    }
}
