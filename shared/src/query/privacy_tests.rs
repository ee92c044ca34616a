//! Plants a marker in every place of a profile that holds text, and looks for each in what is passed on.

use super::{ComparisonQuery, Disclosed, DisclosureQuery, Query, Redaction, Session, ShareQuery, View};
use crate::analysis::{FunctionRef, Transform};
use crate::bundle::{self, archive};
use crate::export::PageHeading;
use crate::formats::Unpacked;
use crate::profile::*;

/// Says whether a redaction must remove a marker. Any other must leave it.
type Removal = fn(Redaction) -> bool;

const NEVER: Removal = |_| false;
const SOURCE: Removal = |left_out| left_out.source;
const PATHS: Removal = |left_out| left_out.paths;
const ARGUMENTS: Removal = |left_out| left_out.arguments;
const HOST: Removal = |left_out| left_out.host;
const PATHS_OR_ARGUMENTS: Removal = |left_out| left_out.paths || left_out.arguments;
const HOST_OR_ARGUMENTS: Removal = |left_out| left_out.host || left_out.arguments;
const PATHS_OR_SOURCE: Removal = |left_out| left_out.paths || left_out.source;

struct Marker {
    text: String,
    place: &'static str,
    is_removed_by: Removal,
}

struct Planter {
    random: fastrand::Rng,
    markers: Vec<Marker>,
    /// The machine's name, which stands in several places.
    host: String,
}

impl Planter {
    fn new(seed: u64) -> Self {
        let mut planter = Self { random: fastrand::Rng::with_seed(seed), markers: Vec::new(), host: String::new() };
        planter.host = planter.word("host name", HOST);
        planter
    }

    fn word(&mut self, place: &'static str, is_removed_by: Removal) -> String {
        let text: String = (0..12).map(|_| self.random.lowercase()).collect();
        self.markers.push(Marker { text: text.clone(), place, is_removed_by });
        text
    }

    /// A path in one of the forms that profiles have. Its folder has a marker on each side of a space.
    fn path(&mut self, place: &'static str, is_removed_by: Removal) -> String {
        let first = self.word(place, is_removed_by);
        let second = self.word(place, is_removed_by);
        match self.random.u8(..5) {
            0 => format!("/home/{first} {second}/a.js"),
            1 => format!("/{first} (old), {second}/lib/a.js"),
            2 => format!(r"C:\Users\{first} {second}\a.js"),
            3 => format!("file:///{first} {second}/a.js"),
            _ => format!("../{first} {second}/a.js"),
        }
    }

    /// Text that stays, with a path in it.
    fn name(&mut self, place: &'static str) -> String {
        format!("{} {}:2:15", self.word(place, NEVER), self.path(place, PATHS))
    }

    /// Text that goes with the arguments, with a path and the machine's name in it.
    fn argument(&mut self, place: &'static str) -> String {
        let path = self.path(place, PATHS_OR_ARGUMENTS);
        format!("{} {} {path}", self.word(place, ARGUMENTS), self.host)
    }

    // The structs below are written out in full, so that a new field does not compile until it gets a marker.

    fn meta(&mut self, thread: ThreadId, stack: StackId) -> Meta {
        let machine = Machine {
            host: Some(self.host.clone()),
            kernel: Some(self.name("kernel")),
            architecture: Some(self.name("architecture")),
            cpu: Some(self.name("cpu")),
            cores: Some(2),
        };
        let message = format!("{} on {}", self.name("caveat"), self.host);
        Meta {
            origin: self.name("origin"),
            command: vec![self.path("program", PATHS), self.argument("argument")],
            started_unix_ms: Some(1),
            duration_ns: Some(1),
            exit_status: Some(0),
            machine: Some(machine),
            sampling: None,
            lost_samples: None,
            throttles: None,
            cpu_time_ns: None,
            stated_samples: Some(self.name("stated samples")),
            caveats: vec![Caveat { kind: self.name("kind of caveat"), message }],
            labels: [
                (self.word("key of a profile's label", ARGUMENTS), self.argument("profile's label")),
                ("host".into(), self.word("a window's host", HOST_OR_ARGUMENTS)),
            ]
            .into(),
            is_window: true,
            runs: None,
            sides: Some(["before", "after"].map(|place| Side { name: self.argument(place), runs: 1 })),
            calls: self.calls(thread, stack),
        }
    }

