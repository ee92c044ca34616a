//! What stands around a source listing: which file it is, how far it is trusted, and the cures when it is not.

use crate::browser;
use crate::state::Page;
use crate::state::supply::Supply;
use emberline_shared::profile::{FileState, Role, SymbolLevel, Trust};
use emberline_shared::query::{Details, Source};
use emberline_shared::source::{links, supply};
use emberline_shared::text::base_name;
use yew::prelude::*;

/// The file's name and how far it can be trusted. Links and buttons only where the pointer can reach them.
pub fn file_heading(page: &Page, source: &Source, line: Option<u32>, reachable: bool) -> Html {
    let (file, name) = (&source.file, base_name(&source.file.path));
    let folder = file.path.strip_suffix(name).unwrap_or_default();
    let editor = *page.preferences.editor;
    let edit = editor.link(&file.path, line.unwrap_or(1)).filter(|_| reachable && file.trust != Trust::Missing);
    let permalink = links::permalink(file, line.unwrap_or(1)).filter(|_| reachable);
    let state = file.upstream.as_ref().map(|upstream| upstream.state);
    let insist = page.preferences.trust_stale.clone();
    let sign = ["✓", "≈", "!", "?"][file.trust as usize];
    html! {
        <>
            <div class="file-heading">
                <span class="path" title={file.path.clone()}>
                    <span class="folder"><bdi>{folder}</bdi></span>
                    <strong>{name}{line.map(|line| format!(":{line}"))}</strong>
                </span>
                <span class={classes!("trust", file.trust.word())} title={file.evidence.clone()}>
                    <span aria-hidden="true">{sign}{" "}</span>{file.trust.word()}
                </span>
                if let Some(link) = edit {
                    <a href={link} title={format!("Open this line in {} (e)", editor.name())}>{"Edit"}</a>
                }
                if let Some(link) = permalink {
                    <a class="permalink" href={link.clone()} title={link} target="_blank" rel="noopener noreferrer">{"Permalink ↗"}</a>
                }
            </div>
            if source.costs.is_empty() && source.line.is_some() && source.line_count > 0 {
                <p class="evidence">{"Only the function's first line is known here, so its lines have no figures."}</p>
            }
            if file.trust == Trust::Stale {
                <p class="doubt stale-note">
                    {&file.evidence}
                    {if *insist { " The figures may stand on the wrong lines. " } else { " Its lines may have moved, so they get no figures. " }}
                    if reachable {
                        <button class="link" onclick={let insist = insist.clone(); move |_| insist.set(!*insist)}>
                            {if *insist { "Hide them" } else { "Show them anyway" }}
                        </button>
                    }
                </p>
                {reachable.then(|| cures(page, source))}
            } else if reachable && file.trust != Trust::Missing {
                <p class="evidence">
                    {&file.evidence}
                    {(state == Some(FileState::Modified)).then_some(" It was modified since its commit, so its link may differ.")}
                    {(state == Some(FileState::Untracked)).then_some(" It is not in the repository, so it has no link.")}
                </p>
            }
        </>
    }
}

pub fn no_source(page: &Page, details: &Details, reachable: bool) -> Html {
    let level = details.module.as_ref().and_then(|module| module.symbols);
    let module = details.module.as_ref().map_or("", |module| base_name(&module.path));
    let reason = match (&details.source, details.role, level) {
        (Some(source), ..) if source.file.evidence.is_empty() => {
            "The profile names this file, but does not hold its text.".into()
        }
        (Some(source), ..) => source.file.evidence.clone(),
        (_, Role::Cut, _) => {
            "The outer frames of these stacks are unknown. The verdict at the top says how to get them.".into()
        }
        (_, _, Some(SymbolLevel::Unreadable)) => {
            format!("{module} was gone or replaced before it could be read. `emberline enrich` can add its symbols.")
        }
        (_, _, Some(_)) => format!(
            "{module} has no line information here. Build it with -g, or add its debug info with `emberline enrich`."
        ),
        _ => "The profile gives no file for this frame.".into(),
    };
    let missing = details.source.as_ref().filter(|source| supply::is_wanted(&source.file));
    html! {
        <>
            <p class="no-source">{reason}{missing.filter(|_| !reachable).map(|_| " Click the frame to add it.")}</p>
            {missing.filter(|_| reachable).map(|source| cures(page, source))}
        </>
    }
}

fn cures(page: &Page, source: &Source) -> Html {
    let choose = |selector: &'static str| move |_| drop(browser::element(selector).inspect(|input| input.click()));
    let fetch = links::raw_url(&source.file).and_then(|url| {
        let (host, id) = (links::host_of(&url)?.to_string(), source.id);
        let title = url.clone();
        Some(html! { <button {title} onclick={page.supply.reform(move |_| Supply::Fetch(id, url.clone()))}>{format!("Fetch from {host}")}</button> })
    });
    html! {
        <div class="controls cures">
            <span class="quiet">{"Drop a folder or an archive of the source on this page, or"}</span>
            <button onclick={choose("#source-folder")}>{"Choose a folder"}</button>
            <button onclick={choose("#source-archive")}>{"Choose an archive"}</button>
            {fetch}
            {choosers(page)}
        </div>
    }
}

/// The two file inputs behind those buttons.
fn choosers(page: &Page) -> Html {
    let onchange = page.supply.reform(|event: Event| {
        let input: web_sys::HtmlInputElement = event.target_unchecked_into();
        let files = input.files().map(|files| (0..files.length()).filter_map(|index| files.get(index)).collect());
        input.set_value("");
        Supply::Chosen(files.unwrap_or_default())
    });
    html! {
        <div hidden=true>
            <input id="source-folder" type="file" webkitdirectory=true aria-label="Source folder" onchange={&onchange} />
            <input id="source-archive" type="file" multiple=true aria-label="Source archive" {onchange} />
        </div>
    }
}
