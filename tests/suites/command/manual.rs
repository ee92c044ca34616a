//! Runs the manual's commands, and the examples of `--help`.

use emberline_shared::profile::CaveatKind;
use emberline_tests::*;
use std::collections::BTreeSet;
use std::process::Command;

/// These install, or run the tests themselves. `packaging/check` and `tests/run` run them.
const RUN_ELSEWHERE: [&str; 8] =
    ["cargo install", "pip install", "cargo fuzz", "tests/", "packaging/", "sudo apt", "tar ", "cargo doc"];

fn pages() -> Vec<(String, String)> {
    let docs = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .chain(["README.md", "ARCHITECTURE.md"].map(|name| root().join(name)));
    pages.map(|path| (path.display().to_string(), std::fs::read_to_string(path).unwrap())).collect()
}

fn commands_in(page: &str) -> Vec<String> {
    let blocks = page.split("```sh\n").skip(1).flat_map(|rest| rest.split("```").next().unwrap().lines());
    let commands = blocks.filter(|line| !line.is_empty() && !RUN_ELSEWHERE.iter().any(|start| line.starts_with(start)));
    commands.map(|line| line.replace("cargo run --profile demo --", "emberline")).collect()
}

fn helps(sandbox: &Sandbox) -> Vec<(String, String)> {
    let top = sandbox.run("--help").succeeds().stdout;
    let listed = top.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap().lines();
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    names
        .filter(|name| *name != "help")
        .chain([""])
        .map(|name| (name.into(), sandbox.run(&format!("{name} --help")).succeeds().stdout))
        .collect()
}

/// A folder with all that the examples name.
fn furnished() -> Sandbox {
    let sandbox = Sandbox::default();
    let program = "#include <stdlib.h>\nvoid *volatile kept;\n__attribute__((noipa)) int parse_row(int row) {\n  for (volatile int turn = 0; turn < 3000000; turn++);\n  \
                   return row * 2;\n}\nint main(void) {\n  for (int row = 0; row < 20; row++) kept = malloc(100000 + parse_row(row));\n}\n";
    sandbox.write("app.c", program);
    sandbox.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[workspace]\n");
    sandbox.shell(&format!(
        "cp {:?} .; mkdir -p src tests benches capture/demo; cp {:?} capture/demo",
        built("cargo-emberline"),
        root().join("capture/demo/bookworm.rs")
    ));
    sandbox.shell(
        "echo 'fn main() {}' > src/main.rs; touch tests/parser.rs benches/parse.rs
         gcc -O2 -g app.c -o app; cp app server; cp app old-app; ./emberline record -- ./app
         for name in old new a1 a2 b1 b2 monday from-production; do cp profile.ember $name.ember; done
         git init -qb main; git add app.c; git -c user.name=test -c user.email=test commit -qm all; printf '/*\n' > .git/info/exclude
         ./emberline export profile.ember --format pprof -o cpu.pprof; cp cpu.pprof tuesday.pb.gz
         perf record -q -N --all-user -e cpu-clock -o perf.data ./app
         ./emberline record -o killed.ember -- sh -c './app; sleep 0.6; cp killed.ember.spool kept'; mv kept profile.ember.spool",
    );
    sandbox
}

/// One that serves is ended once it has said where, and one that watches once it has written a window.
fn run(sandbox: &Sandbox, page: &str, line: &str) {
    let busy =
        Running::start(Command::new("sh").args(["-c", "./app; ./app; ./app; sleep 1"]).current_dir(sandbox.path("")));
    let mut line = line.split("  #").next().unwrap().replace("1234", &busy.0.id().to_string());
    if !line.contains("--max-time") {
        line = line.replace("emberline compare ", "emberline compare --max-time 3 ");
    }
    let is_watch = line.starts_with("emberline watch");
    let is_server =
        ["emberline view", "emberline demo"].iter().any(|start| line.starts_with(start)) || line.contains(" --open");
    if line.contains("--terminal") {
        let terminal = Terminal::open(sandbox, 80, 24);
        terminal.run(&line);
        terminal.wait_for("q quit");
        return;
    }
    let script = if is_watch {
        format!("timeout --preserve-status 1 {line}")
    } else if is_server {
        format!("exec {line}")
    } else if line.contains("--fail-above") {
        // Runs as short as these may be inconclusive.
        format!("{line} || [ $? = 4 ]")
    } else {
        line
    };
    let mut shell = sandbox.with_emberline_installed("sh");
    shell.args(["-ec", &script]);
    eprintln!("{page}: {script}");
    if is_server {
        Running::start(&mut shell).line_with("http://127.0.0.1");
    } else {
        Run::of(&mut shell).succeeds();
    }
}

