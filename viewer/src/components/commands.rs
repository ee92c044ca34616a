//! Every action, with its key. Buttons, the context menu, the keyboard and the help all read this table.

use super::dialogs;
use crate::browser;
use crate::state::Page;
use emberline_shared::analysis::classify::{Field, NO_PACKAGE};
use emberline_shared::analysis::{FunctionRef, GroupBy, Kind, Transform, TreeKind};
use emberline_shared::profile::Claim;
use emberline_shared::query::{Details, DetailsQuery, Panel, ReadingQuestion, Tab, Target, View};
use emberline_shared::text::{base_name, clip};
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;
use yew::prelude::*;

#[derive(Clone, Copy)]
pub enum Action {
    Edit(fn(&mut View)),
    Run(fn(&Page)),
    /// Adds a transform, or removes it if it is there.
    Switch(&'static Transform),
    /// Presses the button, or enters the field, that a selector finds.
    Press(&'static str),
    /// Acts on the selected frame, or on the one that the menu was opened on.
    OnFrame(fn(&Page, &Details)),
}

pub struct Command {
    pub key: &'static str,
    pub label: &'static str,
    pub action: Action,
}

const fn command(key: &'static str, label: &'static str, action: Action) -> Command {
    Command { key, label, action }
}

use Action::{Edit, OnFrame, Press, Run, Switch};

pub const TABS: [(Tab, Command); 7] = [
    (Tab::Flame, command("1", "Flame", Edit(|view| view.tab = Tab::Flame))),
    (Tab::Time, command("2", "Time order", Edit(|view| view.tab = Tab::Time))),
    (Tab::Tree, command("3", "Call tree", Edit(|view| view.tab = Tab::Tree))),
    (Tab::Functions, command("4", "Functions", Edit(|view| view.tab = Tab::Functions))),
    (Tab::Sandwich, command("5", "Sandwich", Edit(|view| view.tab = Tab::Sandwich))),
    (Tab::Heat, command("6", "Heat map", Edit(|view| view.tab = Tab::Heat))),
    (Tab::Calls, command("7", "Calls", Edit(|view| view.tab = Tab::Calls))),
];

pub const MY_CODE: Command = command("y", "My code", Edit(|view| view.filter.shape.my_code ^= true));
pub const INVERT: Command = command("i", "Inverted", Edit(|view| view.inverted ^= true));
pub const HEAVIEST: Command = command("o", "Heaviest first", Edit(View::toggle_order));
pub const ROOT_BELOW: Command = command("u", "Root below", Edit(|view| view.root_below ^= true));
pub const RESET_ZOOM: Command = command("0", "Reset zoom", Edit(|view| (view.zoom, view.window) = (None, None)));
pub const PANEL: Command = command(
    "b",
    "Side panel",
    Edit(|view| view.panel = if view.panel == Panel::Closed { Panel::Findings } else { Panel::Closed }),
);
pub const WIDE_PANEL: Command = command("W", "Source at full width", Run(widen_panel));
pub const SAVE_PNG: Command = command("P", "Save as PNG", Run(save_png));
pub const OPEN: Command = command("O", "Open another file", Press("#file"));
pub const THEME: Command = command("T", "Light or dark", Run(|page| page.preferences.toggle_theme()));
pub const INFORMATION: Command = command("I", "About this profile", Run(|_| dialogs::show("#information")));
pub const EXPORT: Command = command("D", "Download for another tool", Run(|_| dialogs::show("#export")));
pub const SHARE: Command = command("S", "Share", Run(|page| page.channels.share.send(())));
pub const VERDICT: Command = command("v", "The verdict", Run(|_| dialogs::show("#verdict")));
pub const HELP: Command = command("?", "Keyboard shortcuts", Run(|_| dialogs::show("#help")));

pub const SWITCHES: [Command; 4] = [
    command("r", "Collapse recursion", Switch(&Transform::CollapseRecursion)),
    command("l", "Hide inlined frames", Switch(&Transform::HideInlined)),
    command("G", "Merge generics", Switch(&Transform::MergeGenerics)),
    command("p", "Hide plumbing", Switch(&Transform::HidePlumbing)),
];

const CLAIM_MODULE: Command =
    command("X", "Count its module as my code, or not", OnFrame(|page, frame| claim(page, frame, module_of(frame))));
const CLAIM_FILE: Command =
    command("x", "Count its file as my code, or not", OnFrame(|page, frame| claim(page, frame, file_of(frame))));

pub const ON_FRAME: [Command; 11] = [
    command("F", "Focus on this subtree", OnFrame(focus_on_subtree)),
    command(
        "f",
        "Focus on this function",
        OnFrame(|page, frame| add(page, Transform::FocusFunction(FunctionRef::Id(frame.function)))),
    ),
    command(
        "m",
        "Merge this function",
        OnFrame(|page, frame| remove(page, frame, Transform::Merge(FunctionRef::Id(frame.function)))),
    ),
    command(
        "d",
        "Drop this function's samples",
        OnFrame(|page, frame| remove(page, frame, Transform::Drop(FunctionRef::Id(frame.function)))),
    ),
    command(
        "C",
        "Collapse its module",
        OnFrame(|page, frame| add(page, Transform::CollapseModule(frame.package.clone()))),
    ),
    CLAIM_MODULE,
    CLAIM_FILE,
    command("w", "Show callers and callees", OnFrame(show_sandwich)),
    command("e", "Open the line in an editor", OnFrame(open_in_editor)),
    command("c", "Copy the name", OnFrame(|_, frame| browser::copy(&frame.name))),
    command("k", "Copy the stack", OnFrame(|_, frame| browser::copy(&frame.stack.join("\n")))),
];

pub const GENERAL: [Command; 28] = [
    command("/", "Search", Press("#search")),
    command("n", "Next match", Press("#next-match")),
    command("N", "Previous match", Press("#previous-match")),
    MY_CODE,
    INVERT,
    HEAVIEST,
    ROOT_BELOW,
    RESET_ZOOM,
    command("g", "Group by the next thing", Edit(View::group_by_next)),
    command("M", "Next metric", Run(next_metric)),
    command("Backspace", "Remove the last breadcrumb", Press(".breadcrumbs li:last-child button")),
    command("t", "Go to the thread tracks", Press(".tracks .track-plot")),
    command("s", "Source", Edit(|view| view.panel = Panel::Source)),
    command("a", "Assembly", Edit(|view| view.panel = Panel::Assembly)),
    command("!", "Findings", Edit(|view| view.panel = Panel::Findings)),
    command("A", "This call path, or all", Press("#all-paths")),
    command("]", "Next hot line", Press("#next-hot-line")),
    command("[", "Previous hot line", Press("#previous-hot-line")),
    PANEL,
    WIDE_PANEL,
    VERDICT,
    INFORMATION,
    SHARE,
    EXPORT,
    SAVE_PNG,
    OPEN,
    THEME,
    HELP,
];

pub const GROUPINGS: [(GroupBy, &str); 4] = [
    (GroupBy::Function, "By function"),
    (GroupBy::Line, "By line"),
    (GroupBy::File, "By file"),
    (GroupBy::Module, "By module"),
];

impl Command {
    /// A box of a file or module holds many functions, so what acts on one function does not act on it.
    pub fn applies(&self, view: &View, target: &Target) -> bool {
        let needs_function = "fmd".contains(self.key) || self.key == "F" && target.tree != Some(TreeKind::TopDown);
        if self.key == CLAIM_FILE.key {
            return view.filter.shape.group_by != GroupBy::Module;
        }
        !needs_function || matches!(view.filter.shape.group_by, GroupBy::Function | GroupBy::Line)
    }

    /// What the menu calls it, once the frame is known. `None` if the frame has no such part.
    pub fn label_for(&self, frame: Option<&Details>) -> Option<String> {
        let Some(frame) = frame else { return Some(self.label.into()) };
        let claimed = match self.key {
            key if key == CLAIM_MODULE.key && frame.package == NO_PACKAGE => return None,
            key if key == CLAIM_MODULE.key => module_of(frame),
            key if key == CLAIM_FILE.key => file_of(frame),
            _ => return Some(self.label.into()),
        };
        let verb = if frame.kind == Kind::Mine { "is not" } else { "is" };
        Some(format!("{} {verb} my code", clip(claimed.name, MOST_CLAIMED_CHARS)))
    }

    /// `None` unless it switches a transform.
    pub fn is_on(&self, view: &View) -> Option<bool> {
        let Switch(transform) = self.action else { return None };
        Some(view.filter.shape.transforms.contains(transform))
    }

    pub fn run(&self, page: &Page, target: Option<Target>) {
        match self.action {
            Edit(change) => page.store.edit(&change),
            Run(run) => run(page),
            Switch(transform) => page.store.edit(&|view| view.toggle_transform(transform.clone())),
            Press(selector) => {
                drop(browser::element(selector).inspect(|element| match element.matches("button, [type=file]") {
                    Ok(true) => element.click(),
                    _ => browser::focus(selector),
                }))
            }
            OnFrame(act) => {
                let (page, view) = (page.clone(), page.store.get());
                let Some(target) = target.or(view.selection).filter(|target| self.applies(&view, target)) else {
                    return;
                };
                wasm_bindgen_futures::spawn_local(async move {
                    let query = DetailsQuery { filter: page.counted(), target, order: view.order, whole: true };
                    let reading = page.profile.engine.ask(ReadingQuestion(query)).await.flatten();
                    // If a key before it has changed the transforms meanwhile, the frame may no longer be there.
                    if let Some(reading) = reading.filter(|_| page.store.get().filter == view.filter) {
                        act(&page, &reading);
                    }
                });
            }
        }
    }

    pub fn callback(&'static self, page: &Page) -> Callback<MouseEvent> {
        let page = page.clone();
        Callback::from(move |_| self.run(&page, None))
    }

    /// `pressed` makes it a switch. A `sign` stands in for the label.
    pub fn button(&'static self, page: &Page, sign: Option<&'static str>, pressed: Option<bool>) -> Html {
        html! {
            <button class={sign.map(|_| "sign")} onclick={self.callback(page)} title={format!("{} ({})", self.label, self.key)}
                aria-label={sign.map(|_| self.label)} aria-pressed={pressed.map(|pressed| pressed.to_string())}>
                {sign.unwrap_or(self.label)}
            </button>
        }
    }
}

fn add(page: &Page, transform: Transform) {
    page.store.edit(&|view| view.add_transform(transform.clone()));
}

fn remove(page: &Page, frame: &Details, transform: Transform) {
    page.store.edit(&|view| view.take_out(frame.target, transform.clone()));
}

fn widen_panel(page: &Page) {
    page.store.edit_all(&|view, extras| {
        let is_reading = matches!(view.panel, Panel::Source | Panel::Assembly);
        extras.is_panel_wide = !(extras.is_panel_wide && is_reading);
        if !is_reading {
            view.panel = Panel::Source;
        }
    });
}

const MOST_CLAIMED_CHARS: usize = 22;

/// The code around a frame that can be made the user's, or taken from them.
struct Claimed<'a> {
    name: &'a str,
    pattern: String,
}

fn module_of(frame: &Details) -> Claimed<'_> {
    Claimed { name: &frame.package, pattern: Field::Package.pattern(&frame.package) }
}