    fn calls(&mut self, thread: ThreadId, stack: StackId) -> Calls {
        let arguments = vec![
            Value::Text(self.word("text value", ARGUMENTS)),
            Value::Bytes(self.word("bytes value", ARGUMENTS).into()),
            Value::Variant(self.word("variant", ARGUMENTS), 1),
            Value::NotCaptured(self.word("reason for no value", ARGUMENTS)),
            Value::List(vec![Value::Text(self.path("path in a list", PATHS_OR_ARGUMENTS))]),
            Value::Bytes(self.path("path in bytes", PATHS_OR_ARGUMENTS).into()),
            Value::Text(self.host.clone()),
        ];
        let parameter = Parameter { name: self.name("parameter"), type_name: self.name("parameter's type") };
        let signature = Signature {
            name: self.name("traced function"),
            language: Language::C,
            parameters: vec![parameter; arguments.len()],
            result_type: self.name("result's type"),
        };
        let returned = Some(Value::Text(self.word("result", ARGUMENTS)));
        let call = Call { function: 0, thread, stack, arguments, returned, duration_ns: None };
        Calls { functions: vec![signature], rows: vec![call], added_ns: 0 }
    }

    fn file(&mut self, content: Option<String>) -> SourceFile {
        let upstream = Upstream {
            repository: Some(self.word("repository", PATHS)),
            forge: None,
            commit: self.word("commit", PATHS),
            path: self.word("path in the repository", PATHS),
            state: FileState::Modified,
        };
        SourceFile {
            path: self.path("file's folder", PATHS) + &self.word("file's base name", NEVER),
            trust: if content.is_some() { Trust::Likely } else { Trust::Missing },
            evidence: self.word("evidence", if content.is_some() { PATHS_OR_SOURCE } else { PATHS }),
            content,
            checksum: Some(Checksum::Md5(self.word("checksum", NEVER))),
            upstream: Some(upstream),
            source_link: Some(self.word("source link", PATHS)),
        }
    }

    fn module(&mut self, root: &str) -> Module {
        Module {
            path: format!("{root}/{}/{}", self.word("module's folder", PATHS), self.word("module", NEVER)),
            build_id: Some(self.word("build ID", NEVER)),
            symbols: None,
            optimised: None,
        }
    }

    fn labels(&mut self, strings: &mut Strings) -> Vec<Label> {
        let labels = [
            (self.word("key of a sample's label", ARGUMENTS), Some(self.argument("sample's label"))),
            (self.word("key without values", ARGUMENTS), None),
            ("hostname".into(), Some(self.word("a sample's host", HOST_OR_ARGUMENTS))),
            ("run".into(), Some(self.word("foreign value of one of Emberline's keys", ARGUMENTS))),
            ("side".into(), Some("after".into())),
        ];
        let label = |(key, value): (String, Option<String>)| Label {
            key,
            values: vec![value.map(|value| strings.push(&value))],
        };
        labels.map(label).into()
    }

    fn profile(&mut self) -> Profile {
        let mut strings = Strings::default();
        strings.push(&self.word("unused string", |left_out| left_out != Redaction::default()));
        let text = self.word(SOURCE_TEXT, SOURCE).into_bytes();
        let hash = sha256_hex(&text);
        let names = [
            format!("JS:*{}", self.name("function")),
            format!("RegExp:^{}$", self.word("regular expression", SOURCE)),
            format!(r"RegExp.> src: '\/{}\/' flags: ''", self.word("path in a regular expression", PATHS_OR_SOURCE)),
        ];
        let function = |name: String| Function {
            name: strings.push(&name),
            file: Some(0.into()),
            line: None,
            column: None,
            module: Some(0.into()),
            role: Role::Named,
            space: Space::User,
        };
        let functions: Table<FunctionId, Function> = names.into_iter().map(function).collect();
        let thread = ThreadId::from(0);
        let stack = StackId::from(0);
        let instruction = Instruction {
            module: 0.into(),
            symbol_address: 0,
            address: 0,
            size: 1,
            text: strings.push(&self.word(INSTRUCTION, SOURCE)),
            site: stack,
        };
        let metric = Metric {
            name: self.name("metric"),
            unit: self.name("unit"),
            exact: false,
            weights: Weights::PerSample(7.0),
        };
        let stream = Stream {
            event: self.name("event"),
            thread: vec![thread],
            stack: vec![stack],
            time_ns: None,
            counts: Counts::One,
            metrics: vec![metric],
            labels: self.labels(&mut strings),
        };
        Profile {
            meta: self.meta(thread, stack),
            strings,
            files: vec![self.file(Some(hash.clone())), self.file(None)].into(),
            modules: vec![self.module("/opt"), self.module("/usr/lib")].into(),
            frames: functions.ids().map(Frame::of).collect(),
            functions,
            stacks: vec![Stack { parent: None, frame: 0.into() }].into(),
            processes: vec![Process { pid: None, name: format!("{} {}", self.name("process"), self.host) }].into(),
            threads: vec![Thread { process: 0.into(), tid: None, name: self.name("thread") }].into(),
            streams: vec![stream],
            instructions: vec![instruction],
            sources: [(hash, Blob::Plain(text))].into(),
        }
    }

