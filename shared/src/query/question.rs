//! Every question that the page can ask. [`Request`] was released, and cannot grow, so newer ones stand beside it.

use super::shares::LabelShares;
use super::*;
use crate::analysis::comparison::Headline;
use crate::profile::{Behaviour, Identity};
use crate::quality::Sampler;

/// A [`Query`], or a newer question.
pub trait Question: Clone + PartialEq + 'static {
    type Reply: DeserializeOwned;

    fn into_any(self) -> AnyQuestion;
}

impl<Q: Query> Question for Q {
    type Reply = Q::Answer;

    fn into_any(self) -> AnyQuestion {
        AnyQuestion::Query(Box::new(self.into()))
    }
}

/// Each is a variant, its question and the reply that the question's `answer` gives.
macro_rules! questions {
    (common: $($common:ident($c:ty) -> $cr:ty),*; rare: $($rare:ident($r:ty) -> $rr:ty),*;) => {
        /// Any one question.
        #[derive(Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum AnyQuestion {
            Query(Box<Request>),
            $($common(Box<$c>),)*
            $($rare(Box<$r>),)*
        }

        impl AnyQuestion {
            pub fn answer<E: Encoder>(&self, session: &mut Session, encoder: E) -> E::Output {
                match self {
                    Self::Query(request) => request.answer(session, encoder),
                    $(Self::$common(question) => encoder.encode(&question.answer(session)),)*
                    $(Self::$rare(question) => encoder.encode(&question.answer(session)),)*
                }
            }

            /// See [`Request::answer_common`].
            pub fn answer_common<E: Encoder>(&self, session: &mut Session, encoder: E) -> Option<E::Output> {
                match self {
                    Self::Query(request) => request.answer_common(session, encoder),
                    $(Self::$common(question) => Some(encoder.encode(&question.answer(session))),)*
                    $(Self::$rare(_))|* => None,
                }
            }
        }

        questions!($($common($c) -> $cr,)* $($rare($r) -> $rr,)*);
    };
    ($($variant:ident($question:ty) -> $reply:ty,)*) => {
        $(impl Question for $question {
            type Reply = $reply;

            fn into_any(self) -> AnyQuestion {
                AnyQuestion::$variant(Box::new(self))
            }
        })*
    };
}

questions! {
    common:
        Samplers(SamplersQuestion) -> Vec<Sampler>,
        Identity(IdentityQuestion) -> Identity,
        Reading(ReadingQuestion) -> Option<Reading>,
        Rows(RowsQuestion) -> TableRows,
        Tracks(TracksQuestion) -> Tracks,
        ThreadNames(ThreadNamesQuestion) -> Vec<String>,
        LabelChoices(LabelChoicesQuestion) -> LabelShares,
        Spans(SpansQuestion) -> Spans,
        TrackSpans(TrackSpansQuestion) -> Vec<(u32, Vec<SpanMark>)>,
        Tail(TailQuestion) -> Option<Tail>,
        Memory(MemoryQuestion) -> Option<MemoryTrack>,
        CallList(CallListQuestion) -> CallLists,
        Pattern(PatternQuestion) -> Option<String>;
    rare:
        EditSource(EditSourceQuestion) -> Completion,
        CallTree(CallTreeQuestion) -> Option<Vec<Outline>>,
        Behaviour(BehaviourQuestion) -> Option<Behaviour>,
        Headline(HeadlineQuestion) -> Option<Headline>,
        FunctionChange(FunctionChangeQuestion) -> Option<FunctionChange>;
}

/// Which samplers took a recording's samples.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SamplersQuestion;

impl SamplersQuestion {
    fn answer(&self, session: &Session) -> Vec<Sampler> {
        Sampler::all_in(&session.profile)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct IdentityQuestion;

impl IdentityQuestion {
    fn answer(&self, session: &Session) -> Identity {
        session.profile.identity()
    }
}

/// How the recorded calls of a comparison's sides differ.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct BehaviourQuestion;

impl BehaviourQuestion {
    fn answer(&self, session: &Session) -> Option<Behaviour> {
        session.profile.meta.behaviour()
    }
}
