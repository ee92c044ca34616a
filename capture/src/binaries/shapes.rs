//! The layouts of Rust's types, copied out of the debug info so that values can be read for as long as a program runs.

use super::dwarf::Reader;
use super::signatures::types::{Entry, Unit, children, name_of};
use foldhash::HashMap;
use gimli::{AttributeValue, DebugInfoOffset, constants as dw};

/// The offset of a type's entry in the debug info.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TypeId(pub usize);

#[derive(Default)]
pub struct Shape {
    pub name: String,
    pub bytes: u64,
    pub members: Vec<Member>,
    /// Of an enum, or of the state of an async function.
    pub choice: Option<Choice>,
    /// Of a pointer, if what it points to was asked for.
    pub target: Option<TypeId>,
}

pub struct Member {
    pub name: String,
    pub offset: u64,
    pub of_type: TypeId,
    /// Its own offset in the debug info.
    pub entry: u64,
}

pub struct Choice {
    /// `None` if there is only one variant.
    pub tag: Option<Member>,
    /// The one without a value is for all other values.
    pub variants: Vec<(Option<u64>, Member)>,
}

pub type Shapes = HashMap<TypeId, Shape>;

pub struct Copier<'d, 'a> {
    dwarf: &'d gimli::Dwarf<Reader<'a>>,
    /// In order, each with its unit once that has been parsed.
    units: Vec<(DebugInfoOffset, Option<gimli::Unit<Reader<'a>>>)>,
}

impl<'d, 'a> Copier<'d, 'a> {
    pub fn new(dwarf: &'d gimli::Dwarf<Reader<'a>>) -> Self {
        let mut headers = dwarf.units();
        let starts = std::iter::from_fn(|| headers.next().ok()??.debug_info_offset());
        Self { dwarf, units: starts.map(|start| (start, None)).collect() }
    }

    /// Copies some types, all that they hold, and what those of their pointers lead to whose names `follows` accepts.
    pub fn copy(&mut self, mut pending: Vec<TypeId>, follows: impl Fn(&str) -> bool) -> Shapes {
        let mut shapes = Shapes::default();
        while let Some(id) = pending.pop() {
            if shapes.contains_key(&id) {
                continue;
            }
            let mut shape = self.shape_of(id).unwrap_or_default();
            if !follows(&shape.name) {
                shape.target = None;
            }
            let choices = shape.choice.iter();
            let of_choice =
                choices.flat_map(|choice| choice.variants.iter().map(|(_, member)| member).chain(&choice.tag));
            pending.extend(shape.members.iter().chain(of_choice).map(|member| member.of_type).chain(shape.target));
            shapes.insert(id, shape);
        }
        shapes
    }

    /// The type that an attribute of a type's entry leads to.
    pub fn linked(&mut self, id: TypeId, link: dw::DwAt) -> Option<TypeId> {
        self.with_entry(id, |unit, entry| linked(unit, entry, link))
    }

    fn with_entry<T>(&mut self, id: TypeId, read: impl FnOnce(Unit<'_, 'a>, &Entry<'a>) -> Option<T>) -> Option<T> {
        let index = self.units.partition_point(|(start, _)| start.0 <= id.0).checked_sub(1)?;
        let (start, parsed) = &mut self.units[index];
        if parsed.is_none() {
            *parsed = Some(self.dwarf.unit(self.dwarf.unit_header(*start).ok()?).ok()?);
        }
        let unit = parsed.as_ref()?.unit_ref(self.dwarf);
        read(unit, &unit.entry(DebugInfoOffset(id.0).to_unit_offset(&unit.header)?).ok()?)
    }

    fn shape_of(&mut self, id: TypeId) -> Option<Shape> {
        self.with_entry(id, |unit, entry| {
            let name = name_of(unit, entry).unwrap_or_default();
            let mut shape = Shape { name, bytes: number(entry, dw::DW_AT_byte_size).unwrap_or(0), ..Shape::default() };
            if entry.tag() == dw::DW_TAG_pointer_type {
                shape.bytes = 8;
                shape.target = linked(unit, entry, dw::DW_AT_type);
            }
            // A union does not say which of its members holds a value, so it gets none.
            if entry.tag() == dw::DW_TAG_structure_type {
                for child in children(unit, entry.offset()) {
                    shape.members.extend(member_of(unit, &child));
                    if child.tag() == dw::DW_TAG_variant_part {
                        shape.choice = Some(choice_of(unit, &child));
                    }
                }
            }
            Some(shape)
        })
    }
}

pub fn linked(unit: Unit, entry: &Entry, link: dw::DwAt) -> Option<TypeId> {
    match entry.attr_value(link)? {
        AttributeValue::UnitRef(offset) => Some(TypeId(offset.to_debug_info_offset(&unit.header)?.0)),
        AttributeValue::DebugInfoRef(offset) => Some(TypeId(offset.0)),
        _ => None,
    }
}

fn number(entry: &Entry, attribute: dw::DwAt) -> Option<u64> {
    let value = entry.attr_value(attribute)?;
    if let AttributeValue::Block(bytes) = value {
        // The low half of a 128-bit number.
        return bytes.first_chunk().copied().map(u64::from_le_bytes);
    }
    value.udata_value().or(value.sdata_value().map(i64::cast_unsigned))
}

fn member_of<'a>(unit: Unit<'_, 'a>, entry: &Entry<'a>) -> Option<Member> {
    if entry.tag() != dw::DW_TAG_member {
        return None;
    }
    Some(Member {
        name: name_of(unit, entry).unwrap_or_default(),
        offset: number(entry, dw::DW_AT_data_member_location)?,
        of_type: linked(unit, entry, dw::DW_AT_type)?,
        entry: entry.offset().to_debug_info_offset(&unit.header)?.0 as u64,
    })
}

fn choice_of<'a>(unit: Unit<'_, 'a>, part: &Entry<'a>) -> Choice {
    let mut choice = Choice { tag: None, variants: Vec::new() };
    for child in children(unit, part.offset()) {
        if child.tag() != dw::DW_TAG_variant {
            choice.tag = member_of(unit, &child);
        } else if let Some(member) = children(unit, child.offset()).first().and_then(|entry| member_of(unit, entry)) {
            choice.variants.push((number(&child, dw::DW_AT_discr_value), member));
        }
    }
    choice
}
