//! The Emberline viewer. One module runs twice: as the page, and as the worker that holds the profile.

mod browser;
mod canvas;
mod components;
mod engine;
mod state;

fn main() {
    match web_sys::window() {
        Some(_) => drop(yew::Renderer::<components::App>::new().render()),
        None => engine::worker::start(),
    }
}
