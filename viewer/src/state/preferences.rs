//! Choices that belong to the reader rather than to the view, and so stay out of the URL.

use crate::browser;
use emberline_shared::query::Editor;
use gloo::events::EventListener;
use yew::prelude::*;

#[derive(Clone, PartialEq)]
pub struct Preferences {
    pub dark: UseStateHandle<bool>,
    pub editor: UseStateHandle<Editor>,
}

impl Preferences {
    pub fn toggle_theme(&self) {
        browser::remember("theme", if *self.dark { "light" } else { "dark" });
        self.dark.set(!*self.dark);
    }

    pub fn choose_editor(&self, editor: Editor) {
        browser::remember("editor", editor.name());
        self.editor.set(editor);
    }
}

fn system_theme() -> Option<web_sys::MediaQueryList> {
    gloo::utils::window().match_media("(prefers-color-scheme: dark)").ok()?
}

fn wants_dark() -> bool {
    browser::remembered("theme")
        .map_or_else(|| system_theme().is_some_and(|dark| dark.matches()), |theme| theme == "dark")
}

#[hook]
pub fn use_preferences() -> Preferences {
    let dark = use_state(wants_dark);
    let editor = use_state(|| browser::remembered("editor").and_then(|name| Editor::named(&name)).unwrap_or_default());
    let setter = dark.setter();
    use_memo((), |()| {
        system_theme().map(|list| EventListener::new(&list, "change", move |_| setter.set(wants_dark())))
    });
    use_effect_with(*dark, |&dark| {
        drop(gloo::utils::document_element().set_attribute("data-theme", if dark { "dark" } else { "light" }))
    });
    Preferences { dark, editor }
}
