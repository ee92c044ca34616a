//! Keeps questions from queueing up.

use super::Engine;
use emberline_shared::query::{AnyQuestion, Question, Request};
use gloo::timers::future::TimeoutFuture;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use yew::Callback;

/// The worker answers in order, so what is slow and secondary lets the graph's question go first.
#[derive(Clone, Copy, PartialEq)]
enum Urgency {
    Graph,
    AfterGraph,
    WhenIdle,
}

const FRAME_MS: u32 = 16;
/// A view may have no graph at all.
pub const MOST_FRAMES_WAITED: u32 = 12;
const IDLE_MS: u32 = 200;

/// Asks one kind of question, one at a time. Of those that come meanwhile only the last is asked,
/// so a moving pointer never builds a queue.
pub struct Asker<Q>(Rc<Line>, std::marker::PhantomData<Q>);

/// In bytes, so that it is compiled once for all kinds.
struct Line {
    engine: Rc<Engine>,
    latest: RefCell<Option<Vec<u8>>>,
    busy: Cell<bool>,
    answered: Callback<Vec<u8>>,
}

impl<Q: Question> Asker<Q> {
    pub fn new(engine: Rc<Engine>, answered: Callback<Q::Reply>) -> Self {
        let answered =
            Callback::from(move |bytes: Vec<u8>| drop(postcard::from_bytes(&bytes).map(|found| answered.emit(found))));
        Self(Rc::new(Line { engine, latest: RefCell::new(None), busy: Cell::new(false), answered }), Default::default())
    }

    pub fn ask(&self, query: Option<Q>) {
        let question = query.map(Question::into_any);
        let urgency = question.as_ref().map_or(Urgency::Graph, urgency_of);
        self.0.ask(question.map(super::encode), urgency);
    }
}

fn urgency_of(question: &AnyQuestion) -> Urgency {
    let request = match question {
        AnyQuestion::Query(request) => request,
        AnyQuestion::Reading(_) | AnyQuestion::Rows(_) => return Urgency::Graph,
        _ => return Urgency::AfterGraph,
    };
    match **request {
        Request::FindingsQuery(_) => Urgency::WhenIdle,
        Request::StatusQuery(_) | Request::MatchQuery(_) | Request::TracksQuery(_) => Urgency::AfterGraph,
        _ => Urgency::Graph,
    }
}

impl Line {
    async fn wait_turn(&self, urgency: Urgency) {
        let unhurried = &self.engine.frames_to_wait;
        match urgency {
            Urgency::Graph => unhurried.set(0),
            Urgency::WhenIdle => TimeoutFuture::new(IDLE_MS).await,
            Urgency::AfterGraph => {
                TimeoutFuture::new(0).await;
                while unhurried.get() > 0 {
                    unhurried.set(unhurried.get() - 1);
                    TimeoutFuture::new(FRAME_MS).await;
                }
            }
        }
    }

    fn ask(self: &Rc<Self>, request: Option<Vec<u8>>, urgency: Urgency) {
        if self.latest.replace(request) == *self.latest.borrow() || self.busy.replace(true) {
            return;
        }
        let line = self.clone();
        wasm_bindgen_futures::spawn_local(async move {
            let latest = || line.latest.borrow().clone();
            let mut asked = None;
            while let Some(request) = latest().filter(|request| Some(request) != asked.as_ref()) {
                line.wait_turn(urgency).await;
                if latest().as_ref() != Some(&request) {
                    continue;
                }
                let answer = line.engine.request(asked.insert(request)).await;
                answer
                    .filter(|_| line.latest.borrow().is_some())
                    .into_iter()
                    .for_each(|answer| line.answered.emit(answer));
            }
            line.busy.set(false);
        });
    }
}
