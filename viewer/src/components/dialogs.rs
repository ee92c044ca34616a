//! The verdict's reasons, the profile's facts, and the list of keys.

use super::choice;
use super::commands::{Command, GENERAL, ON_FRAME, SWITCHES, TABS};
use crate::browser;
use crate::state::{Page, use_page, use_query};
use emberline_shared::profile::SymbolLevel;
use emberline_shared::quality::Sampler;
use emberline_shared::query::{Editor, SamplersQuestion, Status};
use emberline_shared::text::{clip, units};
use wasm_bindgen::JsCast;
use web_sys::HtmlDialogElement;
use yew::prelude::*;

pub fn show(selector: &str) {
    browser::element(selector).map(|dialog| dialog.unchecked_into::<HtmlDialogElement>().show_modal());
}

pub fn dialog(id: &'static str, title: &'static str, content: Html) -> Html {
    // A click on the backdrop comes to the dialog itself; all others land on what it holds.
    let close = move |event: MouseEvent| {
        if !browser::is_within(&event, ".sheet") || browser::is_within(&event, ".close") {
            browser::element(&format!("#{id}")).inspect(|dialog| dialog.unchecked_ref::<HtmlDialogElement>().close());
        }
    };
    html! {
        <dialog {id} aria-label={title} onclick={close}>
            <div class="sheet">
                <div class="sheet-bar"><h2>{title}</h2><button class="sign close" aria-label="Close">{"×"}</button></div>
                {content}
            </div>
        </dialog>
    }
}

pub fn all(page: &Page, status: Option<&Status>) -> Html {
    html! {
        <>
            {dialog("verdict", "How far the numbers can be trusted", status.map(verdict).unwrap_or_default())}
            {dialog("information", "About this profile", information(page))}
            {dialog("export", "Download", html! { <super::export::Export is_empty={status.is_some_and(|status| status.scale.support.whole() <= 0.0)} /> })}
            {dialog("share", "Share as one file", html! { <super::share::Share /> })}
            {dialog("help", "Keyboard shortcuts", help(page))}
        </>
    }
}

