//! Names a frame, and remembers the answer for as long as it is right.
//!
//! Code can be freed or moved, and other code put at its address. So the strings that a site was made of are compared
//! with the process's own each time that it is used.

use super::frames::{Frame, Kind};
use super::interpreter::Interpreter;
use super::layout::Layout;
use super::lines::{line_at, only_line};
use super::objects::{Internal, Owner, Text, WORD_BYTES, element, is_internal};
use crate::model::Site;
use crate::runtimes::outside::Pages;
use emberline_shared::profile::line;
use foldhash::HashMap;
use std::sync::Arc;

/// `rb_iseq_t.body`
const BODY: u64 = 16;
/// `rb_iseq_constant_body.type`, `iseq_size` and `iseq_encoded`, and then `pathobj`, `label` and `first_lineno` in its
/// `location`
const CODE_TYPE: u64 = 0;
const BYTECODE_WORDS: u64 = 4;
const BYTECODE: u64 = 8;
const PATHS: u64 = 64;
const LABEL: u64 = 80;
const FIRST_LINE: u64 = 88;
/// `ISEQ_TYPE_TOP`, `ISEQ_TYPE_EVAL` and `ISEQ_TYPE_MAIN`, which have no line that defines them
const WHOLE_TEXT_TYPES: [i32; 3] = [0, 6, 7];
/// `rb_callable_method_entry_t.def` and `owner`
const DEFINITION: u64 = 16;
const OWNER: u64 = 32;
/// `rb_method_definition_t.original_id`
const METHOD_ID: u64 = 32;

const UNKNOWN_C_METHOD: &[u8] = b"(unknown)";
/// Everything is forgotten once there are this many.
const MOST_SITES: usize = 1 << 14;

#[derive(Default)]
pub struct Sites {
    known: HashMap<Key, Known>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Ruby {
        code: Code,
        position: Option<u64>,
        class: u64,
    },
    /// A method's `ID` is never freed, so it stands for its name.
    C {
        id: u64,
        class: u64,
    },
}

/// The fields of an `rb_iseq_constant_body`, and its address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Code {
    body: u64,
    bytecode: u64,
    bytecode_words: u64,
    first_line: i32,
}

struct Known {
    site: Arc<Site>,
    label: Vec<u8>,
    path: Vec<u8>,
    owner: Option<OwnerName>,
}

struct OwnerName {
    name: Vec<u8>,
    separator: char,
}

impl Sites {
    /// Gives `None` if the frame does not lead to sound objects.
    pub fn site_of(&mut self, frame: &Frame, interpreter: &mut Interpreter, pages: &mut Pages) -> Option<Arc<Site>> {
        if self.known.len() >= MOST_SITES {
            self.known.clear();
        }
        match frame.kind {
            Kind::Method | Kind::OtherCode => self.ruby_site(frame, &interpreter.layout, pages),
            Kind::CMethod => self.c_site(frame, interpreter, pages),
        }
    }

    fn ruby_site(&mut self, frame: &Frame, layout: &Layout, pages: &mut Pages) -> Option<Arc<Site>> {
        let code = Code::read(frame.instructions, layout, pages)?;
        let position = if frame.has_stale_position { None } else { Some(code.position_of(frame.program_counter)?) };
        let class = if frame.kind == Kind::Method && layout.classes.is_some() {
            let entry = frame.method_entry(pages)?;
            pages.field(entry, OWNER)?
        } else {
            0
        };
        let owner = owner_of(class, layout, pages);
        let label = Text::of(pages.field(code.body, LABEL)?, layout, pages)?;
        let path = code.path(layout, pages)?;
        let key = Key::Ruby { code, position, class };
        if let Some(known) = self.known.get(&key)
            && label.is(&known.label, pages)
            && path.is(&known.path, pages)
            && known.has_owner(owner, pages)
        {
            return Some(known.site.clone());
        }
        let label = label.read(pages)?;
        let path = path.read(pages)?;
        let owner = OwnerName::read(owner, pages);
        let is_whole_text = WHOLE_TEXT_TYPES.contains(&pages.int(code.body, CODE_TYPE)?);
        let site = Arc::new(Site {
            name: full_name(owner.as_ref(), &label),
            path: String::from_utf8_lossy(&path).into_owned(),
            definition: if is_whole_text { None } else { line(code.first_line.into()) },
            line: match position {
                // The program counter is already past the start of the instruction that runs.
                Some(position) => line_at(code.body, position.saturating_sub(1), layout, pages),
                None => only_line(code.body, layout, pages),
            },
        });
        self.known.insert(key, Known { site: site.clone(), label, path, owner });
        Some(site)
    }

