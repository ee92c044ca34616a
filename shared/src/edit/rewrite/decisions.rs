//! What an operation tells the rewrite. Every default leaves its part as it is.

use crate::profile::*;
use crate::source::supply::Accepted;

/// Which rows of the tables are copied.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Retention {
    /// Every row keeps its id, so a link to a view of the old profile holds for the new one.
    Everything,
    /// Only the rows that a kept sample, call or instruction needs. They keep their order, but not their ids.
    Used,
}

/// Where a piece of text stands. Ids are those of the old profile.
#[derive(Clone, Copy)]
pub(crate) enum TextKind<'a> {
    /// The first word of the command.
    Program,
    /// Any later word of the command.
    Argument,
    Host,
    /// The machine's kernel or CPU.
    Machine,
    /// The tool that recorded, the count of samples that it states, or the architecture that it ran on.
    Fact,
    /// The key of a label, of the whole profile or of samples. Removing it removes the label's values too.
    LabelKey,
    /// The value of a label of the whole profile.
    ProfileLabel {
        key: &'a str,
    },
    SampleLabel {
        key: &'a str,
    },
    /// A label of the whole profile that holds JSON about recorded calls. It can only be kept or removed.
    RecordedValues {
        key: &'a str,
    },
    /// One [`Claim`], as it is written. Its pattern can hold any part of a path or a name.
    Claim,
    /// The name of a compared file.
    SideName(SideName),
    /// The kind or the message of a caveat.
    Caveat,
    /// The name of an event or a metric, or a unit.
    Measure,
    /// The name of a thread or a process.
    TaskName,
    FunctionName(FunctionId),
    /// The name of a traced function, of one of its parameters, or of a type.
    Signature,
    FilePath(FileId),
    /// Why a file's text is trusted, or where it was looked for.
    Evidence,
    Checksum,
    /// The address of a file's repository, or its commit.
    Repository(FileId),
    PathInRepository,
    /// The URL of a file's text.
    SourceLink,
    ModulePath(ModuleId),
    BuildId(ModuleId),
    Instruction,
    /// A string that no row refers to. It is met only under [`Retention::Everything`].
    Unused,
}

/// What becomes of a piece of text.
#[derive(PartialEq)]
pub(crate) enum Edit {
    Keep,
    Replace(String),
    /// Text that the model cannot do without becomes empty.
    Remove,
}

impl Edit {
    pub(crate) fn applied_to(self, text: &str) -> Option<String> {
        match self {
            Self::Keep => Some(text.into()),
            Self::Replace(new) => Some(new),
            Self::Remove => None,
        }
    }
}

/// What becomes of the text of a source file.
pub(crate) enum SourceEdit {
    Keep,
    Replace(Accepted),
    Remove { reason: &'static str },
}

/// All ids, both given and returned, are those of the old profile. An operation that needs new rows appends them to
/// the old profile first.
pub(crate) trait Decisions {
    fn retention(&self) -> Retention {
        Retention::Everything
    }

    /// The rows of a stream that stay. `None` keeps all.
    fn rows_kept(&self, _stream: &Stream) -> Option<Vec<usize>> {
        None
    }

    /// Whether the recorded call with this index stays.
    fn keeps_call(&self, _index: usize) -> bool {
        true
    }

    /// The stack to which the samples of a stack are charged.
    fn landing(&self, stack: StackId) -> StackId {
        stack
    }

    /// The caller of a stack whose caller was `parent`. It must have a lower id than the stack.
    fn caller(&self, _stack: StackId, parent: Option<StackId>) -> Option<StackId> {
        parent
    }

    /// The frames, outermost first, that take the place of a stack's innermost frame. With none, that frame stays.
    fn frames_for(&self, _stack: StackId, _frame: FrameId) -> &[FrameId] {
        &[]
    }

    /// The function that the frames of a function belong to from now on.
    fn function_for(&self, function: FunctionId) -> FunctionId {
        function
    }

    fn keeps_machine_code(&self) -> bool {
        true
    }

    /// Whether files keep their repositories and links.
    fn keeps_provenance(&self) -> bool {
        true
    }

    fn source(&mut self, _file: FileId) -> SourceEdit {
        SourceEdit::Keep
    }

    /// If not, [`Self::keeps_value`] need not be asked of each part of a JVM's call.
    fn drops_values(&self) -> bool {
        false
    }

    /// Whether an argument or a result of a recorded call stays.
    fn keeps_value(&self, _value: &Value) -> bool {
        true
    }

    fn text(&mut self, _kind: TextKind, _text: &str) -> Edit {
        Edit::Keep
    }
}
