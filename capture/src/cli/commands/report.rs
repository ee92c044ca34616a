use crate::cli::filters::{self, FilterWords, Filters};
use crate::cli::load;
use crate::cli::terminal::drill::{self, Steps};
use crate::cli::terminal::spans::SpanRows;
use crate::cli::terminal::{calls, layout, memory, report as print};
use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValue, TypedValueParser};
use emberline_shared::analysis::{Filter, GroupBy};
use emberline_shared::quality::Sampler;
use emberline_shared::quality::{parse_minimum_samples, parse_percent_limit};
use emberline_shared::query::{self, Arrangement, Drill, DrillQuestion, Session};
use emberline_shared::text::units;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A compiler's tree has thousands of rows over the percent limit.
const MOST_TREE_ROWS_IN_TABLE: usize = 100;

/// Print where the time went, and how far the numbers can be trusted
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  emberline report profile.ember --by line --my-code\n  \
    emberline report profile.ember --tree --depth 4\n  emberline report profile.ember --callers parse_row")]
pub struct Report {
    /// A profile; - is standard input
    file: PathBuf,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// What a row is; label:KEY gives the values of that label [default: function]
    #[arg(long, value_parser = ByParser)]
    by: Option<By>,
    /// Print the call tree
    #[arg(long, group = "arrangement")]
    tree: bool,
    /// Start the tree where the time was spent, and go up to the callers
    #[arg(long, requires = "tree")]
    invert: bool,
    /// The most levels of the tree
    #[arg(long, value_name = "N", requires = "tree", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// Print who calls a function, given by its name or as PATH:LINE
    #[arg(long, value_name = "FUNCTION", group = "arrangement")]
    callers: Option<String>,
    /// Print what it calls
    #[arg(long, value_name = "FUNCTION", group = "arrangement")]
    callees: Option<String>,
    /// Print one recorded call in full, by its number in the report
    #[arg(long, value_name = "N", group = "arrangement", conflicts_with = "by", value_parser = clap::value_parser!(u32).range(1..))]
    call: Option<u32>,
    /// The order of the rows [default: self; total for a tree, callers and callees]
    #[arg(long, value_enum)]
    sort: Option<Sort>,
    /// The most rows; of a tree, the heaviest [default: all, but 100 of a tree in a table]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    #[command(flatten)]
    thresholds: Thresholds,
    // It comes first, since a derived parser removes the values that it reads.
    #[command(flatten)]
    filter_words: FilterWords,
    #[command(flatten)]
    filters: Filters,
}

#[derive(clap::Args)]
pub struct Thresholds {
    /// Leave out rows under this percentage [default: 0.5, or the recording's]
    #[arg(long, value_name = "P", value_parser = parse_percent_limit, allow_hyphen_values = true)]
    percent_limit: Option<f64>,
    /// The fewest samples to trust [default: 400, or the recording's]
    #[arg(long, value_name = "N", value_parser = parse_minimum_samples)]
    min_samples: Option<u64>,
}

impl Thresholds {
    /// The profile, and the percent limit that applies to it.
    pub fn open(&self, file: &Path) -> Result<(Session, f64)> {
        let session = Session::new(load::profile(file)?, self.min_samples);
        let limit = session.percent_limit(self.percent_limit);
        Ok((session, limit))
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Sort {
    #[value(name = "self")]
    Own,
    Total,
}

#[derive(Clone, PartialEq)]
enum By {
    Rows(filters::By),
    Span,
}

/// One of the values takes a key, which a derived parser cannot say.
#[derive(Clone)]
struct ByParser;

impl TypedValueParser for ByParser {
    type Value = By;

    fn parse_ref(
        &self,
        command: &clap::Command,
        option: Option<&clap::Arg>,
        text: &std::ffi::OsStr,
    ) -> Result<By, clap::Error> {
        if let Some(by) = text.to_str().and_then(filters::By::parse) {
            return Ok(By::Rows(by));
        }
        let known = clap::builder::PossibleValuesParser::new(self.possible_values().into_iter().flatten());
        known.parse_ref(command, option, text).map(|_| By::Span)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(filters::By::WORDS.into_iter().chain(["span"]).map(PossibleValue::new)))
    }
}

impl Report {
    pub fn run(self) -> Result<()> {
        let (mut session, percent_limit) = self.thresholds.open(&self.file)?;
        if let Some(number) = self.call {
            return self.print_call(&session, number as usize - 1);
        }
        let mut filter = self.filters.resolve(&session.profile)?;
        let mut question = DrillQuestion::new(self.arrangement(&mut filter)?, percent_limit);
        question.is_by_total = self.sort.map(|sort| sort == Sort::Total);
        question.most_rows = self.limit.map(|limit| limit as usize);
        if self.by == Some(By::Span) {
            return self.print_spans(&mut session, filter, question.most_rows);
        }
        if !self.json {
            question.hides_passing = self.sort != Some(Sort::Total);
            question.most_rows = question.most_rows.or(self.tree.then_some(MOST_TREE_ROWS_IN_TABLE));
        }
        let drill = question.answer(&mut session, &filter)?;
        let report = query::Report::without_rows(&mut session, &filter);
        if self.json {
            return print_drill_json(&session, report, &question, drill);
        }
        let out = &mut layout::stdout();
        print::heading(out, &session.profile, &report)?;
        print::caveats(out, &report.quality)?;
        drill::print(out, &report.scale, &question, &drill, filter.shape.group_by)?;
        if question.arrangement == Arrangement::Flat {
            memory::print(out, &session.profile)?;
            calls::print(out, &mut session)?;
            print::findings(out, &report.findings)?;
        }
        Ok(self.steps().after_report(out, &mut session, &filter, &question.arrangement, &drill)?)
    }

