//! A copy of a Java value. It is at most as deep as JSON may be nested, so its functions can recurse.

use super::REDACTED;
use crate::profile::Value;
use crate::text::{clip, units};
use serde::{Deserialize, Serialize};

/// An object has the same `id` in every value of one call. Within one copy it is given once, and is then [`Self::Same`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Datum {
    #[default]
    Void,
    Null,
    Boolean(bool),
    Byte(i8),
    Short(i16),
    Int(i32),
    Long(i64),
    Char(u16),
    /// The bits of the number.
    Float(u32),
    Double(u64),
    Text(String),
    /// A string with half of a surrogate pair.
    Units(Vec<u16>),
    /// Of an enum.
    Constant {
        class: String,
        name: String,
    },
    /// One of the JDK's values that its text stands for, such as a `BigDecimal` or a date.
    Parsed {
        class: String,
        text: String,
    },
    /// An array, a collection or an `Optional`.
    Items {
        id: u32,
        class: String,
        items: Vec<Datum>,
        left_out: u64,
    },
    /// A map. Its items are keys and values in turn.
    Entries {
        id: u32,
        class: String,
        items: Vec<Datum>,
        left_out: u64,
    },
    Object {
        id: u32,
        class: String,
        fields: Vec<(String, Datum)>,
    },
    /// An object that is called, and not copied. `declared` is the type that it is held as.
    Collaborator {
        id: u32,
        class: String,
        declared: String,
    },
    Same(u32),
    /// A secret. One that is a string has a stand-in, which is the same wherever in the call that string was.
    Masked(Option<String>),
    /// A value that is not known, or of a long string only its start.
    Cut {
        reason: String,
        start: Option<String>,
    },
}

/// `java.util.Map$Entry[]` becomes `Map.Entry[]`.
pub fn simple_name(class: &str) -> String {
    // The name of a lambda's class goes on with its address.
    let class = class.split("$$").next().unwrap_or(class);
    class.rsplit('.').next().unwrap_or(class).trim_start_matches('$').replace('$', ".")
}

impl Datum {
    /// `None` for what has no identity, such as a number or a row.
    pub fn id(&self) -> Option<u32> {
        match self {
            Self::Items { id, .. } | Self::Entries { id, .. } | Self::Object { id, .. } => {
                Some(*id).filter(|&id| id > 0)
            }
            Self::Collaborator { id, .. } | Self::Same(id) => Some(*id),
            _ => None,
        }
    }

    pub fn children(&self) -> impl Iterator<Item = &Self> {
        let (items, fields): (&[Self], &[(String, Self)]) = match self {
            Self::Items { items, .. } | Self::Entries { items, .. } => (items, &[]),
            Self::Object { fields, .. } => (&[], fields),
            _ => (&[], &[]),
        };
        items.iter().chain(fields.iter().map(|(_, value)| value))
    }

    /// Visits it and all that is in it.
    pub fn walk(&self, visit: &mut dyn FnMut(&Self)) {
        visit(self);
        for child in self.children() {
            child.walk(visit);
        }
    }

    pub fn contains(&self, wanted: &dyn Fn(&Self) -> bool) -> bool {
        wanted(self) || self.children().any(|child| child.contains(wanted))
    }

