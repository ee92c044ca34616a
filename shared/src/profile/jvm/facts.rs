//! What a test needs to know of a recorded JVM besides its calls. It travels as a label, as claims do.

use crate::profile::Meta;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub(crate) const JVM_KEY: &str = "emberline.jvm";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Facts {
    /// A hash that only the same user on the same machine arrives at. Others must not run what the paths below name.
    pub recorder: String,
    pub java_home: String,
    pub class_path: Vec<String>,
    /// The program's own classes of which an object was recorded, by name.
    pub classes: BTreeMap<String, Class>,
}

/// `Package` takes in `protected`, which a test in the same package can reach too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Access {
    #[default]
    Public,
    Package,
    Private,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Class {
    pub name: String,
    /// `Private` also for one that has no name in source, or needs an outer object.
    pub access: Access,
    /// Whether it defines `equals`.
    pub is_value: bool,
    pub is_record: bool,
    pub constructors: Vec<Constructor>,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Constructor {
    pub access: Access,
    pub types: Vec<String>,
    /// Empty if the class does not have them.
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub access: Access,
    pub is_final: bool,
    pub getter: Option<String>,
    pub setter: Option<String>,
}

impl Meta {
    pub fn jvm_facts(&self) -> Facts {
        self.labels.get(JVM_KEY).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn set_jvm_facts(&mut self, facts: &Facts) {
        self.labels.insert(JVM_KEY.into(), serde_json::to_string(facts).unwrap_or_default());
    }
}
