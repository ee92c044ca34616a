//! Hooks for asking the worker, listening to the window and measuring elements.

use super::Page;
use crate::engine::Asker;
use emberline_shared::query::Question;
use gloo::events::{EventListener, EventListenerOptions};
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use web_sys::{Element, ResizeObserver};
use yew::prelude::*;

/// An answer of the worker. It is equal only to itself, so comparing properties costs nothing.
pub struct Shared<T>(Rc<T>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Rc::new(value))
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

#[hook]
pub fn use_page() -> Page {
    use_context().expect("components that use the page are rendered inside the workspace")
}

/// The last answer, which lags the question by one round trip. No question clears it.
#[hook]
pub fn use_query<Q>(page: &Page, query: Option<Q>) -> Option<Shared<Q::Reply>>
where
    Q: Question,
{
    let (answer, render) = (use_mut_ref(|| None), use_force_update());
    let slot = answer.clone();
    let asker = use_memo((), |()| {
        let answered = move |value| {
            slot.replace(Some(Shared::new(value)));
            render.force_update();
        };
        Asker::<Q>::new(page.profile.engine.clone(), answered.into())
    });
    if query.is_none() {
        answer.take();
    }
    asker.ask(query);
    answer.borrow().clone()
}

/// Listens on the window, always with the handler of the latest render.
#[hook]
pub fn use_window_event<E>(name: &'static str, handler: Callback<E>)
where
    E: JsCast + 'static,
{
    let latest = use_mut_ref(Callback::noop);
    latest.replace(handler);
    use_memo((), |()| {
        EventListener::new_with_options(
            &gloo::utils::window(),
            name,
            EventListenerOptions::enable_prevent_default(),
            move |event| {
                let handler = latest.borrow().clone();
                handler.emit(event.clone().unchecked_into());
            },
        )
    });
}

/// Calls back when an element's size changes, until it is dropped.
pub struct SizeWatch {
    observer: ResizeObserver,
    _callback: Closure<dyn Fn()>,
}

impl SizeWatch {
    pub fn new(element: &Element, changed: Callback<()>) -> Option<Self> {
        let callback = Closure::<dyn Fn()>::new(move || changed.emit(()));
        let observer = ResizeObserver::new(callback.as_ref().unchecked_ref()).ok()?;
        observer.observe(element);
        Some(Self { observer, _callback: callback })
    }
}

impl Drop for SizeWatch {
    fn drop(&mut self) {
        self.observer.disconnect();
    }
}

/// An element's inner width and height, in CSS pixels. The element must be there from the first render,
/// and its siblings must keep their slots: Yew reuses elements by position, and a bare `None` takes up none.
#[hook]
pub fn use_size(node: &NodeRef) -> (f64, f64) {
    let size = use_state_eq(|| (0.0, 0.0));
    let setter = size.setter();
    use_effect_with(node.clone(), move |node| {
        let watch = node.cast::<Element>().and_then(|element| {
            let measured = element.clone();
            SizeWatch::new(
                &element,
                Callback::from(move |()| setter.set((measured.client_width().into(), measured.client_height().into()))),
            )
        });
        move || drop(watch)
    });
    *size
}
