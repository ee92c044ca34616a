//! The context menu of a frame.

use super::commands::{Command, ON_FRAME, SWITCHES};
use super::preview::placement;
use crate::browser;
use crate::state::{Pointed, use_page, use_query, use_window_event};
use emberline_shared::query::DetailsQuery;
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement};
use yew::prelude::*;

#[component]
pub fn Menu() -> Html {
    let (page, pointed) = (use_page(), use_state_eq(|| None::<Pointed>));
    let opener = use_mut_ref(|| None::<Element>);
    let (setter, channels, remembered) = (pointed.setter(), page.channels.clone(), opener.clone());
    page.channels.menu.listen(Callback::from(move |pointed| {
        channels.preview.send(None);
        remembered.replace(gloo::utils::document().active_element());
        setter.set(pointed);
    }));
    let setter = pointed.setter();
    use_window_event(
        "pointerdown",
        Callback::from(move |event: Event| {
            if !browser::is_within(&event, ".menu") {
                setter.set(None);
            }
        }),
    );
    let setter = pointed.setter();
    use_effect_with(page.view.clone(), move |_| setter.set(None));
    use_effect_with((*pointed).clone(), |_| browser::focus(".menu button"));
    let about = |target| DetailsQuery { filter: page.counted(), target, order: page.view.order, whole: false };
    let details = use_query(&page, pointed.as_ref().map(|pointed| about(pointed.target)));
    let Some(Pointed { target, anchor, .. }) = *pointed else { return html! {} };
    let frame = details.as_deref().and_then(Option::as_ref).filter(|frame| frame.target == target);

    let (runner, setter) = (page.clone(), pointed.setter());
    let close = Callback::from(move |command: Option<&'static Command>| {
        setter.set(None);
        opener.take().and_then(|opener| opener.dyn_into::<HtmlElement>().ok()).map(|opener| opener.focus());
        command.inspect(|command| command.run(&runner, Some(target)));
    });
    let commands = || ON_FRAME.iter().chain(&SWITCHES);
    let closer = close.clone();
    let onkeydown = move |event: KeyboardEvent| {
        let (key, focused) = (event.key(), event.target_unchecked_into::<Element>());
        let step = |next: Option<Element>| drop(next.map(|next| next.unchecked_into::<HtmlElement>().focus()));
        match key.as_str() {
            "ArrowDown" => step(focused.next_element_sibling()),
            "ArrowUp" => step(focused.previous_element_sibling()),
            "Escape" | "Tab" => closer.emit(None),
            _ => match commands().find(|command| command.key == key && !browser::is_taken(&event)) {
                Some(command) => closer.emit(Some(command)),
                None if key.chars().count() > 1 && key != "Backspace" || key == " " || browser::is_taken(&event) => {
                    return;
                }
                // Any other shortcut works as if the menu were not there.
                None => return closer.emit(None),
            },
        }
        event.prevent_default();
        event.stop_propagation();
    };
    let items = commands().filter(|command| command.applies(&page.view, &target)).filter_map(|command| {
        let label = command.label_for(frame)?;
        let is_on = command.is_on(&page.view);
        let role = if is_on.is_some() { "menuitemcheckbox" } else { "menuitem" };
        Some(html! { <button {role} aria-checked={is_on.map(|is_on| is_on.to_string())} onclick={close.reform(move |_| Some(command))}>{label}<kbd>{command.key}</kbd></button> })
    });
    html! { <div class="card menu" role="menu" aria-label="Frame" ~style={placement(anchor, 260.0, 440.0)} {onkeydown}>{for items}</div> }
}
