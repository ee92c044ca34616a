//! Which profile is open, what is being done to it, and those that Back can return to.

use super::loading::{self, Origin};
use super::supply::Supply;
use super::{OpenProfile, address};
use crate::engine::Notice;
use emberline_shared::view::Extras;
use futures_channel::oneshot;
use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Poll;
use yew::prelude::*;

/// A file on disk costs nothing to keep, but one that was fetched or merged is held by the browser.
const MOST_EARLIER_FILES: usize = 16;

/// How a profile comes to be opened, which decides what becomes of the view in the address.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// The address may be a view of it: it was named there, or is the first to be dropped on a link.
    Expected,
    Another,
    /// The open one with other source, or with its sides swapped. It has the same ids.
    Revised,
}

#[derive(Clone, Default)]
pub struct Desk {
    pub open: Option<Open>,
    pub loading: Option<Loading>,
    pub job: Option<Job>,
    pub failure: Option<Failure>,
    pub remark: Option<String>,
    /// Whether the open profile has been revised, and so is worth saving.
    pub is_revised: bool,
    earlier: Vec<Earlier>,
}

#[derive(Clone)]
pub struct Open {
    pub attempt: u32,
    pub profile: Rc<OpenProfile>,
}

#[derive(Clone)]
pub struct Loading {
    attempt: u32,
    pub name: String,
    pub share: Option<f64>,
}

/// The work of supplying source.
#[derive(Clone)]
pub struct Job {
    pub doing: String,
    /// The work ends when this is taken.
    leash: Rc<Cell<Option<oneshot::Sender<()>>>>,
}

#[derive(Clone)]
pub struct Failure {
    pub message: String,
    /// Whether it was the open profile's worker that failed.
    pub can_restart: bool,
}

#[derive(Clone)]
struct Earlier {
    stamp: String,
    name: String,
    file: web_sys::Blob,
}

pub enum Change {
    Started(Loading),
    Noticed(u32, Notice),
    Opened(Open, Arrival),
    /// The address is now a view of a file that this page no longer has.
    Closed,
    JobStarted(Job),
    JobProgressed(String),
    /// With what came of it. `None` cancels it.
    JobEnded(Option<String>),
    Refused(String),
    Dismissed,
}

impl Reducible for Desk {
    type Action = Change;

    fn reduce(self: Rc<Self>, change: Change) -> Rc<Self> {
        let mut desk = Self::clone(&self);
        match change {
            Change::Started(loading) => {
                desk.end_job();
                desk.loading = Some(loading);
                desk.failure = None;
            }
            Change::Noticed(attempt, notice) => desk.notice(attempt, notice),
            Change::Opened(open, arrival) => {
                if desk.loading.take_if(|loading| loading.attempt == open.attempt).is_some() {
                    desk.take_up(open, arrival);
                }
            }
            Change::Closed => {
                desk.end_job();
                desk.open = None;
                desk.loading = None;
                desk.is_revised = false;
                desk.remark =
                    Some("This address is a view of a file that was open before. Open that again to see it.".into());
            }
            Change::JobStarted(job) => {
                desk.end_job();
                desk.job = Some(job);
                desk.failure = None;
                desk.remark = None;
            }
            Change::JobProgressed(doing) => desk.job = desk.job.map(|job| Job { doing, ..job }),
            Change::JobEnded(outcome) => {
                desk.end_job();
                desk.remark = Some(outcome.unwrap_or("Cancelled. The profile is as it was.".into()));
            }
            Change::Refused(message) => desk.failure = Some(Failure { message, can_restart: false }),
            Change::Dismissed => {
                desk.failure = None;
                desk.remark = None;
            }
        }
        desk.into()
    }
}

impl Desk {
    /// The file that an entry of the browser's history is a view of, if it was opened since the page was loaded.
    pub fn earlier_file(&self, stamp: &str) -> Option<Origin> {
        let earlier = self.earlier.iter().find(|earlier| earlier.stamp == stamp)?;
        Some(Origin::File { name: earlier.name.clone(), file: earlier.file.clone() })
    }

    fn end_job(&mut self) {
        if let Some(job) = self.job.take() {
            job.leash.take();
        }
    }

    fn notice(&mut self, attempt: u32, notice: Notice) {
        let loading = self.loading.as_mut().filter(|loading| loading.attempt == attempt);
        match (notice, loading) {
            (Notice::Progress(share), Some(loading)) => loading.share = Some(share),
            (Notice::Failed(reason), Some(loading)) => {
                let message = format!("Cannot open {}: {reason}.", loading.name);
                self.failure = Some(Failure { message, can_restart: false });
                self.loading = None;
            }
            (Notice::Failed(reason), None) if self.open.as_ref().is_some_and(|open| open.attempt == attempt) => {
                let message = format!("What is shown no longer follows your changes: {reason}.");
                self.failure = Some(Failure { message, can_restart: true });
                self.end_job();
            }
            _ => {}
        }
    }

