//! Finds paths inside other text, and cuts them down to their base names.
//!
//! A folder's name can hold spaces and nearly any sign, so the end of a path cannot be told for sure. In doubt, more is
//! cut: a path is taken to run up to the last slash before the next path starts.

use crate::source::policy::is_source_extension;

const SEPARATORS: [char; 2] = ['/', '\\'];
/// What can stand right before a path: `file=/a`, `(/a`, `JS:*/a`.
const OPENERS: &str = "=:,;([{<\"'`@*^|";
/// The openers that also end an earlier path. The others are too common at the end of a folder's name.
const DIVIDERS: &str = "=:,;(\"'";

/// For a function's name or a message, in which a slash need not be part of a path: `net/http.Serve`, `kworker/0:1`.
pub(super) fn without_folders(text: &str) -> String {
    if !text.contains(SEPARATORS) {
        return text.into();
    }
    let words: Vec<String> = without_rooted_folders(text).split(' ').map(without_relative_folders).collect();
    words.join(" ")
}

/// For one word of a command, in which any slash is taken for that of a path. The name of an option stays.
pub(super) fn argument_without_folders(argument: &str) -> String {
    let (option, value) = match argument.split_once('=') {
        Some((name, value)) if name.starts_with('-') && !name.contains(SEPARATORS) => (&argument[..=name.len()], value),
        _ => ("", argument),
    };
    let value = without_rooted_folders(value);
    format!("{option}{}", after_last_separator(&value))
}

fn after_last_separator(text: &str) -> &str {
    text.rsplit(SEPARATORS).next().unwrap_or(text)
}

/// Cuts the paths whose start is plain to see: `/a/b`, `~/a/b`, `../a/b`, `C:\a\b`, `\\host\a` and `scheme://host/a`.
fn without_rooted_folders(text: &str) -> String {
    let mut kept = String::new();
    // Where the path that is being passed over starts, or else the text that is still to be kept.
    let mut start = 0;
    let mut is_in_path = false;
    for (at, _) in text.match_indices(SEPARATORS) {
        let Some(root) = root_before(text, at) else { continue };
        let opener = text[..root].chars().next_back();
        let is_new_path = !is_in_path || opener.is_some_and(|c| c.is_whitespace() || DIVIDERS.contains(c));
        if is_new_path && root >= start {
            kept += if is_in_path { after_last_separator(&text[start..root]) } else { &text[start..root] };
            start = root;
            is_in_path = true;
        }
    }
    kept + if is_in_path { after_last_separator(&text[start..]) } else { &text[start..] }
}

/// Where the path starts whose first separator is at `at`. `None` if that separator is not the first of a rooted path.
fn root_before(text: &str, at: usize) -> Option<usize> {
    let (before, rest) = text.split_at(at);
    if rest[1..].chars().next().is_none_or(char::is_whitespace) {
        return None;
    }
    if let Some(named) = before.strip_suffix(':') {
        let name_start = named.trim_end_matches(|c: char| c.is_ascii_alphanumeric()).len();
        let is_drive = named.len() - name_start == 1 && (rest.starts_with('\\') || name_start == 0);
        if is_drive || rest.starts_with("//") {
            return Some(name_start);
        }
    }
    let outside = before.trim_end_matches(['.', '~']);
    // A lone backslash is more often an escape, or part of a name in PHP.
    let is_root = rest.starts_with('/') || rest.starts_with(r"\\") || outside.len() < before.len();
    let can_start_here = outside.chars().next_back().is_none_or(|c| c.is_whitespace() || OPENERS.contains(c));
    (is_root && can_start_here).then_some(outside.len())
}

/// Cuts a word such as `(src/app/a.js:3)`, which only the ending of a source file shows to be a path.
fn without_relative_folders(word: &str) -> String {
    let Some(first_separator) = word.find(SEPARATORS) else { return word.into() };
    let base_name = after_last_separator(word);
    let file_name = base_name.split([':', ')', ']', '>', ',', '"', '\'']).next().unwrap_or(base_name);
    if !file_name.rsplit_once('.').is_some_and(|(_, extension)| is_source_extension(extension)) {
        return word.into();
    }
    let start = word[..first_separator].rfind(|c| OPENERS.contains(c)).map_or(0, |opener| opener + 1);
    format!("{}{base_name}", &word[..start])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_inside_a_name_loses_its_folders() {
        for (text, expected) in [
            ("JS:*heavy /home/u/secret/a.js:2:15", "JS:*heavy a.js:2:15"),
            ("JS:*get size /home/u/My Documents (old)/C#/a.js:2", "JS:*get size a.js:2"),
            ("JS:~ file:///home/u/a.mjs:1:1", "JS:~ a.mjs:1:1"),
            ("/opt/java/lib/libnet.so.Java_read", "libnet.so.Java_read"),
            ("py::work:/home/ü/app.py", "py::work:app.py"),
            ("(lambda at ../secret/a.cpp:3:4)", "(lambda at a.cpp:3:4)"),
            ("work (secret/lib/a.py:9)", "work (a.py:9)"),
            (r"Run in C:\Users\Jo Doe\A.cs:line 3", "Run in A.cs:line 3"),
            (r"from \\server\share\a.txt", "from a.txt"),
            ("tried /a/b/x.c, ~/c d/x.c and https://host/e/x.c.", "tried x.c, x.c and x.c."),
        ] {
            assert_eq!(without_folders(text), expected);
        }
    }

    #[test]
    fn other_slashes_in_a_name_stay() {
        for text in [
            "github.com/acme/app/server.(*Server).Run",
            "Ljava/lang/String;::hashCode",
            "A$$Lambda$12/0x0000000800c0.run",
            "Vector::operator/(double)",
            "lists:map/2",
            "kworker/0:1",
            "cpu_core/cycles/u",
            r"App\Http\Kernel::handle",
            "this / that",
        ] {
            assert_eq!(without_folders(text), text);
        }
    }

    #[test]
    fn an_argument_loses_all_before_its_last_slash() {
        for (argument, expected) in [
            ("/home/u/My Documents/in.txt", "in.txt"),
            ("My Documents/in.txt", "in.txt"),
            ("--input=My Documents/in.txt", "--input=in.txt"),
            ("year=2020/in.txt", "in.txt"),
            ("./app /a b/c > /d/e", "app c > e"),
            ("/a/one.jar:/b/two.jar", "one.jar:two.jar"),
            ("--fast", "--fast"),
        ] {
            assert_eq!(argument_without_folders(argument), expected);
        }
    }

    #[test]
    fn any_text_can_be_cut_and_no_rooted_folder_is_left() {
        let pieces = ["/", "\\", ":", "//", " ", ".", "~", "é", "C", "a.js", "(", "=", "-"];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let noise: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let text = format!("{noise} /secret/a.js {noise}");
            assert!(!without_folders(&text).contains("secret"), "{text}");
            assert!(!argument_without_folders(&text).contains("secret"), "{text}");
        }
    }
}