    pub fn is_cut(&self) -> bool {
        matches!(self, Self::Cut { .. } | Self::Items { left_out: 1.., .. } | Self::Entries { left_out: 1.., .. })
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        let Self::Object { fields, .. } = self else { return None };
        fields.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    /// The bare text of a value that holds no others.
    pub fn leaf_text(&self) -> Option<String> {
        Some(match self {
            Self::Null => "null".into(),
            Self::Boolean(value) => value.to_string(),
            Self::Byte(value) => value.to_string(),
            Self::Short(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::Long(value) => value.to_string(),
            Self::Char(unit) => String::from_utf16_lossy(&[*unit]),
            Self::Float(bits) => format!("{:?}", f32::from_bits(*bits)),
            Self::Double(bits) => format!("{:?}", f64::from_bits(*bits)),
            Self::Text(text) | Self::Parsed { text, .. } | Self::Constant { name: text, .. } => text.clone(),
            Self::Units(units) => String::from_utf16_lossy(units),
            Self::Masked(stand_in) => stand_in.as_deref().unwrap_or("<masked>").into(),
            _ => return None,
        })
    }

    /// One line of at most so many characters.
    pub fn describe(&self, most_chars: usize) -> String {
        let mut text = String::new();
        self.write(&mut text, most_chars.saturating_mul(4));
        clip(&text, most_chars).into()
    }

    /// `IllegalStateException: it is closed`
    pub fn describe_thrown(&self, most_chars: usize) -> String {
        let Self::Object { class, .. } = self else { return self.describe(most_chars) };
        let message = self.field("message").filter(|message| **message != Self::Null).and_then(Self::leaf_text);
        clip(
            &format!("{}{}", simple_name(class), message.map(|text| format!(": {text}")).unwrap_or_default()),
            most_chars,
        )
        .into()
    }

    /// It stops soon after `most_bytes`.
    fn write(&self, out: &mut String, most_bytes: usize) {
        let mut write_all =
            |start: &str, parts: &mut dyn Iterator<Item = (String, &Self)>, left_out: u64, end: &str| {
                out.push_str(start);
                for (before, value) in parts {
                    if out.len() > most_bytes {
                        break;
                    }
                    out.push_str(&before);
                    value.write(out, most_bytes);
                }
                if left_out > 0 {
                    out.push_str(&format!(", ‹{} more›", units::count(left_out)));
                }
                out.push_str(end);
            };
        let comma = |index: usize| if index == 0 { "" } else { ", " };
        match self {
            Self::Items { class, items, left_out, .. } => {
                let start = if class.ends_with("Optional") { "Optional[" } else { "[" };
                write_all(
                    start,
                    &mut items.iter().enumerate().map(|(index, item)| (comma(index).into(), item)),
                    *left_out,
                    "]",
                );
            }
            Self::Entries { items, left_out, .. } => {
                let before = |index: usize| if index % 2 == 1 { ": " } else { comma(index) };
                write_all(
                    "{",
                    &mut items.iter().enumerate().map(|(index, item)| (before(index).into(), item)),
                    *left_out,
                    "}",
                );
            }
            Self::Object { id, class, fields } => {
                let start = if *id == 0 { "{".into() } else { format!("{}{{", simple_name(class)) };
                let mut parts =
                    fields.iter().enumerate().map(|(index, (name, value))| (format!("{}{name}=", comma(index)), value));
                write_all(&start, &mut parts, 0, "}");
            }
            Self::Void => out.push_str("void"),
            Self::Text(_) | Self::Units(_) => {
                out.push_str(&format!("{:?}", clip(&self.leaf_text().unwrap_or_default(), most_bytes)))
            }
            Self::Char(unit) => {
                out.push_str(&format!("{:?}", char::from_u32((*unit).into()).unwrap_or(char::REPLACEMENT_CHARACTER)))
            }
            Self::Parsed { class, text } if text.is_empty() => out.push_str(&simple_name(class)),
            Self::Collaborator { class, declared, .. } => {
                let name = if declared == "java.lang.Object" { class } else { declared };
                out.push_str(&format!("‹{}›", simple_name(name)));
            }
            Self::Same(id) => out.push_str(&format!("‹the same as #{id}›")),
            Self::Cut { reason, start: None } => out.push_str(&format!("‹cut: {reason}›")),
            Self::Cut { reason, start: Some(start) } => {
                out.push_str(&format!("‹cut: {reason}› {:?}", clip(start, most_bytes)))
            }
            _ => out.push_str(&self.leaf_text().unwrap_or_default()),
        }
    }

    /// Where no value at all may stay, neither does an object's form: the length of a list is a value too.
    pub(super) fn redact(&mut self, keeps: &dyn Fn(&Value) -> bool) {
        let text = if let Self::Cut { start, .. } = self { start.clone() } else { self.leaf_text() };
        if *self != Self::Void && !keeps(&text.map_or(Value::Null, Value::Text)) {
            *self = Self::Cut { reason: REDACTED.into(), start: None };
        }
        match self {
            Self::Items { items, .. } | Self::Entries { items, .. } => {
                items.iter_mut().for_each(|item| item.redact(keeps))
            }
            Self::Object { fields, .. } => fields.iter_mut().for_each(|(_, value)| value.redact(keeps)),
            _ => {}
        }
    }
}
