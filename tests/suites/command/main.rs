//! The built command, on real programs, with real perf events, as an unprivileged user.

mod corpus;
mod debug_info;
mod exchange;
mod findings;
mod privacy;
mod reading;
mod recording;
mod serving;
mod source;
mod verdict;
