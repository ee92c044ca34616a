//! Takes parts out of a profile before it is passed on. Figures and ids stay as they are.

use super::folders::{argument_without_folders, without_folders};
use super::rewrite::{Decisions, Edit, SourceEdit, TextKind, rewrite};
use crate::analysis::classify::{self, Classifier};
use crate::analysis::runtime_work::Work;
use crate::profile::*;
use crate::text::base_name;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// The keys under which tools put a machine's name, in lower case and without signs between the words.
const HOST_KEYS: [&str; 9] = ["host", "hostname", "hostid", "node", "nodename", "instance", "machine", "server", "pod"];
const REDACTED_EXPRESSION: &str = "RegExp: [redacted]";

/// The classes of content to leave out.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Redaction {
    /// Source text, machine code, and regular expressions that name a frame.
    pub source: bool,
    /// Folders, wherever a path stands, and repositories and links. Base names stay.
    pub paths: bool,
    /// The command's arguments, labels, the names of compared files, and the values of recorded calls.
    pub arguments: bool,
    /// The host name, wherever it stands, and the labels that name a machine.
    pub host: bool,
}

impl Redaction {
    pub fn applied_to(self, profile: &Profile) -> Cow<'_, Profile> {
        let mut profile = Cow::Borrowed(profile);
        if self != Self::default() {
            self.apply(profile.to_mut());
        }
        profile
    }

    pub fn apply(self, profile: &mut Profile) {
        if self.paths && profile.meta.origin == "perf script" {
            // That format gives the command as one line, so a folder with a space in its name is spread over two words.
            let line = without_folders(&profile.meta.command.join(" "));
            profile.meta.command = line.split_whitespace().map(String::from).collect();
        }
        let classifier = Classifier::new(profile, &[]);
        let kinds = classifier.kinds();
        let mut redactor = Redactor {
            folders_of_files: classifier.kinds_of_all_files().map(|kind| kind.stand_in_folder()),
            folders_of_modules: profile.modules.map(|module| classifier.stand_in_folder_of_module(&module.path)),
            ..Redactor::new(self, &profile.meta)
        };
        *profile = rewrite(std::mem::take(profile), &mut redactor);
        // Whose code is whose may have rested on patterns and folders that are now gone.
        let claims = classify::claims_that_restore(profile, &kinds);
        profile.meta.add_claims(&claims);
    }
}

/// The rules of one redaction. They also serve the text of a shared page that is outside its profile.
pub(crate) struct Redactor {
    left_out: Redaction,
    /// The names of the machine that are to go. There are none unless the host is left out.
    hosts: Vec<String>,
    /// Stand-in folders keep library code from passing for the user's own. Text outside a profile gets none.
    folders_of_files: Table<FileId, &'static str>,
    folders_of_modules: Table<ModuleId, &'static str>,
}

pub(super) fn is_host_key(key: &str) -> bool {
    let letters: String = key.chars().filter(char::is_ascii_alphanumeric).collect();
    let letters = letters.to_ascii_lowercase();
    HOST_KEYS.contains(&&*letters) || letters.ends_with("hostname") || letters.ends_with("nodename")
}

/// Whether a sample's label is one that Emberline gives, and that views and comparisons need. An imported file can use
/// the same key for anything, so the value must be one of Emberline's too.
pub(super) fn is_own_label(key: &str, value: &str) -> bool {
    match LabelKey::parse(key) {
        Some(LabelKey::Clock) => ["a", "b"].contains(&value),
        Some(LabelKey::Run) => value.parse::<u16>().is_ok(),
        Some(LabelKey::Side) => SideName::parse(value).is_some(),
        Some(LabelKey::Wait) => WaitKind::parse(value).is_some(),
        Some(LabelKey::Work) => Work::ALL.iter().any(|work| work.word() == value),
        Some(LabelKey::Stack) => value == "inferred",
        Some(LabelKey::Heap) => HeapName::parse(value).is_some(),
        Some(LabelKey::Class) | None => false,
    }
}

/// V8 names the code of a regular expression after its source: `RegExp: ^a+$`, or `RegExp.> src: '^a+$' flags: ''`.
pub(super) fn is_regular_expression(name: &str) -> bool {
    let is_named_by_source = name.starts_with("RegExp:") && !name.starts_with("RegExp::")
        || name.starts_with("RegExp.") && name.contains(" src: ");
    is_named_by_source && name != REDACTED_EXPRESSION
}

impl Redactor {
    pub(crate) fn new(left_out: Redaction, meta: &Meta) -> Self {
        let mut hosts = Vec::new();
        if left_out.host {
            hosts.extend(meta.machine.as_ref().and_then(|machine| machine.host.clone()));
            hosts.extend(meta.labels.iter().filter(|(key, _)| is_host_key(key)).map(|(_, value)| value.clone()));
            hosts.retain(|host| !host.is_empty());
        }
        Self { left_out, hosts, folders_of_files: Table::default(), folders_of_modules: Table::default() }
    }

    /// Whether a search or a pattern can stay. Nothing says what it is part of: one word can be a folder, a host or an
    /// argument.
    pub(crate) fn keeps_pattern(&self, pattern: &str) -> bool {
        let Redaction { source, paths, arguments, host } = self.left_out;
        let may_be_source = pattern.to_ascii_lowercase().contains("regexp");
        !(paths || arguments || host || source && may_be_source)
    }

