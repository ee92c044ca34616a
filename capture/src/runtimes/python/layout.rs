//! Where each version of CPython keeps the fields that are read, as offsets in bytes on a 64-bit machine.
//!
//! Up to 3.12 the numbers are those that `offsetof` gives with the version's own headers. From 3.13 on the binary
//! publishes them in `_Py_DebugOffsets`. The comments give the fields' names in C.

use super::lines::LineFormat;
use super::strings::StringLayout;
use crate::runtimes::outside::Pages;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u8,
    pub minor: u8,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub threads: ThreadLayout,
    pub frames: FrameLayout,
    pub code: CodeLayout,
    pub strings: StringLayout,
}

#[derive(Clone, Copy)]
pub struct ThreadLayout {
    /// `_PyRuntime.interpreters.head`. It is zero in versions where the list starts at a variable of its own.
    pub first_interpreter: u64,
    /// `PyInterpreterState.next`
    pub next_interpreter: u64,
    /// `PyInterpreterState.threads.head`, earlier `tstate_head`
    pub first_thread: u64,
    /// `PyThreadState.next`
    pub next_thread: u64,
    /// `PyThreadState.thread_id`
    pub pthread: u64,
    /// `PyThreadState.frame`, `cframe` or `current_frame`, as [`Chain`] says
    pub top: u64,
}

#[derive(Clone, Copy)]
pub struct FrameLayout {
    pub chain: Chain,
    /// `f_back` or `previous`
    pub caller: u64,
    /// `f_code` or `f_executable`
    pub code: u64,
    /// `f_lasti`, `prev_instr` or `instr_ptr`
    pub instruction: u64,
    pub entry: EntryMark,
    /// `tlbc_index`, where each thread runs its own copy of the bytecode
    pub copy_index: Option<u64>,
    pub resuming: Option<ResumingLayout>,
}

/// From 3.14 on, the low bits of a reference in a frame say how it is counted.
pub const TAG_BITS: u64 = 0b11;

impl FrameLayout {
    pub fn code_of(&self, frame: u64, pages: &mut Pages) -> Option<u64> {
        Some(pages.field(frame, self.code)? & !TAG_BITS)
    }
}

/// What it takes to find the caller of a generator that is being resumed, from 3.12 on.
#[derive(Clone, Copy)]
pub struct ResumingLayout {
    /// `PyThreadState.exc_info`
    pub exception_state: u64,
    /// `PyThreadState.datastack_chunk`
    pub chunk: u64,
    /// `PyThreadState.datastack_top`
    pub chunk_top: u64,
    /// `co_framesize`
    pub frame_words: u64,
}

/// How a thread's state leads to its frames.
#[derive(Clone, Copy)]
pub enum Chain {
    /// Up to 3.10 it points to a frame object, and each frame has its own call of the evaluation function.
    Objects,
    /// In 3.11 and 3.12 it points to a `_PyCFrame`, which is a local variable of the evaluation function.
    CFrames(CFrameLayout),
    /// From 3.13 on it points to a frame, and the evaluation function's local variable is a frame in the same chain.
    Shims,
}

#[derive(Clone, Copy)]
pub struct CFrameLayout {
    /// `PyThreadState.root_cframe`, which ends the list and runs nothing
    pub root: u64,
    pub current_frame: u64,
    pub previous: u64,
}

/// How to tell where C called into Python.
#[derive(Clone, Copy)]
pub enum EntryMark {
    EveryFrame,
    /// `is_entry` is set in the frame that was called.
    Flag {
        offset: u64,
    },
    /// The frame that was called has a shim for its caller, whose `owner` is at least [`FIRST_SHIM_OWNER`].
    Shim {
        owner: u64,
    },
}

/// `FRAME_OWNED_BY_CSTACK`, which 3.14 renamed to `FRAME_OWNED_BY_INTERPRETER`.
pub const FIRST_SHIM_OWNER: u8 = 3;

#[derive(Clone, Copy)]
pub struct CodeLayout {
    /// `ob_type`, in any object
    pub object_type: u64,
    /// `PyTypeObject.tp_name`
    pub type_name: u64,
    /// `co_name`
    pub name: u64,
    /// `co_filename`
    pub path: u64,
    /// `co_firstlineno`
    pub first_line: u64,
    /// `co_lnotab` or `co_linetable`
    pub line_table: u64,
    pub line_format: LineFormat,
    /// `co_code_adaptive`. It is unused up to 3.10, where a frame has an index and no pointer.
    pub bytecode: u64,
    /// `co_version`, a number that no other code object gets
    pub serial: Option<u64>,
    /// `co_tlbc`, the table of the threads' copies of the bytecode
    pub copies: Option<u64>,
}

