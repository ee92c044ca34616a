//! The empty page: what this is, the profiles of its site, and the two ways to start.

use super::app::DEMO_URL;
use crate::assets;
use yew::prelude::*;

pub fn choose_file() {
    crate::browser::click("#file");
}

#[component]
pub fn Welcome() -> Html {
    let listed = assets::listed_profiles();
    let entry = |[address, name, command, figures]: &[String; 4]| {
        html! { <li><a href={address.clone()}><b>{name}</b><small>{figures}</small><code>{command}</code></a></li> }
    };
    html! {
        <main class="welcome">
            <h1><img src={assets::icon()} alt="" />{"Emberline"}</h1>
            <p class="pitch">{"See where the time goes, and read the line that costs it."}</p>
            if !listed.is_empty() {
                <ul class="index" aria-label="Profiles on this site">{for listed.iter().map(entry)}</ul>
            }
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
