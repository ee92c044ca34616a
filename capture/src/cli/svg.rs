//! An interactive flame graph in one SVG file, drawn by inferno.

use crate::cli::terminal;
use anyhow::{Result, ensure};
use emberline_shared::analysis::{Filter, Order, Tree, TreeKind};
use emberline_shared::profile::NodeId;
use emberline_shared::query::{self, Session};
use emberline_shared::text::{clip, printable};
use std::collections::{BTreeMap, BinaryHeap};

const MOST_TITLE_CHARS: usize = 120;
const MOST_NAME_CHARS: usize = 500;
/// inferno draws no frame that is narrower.
const NARROWEST_SHARE: f64 = 1e-4;
const MOST_DEPTH: u32 = 1000;
const MOST_FRAMES: usize = 100_000;
/// inferno is given each frame's whole path, so its input grows with the square of the depth.
const MOST_PATH_BYTES: usize = 100_000_000;
const LEFT_OUT: &str = "[deeper frames left out]";

/// Folded stacks of what can be drawn within the limits. The total is kept.
struct Drawable {
    rows: Vec<(String, f64)>,
    is_cut: bool,
}

impl Drawable {
    /// The widest frames are taken first.
    fn of(tree: &mut Tree) -> Self {
        let narrowest = tree.nodes[Tree::root()].total.weight * NARROWEST_SHARE;
        let mut paths = BTreeMap::from([(Tree::root(), String::new())]);
        let mut path_bytes = 0;
        // Weights are positive, so their bits are in the same order.
        let mut waiting = BinaryHeap::from([(0, Tree::root())]);
        while let Some((_, parent)) = waiting.pop() {
            for child in tree.children(parent) {
                let node = &tree.nodes[child];
                let has_room = node.depth <= MOST_DEPTH && paths.len() <= MOST_FRAMES && path_bytes < MOST_PATH_BYTES;
                if has_room && node.total.weight >= narrowest {
                    let path = below(&paths[&parent], &name_of(tree, child));
                    path_bytes += path.len();
                    paths.insert(child, path);
                    waiting.push((node.total.weight.to_bits(), child));
                }
            }
        }

        let mut drawable = Self { rows: Vec::new(), is_cut: false };
        let drawn = Vec::from_iter(paths.keys().copied());
        for (node, path) in paths {
            let mut own = tree.nodes[node].own.weight;
            let mut left_out = 0.0;
            for child in tree.children(node).filter(|child| drawn.binary_search(child).is_err()) {
                match tree.nodes[child].total.weight {
                    unseen if unseen < narrowest && !path.is_empty() => own += unseen,
                    weight => {
                        left_out += weight;
                        drawable.is_cut |= weight >= narrowest;
                    }
                }
            }
            if left_out > 0.0 {
                let name = if path.is_empty() { "[narrow frames]" } else { LEFT_OUT };
                drawable.rows.push((below(&path, name), left_out));
            }
            if own > 0.0 {
                drawable.rows.push((if path.is_empty() { "[no stack]".into() } else { path }, own));
            }
        }
        drawable
    }
}

fn below(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path};{name}") }
}

/// Folded stacks have no escape for their separator, and XML does not allow the two last characters of its range.
fn name_of(tree: &Tree, node: NodeId) -> String {
    let name = tree.nodes[node].group.map_or("", |group| &tree.scope.shape.groups[group].name);
    printable(&clip(name, MOST_NAME_CHARS)).replace(';', ":").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

pub fn draw(session: &mut Session, filter: &Filter) -> Result<Vec<u8>> {
    query::refuse_negative_weights(session, filter)?;
    let scope = session.scope(filter);
    ensure!(
        scope.support.total > 0.0,
        "there is nothing to draw: the profile is empty, or the filters leave no samples"
    );
    let Drawable { rows, is_cut } = Drawable::of(&mut Tree::new(scope.clone(), TreeKind::TopDown, Order::Heaviest));
    if is_cut {
        terminal::warning(&format!(
            "the graph is past the limits of an SVG, so some frames stand as {LEFT_OUT}. --format html keeps all."
        ));
    }

    // inferno drops fractions, so such weights are scaled by a power of ten until they total a million or more.
    let has_fractions = rows.iter().any(|(_, weight)| weight.fract() != 0.0);
    let digits = if has_fractions { (6.0 - scope.support.total.log10()).ceil().max(0.0) } else { 0.0 };
    let unit = if digits > 0.0 { format!("× 1e-{digits} {}", scope.unit) } else { scope.unit.clone() };
    let scale = 10f64.powf(digits);
    let lines: Vec<_> =
        rows.into_iter().map(|(stack, weight)| format!("{} {}", protect(&stack), (weight * scale).round())).collect();

    let mut options = inferno::flamegraph::Options::default();
    let command = session.profile.meta.command_line();
    let title = if command.is_empty() { &scope.metric } else { &command };
    options.title = printable(&clip(title, MOST_TITLE_CHARS)).into();
    options.count_name = printable(&unit).into();
    options.deterministic = true;
    let mut svg = Vec::new();
    inferno::flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    Ok(svg)
}

/// inferno would take a number at the end of a stack for a second weight, and a leading `# ` for a comment.
/// A no-break space prevents both, and looks the same.
fn protect(stack: &str) -> String {
    let stack = match stack.rsplit_once(' ') {
        Some((start, word)) if word.parse::<f64>().is_ok() => format!("{start}\u{a0}{word}"),
        _ => stack.to_string(),
    };
    match stack.strip_prefix("# ") {
        Some(rest) => format!("#\u{a0}{rest}"),
        None => stack,
    }
}