    fn steps(&self) -> Steps<'_> {
        Steps { file: self.file.to_string_lossy().into(), filter_words: &self.filter_words.0 }
    }

    /// Also sets the filter's grouping.
    fn arrangement(&self, filter: &mut Filter) -> Result<Arrangement> {
        let by_itself = match &self.by {
            Some(By::Rows(by)) => by.arrange(filter),
            Some(By::Span) | None => Arrangement::Flat,
        };
        let is_code = by_itself == Arrangement::Flat && self.by != Some(By::Span);
        if self.tree {
            ensure!(is_code, "a tree is by function, line, file or module. For one thread's, add --thread");
            return Ok(Arrangement::Tree { is_inverted: self.invert, most_depth: self.depth });
        }
        let around = self.callers.clone().map(Arrangement::Callers).or(self.callees.clone().map(Arrangement::Callees));
        let Some(around) = around else { return Ok(by_itself) };
        let has_functions = matches!(filter.shape.group_by, GroupBy::Function | GroupBy::Line);
        ensure!(is_code && has_functions, "callers and callees are by function or by line. Add --by function");
        Ok(around)
    }

    fn print_call(&self, session: &Session, index: usize) -> Result<()> {
        let rows = &session.profile.meta.calls.rows;
        let Some(call) = query::ListedCall::of(&session.profile, index) else {
            bail!(
                "this file has {}. `emberline record --calls` records them",
                units::counted(rows.len() as u64, "single call")
            );
        };
        if self.json {
            return print_json(&query::call_json(&session.profile, &rows[index]));
        }
        let out = &mut layout::stdout();
        calls::print_tree(out, session, &call)?;
        let place = if call.has_tree { "recorded-tests" } else { "replay.c" };
        Ok(self.steps().print(out, "tests that make the calls again", &["export", "--format", "test", "-o", place])?)
    }

    fn print_spans(&self, session: &mut Session, mut filter: Filter, most_rows: Option<usize>) -> Result<()> {
        filters::require_spans(&session.profile)?;
        filters::prefer_wall_time(&mut filter, &session.profile);
        filter.shape.group_by = GroupBy::Function;
        let report = query::Report::without_rows(session, &filter);
        let spans = SpanRows::new(session, &filter, most_rows);
        if self.json {
            let mut value = serde_json::to_value(with_context(session, report))?;
            spans.put_into(&mut value);
            return print_json(&value);
        }
        let out = &mut layout::stdout();
        print::heading(out, &session.profile, &report)?;
        print::caveats(out, &report.quality)?;
        spans.print(out, &report)?;
        print::findings(out, &report.findings)?;
        if let Some(name) = spans.first_name() {
            self.steps().print(
                out,
                "what the slow ones do",
                &["report", &format!("--span={name}"), "--slowest", "5"],
            )?;
        }
        Ok(())
    }
}

fn with_context(session: &Session, mut report: query::Report) -> impl serde::Serialize + use<> {
    report.calls = query::calls_json(&session.profile);
    let report = print::WithSamplers { rest: report, samplers: Sampler::all_in(&session.profile) };
    memory::WithMemory { rest: report, memory: memory::peaks(&session.profile) }
}

fn print_drill_json(
    session: &Session,
    mut report: query::Report,
    question: &DrillQuestion,
    drill: Drill,
) -> Result<()> {
    report.rows_left_out = drill.rows_left_out();
    if question.arrangement == Arrangement::Flat {
        report.rows = drill.rows.into_iter().map(|drilled| drilled.row).collect();
        return print_json(&with_context(session, report));
    }
    let mut value = serde_json::to_value(with_context(session, report))?;
    value["rows"] = serde_json::to_value(&drill.rows)?;
    if let Some(centre) = &drill.centre {
        value["of"] = serde_json::to_value(centre)?;
    }
    print_json(&value)
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, value).map_err(io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}
