//! A CPU with several kinds of core has a counter for each kind, and perf records an event once with each.

use crate::profile::*;

const CORE_LABEL: &str = "core";

/// The kind of core and the plain name of an event such as `cpu_atom/cycles/u` or `armv8_cortex_a53/cycles:P/`.
fn split(event: &str) -> Option<(&str, String)> {
    let (core, rest) = event.split_once('/')?;
    let (name, modifiers) = rest.rsplit_once('/')?;
    let is_core = ["cpu_", "armv", "apple_"].iter().any(|start| core.starts_with(start));
    let plain = if modifiers.is_empty() { name.into() } else { format!("{name}:{modifiers}") };
    is_core.then_some((core, plain))
}

/// Gives the events that differ only in their kind of core one metric, and that kind as a label. Each keeps its own
/// metric too.
pub fn join(builder: &mut ProfileBuilder, streams: &mut [Stream]) {
    let mut kinds_of_event = foldhash::HashMap::<String, usize>::default();
    for (_, plain) in streams.iter().filter_map(|stream| split(&stream.event)) {
        *kinds_of_event.entry(plain).or_default() += 1;
    }
    for stream in streams {
        if let Some((core, plain)) = split(&stream.event)
            && kinds_of_event[&plain] > 1
        {
            let values = vec![Some(builder.string(core)); stream.len()];
            stream.labels.push(Label { key: CORE_LABEL.into(), values });
            stream.metrics.insert(0, Metric { name: plain, ..stream.metrics[0].clone() });
        }
    }
}
