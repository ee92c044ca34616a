//! Downloads what is shown, in the format of another tool.

use crate::browser;
use crate::state::{Page, use_page};
use emberline_shared::export::filters_by_side;
use emberline_shared::query::{ExportFormat, ExportQuery};
use yew::prelude::*;

#[derive(PartialEq, Properties)]
pub struct Props {
    /// Whether the filters leave no sample.
    pub is_empty: bool,
}

#[component]
pub fn Export(props: &Props) -> Html {
    let page = use_page();
    let failure = use_state(|| None);
    let button = |(format, label, ending): (ExportFormat, &'static str, &'static str)| {
        let page = page.clone();
        let failure = failure.setter();
        let onclick = move |_| {
            let page = page.clone();
            let failure = failure.clone();
            browser::save_once(ending, async move { failure.set(save(&page, format, ending).await.err()) });
        };
        html! { <button {onclick}>{label}</button> }
    };
    let sides = match page.view.filter.chosen_side() {
        _ if !page.is_comparison() => String::new(),
        Some(side) => format!(" It holds the mean run {side}, and nothing of the other side."),
        None => " A bundle holds the comparison. Any other format is saved as two files, one for each side.".into(),
    };
    html! {
        <>
            <p>{"The file has the metric, threads, range and transforms that are chosen now."}{sides}</p>
            <div class="controls">{for ExportFormat::ALL.map(button)}</div>
            <p class="doubt">
                {props.is_empty.then_some("These leave no samples, so the file would be empty. ")}
                {failure.as_deref()}
            </p>
        </>
    }
}

async fn save(page: &Page, format: ExportFormat, ending: &str) -> Result<(), String> {
    let profile = &page.profile;
    let filters = match format {
        ExportFormat::Bundle => vec![page.view.filter.clone()],
        _ => filters_by_side(&profile.overview.meta, &page.view.filter),
    };
    for filter in filters {
        let name = match filter.chosen_side() {
            Some(side) => profile.name_of_side(side, ending),
            None => profile.name_ending_in(ending),
        };
        // If the worker has failed, the page says so.
        let Some(answer) = profile.engine.ask(ExportQuery(filter, format)).await else { break };
        browser::download(&name, &gloo::file::Blob::new(&answer?[..]).into());
    }
    Ok(())
}