/// The function alone, if it has no file.
fn file_of(frame: &Details) -> Claimed<'_> {
    match &frame.source {
        Some(source) => Claimed { name: base_name(&source.file.path), pattern: Field::File.pattern(&source.file.path) },
        None => Claimed { name: &frame.label, pattern: Field::Function.pattern(&frame.name) },
    }
}

fn claim(page: &Page, frame: &Details, claimed: Claimed) {
    let claims = [Claim::new(frame.kind != Kind::Mine, &claimed.pattern)];
    page.store.edit(&|view| view.filter.add_claims(&claims));
}

fn focus_on_subtree(page: &Page, frame: &Details) {
    page.store.edit(&|view| view.focus_on_subtree(frame.target, frame.function));
}

fn show_sandwich(page: &Page, frame: &Details) {
    page.store.edit(&|view| {
        view.select(Target { tree: None, ..frame.target });
        view.tab = Tab::Sandwich;
    });
}

fn open_in_editor(page: &Page, frame: &Details) {
    let marked = page.view.line.filter(|_| page.view.selection.is_some_and(|target| target.spot == frame.target.spot));
    let link = frame
        .source
        .as_ref()
        .and_then(|source| page.preferences.editor.link(&source.file.path, marked.or(source.line).unwrap_or(1)));
    link.map(|link| gloo::utils::window().location().assign(&link));
}

fn next_metric(page: &Page) {
    page.choose_metric((page.metric_index() + 1) % page.profile.overview.metrics.len());
}

fn save_png(page: &Page) {
    let name = page.profile.name_ending_in("png");
    let save = Closure::once_into_js(move |blob: Option<web_sys::Blob>| {
        blob.and_then(|blob| browser::download(&name, &blob));
    });
    let canvas = browser::element(".stage canvas[role]:focus").or_else(|| browser::element(".stage canvas[role]"));
    canvas.map(|canvas| canvas.unchecked_into::<web_sys::HtmlCanvasElement>().to_blob(save.unchecked_ref()));
}
