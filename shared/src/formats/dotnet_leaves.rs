//! The exports of dotnet-trace and PerfView end each stack in a frame that says what the thread was doing. That is no
//! function, so its time is the own time of the method above it, and its word becomes a label.

use crate::profile::*;

pub const STATE_LABEL: &str = "state";
const STATES: [(&str, &str); 3] =
    [("CPU_TIME", "managed"), ("UNMANAGED_CODE_TIME", "external"), ("BLOCKED_TIME", "blocked")];

pub fn fold(builder: &mut ProfileBuilder) {
    let profile = &builder.profile;
    let mut state_of_function = profile.functions.map(|function| {
        let name = profile.strings.get(function.name);
        STATES.iter().position(|(leaf, _)| *leaf == name && function.file.is_none())
    });
    // A real function of such a name gives itself away by calling another.
    for caller in profile.stacks.rows().iter().filter_map(|stack| stack.parent) {
        state_of_function[profile.leaf(caller).function] = None;
    }
    if state_of_function.rows().iter().all(Option::is_none) {
        return;
    }
    let words = STATES.map(|(_, word)| builder.string(word));
    let Profile { streams, stacks, frames, .. } = &mut builder.profile;
    for stream in streams {
        let mut values = Vec::new();
        for stack in &mut stream.stack {
            let Stack { parent, frame } = stacks[*stack];
            match parent.zip(state_of_function[frames[frame].function]) {
                Some((method, state)) => {
                    *stack = method;
                    values.push(Some(words[state]));
                }
                None => values.push(None),
            }
        }
        if values.iter().any(Option::is_some) {
            stream.labels.push(Label { key: STATE_LABEL.into(), values });
        }
    }
}