fn run_all(page: &str, commands: &[String], sandbox: &Sandbox) {
    // This xdg-open keeps a browser off the desk of whoever runs the tests.
    sandbox.shell("ln -sf /bin/true xdg-open; cp old.ember profile.ember");
    commands.iter().for_each(|line| run(sandbox, page, line));
}

#[test]
fn every_command_of_the_manual_runs() {
    let (sandbox, pages) = (furnished(), pages());
    assert!(pages.iter().flat_map(|(_, text)| commands_in(text)).count() > 30);
    pages.iter().for_each(|(name, text)| run_all(name, &commands_in(text), &sandbox));
    // The first investigation ends as it says.
    let [before, after] =
        ["slow.ember", "fixed.ember"].map(|file| sandbox.report(file).percent("bookworm::vocabulary", "total"));
    assert!(before > 25.0 && after < 15.0, "{before}% became {after}%");
}

#[test]
fn every_help_has_an_example_that_runs() {
    let sandbox = furnished();
    for (name, help) in helps(&sandbox) {
        let examples =
            help.rsplit_once("\nExample").unwrap_or_else(|| panic!("{name} has no example")).1.lines().skip(1);
        // `push` needs a server, which its own test has.
        let examples =
            Vec::from_iter(examples.map(|line| line.trim().to_string()).filter(|line| !line.contains("http")));
        assert!(!examples.is_empty() || name == "push", "{name}");
        run_all(&format!("{name} --help"), &examples, &sandbox);
    }
}

#[test]
fn every_option_and_link_in_the_manual_exists() {
    const OF_OTHER_PROGRAMS: &str = "--perf-prof --perf-basic-prof --interpreted-frames-native-stack --header --show-lost-events \
                                     --cap-add --no-inline --path --no-verify --its-own-flags \
                                     --strip-components --locked --features --manifest-path --target \
                                     --include-ignored --lib --no-maglev --jitless --heap-prof --no-addons --permission \
                                     --threads --profile --separate-recs --fullpath-after";
    let known = helps(&Sandbox::default()).into_iter().map(|(_, help)| help).collect::<String>() + OF_OTHER_PROGRAMS;
    let words =
        |text: &str| Vec::from_iter(text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').map(String::from));
    let known = words(&known);
    for (name, text) in pages() {
        let prose = String::from_iter(text.split("```").step_by(2));
        for option in
            words(&prose).iter().filter(|word| word.starts_with("--") && !word.starts_with("---") && word.len() > 2)
        {
            assert!(known.contains(option), "{name} names {option}");
        }
        for link in prose
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.starts_with("https:"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { name.clone().into() } else { std::path::Path::new(&name).with_file_name(file) };
            assert!(target.exists(), "{name} links to {link}");
            let anchor = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(['?', ',', '.', '`', ':', '\''], "")
            };
            let has_heading = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(heading.is_empty() || has_heading(), "{name} links to {link}");
        }
    }
}

/// The words in backticks in every column of a table that is headed by one of `headings`.
fn words_in_columns<'a>(text: &'a str, headings: &[&str]) -> BTreeSet<&'a str> {
    let mut words = BTreeSet::new();
    for table in text.split("\n\n").filter(|paragraph| paragraph.starts_with('|')) {
        let mut rows = table.lines();
        let column = rows.next().unwrap().split('|').position(|cell| headings.contains(&cell.trim()));
        let Some(column) = column else { continue };
        for row in rows {
            words.extend(row.split('|').nth(column).unwrap().split('`').skip(1).step_by(2));
        }
    }
    words
}

#[test]
fn the_manual_lists_exactly_the_kinds_of_caveat_that_exist() {
    let page = std::fs::read_to_string(root().join("docs/verdict.md")).unwrap();
    let (before_findings, _) = page.split_once("\n## Findings").unwrap();
    let mut documented = words_in_columns(before_findings, &["Kind", "`caveat_kind`"]);
    documented.remove("null");
    let existing: BTreeSet<&str> = CaveatKind::ALL.iter().map(|kind| kind.as_str()).collect();
    assert!(existing.is_subset(&documented), "not in the manual: {:?}", &existing - &documented);
    assert!(documented.is_subset(&existing), "only in the manual: {:?}", &documented - &existing);
}