    /// What is left of a piece of text. `None` if nothing is.
    pub(crate) fn redacted(&self, kind: TextKind, text: &str) -> Option<String> {
        let Redaction { source, paths, arguments, host } = self.left_out;
        let left = match kind {
            TextKind::Host if host => return None,
            TextKind::Argument | TextKind::ProfileLabel { .. } if arguments => return None,
            TextKind::LabelKey if LabelKey::parse(text).is_some() => text.into(),
            TextKind::LabelKey if arguments || host && is_host_key(text) => return None,
            TextKind::SampleLabel { key } if is_own_label(key, text) => text.into(),
            TextKind::SampleLabel { .. } if arguments => return None,
            TextKind::RecordedValues { .. } if arguments => return None,
            TextKind::RecordedValues { .. } => text.into(),
            TextKind::Claim if self.keeps_pattern(text) => text.into(),
            TextKind::Claim => return None,
            TextKind::SideName(side) if arguments => side.to_string(),
            TextKind::Evidence if paths => "Where it came from was redacted.".into(),
            // The old form of every string that was redacted is among these.
            TextKind::Unused => return None,

            TextKind::FilePath(file) if paths => {
                let folder = self.folders_of_files.get(file).unwrap_or(&"");
                format!("{folder}{}", self.without_hosts(base_name(text)))
            }
            TextKind::ModulePath(module) if paths => {
                let folder = self.folders_of_modules.get(module).unwrap_or(&"");
                format!("{folder}{}", self.without_hosts(base_name(text)))
            }
            TextKind::Program | TextKind::Argument | TextKind::ProfileLabel { .. } if paths => {
                self.without_hosts(&argument_without_folders(text))
            }

            TextKind::FunctionName(_) if is_regular_expression(text) && (source || paths && text.contains('/')) => {
                REDACTED_EXPRESSION.into()
            }
            TextKind::FunctionName(_) if is_regular_expression(text) => text.into(),
            // These are names in the program or in Emberline, even where the machine happens to be called the same.
            TextKind::FunctionName(_) | TextKind::Signature | TextKind::Measure | TextKind::Instruction => {
                self.without_folders(text)
            }
            TextKind::Checksum | TextKind::BuildId(_) => text.into(),

            TextKind::Host
            | TextKind::Program
            | TextKind::Argument
            | TextKind::Machine
            | TextKind::Fact
            | TextKind::LabelKey
            | TextKind::ProfileLabel { .. }
            | TextKind::SampleLabel { .. }
            | TextKind::SideName(_)
            | TextKind::Caveat
            | TextKind::TaskName
            | TextKind::FilePath(_)
            | TextKind::Evidence
            | TextKind::Repository(_)
            | TextKind::PathInRepository
            | TextKind::SourceLink
            | TextKind::ModulePath(_) => self.without_hosts(&self.without_folders(text)),
        };
        Some(left)
    }

    fn without_folders(&self, text: &str) -> String {
        if self.left_out.paths { without_folders(text) } else { text.into() }
    }

    /// Replaces a host name only where it is a whole word, so that a machine called `db` leaves `mongodb` alone.
    fn without_hosts(&self, text: &str) -> String {
        let mut text = text.to_string();
        for host in &self.hosts {
            let mut kept = String::new();
            let mut end = 0;
            for (start, _) in text.match_indices(host.as_str()) {
                let is_in_word = text[..start].ends_with(char::is_alphanumeric)
                    || text[start + host.len()..].starts_with(char::is_alphanumeric);
                if !is_in_word {
                    kept += &text[end..start];
                    kept += "[host]";
                    end = start + host.len();
                }
            }
            text = kept + &text[end..];
        }
        text
    }

    /// Whether recorded text would be the same after this redaction, if it were an argument of the command.
    fn leaves_alone(&self, text: &str) -> bool {
        self.redacted(TextKind::Argument, text).is_some_and(|left| left == text)
    }
}

impl Decisions for Redactor {
    fn keeps_machine_code(&self) -> bool {
        !self.left_out.source
    }

    fn keeps_provenance(&self) -> bool {
        !self.left_out.paths
    }

    fn source(&mut self, _: FileId) -> SourceEdit {
        if self.left_out.source { SourceEdit::Remove { reason: "Its text was redacted." } } else { SourceEdit::Keep }
    }

    fn drops_values(&self) -> bool {
        self.left_out.arguments || self.left_out.paths || self.left_out.host
    }

    fn keeps_value(&self, value: &Value) -> bool {
        if self.left_out.arguments {
            return false;
        }
        match value {
            Value::Text(text) | Value::Variant(text, _) | Value::NotCaptured(text) => self.leaves_alone(text),
            Value::Bytes(bytes) => self.leaves_alone(&String::from_utf8_lossy(bytes)),
            Value::List(values) => values.iter().all(|value| self.keeps_value(value)),
            Value::Nothing | Value::Null | Value::Bool(_) | Value::Signed(_) | Value::Unsigned(_) | Value::Float(_) => {
                true
            }
        }
    }

    fn text(&mut self, kind: TextKind, text: &str) -> Edit {
        match self.redacted(kind, text) {
            Some(left) if left == text => Edit::Keep,
            Some(left) => Edit::Replace(left),
            None => Edit::Remove,
        }
    }
}