    fn take_up(&mut self, open: Open, arrival: Arrival) {
        let OpenProfile { name, file, identity, windows, .. } = &*open.profile;
        let stamp = &identity.of_whole;
        self.is_revised = arrival == Arrival::Revised;
        if !self.is_revised {
            self.remark = None;
        }
        let fragment = address::fragment();
        let mut extras = Extras::from_fragment(&fragment);
        let is_anothers = address::stamp().is_some_and(|other| other != *stamp)
            || extras.owner.as_ref().is_some_and(|owner| *owner != identity.of_ids);
        match arrival {
            Arrival::Another => address::start_anew(stamp, self.open.is_some(), windows.as_deref()),
            Arrival::Expected if is_anothers && !fragment.is_empty() => {
                address::replace(Some(stamp), "");
                self.remark = Some(format!("The address was a view of another profile, so {name} is shown whole."));
            }
            Arrival::Revised if extras.owner.is_some() => {
                extras.owner = Some(identity.of_ids.clone());
                address::replace(
                    Some(stamp),
                    &extras.to_fragment(&emberline_shared::view::View::from_fragment(&fragment)),
                );
            }
            Arrival::Expected | Arrival::Revised => address::replace(Some(stamp), &fragment),
        }
        self.earlier.retain(|earlier| earlier.stamp != *stamp);
        self.earlier.insert(0, Earlier { stamp: stamp.clone(), name: name.clone(), file: file.clone() });
        self.earlier.truncate(MOST_EARLIER_FILES);
        self.open = Some(open);
    }
}

/// Does the work that takes time, and tells the desk of it.
#[derive(Clone)]
pub struct Clerk {
    pub desk: UseReducerDispatcher<Desk>,
    pub attempts: Rc<Cell<u32>>,
}

impl Clerk {
    /// `source` is for the profile once it is open.
    pub fn open(&self, origin: Origin, arrival: Arrival, source: Option<Supply>) {
        let attempt = self.attempts.get() + 1;
        self.attempts.set(attempt);
        self.desk.dispatch(Change::Started(Loading { attempt, name: origin.name(), share: None }));
        let clerk = self.clone();
        wasm_bindgen_futures::spawn_local(async move {
            let desk = clerk.desk.clone();
            let notify = Callback::from(move |notice| desk.dispatch(Change::Noticed(attempt, notice)));
            let Some(profile) = loading::open(origin, notify).await.map(Rc::new) else { return };
            clerk.desk.dispatch(Change::Opened(Open { attempt, profile: profile.clone() }, arrival));
            if let Some(source) = source.filter(|_| clerk.attempts.get() == attempt) {
                clerk.supply(profile, source);
            }
        });
    }

    pub fn supply(&self, profile: Rc<OpenProfile>, supply: Supply) {
        let (leash, cancelled) = oneshot::channel();
        self.desk
            .dispatch(Change::JobStarted(Job { doing: supply.describe().into(), leash: Rc::new(Some(leash).into()) }));
        let clerk = self.clone();
        wasm_bindgen_futures::spawn_local(async move {
            unless(cancelled, clerk.revise(&profile, &supply)).await;
        });
    }

    async fn revise(&self, profile: &OpenProfile, supply: &Supply) {
        let report = |doing| self.desk.dispatch(Change::JobProgressed(doing));
        let Some(completion) = supply.complete(profile, &report).await else {
            return self.desk.dispatch(Change::JobEnded(Some("The profile is as it was.".into())));
        };
        if let Some(other) = supply.as_profile(&completion).await {
            return self.open(other, Arrival::Another, None);
        }
        self.desk.dispatch(Change::JobEnded(Some(completion.message)));
        if let Some(bytes) = completion.bundle {
            let file = gloo::file::Blob::new(&bytes[..]).into();
            self.open(Origin::File { name: profile.name.clone(), file }, Arrival::Revised, None);
        }
    }
}

/// Drops the work unfinished if `end` comes first.
pub async fn unless<T>(mut end: impl Future + Unpin, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    poll_fn(|context| match Pin::new(&mut end).poll(context) {
        Poll::Ready(_) => Poll::Ready(None),
        Poll::Pending => work.as_mut().poll(context).map(Some),
    })
    .await
}
