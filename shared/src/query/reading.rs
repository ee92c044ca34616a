//! A frame as the page shows it: its [`Details`], and what those were released too early to hold.

use super::details::{calls_among, resolve};
use super::{Call, Details, DetailsQuery, Session, Target};
use crate::analysis::{Scope, Spot, TreeKind};
use crate::profile::*;
use serde::{Deserialize, Serialize};

/// `record` keeps the machine code of the functions that have this share of the samples as their own.
const KEPT_CODE_SHARE: &str = "0.5%";

/// Where the filter has taken the target's call path but left its function, the answer is of all call paths.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadingQuestion(pub DetailsQuery);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reading {
    pub details: Details,
    /// What it calls from lines that the profile does not give, heaviest first. Their `line` is zero.
    pub calls_without_line: Vec<Call>,
    /// If not, a line's total would be no more than its own cost, and so must not be shown.
    pub has_call_lines: bool,
    /// Whether the source's line is where most of the cost is, and not merely where the function starts.
    pub has_hot_line: bool,
    /// Why there would be no machine code for it, as a sentence.
    pub why_no_assembly: String,
}

impl std::ops::Deref for Reading {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.details
    }
}

impl ReadingQuestion {
    pub fn answer(&self, session: &mut Session) -> Option<Reading> {
        let mut query = self.0.clone();
        let mut resolved = resolve(session, &query.filter, query.target, query.order);
        if resolved.is_none() && query.target.tree.is_some() {
            query.target = Target { spot: Spot::at(query.target.spot.stack), tree: None };
            resolved = resolve(session, &query.filter, query.target, query.order);
        }
        let resolved = resolved?;
        let details = query.describe(session, &resolved);
        let scope = session.scope(&query.filter);

        let callers = resolved.members.iter().map(|member| member.0);
        let (placed, unplaced): (Vec<_>, Vec<_>) = callers.partition(|&stack| scope.frame(stack).line.is_some());
        let has_text = details.source.as_ref().is_some_and(|source| source.line_count > 0);
        let lists_calls = has_text && !query.target.tree.is_some_and(TreeKind::is_upward);
        let calls_without_line =
            if lists_calls { calls_among(&scope, &unplaced, query.target.tree.is_none()) } else { Vec::new() };
        let makes_calls = |stack: &StackId| scope.callees(Some(*stack)).next().is_some();
        let has_call_lines = match &details.source {
            Some(source) if query.whole && query.target.tree.is_none() => file_has_call_lines(&scope, source.id),
            _ => placed.iter().any(makes_calls) || !unplaced.iter().any(makes_calls),
        };
        Some(Reading {
            calls_without_line,
            has_call_lines,
            has_hot_line: resolved.hot_line(&scope).is_some(),
            why_no_assembly: why_no_assembly(&scope.profile, details.function),
            details,
        })
    }
}

/// Whether any call that is made in a file has a line, or none is made.
fn file_has_call_lines(scope: &Scope, file: FileId) -> bool {
    let mut has_calls = false;
    for stack in scope.total.ids().filter(|&stack| scope.total[stack].weight > scope.own[stack].weight) {
        let frame = scope.frame(stack);
        if frame.file.or(scope.profile.functions[frame.function].file) == Some(file) {
            if frame.line.is_some() {
                return true;
            }
            has_calls = true;
        }
    }
    !has_calls
}

fn why_no_assembly(profile: &Profile, function: FunctionId) -> String {
    let function = &profile.functions[function];
    let module = function.module.map(|module| &profile.modules[module]);
    let has_symbols = module.is_some_and(|module| module.symbols.is_some());
    if function.space == Space::Kernel {
        "The kernel's machine code is never kept.".into()
    } else if profile.meta.sampling.is_none() && !has_symbols {
        "This profile comes from another tool, and holds no machine code.".into()
    } else if function.space == Space::Jit || !has_symbols {
        "Machine code is kept only of executables and libraries. This code was interpreted, or compiled as it ran."
            .into()
    } else if module.is_some_and(|module| module.symbols == Some(SymbolLevel::Unreadable)) {
        "Its executable or library was gone or replaced before it could be read.".into()
    } else if profile.instructions.is_empty() {
        "This bundle holds no machine code. `--sources none`, `redact --source` and `watch` leave it out.".into()
    } else {
        format!("Machine code is kept only of functions that have {KEPT_CODE_SHARE} of all samples as their own.")
    }
}
