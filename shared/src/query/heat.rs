//! The sub-second heat map.

use super::{Query, Session};
use crate::analysis::*;
use crate::profile::Table;
use serde::{Deserialize, Serialize};
use std::ops::Range;

pub const HEAT_ROWS: usize = 50;
const MOST_HEAT_COLUMNS: u64 = 600;

/// Folds time into columns of one period, so that work that repeats lines up. Ignores the range.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HeatQuery {
    pub filter: Filter,
    pub search: String,
    pub period_ns: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Heat {
    pub unit: String,
    pub period_ns: u64,
    /// A long recording lays this many periods over each other in a column.
    pub periods_a_column: u64,
    /// Column by column, [`HEAT_ROWS`] each.
    pub cells: Vec<f64>,
}

impl Heat {
    /// From a cell's start in its column's first period to its end in the last.
    pub fn range_of(&self, cell: usize) -> (u64, u64) {
        let (column, row) = ((cell / HEAT_ROWS) as u64, (cell % HEAT_ROWS) as u64);
        let (start, step) = (column * self.periods_a_column * self.period_ns, self.period_ns / HEAT_ROWS as u64);
        (start + row * step, start + (self.periods_a_column - 1) * self.period_ns + (row + 1) * step)
    }

    /// Shares a weight out over the cells, by how much of a stretch of time each holds.
    fn add(&mut self, time_ns: Range<u64>, weight: f64) {
        let cell_ns = self.period_ns / HEAT_ROWS as u64;
        let column_ns = self.period_ns.saturating_mul(self.periods_a_column);
        let columns = (self.cells.len() / HEAT_ROWS) as u64;
        let row_at = |time: u64| time % self.period_ns / cell_ns;
        // How much of the time from zero on lies in a row.
        let held = |row: u64, time: u64| {
            time / self.period_ns * cell_ns + (time % self.period_ns).saturating_sub(row * cell_ns).min(cell_ns)
        };
        let weight_a_ns = weight / (time_ns.end - time_ns.start) as f64;
        for column in time_ns.start / column_ns..time_ns.end.div_ceil(column_ns).min(columns) {
            let start = time_ns.start.max(column * column_ns);
            let end = time_ns.end.min((column + 1).saturating_mul(column_ns));
            let is_in_one_period = start / self.period_ns == (end - 1) / self.period_ns;
            let rows = if is_in_one_period { row_at(start)..row_at(end - 1) + 1 } else { 0..HEAT_ROWS as u64 };
            for row in rows {
                let inside_ns = held(row, end) - held(row, start);
                self.cells[column as usize * HEAT_ROWS + row as usize] += weight_a_ns * inside_ns as f64;
            }
        }
    }
}

impl Query for HeatQuery {
    type Answer = Heat;

    fn answer(&self, session: &mut Session) -> Heat {
        let (timeline, scope) = (session.timeline(&self.filter), session.scope(&self.filter));
        let (search, shape) = (session.search(&self.filter, &self.search), &scope.shape);
        let mut matching = Table::filled(self.search.is_empty(), scope.total.len());
        for stack in matching.ids().filter(|&stack| shape.paths.stands(stack)) {
            matching[stack] |= search.matches[shape.group_of(stack)]
                || shape.paths.parent[stack].is_some_and(|parent| matching[parent]);
        }
        let period_ns = (self.period_ns / HEAT_ROWS as u64).max(1) * HEAT_ROWS as u64;
        let periods = timeline.span_ns.div_ceil(period_ns);
        let periods_a_column = periods.div_ceil(MOST_HEAT_COLUMNS).max(1);
        let cells = vec![0.0; periods.div_ceil(periods_a_column) as usize * HEAT_ROWS];
        let mut heat = Heat { unit: scope.unit.clone(), period_ns, periods_a_column, cells };
        for moment in scope
            .chosen_threads
            .ids()
            .filter(|&thread| scope.chosen_threads[thread])
            .flat_map(|thread| timeline.all(thread))
        {
            let counts = match shape.paths.landing[moment.stack] {
                Landing::On(stack) => matching[stack],
                Landing::Root => self.search.is_empty(),
                Landing::Dropped => false,
            };
            if counts {
                let end_ns = moment.time_ns.saturating_add(timeline.time_of(&moment)).min(timeline.span_ns);
                heat.add(moment.time_ns..end_ns.max(moment.time_ns + 1), moment.weight);
            }
        }
        heat
    }
}
