//! The handle between the stage and the side panel. The width that it sets is the reader's, and so is not in the URL.

use crate::browser;
use web_sys::Element;
use yew::prelude::*;

const PREFERENCE: &str = "panel-percent";
const PERCENTS: std::ops::RangeInclusive<u32> = 20..=85;
/// As the style sheet has it for source.
const USUAL_PERCENT: u32 = 46;
const PERCENT_A_KEY: u32 = 4;

#[component]
pub fn Splitter() -> Html {
    let percent = use_state_eq(|| browser::remembered(PREFERENCE).and_then(|text| text.parse::<u32>().ok()));
    use_effect_with(*percent, |&percent| {
        let Some(split) = browser::element(".split") else { return };
        let text = percent.map(|percent| percent.to_string()).unwrap_or_default();
        let width = if text.is_empty() { String::new() } else { format!("{text}%") };
        let _ = split.style().set_property("--panel-width", &width);
        browser::remember(PREFERENCE, &text);
    });
    let setter = percent.setter();
    let resize = Callback::from(move |wanted: u32| setter.set(Some(wanted.clamp(*PERCENTS.start(), *PERCENTS.end()))));

    let onpointerdown = |event: PointerEvent| {
        event.prevent_default();
        let _ = event.target_unchecked_into::<Element>().set_pointer_capture(event.pointer_id());
    };
    let dragged = resize.clone();
    let onpointermove = move |event: PointerEvent| {
        if event.target_unchecked_into::<Element>().has_pointer_capture(event.pointer_id()) {
            let (width, _) = browser::window_size();
            dragged.emit((100.0 * (1.0 - f64::from(event.client_x()) / width)).round() as u32);
        }
    };
    let now = percent.unwrap_or(USUAL_PERCENT);
    let onkeydown = move |event: KeyboardEvent| match event.key().as_str() {
        _ if browser::is_taken(&event) => {}
        "ArrowLeft" => resize.emit(now + PERCENT_A_KEY),
        "ArrowRight" => resize.emit(now.saturating_sub(PERCENT_A_KEY)),
        _ => {}
    };
    let setter = percent.setter();
    html! {
        <div class="splitter" role="separator" tabindex="0" aria-orientation="vertical" aria-label="Width of the side panel"
            aria-valuenow={now.to_string()} title="Drag to resize; double-click to reset"
            {onpointerdown} {onpointermove} {onkeydown} ondblclick={move |_| setter.set(None)} />
    }
}
