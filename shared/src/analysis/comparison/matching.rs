//! Makes one function of those that are the same in two builds.

use crate::profile::*;
use crate::text::base_name;
use foldhash::HashMap;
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
        if !name.contains(|c: char| c.is_ascii_digit() || "{.[".contains(c)) {
            return name.into();
        }
        self.0.iter().fold(name.into(), |name, (pattern, stand_in)| pattern.replace_all(&name, *stand_in).into())
    }
}

/// For each name, the one file that has a function of that name, or `None` if several do.
fn homes<'a>(functions: impl Iterator<Item = (&'a str, &'a str)>) -> HashMap<&'a str, Option<&'a str>> {
    let mut homes = HashMap::default();
    for (name, file) in functions.filter(|(_, file)| !file.is_empty()) {
        homes
            .entry(name)
            .and_modify(|home: &mut Option<_>| *home = home.filter(|&home| home == file))
            .or_insert(Some(file));
    }
    homes
}

/// The name decides. Only where one side has it in several files does the file's name count too, so a function can move.
/// Each frame keeps its own version of its file.
pub fn unify(profile: &mut Profile, sides: &[Vec<FunctionId>; 2]) {
    let (rules, mut builder) = (Names::new(), ProfileBuilder::extending(std::mem::take(profile)));
    let old = &builder.profile;
    let file_of = |function: &Function| function.file.map_or("", |file| base_name(&old.files[file].path)).to_string();
    let keys = old.functions.map(|function| (rules.stable(old.strings.get(function.name)), file_of(function)));
    let homes = sides.each_ref().map(|side| homes(side.iter().map(|&id| (&*keys[id].0, &*keys[id].1))));
    let (mut first, mut same): (_, Table<FunctionId, FunctionId>) = (HashMap::default(), keys.ids().collect());
    for &id in sides[1].iter().chain(&sides[0]) {
        let (name, file) = &keys[id];
        let is_ambiguous = homes.iter().any(|homes| homes.get(&**name) == Some(&None));
        same[id] = *first.entry((name, is_ambiguous.then_some(file))).or_insert(id);
    }
    let names = keys.map(|(name, _)| builder.string(name));
    *profile = builder.finish();
    profile.functions.rows_mut().iter_mut().zip(names.rows()).for_each(|(function, &name)| function.name = name);
    profile.frames.rows_mut().iter_mut().for_each(|frame| frame.function = same[frame.function]);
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
        ["sha256", "utf8.partition", "v2::read<3>", "shutil.part"]
            .iter()
            .for_each(|name: &&str| assert_eq!(names.stable(name), *name));
    }
}
