//! Reads values in a Rust program by their types, and finds the async functions that are suspended in a future.

use super::catalogue::{self, Catalogue};
use crate::binaries::shapes::{Member, Shape, TypeId};
use crate::runtimes::outside::Pages;
use foldhash::HashSet;

/// One search looks at no more values, whatever the memory holds.
const MOST_STEPS: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value {
    pub address: u64,
    pub of_type: TypeId,
}

impl Value {
    fn member(self, member: &Member) -> Self {
        Self { address: self.address.wrapping_add(member.offset), of_type: member.of_type }
    }
}

/// An async function or block that is suspended.
pub struct Suspended {
    /// Of its `.await`, in the debug info.
    pub entry: u64,
    pub awaited: Option<Value>,
}

pub struct Values<'a> {
    pub catalogue: &'a Catalogue,
    pub bias: u64,
    pub pages: &'a mut Pages,
}

impl<'a> Values<'a> {
    pub fn shape(&self, value: Value) -> Option<&'a Shape> {
        self.catalogue.shapes.get(&value.of_type)
    }

    /// The variant that an enum holds.
    fn variant(&mut self, value: Value) -> Option<&'a Member> {
        let choice = self.shape(value)?.choice.as_ref()?;
        let Some(tag) = &choice.tag else { return Some(&choice.variants.first()?.1) };
        let tag = value.member(tag);
        let mut bytes = [0; 8];
        let length = (self.shape(tag)?.bytes as usize).clamp(1, bytes.len());
        for (offset, byte) in (0..).zip(&mut bytes[..length]) {
            *byte = self.pages.byte(tag.address, offset)?;
        }
        let is_it = |wanted: u64| wanted.to_le_bytes()[..length] == bytes[..length];
        let matching = choice.variants.iter().find(|(wanted, _)| wanted.is_some_and(is_it));
        Some(&matching.or(choice.variants.iter().find(|(wanted, _)| wanted.is_none()))?.1)
    }

    /// Its members, or the variant that it holds.
    fn parts(&mut self, value: Value) -> impl Iterator<Item = &'a Member> + use<'a> {
        self.shape(value).into_iter().flat_map(|shape| &shape.members).chain(self.variant(value))
    }

    /// Follows names. Each is that of the nearest member, however many wrappers are around it, but behind no pointer.
    pub fn find(&mut self, mut value: Value, names: &[&str]) -> Option<Value> {
        for &name in names {
            value = self.nearest(value, name)?;
        }
        Some(value)
    }

    fn nearest(&mut self, value: Value, name: &str) -> Option<Value> {
        let mut queue = vec![value];
        for index in 0..MOST_STEPS {
            let outer = *queue.get(index)?;
            for member in self.parts(outer) {
                if member.name == name {
                    return Some(outer.member(member));
                }
                queue.push(outer.member(member));
            }
        }
        None
    }

    pub fn word(&mut self, value: Value, names: &[&str]) -> Option<u64> {
        let found = self.find(value, names)?;
        self.pages.word(found.address)
    }

    pub fn behind(&mut self, pointer: Value) -> Option<Value> {
        Some(Value { of_type: self.shape(pointer)?.target?, address: self.pages.word(pointer.address)? })
    }

    /// The outermost async functions that are suspended in a future. A `join!` or a `select!` has several.
    pub fn suspended_in(&mut self, future: Value) -> Vec<Suspended> {
        let mut found = Vec::new();
        let mut pending = vec![future];
        let mut reached = HashSet::default();
        for _ in 0..MOST_STEPS {
            let Some(value) = pending.pop() else { break };
            let Some(shape) = self.shape(value) else { continue };
            if shape.name.starts_with("{async_") {
                found.extend(self.suspended(value));
            } else if let Some(inner) = self.owned_by(value, shape) {
                if reached.insert(inner) {
                    pending.push(inner);
                }
            } else {
                pending.extend(self.parts(value).map(|member| value.member(member)));
            }
        }
        found
    }

    /// What a box or a unique reference leads to.
    fn owned_by(&mut self, value: Value, shape: &Shape) -> Option<Value> {
        if let [pointer, table] = &shape.members[..]
            && table.name == "vtable"
            && catalogue::is_owning(&shape.name)
        {
            let table = self.pages.field(value.address, table.offset)?.wrapping_sub(self.bias);
            let of_type = *self.catalogue.futures.get(&table)?;
            return Some(Value { address: self.pages.field(value.address, pointer.offset)?, of_type });
        }
        if shape.target.is_some() && catalogue::is_owning(&shape.name) { self.behind(value) } else { None }
    }

    fn suspended(&mut self, state: Value) -> Option<Suspended> {
        let variant = self.variant(state)?;
        let locals = state.member(variant);
        let shape = self.shape(locals).filter(|shape| shape.name.starts_with("Suspend"))?;
        let awaited = shape.members.iter().rfind(|member| member.name == "__awaitee");
        Some(Suspended { entry: variant.entry, awaited: awaited.map(|member| locals.member(member)) })
    }
}
