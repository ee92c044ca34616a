//! The body of a report: its table, what that leaves out, and the step that follows.

use super::layout::Fitted;
use super::table::{self, Entry, Shown};
use super::{QUIET, STRONG, wrap};
use emberline_shared::analysis::{Filter, GroupBy, Kind};
use emberline_shared::query::{self, Arrangement, Detail, Drill, DrillQuestion, DrillRow, Scale, Session};
use emberline_shared::text::{printable, units};
use std::io::{self, Write};

pub fn print(
    out: &mut dyn Write,
    scale: &Scale,
    question: &DrillQuestion,
    drill: &Drill,
    group_by: GroupBy,
) -> io::Result<()> {
    if let Some(centre) = &drill.centre {
        writeln!(
            out,
            "\n{STRONG}{}{STRONG:#}  {QUIET}{}{QUIET:#}",
            printable(&centre.label),
            printable(&table::place(centre))
        )?;
        writeln!(out, "self {} · total {}", scale.figure(centre.own), scale.figure(centre.total))?;
    }
    let what = match group_by {
        GroupBy::Function | GroupBy::Line => "Function",
        GroupBy::File => "File",
        GroupBy::Module => "Module",
    };
    let (titles, shown) = match &question.arrangement {
        Arrangement::Tree { .. } => ([what, "Where"], Shown::TotalFirst),
        Arrangement::Callers(_) => (["Caller", "Calls it at"], Shown::TotalFirst),
        Arrangement::Callees(_) => (["Callee", "Called at"], Shown::TotalFirst),
        Arrangement::Threads => (["Thread", "Id"], Shown::OneShare),
        Arrangement::Processes => (["Process", "Id"], Shown::OneShare),
        Arrangement::Label(_) => (["Value", ""], Shown::OneShare),
        _ if question.is_by_total == Some(true) => ([what, "Where"], Shown::TotalFirst),
        _ => ([what, "Where"], Shown::SelfFirst),
    };
    let mut entries = Vec::from_iter(drill.rows.iter().map(Entry::of));
    let is_compact = table::add_guides(&mut entries, &drill.rows);
    if !entries.is_empty() {
        writeln!(out)?;
        table::print(out, scale, &entries, titles, shown)?;
    }
    for remark in remarks(question, drill, is_compact) {
        writeln!(out, "{QUIET}{}{QUIET:#}", wrap(&remark, "", ""))?;
    }
    Ok(())
}

fn remarks(question: &DrillQuestion, drill: &Drill, is_compact: bool) -> Vec<String> {
    let mut remarks = Vec::new();
    let has_none = drill.rows.is_empty() && drill.rows_left_out() == 0;
    match &question.arrangement {
        Arrangement::Callers(_) if has_none => remarks.push("It has no caller: it is the root of its stacks.".into()),
        Arrangement::Callees(_) if has_none => remarks.push("No sample is in a function that it calls.".into()),
        Arrangement::Callers(_) => {
            remarks.push("The figures are the function's, in the calls from each caller.".into())
        }
        Arrangement::Tree { is_inverted: true, .. } => {
            remarks.push("A root is where the time was spent. Below it are its callers, each with its part.".into());
        }
        _ => {}
    }
    if drill.overlaps() {
        remarks
            .push("Through recursion a sample can be in several rows, so they add up to more than the whole.".into());
    }
    if is_compact {
        remarks.push("↳ is the only child shown of the row above. A number with a plus, if any, counts levels that are not drawn.".into());
    }
    if drill.is_exhausted {
        remarks
            .push("Some callers are left out for lack of memory. --collapse-recursion makes the tree smaller.".into());
    }
    let is_tree = matches!(question.arrangement, Arrangement::Tree { .. });
    let noun = if is_tree { "subtree" } else { "row" };
    if drill.rows_under_limit > 0 {
        let rows = units::counted(drill.rows_under_limit as u64, noun);
        remarks.push(format!("{rows} under {}% left out; --percent-limit 0 shows all.", question.percent_limit));
    }
    if drill.rows_past_most > 0 {
        let rows = units::counted(drill.rows_past_most as u64, &format!("more {noun}"));
        let options = if is_tree { "--limit or --depth" } else { "--limit" };
        remarks.push(format!("{rows} left out; a higher {options} shows more."));
    }
    remarks
}

/// Makes the commands that lead on from an answer, with the file and the filters that gave it.
pub struct Steps<'a> {
    pub file: String,
    pub filter_words: &'a [String],
}

