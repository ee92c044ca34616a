//! What each tool answers: the figures of `report`, `annotate` and `diff`, in few tokens.

use super::reply::{Answer, percent};
use crate::cli::annotation_json::{self, text_of};
use crate::cli::filters::{self, By};
use crate::cli::terminal::comparison::Findings;
use crate::cli::terminal::spans::SpanRows;
use anyhow::{Context, Result};
use emberline_shared::analysis::{Cost, Filter, GroupBy};
use emberline_shared::profile::Trust;
use emberline_shared::query::{self, *};
use emberline_shared::text::{clip, units};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const MOST_NAME_CHARS: usize = 160;
const MOST_LINE_CHARS: usize = 200;
const MOST_CAVEATS: usize = 6;

/// A question about one profile.
pub struct Asked<'a> {
    pub session: &'a mut Session,
    pub filter: Filter,
    pub path: &'a Path,
}

fn say_left_out(left_out: &mut Vec<String>, count: usize, noun: &str, cure: &str) {
    if count > 0 {
        left_out.push(format!("{}. {cure}", units::counted(count as u64, noun)).trim_end().into());
    }
}

/// Adds the amounts, the shares and their intervals to a row. Intervals are rounded outwards.
fn add_figures(row: &mut Value, scale: &Scale, own: f64, total: Option<f64>) {
    for (name, weight) in [("self", Some(own)), ("total", total)] {
        let Some(weight) = weight else { continue };
        row[name] = number(weight);
        row[format!("{name}_percent")] = percent(scale.support.share(weight)).into();
        if weight > 0.0
            && let Some(interval) = scale.support.interval(weight)
        {
            let ends = [(interval.low * 1000.0 + 1e-9).floor() / 10.0, (interval.high * 1000.0 - 1e-9).ceil() / 10.0];
            row[format!("{name}_interval_percent")] = json!(ends);
        }
    }
}

fn number(weight: f64) -> Value {
    plain_number(&weight, serde_json::value::Serializer).unwrap_or_default()
}

fn finding(finding: &Finding) -> Value {
    json!({
        "kind": finding.kind, "message": finding.message, "advice": finding.advice,
        "file": finding.file, "line": finding.line,
    })
}

