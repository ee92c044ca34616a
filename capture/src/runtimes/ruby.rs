//! Ruby, whose stacks are read by rbspy's library.
//!
//! From Ruby 2.6 on, rbspy gives every frame the last line of its method or block, whichever line runs. That line is
//! never shown as the hot one. It only leads to the first line, by the indentation.

use super::Runtime;
use super::interpreters::{LOCK_HOLDER, Readings, StackReader};
use crate::model::Site;
use crate::os::access;
use crate::os::clock::monotonic_ns;
use emberline_shared::profile::Line;
use emberline_shared::text::encoding;
use foldhash::HashMap;
use std::sync::mpsc;

const HIGHEST_FREQUENCY_HZ: u64 = 2000;
/// Lines that start so are no deeper than their method's first line, and yet inside the method.
const CONTINUATIONS: [&str; 5] = ["rescue", "ensure", "else", ")", "#"];

pub struct Ruby;

impl Runtime for Ruby {
    fn is_its_file(&self, name: &str) -> bool {
        super::is_versioned(name, "ruby")
    }

    fn stack_reader(&self) -> Option<StackReader> {
        Some(read)
    }
}

fn read(pid: i32, frequency_hz: u64, readings: &Readings) {
    let frequency_hz = frequency_hz.min(HIGHEST_FREQUENCY_HZ) as u32;
    let sampler = rbspy::sampler::Sampler::new(pid, frequency_hz, false, None, false, None, false);
    let (trace_sender, traces) = mpsc::sync_channel(64);
    let (result_sender, results) = mpsc::channel();
    if let Err(error) = sampler.start(trace_sender, result_sender) {
        readings.fail(&error);
    }
    let mut definitions = Definitions { pid, known: HashMap::default() };
    let mut first_thread = None;
    let mut has_threads = false;
    for trace in traces.iter().take_while(|_| readings.are_wanted()) {
        // rbspy reads only the thread that holds the lock, and does not know its id in the kernel.
        has_threads |= *first_thread.get_or_insert(trace.thread_id) != trace.thread_id;
        let tid = if has_threads { LOCK_HOLDER } else { pid };
        let age = trace.time.and_then(|time| time.elapsed().ok()).unwrap_or_default();
        let time_ns = monotonic_ns().saturating_sub(age.as_nanos() as u64);
        readings.add(tid, time_ns, trace.trace.into_iter().map(|frame| definitions.site_of(frame)).collect());
    }
    sampler.stop();
    for error in results.try_iter().filter_map(Result::err) {
        readings.fail(&error);
    }
}

/// Where the methods of one process begin.
struct Definitions {
    pid: i32,
    /// By path and last line.
    known: HashMap<(String, usize), Option<Line>>,
}

impl Definitions {
    fn site_of(&mut self, frame: rbspy::StackFrame) -> Site {
        let path = frame.absolute_path.unwrap_or(frame.relative_path);
        if path.is_empty() || path == "(unknown)" {
            return Site::named(frame.name);
        }
        let definition = frame.lineno.and_then(|last_line| self.find(&path, last_line));
        Site { name: frame.name, path, definition, line: None }
    }

    fn find(&mut self, path: &str, last_line: usize) -> Option<Line> {
        *self.known.entry((path.into(), last_line)).or_insert_with(|| {
            let file = access::read(None, format!("/proc/{}/root/{path}", self.pid).as_ref()).ok()?;
            first_line(&encoding::lenient(&file.bytes), last_line)
        })
    }
}

fn first_line(text: &str, last_line: usize) -> Option<Line> {
    let lines: Vec<_> = text.lines().take(last_line).collect();
    if lines.len() < last_line {
        return None;
    }
    let (last, above) = lines.split_last()?;
    if !closes_a_body(last.trim()) {
        return Line::new(last_line as u32);
    }
    let opens_it = |line: &&str| {
        let code = line.trim();
        let continues = CONTINUATIONS.iter().any(|word| code.starts_with(word));
        indentation(line) <= indentation(last) && !code.is_empty() && !continues
    };
    Line::new(above.iter().rposition(opens_it)? as u32 + 1)
}

fn closes_a_body(code: &str) -> bool {
    code.starts_with('}') || code.strip_prefix("end").is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_line_leads_to_the_first() {
        let text = "class A\n  def f(\n    a\n  )\n    a.each { |b|\n      b\n    }\n\n  rescue\n    0\n  end\n  def g = 1\nend\n";
        let found = [11, 7, 12, 13, 14].map(|last| first_line(text, last).map(Line::get));
        assert_eq!(found, [Some(2), Some(5), Some(12), Some(1), None]);
    }
}