    /// The title and the view of a page.
    fn share(&mut self) -> ShareQuery {
        let search = self.word("search", |left_out| left_out.paths || left_out.arguments || left_out.host);
        let mut view = View { search, ..View::default() };
        view.filter.samples.metric = Some(self.name("metric of the view"));
        view.filter.samples.labels =
            vec![(self.word("key in the view", ARGUMENTS), self.argument("label in the view"))];
        view.filter.shape.transforms = vec![
            Transform::Drop(FunctionRef::Named(self.name("dropped function"))),
            Transform::Merge(FunctionRef::Named(format!("RegExp: {}", self.word("merged expression", SOURCE)))),
            Transform::CollapseModule(self.path("collapsed module", PATHS)),
        ];
        ShareQuery {
            name: self.argument("title"),
            fragment: view.to_fragment(),
            left_out: Redaction::default(),
            viewer: Vec::new(),
        }
    }
}

/// These two are listed by their file and by their number, not by their text.
const SOURCE_TEXT: &str = "source text";
const INSTRUCTION: &str = "instruction";

fn every_redaction() -> impl Iterator<Item = Redaction> {
    (0..16).map(|bits| Redaction {
        source: bits & 1 != 0,
        paths: bits & 2 != 0,
        arguments: bits & 4 != 0,
        host: bits & 8 != 0,
    })
}

/// The names and the inflated bytes of all members.
fn inflated(bundle: &[u8]) -> String {
    let archive = archive::Reader::open(bundle).unwrap();
    let member = |name: &str| format!("{name} {}", String::from_utf8_lossy(&archive.read(name, u64::MAX).unwrap()));
    archive.names().into_iter().map(member).collect()
}

fn listing(bundle: &[u8]) -> Vec<Disclosed> {
    DisclosureQuery::default().answer(&mut Session::new(bundle::read(bundle, &|_| {}).unwrap(), None))
}

fn check(markers: &[Marker], left_out: Redaction, bytes: &str, listed: &[Disclosed], seed: u64) {
    let Redaction { source, paths, arguments, host } = left_out;
    let case = format!("seed {seed}, without: source {source}, paths {paths}, arguments {arguments}, host {host}");
    let items = || listed.iter().flat_map(|section| &section.items);
    for Marker { text, place, is_removed_by } in markers {
        // The manifest holds recorded bytes as a list of numbers.
        let as_numbers = Vec::from_iter(text.bytes().map(|byte| byte.to_string())).join(",");
        let is_there = bytes.contains(text) || bytes.contains(&as_numbers);
        assert_eq!(is_there, !is_removed_by(left_out), "is the {place} there? {case}");
        let trace = match *place {
            SOURCE_TEXT => ", likely",
            INSTRUCTION => "1 instruction",
            _ => text,
        };
        assert_eq!(items().any(|item| item.contains(trace)), is_there, "is the {place} listed? {case}");
    }
}

#[test]
fn a_redacted_bundle_holds_nothing_of_what_was_left_out_and_lists_all_the_rest() {
    for seed in 0..10 {
        let mut planter = Planter::new(seed);
        let profile = planter.profile();
        for left_out in every_redaction() {
            let mut bytes = Vec::new();
            bundle::write(&left_out.applied_to(&profile), &mut bytes).unwrap();
            let listed = listing(&bytes);
            check(&planter.markers, left_out, &inflated(&bytes), &listed, seed);
            let foreseen = DisclosureQuery(left_out).answer(&mut Session::new(profile.clone(), None));
            assert_eq!(foreseen, listed, "the Share dialog lists what `inspect` will");
        }
    }
}

#[test]
fn the_same_holds_of_a_page_with_its_title_and_view() {
    for seed in 0..10 {
        let mut planter = Planter::new(seed);
        let mut session = Session::new(planter.profile(), None);
        let share = planter.share();
        for left_out in every_redaction() {
            let page = ShareQuery { left_out, ..share.clone() }.answer(&mut session).unwrap();
            let bundle = Unpacked::of(&page).unwrap().bytes;
            let mut listed = listing(&bundle);
            listed.push(PageHeading::of_page(&page).unwrap().disclosed());
            let bytes = inflated(&bundle) + &String::from_utf8_lossy(&page);
            check(&planter.markers, left_out, &bytes, &listed, seed);
        }
    }
}

#[test]
fn a_redacted_comparison_keeps_its_figures() {
    let side = |text: &str| (String::new(), vec![crate::fixtures::profile(text)]);
    let mut profile = crate::edit::pair([side("main a 30"), side("main a 50")], None).unwrap();
    Redaction { source: true, paths: true, arguments: true, host: true }.apply(&mut profile);
    let total = ComparisonQuery::default().answer(&mut Session::new(profile, None)).unwrap().total;
    assert_eq!([total.before, total.after], [30.0, 50.0]);
}
