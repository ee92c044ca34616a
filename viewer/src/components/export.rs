//! Downloads what is shown, in the format of another tool.

use crate::browser;
use crate::state::use_page;
use emberline_shared::query::{ExportFormat, ExportQuery};
use yew::prelude::*;

#[component]
pub fn Export() -> Html {
    let (page, failure) = (use_page(), use_state(|| None));
    let button = |(format, label, ending): (ExportFormat, &'static str, &'static str)| {
        let (profile, filter, failure) = (page.profile.clone(), page.view.filter.clone(), failure.setter());
        let onclick = move |_| {
            let (profile, query, failure) = (profile.clone(), ExportQuery(filter.clone(), format), failure.clone());
            wasm_bindgen_futures::spawn_local(async move {
                let Some(answer) = profile.engine.ask(query).await else { return };
                let name = profile.name_ending_in(ending);
                failure
                    .set(answer.map(|bytes| browser::download(&name, &gloo::file::Blob::new(&bytes[..]).into())).err());
            });
        };
        html! { <button {onclick}>{label}</button> }
    };
    html! {
        <>
            <p>{"The file has the metric, threads, range and transforms that are chosen now."}</p>
            <div class="controls">{for ExportFormat::ALL.map(button)}</div>
            <p class="doubt">{failure.as_deref()}</p>
        </>
    }
}
