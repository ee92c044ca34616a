//! Names the async function that an `.await` is in.
//!
//! rustc describes the state of such a function as an enum, `{async_fn_env#0}`, in a namespace that has the function's
//! name. Each variant has a member with a line: the first that of the function, and those from the fourth on an `.await`.

use super::signatures::types::{Unit, name_of};
use gimli::{UnitOffset, constants as dw};

pub struct AsyncFunction {
    pub name: String,
    /// The member that has its first line.
    pub start: UnitOffset,
}

/// One of the entries that the current one is inside.
struct Scope {
    offset: UnitOffset,
    /// The first member of its first variant.
    start: Option<UnitOffset>,
}

pub fn function_around(unit: Unit, wanted: UnitOffset) -> Option<AsyncFunction> {
    let mut scopes = Vec::<Scope>::new();
    let mut entries = unit.entries_raw(None).ok()?;
    loop {
        let offset = entries.next_offset();
        scopes.truncate(entries.next_depth().try_into().ok()?);
        let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
        entries.skip_attributes(abbreviation.attributes()).ok()?;
        if let [.., state, _variants, _variant] = &mut scopes[..]
            && abbreviation.tag() == dw::DW_TAG_member
        {
            let start = *state.start.get_or_insert(offset);
            if offset == wanted {
                // The first scope is the unit's.
                let outer = scopes.iter().skip(1).filter_map(|scope| name_of(unit, &unit.entry(scope.offset).ok()?));
                return Some(AsyncFunction { name: name_from(outer), start });
            }
        }
        scopes.push(Scope { offset, start: None });
    }
}

/// An async function has its own name, and an async block that of what it is in, with its number.
fn name_from(scopes: impl Iterator<Item = String>) -> String {
    let mut parts = Vec::new();
    for scope in scopes {
        let plain = scope.split('<').next().unwrap_or_default();
        if !plain.starts_with("{async_fn") && !plain.starts_with("{impl#") {
            parts.push(plain.replace("_env#", "#"));
        }
    }
    parts.join("::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_only_what_a_person_wrote() {
        let name = |path: &str| name_from(path.split(' ').map(String::from));
        assert_eq!(name("app {impl#2} serve {async_fn_env#0}<u8>"), "app::serve");
        assert_eq!(name("app serve {async_fn#0} {async_block_env#1}"), "app::serve::{async_block#1}");
    }
}
