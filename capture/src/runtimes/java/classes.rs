//! From HotSpot's record of a method to its name, its file and its lines.

use super::compressed::{LineStart, Stream};
use super::inlined_lines::InlinedLines;
use super::methods::site_of;
use super::structs::{Field, Structs};
use crate::model::{Place, Site};
use crate::os::memory::Memory;
use emberline_shared::formats::binary::Reader;
use emberline_shared::profile::Line;
use std::ops::Range;

const HAS_LINES: u64 = 1;
/// A method has at most 65,535 bytecodes, and each could begin a line.
const MOST_LINE_TABLE_BYTES: u64 = 1 << 19;
const MOST_NAME_BYTES: u64 = 1024;
const MOST_SOURCE_MAP_BYTES: usize = 1 << 16;

pub struct Method {
    site: Site,
    /// Their addresses. A native method has none.
    pub bytecodes: Range<u64>,
    /// The address of its `ConstMethod`.
    pub constant_part: u64,
    lines: Vec<LineStart>,
}

impl Method {
    pub fn place(&self, bytecode: Option<u32>) -> Place {
        let begun = bytecode.map(|bytecode| self.lines.partition_point(|start| start.bytecode <= bytecode));
        let line = begun.and_then(|count| Line::new(self.lines[..count].last()?.line));
        Place { site: Site { line, ..self.site.clone() }, in_text: None }
    }
}

pub struct ClassLayout {
    release: u64,
    pub constant_part: Field,
    constant_part_bytes: u64,
    constant_part_words: Field,
    pool: Field,
    flags: Field,
    code_size: Field,
    name_index: Field,
    pool_bytes: u64,
    pool_length: Field,
    class_pool: Field,
    class: Field,
    class_name: Field,
    file_index: Field,
    /// Before Java 15, the class has the index of its file's name.
    is_file_in_class: bool,
    /// The JVM keeps it only if an agent has said that it might ask.
    source_map: Option<Field>,
    symbol_length: Field,
    symbol_text: Field,
}

impl ClassLayout {
    /// The error is a field that is missing.
    pub fn new(structs: &Structs, release: u64) -> Result<Self, &'static str> {
        let file_in_class = "InstanceKlass::_source_file_name_index";
        Ok(Self {
            release,
            constant_part: structs.field(&["Method::_constMethod"])?,
            constant_part_bytes: structs.size("ConstMethod")?,
            constant_part_words: structs.field(&["ConstMethod::_constMethod_size"])?,
            pool: structs.field(&["ConstMethod::_constants"])?,
            flags: structs.field(&["ConstMethod::_flags._flags", "ConstMethod::_flags"])?,
            code_size: structs.field(&["ConstMethod::_code_size"])?,
            name_index: structs.field(&["ConstMethod::_name_index"])?,
            pool_bytes: structs.size("ConstantPool")?,
            pool_length: structs.field(&["ConstantPool::_length"])?,
            class_pool: structs.field(&["InstanceKlass::_constants"])?,
            class: structs.field(&["ConstantPool::_pool_holder"])?,
            class_name: structs.field(&["Klass::_name"])?,
            file_index: structs.field(&[file_in_class, "ConstantPool::_source_file_name_index"])?,
            is_file_in_class: structs.field(&[file_in_class]).is_ok(),
            source_map: structs.field(&["InstanceKlass::_source_debug_extension"]).ok(),
            symbol_length: structs.field(&["Symbol::_length"])?,
            symbol_text: structs.field(&["Symbol::_body"])?,
        })
    }

    pub fn constant_part_bytes(&self) -> usize {
        self.constant_part_bytes as usize
    }

    /// `None` if there is no method at the address.
    pub fn read(&self, memory: Memory, method: u64) -> Option<Method> {
        let constant_part = self.constant_part.read(memory, method)?;
        let pool = self.pool.read(memory, constant_part)?;
        let class = self.class.read(memory, pool)?;
        let class_name = self.symbol(memory, self.class_name.read(memory, class)?)?;
        let name = self.text_in_pool(memory, pool, self.name_index.read(memory, constant_part)?)?;
        // A method that the JVM made itself has a pool of its own, without the file's name.
        let class_pool = self.class_pool.read(memory, class)?;
        let file_index = self.file_index.read(memory, if self.is_file_in_class { class } else { class_pool })?;
        let file = self.text_in_pool(memory, class_pool, file_index).unwrap_or_default();

        // The bytecodes follow the record, and the lines follow those.
        let start = constant_part + self.constant_part_bytes;
        let bytecodes = start..start + self.code_size.read(memory, constant_part)?;
        let mut lines = Vec::new();
        if self.flags.read(memory, constant_part)? & HAS_LINES != 0 {
            let end =
                constant_part.checked_add(self.constant_part_words.read(memory, constant_part)?.checked_mul(8)?)?;
            let table = memory.read(bytecodes.end, end.checked_sub(bytecodes.end)?.min(MOST_LINE_TABLE_BYTES) as usize);
            lines = Stream::new(&table, self.release).lines().unwrap_or_default();
        }
        if let Some(map @ 1..) = self.source_map.and_then(|field| field.read(memory, class)) {
            let bytes = memory.read(map, MOST_SOURCE_MAP_BYTES);
            let inlined = InlinedLines::parse(&String::from_utf8_lossy(Reader::at(&bytes, 0).until_zero()));
            for start in &mut lines {
                start.line = inlined.written(start.line);
            }
        }
        Some(Method { site: site_of(&class_name, &name, &file), bytecodes, constant_part, lines })
    }

    fn text_in_pool(&self, memory: Memory, pool: u64, index: u64) -> Option<String> {
        if !(1..self.pool_length.read(memory, pool)?).contains(&index) {
            return None;
        }
        self.symbol(memory, memory.word(pool + self.pool_bytes + 8 * index)?)
    }

    /// Whatever does not read as a name is other memory of the program, which must not get into a bundle.
    fn symbol(&self, memory: Memory, symbol: u64) -> Option<String> {
        // A pool may mark an entry in the lowest bit.
        let symbol = symbol & !1;
        let length = self.symbol_length.read(memory, symbol).filter(|length| (1..=MOST_NAME_BYTES).contains(length))?;
        let text = String::from_utf8(memory.read(symbol + self.symbol_text.offset, length as usize)).ok()?;
        (!text.contains(char::is_control)).then_some(text)
    }
}