fn facts(facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Html {
    let rows = facts
        .into_iter()
        .map(|(name, value)| html! { <><dt>{name}</dt><dd>{value.unwrap_or("unknown".into())}</dd></> });
    html! { <dl class="fact-list">{for rows}</dl> }
}

#[component]
fn Samplers() -> Html {
    let page = use_page();
    let samplers = use_query(&page, Some(SamplersQuestion));
    let sentence = samplers.and_then(|samplers| Sampler::sentence(&samplers));
    html! { if let Some(sentence) = sentence { <p>{sentence}</p> } }
}

fn verdict(Status { quality, .. }: &Status) -> Html {
    let chains = &quality.callchains;
    let of_chains = |count| Some(format!("{} of {}", units::count(count), units::count(chains.sample_count)));
    let precision = match quality.half_width_percent {
        _ if quality.exact => "This metric was measured whole, so it has no sampling error.".into(),
        Some(points) => format!(
            "By chance alone, a share is within ±{points:.2} points of the truth 19 times in 20. Small and large shares are \
             closer than that: each has its own interval beside it."
        ),
        None => "The sampling error is unknown.".into(),
    };
    html! {
        <>
            <p>{precision}</p>
            <Samplers />
            <ul class="caveats">{for quality.messages().map(|message| html! { <li>{super::prose(message)}</li> })}</ul>
            {facts([
                ("Samples", quality.samples.map(|samples| format!("{} ({} needed)", units::count(samples), units::count(quality.minimum_samples)))),
                ("Lost samples", quality.lost_samples.map(units::count)),
                ("Cut stacks", of_chains(chains.cut_stack_samples)),
                ("Nameless leaves", of_chains(chains.unresolved_leaf_samples)),
                ("Distinct stacks", Some(units::count(chains.unique_callchain_count))),
                ("Deepest stack", Some(units::counted(chains.maximum_depth_frames, "frame"))),
            ])}
        </>
    }
}

fn information(page: &Page) -> Html {
    let overview = &page.profile.overview;
    let (meta, machine) = (&overview.meta, overview.meta.machine.clone().unwrap_or_default());
    let sampling = meta.sampling.as_ref().map(|sampling| {
        let kernel = if sampling.kernel { "with" } else { "without" };
        let stack = units::bytes(sampling.stack_bytes.into());
        format!(
            "{} Hz, call graph {}, {stack} of stack, {kernel} the kernel's own frames",
            sampling.frequency_hz,
            sampling.call_graph.word()
        )
    });
    let date = |ms: u64| js_sys::Date::new(&(ms as f64).into()).to_utc_string().into();
    let modules = overview.modules.iter().map(|module| {
        let level = module.symbols.map(|level| match level {
            SymbolLevel::Unreadable => "not readable",
            SymbolLevel::Stripped => "stripped",
            SymbolLevel::Names => "names only",
            SymbolLevel::Lines => "names and lines",
        });
        html! { <tr><td>{&*clip(&module.path, 300)}</td><td>{level}</td><td><code>{module.build_id.as_deref().map(|id| clip(id, 41).into_owned())}</code></td></tr> }
    });
    html! {
        <>
            {facts([
                ("File", Some(format!("{} ({}, from {})", page.profile.name, units::bytes(page.profile.file.size()), meta.origin))),
                ("Command", Some(clip(&meta.command_line(), 4000).into()).filter(|_| !meta.command.is_empty())),
                ("Exit status", meta.exit_status.map(|status| status.to_string())),
                ("Started", meta.started_unix_ms.map(date)),
                ("Duration", meta.duration_ns.or(overview.span_ns).map(|time| units::duration(time as f64))),
                ("Sampling, as it was set", sampling),
                ("Threads", Some(format!("{} in {} process(es)", units::count(overview.threads as u64), units::count(overview.processes as u64)))),
                ("Source", Some(format!("{} of {}", overview.files_with_source, units::counted(overview.files as u64, "file")))),
                ("Host", machine.host),
                ("System", machine.kernel.map(|kernel| format!("{kernel} {}", machine.architecture.unwrap_or_default()))),
                ("Processor", machine.cpu.map(|cpu| format!("{cpu}{}", machine.cores.map(|cores| format!(", {cores} CPUs")).unwrap_or_default()))),
            ])}
            <super::disclosure::Disclosure />
            if !overview.modules.is_empty() {
                <h3>{units::counted(overview.module_count as u64, "module")}</h3>
                <table><thead><tr><th>{"Path"}</th><th>{"Symbols"}</th><th>{"Build ID"}</th></tr></thead><tbody>{for modules}</tbody></table>
            }
        </>
    }
}

const GESTURES: [(&str, &str); 9] = [
    ("← ↑ → ↓", "Walk frames or rows"),
    ("Enter", "Zoom to the frame"),
    ("+ −", "Zoom; or Ctrl and the wheel"),
    ("Shift ← →", "Pan; or drag"),
    ("Alt", "Source in the preview"),
    ("Shift", "Pin the preview"),
    ("Esc", "Close"),
    ("← →", "On a track: move the range"),
    ("Shift ← →", "On a track: size the range"),
];

fn help(page: &Page) -> Html {
    let section = |title: &str, keys: Vec<(&str, &str)>| {
        let keys = keys.into_iter().map(|(key, label)| html! { <li>{label}<kbd>{key}</kbd></li> });
        html! { <section><h3>{title}</h3><ul>{for keys}</ul></section> }
    };
    let keys = |commands: &[Command]| commands.iter().map(|command| (command.key, command.label)).collect();
    let preferences = page.preferences.clone();
    let choose = Callback::from(move |index: usize| preferences.choose_editor(Editor::ALL[index]));
    html! {
        <>
            <div class="keys">
                {section("Views", TABS.iter().map(|(_, command)| (command.key, command.label)).collect())}
                {section("In a graph", GESTURES.into())}
                {section("The selected frame", keys(&ON_FRAME))}
                {section("Transforms", keys(&SWITCHES))}
                {section("Anywhere", keys(&GENERAL))}
            </div>
            <p>{"Lines open in "}{choice("editor", "Editor", Editor::ALL.map(|editor| editor.name().into()).into(), *page.preferences.editor as usize, choose)}</p>
        </>
    }
}
