//! Names the rows of an assembly's table of methods.

use super::metadata::fields::*;
use super::metadata::{METHOD_DEF, Metadata, TYPE_DEF};
use super::signatures::{self, Type};
use super::spelling::{self, Name, without_arity};
use std::ops::Range;

/// Only a damaged table nests deeper, perhaps in a circle.
const MOST_NESTING: usize = 64;

/// An overloaded method's name ends in the types of its parameters.
pub fn name(metadata: &Metadata, method: u32) -> Option<String> {
    let class = metadata.rows_below(TYPE_FIRST_METHOD, method.checked_add(1)?);
    let method_name = Name {
        text: metadata.text(METHOD_NAME, method)?.into(),
        type_parameters: type_parameters(metadata, method << 1 | 1),
    };
    let spelt = spelling::spell(&class_names(metadata, class)?, &method_name);
    if rows_named(metadata, class, &method_name.text).len() == 1 {
        return Some(spelt);
    }
    let scope =
        Scope { metadata, of_class: type_parameters(metadata, class << 1), of_method: method_name.type_parameters };
    let parameters = signatures::parameters(metadata.blob(METHOD_SIGNATURE, method)?)?;
    Some(format!("{spelt}({})", scope.list(&parameters)))
}

/// The methods of a name. `classes` are outermost first, and the first has the namespace.
pub fn find(metadata: &Metadata, classes: &[Name], method: &str) -> Vec<u32> {
    let Some(innermost) = classes.last() else { return Vec::new() };
    for class in 1..=metadata.row_count(TYPE_DEF) {
        if metadata.text(TYPE_NAME, class).is_some_and(|name| innermost.text.ends_with(&*name))
            && let Some(found) = class_names(metadata, class)
            && found.iter().map(|name| &name.text).eq(classes.iter().map(|name| &name.text))
        {
            return rows_named(metadata, class, method);
        }
    }
    Vec::new()
}

fn rows_named(metadata: &Metadata, class: u32, name: &str) -> Vec<u32> {
    let has_the_name = |&row: &u32| metadata.text(METHOD_NAME, row).is_some_and(|found| found == name);
    methods_of(metadata, class).filter(has_the_name).collect()
}

fn methods_of(metadata: &Metadata, class: u32) -> Range<u32> {
    let end = metadata.row_count(METHOD_DEF) + 1;
    let first_of = |class| metadata.number(TYPE_FIRST_METHOD, class).map_or(end, |first| first.min(end));
    first_of(class)..first_of(class + 1)
}

/// A class and those around it, outermost first.
fn class_names(metadata: &Metadata, class: u32) -> Option<Vec<Name>> {
    let enclosing = |&inner: &u32| metadata.number(ENCLOSING_TYPE, metadata.rows_with(NESTED_TYPE, inner).next()?);
    let rows: Vec<_> = std::iter::successors(Some(class), enclosing).take(MOST_NESTING).collect();
    let mut names = Vec::new();
    // A nested class repeats the type parameters of those around it.
    let mut inherited_count = 0;
    for &row in rows.iter().rev() {
        let namespace = metadata.text(TYPE_NAMESPACE, row)?;
        let name = metadata.text(TYPE_NAME, row)?;
        let all_parameters = type_parameters(metadata, row << 1);
        names.push(Name {
            text: if namespace.is_empty() { name.into() } else { format!("{namespace}.{name}") },
            type_parameters: all_parameters.get(inherited_count..).unwrap_or_default().into(),
        });
        inherited_count = all_parameters.len();
    }
    Some(names)
}

fn type_parameters(metadata: &Metadata, owner: u32) -> Vec<String> {
    let rows = metadata.rows_with(GENERIC_PARAM_OWNER, owner);
    rows.map(|row| metadata.text(GENERIC_PARAM_NAME, row).unwrap_or_default().into()).collect()
}

/// What the types in one method's signature refer to.
struct Scope<'a> {
    metadata: &'a Metadata,
    of_class: Vec<String>,
    of_method: Vec<String>,
}

impl Scope<'_> {
    fn list(&self, types: &[Type]) -> String {
        let texts: Vec<_> = types.iter().map(|one| self.text(one).unwrap_or("?".into())).collect();
        texts.join(", ")
    }

    fn text(&self, of: &Type) -> Option<String> {
        Some(match of {
            Type::Keyword(keyword) => keyword.to_string(),
            Type::Named(coded) => {
                let field = if coded & 3 == 0 { TYPE_NAME } else { TYPE_REF_NAME };
                without_arity(&self.metadata.text(field, coded >> 2)?).into()
            }
            Type::OfClass(place) => self.of_class.get(*place as usize)?.clone(),
            Type::OfMethod(place) => self.of_method.get(*place as usize)?.clone(),
            Type::Pointer(target) => format!("{}*", self.text(target)?),
            Type::Reference(target) => format!("ref {}", self.text(target)?),
            Type::Array { element, rank } => format!("{}[{}]", self.text(element)?, ",".repeat(*rank as usize - 1)),
            Type::Instance { generic, arguments } => format!("{}<{}>", self.text(generic)?, self.list(arguments)),
            Type::Foreign => return None,
        })
    }
}
