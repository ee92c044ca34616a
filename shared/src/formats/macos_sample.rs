//! The report of macOS's `sample`, which Activity Monitor's "Sample Process" gives too. A count includes the callees'.
//!
//! ```text
//! Call graph:
//!     100 Thread_11   DispatchQueue_1: com.apple.main-thread  (serial)
//!     + 100 main  (in ledger) + 88  [0x100003058]  main.c:21
//!     + ! 60 add_entry  (in ledger) + 12,24,...  [0x10000320c,0x100003218,...]  book.c:5
//! ```

use super::Progress;
use super::lines::{Skipped, start_of, text_lines};
use super::outline::Outline;
use super::symbols::Symbol;
use crate::profile::*;
use crate::text::encoding;

const HEADING: &str = "Call graph:";

struct Node {
    thread: ThreadId,
    /// `None` for the thread itself.
    stack: Option<StackId>,
    /// Less what its children have.
    count: u64,
}

/// The column of a line's count, that count, and the rest.
fn split(line: &str) -> Option<(usize, u64, &str)> {
    let rest = line.trim_start_matches([' ', '+', '!', ':', '|']);
    let (count, text) = rest.split_once(' ')?;
    Some((line.len() - rest.len(), count.parse().ok()?, text))
}

pub fn recognises(text: &[u8]) -> bool {
    let start = start_of(text);
    let mut graph = text_lines(&start).skip_while(|&(_, line)| line != HEADING).skip(1);
    graph.next().and_then(|(_, line)| split(line)).is_some_and(|(_, _, text)| text.starts_with("Thread_"))
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    let text = encoding::lenient(text);
    let mut builder = ProfileBuilder::new("macOS sample");
    let mut process = Process::default();
    let mut nodes: Vec<Node> = Vec::new();
    let mut outline = Outline::<usize>::default();
    let mut skipped = Skipped::default();
    let mut is_in_graph = false;
    for (number, line) in text_lines(&text) {
        if !line.starts_with(' ') {
            is_in_graph = line == HEADING;
            take_header(line, &mut builder.profile.meta, &mut process);
            continue;
        } else if !is_in_graph {
            continue;
        }
        let Some((indent, count, text)) = split(line) else {
            skipped.note(number, line);
            continue;
        };
        let node = match outline.parent_at(indent) {
            Some(parent) => {
                let parent = &mut nodes[parent];
                let left = parent.count.checked_sub(count);
                parent.count =
                    left.ok_or_else(|| format!("line {number} has more samples than its caller has left"))?;
                let frame = symbol(text).frame(&mut builder);
                Node { thread: parent.thread, stack: Some(builder.stack(parent.stack, frame)), count }
            }
            None => Node { thread: thread(&mut builder, &process, text), stack: None, count },
        };
        outline.add(indent, nodes.len());
        nodes.push(node);
    }
    if is_in_graph {
        let message = "The tables that follow the call graph are missing. If the graph is cut short too, its last \
                       functions have the samples of their callees, and threads are missing.";
        builder.add_caveat(CaveatKind::CutShort, message);
    }
    let mut stream = Stream::of_counts("samples", vec![Metric::sample_count()]);
    for node in nodes.into_iter().filter(|node| node.count > 0) {
        stream.push_counted(node.thread, node.stack.unwrap_or_else(|| builder.no_stack()), 0, node.count, &[]);
    }
    builder.profile.streams.push(stream);
    skipped.report(&mut builder);
    builder.place_functions_by_their_frames();
    Ok(builder.finish())
}

fn take_header(line: &str, meta: &mut Meta, process: &mut Process) {
    let Some((key, value)) = line.split_once(':') else { return };
    let value = value.trim();
    match key {
        "Process" => {
            let (name, pid) = value.rsplit_once(" [").unwrap_or((value, ""));
            *process = Process { pid: pid.trim_end_matches(']').parse().ok(), name: name.into() };
        }
        "Path" => meta.command = vec![value.into()],
        "Code Type" => meta.machine.get_or_insert_default().architecture = Some(value.into()),
        "OS Version" => meta.machine.get_or_insert_default().kernel = Some(value.into()),
        _ => {}
    }
}

/// `Thread_12`, `Thread_12: saver`, or `Thread_11   DispatchQueue_1: com.apple.main-thread  (serial)`.
fn thread(builder: &mut ProfileBuilder, process: &Process, text: &str) -> ThreadId {
    let id = text.split([' ', ':']).next().unwrap_or(text);
    let name = text.split_once(": ").and_then(|(_, name)| name.split("  ").next()).unwrap_or(id);
    let process = builder.process(process.pid, &process.name);
    builder.thread(process, id.trim_start_matches("Thread_").parse().ok(), name)
}

fn symbol(text: &str) -> Symbol<'_> {
    let (code, addresses) = text.rsplit_once("  [0x").unwrap_or((text, ""));
    let place = addresses.split_once(']').map_or("", |(_, place)| place.trim());
    let (name, rest) = code.rsplit_once("  (in ").unwrap_or((code, ""));
    let module = rest.rsplit_once(')').map_or("", |(module, _)| module);
    Symbol {
        name: name.split_once(" (.").map_or(name, |(name, _)| name).trim(),
        module: if module == "<unknown binary>" { "" } else { module },
        place,
        ..Symbol::default()
    }
}