impl Steps<'_> {
    /// `words` are the command, and what follows the file.
    pub fn print(&self, out: &mut Fitted<impl Write>, purpose: &str, words: &[&str]) -> io::Result<()> {
        let mut all = vec![words[0].to_string(), if self.file == "-" { "FILE".into() } else { self.file.clone() }];
        let rest = words[1..].iter().map(|word| word.to_string());
        if let ["annotate", name] = words
            && name.starts_with('-')
        {
            // Objective-C's methods start so, and would pass for options.
            all.extend(self.filter_words.iter().cloned().chain(["--".into()]).chain(rest));
        } else {
            all.extend(rest.chain(self.filter_words.iter().cloned()));
        }
        out.next_step(purpose, &all)
    }

    /// An option with its value, as one word if the value would pass for another option.
    pub fn print_option(
        &self,
        out: &mut Fitted<impl Write>,
        purpose: &str,
        option: &str,
        value: &str,
    ) -> io::Result<()> {
        if value.starts_with('-') {
            return self.print(out, purpose, &["report", &format!("{option}={value}")]);
        }
        self.print(out, purpose, &["report", option, value])
    }

    pub fn after_report(
        &self,
        out: &mut Fitted<impl Write>,
        session: &mut Session,
        filter: &Filter,
        arrangement: &Arrangement,
        drill: &Drill,
    ) -> io::Result<()> {
        let by_own = |a: &&DrillRow, b: &&DrillRow| a.row.own.abs().total_cmp(&b.row.own.abs());
        let lead = match arrangement {
            Arrangement::Flat | Arrangement::Tree { .. } => drill.rows.iter().rev().max_by(by_own),
            _ => drill
                .rows
                .iter()
                .find(|other| drill.centre.as_ref().is_none_or(|centre| centre.label != other.row.label)),
        };
        let Some(lead) = lead else {
            if let Arrangement::Callers(name) | Arrangement::Callees(name) = arrangement {
                return self.print(out, "its lines", &["annotate", name]);
            }
            return self.print(out, "the whole in the terminal", &["view", "--terminal"]);
        };
        let DrillRow { row, detail, .. } = lead;
        let id_or_name = |id: &Option<u32>| id.map_or(row.function.clone(), |id| id.to_string());
        match detail {
            Detail::Thread { tid, .. } => {
                self.print_option(out, "what the first thread does", "--thread", &id_or_name(tid))
            }
            Detail::Process { pid, .. } => {
                self.print_option(out, "what the first process does", "--process", &id_or_name(pid))
            }
            Detail::Label { key, value: Some(value) } => {
                self.print_option(out, "what has the first value", "--label", &format!("{key}={value}"))
            }
            Detail::Label { .. } => self.print(out, "the functions", &["report"]),
            Detail::Call { call_file: Some(file), call_line: Some(line) }
                if matches!(arrangement, Arrangement::Callers(_)) && row.kind == Kind::Mine =>
            {
                let place = format!("{}:{line}", query::text_for_file(&session.profile, file));
                self.print(out, "the line that calls it most", &["annotate", &place])
            }
            Detail::Call { .. } if matches!(arrangement, Arrangement::Callers(_)) => {
                self.print_callers_step(out, session, filter, lead)
            }
            Detail::Call { .. } => {
                let name = query::text_for_row(session, filter, lead).unwrap_or_default();
                if row.own < row.total / 2.0 || row.file.is_none() {
                    return self.print_option(out, "what the first callee calls", "--callees", &name);
                }
                self.print(out, "the lines of the first callee", &["annotate", &name])
            }
            _ if row.kind == Kind::Kernel && *arrangement == Arrangement::Flat => self.print(
                out,
                "the paths that lead to the costliest rows",
                &["report", "--tree", "--invert", "--depth", "6"],
            ),
            _ => self.print_code_step(out, session, filter, lead),
        }
    }

    /// The user's own code is read. Of a library's, what matters is who calls it.
    fn print_code_step(
        &self,
        out: &mut Fitted<impl Write>,
        session: &mut Session,
        filter: &Filter,
        lead: &DrillRow,
    ) -> io::Result<()> {
        let row = &lead.row;
        let file = row.file.as_ref().map(|path| query::text_for_file(&session.profile, path));
        match (filter.shape.group_by, file) {
            (GroupBy::File, Some(file)) => self.print(out, "the lines of the costliest file", &["annotate", &file]),
            (GroupBy::File | GroupBy::Module, _) => self.print(out, "the functions", &["report", "--by", "function"]),
            (GroupBy::Line, Some(file)) if let Some(line) = row.line => {
                self.print(out, "the source around the costliest line", &["annotate", &format!("{file}:{line}")])
            }
            (_, Some(_)) if row.kind == Kind::Mine => {
                let name = query::text_for_row(session, filter, lead).unwrap_or_default();
                self.print(out, "the lines of the costliest function", &["annotate", &name])
            }
            _ => self.print_callers_step(out, session, filter, lead),
        }
    }

    fn print_callers_step(
        &self,
        out: &mut Fitted<impl Write>,
        session: &mut Session,
        filter: &Filter,
        lead: &DrillRow,
    ) -> io::Result<()> {
        let name = query::text_for_row(session, filter, lead).unwrap_or_default();
        self.print_option(out, &format!("who calls {}", super::layout::cut(&lead.row.label, 50)), "--callers", &name)
    }
}
