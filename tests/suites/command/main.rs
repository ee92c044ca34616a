//! The built command, on real programs, with real perf events, as an unprivileged user.

mod calls;
mod cargo;
mod comparing;
mod corpus;
mod debug_info;
mod editing;
mod endurance;
mod exchange;
mod findings;
mod frozen;
mod languages;
mod manners;
mod manual;
mod metrics;
mod names;
mod packages;
mod privacy;
mod reading;
mod recording;
mod samplers;
mod serving;
mod source;
mod system;
mod verdict;
mod watching;