const PYTHON_3_6: Layout = Layout {
    threads: ThreadLayout {
        first_interpreter: 0,
        next_interpreter: 0,
        first_thread: 8,
        next_thread: 8,
        pthread: 152,
        top: 24,
    },
    frames: FrameLayout {
        chain: Chain::Objects,
        caller: 24,
        code: 32,
        instruction: 120,
        entry: EntryMark::EveryFrame,
        copy_index: None,
        resuming: None,
    },
    code: CodeLayout {
        object_type: 8,
        type_name: 24,
        name: 104,
        path: 96,
        first_line: 36,
        line_table: 112,
        line_format: LineFormat::SignedSteps,
        bytecode: 0,
        serial: None,
        copies: None,
    },
    strings: StringLayout { length: 16, bytes_data: 32, state: Some(32), kind_shift: 2, ascii_data: 48, wide_data: 72 },
};

const PYTHON_2_7: Layout = Layout {
    threads: ThreadLayout { next_thread: 0, pthread: 144, top: 16, ..PYTHON_3_6.threads },
    code: CodeLayout {
        name: 88,
        path: 80,
        first_line: 96,
        line_table: 104,
        line_format: LineFormat::UnsignedSteps,
        ..PYTHON_3_6.code
    },
    strings: StringLayout { bytes_data: 36, state: None, ..PYTHON_3_6.strings },
    ..PYTHON_3_6
};

const PYTHON_3_7: Layout = Layout {
    threads: ThreadLayout { first_interpreter: 24, pthread: 176, ..PYTHON_3_6.threads },
    frames: FrameLayout { instruction: 104, ..PYTHON_3_6.frames },
    ..PYTHON_3_6
};

/// It serves for 3.9 too.
const PYTHON_3_8: Layout = Layout {
    threads: ThreadLayout { first_interpreter: 32, ..PYTHON_3_7.threads },
    code: CodeLayout { name: 112, path: 104, first_line: 40, line_table: 120, ..PYTHON_3_7.code },
    ..PYTHON_3_7
};

const PYTHON_3_10: Layout = Layout {
    frames: FrameLayout { instruction: 96, ..PYTHON_3_8.frames },
    code: CodeLayout { line_format: LineFormat::Ranges, ..PYTHON_3_8.code },
    ..PYTHON_3_8
};

const PYTHON_3_11: Layout = Layout {
    threads: ThreadLayout { first_interpreter: 40, first_thread: 16, pthread: 152, top: 56, ..PYTHON_3_10.threads },
    frames: FrameLayout {
        chain: Chain::CFrames(CFrameLayout { root: 336, current_frame: 8, previous: 16 }),
        caller: 48,
        code: 32,
        instruction: 56,
        entry: EntryMark::Flag { offset: 68 },
        copy_index: None,
        resuming: None,
    },
    code: CodeLayout {
        name: 120,
        path: 112,
        first_line: 72,
        line_table: 136,
        line_format: LineFormat::Locations,
        bytecode: 184,
        ..PYTHON_3_10.code
    },
    ..PYTHON_3_10
};

const PYTHON_3_12: Layout = Layout {
    threads: ThreadLayout { first_thread: 72, pthread: 136, ..PYTHON_3_11.threads },
    frames: FrameLayout {
        chain: Chain::CFrames(CFrameLayout { root: 272, current_frame: 0, previous: 8 }),
        caller: 8,
        code: 0,
        entry: EntryMark::Shim { owner: 70 },
        resuming: Some(ResumingLayout { exception_state: 104, chunk: 232, chunk_top: 240, frame_words: 76 }),
        ..PYTHON_3_11.frames
    },
    code: CodeLayout { first_line: 68, bytecode: 192, serial: Some(92), ..PYTHON_3_11.code },
    strings: StringLayout { ascii_data: 40, wide_data: 56, ..PYTHON_3_11.strings },
};

/// The places, counted in words, at which the groups of `_Py_DebugOffsets` start. Each starts with a size.
struct Groups {
    interpreter: usize,
    thread: usize,
    frame: usize,
    code: usize,
    object: usize,
    type_object: usize,
    bytes: usize,
    unicode: usize,
    in_thread: InThread,
}

const GROUPS_3_13: Groups = Groups {
    interpreter: 6,
    thread: 19,
    frame: 28,
    code: 34,
    object: 44,
    type_object: 46,
    bytes: 64,
    unicode: 67,
    in_thread: IN_THREAD_3_13,
};
const GROUPS_3_14: Groups =
    Groups { thread: 22, frame: 31, code: 39, object: 50, type_object: 52, bytes: 74, unicode: 77, ..GROUPS_3_13 };
const GROUPS_3_15: Groups = Groups {
    frame: 39,
    code: 47,
    object: 58,
    type_object: 60,
    bytes: 86,
    unicode: 89,
    in_thread: IN_THREAD_3_15,
    ..GROUPS_3_14
};

