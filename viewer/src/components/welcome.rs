//! The empty page: what this is, and the two ways to start.

use super::app::DEMO_URL;
use yew::prelude::*;

pub fn choose_file() {
    crate::browser::element("#file").inspect(|input| input.click());
}

#[component]
pub fn Welcome() -> Html {
    html! {
        <main class="welcome">
            <h1><img src="icon.svg" alt="" />{"Emberline"}</h1>
            <p class="pitch">{"See where the time goes, and read the line that costs it."}</p>
            <div class="drop-zone">
                <p><strong>{"Drop a profile here"}</strong>{", or two to compare them"}</p>
                <p class="quiet">{"It can be "}{emberline_shared::formats::ACCEPTED}{"."}</p>
                <div class="choices">
                    <button class="primary" onclick={|_| choose_file()}>{"Choose a file"}</button>
                    <a class="button" href={format!("?profile={DEMO_URL}")}>{"Try the demo"}</a>
                </div>
            </div>
            <p>{"No profile yet? Record one on Linux, with no root and no rebuild:"}</p>
            <pre><span class="quiet">{"$ "}</span>{"emberline record -- ./app"}</pre>
            <p class="quiet">{"Your file is read in this tab. Nothing is uploaded."}</p>
        </main>
    }
}
