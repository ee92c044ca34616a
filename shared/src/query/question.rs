//! Every question that the page can ask. [`Request`] was released, and cannot grow, so newer ones stand beside it.

use super::{Encoder, Query, Request, Session};
use crate::quality::Sampler;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A [`Query`], or a newer question.
pub trait Question: Clone + PartialEq + 'static {
    type Reply: DeserializeOwned;

    fn into_any(self) -> AnyQuestion;
}

/// Any one question.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub enum AnyQuestion {
    Query(Box<Request>),
    Samplers,
}

impl AnyQuestion {
    pub fn answer<E: Encoder>(&self, session: &mut Session, encoder: E) -> E::Output {
        match self {
            Self::Query(request) => request.answer(session, encoder),
            Self::Samplers => encoder.encode(&Sampler::all_in(&session.profile)),
        }
    }

    /// See [`Request::answer_common`].
    pub fn answer_common<E: Encoder>(&self, session: &mut Session, encoder: E) -> Option<E::Output> {
        match self {
            Self::Query(request) => request.answer_common(session, encoder),
            Self::Samplers => Some(encoder.encode(&Sampler::all_in(&session.profile))),
        }
    }
}

impl<Q: Query> Question for Q {
    type Reply = Q::Answer;

    fn into_any(self) -> AnyQuestion {
        AnyQuestion::Query(Box::new(self.into()))
    }
}

/// Which samplers took a recording's samples.
#[derive(Clone, PartialEq)]
pub struct SamplersQuestion;

impl Question for SamplersQuestion {
    type Reply = Vec<Sampler>;

    fn into_any(self) -> AnyQuestion {
        AnyQuestion::Samplers
    }
}
