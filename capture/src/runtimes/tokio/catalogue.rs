//! What a program's debug info says of tokio's runtime and of its futures.

use crate::binaries::Image;
use crate::binaries::dwarf::{self, Buffers, Reader};
use crate::binaries::shapes::{self, Copier, Shapes, TypeId};
use foldhash::HashMap;
use gimli::{AttributeValue, Operation, constants as dw};
use object::read::elf::{ElfFile64, ProgramHeader};

type Unit<'u, 'a> = gimli::UnitRef<'u, Reader<'a>>;

/// The thread-local variable that leads to the runtime which a thread is in, as its mangled name has it.
const CONTEXT: &[u8] = b"5tokio7runtime7context7CONTEXT";
const FUTURE_TABLE: &[u8] = b" as core::future::future::Future>::{vtable}";
/// The pointers that lead from that variable to the tasks. One without a name is a slice's.
const RUNTIME_POINTERS: [&str; 2] =
    ["*const alloc::sync::ArcInner<tokio::runtime::scheduler::", "&tokio::runtime::task::raw::Vtable"];

/// Addresses are those in the file.
pub struct Catalogue {
    pub shapes: Shapes,
    /// How far under the thread pointer the variable is.
    pub context_depth: u64,
    pub context: TypeId,
    /// The type of a task, by the address of the function that polls it.
    pub cells: HashMap<u64, TypeId>,
    /// The type behind a `dyn Future`, by the address of its table.
    pub futures: HashMap<u64, TypeId>,
}

/// Whether a future that holds such a pointer is the only one that polls what is behind it.
pub fn is_owning(pointer: &str) -> bool {
    pointer.starts_with("alloc::boxed::Box<") || pointer.starts_with("&mut ")
}

#[derive(Default)]
struct Roots<'a> {
    /// With its offset among the thread-local variables.
    context: Option<(u64, TypeId)>,
    /// Both are by their generic arguments, which are the same for a task's type and its function.
    cells: HashMap<&'a [u8], TypeId>,
    polls: Vec<(&'a [u8], u64)>,
    /// The type of the table itself.
    tables: Vec<(u64, TypeId)>,
}

impl Catalogue {
    /// `None` without full debug info.
    pub fn of(image: &Image) -> Option<Self> {
        let buffers = Buffers::default();
        let debug = dwarf::load(image, &buffers)?;
        let mut roots = Roots::default();
        for unit in dwarf::all_units(&debug) {
            roots.search(unit.unit_ref(&debug));
        }
        let (context_offset, context) = roots.context?;
        let mut copier = Copier::new(&debug);
        let cell_of = |&(arguments, address): &(&[u8], u64)| Some((address, *roots.cells.get(arguments)?));
        let mut cells: HashMap<_, _> = roots.polls.iter().filter_map(cell_of).collect();
        let future_of =
            |&(address, table): &(u64, TypeId)| Some((address, copier.linked(table, dw::DW_AT_containing_type)?));
        let futures: HashMap<_, _> = roots.tables.iter().filter_map(future_of).collect();
        let wanted = cells.values().chain(futures.values()).copied().chain([context]).collect();
        let follows = |name: &str| {
            name.is_empty() || is_owning(name) || RUNTIME_POINTERS.iter().any(|start| name.starts_with(start))
        };
        let context_depth = thread_local_bytes(image)?.checked_sub(context_offset)?;
        let shapes = copier.copy(wanted, follows);
        // Other crates have such names too.
        cells.retain(|_, cell| shapes[cell].members.iter().any(|member| member.name == "trailer"));
        (!cells.is_empty()).then_some(Self { shapes, context_depth, context, cells, futures })
    }
}

/// On x86-64 a program's own thread-local variables end at the thread pointer.
fn thread_local_bytes(image: &Image) -> Option<u64> {
    let file = ElfFile64::<object::Endianness>::parse(&*image.bytes).ok()?;
    let endian = file.endian();
    let segment = file.elf_program_headers().iter().find(|header| header.p_type(endian) == object::elf::PT_TLS)?;
    segment.p_memsz(endian).checked_next_multiple_of(segment.p_align(endian).max(1))
}

impl<'a> Roots<'a> {
    /// Most entries are passed over without being parsed.
    fn search(&mut self, unit: Unit<'_, 'a>) -> Option<()> {
        let mut entries = unit.entries_raw(None).ok()?;
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
            entries.skip_attributes(abbreviation.attributes()).ok()?;
            let has = |name| abbreviation.attributes().iter().any(|attribute| attribute.name() == name);
            let is_of_interest = match abbreviation.tag() {
                dw::DW_TAG_structure_type => true,
                dw::DW_TAG_subprogram => has(dw::DW_AT_low_pc),
                dw::DW_TAG_variable => {
                    has(dw::DW_AT_location) && (has(dw::DW_AT_linkage_name) || !has(dw::DW_AT_decl_line))
                }
                _ => false,
            };
            if is_of_interest && has(dw::DW_AT_name) {
                self.consider(unit, &unit.entry(offset).ok()?);
            }
        }
        Some(())
    }

    fn consider(&mut self, unit: Unit<'_, 'a>, entry: &gimli::DebuggingInformationEntry<Reader<'a>>) -> Option<()> {
        let text = |attribute| Some(unit.attr_string(entry.attr_value(attribute)?).ok()?.slice());
        let name = text(dw::DW_AT_name)?;
        match entry.tag() {
            dw::DW_TAG_structure_type => {
                let own = TypeId(entry.offset().to_debug_info_offset(&unit.header)?.0);
                self.cells.insert(name.strip_prefix(b"Cell<")?, own);
            }
            dw::DW_TAG_subprogram => {
                let arguments = name.strip_prefix(b"poll<")?;
                self.polls.push((arguments, unit.attr_address(entry.attr_value(dw::DW_AT_low_pc)?).ok()??));
            }
            _ if name.ends_with(FUTURE_TABLE) => {
                self.tables.push((place_of(unit, entry)?, shapes::linked(unit, entry, dw::DW_AT_type)?));
            }
            _ => {
                memchr::memmem::find(text(dw::DW_AT_linkage_name)?, CONTEXT)?;
                self.context = Some((place_of(unit, entry)?, shapes::linked(unit, entry, dw::DW_AT_type)?));
            }
        }
        Some(())
    }
}

/// The address of a variable, or the offset of one that is thread-local.
fn place_of<'a>(unit: Unit<'_, 'a>, variable: &gimli::DebuggingInformationEntry<Reader<'a>>) -> Option<u64> {
    let AttributeValue::Exprloc(expression) = variable.attr_value(dw::DW_AT_location)? else { return None };
    match expression.operations(unit.encoding()).next().ok()?? {
        Operation::Address { address } => Some(address),
        Operation::UnsignedConstant { value } => Some(value),
        Operation::AddressIndex { index } | Operation::ConstantIndex { index } => unit.address(index).ok(),
        _ => None,
    }
}
