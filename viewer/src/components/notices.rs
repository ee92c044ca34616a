//! What stands above everything: a failure, what came of supplying source, and work in progress.

use super::prose;
use crate::state::OpenProfile;
use crate::state::address;
use crate::state::desk::{Arrival, Change, Clerk, Desk, Failure};
use crate::state::loading::Origin;
use emberline_shared::query::{ExportFormat, ExportQuery, View};
use std::rc::Rc;
use yew::prelude::*;

pub fn all(desk: &Desk, clerk: &Clerk) -> Html {
    let loading = desk.loading.as_ref().map(|loading| {
        html! {
            <div class="loading" role="status">
                <p>{format!("Opening {}…", loading.name)}</p>
                <progress aria-label="Opening" max="1" value={loading.share.map(|share| share.to_string())} />
            </div>
        }
    });
    let job = desk.job.as_ref().map(|job| {
        html! {
            <div class="loading" role="status">
                <p>{&job.doing}</p>
                <progress aria-label="Adding source" />
                <button onclick={send(clerk, || Change::JobEnded(None))}>{"Cancel"}</button>
            </div>
        }
    });
    html! {
        <>
            {desk.failure.as_ref().map(|found| failure(desk, clerk, found)).unwrap_or_default()}
            {desk.remark.as_ref().map(|message| remark(desk, clerk, message)).unwrap_or_default()}
            {loading.or(job).unwrap_or_default()}
        </>
    }
}

fn send(clerk: &Clerk, change: fn() -> Change) -> Callback<MouseEvent> {
    let desk = clerk.desk.clone();
    Callback::from(move |_| desk.dispatch(change()))
}

fn dismissal(clerk: &Clerk) -> Html {
    html! { <button aria-label="Dismiss" onclick={send(clerk, || Change::Dismissed)}>{"×"}</button> }
}

fn failure(desk: &Desk, clerk: &Clerk, failure: &Failure) -> Html {
    let restart = desk.open.as_ref().filter(|_| failure.can_restart).map(|open| {
        let clerk = clerk.clone();
        let profile = open.profile.clone();
        let onclick = move |_| {
            clerk.open(Origin::File { name: profile.name.clone(), file: profile.file.clone() }, Arrival::Another, None)
        };
        html! { <button {onclick}>{"Reopen the profile"}</button> }
    });
    html! { <div class="failure" role="alert"><p>{prose(&failure.message)}</p>{restart}{dismissal(clerk)}</div> }
}

fn remark(desk: &Desk, clerk: &Clerk, message: &str) -> Html {
    let save = desk.open.as_ref().filter(|_| desk.is_revised && desk.loading.is_none()).map(|open| {
        let profile = open.profile.clone();
        let text =
            if profile.overview.meta.sides.is_some() { "Save the comparison" } else { "Save the completed bundle" };
        let onclick = move |_| crate::browser::save_once("ember", save_bundle(profile.clone()));
        html! { <button class="primary" {onclick}>{text}</button> }
    });
    html! { <div class="failure supplied" role="status"><p>{prose(message)}</p>{save}{dismissal(clerk)}</div> }
}

/// Downloads the open bundle, with what the view in the address says of whose code is whose.
async fn save_bundle(profile: Rc<OpenProfile>) {
    let name = profile.name_ending_in("ember");
    let view = View::from_fragment(&address::fragment());
    if view.filter.claims().is_empty() {
        crate::browser::download(&name, &profile.file);
    } else if let Some(Ok(bytes)) =
        profile.engine.ask(ExportQuery(view.filter.only_claims(), ExportFormat::Bundle)).await
    {
        crate::browser::download(&name, &gloo::file::Blob::new(&bytes[..]).into());
    }
}
