//! The keys that work anywhere on the page.

use super::commands::{GENERAL, ON_FRAME, SWITCHES, TABS};
use crate::browser;
use crate::state::{Page, use_page, use_window_event};
use web_sys::KeyboardEventInit;
use yew::prelude::*;

#[component]
pub fn Shortcuts() -> Html {
    let page = use_page();
    use_window_event("keydown", Callback::from(move |event| press(&page, &event)));
    html! {
        <p id="chart-keys" hidden=true>{"The arrow keys walk the frames, Enter zooms to one, and ? lists all keys."}</p>
    }
}

fn press(page: &Page, event: &KeyboardEvent) {
    // The stage has the focus from the start, but its ring is only for those who use the keyboard.
    let _ = gloo::utils::document_element().set_attribute("data-keyboard", "");
    if browser::is_taken(event) {
        return;
    }
    let key = event.key();
    let tabs = TABS.iter().map(|(_, command)| command);
    let mut all = tabs.chain(GENERAL.iter()).chain(SWITCHES.iter()).chain(ON_FRAME.iter());
    if let Some(command) = all.find(|command| command.key == key) {
        event.prevent_default();
        command.run(page, None);
    } else if key.starts_with("Arrow") && !browser::is_within(event, "[tabindex], select, [role=menu]") {
        pass_to_stage(event);
    }
}

/// After a click on a button, the arrows still walk the graph or the table.
fn pass_to_stage(event: &KeyboardEvent) -> Option<()> {
    let stage = browser::element(browser::STAGE)?;
    event.prevent_default();
    stage.focus().ok()?;
    // It does not bubble, or it would come here again.
    let copy = KeyboardEventInit::new();
    copy.set_key(&event.key());
    copy.set_shift_key(event.shift_key());
    copy.set_cancelable(true);
    let copy = KeyboardEvent::new_with_keyboard_event_init_dict("keydown", &copy).ok()?;
    stage.dispatch_event(&copy).ok().map(drop)
}
