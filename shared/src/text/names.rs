//! Cuts C++, Rust, Java, Go and Ruby names down to the part that matters.

/// Code that stands for several functions is named `one | other (folded)`.
const FOLDED_SEPARATOR: &str = " | ";
const FOLDED_ENDING: &str = " (folded)";

/// `<alloc::vec::Vec<T> as core::clone::Clone>::clone` gives `Vec::clone`. A Java or Ruby name keeps its class and method, and a Go
/// name the last part of its package's path. Names of other languages are left as they are.
pub fn short(name: &str) -> String {
    for_each_function(name, short_of_one)
}

/// Cuts a name down, or each of the names of folded code.
fn for_each_function(name: &str, cut: fn(&str) -> String) -> String {
    let Some(folded) = name.strip_suffix(FOLDED_ENDING) else { return cut(name) };
    let mut names: Vec<_> = folded.split(FOLDED_SEPARATOR).map(cut).collect();
    names.dedup();
    names.join(FOLDED_SEPARATOR) + FOLDED_ENDING
}

fn short_of_one(name: &str) -> String {
    if let Some(short) =
        without_java_package(name).or_else(|| without_go_path(name)).or_else(|| without_ruby_modules(name))
    {
        return short.into();
    }
    let parts = path_parts(name);
    let anonymous = |part: &str| part.starts_with('{') || part == "operator()";
    let first = match parts.iter().rposition(|part| !anonymous(part)) {
        Some(last_named) if last_named + 1 < parts.len() => last_named,
        _ => parts.len().saturating_sub(2),
    };
    let mut kept = parts[first..].to_vec();
    if kept.len() > 2 && kept.last().is_some_and(|part| part == "operator()") {
        kept.pop();
    }
    kept.dedup_by(|a, b| a == b && anonymous(a));
    kept.join("::")
}

/// `java.util.HashMap.put` gives `HashMap.put`. With a package of one word, it could as well be a method in Go.
fn without_java_package(name: &str) -> Option<&str> {
    let package = java_package(name).filter(|package| package.contains('.'))?;
    Some(&name[package.len() + 1..])
}

/// `java.util` of `java.util.HashMap.put`.
pub(crate) fn java_package(name: &str) -> Option<&str> {
    let (owner, _) = name.rsplit_once('.')?;
    let (package, class) = owner.rsplit_once('.')?;
    let is_package = package.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '.'));
    (is_package && class.starts_with(|c: char| c.is_ascii_uppercase())).then_some(package)
}

/// `net/http.(*conn).serve` gives `http.(*conn).serve`.
fn without_go_path(name: &str) -> Option<&str> {
    let is_in_path = |c: char| c.is_ascii_alphanumeric() || "/._-%~".contains(c);
    let (folders, last) = name.split(|c| !is_in_path(c)).next()?.rsplit_once('/')?;
    let is_go = name.starts_with(|c: char| c.is_ascii_lowercase()) && last.contains('.') && !name.contains([' ', ':']);
    is_go.then(|| &name[folders.len() + 1..])
}

/// `Shop::Cart#<<` gives `Cart#<<`, and so does that itself. The signs in such a name are no brackets.
fn without_ruby_modules(name: &str) -> Option<&str> {
    let (owner, method) = name.split_once(['#', '.'])?;
    let is_constant =
        |part: &str| part.starts_with(char::is_uppercase) && part.chars().all(|c| c.is_alphanumeric() || c == '_');
    let is_ruby = owner.split("::").all(is_constant)
        && (owner.contains("::") || name[owner.len()..].starts_with('#'))
        && !method.contains("::");
    is_ruby.then(|| &name[owner.rfind("::").map_or(0, |at| at + "::".len())..])
}

/// The name without generic arguments or parameters, which all its instances share.
pub fn generic(name: &str) -> String {
    for_each_function(name, |name| path_parts(name).join("::"))
}

/// The last two parts of a name with their generic arguments: `lib::Vec<std::string>::push(int)` gives
/// `Vec<string>::push`.
pub(crate) fn with_arguments(name: &str) -> String {
    let mut cut = Unqualified::of(name);
    cut.text.truncate(cut.parameters.unwrap_or(cut.text.len()));
    cut.text.split_off(cut.last_two_parts)
}

/// As [`with_arguments`], with the parameters too.
pub(crate) fn with_parameters(name: &str) -> String {
    let mut cut = Unqualified::of(name);
    cut.text.split_off(cut.last_two_parts)
}

