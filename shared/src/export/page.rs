//! A profile as one page that can be passed on.

use crate::analysis::{FunctionRef, Transform};
use crate::bundle::{self, UnknownParts};
use crate::edit::{Disclosed, Redaction, Redactor, TextKind};
use crate::formats::html::{self, Page};
use crate::profile::{FunctionId, Meta, ModuleId, Profile, SideName, SpanChoice};
use crate::view::{Extras, View};
use std::io::{self, Write};

/// What a shared page holds besides its viewer and its profile: its title, and the view that it opens at. Both can
/// repeat what a redaction takes out of the profile.
pub struct PageHeading {
    name: String,
    view: View,
    extras: Extras,
}

impl PageHeading {
    /// `name` is that of the profile's file, or files.
    pub fn new(name: &str, view: View) -> Self {
        Self { name: name.into(), view, extras: Extras::default() }
    }

    pub(crate) fn of_fragment(name: &str, fragment: &str) -> Self {
        Self { name: name.into(), view: View::from_fragment(fragment), extras: Extras::from_fragment(fragment) }
    }

    /// `None` if the bytes are not those of a shared page.
    pub fn of_page(bytes: &[u8]) -> Option<Self> {
        let name = html::heading_attribute(bytes, "content")?;
        Some(Self::of_fragment(&name, &html::heading_attribute(bytes, "data-view")?))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `meta` is that of the profile before its own redaction.
    pub fn redacted(self, left_out: Redaction, meta: &Meta) -> Self {
        let redactor = Redactor::new(left_out, meta);
        let name = match (left_out.arguments, &meta.sides) {
            (true, Some(_)) => "comparison".into(),
            (true, None) => "profile".into(),
            (false, _) => redactor.redacted(TextKind::SideName(SideName::Before), &self.name).unwrap_or_default(),
        };
        let mut view = self.view;
        redact_view(&mut view, &redactor);
        Self { name, view, extras: self.extras }
    }

    /// All of it that is text, in the form in which a profile's content is listed.
    pub fn disclosed(&self) -> Disclosed {
        let mut items = vec![format!("Title: {}", self.name)];
        if !self.view.search.is_empty() {
            items.push(format!("Search: {}", self.view.search));
        }
        let samples = &self.view.filter.samples;
        items.extend(samples.metric.iter().map(|metric| format!("Metric: {metric}")));
        items.extend(samples.required_labels().map(|(key, value)| format!("Label: {key}={value}")));
        items.extend(samples.span_choice().map(|choice| format!("Spans: {}", choice.name)));
        items.extend(self.view.filter.claims().iter().map(|claim| format!("My code: {claim}")));
        for transform in &mut self.view.filter.shape.transforms.clone() {
            items.extend(name_in(transform).map(|(_, name)| format!("Filter: {name}")));
        }
        Disclosed { title: "The page's title and view".into(), removed_by: None, items }
    }
}

/// Names in the view are changed as they are in the profile, so that they still match. Ids need no change.
fn redact_view(view: &mut View, redactor: &Redactor) {
    if !redactor.keeps_pattern(&view.search) {
        view.search.clear();
    }
    // A redacted profile holds the effect of the view's claims.
    let mut claims = view.filter.claims();
    if !claims.iter().all(|claim| redactor.keeps_pattern(claim.pattern())) {
        claims.clear();
    }
    view.filter.set_claims(&[]);
    let samples = &mut view.filter.samples;
    let spans = samples.span_choice().and_then(|choice| {
        let name = redactor.redacted(TextKind::FunctionName(FunctionId::from(0)), &choice.name)?;
        Some(SpanChoice { name, ..choice })
    });
    samples.choose_spans(None);
    samples.metric = samples.metric.as_ref().and_then(|metric| redactor.redacted(TextKind::Measure, metric));
    for (key, value) in std::mem::take(&mut samples.labels) {
        let new_key = redactor.redacted(TextKind::LabelKey, &key);
        samples.labels.extend(new_key.zip(redactor.redacted(TextKind::SampleLabel { key: &key }, &value)));
    }
    samples.choose_spans(spans.as_ref());
    view.filter.set_claims(&claims);
    for transform in &mut view.filter.shape.transforms {
        if let Some((kind, name)) = name_in(transform) {
            *name = redactor.redacted(kind, name).unwrap_or_default();
        }
    }
}

/// The name by which a transform refers to code, if it does so by name. A redaction does not look at the ids of kinds.
fn name_in(transform: &mut Transform) -> Option<(TextKind<'static>, &mut String)> {
    match transform {
        Transform::FocusFunction(function) | Transform::Merge(function) | Transform::Drop(function) => match function {
            FunctionRef::Named(name) => Some((TextKind::FunctionName(FunctionId::from(0)), name)),
            FunctionRef::Id(_) => None,
        },
        Transform::CollapseModule(name) => Some((TextKind::ModulePath(ModuleId::from(0)), name)),
        Transform::FocusSubtree(_)
        | Transform::CollapseRecursion
        | Transform::HideInlined
        | Transform::MergeGenerics
        | Transform::HidePlumbing => None,
    }
}

/// `viewer` is as [`Page::viewer`].
pub(crate) fn write_page(
    profile: &Profile,
    unknown_parts: Option<&UnknownParts>,
    heading: PageHeading,
    left_out: Redaction,
    viewer: &[Vec<u8>],
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    if left_out == Redaction::default() {
        bundle::write_copy(profile, unknown_parts, &mut bytes)?;
    } else {
        let mut redacted = profile.clone();
        redacted.meta.caveats.extend(unknown_parts.map(UnknownParts::caveat));
        redacted.meta.add_claims(&heading.view.filter.claims());
        left_out.apply(&mut redacted);
        bundle::write(&redacted, &mut bytes)?;
    }
    let PageHeading { name, view, extras } = heading.redacted(left_out, &profile.meta);
    Page { name: &name, fragment: &extras.to_fragment(&view), bundle: &bytes, viewer }.write(out)
}
