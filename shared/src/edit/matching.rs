//! Makes one function of those that are the same in two builds.

use super::rewrite::{Decisions, Edit, Retention, TextKind, rewrite};
use crate::analysis::comparison::side_of;
use crate::profile::*;
use crate::text::base_name;
use foldhash::{HashMap, HashSet};
use regex_lite::Regex;

/// What a compiler numbers or hashes anew in each build, and what stands for it.
const UNSTABLE: [(&str, &str); 9] = [
    (r"::h[0-9a-f]{16}\b| \[clone [^\]]*\]|\.(llvm|constprop|isra|part|lto_priv|__uniq|cold)\.\d+|\.cold$", ""),
    (r"(\w)\[[0-9a-f]{8,16}\]::", "$1::"),
    (r"\{\{closure\}\}", "{closure}"),
    (r"#\d+\}", "}"),
    (r"\.(func|gowrap|deferwrap)\d+(\.\d+)*", ".$1"),
    (r"(lambda\$\w+|::)\$_?\d+", "$1$$"),
    (r"\$\$Lambda(\$\d+)?([/.+]0x[0-9a-f]+|/\d+)*", "$$$$Lambda"),
    (r"(>[bd]__|DisplayClass)[\d_]+", "$1"),
    (r"\+0x[0-9a-f]+$", "+0x…"),
];

struct Names(Vec<(Regex, &'static str)>);

impl Names {
    fn new() -> Self {
        Self(UNSTABLE.iter().filter_map(|&(pattern, stand_in)| Some((Regex::new(pattern).ok()?, stand_in))).collect())
    }

    fn stable(&self, name: &str) -> String {
        // Each pattern needs one of these, and most names have none.
        if !name.contains(['.', '[', '{', '#', '$', '+'])
            && !["::h", ">b__", ">d__", "DisplayClass"].iter().any(|part| name.contains(part))
        {
            return name.into();
        }
        self.0.iter().fold(name.into(), |name, (pattern, stand_in)| pattern.replace_all(&name, *stand_in).into())
    }
}

/// The functions on the stacks of one side, in the order of their ids.
fn functions_of(profile: &Profile, side: SideName) -> Vec<FunctionId> {
    let mut is_stack_used = profile.stacks.map(|_| false);
    for stream in &profile.streams {
        let side_of = side_of(stream, &profile.strings);
        for row in (0..stream.len()).filter(|&row| side_of(row) == side) {
            is_stack_used[stream.stack[row]] = true;
        }
    }
    let mut is_function_used = profile.functions.map(|_| false);
    for (id, stack) in profile.stacks.iter().rev() {
        if is_stack_used[id] {
            is_function_used[profile.frames[stack.frame].function] = true;
            if let Some(parent) = stack.parent {
                is_stack_used[parent] = true;
            }
        }
    }
    profile.functions.ids().filter(|&function| is_function_used[function]).collect()
}

struct Matches {
    stable_names: Table<FunctionId, String>,
    /// The function that stands for each one and its matches.
    representatives: Table<FunctionId, FunctionId>,
}

impl Matches {
    /// The name decides, so a function can move to another file. Only where one side has that name in several files
    /// does the file's name count too.
    fn find(profile: &Profile) -> Self {
        let rules = Names::new();
        let stable_names = profile.functions.map(|function| rules.stable(profile.strings.get(function.name)));
        let file_names =
            profile.functions.map(|function| function.file.map(|file| base_name(&profile.files[file].path)));
        let before = functions_of(profile, SideName::Before);
        let after = functions_of(profile, SideName::After);

        let mut ambiguous_names = HashSet::default();
        for side in [&before, &after] {
            let mut first_files = HashMap::default();
            for &function in side {
                let name = &stable_names[function];
                if let Some(file) = file_names[function]
                    && *first_files.entry(name).or_insert(file) != file
                {
                    ambiguous_names.insert(name);
                }
            }
        }

        let mut representatives: Table<FunctionId, FunctionId> = profile.functions.ids().collect();
        let mut first_of_identity = HashMap::default();
        // The newer version comes first, so that a function is shown at the place where it is now.
        for &function in after.iter().chain(&before) {
            let name = &stable_names[function];
            let file = if ambiguous_names.contains(name) { file_names[function] } else { None };
            representatives[function] = *first_of_identity.entry((name, file)).or_insert(function);
        }
        Self { stable_names, representatives }
    }
}

impl Decisions for Matches {
    fn retention(&self) -> Retention {
        Retention::Used
    }

    fn function_for(&self, function: FunctionId) -> FunctionId {
        self.representatives[function]
    }

    fn text(&mut self, kind: TextKind, _: &str) -> Edit {
        match kind {
            TextKind::FunctionName(function) => Edit::Replace(self.stable_names[function].clone()),
            _ => Edit::Keep,
        }
    }
}

/// The samples must be labelled with their sides. Each frame keeps its own version of its file.
pub(super) fn unify(profile: Profile) -> Profile {
    let mut matches = Matches::find(&profile);
    rewrite(profile, &mut matches)
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_differs_between_builds_is_left_out_of_a_name() {
        let names = super::Names::new();
        assert_eq!(names.0.len(), super::UNSTABLE.len());
        for (one, other) in [
            ("app::f::h0123456789abcdef", "app[9f3c2b1a00aa11bb]::f.llvm.42"),
            ("f.constprop.0.isra.1", "f [clone .cold]"),
            ("main::{closure#0}", "main::{{closure}}"),
            ("main::{lambda(int)#1}::operator()", "main::{lambda(int)#2}::operator()"),
            ("main::$_0::operator()", "main::$_3::operator()"),
            ("main.run.func1", "main.run.func2.1"),
            ("A.lambda$run$0", "A.lambda$run$4"),
            ("A$$Lambda$12/0x0000000800c0.run", "A$$Lambda/0x7f00.run"),
            ("A.<>c__DisplayClass1_0.<Run>b__0", "A.<>c__DisplayClass2_0.<Run>b__1_3"),
            ("app+0x11a0", "app+0x12b0"),
        ] {
            assert_eq!(names.stable(one), names.stable(other));
        }
        for name in ["sha256", "utf8.partition", "v2::read<3>", "shutil.part"] {
            assert_eq!(names.stable(name), name);
        }
    }
}