impl Asked<'_> {
    fn scale(&mut self) -> Scale {
        Scale::of(&self.session.scope(&self.filter))
    }

    /// What every answer starts with: what its figures are of, and how far they can be trusted.
    fn begin(&mut self, next: &'static str) -> Answer {
        let scale = self.scale();
        let quality = self.session.quality(&self.filter);
        let mut data = json!({
            "file": self.path.to_string_lossy(),
            "metric": {"name": scale.metric, "unit": scale.unit},
            "total": number(scale.support.total),
            "samples": scale.support.samples,
            "verdict": quality.headline(),
            "caveats": Vec::from_iter(quality.messages().take(MOST_CAVEATS)),
        });
        if let Some(side) = self.filter.chosen_side() {
            data["side"] = side.as_str().into();
        }
        let mut left_out = Vec::new();
        let more_caveats = quality.messages().skip(MOST_CAVEATS).count();
        say_left_out(&mut left_out, more_caveats, "more caveat", "`emberline report` prints all.");
        Answer { data, left_out, next }
    }

    fn plain_row(&mut self, row: &ReportRow) -> Value {
        let mut value =
            json!({"function": clip(&row.function, MOST_NAME_CHARS), "kind": row.kind, "source": row.source});
        match &row.file {
            Some(file) => {
                value["file"] = file.as_str().into();
                value["line"] = row.line.into();
            }
            None => value["module"] = row.module.as_deref().into(),
        }
        add_figures(&mut value, &self.scale(), row.own, Some(row.total));
        value
    }

    /// `None` unless the text is known to be the one that ran.
    fn text_of_line(&mut self, row: &ReportRow) -> Option<String> {
        let text = self.session.text(row.file_id.filter(|_| matches!(row.source, Trust::Verified | Trust::Likely))?);
        Some(clip(text.as_ref().as_ref()?.plain(row.line?).trim(), MOST_LINE_CHARS).into())
    }

    fn row(&mut self, drilled: &DrillRow) -> Value {
        let row = &drilled.row;
        let mut value = match drilled.spot {
            Some(_) => self.plain_row(row),
            None => {
                let mut value = json!({"name": clip(&row.function, MOST_NAME_CHARS)});
                add_figures(&mut value, &self.scale(), row.own, None);
                value
            }
        };
        match self.filter.shape.group_by {
            _ if drilled.spot.is_none() => {}
            GroupBy::Function => value["id"] = text_for_row(self.session, &self.filter, drilled).into(),
            GroupBy::Line => value["text"] = self.text_of_line(row).into(),
            GroupBy::File | GroupBy::Module => {}
        }
        for (key, detail) in json!(drilled.detail).as_object().into_iter().flatten() {
            value[key] = detail.clone();
        }
        value
    }

    fn rows(&mut self, drill: &Drill) -> Value {
        drill.rows.iter().map(|row| self.row(row)).collect()
    }

    pub fn contents(&mut self, open_files: &[PathBuf], most_rows: usize) -> Result<Answer> {
        let mut answer = self.begin("Call summary.");
        let overview = OverviewQuery.answer(self.session);
        let metric = self.scale().metric;
        let labels = LabelsQuery(metric).answer(self.session);
        let data = &mut answer.data;
        data["program"] = overview.meta.title().into();
        data["metrics"] = json!(overview.metrics[..overview.metrics.len().min(most_rows)]);
        data["labels"] = labels.iter().take(most_rows).map(|((key, value), _)| format!("{key}={value}")).collect();
        data["duration_ns"] = overview.span_ns.into();
        data["threads"] = overview.threads.into();
        data["processes"] = overview.processes.into();
        data["source_files"] = json!({"named": overview.files, "included": overview.files_with_source});
        data["open_files"] = open_files.iter().rev().take(most_rows).map(|path| path.to_string_lossy()).collect();
        say_left_out(&mut answer.left_out, overview.metrics.len().saturating_sub(most_rows), "more metric", "");
        say_left_out(
            &mut answer.left_out,
            labels.len().saturating_sub(most_rows),
            "more label",
            "top with by=label:KEY lists them.",
        );
        Ok(answer)
    }

    pub fn summary(&mut self, most_rows: usize) -> Result<Answer> {
        let mut answer = self.top(&By::Code(GroupBy::Function), false, most_rows)?;
        answer.next = "Call annotated_source with hottest_line's PATH:LINE, or callers_and_callees with a row's id.";
        answer.data["program"] = self.session.profile.meta.title().into();
        answer.data["metrics"] =
            self.session.profile.metrics().iter().take(20).map(|metric| metric.name.as_str()).collect();
        let findings = FindingsQuery(self.filter.clone()).answer(self.session);
        answer.data["findings"] = findings.iter().take(most_rows).map(finding).collect();
        say_left_out(
            &mut answer.left_out,
            findings.len().saturating_sub(most_rows),
            "more finding",
            "`emberline report` prints all.",
        );
        answer.data["hottest_line"] = Value::Null;
        if let Some(row) = hottest_line(self.session, &self.filter) {
            let mut line = self.plain_row(&row);
            line["text"] = self.text_of_line(&row).into();
            line["note"] = "Its self takes in the libraries that it calls, as with filters.my_code.".into();
            answer.data["hottest_line"] = line;
        }
        Ok(answer)
    }

    pub fn top(&mut self, by: &By, is_by_total: bool, most_rows: usize) -> Result<Answer> {
        let mut question = DrillQuestion::new(by.arrange(&mut self.filter), 0.0);
        question.is_by_total = Some(is_by_total);
        question.most_rows = Some(most_rows);
        let drill = question.answer(self.session, &self.filter)?;
        let mut answer = self.begin(match by {
            By::Code(GroupBy::Function) => "Call annotated_source or callers_and_callees with a row's id.",
            By::Code(GroupBy::Line | GroupBy::File) => "Call annotated_source with a row's file, or its PATH:LINE.",
            _ => "Call top by function, with a row as a filter.",
        });
        answer.data["rows"] = self.rows(&drill);
        say_left_out(&mut answer.left_out, drill.rows_left_out(), "cheaper row", "Raise `limit` for more.");
        Ok(answer)
    }

    pub fn neighbours(&mut self, text: &str, most_rows: usize) -> Result<Answer> {
        self.filter.shape.group_by = GroupBy::Function;
        let functions = [one_function(self.session, &self.filter, text)?];
        let mut question = DrillQuestion::new(Arrangement::Callers(text.into()), 0.0);
        question.most_rows = Some(most_rows);
        let callers = question.callers_of(self.session, &self.filter, &functions);
        let callees = question.callees_of(self.session, &self.filter, &functions);
        let mut answer =
            self.begin("Call annotated_source with a row's call_file:call_line, or this tool with a row's id.");
        answer.data["of"] = callers.centre.as_ref().map(|centre| self.plain_row(centre)).into();
        answer.data["callers"] = self.rows(&callers);
        answer.data["callees"] = self.rows(&callees);
        let overlap = if callers.overlaps() || callees.overlaps() {
            " Through recursion the rows overlap: do not add them up."
        } else {
            ""
        };
        answer.data["note"] =
            format!("A row's total is the cost through that call, and its self is the callee's own part.{overlap}")
                .into();
        say_left_out(&mut answer.left_out, callers.rows_left_out(), "cheaper caller", "Raise `limit` for more.");
        say_left_out(&mut answer.left_out, callees.rows_left_out(), "cheaper callee", "Raise `limit` for more.");
        Ok(answer)
    }

    pub fn source(&mut self, text: &str, most_lines: usize) -> Result<Answer> {
        let subject = query::subject(self.session, &self.filter, text)?;
        if let Subject::Functions(functions) = &subject
            && functions.len() > 1
        {
            return Err(several_functions(self.session, &self.filter, text, functions).into());
        }
        let annotation = annotate_subject(self.session, &self.filter, &subject)?.remove(0);
        let mut answer =
            self.begin("Call callers_and_callees with a line's PATH:LINE to see what it calls, and who calls it.");
        let mut of = json!({"function": clip(&annotation.name, MOST_NAME_CHARS)});
        add_figures(&mut of, &annotation.scale, annotation.own.weight, Some(annotation.total.weight));
        answer.data["of"] = of;

        let asked_line = if let Subject::Line(_, line) = subject { Some(line) } else { None };
        let kept = lines_to_keep(&annotation, asked_line, most_lines);
        let lacks_totals = annotation.lacks_call_lines();
        let mut files = Vec::new();
        for (index, AnnotatedFile { file, lines }) in annotation.files.iter().enumerate() {
            let has_text = file.content.is_some() && file.trust != Trust::Stale;
            let mut listed = Vec::new();
            for line in
                lines.iter().filter(|line| kept.contains(&(index, line.number)) && (has_text || line.cost.is_some()))
            {
                let text = has_text.then(|| clip(&text_of(&line.spans), MOST_LINE_CHARS).into_owned());
                let mut value = json!({"line": line.number, "text": text});
                if let Some(cost) = line.cost {
                    add_figures(
                        &mut value,
                        &annotation.scale,
                        cost.own.weight,
                        Some(cost.total.weight).filter(|_| !lacks_totals),
                    );
                }
                listed.push(value);
            }
            if !listed.is_empty() {
                files
                    .push(json!({"file": file.path, "source": file.trust, "evidence": file.evidence, "lines": listed}));
            }
            if file.trust == Trust::Stale {
                answer
                    .left_out
                    .push("The text of a stale file: it is not what ran, so its lines may have moved.".into());
            }
        }
        answer.data["files"] = files.into();
        let all = annotation
            .files
            .iter()
            .enumerate()
            .flat_map(|(index, file)| file.lines.iter().map(move |line| (index, line)));
        let (costly, other): (Vec<_>, Vec<_>) = all
            .filter(|(index, line)| !kept.contains(&(*index, line.number)))
            .partition(|(_, line)| line.cost.is_some());
        say_left_out(
            &mut answer.left_out,
            costly.len(),
            "cheaper line",
            "Ask for PATH:LINE to see the lines around one.",
        );
        say_left_out(&mut answer.left_out, other.len(), "line", "They have no cost.");
        if lacks_totals {
            answer.left_out.push("The lines' totals: the profile does not say on which lines calls were made.".into());
        }
        if annotation.files.is_empty() {
            answer.left_out.push("All lines: it has no line information. Native code must be built with -g.".into());
        }
        Ok(answer)
    }

    pub fn spans(&mut self, most_rows: usize) -> Result<Answer> {
        filters::require_spans(&self.session.profile)?;
        filters::prefer_wall_time(&mut self.filter, &self.session.profile);
        let mut answer =
            self.begin("Call top by line, with filters {span: NAME, slowest: 5}, to see what the slow ones do.");
        let mut table = json!({});
        SpanRows::new(self.session, &self.filter, Some(most_rows)).put_into(&mut table);
        let scale = self.scale();
        let row = |span: &Value| {
            let mut value =
                json!({"name": span["function"], "count": span["count"], "duration_ns": span["duration_ns"]});
            add_figures(&mut value, &scale, span["self"].as_f64().unwrap_or(0.0), None);
            value
        };
        answer.data["rows"] = table["rows"].as_array().into_iter().flatten().map(row).collect();
        let findings = FindingsQuery(self.filter.clone()).of_spans(self.session);
        answer.data["findings"] = findings.iter().take(most_rows).map(finding).collect();
        let more = table["rows_left_out"].as_u64().unwrap_or(0) as usize;
        say_left_out(&mut answer.left_out, more, "cheaper name", "Raise `limit` for more.");
        Ok(answer)
    }
}