/// A name in which the types in brackets have lost their namespaces, and where its parts start.
struct Unqualified {
    text: String,
    last_two_parts: usize,
    /// Where the parameters of the last part start.
    parameters: Option<usize>,
}

impl Unqualified {
    fn of(name: &str) -> Self {
        let mut cut = Self { text: String::new(), last_two_parts: 0, parameters: None };
        let mut last_part = 0;
        let mut depth = 0usize;
        for (index, piece) in name.replace("(anonymous namespace)::", "").split("::").enumerate() {
            let before_word = cut.text.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
            if depth > 0 && before_word < cut.text.len() {
                cut.text.truncate(before_word);
            } else if index > 0 {
                cut.text += "::";
                if depth == 0 {
                    cut.last_two_parts = last_part;
                    last_part = cut.text.len();
                    cut.parameters = None;
                }
            }
            for c in piece.chars() {
                let is_operator = cut.text.trim_end_matches(['<', '>', '-']).ends_with("operator");
                // Go writes a method's receiver in parentheses, after a dot.
                if c == '(' && depth == 0 && cut.text.len() > last_part && !cut.text.ends_with('.') {
                    cut.parameters = Some(cut.text.len());
                }
                match c {
                    '<' | '>' if is_operator || cut.text.ends_with('-') => {}
                    '<' | '(' | '[' | '{' => depth += 1,
                    '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
                    _ => {}
                }
                cut.text.push(c);
            }
        }
        cut
    }
}

/// The Rust crate or C++ namespace that a name starts with.
pub fn root(name: &str) -> Option<&str> {
    let name = name.trim_start_matches(['<', '&', '*']).trim_start_matches("mut ");
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
    let first = name.split_once("::")?.0;
    if is_word(first) {
        return Some(first);
    }
    // `<u8 as core::fmt::Display>::fmt`: the type names no crate, so take the trait's.
    first.rsplit_once(" as ").map(|(_, word)| word).filter(|word| is_word(word))
}

fn path_parts(name: &str) -> Vec<String> {
    let native = name.contains("::")
        || name.find(['<', '(']).is_some_and(|at| at > 0 && !name[..at].contains([' ', '/', ':', '*']))
            && (name.ends_with([')', '>']) || name.ends_with(") const"));
    // Java's `List.<init>` has no generic arguments.
    let native = native && (name.contains("::") || !name.contains(".<"));
    let mut parts = Vec::new();
    if native && without_ruby_modules(name).is_none() {
        let name = name.replace("(anonymous namespace)::", "");
        let (owner, rest) = split_owner(&name);
        push_parts(owner, &mut parts);
        push_parts(rest, &mut parts);
    }
    if parts.is_empty() {
        parts.push(name.into());
    }
    parts
}

/// Splits `<Type as Trait>::method` into `Type` and `::method`.
fn split_owner(name: &str) -> (&str, &str) {
    if !name.starts_with('<') {
        return ("", name);
    }
    let end = closing(name);
    let inside = name[1..end].strip_suffix('>').unwrap_or(&name[1..end]);
    let (owner, implemented) = inside.split_once(" as ").unwrap_or((inside, ""));
    (more_telling(owner, implemented), &name[end..])
}

/// The type, unless it is a parameter, slice or tuple, which say less than the trait does.
fn more_telling<'a>(owner: &'a str, implemented: &'a str) -> &'a str {
    let owner = owner.trim_start_matches(['&', '*', '<']);
    let owner = ["mut ", "const ", "dyn "].iter().fold(owner, |text, word| text.trim_start_matches(word));
    let nameless = owner.len() <= 1 || owner.starts_with(['[', '(']);
    if nameless && !implemented.is_empty() { implemented } else { owner }
}

