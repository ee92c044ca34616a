//! Keeps only the samples of one label, such as the waits for a disk.

use super::choice;
use super::top_bar::StatusProps;
use crate::state::{use_page, use_query};
use emberline_shared::query::LabelChoicesQuestion;
use emberline_shared::text::{clip, units};
use yew::prelude::*;

#[component]
pub fn LabelChoice(StatusProps { status }: &StatusProps) -> Html {
    let page = use_page();
    let labels = use_query(&page, status.as_ref().map(|_| LabelChoicesQuestion(page.counted())));
    let Some(labels) = labels.filter(|labels| !labels.is_empty()) else { return html! {} };
    let chosen = labels.iter().position(|(label, _)| page.view.filter.samples.labels.contains(label));
    let texts =
        labels.iter().map(|((key, value), share)| format!("{key}: {} ({})", clip(value, 40), units::percent(*share)));
    let (texts, store) = (["Any label".into()].into_iter().chain(texts).collect(), page.store.clone());
    let choose = Callback::from(move |index: usize| {
        store.edit(&|view| {
            view.filter.samples.require_labels(labels.get(index.wrapping_sub(1)).map(|(label, _)| label.clone()))
        })
    });
    choice("label", "Label", texts, chosen.map_or(0, |index| index + 1), choose)
}