/// Each is the index of a file and a line's number. The line that was asked for and the costliest come first, each with
/// its neighbours, and then what lies nearest to those.
fn lines_to_keep(annotation: &Annotation, asked: Option<u32>, most: usize) -> Vec<(usize, u32)> {
    let mut all = Vec::new();
    for (index, file) in annotation.files.iter().enumerate() {
        for line in &file.lines {
            let Cost { weight, .. } = line.cost.map(|cost| cost.total).unwrap_or_default();
            let own = line.cost.map_or(0.0, |cost| cost.own.weight);
            let is_asked = index == 0 && asked == Some(line.number);
            all.push((index, line.number, if is_asked { f64::INFINITY } else { weight + own }));
        }
    }
    all.sort_by(|a, b| b.2.total_cmp(&a.2));
    let anchors = Vec::from_iter(all.iter().take(most.div_ceil(3)).filter(|(_, _, weight)| *weight > 0.0).copied());
    all.sort_by_cached_key(|&(index, number, _)| {
        anchors
            .iter()
            .filter(|anchor| anchor.0 == index)
            .map(|anchor| anchor.1.abs_diff(number))
            .min()
            .unwrap_or(u32::MAX)
    });
    all.into_iter().take(most).map(|(index, number, _)| (index, number)).collect()
}

