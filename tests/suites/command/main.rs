//! The built command, on real programs, with real perf events, as an unprivileged user.

mod findings;
mod reading;
mod recording;
mod serving;
mod verdict;
