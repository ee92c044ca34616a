//! The recorded calls of each function that are worth a look: the slowest, the failing, or those with most queries.

use super::calls::{describe_call, site, summary_of};
use super::{CallSummary, Session};
use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::{clip, units};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

const MOST_CALL_CHARS: usize = 400;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CallOrder {
    #[default]
    Slowest,
    /// Only those that threw or did not end, the slowest first.
    Failing,
    /// Only those that made any.
    MostQueries,
    First,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallListQuestion {
    pub order: CallOrder,
    /// Keeps the calls whose function, arguments or result hold this text, in any case.
    pub search: String,
    /// For each function.
    pub most_calls: usize,
}

#[derive(Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallLists {
    /// Those whose calls took longest together come first.
    pub functions: Vec<CallList>,
    pub failing: usize,
    pub has_queries: bool,
    /// A sentence on what recording cost.
    pub cost: String,
}

#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallList {
    /// Its `slowest` is empty.
    pub summary: CallSummary,
    pub calls: Vec<ListedCall>,
    pub calls_left_out: usize,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListedCall {
    /// Among the profile's calls.
    pub index: usize,
    pub duration: String,
    pub text: String,
    pub site: String,
    pub caller: Option<(StackId, Option<u32>)>,
    pub is_failure: bool,
    /// Whether a [`CallTreeQuestion`](super::CallTreeQuestion) has an answer for it.
    pub has_tree: bool,
    /// `12 queries`. Empty if it made none.
    pub queries: String,
}

fn is_failure(call: &Call) -> bool {
    call.duration_ns.is_none() || call.digest().is_some_and(|digest| digest.has_thrown)
}

fn query_count(call: &Call) -> u64 {
    call.digest().map_or(0, |digest| digest.query_count)
}

impl ListedCall {
    pub fn of(profile: &Profile, index: usize) -> Option<Self> {
        let call = profile.meta.calls.rows.get(index)?;
        let caller = profile.stacks[call.stack].parent;
        Some(Self {
            index,
            duration: call.duration_ns.map_or("unknown".into(), |ns| units::duration(ns as f64)),
            text: clip(&describe_call(profile, call), MOST_CALL_CHARS).into(),
            site: site(profile, call).unwrap_or("an unknown caller".into()),
            caller: caller.map(|caller| (caller, profile.leaf(caller).line.map(Line::get))),
            is_failure: is_failure(call),
            has_tree: call.digest().is_some(),
            queries: match query_count(call) {
                0 => String::new(),
                1 => "1 query".into(),
                count => format!("{} queries", units::count(count)),
            },
        })
    }
}

impl CallListQuestion {
    pub fn new(order: CallOrder, search: &str, most_calls: usize) -> Self {
        Self { order, search: search.into(), most_calls }
    }

    pub fn answer(&self, session: &Session) -> CallLists {
        let profile = &*session.profile;
        let Calls { functions, rows, .. } = &profile.meta.calls;
        let mut by_function = vec![Vec::new(); functions.len()];
        for (index, call) in rows.iter().enumerate() {
            by_function[call.function as usize].push(index);
        }
        let mut all = Vec::from_iter(functions.iter().zip(by_function));
        all.arrange_by_key(|(_, calls)| {
            Reverse(calls.iter().map(|&index| u128::from(rows[index].duration_ns.unwrap_or(0))).sum::<u128>())
        });

        let mut lists = Vec::new();
        for (signature, calls) in all {
            let chosen = self.choose(profile, signature, &calls);
            if !chosen.is_empty() {
                lists.push(CallList {
                    summary: summary_of(
                        profile,
                        signature,
                        &Vec::from_iter(calls.iter().map(|&index| &rows[index])),
                        0,
                    ),
                    calls: chosen
                        .iter()
                        .take(self.most_calls)
                        .filter_map(|&index| ListedCall::of(profile, index))
                        .collect(),
                    calls_left_out: chosen.len().saturating_sub(self.most_calls),
                });
            }
        }
        CallLists {
            functions: lists,
            failing: rows.iter().filter(|call| is_failure(call)).count(),
            has_queries: rows.iter().any(|call| query_count(call) > 0),
            cost: super::calls::cost(profile),
        }
    }

    fn choose(&self, profile: &Profile, signature: &Signature, calls: &[usize]) -> Vec<usize> {
        let rows = &profile.meta.calls.rows;
        let search = self.search.to_lowercase();
        let is_named = signature.name.to_lowercase().contains(&search);
        let mut chosen = Vec::from_iter(
            calls
                .iter()
                .copied()
                .filter(|&index| is_named || describe_call(profile, &rows[index]).to_lowercase().contains(&search)),
        );
        match self.order {
            CallOrder::Failing => chosen.retain(|&index| is_failure(&rows[index])),
            CallOrder::MostQueries => chosen.retain(|&index| query_count(&rows[index]) > 0),
            CallOrder::Slowest | CallOrder::First => {}
        }
        if self.order != CallOrder::First {
            let queries_of =
                |index: usize| if self.order == CallOrder::MostQueries { query_count(&rows[index]) } else { 0 };
            chosen.arrange_by_key(|&index| Reverse((queries_of(index), rows[index].duration_ns)));
        }
        chosen
    }
}
