//! Names a frame by its code object, and remembers each code object for as long as it is the same one.
//!
//! A code object can be freed and another put at its address. From 3.12 on, its serial number tells. Before that the
//! strings themselves are compared, because the allocator often gives the new strings the old addresses too.

use super::frames::{Frame, Position};
use super::layout::{CodeLayout, Layout};
use super::lines::{LineFormat, UNIT_BYTES, line_at};
use super::strings::Contents;
use crate::model::Site;
use crate::runtimes::outside::Pages;
use emberline_shared::profile::{Line, line};
use foldhash::HashMap;
use std::sync::Arc;

/// Everything is forgotten once the cache holds about this much.
const MOST_CACHED_BYTES: usize = 8 << 20;
/// About what an entry takes, apart from its strings.
const ENTRY_BYTES: usize = 256;
/// `_PyCodeArray` has its size, and then the pointers to the copies.
const FIRST_COPY_OFFSET: u64 = 8;

#[derive(Default)]
pub struct Codes {
    by_address: HashMap<u64, Code>,
    cached_bytes: usize,
    /// The address of `PyCode_Type`. The symbol would mislead, as a program that embeds Python can have its own copy.
    code_type: Option<u64>,
}

/// The fields of a code object that never change.
#[derive(PartialEq)]
struct Header {
    object_type: u64,
    name: u64,
    path: u64,
    line_table: u64,
    first_line: i32,
    /// It is zero if there is none.
    serial: i32,
}

struct Code {
    header: Header,
    name: Contents,
    path: Contents,
    line_table: Contents,
    /// By the offset of the instruction.
    sites: HashMap<i64, Arc<Site>>,
}

impl Codes {
    /// Gives `None` if the frame has no sound code object.
    pub fn site_of(&mut self, frame: &Frame, layout: &Layout, pages: &mut Pages) -> Option<Arc<Site>> {
        if self.cached_bytes > MOST_CACHED_BYTES {
            self.by_address.clear();
            self.cached_bytes = 0;
        }
        let header = Header::read(frame.code, &layout.code, pages)?;
        if !self.by_address.get(&frame.code).is_some_and(|code| code.is_still(&header, pages)) {
            if !self.is_code_type(header.object_type, &layout.code, pages) {
                return None;
            }
            let code = Code::read(header, layout, pages)?;
            self.cached_bytes += code.entry_bytes() + code.line_table.bytes.len();
            self.by_address.insert(frame.code, code);
        }
        let code = self.by_address.get_mut(&frame.code)?;
        let offset = offset_of(frame, &layout.code, pages)?;
        if let Some(site) = code.sites.get(&offset) {
            return Some(site.clone());
        }
        let line = line_at(layout.code.line_format, &code.line_table.bytes, code.header.first_line, offset);
        let site = Arc::new(code.site(line));
        self.cached_bytes += code.entry_bytes();
        code.sites.insert(offset, site.clone());
        Some(site)
    }

    fn is_code_type(&mut self, object_type: u64, layout: &CodeLayout, pages: &mut Pages) -> bool {
        if self.code_type.is_none()
            && let Some(name) = pages.field(object_type, layout.type_name)
            && pages.holds(name, b"code\0")
        {
            self.code_type = Some(object_type);
        }
        self.code_type == Some(object_type)
    }
}

impl Header {
    fn read(code: u64, layout: &CodeLayout, pages: &mut Pages) -> Option<Self> {
        Some(Self {
            object_type: pages.field(code, layout.object_type)?,
            name: pages.field(code, layout.name)?,
            path: pages.field(code, layout.path)?,
            line_table: pages.field(code, layout.line_table)?,
            first_line: pages.int(code, layout.first_line)?,
            serial: match layout.serial {
                Some(offset) => pages.int(code, offset)?,
                None => 0,
            },
        })
    }
}

impl Code {
    fn read(header: Header, layout: &Layout, pages: &mut Pages) -> Option<Self> {
        Some(Self {
            name: Contents::of_text(header.name, &layout.strings, pages)?,
            path: Contents::of_text(header.path, &layout.strings, pages)?,
            line_table: Contents::of_bytes(header.line_table, &layout.strings, pages)?,
            header,
            sites: HashMap::default(),
        })
    }

    fn is_still(&self, header: &Header, pages: &mut Pages) -> bool {
        if self.header != *header {
            return false;
        }
        if header.serial != 0 {
            return true;
        }
        // In a file, the name and the first line settle which function it is. Under a path like `<string>` they do not.
        let is_generated = self.path.bytes.starts_with(b"<");
        self.name.is_unchanged(pages)
            && self.path.is_unchanged(pages)
            && (!is_generated || self.line_table.is_unchanged(pages))
    }

    fn site(&self, running_line: Option<Line>) -> Site {
        let name = self.name.text();
        let definition = if name == "<module>" { None } else { line(self.header.first_line.into()) };
        Site { name, path: self.path.text(), definition, line: running_line }
    }

    fn entry_bytes(&self) -> usize {
        ENTRY_BYTES + self.name.bytes.len() + self.path.bytes.len()
    }
}

/// How many bytes into its bytecode a frame is.
fn offset_of(frame: &Frame, layout: &CodeLayout, pages: &mut Pages) -> Option<i64> {
    match frame.position {
        Position::Index(units) if layout.line_format == LineFormat::Ranges => Some(i64::from(units) * UNIT_BYTES),
        Position::Index(bytes) => Some(bytes.into()),
        Position::Pointer { address, copy } => {
            let start = match layout.copies {
                Some(copies_offset) if copy != 0 => {
                    let copies = pages.field(frame.code, copies_offset)?;
                    pages.field(copies, FIRST_COPY_OFFSET + u64::from(copy) * 8)?
                }
                _ => frame.code + layout.bytecode,
            };
            let offset = address.wrapping_sub(start).cast_signed();
            // A frame that has not started is one unit before the start. Further before, it is in other bytecode, so it
            // is given an offset that has no line.
            Some(if offset < -UNIT_BYTES { i64::MAX } else { offset })
        }
    }
}

/// From 3.13 on, a call of a class pushes a helper under `__init__`. Python's own tracebacks leave it out too.
pub fn is_helper(site: &Site) -> bool {
    site.path == "__init__" && site.name == "__init__"
}
