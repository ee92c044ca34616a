//! The profile whose costs the editor shows, and the words for them.

use super::Settings;
use crate::cli::load;
use crate::cli::terminal::layout::cell;
use crate::cli::terminal::table::Entry;
use anyhow::Result;
use emberline_shared::analysis::{Filter, GroupBy};
use emberline_shared::profile::SourceFile;
use emberline_shared::query::*;
use emberline_shared::source::supply;
use emberline_shared::text::{clip, printable, units};
use std::path::Path;

const MOST_NEIGHBOURS: usize = 6;
const MOST_NAME_CHARS: usize = 44;
const MOST_CAVEAT_CHARS: usize = 300;

pub struct Recording {
    pub session: Session,
    pub filter: Filter,
    pub scale: Scale,
    pub findings: Vec<Finding>,
    percent_limit: f64,
    /// The file's name, the verdict and its caveats.
    verdict: Vec<String>,
    has_too_few_samples: bool,
}

impl Recording {
    pub fn open(path: &Path, settings: &Settings) -> Result<Self> {
        let mut session = Session::new(load::profile(path)?, None);
        let filter = settings.filters.resolve_for_opening(&session.profile)?.grouped_by(GroupBy::Function);
        let scale = Scale::of(&session.scope(&filter));
        let quality = session.quality(&filter);
        let mut facts = vec![path.file_name().unwrap_or_default().to_string_lossy().into_owned()];
        facts.extend(filter.chosen_side().map(|side| side.as_str().into()));
        facts.push(format!("{} {}", scale.amount(scale.support.total), scale.metric));
        facts.extend(scale.support.samples.map(|samples| units::counted(samples, "sample")));
        facts.push(quality.headline());
        let mut verdict = vec![facts.join(" · ")];
        verdict.extend(quality.messages().map(|message| format!("! {}", clip(message, MOST_CAVEAT_CHARS))));
        Ok(Self {
            findings: FindingsQuery(filter.clone()).answer(&mut session),
            percent_limit: session.percent_limit(settings.percent_limit),
            has_too_few_samples: quality.state == emberline_shared::quality::State::InsufficientSamples,
            session,
            filter,
            scale,
            verdict,
        })
    }

    pub fn is_worth_showing(&self, weight: f64) -> bool {
        weight > 0.0 && weight * 100.0 >= self.percent_limit * self.scale.support.total
    }

    /// `45.0% total · 3.0% self`, with only the one figure where the other adds nothing.
    pub fn shares(&self, own: f64, total: f64) -> String {
        let [own_share, total_share] = [own, total].map(|weight| self.scale.percent(weight));
        let metric =
            if self.scale.metric == "cpu" { String::new() } else { format!(" {}", printable(&self.scale.metric)) };
        let shares = match own {
            _ if own_share == total_share => format!("{own_share} self"),
            0.0 => format!("{total_share} total"),
            _ => format!("{total_share} total · {own_share} self"),
        };
        // Figures that rest on too few samples carry their margin, where nobody has to hover to see it.
        if self.has_too_few_samples || self.scale.support.is_thin(total) {
            return format!("{shares}{metric} ({})", self.scale.margin(total));
        }
        shares + &metric
    }

    pub fn figures(&self, own: f64, total: f64) -> String {
        format!("self {} · total {}", self.scale.figure(own), self.scale.figure(total))
    }

    /// The callers and the callees of a function, as lines of a table.
    pub fn neighbours(&mut self, function: &FunctionFigures) -> Vec<String> {
        let mut question = DrillQuestion::new(Arrangement::Callers(String::new()), 0.0);
        question.most_rows = Some(MOST_NEIGHBOURS);
        let callers = question.callers_of(&mut self.session, &self.filter, &function.instances);
        let callees = question.callees_of(&mut self.session, &self.filter, &function.instances);
        let mut lines = Vec::new();
        for (title, drill) in [("Callers", callers), ("Callees", callees)] {
            if drill.rows.is_empty() {
                continue;
            }
            lines.extend([
                String::new(),
                format!("{title}{}", if drill.overlaps() { " (they overlap, through recursion)" } else { "" }),
            ]);
            let columns = drill.rows.iter().map(|drilled| drilled.row.label.chars().count()).max().unwrap_or(0);
            for drilled in &drill.rows {
                let [share, margin] = [self.scale.percent(drilled.row.total), self.scale.margin(drilled.row.total)];
                let name = cell(&drilled.row.label, columns.min(MOST_NAME_CHARS));
                lines.push(format!("{share:>7} {margin:<5} {name}  {}", Entry::of(drilled).place));
            }
            if drill.rows_left_out() > 0 {
                lines.push(format!("{:>13} and {} more", "", drill.rows_left_out()));
            }
        }
        lines
    }

    /// What stands behind the figures of a file.
    pub fn grounds(&self, file: &SourceFile) -> Vec<String> {
        let mut lines = vec![format!("Source: {} · {}", supply::badge(file), file.path)];
        lines.extend(self.verdict.iter().cloned());
        lines
    }
}
