//! What stands around a source listing: which file it is, how far it is trusted, and the cures when it is not.

use super::prose;
use crate::browser;
use crate::state::Page;
use crate::state::supply::Supply;
use emberline_shared::profile::{FileId, FileState, Role, SymbolLevel, Trust};
use emberline_shared::query::{Details, Source};
use emberline_shared::source::{links, supply};
use emberline_shared::text::base_name;
use yew::prelude::*;

/// The file's name and how far it can be trusted. Links and buttons only where the pointer can reach them.
pub fn file_heading(page: &Page, source: &Source, line: Option<u32>, reachable: bool) -> Html {
    let file = &source.file;
    let name = base_name(&file.path);
    let folder = file.path.strip_suffix(name).unwrap_or_default();
    let editor = *page.preferences.editor;
    let edit = editor.link(&file.path, line.unwrap_or(1)).filter(|_| reachable && file.trust != Trust::Missing);
    let permalink = links::permalink(file, line.unwrap_or(1)).filter(|_| reachable);
    let badge = supply::badge(file);
    let sign = match file.trust {
        Trust::Verified => "✓",
        Trust::Likely if badge == file.trust.word() => "≈",
        Trust::Stale => "!",
        Trust::Likely | Trust::Missing => "?",
    };
    html! {
        <>
            <div class="file-heading">
                <span class="path" title={file.path.clone()}>
                    <span class="folder"><bdi>{folder}</bdi></span>
                    <strong>{name}{line.map(|line| format!(":{line}"))}</strong>
                </span>
                <span class={classes!("trust", badge)} title={file.evidence.clone()}>
                    <span aria-hidden="true">{sign}{" "}</span>{badge}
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
                {stale_note(page, source, reachable)}
            } else if reachable && file.trust != Trust::Missing {
                {evidence(page, source)}
            }
        </>
    }
}

fn evidence(page: &Page, source: &Source) -> Html {
    let state = source.file.upstream.as_ref().map(|upstream| upstream.state);
    html! {
        <p class="evidence">
            {prose(&source.file.evidence)}
            {(state == Some(FileState::Modified)).then_some(" It was modified since its commit, so its link may differ.")}
            {(state == Some(FileState::Untracked)).then_some(" It is not in the repository, so it has no link.")}
            {text_buttons(page, source.id)}
        </p>
    }
}

fn stale_note(page: &Page, source: &Source, reachable: bool) -> Html {
    let id = source.id;
    let is_insisted = page.insisted.contains(&id);
    let insisted = page.insisted.clone();
    let onclick = move |_| {
        let mut files = Vec::clone(&insisted);
        if is_insisted {
            files.retain(|&file| file != id)
        } else {
            files.push(id)
        }
        insisted.set(files);
    };
    html! {
        <>
            <p class="doubt stale-note">
                {prose(&source.file.evidence)}
                {if is_insisted { " The figures may stand on the wrong lines. " } else { " Its lines may have moved, so they get no figures. " }}
                if reachable {
                    <button class="link" {onclick}>{if is_insisted { "Hide them" } else { "Show them anyway" }}</button>
                    {text_buttons(page, id)}
                }
            </p>
            {reachable.then(|| cures(page, source))}
        </>
    }
}

fn text_buttons(page: &Page, file: FileId) -> Html {
    html! {
        <span class="text-buttons">
            <button class="link" title="Choose another text for this file" onclick={choose_text(page, file)}>{"Replace…"}</button>
            <button class="link" title="Take this file's text out of the profile" onclick={page.supply.reform(move |_| Supply::Remove(file))}>{"Remove"}</button>
        </span>
    }
}

fn choose_text(page: &Page, file: FileId) -> Callback<MouseEvent> {
    let channels = page.channels.clone();
    Callback::from(move |_| {
        channels.file_to_replace.set(Some(file));
        browser::click("#source-file");
    })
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
            <p class="no-source">{prose(&reason)}{missing.filter(|_| !reachable).map(|_| " Click the frame to add it.")}</p>
            {missing.filter(|_| reachable).map(|source| cures(page, source))}
        </>
    }
}

fn cures(page: &Page, source: &Source) -> Html {
    let fetch = links::raw_url(&source.file).and_then(|url| {
        let host = links::host_of(&url)?.to_string();
        let id = source.id;
        let title = url.clone();
        Some(html! { <button {title} onclick={page.supply.reform(move |_| Supply::Fetch(id, url.clone()))}>{format!("Fetch from {host}")}</button> })
    });
    html! {
        <div class="controls cures">
            <span class="quiet">{"Drop a folder or an archive of the source on this page, or"}</span>
            <button onclick={|_| browser::click("#source-folder")}>{"Choose a folder"}</button>
            <button onclick={|_| browser::click("#source-archive")}>{"Choose an archive"}</button>
            if source.line_count == 0 {
                <button title="It is taken whatever its name and path" onclick={choose_text(page, source.id)}>{"Choose this file"}</button>
            }
            {fetch}
        </div>
    }
}

/// The file inputs behind those buttons.
pub fn choosers(page: &Page) -> Html {
    let take = |event: Event| {
        let input: web_sys::HtmlInputElement = event.target_unchecked_into();
        let files = browser::files(input.files());
        input.set_value("");
        files
    };
    let add = page.supply.reform(move |event| Supply::Chosen(take(event)));
    let channels = page.channels.clone();
    let replace = page
        .supply
        .filter_reform(move |event| Some(Supply::Replace(channels.file_to_replace.take()?, take(event).pop()?)));
    html! {
        <div hidden=true>
            <input id="source-folder" type="file" webkitdirectory=true aria-label="Source folder" onchange={&add} />
            <input id="source-archive" type="file" multiple=true aria-label="Source archive" onchange={add} />
            <input id="source-file" type="file" aria-label="Source file" onchange={move |event| { replace.emit(event); }} />
        </div>
    }
}
