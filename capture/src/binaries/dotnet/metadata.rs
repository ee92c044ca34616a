//! The tables that describe an assembly's types and methods (ECMA-335 II.22 and II.24).

use emberline_shared::formats::binary::Reader;
use std::borrow::Cow;

// The numbers of the tables.
const MODULE: usize = 0x00;
const TYPE_REF: usize = 0x01;
pub const TYPE_DEF: usize = 0x02;
const FIELD: usize = 0x04;
pub const METHOD_DEF: usize = 0x06;
const PARAM: usize = 0x08;
const INTERFACE_IMPL: usize = 0x09;
const MEMBER_REF: usize = 0x0a;
const DECL_SECURITY: usize = 0x0e;
const STAND_ALONE_SIG: usize = 0x11;
const EVENT: usize = 0x14;
const PROPERTY: usize = 0x17;
const MODULE_REF: usize = 0x1a;
const TYPE_SPEC: usize = 0x1b;
const ASSEMBLY: usize = 0x20;
const ASSEMBLY_REF: usize = 0x23;
const FILE: usize = 0x26;
const EXPORTED_TYPE: usize = 0x27;
const MANIFEST_RESOURCE: usize = 0x28;
const NESTED_CLASS: usize = 0x29;
const GENERIC_PARAM: usize = 0x2a;
const METHOD_SPEC: usize = 0x2b;
const GENERIC_PARAM_CONSTRAINT: usize = 0x2c;
/// Stands for a tag that refers to no table.
const UNUSED: usize = 0x3f;

const MOST_NAME_BYTES: usize = 1024;

#[derive(Clone, Copy)]
enum Column {
    Bytes(usize),
    Text,
    Guid,
    Blob,
    /// A row of one of these tables. If there are several, the low bits say which.
    Row(&'static [usize]),
}
use Column::{Blob, Bytes, Guid, Row, Text};

const TYPE_DEF_OR_REF: Column = Row(&[TYPE_DEF, TYPE_REF, TYPE_SPEC]);
const METHOD_DEF_OR_REF: Column = Row(&[METHOD_DEF, MEMBER_REF]);
const IMPLEMENTATION: Column = Row(&[FILE, ASSEMBLY_REF, EXPORTED_TYPE]);
#[rustfmt::skip]
const HAS_CUSTOM_ATTRIBUTE: Column = Row(&[
    METHOD_DEF, FIELD, TYPE_REF, TYPE_DEF, PARAM, INTERFACE_IMPL, MEMBER_REF, MODULE, DECL_SECURITY, PROPERTY, EVENT,
    STAND_ALONE_SIG, MODULE_REF, TYPE_SPEC, ASSEMBLY, ASSEMBLY_REF, FILE, EXPORTED_TYPE, MANIFEST_RESOURCE,
    GENERIC_PARAM, GENERIC_PARAM_CONSTRAINT, METHOD_SPEC,
]);

/// `None` for a table that compilers do not write. A table is found only by the sizes of all that come before it.
fn columns_of(table: usize) -> Option<&'static [Column]> {
    Some(match table {
        MODULE => &[Bytes(2), Text, Guid, Guid, Guid],
        TYPE_REF => &[Row(&[MODULE, MODULE_REF, ASSEMBLY_REF, TYPE_REF]), Text, Text],
        TYPE_DEF => &[Bytes(4), Text, Text, TYPE_DEF_OR_REF, Row(&[FIELD]), Row(&[METHOD_DEF])],
        FIELD => &[Bytes(2), Text, Blob],
        METHOD_DEF => &[Bytes(4), Bytes(2), Bytes(2), Text, Blob, Row(&[PARAM])],
        PARAM => &[Bytes(2), Bytes(2), Text],
        INTERFACE_IMPL => &[Row(&[TYPE_DEF]), TYPE_DEF_OR_REF],
        MEMBER_REF => &[Row(&[TYPE_DEF, TYPE_REF, MODULE_REF, METHOD_DEF, TYPE_SPEC]), Text, Blob],
        // Constant, CustomAttribute and FieldMarshal.
        0x0b => &[Bytes(2), Row(&[FIELD, PARAM, PROPERTY]), Blob],
        0x0c => &[HAS_CUSTOM_ATTRIBUTE, Row(&[UNUSED, UNUSED, METHOD_DEF, MEMBER_REF, UNUSED]), Blob],
        0x0d => &[Row(&[FIELD, PARAM]), Blob],
        DECL_SECURITY => &[Bytes(2), Row(&[TYPE_DEF, METHOD_DEF, ASSEMBLY]), Blob],
        // ClassLayout and FieldLayout.
        0x0f => &[Bytes(2), Bytes(4), Row(&[TYPE_DEF])],
        0x10 => &[Bytes(4), Row(&[FIELD])],
        STAND_ALONE_SIG | TYPE_SPEC => &[Blob],
        // EventMap and PropertyMap.
        0x12 => &[Row(&[TYPE_DEF]), Row(&[EVENT])],
        0x15 => &[Row(&[TYPE_DEF]), Row(&[PROPERTY])],
        EVENT => &[Bytes(2), Text, TYPE_DEF_OR_REF],
        PROPERTY => &[Bytes(2), Text, Blob],
        // MethodSemantics and MethodImpl.
        0x18 => &[Bytes(2), Row(&[METHOD_DEF]), Row(&[EVENT, PROPERTY])],
        0x19 => &[Row(&[TYPE_DEF]), METHOD_DEF_OR_REF, METHOD_DEF_OR_REF],
        MODULE_REF => &[Text],
        // ImplMap and FieldRVA.
        0x1c => &[Bytes(2), Row(&[FIELD, METHOD_DEF]), Text, Row(&[MODULE_REF])],
        0x1d => &[Bytes(4), Row(&[FIELD])],
        ASSEMBLY => &[Bytes(4), Bytes(8), Bytes(4), Blob, Text, Text],
        ASSEMBLY_REF => &[Bytes(8), Bytes(4), Blob, Text, Text, Blob],
        FILE => &[Bytes(4), Text, Blob],
        EXPORTED_TYPE => &[Bytes(4), Bytes(4), Text, Text, IMPLEMENTATION],
        MANIFEST_RESOURCE => &[Bytes(4), Bytes(4), Text, IMPLEMENTATION],
        NESTED_CLASS => &[Row(&[TYPE_DEF]), Row(&[TYPE_DEF])],
        GENERIC_PARAM => &[Bytes(2), Bytes(2), Row(&[TYPE_DEF, METHOD_DEF]), Text],
        METHOD_SPEC => &[METHOD_DEF_OR_REF, Blob],
        _ => return None,
    })
}

