//! Leaves the colder library files out of a short recording, which would otherwise be mostly their text.

use emberline_shared::analysis::Kind;
use emberline_shared::analysis::classify::Classifier;
use emberline_shared::profile::*;
use emberline_shared::source::supply::LEFT_OUT_AS_COLD;

/// A function with this share of any metric as its own keeps its text, however large that is.
const HOT_SHARE: f64 = 0.005;
/// The room for libraries' text, before compression. Ten seconds of CPU time have room for all that is usual.
const BYTES_A_SAMPLE: u64 = 1000;
const LEAST_BYTES: u64 = 600_000;

#[derive(Clone, Copy, Default)]
struct Heat {
    has_hot_function: bool,
    /// Of the stacks that pass through the file, by the metric in which that is largest. A stack counts for each frame.
    share: f64,
}

pub fn leave_out_cold_files(profile: &mut Profile) {
    let kinds = Classifier::new(profile, &profile.meta.claims()).kinds_of_all_files();
    let size_of = |file: FileId| Some(profile.sources.get(profile.files[file].content.as_ref()?)?.size());
    let mut files = Vec::from_iter(kinds.ids().filter(|&file| kinds[file] != Kind::Mine && size_of(file).is_some()));
    let samples: usize = profile.streams.iter().map(Stream::len).sum();
    let mut room = LEAST_BYTES.max(BYTES_A_SAMPLE * samples as u64);
    if files.iter().filter_map(|&file| size_of(file)).sum::<u64>() <= room {
        return;
    }

    let heat = heat_of_files(profile);
    files.sort_by(|&a, &b| {
        let by_hot_function = heat[b].has_hot_function.cmp(&heat[a].has_hot_function);
        by_hot_function.then(heat[b].share.total_cmp(&heat[a].share))
    });
    let mut cold = Vec::new();
    for file in files {
        let size = size_of(file).unwrap_or(0);
        if heat[file].has_hot_function || size <= room {
            room = room.saturating_sub(size);
        } else {
            cold.push(file);
        }
    }
    for file in cold {
        let file = &mut profile.files[file];
        file.content = None;
        file.trust = Trust::Missing;
        file.evidence = LEFT_OUT_AS_COLD.into();
    }
    profile.forget_unused_sources();
}

fn heat_of_files(profile: &Profile) -> Table<FileId, Heat> {
    let mut heat = Table::<FileId, Heat>::filled(Heat::default(), profile.files.len());
    for metric in profile.metrics() {
        let mut of_stack = Table::<StackId, f64>::filled(0.0, profile.stacks.len());
        let mut of_function = Table::<FunctionId, f64>::filled(0.0, profile.functions.len());
        for (stream, metric) in profile.streams_of(&metric.name) {
            for (row, &stack) in stream.stack.iter().enumerate() {
                of_stack[stack] += stream.weight(metric, row);
                of_function[profile.leaf(stack).function] += stream.weight(metric, row);
            }
        }
        let whole: f64 = of_function.rows().iter().sum();
        let mut of_file = Table::<FileId, f64>::filled(0.0, profile.files.len());
        for (stack, &Stack { parent, frame }) in profile.stacks.iter().rev() {
            let weight = of_stack[stack];
            if let Some(caller) = parent {
                of_stack[caller] += weight;
            }
            let frame = &profile.frames[frame];
            for file in [frame.file, profile.functions[frame.function].file].into_iter().flatten() {
                of_file[file] += weight;
                heat[file].has_hot_function |= weight > 0.0 && of_function[frame.function] >= HOT_SHARE * whole;
            }
        }
        for (file, &weight) in of_file.iter().filter(|&(_, &weight)| weight > 0.0) {
            heat[file].share = heat[file].share.max(weight / whole);
        }
    }
    heat
}
