//! The JSON of `+RTS -pj`.
//!
//! ```text
//! {"tick_interval": 1000, "cost_centres": [{"id": 1, "label": "main", "module": "Main", "src_loc": "Main.hs:5:1-9"}],
//!  "profile": {"id": 1, "entries": 1, "alloc": 648, "ticks": 7, "children": []}}
//! ```

use super::Costs;
use crate::formats::Progress;
use crate::formats::json::{self, Cursor, Text};
use crate::profile::*;
use foldhash::HashMap;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct CostCentre<'a> {
    id: u64,
    label: Text<'a>,
    module: Text<'a>,
    src_loc: Option<Text<'a>>,
}

#[derive(Default)]
struct Node {
    id: u64,
    ticks: u64,
    bytes: u64,
    entries: u64,
}

pub fn recognises(text: &[u8]) -> bool {
    Cursor::at_start(text).find(&["cost_centres"]).is_some()
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    let text = json::mended(text);
    let mut json = Cursor::at_start(&text);
    let mut builder = ProfileBuilder::new("GHC");
    let mut centres: Vec<CostCentre> = Vec::new();
    let mut nodes = Vec::new();
    let mut tick_us = None;
    json.expect(b'{')?;
    while let Some(key) = json.key()? {
        match &*key {
            "arguments" => builder.profile.meta.command = json.value()?,
            "tick_interval" => tick_us = json.value()?,
            "cost_centres" => centres = json.value()?,
            "profile" => nodes = json.tree(read_field)?,
            _ => json.skip()?,
        }
    }
    json.end()?;
    if nodes.is_empty() {
        return Err("it has cost centres, but no profile".into());
    }
    let mut frames = HashMap::default();
    for CostCentre { id, label, module, src_loc } in &centres {
        frames.insert(*id, super::frame(&mut builder, label, module, src_loc.as_deref().unwrap_or_default()));
    }
    let mut all: Vec<Costs> = Vec::new();
    for (parent, Node { id, ticks, bytes, entries }) in nodes {
        let frame = *frames.get(&id).ok_or_else(|| format!("cost centre {id} is not in its list"))?;
        let stack = builder.stack(parent.map(|parent| all[parent].stack), frame);
        all.push(Costs { stack, ticks, bytes, entries });
    }
    Ok(super::finish(builder, &all, tick_us))
}

fn read_field(node: &mut Node, key: &str, json: &mut Cursor) -> Result<(), String> {
    match key {
        "id" => node.id = json.value()?,
        "ticks" => node.ticks = json.value()?,
        "alloc" => node.bytes = json.value()?,
        "entries" => node.entries = json.value()?,
        _ => json.skip()?,
    }
    Ok(())
}
