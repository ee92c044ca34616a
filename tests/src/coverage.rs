//! How much of a recording of a managed language has names, lines and source.

use emberline_shared::analysis::{Kind, classify};
use emberline_shared::profile::{FileId, FunctionId, Profile, Role, Trust};
use std::collections::HashMap;
use std::path::Path;

const MANAGED_ENDINGS: [&str; 10] = [".java", ".kt", ".scala", ".js", ".cjs", ".mjs", ".ts", ".py", ".rb", ".cs"];

/// Each share is of CPU time, in percent.
pub struct Coverage {
    /// The innermost frame has a name, and the time is not `(unattributed)`.
    pub named: f64,
    /// Some frame is `[generated code]`.
    pub generated: f64,
    pub cut: f64,
    /// Of all the frames of the language in all stacks.
    pub with_line: f64,
    /// Of the innermost of those in each stack.
    pub innermost_with_line: f64,
    /// The library function of the language that is most often the innermost one, and what there is of its source.
    pub hottest_library: Option<(String, Trust)>,
}

impl Coverage {
    pub fn of(bundle: &Path) -> Self {
        let profile = emberline_shared::bundle::read(&std::fs::read(bundle).unwrap(), &|_| {}).unwrap();
        let kinds = classify::kinds(&profile);
        let mut sums = HashMap::<&str, f64>::new();
        let mut libraries = HashMap::<(FunctionId, FileId), f64>::new();
        for row in profile.rows_by_thread("cpu").into_values().flatten() {
            let mut add = |key, count: usize| *sums.entry(key).or_default() += row.weight * count as f64;
            let frames: Vec<_> = profile.ancestry(row.stack).map(|stack| profile.leaf(stack)).collect();
            let has = |name: &str| frames.iter().any(|frame| profile.function_name(frame.function) == name);
            add("all", 1);
            add("named", (profile.functions[frames[0].function].role == Role::Named && !has("(unattributed)")).into());
            add("generated", has("[generated code]").into());
            add("cut", has("[cut stack]").into());
            let managed: Vec<_> =
                frames.iter().filter(|frame| managed_file(&profile, frame.function).is_some()).collect();
            add("frames", managed.len());
            add("lines", managed.iter().filter(|frame| frame.line.is_some()).count());
            let Some(innermost) = managed.first() else { continue };
            add("innermost", 1);
            add("innermost lines", innermost.line.is_some().into());
            if kinds[innermost.function] != Kind::Mine {
                let file = managed_file(&profile, innermost.function).unwrap();
                *libraries.entry((innermost.function, file)).or_default() += row.weight;
            }
        }
        let percent =
            |part: &str, whole: &str| 100.0 * sums.get(part).unwrap_or(&0.0) / sums.get(whole).unwrap_or(&0.0);
        let hottest = libraries.into_iter().max_by(|one, other| one.1.total_cmp(&other.1));
        Self {
            named: percent("named", "all"),
            generated: percent("generated", "all"),
            cut: percent("cut", "all"),
            with_line: percent("lines", "frames"),
            innermost_with_line: percent("innermost lines", "innermost"),
            hottest_library: hottest
                .map(|((function, file), _)| (profile.function_name(function).into(), profile.files[file].trust)),
        }
    }
}

fn managed_file(profile: &Profile, function: FunctionId) -> Option<FileId> {
    let file = profile.functions[function].file?;
    let path = &profile.files[file].path;
    (path.starts_with("node:") || MANAGED_ENDINGS.iter().any(|ending| path.ends_with(ending))).then_some(file)
}
