//! What to look at first.

use super::prose;
use super::top_bar::StatusProps;
use crate::state::{use_page, use_query};
use emberline_shared::quality::State;
use emberline_shared::query::{FindingsQuery, View};
use emberline_shared::text::base_name;
use yew::prelude::*;

#[component]
pub fn Findings(StatusProps { status }: &StatusProps) -> Html {
    let page = use_page();
    let findings = use_query(&page, status.as_ref().map(|_| FindingsQuery(page.counted())));
    let (Some(findings), Some(status)) = (findings, status) else { return html! {} };
    if findings.is_empty() {
        let reason = match (status.quality.state, &status.quality.caveat_message) {
            (State::InsufficientSamples, Some(message)) => format!("Findings need enough samples. {message}"),
            _ => "Nothing stands out. Hover a frame to read its source, or click it for the whole file.".into(),
        };
        return html! { <p class="empty">{prose(&reason)}</p> };
    }
    let items = findings.iter().map(|finding| {
        let linked =
            finding.link.as_deref().map(View::from_fragment).and_then(|linked| Some((linked.selection?, linked)));
        let link = linked.map(|(target, linked)| {
            let line = linked.line;
            let place = finding.file.as_deref().zip(line).map(|(file, line)| format!("{}:{line}", base_name(file)));
            let onclick = page.on(move |view| {
                // A finding about some spans can be seen only in those.
                if linked.filter.samples.span_choice().is_some() {
                    view.filter = linked.filter.clone();
                }
                view.select(target);
                view.line = line;
            });
            html! { <button class="link" {onclick}>{"Show "}{place.unwrap_or("the frame".into())}{" →"}</button> }
        });
        html! {
            <li>
                <h2>{&finding.title}</h2>
                <p>{&finding.message}</p>
                <p class="quiet">{prose(&finding.advice)}</p>
                {link}
            </li>
        }
    });
    html! { <ol class="findings" tabindex="0" aria-label="Findings">{for items}</ol> }
}
