//! The built command, on real programs, with real perf events, as an unprivileged user.

mod calls;
mod comparing;
mod corpus;
mod debug_info;
mod endurance;
mod exchange;
mod findings;
mod languages;
mod metrics;
mod privacy;
mod reading;
mod recording;
mod serving;
mod source;
mod verdict;
mod watching;
