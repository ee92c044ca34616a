//! Where Ruby's methods begin.
//!
//! From Ruby 2.6 on, rbspy gives every frame the last line of its method or block, whichever line runs. That line is
//! never shown as the hot one. It only leads to the first line, by the indentation.

use emberline_shared::profile::Line;
use emberline_shared::text::encoding;
use foldhash::HashMap;

const CONTINUATIONS: [&str; 5] = ["rescue", "ensure", "else", ")", "#"];

#[derive(Default)]
pub struct Definitions(HashMap<(String, usize), Option<Line>>);

impl Definitions {
    pub fn find(&mut self, pid: i32, path: &str, last_line: usize) -> Option<Line> {
        *self.0.entry((path.into(), last_line)).or_insert_with(|| {
            let file = crate::os::access::read(None, format!("/proc/{pid}/root/{path}").as_ref()).ok()?;
            first_line(&encoding::lenient(&file.bytes), last_line)
        })
    }
}

fn first_line(text: &str, last_line: usize) -> Option<Line> {
    let lines: Vec<_> =
        text.lines().take(last_line).map(|line| (line.len() - line.trim_start().len(), line.trim())).collect();
    let (&(depth, last), above) = lines.split_last().filter(|_| lines.len() == last_line)?;
    let is_closer =
        last.starts_with('}') || last.strip_prefix("end").is_some_and(|rest| !rest.starts_with(char::is_alphanumeric));
    let opens = |&(indent, line): &(usize, &str)| {
        indent <= depth && !line.is_empty() && !CONTINUATIONS.iter().any(|word| line.starts_with(word))
    };
    Line::new(if is_closer { above.iter().rposition(opens)? + 1 } else { last_line } as u32)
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