pub fn comparison(session: &mut Session, filter: &Filter, is_by_line: bool, most_rows: usize) -> Result<Answer> {
    let query = ComparisonQuery {
        filter: filter.grouped_by(GroupBy::Function),
        most_rows: Some(most_rows),
        ..Default::default()
    };
    let Findings { compared, headline, lines, source, behaviour } =
        Findings::of(session, &query, is_by_line).context("that file is no comparison. Give `after` too")?;
    let row = |row: &ChangeRow| {
        json!({
            "function": clip(&row.function, MOST_NAME_CHARS), "file": row.file, "before": row.before, "after": row.after,
            "change_interval": row.interval, "significant": row.significant,
        })
    };
    let line_row = |line: &LineChange| {
        let mut value = row(&line.row);
        value["line"] = line.line.into();
        value["line_before"] = line.line_before.into();
        value["text"] = line.text.as_deref().map(|text| clip(text, MOST_LINE_CHARS)).into();
        value["source"] = json!(line.source);
        value
    };
    let rows: Value = match &lines {
        Some(lines) => lines.iter().map(line_row).collect(),
        None => compared.rows.iter().map(row).collect(),
    };
    let mut left_out = Vec::new();
    say_left_out(&mut left_out, compared.rows_left_out, "row", "They changed less, or are small and within noise.");
    say_left_out(
        &mut left_out,
        compared.caveats.len().saturating_sub(MOST_CAVEATS),
        "more caveat",
        "`emberline diff` prints all.",
    );
    let behaviour = behaviour.map(|found| {
        say_left_out(
            &mut left_out,
            found.changes.len().saturating_sub(most_rows),
            "change of behaviour",
            "`emberline diff --json` has more.",
        );
        json!({"headline": found.headline(), "changes": found.changes[..found.changes.len().min(most_rows)]})
    });
    // With very few rows there is no room for source.
    let explanation = source.as_ref().filter(|_| most_rows > 2).map(annotation_json::of_change);
    if source.is_some() && explanation.is_none() {
        left_out.push("The changed source. A `limit` of 3 or more brings it, if there is room.".into());
    }
    let data = json!({
        "change": headline.change,
        "headline": headline.headline,
        "remarks": headline.remarks,
        "gate": {"verdict": compared.verdict, "message": compared.message},
        "metric": compared.metric,
        "sides": compared.sides,
        "caveats": Vec::from_iter(compared.caveats.iter().take(MOST_CAVEATS).map(|caveat| &caveat.message)),
        "note": "`change` and `headline` judge the whole program, and `gate` also each function. Rows are self cost in a mean run, the worst first. With one run a side, `significant` allows only for sampling: a whole run can be 20% faster or slower by chance. A line of `explanation` takes in what it calls, and its `self` the libraries that it calls.",
        "total": {"before": compared.total.before, "after": compared.total.after},
        "rows": rows,
        "explanation": explanation,
        "behaviour": behaviour,
    });
    Ok(Answer { data, left_out, next: "Call annotated_source with the newer file and a row's PATH:LINE." })
}