/// What moves within the group of the thread's state.
struct InThread {
    /// The places of `thread_id` and `datastack_chunk` in the group
    pthread: usize,
    chunk: usize,
    /// `exc_info` is not published, but lies this many bytes after `current_frame`.
    current_frame_to_exception_state: u64,
}

const IN_THREAD_3_13: InThread = InThread { pthread: 5, chunk: 7, current_frame_to_exception_state: 48 };
const IN_THREAD_3_15: InThread = InThread { pthread: 8, chunk: 10, current_frame_to_exception_state: 72 };

const COOKIE: &[u8] = b"xdebugpy";
const FREE_THREADED_WORD: usize = 2;
const FIRST_INTERPRETER_WORD: usize = 5;
/// These fields are not published, but lie at fixed distances from some that are.
const FIRST_LINE_TO_FRAME_WORDS: u64 = 8;
const FIRST_LINE_TO_SERIAL: u64 = 24;
const CHUNK_TO_TOP: u64 = 8;
/// A string that is not ASCII has two more words in its header, for its UTF-8 form.
const WIDE_HEADER_EXTRA: u64 = 16;

impl Layout {
    /// `runtime` is the initial value of `_PyRuntime`, if the file has one.
    pub fn of(version: Version, runtime: &[u8]) -> Option<Self> {
        match (version.major, version.minor) {
            (2, 7) => Some(PYTHON_2_7),
            (3, 6) => Some(PYTHON_3_6),
            (3, 7) => Some(PYTHON_3_7),
            (3, 8 | 9) => Some(PYTHON_3_8),
            (3, 10) => Some(PYTHON_3_10),
            (3, 11) => Some(PYTHON_3_11),
            (3, 12) => Some(PYTHON_3_12),
            (3, 13) => Self::published(version, runtime, &GROUPS_3_13),
            (3, 14) => Self::published(version, runtime, &GROUPS_3_14),
            (3, 15) => Self::published(version, runtime, &GROUPS_3_15),
            _ => None,
        }
    }

    fn published(version: Version, runtime: &[u8], groups: &Groups) -> Option<Self> {
        if !runtime.starts_with(COOKIE) {
            return None;
        }
        let (words, _) = runtime.as_chunks();
        // No offset is anywhere near 32 bits, and sums of those that fit cannot overflow.
        let word = |index: usize| u32::try_from(u64::from_ne_bytes(*words.get(index)?)).ok().map(u64::from);
        let has_bytecode_copies = word(FREE_THREADED_WORD)? != 0 && version.minor >= 14;
        let threads = ThreadLayout {
            first_interpreter: word(FIRST_INTERPRETER_WORD)?,
            next_interpreter: word(groups.interpreter + 2)?,
            first_thread: word(groups.interpreter + 3)?,
            next_thread: word(groups.thread + 2)?,
            pthread: word(groups.thread + groups.in_thread.pthread)?,
            top: word(groups.thread + 4)?,
        };
        let first_line = word(groups.code + 5)?;
        let chunk = word(groups.thread + groups.in_thread.chunk)?;
        let resuming = ResumingLayout {
            exception_state: threads.top + groups.in_thread.current_frame_to_exception_state,
            chunk,
            chunk_top: chunk + CHUNK_TO_TOP,
            frame_words: first_line + FIRST_LINE_TO_FRAME_WORDS,
        };
        let frames = FrameLayout {
            chain: Chain::Shims,
            caller: word(groups.frame + 1)?,
            code: word(groups.frame + 2)?,
            instruction: word(groups.frame + 3)?,
            entry: EntryMark::Shim { owner: word(groups.frame + 5)? },
            copy_index: if has_bytecode_copies { word(groups.frame + 7) } else { None },
            resuming: Some(resuming),
        };
        let code = CodeLayout {
            object_type: word(groups.object + 1)?,
            type_name: word(groups.type_object + 1)?,
            name: word(groups.code + 2)?,
            path: word(groups.code + 1)?,
            first_line,
            line_table: word(groups.code + 4)?,
            line_format: LineFormat::Locations,
            bytecode: word(groups.code + 9)?,
            serial: Some(first_line + FIRST_LINE_TO_SERIAL),
            copies: if has_bytecode_copies { word(groups.code + 10) } else { None },
        };
        let ascii_data = word(groups.unicode + 3)?;
        let strings = StringLayout {
            length: word(groups.unicode + 2)?,
            bytes_data: word(groups.bytes + 2)?,
            state: Some(word(groups.unicode + 1)?),
            // The same builds give the field before the kind a whole byte, so that it can be changed atomically.
            kind_shift: if has_bytecode_copies { 8 } else { 2 },
            ascii_data,
            wide_data: ascii_data + WIDE_HEADER_EXTRA,
        };
        Some(Self { threads, frames, code, strings })
    }
}
