//! What V8's profiles have in common: a tree of nodes, each a call of a function.

pub mod cpuprofile;
pub mod heapprofile;

use super::json::{Cursor, Text};
use crate::profile::*;
use foldhash::HashMap;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node<'a> {
    id: u64,
    #[serde(borrow)]
    call_frame: CallFrame<'a>,
    children: Vec<u64>,
    parent: Option<u64>,
    hit_count: u64,
    position_ticks: Vec<LineTicks>,
    self_size: f64,
}

#[derive(Deserialize)]
struct LineTicks {
    line: i64,
    ticks: u32,
}

#[derive(Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame<'a> {
    #[serde(borrow)]
    function_name: Text<'a>,
    #[serde(borrow)]
    url: Option<Text<'a>>,
    /// Of the definition, counted from zero.
    line_number: Option<i64>,
    column_number: Option<i64>,
}

fn read_field<'a>(node: &mut Node<'a>, key: &str, json: &mut Cursor<'a>) -> Result<(), String> {
    let counted_from_one = |number: i64| number.checked_sub(1);
    match key {
        "id" => node.id = json.value()?,
        "callFrame" => node.call_frame = json.value()?,
        "hitCount" => node.hit_count = json.value()?,
        "positionTicks" => node.position_ticks = json.value()?,
        "selfSize" => node.self_size = json.value()?,
        "functionName" => node.call_frame.function_name = json.value()?,
        "url" => node.call_frame.url = json.value()?,
        "lineNumber" => node.call_frame.line_number = counted_from_one(json.value()?),
        "columnNumber" => node.call_frame.column_number = counted_from_one(json.value()?),
        _ => json.skip()?,
    }
    Ok(())
}

/// Reads a tree in which each node holds its children.
fn read_nested<'a>(json: &mut Cursor<'a>) -> Result<Vec<Node<'a>>, String> {
    let (parents, mut nodes): (Vec<_>, Vec<_>) = json.tree(read_field)?.into_iter().unzip();
    // Ids are there only where samples refer to them.
    if nodes.iter().skip(1).all(|node| node.id == 0) {
        nodes.iter_mut().zip(0..).for_each(|(node, id)| node.id = id);
    }
    for (index, parent) in parents.into_iter().enumerate() {
        nodes[index].parent = parent.map(|parent| nodes[parent].id);
    }
    Ok(nodes)
}

struct Tree {
    /// By id.
    indexes: HashMap<u64, usize>,
    /// `None` for the root, which is no frame.
    stacks: Vec<Option<StackId>>,
}

impl Tree {
    fn add(builder: &mut ProfileBuilder, nodes: &[Node]) -> Result<Self, String> {
        let mut indexes = HashMap::with_capacity_and_hasher(nodes.len(), Default::default());
        if let Some((_, node)) =
            nodes.iter().enumerate().find(|(index, node)| indexes.insert(node.id, *index).is_some())
        {
            return Err(format!("two nodes have the id {}", node.id));
        }
        let mut parents: Vec<_> =
            nodes.iter().map(|node| node.parent.and_then(|id| indexes.get(&id).copied())).collect();
        for (index, node) in nodes.iter().enumerate() {
            for &child in node.children.iter().filter_map(|id| indexes.get(id)) {
                if parents[child].replace(index).is_some_and(|other| other != index) {
                    return Err(format!(
                        "node {} has two parents, so the nodes form a cycle or no tree",
                        nodes[child].id
                    ));
                }
            }
        }
        let mut stacks: Vec<Option<Option<StackId>>> = vec![None; nodes.len()];
        let (mut frames, mut path) = (HashMap::default(), Vec::new());
        for start in 0..nodes.len() {
            let callers = std::iter::successors(Some(start), |&index| parents[index]);
            path.extend(callers.take_while(|&index| stacks[index].is_none()).take(nodes.len() + 1));
            if path.len() > nodes.len() {
                return Err(format!("the callers of node {} form a cycle", nodes[start].id));
            }
            for index in path.drain(..).rev() {
                let Node { call_frame: call, parent, .. } = &nodes[index];
                let caller = match parents[index] {
                    Some(parent) => stacks[parent].flatten(),
                    None => parent.filter(|&id| id > 0).map(|_| builder.cut_root()),
                };
                stacks[index] = Some((parents[index].is_some() || &*call.function_name != "(root)").then(|| {
                    let frame = *frames.entry(call).or_insert_with(|| frame(builder, call));
                    builder.stack(caller, frame)
                }));
            }
        }
        Ok(Self { indexes, stacks: stacks.into_iter().map(Option::flatten).collect() })
    }

    fn stack(&self, builder: &mut ProfileBuilder, index: Option<usize>) -> StackId {
        index.and_then(|index| self.stacks[index]).unwrap_or_else(|| builder.no_stack())
    }
}

fn frame(builder: &mut ProfileBuilder, call: &CallFrame) -> FrameId {
    let from_zero = |number: Option<i64>| line(number?.checked_add(1)?);
    let name = if call.function_name.is_empty() { "(anonymous)" } else { &call.function_name };
    let function = builder.defined(name, call.url.as_deref().unwrap_or_default(), from_zero(call.line_number));
    builder.frame_in(Function { column: function.line.and(from_zero(call.column_number)), ..function }, None)
}
