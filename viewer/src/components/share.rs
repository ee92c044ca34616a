//! Saves the viewer, the profile and the view as one page, after showing what that discloses.

use super::{dialogs, disclosure};
use crate::state::{Page, name_ending_in, use_page, use_query};
use crate::{assets, browser};
use emberline_shared::export::PageHeading;
use emberline_shared::formats::html::VIEWER_FILES;
use emberline_shared::query::{Disclosed, DisclosureQuery, Redaction, ShareQuery, View};
use emberline_shared::text::units;
use yew::prelude::*;

type Part = (&'static str, fn(&mut Redaction) -> &mut bool);

const PARTS: [Part; 4] = [
    ("Source", |parts| &mut parts.source),
    ("Full paths", |parts| &mut parts.paths),
    ("Arguments", |parts| &mut parts.arguments),
    ("Host name", |parts| &mut parts.host),
];
/// A longer list starts folded.
const MOST_UNFOLDED: usize = 3;

#[component]
pub fn Share() -> Html {
    let page = use_page();
    // It is `None` until the dialog is first opened, so that nothing is listed before then.
    let left_out = use_state(|| None::<Redaction>);
    let said = use_state(String::new);
    let chosen = left_out.unwrap_or_default();
    let choose = left_out.setter();
    let say = said.setter();
    page.channels.share.listen(Callback::from(move |()| {
        choose.set(Some(chosen));
        say.set(String::new());
        dialogs::show("#share");
    }));
    let sections = use_query(&page, left_out.map(DisclosureQuery));
    let heading = heading(&page, chosen).disclosed();
    let switch = |(label, part): Part| {
        let choose = left_out.setter();
        let mut toggled = chosen;
        *part(&mut toggled) ^= true;
        html! { <label><input type="checkbox" checked={*part(&mut toggled)} onchange={move |_| choose.set(Some(toggled))} />{label}</label> }
    };
    let section = |section: &Disclosed| {
        let is_long = section.items.len() > MOST_UNFOLDED;
        html! {
            <details key={section.title.clone()} open={!is_long}>
                <summary>{&section.title}{" "}<small>{is_long.then(|| units::count(section.items.len() as u64))}</small></summary>
                {disclosure::items(section)}
            </details>
        }
    };
    let say = said.setter();
    let onclick = move |_| {
        let page = page.clone();
        let say = say.clone();
        browser::save_once("html", async move {
            say.set("Packing…".into());
            say.set(
                save(&page, chosen)
                    .await
                    .unwrap_or("A part of this page could not be loaded. Check the connection.".into()),
            );
        });
    };
    html! {
        <>
            <p>{"One HTML file with this viewer and all of the profile. It opens at the view that you have now, with no server or network."}</p>
            <div class="controls parts" role="group" aria-label="Include"><b>{"Include"}</b>{for PARTS.map(switch)}</div>
            <h3>{"Whoever gets it can read"}</h3>
            <div class="disclosure disclosed" tabindex="0">
                {section(&heading)}
                {for sections.iter().flat_map(|all| all.iter()).filter(|found| !found.items.is_empty()).map(section)}
            </div>
            <div class="controls">
                <button class="primary" disabled={sections.is_none()} {onclick}>{"Save the file"}</button>
                <span class="quiet" aria-live="polite">{&*said}</span>
            </div>
        </>
    }
}

/// The title and the view of the page that would be saved.
fn heading(page: &Page, left_out: Redaction) -> PageHeading {
    PageHeading::new(&page.profile.name, View::clone(&page.view)).redacted(left_out, &page.profile.overview.meta)
}

/// Says what came of it.
async fn save(page: &Page, left_out: Redaction) -> Option<String> {
    let mut viewer = Vec::new();
    for file in VIEWER_FILES.map(assets::read) {
        viewer.push(js_sys::Uint8Array::new(&file.await?.into()).to_vec());
    }
    let query = ShareQuery { name: page.profile.name.clone(), fragment: page.store.fragment(), left_out, viewer };
    // The file's own name must not give away what was left out of its title.
    let name = name_ending_in(heading(page, left_out).name(), "html");
    Some(match page.profile.engine.ask(query).await? {
        Ok(bytes) => {
            browser::download(&name, &gloo::file::Blob::new(&bytes[..]).into());
            format!("Saved {name} ({}).", units::bytes(bytes.len() as f64))
        }
        Err(reason) => format!("It cannot be saved: {reason}."),
    })
}
