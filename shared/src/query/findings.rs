//! The findings, each with a link to its frame and line.

use super::{Panel, Query, Session, Target, View};
use crate::analysis::*;
use crate::profile::{Line, MetricName};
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
        let mut all = self.of_spans(session);
        all.extend(self.of_growth(session));
        let filter = self.plain_filter();
        let scope = session.scope(&filter);
        let quality = session.quality(&filter);
        for found in findings::calls::repeated_queries(&scope.profile) {
            all.push(describe(&scope, self.under(MetricName::Steps), found.weight, found));
        }
        for found in findings::calls::find(&scope.profile) {
            all.push(describe(&scope, self.under(MetricName::Calls), found.weight, found));
        }
        for found in findings::find(&scope, &session.kinds, &quality) {
            all.push(describe(&scope, self.0.clone(), scope.support.share(found.weight), found));
        }
        all
    }
}

impl FindingsQuery {
    /// The rules need the library frames, and functions, however the user looks at the rest.
    fn plain_filter(&self) -> Filter {
        let mut filter = self.0.clone();
        (filter.shape.my_code, filter.shape.group_by) = (false, GroupBy::Function);
        filter
    }

    fn under(&self, metric: MetricName) -> Filter {
        let mut filter = self.0.clone();
        filter.samples.metric = Some(metric.to_string());
        filter
    }

    /// What sets the slowest spans apart.
    pub fn of_spans(&self, session: &mut Session) -> Vec<Finding> {
        super::spans::findings(session, &self.0)
    }

    /// The lines whose live bytes grow steadily. They are among the findings of every metric.
    pub fn of_growth(&self, session: &mut Session) -> Vec<Finding> {
        if !session.profile.has_metric(MetricName::LiveAtExit) {
            return Vec::new();
        }
        let shown = Self(self.under(MetricName::LiveAtExit));
        let scope = session.scope(&shown.plain_filter());
        let all = findings::growth::find(&scope, &session.kinds, &shown.0.samples).into_iter();
        all.map(|found| describe(&scope, shown.0.clone(), scope.support.share(found.weight), found)).collect()
    }
}

/// `filter` is that of its link.
fn describe(scope: &Scope, filter: Filter, share: f64, found: findings::Finding) -> Finding {
    let frame = found.stack.map(|stack| scope.frame(stack));
    let line = frame.and_then(|frame| frame.line).map(Line::get);
    let view = |stack| {
        let selection = Some(Target { spot: Spot::at(stack), tree: None });
        View { filter, selection, panel: Panel::Source, line, ..View::default() }
    };
    Finding {
        kind: found.kind.into(),
        title: found.title.into(),
        message: found.message,
        advice: found.advice.into(),
        share_percent: 100.0 * share,
        function: frame.map(|frame| scope.profile.function_name(frame.function).into()),
        file: frame.and_then(|frame| frame.file).map(|file| scope.profile.files[file].path.clone()),
        line,
        link: found.stack.map(|stack| format!("#{}", view(stack).to_fragment())),
    }
}
