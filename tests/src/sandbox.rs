//! A scratch folder in which the built command runs as an unprivileged user.

use serde_json::Value;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard};

const NOBODY: u32 = 65534;

/// Recordings disturb each other's figures, so there is one sandbox at a time.
static TURN: Mutex<()> = Mutex::new(());

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn built(program: &str) -> PathBuf {
    let own = std::env::current_exe().unwrap();
    let found = own.ancestors().map(|folder| folder.join("release").join(program)).find(|path| path.is_file());
    found.expect("the command is not built: run tests/run, or cargo build --release")
}

pub fn is_root() -> bool {
    fs::metadata("/proc/self").unwrap().uid() == 0
}

pub struct Sandbox {
    folder: tempfile::TempDir,
    _turn: MutexGuard<'static, ()>,
}

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}. tests/run installs what is needed"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let run = Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        };
        assert!(
            !run.stderr.contains("panicked at capture") && !run.stderr.contains("panicked at shared"),
            "{}",
            run.stderr
        );
        run
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, 0, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self, status: i32, phrase: &str) -> Self {
        assert_eq!(self.status, status, "{}", self.stderr);
        crate::assert_has(&self.stderr, phrase);
        self
    }
}

/// A process that is killed when the test ends, however it ends.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(
            command
                .stdout(Stdio::piped())
                .spawn()
                .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}. tests/run installs what is needed")),
        )
    }

    /// Asks it to end, so that it can end what it started, and waits.
    pub fn terminate(&mut self) {
        let _ = Command::new("sh").args(["-c", &format!("kill {}", self.0.id())]).status();
        let _ = self.0.wait();
    }

    /// The first line of its output that holds a phrase.
    pub fn line_with(&mut self, phrase: &str) -> String {
        self.try_line_with(phrase).unwrap_or_else(|| panic!("it never printed {phrase:?}"))
    }

    /// `None` if it ends first.
    pub fn try_line_with(&mut self, phrase: &str) -> Option<String> {
        let lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        lines.map(Result::unwrap).find(|line| line.contains(phrase))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let folder = tempfile::Builder::new().prefix("emberline-test-").tempdir().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        // A copy, because `nobody` may not be able to enter the checkout.
        fs::copy(built("emberline"), folder.path().join("emberline")).unwrap();
        Self { folder, _turn: turn }
    }
}

impl Sandbox {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn add_workload(&self, name: &str) {
        fs::copy(root().join("tests/workloads").join(name), self.path(name)).unwrap();
    }

    /// Runs a shell script here as the user who runs the tests, who has the compilers.
    #[track_caller]
    pub fn shell(&self, script: &str) -> Run {
        Run::of(Command::new("sh").args(["-ec", script]).current_dir(self.folder.path())).succeeds()
    }

    /// The same as the user who records, who is known to git.
    #[track_caller]
    pub fn shell_unprivileged(&self, script: &str) -> Run {
        let identity = ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"]
            .map(|key| (format!("GIT_{key}"), "test"));
        Run::of(self.unprivileged("sh").args(["-ec", script]).envs(identity)).succeeds()
    }

