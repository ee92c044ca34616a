//! The names of a .NET assembly's methods, from its metadata tables (ECMA-335 II.22). A PDB has only their numbers.

use super::pdb::{Cursor, streams};

const TYPE: usize = 0x02;
const METHOD: usize = 0x06;

/// `Namespace.Type::Method` for each row of the method table. A nested type has only its own name.
pub fn method_names(metadata: &[u8]) -> Option<Vec<String>> {
    let streams = streams(metadata)?;
    let (mut tables, strings, mut rows) = (Cursor(streams.get(&b"#~"[..])?), *streams.get(&b"#Strings"[..])?, [0; 64]);
    let (heap_sizes, present) = (tables.take(8)?[6], &tables.take(16)?[..8]);
    tables.row_counts(present, &mut rows)?;
    let width = |wide: bool| if wide { 4 } else { 2 };
    let [string, guid, blob] = [1, 2, 4].map(|bit| width(heap_sizes & bit != 0));
    // An index into one of several tables gives its low bits to saying which.
    let index = |tables: &[usize]| {
        width(tables.iter().any(|&table| rows[table] >= 1 << (16 - tables.len().next_power_of_two().ilog2())))
    };
    let text = |offset: usize| {
        Some(String::from_utf8_lossy(
            strings.get(offset..)?.get(..1024).unwrap_or(&strings[offset..]).split(|&byte| byte == 0).next()?,
        ))
    };

    // The module, and the references to types.
    tables.take(
        rows[0]
            .checked_mul(2 + string + 3 * guid)?
            .checked_add(rows[1].checked_mul(index(&[0x00, 0x1a, 0x23, 0x01]) + 2 * string)?)?,
    )?;
    let read_type = |_| {
        let [_, name, namespace, _, _, first_method] =
            [4, string, string, index(&[TYPE, 0x01, 0x1b]), index(&[0x04]), index(&[METHOD])]
                .map(|size| tables.number(size));
        Some((first_method?, format!("{}.{}", text(namespace?)?, text(name?)?).trim_start_matches('.').to_string()))
    };
    let types: Vec<_> = (0..rows[TYPE]).map(read_type).collect::<Option<_>>()?;
    tables.take(rows[0x04].checked_mul(2 + string + blob)?)?;
    let read_method = |row: usize| {
        let [_, name, ..] = [8, string, blob, index(&[0x08])].map(|size| tables.number(size));
        let (_, owner) = types[..types.partition_point(|(first_method, _)| *first_method <= row)].last()?;
        Some(format!("{owner}::{}", text(name?)?))
    };
    (1..=rows[METHOD]).map(read_method).collect()
}
