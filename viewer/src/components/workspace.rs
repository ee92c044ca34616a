//! An open profile: lays the parts out, and gives them the page that they share.

use super::menu::Menu;
use super::panel::SidePanel;
use super::preview::Preview;
use super::shortcuts::Shortcuts;
use super::splitter::Splitter;
use super::tabs::TabContent;
use super::toolbar::{Breadcrumbs, Legend, Toolbar};
use super::top_bar::TopBar;
use super::tracks::ThreadTracks;
use crate::state::{Channels, OpenProfile, Page, Preferences, ViewStore, use_query, use_window_event};
use emberline_shared::profile::MetricName;
use emberline_shared::query::{Panel, StatusQuery, Tab, ThreadsQuery};
use std::rc::Rc;
use yew::prelude::*;

pub struct Opened(pub Rc<OpenProfile>);

impl PartialEq for Opened {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(PartialEq, Properties)]
pub struct Props {
    pub profile: Opened,
    pub preferences: Preferences,
    pub supply: Callback<crate::state::supply::Supply>,
}

#[component]
pub fn Workspace(props: &Props) -> Html {
    let render = use_force_update();
    let store = use_memo((), |()| {
        ViewStore::new(
            props.profile.0.identity.clone(),
            props.profile.0.opening_metric(),
            Callback::from(move |()| render.force_update()),
        )
    });
    let channels = use_memo((), |()| Channels::default());
    let follower = store.clone();
    use_window_event("popstate", Callback::from(move |_: Event| follower.follow_url()));
    let insisted = use_state(Vec::new);
    let mut page = Page {
        profile: props.profile.0.clone(),
        view: store.get(),
        extras: store.extras(),
        time_threads: None,
        insisted,
        store,
        channels,
        preferences: props.preferences.clone(),
        supply: props.supply.clone(),
    };
    let is_in_time_order = page.view.tab == Tab::Time && !page.is_comparison();
    page.time_threads = use_query(&page, is_in_time_order.then(|| ThreadsQuery(page.view.filter.clone())));
    use_effect_with(page.profile.name.clone(), |name| {
        gloo::utils::document().set_title(&format!("{name} · Emberline"))
    });
    let status = use_query(&page, Some(StatusQuery(page.counted())));
    let is_reading = matches!(page.view.panel, Panel::Source | Panel::Assembly);
    let is_panel_alone = is_reading && page.extras.is_panel_wide;
    let overview = &page.profile.overview;
    html! {
        <ContextProvider<Page> context={page.clone()}>
            <TopBar status={status.clone()} />
            <main class="workspace">
                if page.is_comparison() {
                    <Breadcrumbs status={status.clone()} />
                    <super::comparison::ComparisonView />
                } else {
                    if overview.span_ns.is_some() || overview.threads > 1 {
                        <ThreadTracks />
                    }
                    if overview.metrics.iter().any(|metric| metric.name == MetricName::Spans.as_str()) {
                        <super::spans::SpanBar />
                    }
                    <Toolbar />
                    <Breadcrumbs status={status.clone()} />
                    <div class={classes!("split", is_panel_alone.then_some("panel-alone"), is_reading.then_some("reading"))}>
                        <div class="stage">
                            <TabContent />
                            <Legend status={status.clone()} />
                        </div>
                        if page.view.panel != Panel::Closed {
                            <Splitter />
                            <SidePanel {status} />
                        }
                    </div>
                }
                <Preview />
                <Menu />
                <Shortcuts />
                {super::provenance::choosers(&page)}
            </main>
        </ContextProvider<Page>>
    }
}