    /// A program to run here as the user who runs the tests, for whom Emberline is installed.
    pub fn with_emberline_installed(&self, program: &str) -> Command {
        let path = format!("{}:{}", self.folder.path().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.env("PATH", path).env_remove("CARGO_TARGET_DIR").current_dir(self.folder.path());
        command
    }

    /// All the bytes under the line of a file that has a comment. `options` begin with a metric.
    pub fn bytes_on(&self, options: &str, file: &str, comment: &str) -> f64 {
        let report = self.report(&format!("profile.ember --by line --metric {options}"));
        let line = self.line_of(file, comment);
        let is_it = |row: &&serde_json::Value| {
            row["line"] == line && row["file"].as_str().is_some_and(|path| path.ends_with(file))
        };
        report.rows().iter().filter(is_it).map(|row| row["total"].as_f64().unwrap()).fold(0.0, f64::max)
    }

    /// Every member of a bundle, inflated.
    pub fn unpacked(&self, bundle: &str) -> String {
        self.shell(&format!("unzip -p {bundle}")).stdout
    }

    /// Builds a workload as `app`, optimised and without frame pointers unless `flags` say otherwise.
    #[track_caller]
    pub fn build(&self, workload: &str, flags: &str) -> &Self {
        self.add_workload(workload);
        let compiler = match workload.rsplit('.').next() {
            Some("c") => "gcc -O2 -fomit-frame-pointer -pthread",
            Some("cpp") => "g++ -O2 -fomit-frame-pointer -pthread",
            _ => "rustc --edition 2021",
        };
        self.shell(&format!("{compiler} {workload} {flags} -o app"));
        self
    }

    /// `old.ember` and `new.ember`: five runs each of `fixed.c`. In the new one `check` has moved, and does thrice the work.
    pub fn record_two_versions(&self) {
        self.build("fixed.c", "-g").run("record --repeat 5 -o old.ember -- ./app").succeeds();
        self.shell("mkdir new; (echo '// A new line.'; sed 's/(30 +/(90 +/' fixed.c) > new/fixed.c; cd new; gcc -O2 -g fixed.c -o renamed");
        self.run("record --repeat 5 -F 1500 -o new.ember -- new/renamed").succeeds();
    }

    /// A program to run here, as `nobody` if the tests run as root.
    pub fn unprivileged(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env("HOME", self.folder.path()).stdin(Stdio::null());
        for name in [
            "DEBUGINFOD_URLS",
            "XDG_CACHE_HOME",
            "GITHUB_SHA",
            "CI_COMMIT_SHA",
            "BITBUCKET_COMMIT",
            "BUILD_SOURCEVERSION",
        ] {
            command.env_remove(name);
        }
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.unprivileged(self.path("emberline"));
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// Records into `profile.ember`, and reports on all of it.
    #[track_caller]
    pub fn record(&self, arguments: &str) -> Report {
        self.run(&format!("record {arguments}")).succeeds();
        self.report("profile.ember")
    }

    #[track_caller]
    pub fn report(&self, arguments: &str) -> Report {
        Report(
            serde_json::from_str(&self.run(&format!("report --json --percent-limit 0 {arguments}")).succeeds().stdout)
                .unwrap(),
        )
    }

    /// The number of the line of a file that holds a phrase.
    pub fn line_of(&self, name: &str, phrase: &str) -> usize {
        self.read(name).lines().position(|line| line.contains(phrase)).unwrap() + 1
    }
}

/// The output of `report --json`.
pub struct Report(pub Value);

impl std::ops::Index<&str> for Report {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        &self.0[key]
    }
}

impl Report {
    pub fn rows(&self) -> &[Value] {
        self["rows"].as_array().unwrap()
    }

    #[track_caller]
    pub fn row(&self, function: &str) -> &Value {
        self.rows()
            .iter()
            .find(|row| row["function"] == function)
            .unwrap_or_else(|| panic!("no {function} in {:#}", self["rows"]))
    }

    /// A function's `self` or `total` in percent; zero if it has no row.
    pub fn percent(&self, function: &str, column: &str) -> f64 {
        let rows = self.rows().iter().filter(|row| row["function"] == function);
        100.0 * rows.map(|row| row[column].as_f64().unwrap()).sum::<f64>() / self["total"].as_f64().unwrap()
    }

    /// The percentage of the sampled stacks that hold a function. Time that is `(unattributed)` has no stack.
    pub fn percent_of_stacks(&self, function: &str) -> f64 {
        let rows = self.rows().iter().filter(|row| row["function"] == function);
        100.0 * rows.map(|row| row["total_samples"].as_f64().unwrap()).sum::<f64>() / self.samples()
    }

    pub fn samples(&self) -> f64 {
        self["samples"].as_f64().unwrap()
    }

    /// Asserts a function's total, and that the tolerance is at least four standard errors.
    #[track_caller]
    pub fn assert_share(&self, function: &str, percent: f64, points: f64) {
        let error = (percent * (100.0 - percent) / self.samples()).sqrt();
        assert!(points >= 4.0 * error, "{} samples are too few for a tolerance of {points} points", self.samples());
        let found = self.percent(function, "total");
        assert!((found - percent).abs() <= points, "{function} has {found:.1}%, not {percent}% ± {points}");
    }

    pub fn caveats(&self) -> Vec<&str> {
        kinds(&self["quality"]["caveats"])
    }

    pub fn findings(&self) -> Vec<&str> {
        kinds(&self["findings"])
    }
}

fn kinds(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| entry["kind"].as_str().unwrap()).collect()
}
