//! What to count, and how to reshape the stacks first.

use crate::profile::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    pub samples: SampleFilter,
    pub shape: ShapeFilter,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SampleFilter {
    /// `None` is the profile's default.
    pub metric: Option<String>,
    /// None listed means all.
    pub threads: Vec<ThreadId>,
    pub range_ns: Option<(u64, u64)>,
    /// Keys and values that a sample must have. The filter's [claims](Filter::claims) and its
    /// [choice of spans](Self::span_choice) are kept here too.
    pub labels: Vec<(String, String)>,
}

impl Filter {
    /// Whether the profile has everything that is named by id.
    pub fn fits(&self, profile: &Profile) -> bool {
        let exists = |transform: &Transform| match transform {
            Transform::FocusSubtree(subtree) => profile.stacks.has(subtree.stack),
            Transform::FocusFunction(FunctionRef::Id(id))
            | Transform::Merge(FunctionRef::Id(id))
            | Transform::Drop(FunctionRef::Id(id)) => profile.functions.has(*id),
            _ => true,
        };
        self.samples.threads.iter().all(|&thread| profile.threads.has(thread))
            && self.shape.transforms.iter().all(exists)
    }

    /// What it says of whose code is whose. These overrule the profile's own claims.
    pub fn claims(&self) -> Vec<Claim> {
        let labels = self.samples.labels.iter();
        labels.filter(|(key, _)| key == CLAIMS_KEY).filter_map(|(_, text)| Claim::parse(text)).collect()
    }

    pub fn add_claims(&mut self, added: &[Claim]) {
        let mut claims = self.claims();
        Claim::append(&mut claims, added);
        self.set_claims(&claims);
    }

    pub fn set_claims(&mut self, claims: &[Claim]) {
        self.samples.labels.retain(|(key, _)| key != CLAIMS_KEY);
        self.samples.labels.extend(claims.iter().map(|claim| (CLAIMS_KEY.into(), claim.to_string())));
    }

    /// A filter with the same claims, which keeps every sample and frame.
    pub fn only_claims(&self) -> Self {
        let mut filter = Self::default();
        filter.set_claims(&self.claims());
        filter
    }

    /// Whether it leaves all samples and frames as they are.
    pub fn keeps_everything(&self) -> bool {
        *self == self.only_claims()
    }

    /// Whether it leaves out no sample of its metric, whatever it does to their frames.
    pub(crate) fn keeps_all_samples(&self) -> bool {
        let drops = |transform: &Transform| {
            matches!(transform, Transform::FocusSubtree(_) | Transform::FocusFunction(_) | Transform::Drop(_))
        };
        self.samples.threads.is_empty()
            && self.samples.range_ns.is_none()
            && self.samples.span_choice().is_none()
            && self.samples.required_labels().next().is_none()
            && !self.shape.transforms.iter().any(drops)
    }

    /// The same filter, with other things for rows.
    pub fn grouped_by(&self, group_by: GroupBy) -> Self {
        let mut filter = self.clone();
        filter.shape.group_by = group_by;
        filter
    }

    /// The same filter for one side of a comparison, or for both.
    pub fn on_side(&self, side: Option<SideName>) -> Self {
        let mut filter = self.clone();
        filter.samples.labels.retain(|(key, _)| key != LabelKey::Side.as_str());
        if let Some(side) = side {
            filter.samples.labels.push((LabelKey::Side.as_str().into(), side.as_str().into()));
        }
        filter
    }

    /// The side of a comparison that it keeps. `None` if it keeps both.
    pub fn chosen_side(&self) -> Option<SideName> {
        let labels = &self.samples.labels;
        let is_chosen = |side: &SideName| {
            labels.iter().any(|(key, value)| key == LabelKey::Side.as_str() && value == side.as_str())
        };
        SideName::BOTH.into_iter().find(is_chosen)
    }

    /// [`Self::on_side`], with 0 for before and 1 for after.
    pub fn for_side(&self, side: Option<usize>) -> Self {
        self.on_side(side.map(|index| SideName::BOTH[index]))
    }

    /// [`Self::chosen_side`], with 0 for before and 1 for after.
    pub fn side(&self) -> Option<usize> {
        self.chosen_side().map(SideName::index)
    }
}

impl SampleFilter {
    /// The keys and values that a sample must have.
    pub fn required_labels(&self) -> impl Iterator<Item = &(String, String)> {
        self.labels.iter().filter(|(key, _)| !is_reserved_key(key))
    }

    /// Asks for these labels in place of the present ones, and leaves the claims and the spans alone.
    pub fn require_labels(&mut self, labels: impl IntoIterator<Item = (String, String)>) {
        self.labels.retain(|(key, _)| is_reserved_key(key));
        self.labels.splice(0..0, labels);
    }

    pub fn span_choice(&self) -> Option<SpanChoice> {
        self.labels.iter().find(|(key, _)| key == SPANS_KEY).and_then(|(_, text)| SpanChoice::parse(text))
    }

    /// Keeps only what happened in these spans. A `query::Session` sees to that.
    pub fn choose_spans(&mut self, choice: Option<&SpanChoice>) {
        self.labels.retain(|(key, _)| key != SPANS_KEY);
        // After the required labels and before the claims, so that equal filters are equal lists.
        let place = self.required_labels().count();
        self.labels.splice(place..place, choice.map(|choice| (SPANS_KEY.into(), choice.to_string())));
    }

    /// The times at the two ends of a chart of the chosen samples.
    pub fn axis_ns(&self, span_ns: u64) -> (u64, u64) {
        let (from, to) = self.range_ns.unwrap_or((0, span_ns));
        (from.min(to).min(span_ns), to.min(span_ns))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShapeFilter {
    /// Applied in order.
    pub transforms: Vec<Transform>,
    /// Charges library time to the user's own line that called it, after the transforms.
    pub my_code: bool,
    pub group_by: GroupBy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum GroupBy {
    #[default]
    Function,
    Line,
    File,
    /// A crate or package where one can be told, else the executable or library.
    Module,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Transform {
    /// Keeps the samples under one call path, and makes its end the root.
    FocusSubtree(Subtree),
    /// Keeps the samples under a function, and makes its outermost call the root.
    FocusFunction(FunctionRef),
    /// Charges a function to its callers.
    Merge(FunctionRef),
    /// Drops the samples under a function.
    Drop(FunctionRef),
    /// Folds each call of a function that is already on the stack into the outer call.
    CollapseRecursion,
    /// Keeps only the frame through which a module was entered.
    CollapseModule(String),
    HideInlined,
    MergeGenerics,
    HidePlumbing,
}

/// A box of the graph. Which samples are under it depends on how the graph was drawn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subtree {
    pub stack: StackId,
    pub group_by: GroupBy,
    pub my_code: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FunctionRef {
    Id(FunctionId),
    /// Every function of that name, whole or shortened.
    Named(String),
}
