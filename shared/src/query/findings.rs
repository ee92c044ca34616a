//! The findings, each with a link to its frame and line.

use super::{Panel, Query, Session, Target, View};
use crate::analysis::*;
use crate::profile::Line;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FindingsQuery(pub Filter);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: String,
    pub title: String,
    /// The evidence, in words.
    pub message: String,
    pub advice: String,
    pub share_percent: f64,
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The fragment of a viewer URL that shows the line.
    pub link: Option<String>,
}

impl Query for FindingsQuery {
    type Answer = Vec<Finding>;

    fn answer(&self, session: &mut Session) -> Vec<Finding> {
        // The rules need the library frames, and functions, however the user looks at the rest.
        let mut filter = self.0.clone();
        (filter.shape.my_code, filter.shape.group_by) = (false, GroupBy::Function);
        let of_spans = super::spans::findings(session, &self.0);
        let (scope, quality) = (session.scope(&filter), session.quality(&filter));
        let describe = |found: findings::Finding, is_of_calls: bool| {
            let frame = found.stack.map(|stack| scope.frame(stack));
            let line = frame.and_then(|frame| frame.line).map(Line::get);
            let view = |stack| {
                let selection = Some(Target { spot: Spot::at(stack), tree: None });
                let mut filter = self.0.clone();
                if is_of_calls {
                    filter.samples.metric = Some(crate::profile::MetricName::Calls.to_string());
                }
                View { filter, selection, panel: Panel::Source, line, ..View::default() }
            };
            Finding {
                kind: found.kind.into(),
                title: found.title.into(),
                message: found.message,
                advice: found.advice.into(),
                share_percent: 100.0 * if is_of_calls { found.weight } else { scope.support.share(found.weight) },
                function: frame.map(|frame| scope.profile.function_name(frame.function).into()),
                file: frame.and_then(|frame| frame.file).map(|file| scope.profile.files[file].path.clone()),
                line,
                link: found.stack.map(|stack| format!("#{}", view(stack).to_fragment())),
            }
        };
        let of_samples =
            findings::find(&scope, &session.kinds, &quality).into_iter().map(|found| describe(found, false));
        let of_calls = findings::calls::find(&scope.profile).into_iter().map(|found| describe(found, true));
        of_spans.into_iter().chain(of_calls).chain(of_samples).collect()
    }
}
