//! The machine code of a frame, with the cost of each instruction and the source line above it.

use super::details::resolve;
use super::{Query, Scale, Session, Target};
use crate::analysis::*;
use crate::profile::*;
use crate::sorting::Arrange;
use crate::source::Span;
use crate::text::{base_name, clip, names};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

/// An inlined function has a copy in each caller; only the costliest are listed.
const MOST_SYMBOLS: usize = 4;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AssemblyQuery {
    pub filter: Filter,
    pub target: Target,
    pub order: Order,
    pub rows: Range<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Assembly {
    pub target: Target,
    pub scale: Scale,
    pub count: u32,
    pub first: u32,
    pub rows: Vec<AssemblyRow>,
    /// The costliest row, and its weight.
    pub hottest: Option<(u32, f64)>,
    /// The part of the frame's cost that is in code not listed.
    pub unlisted: f64,
}

#[derive(Serialize, Deserialize)]
pub enum AssemblyRow {
    Symbol(String),
    /// The text is left out unless it can be trusted.
    Source {
        file: FileId,
        name: String,
        line: u32,
        spans: Vec<Span>,
    },
    /// `foreign` code belongs to the function into which the frame was inlined.
    Instruction {
        address: u64,
        text: String,
        weight: f64,
        foreign: bool,
    },
}

impl Query for AssemblyQuery {
    type Answer = Option<Assembly>;

    fn answer(&self, session: &mut Session) -> Option<Assembly> {
        let (resolved, scope) = (resolve(session, &self.filter, self.target, self.order)?, session.scope(&self.filter));
        let (profile, instructions) = (&scope.profile, &scope.profile.instructions);
        let instruction_of = |stack| {
            let frame = scope.frame(stack);
            let (module, address) = (profile.functions[frame.function].module?, frame.address?);
            let index = instructions
                .partition_point(|found| (found.module, found.address) <= (module, address))
                .checked_sub(1)?;
            (instructions[index].module == module
                && address - instructions[index].address < instructions[index].size.into())
            .then_some(index)
        };
        let mut weights = BTreeMap::<usize, f64>::new();
        if self.target.tree.is_some() {
            let listed =
                resolved.members.iter().filter_map(|&(stack, _, total)| Some((instruction_of(stack)?, total.weight)));
            listed.for_each(|(index, weight)| *weights.entry(index).or_default() += weight);
        } else {
            let tallies =
                scope.tally(|stack| (scope.shape.group_of(stack) == resolved.group).then(|| instruction_of(stack))?);
            weights.extend(tallies.into_iter().map(|(index, tally)| (index, tally.total.weight)));
        }
        let symbol_of = |instruction: &Instruction| (instruction.module, instruction.symbol_address);
        let mut symbols = BTreeMap::<_, f64>::new();
        weights
            .iter()
            .for_each(|(&index, weight)| *symbols.entry(symbol_of(&instructions[index])).or_default() += weight);
        let mut symbols = Vec::from_iter(symbols);
        symbols.arrange_by(|a, b| b.1.total_cmp(&a.1));
        symbols.truncate(MOST_SYMBOLS);

        let functions: foldhash::HashSet<_> =
            resolved.members.iter().map(|&(stack, ..)| scope.frame(stack).function).collect();
        let (mut rows, mut hottest) = (Vec::new(), None);
        for &(symbol, _) in &symbols {
            let mut last_place = None;
            for (position, (index, instruction)) in
                instructions.iter().enumerate().filter(|(_, found)| symbol_of(found) == symbol).enumerate()
            {
                let frames = || profile.ancestry(instruction.site).map(|site| profile.leaf(site));
                if let (0, Some(outermost)) = (position, frames().last()) {
                    rows.push(AssemblyRow::Symbol(
                        clip(&names::short(profile.function_name(outermost.function)), 200).into(),
                    ));
                }
                let own = frames().find(|frame| functions.contains(&frame.function));
                let place = own.or(frames().last()).and_then(lines::place);
                if let Some((file, line)) = place.filter(|_| std::mem::replace(&mut last_place, place) != place) {
                    rows.push(AssemblyRow::Source {
                        file,
                        name: base_name(&profile.files[file].path).into(),
                        line,
                        spans: Vec::new(),
                    });
                }
                let weight = weights.get(&index).copied().unwrap_or(0.0);
                if weight > hottest.map_or(0.0, |(_, weight)| weight) {
                    hottest = Some((rows.len() as u32, weight));
                }
                let text = clip(profile.strings.get(instruction.text), 200).into();
                rows.push(AssemblyRow::Instruction {
                    address: instruction.address,
                    text,
                    weight,
                    foreign: own.is_none(),
                });
            }
        }
        let count = rows.len() as u32;
        let mut rows: Vec<_> = rows.into_iter().skip(self.rows.start as usize).take(self.rows.len()).collect();
        for row in &mut rows {
            if let AssemblyRow::Source { file, line, spans, .. } = row
                && session.file_for(*file, Some(scope.frame(resolved.stack).function)).trust != Trust::Stale
                && let Some(text) = session.text(*file).as_ref()
            {
                *spans = text.spans(*line);
            }
        }
        let unlisted = (resolved.total.weight - symbols.iter().map(|(_, weight)| weight).sum::<f64>()).max(0.0);
        Some(Assembly {
            target: self.target,
            scale: Scale::of(&scope),
            count,
            first: self.rows.start,
            rows,
            hottest,
            unlisted,
        })
    }
}