    fn c_site(&mut self, frame: &Frame, interpreter: &mut Interpreter, pages: &mut Pages) -> Option<Arc<Site>> {
        let layout = &interpreter.layout;
        let entry = frame.method_entry(pages)?;
        let definition = pages.field(entry, DEFINITION)?;
        let id = pages.field(definition, METHOD_ID)?;
        let class = pages.field(entry, OWNER)?;
        let owner = owner_of(class, layout, pages);
        let key = Key::C { id, class };
        if let Some(known) = self.known.get(&key)
            && known.has_owner(owner, pages)
        {
            return Some(known.site.clone());
        }
        let label = interpreter.symbols.name_of(id, layout, pages).and_then(|name| name.read(pages));
        let owner = OwnerName::read(owner, pages);
        let name = full_name(owner.as_ref(), label.as_deref().unwrap_or(UNKNOWN_C_METHOD));
        let prefix = if owner.is_none() { interpreter.core_classes.prefix_of(class, pages) } else { None };
        let site = Arc::new(Site::named(format!("{}{name} [c function]", prefix.unwrap_or_default())));
        if let Some(label) = label {
            self.known.insert(key, Known { site: site.clone(), label, path: Vec::new(), owner });
        }
        Some(site)
    }
}

/// Whether a frame of Ruby code is still before its first instruction.
pub fn is_unstarted(frame: &Frame, layout: &Layout, pages: &mut Pages) -> bool {
    Code::read(frame.instructions, layout, pages).is_some_and(|code| code.bytecode == frame.program_counter)
}

impl Code {
    fn read(instructions: u64, layout: &Layout, pages: &mut Pages) -> Option<Self> {
        if !is_internal(Internal::Instructions, instructions, pages) {
            return None;
        }
        let body = pages.field(instructions, BODY)?;
        let first_line = pages.int(body, FIRST_LINE)?;
        Some(Self {
            body,
            bytecode: pages.field(body, BYTECODE)?,
            bytecode_words: pages.int(body, BYTECODE_WORDS)?.try_into().ok()?,
            first_line: if layout.is_first_line_tagged { first_line >> 1 } else { first_line },
        })
    }

    /// Gives `None` for a program counter that is in other code.
    fn position_of(&self, program_counter: u64) -> Option<u64> {
        let position = program_counter.checked_sub(self.bytecode)? / WORD_BYTES;
        (position <= self.bytecode_words).then_some(position)
    }

    /// Code has one path, or a pair of the path as it was given and the absolute one, which code from `eval` lacks.
    fn path(&self, layout: &Layout, pages: &mut Pages) -> Option<Text> {
        let paths = pages.field(self.body, PATHS)?;
        Text::of(paths, layout, pages)
            .or_else(|| Text::of(element(paths, 1, pages)?, layout, pages))
            .or_else(|| Text::of(element(paths, 0, pages)?, layout, pages))
    }
}

impl Known {
    fn has_owner(&self, owner: Option<Owner>, pages: &mut Pages) -> bool {
        match (&self.owner, owner) {
            (Some(known), Some(owner)) => known.separator == owner.separator && owner.name.is(&known.name, pages),
            (None, None) => true,
            _ => false,
        }
    }
}

impl OwnerName {
    fn read(owner: Option<Owner>, pages: &mut Pages) -> Option<Self> {
        let owner = owner?;
        Some(Self { name: owner.name.read(pages)?, separator: owner.separator })
    }
}

fn owner_of(class: u64, layout: &Layout, pages: &mut Pages) -> Option<Owner> {
    Owner::of(class, layout.classes.as_ref()?, layout, pages)
}

fn full_name(owner: Option<&OwnerName>, label: &[u8]) -> String {
    let label = String::from_utf8_lossy(label);
    match owner {
        Some(owner) => format!("{}{}{label}", String::from_utf8_lossy(&owner.name), owner.separator),
        None => label.into_owned(),
    }
}