/// A column of a table, by their numbers.
#[derive(Clone, Copy)]
pub struct Field {
    table: usize,
    column: usize,
}

/// The fields that are read.
pub mod fields {
    use super::*;

    pub const TYPE_REF_NAME: Field = Field { table: TYPE_REF, column: 1 };
    pub const TYPE_NAME: Field = Field { table: TYPE_DEF, column: 1 };
    pub const TYPE_NAMESPACE: Field = Field { table: TYPE_DEF, column: 2 };
    pub const TYPE_FIRST_METHOD: Field = Field { table: TYPE_DEF, column: 5 };
    pub const METHOD_ADDRESS: Field = Field { table: METHOD_DEF, column: 0 };
    pub const METHOD_NAME: Field = Field { table: METHOD_DEF, column: 3 };
    pub const METHOD_SIGNATURE: Field = Field { table: METHOD_DEF, column: 4 };
    pub const MEMBER_REF_NAME: Field = Field { table: MEMBER_REF, column: 1 };
    /// A row, then one bit that is set if it is a reference's and clear if it is a definition's.
    pub const METHOD_SPEC_METHOD: Field = Field { table: METHOD_SPEC, column: 0 };
    pub const NESTED_TYPE: Field = Field { table: NESTED_CLASS, column: 0 };
    pub const ENCLOSING_TYPE: Field = Field { table: NESTED_CLASS, column: 1 };
    /// A row, then one bit that is set if it is a method's and clear if it is a type's.
    pub const GENERIC_PARAM_OWNER: Field = Field { table: GENERIC_PARAM, column: 2 };
    pub const GENERIC_PARAM_NAME: Field = Field { table: GENERIC_PARAM, column: 3 };
}

#[derive(Default)]
struct Table {
    column_widths: Vec<usize>,
    bytes: Vec<u8>,
    row_count: u32,
}

/// Rows are numbered from one.
pub struct Metadata {
    tables: Vec<Table>,
    strings: Vec<u8>,
    blobs: Vec<u8>,
}