fn push_parts(mut rest: &str, parts: &mut Vec<String>) {
    while !rest.is_empty() {
        let mut part = String::new();
        if let Some(symbol) = rest.strip_prefix("operator") {
            let mut length = match symbol.starts_with("()") || symbol.starts_with("[]") {
                true => 2,
                false => symbol.find(|c| !"<>=!+-*/%&|^~,".contains(c)).unwrap_or(symbol.len()),
            };
            // As in `operator>><char>`, the last sign can open the template's arguments.
            if symbol[..length].ends_with('<') && !matches!(&symbol[..length], "<" | "<<") {
                length -= 1;
            }
            part = format!("operator{}", &symbol[..length]);
            rest = &symbol[length..];
        } else if let Some(block) = rest.strip_prefix("<impl ") {
            let inside = &block[..closing(rest).saturating_sub("<impl ".len())];
            let (implemented, owner) = inside.rsplit_once(" for ").unwrap_or(("", inside));
            let path = more_telling(owner.strip_suffix('>').unwrap_or(owner), implemented);
            part =
                path.split(['<', '[', '(']).next().and_then(|path| path.rsplit("::").next()).unwrap_or_default().into();
            rest = &rest[closing(rest)..];
        } else if rest.starts_with('{') {
            let word = rest.trim_start_matches('{');
            let word = &word[..word.find(|c: char| !c.is_alphabetic()).unwrap_or(word.len())];
            part = format!("{{{word}}}");
            rest = &rest[closing(rest)..];
        }
        let mut after_parameters = false;
        while let Some(c) = rest.chars().next().filter(|_| !rest.starts_with("::")) {
            let bracket = matches!(c, '<' | '(' | '[');
            after_parameters |= c == '(';
            if !bracket && !after_parameters {
                part.push(c);
            }
            rest = &rest[if bracket { closing(rest) } else { c.len_utf8() }..];
        }
        rest = rest.strip_prefix("::").unwrap_or(rest);
        if !part.trim().is_empty() {
            parts.push(part.trim().into());
        }
    }
}

/// The offset just past the bracket that closes the one `text` starts with.
fn closing(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut depth = 0;
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' if at > 0 && bytes[at - 1] == b'-' => {}
            b'>' | b')' | b']' | b'}' => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return at + 1;
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_part_that_matters() {
        for (name, expected) in [
            ("heavy", "heavy"),
            ("demo::count_words", "demo::count_words"),
            ("<alloc::vec::Vec<T,A> as core::clone::Clone>::clone", "Vec::clone"),
            ("<T as alloc::string::ToString>::to_string", "ToString::to_string"),
            ("core::slice::<impl [T]>::contains", "slice::contains"),
            ("core::cmp::impls::<impl core::cmp::PartialEq<&B> for &A>::eq", "PartialEq::eq"),
            ("core::num::<impl u64>::wrapping_mul", "u64::wrapping_mul"),
            ("demo::main::{{closure}}::{{closure}}", "main::{closure}"),
            ("core::ptr::drop_in_place<fn() -> u8>", "ptr::drop_in_place"),
            ("std::vector<int, std::allocator<int> >::push_back(int const&)", "vector::push_back"),
            ("(anonymous namespace)::Grid::operator<<(int) const", "Grid::operator<<"),
            ("plan(int)::{lambda(Job&)#2}::operator()(Job&) const", "plan::{lambda}"),
            ("std::operator>><char, std::char_traits<char> >(std::istream&, char&)", "std::operator>>"),
            ("std::operator<<<std::char_traits<char> >(std::ostream&, char)", "std::operator<<"),
            ("heavy(unsigned long)", "heavy"),
            ("app::Never::run() | app::Often::run() (folded)", "Never::run | Often::run (folded)"),
            ("(garbage collector)", "(garbage collector)"),
            ("main.(*Server).run", "main.(*Server).run"),
            ("github.com/shop/carts.Sum[go.shape.net/url.URL]", "carts.Sum[go.shape.net/url.URL]"),
            ("net/http.(*conn).serve", "http.(*conn).serve"),
            ("main.Point.Add", "main.Point.Add"),
            ("com.sun.tools.javac.comp.Attr$1.visitApply", "Attr$1.visitApply"),
            ("java.util.ArrayList.<init>", "ArrayList.<init>"),
            ("Node.<clinit>", "Node.<clinit>"),
            ("Shop::Carts::Cart#[]", "Cart#[]"),
            ("Shop::Cart.load", "Cart.load"),
            ("Cart#<=>", "Cart#<=>"),
            ("read /etc/hosts.allow", "read /etc/hosts.allow"),
            ("<img src=x onerror=alert(1)>", "<img src=x onerror=alert(1)>"),
        ] {
            assert_eq!(short(name), expected);
        }
    }

    #[test]
    fn finds_the_crate() {
        assert_eq!(root("<&mut regex::Regex as core::fmt::Debug>::fmt"), Some("regex"));
        assert_eq!(root("<u8 as core::fmt::Display>::fmt"), Some("core"));
        assert_eq!(root("main"), None);
    }

    #[test]
    fn any_name_has_a_short_form() {
        let pieces = ["<", ">", "(", ")", "{", "}", "::", "operator", "<impl ", " as ", "é", "a", "->", "&"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let name: String = (0..random.usize(1..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(!short(&name).is_empty(), "{name}");
            assert!(with_parameters(&name).starts_with(&with_arguments(&name)), "{name}");
        }
    }
}
