//! The messages of `opentelemetry/proto/profiles/v1development/profiles.proto`, as a protocol buffer and as JSON.
//! All that refers to the dictionary is an index, and the first entry of each of its tables stands for none.

use crate::formats::json::Loose;
use prost::Message;
use serde::Deserialize;
use serde::de::{Deserializer, Error};
use std::str::FromStr;

/// JSON has a number of 64 bits as a string.
fn number<'de, D: Deserializer<'de>, T: FromStr>(input: D) -> Result<T, D::Error> {
    parsed(Loose::deserialize(input)?)
}

fn numbers<'de, D: Deserializer<'de>, T: FromStr>(input: D) -> Result<Vec<T>, D::Error> {
    Vec::<Loose>::deserialize(input)?.into_iter().map(parsed).collect()
}

fn optional_number<'de, D: Deserializer<'de>>(input: D) -> Result<Option<i64>, D::Error> {
    number(input).map(Some)
}

fn parsed<T: FromStr, E: Error>(number: Loose) -> Result<T, E> {
    number.text().parse().map_err(|_| E::custom("expected a whole number"))
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProfilesData {
    #[prost(message, repeated, tag = "1")]
    pub resource_profiles: Vec<ResourceProfiles>,
    #[prost(message, required, tag = "2")]
    pub dictionary: Dictionary,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceProfiles {
    #[prost(message, required, tag = "1")]
    pub resource: Resource,
    #[prost(message, repeated, tag = "2")]
    pub scope_profiles: Vec<ScopeProfiles>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct Resource {
    #[prost(message, repeated, tag = "1")]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KeyValue {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(message, required, tag = "2")]
    pub value: Value,
    #[prost(uint32, tag = "3")]
    pub key_strindex: u32,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Value {
    #[prost(string, optional, tag = "1")]
    pub string_value: Option<String>,
    #[prost(bool, optional, tag = "2")]
    pub bool_value: Option<bool>,
    #[prost(int64, optional, tag = "3")]
    #[serde(deserialize_with = "optional_number")]
    pub int_value: Option<i64>,
    #[prost(uint32, optional, tag = "8")]
    pub string_value_strindex: Option<u32>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct ScopeProfiles {
    #[prost(message, repeated, tag = "2")]
    pub profiles: Vec<Profile>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Profile {
    #[prost(message, required, tag = "1")]
    pub sample_type: ValueType,
    #[prost(message, repeated, tag = "2")]
    #[serde(alias = "sample")]
    pub samples: Vec<Sample>,
    #[prost(fixed64, tag = "3")]
    #[serde(deserialize_with = "number")]
    pub time_unix_nano: u64,
    #[prost(message, required, tag = "5")]
    pub period_type: ValueType,
    #[prost(int64, tag = "6")]
    #[serde(deserialize_with = "number")]
    pub period: i64,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ValueType {
    #[prost(uint32, tag = "1")]
    pub type_strindex: u32,
    #[prost(uint32, tag = "2")]
    pub unit_strindex: u32,
}

/// With the numbers of revision 1.10. Before it, the values were 2, the attributes 3 and the link 4. So each of the
/// three is read as a list, and [`Self::undo_renumbering`] puts them in their places.
#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sample {
    #[prost(uint32, tag = "1")]
    pub stack_index: u32,
    #[prost(int64, repeated, tag = "2")]
    pub attribute_indices: Vec<i64>,
    #[prost(int64, repeated, tag = "3")]
    #[serde(skip)]
    pub link_index: Vec<i64>,
    #[prost(int64, repeated, tag = "4")]
    #[serde(deserialize_with = "numbers")]
    pub values: Vec<i64>,
    #[prost(fixed64, repeated, tag = "5")]
    #[serde(deserialize_with = "numbers")]
    pub timestamps_unix_nano: Vec<u64>,
}

impl Sample {
    pub fn undo_renumbering(&mut self) {
        self.values = std::mem::take(&mut self.attribute_indices);
        self.attribute_indices = std::mem::take(&mut self.link_index);
    }
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Dictionary {
    #[prost(message, repeated, tag = "1")]
    pub mapping_table: Vec<Mapping>,
    #[prost(message, repeated, tag = "2")]
    pub location_table: Vec<Location>,
    #[prost(message, repeated, tag = "3")]
    pub function_table: Vec<Function>,
    #[prost(string, repeated, tag = "5")]
    pub string_table: Vec<String>,
    #[prost(message, repeated, tag = "6")]
    pub attribute_table: Vec<Attribute>,
    #[prost(message, repeated, tag = "7")]
    pub stack_table: Vec<Stack>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    #[serde(deserialize_with = "number")]
    pub memory_start: u64,
    #[prost(uint64, tag = "3")]
    #[serde(deserialize_with = "number")]
    pub file_offset: u64,
    #[prost(uint32, tag = "4")]
    pub filename_strindex: u32,
    #[prost(int64, repeated, tag = "5")]
    pub attribute_indices: Vec<i64>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Location {
    #[prost(uint32, tag = "1")]
    pub mapping_index: u32,
    #[prost(uint64, tag = "2")]
    #[serde(deserialize_with = "number")]
    pub address: u64,
    /// The last is the function into which the others were inlined.
    #[prost(message, repeated, tag = "3")]
    #[serde(alias = "line")]
    pub lines: Vec<Line>,
    #[prost(int64, repeated, tag = "4")]
    pub attribute_indices: Vec<i64>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Line {
    #[prost(uint32, tag = "1")]
    pub function_index: u32,
    #[prost(int64, tag = "2")]
    #[serde(deserialize_with = "number")]
    pub line: i64,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Function {
    #[prost(uint32, tag = "1")]
    pub name_strindex: u32,
    #[prost(uint32, tag = "2")]
    pub system_name_strindex: u32,
    #[prost(uint32, tag = "3")]
    pub filename_strindex: u32,
    #[prost(int64, tag = "4")]
    #[serde(deserialize_with = "number")]
    pub start_line: i64,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attribute {
    #[prost(uint32, tag = "1")]
    pub key_strindex: u32,
    #[prost(message, required, tag = "2")]
    pub value: Value,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stack {
    /// Innermost first.
    #[prost(uint32, repeated, tag = "1")]
    pub location_indices: Vec<u32>,
}