impl Metadata {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        const HEAP_SIZES_OFFSET: usize = 6;
        let mut reader = Reader::at(stream(bytes, b"#~")?, HEAP_SIZES_OFFSET);
        let heap_sizes = reader.u8()?;
        let _reserved = reader.u8()?;
        let present = reader.u64()?;
        let _sorted = reader.u64()?;
        let mut row_counts = [0; 64];
        for (table, count) in row_counts.iter_mut().enumerate() {
            if present >> table & 1 == 1 {
                *count = reader.u32()?;
            }
        }
        let mut tables = Vec::new();
        for (table, &row_count) in row_counts[..=METHOD_SPEC].iter().enumerate() {
            if row_count == 0 {
                tables.push(Table::default());
                continue;
            }
            let column_widths: Vec<_> =
                columns_of(table)?.iter().map(|&column| width_of(column, heap_sizes, &row_counts)).collect();
            let bytes = reader.take(column_widths.iter().sum::<usize>() as u64 * u64::from(row_count))?.into();
            tables.push(Table { column_widths, bytes, row_count });
        }
        Some(Self { tables, strings: stream(bytes, b"#Strings")?.into(), blobs: stream(bytes, b"#Blob")?.into() })
    }

    pub fn row_count(&self, table: usize) -> u32 {
        self.tables[table].row_count
    }

    pub fn number(&self, field: Field, row: u32) -> Option<u32> {
        let table = &self.tables[field.table];
        let width = *table.column_widths.get(field.column)?;
        let row_start = row.checked_sub(1)? as usize * table.column_widths.iter().sum::<usize>();
        let offset = row_start + table.column_widths[..field.column].iter().sum::<usize>();
        let mut reader = Reader::at(&table.bytes, offset);
        if width == 2 { reader.u16().map(u32::from) } else { reader.u32() }
    }

    pub fn text(&self, field: Field, row: u32) -> Option<Cow<'_, str>> {
        let rest = self.strings.get(self.number(field, row)? as usize..)?;
        Some(String::from_utf8_lossy(Reader::at(&rest[..rest.len().min(MOST_NAME_BYTES)], 0).until_zero()))
    }

    pub fn blob(&self, field: Field, row: u32) -> Option<&[u8]> {
        let mut reader = Reader::at(&self.blobs, self.number(field, row)? as usize);
        let length = compressed(&mut reader)?;
        reader.take(length.into())
    }

    /// In a table that is sorted by the field, how many rows have less than the value.
    pub fn rows_below(&self, field: Field, value: u32) -> u32 {
        let mut low = 0;
        let mut high = self.row_count(field.table);
        while low < high {
            let middle = low + (high - low) / 2;
            if self.number(field, middle + 1).is_some_and(|found| found < value) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// In a table that is sorted by the field, the rows that have the value.
    pub fn rows_with(&self, field: Field, value: u32) -> impl Iterator<Item = u32> {
        (self.rows_below(field, value) + 1..).take_while(move |&row| self.number(field, row) == Some(value))
    }
}

fn width_of(column: Column, heap_sizes: u8, row_counts: &[u32; 64]) -> usize {
    let is_wide = match column {
        Bytes(width) => return width,
        Text => heap_sizes & 1 != 0,
        Guid => heap_sizes & 2 != 0,
        Blob => heap_sizes & 4 != 0,
        Row(tables) => {
            let tag_bits = tables.len().next_power_of_two().ilog2();
            tables.iter().any(|&table| row_counts[table] >= 1 << (16 - tag_bits))
        }
    };
    if is_wide { 4 } else { 2 }
}

fn stream<'a>(metadata: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    const VERSION_LENGTH_OFFSET: usize = 12;
    let mut reader = Reader::at(metadata, VERSION_LENGTH_OFFSET);
    let version_length = reader.u32()?;
    reader.take(version_length.into())?;
    let _flags = reader.u16()?;
    for _ in 0..reader.u16()? {
        let offset = reader.u32()?;
        let size = reader.u32()?;
        if reader.until_zero() == name {
            return Reader::at(metadata, offset as usize).take(size.into());
        }
        reader.offset = reader.offset.next_multiple_of(4);
    }
    None
}

/// A number of one, two or four bytes, highest first. The top bits of the first say how many.
pub fn compressed(reader: &mut Reader) -> Option<u32> {
    let first = reader.u8()?;
    match first.leading_ones() {
        0 => Some(first.into()),
        1 => Some(u32::from_be_bytes([0, 0, first & 0x3f, reader.u8()?])),
        2 => Some(u32::from_be_bytes([first & 0x1f, reader.u8()?, reader.u8()?, reader.u8()?])),
        _ => None,
    }
}
