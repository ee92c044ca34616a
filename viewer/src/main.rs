//! The Emberline viewer: the page, which draws what its worker answers.

mod assets;
mod browser;
mod canvas;
mod components;
mod engine;
mod state;

fn main() {
    engine::start_spare_worker();
    state::loading::adopt_held_view();
    yew::Renderer::<components::App>::new().render();
}
