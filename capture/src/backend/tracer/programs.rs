//! What the tracer must know of a program before it runs under `ptrace`.

use super::context::{Context, x86};
use super::stub::{Argument, DATA_WORDS, Stub, SystemCall};
use crate::binaries::Image;
use crate::os::memory::Memory;
use crate::os::process::{self, Status};
use crate::os::{access, machine};
use emberline_shared::text::base_name;
use foldhash::HashMap;
use object::{Object, ObjectSection};
use std::ffi::{CStr, OsStr};
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Names among a program's dynamic symbols and libraries that give LeakSanitizer away.
const SANITIZER_SIGNS: [&[u8]; 4] = [b"\0__lsan_", b"\0__asan_init\0", b"\0libasan.so", b"\0liblsan.so"];
/// Debuggers that make the system call without the C library.
const STATIC_DEBUGGERS: [&str; 2] = ["dlv", "lldb-server"];
const MOST_REMEMBERED: usize = 4096;

/// Why a program cannot be traced.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Clash {
    GainsRights,
    Debugger,
    LeakSanitizer,
    Not64Bit,
}

impl Clash {
    /// Continues a sentence that begins with the program's name.
    pub fn reason(self) -> &'static str {
        match self {
            Self::GainsRights => "gains rights as it starts, which a traced program may not",
            Self::Debugger => "uses ptrace itself, which allows one tracer at a time",
            Self::LeakSanitizer => "is built with LeakSanitizer, which uses ptrace itself",
            Self::Not64Bit => "is no 64-bit program",
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Program {
    pub clash: Option<Clash>,
    /// Go sends SIGURG to its own threads, from before its second thread is born.
    pub is_go: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub struct FileKey {
    device: u64,
    inode: u64,
    changed_s: i64,
    changed_ns: i64,
}

impl FileKey {
    pub fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino(), changed_s: file.ctime(), changed_ns: file.ctime_nsec() }
    }
}

#[derive(Default)]
pub struct Programs(HashMap<FileKey, Program>);

impl Programs {
    /// The program that a process runs.
    pub fn of(&mut self, pid: i32) -> Program {
        let path = format!("/proc/{pid}/exe");
        let Ok(file) = std::fs::metadata(&path) else { return Program::default() };
        if self.0.len() > MOST_REMEMBERED {
            self.0.clear();
        }
        let mut program = *self.0.entry(FileKey::of(&file)).or_insert_with(|| examine(path.as_ref(), &file));
        // Root traces with the rights intact, and under `no_new_privs` there are none to gain.
        let loses_nothing =
            || machine::own_user() == 0 || Status::of(pid).is_some_and(|status| status.may_gain_no_rights());
        if program.clash == Some(Clash::GainsRights) && loses_nothing() {
            program.clash = None;
        }
        program
    }
}

/// Whether a file is a program with AddressSanitizer or LeakSanitizer.
pub fn has_leak_sanitizer(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| examine(path, &file).clash == Some(Clash::LeakSanitizer))
}

fn examine(path: &Path, file: &Metadata) -> Program {
    if file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 || access::has_file_capabilities(path) {
        return Program { clash: Some(Clash::GainsRights), is_go: false };
    }
    let Some(image) = File::open(path).ok().and_then(Image::map) else { return Program::default() };
    let Some(object) = image.object() else { return Program::default() };
    let names = object.section_by_name(".dynstr").and_then(|section| section.data().ok()).unwrap_or_default();
    let mentions = |name: &[u8]| memchr::memmem::find(names, name).is_some();
    let target = std::fs::read_link(path).unwrap_or_default();
    let clash = if !object.is_64() {
        Some(Clash::Not64Bit)
    } else if SANITIZER_SIGNS.into_iter().any(mentions) {
        Some(Clash::LeakSanitizer)
    } else if mentions(b"\0ptrace\0") || STATIC_DEBUGGERS.contains(&base_name(&target.to_string_lossy())) {
        Some(Clash::Debugger)
    } else {
        None
    };
    Program { clash, is_go: object.section_by_name(".go.buildinfo").is_some() }
}

/// Has a program that has just been loaded without its rights run the same `execve` again, once it is released.
/// Says whether it will.
pub fn exec_again(context: &mut Context) -> bool {
    let tid = context.tid;
    let memory = Memory::of(tid);
    // A new program's stack holds the number of its arguments, then their addresses and a zero, then its environment's.
    let stack = context.get(x86::RSP);
    let Some(argument_count) = memory.word(stack) else { return false };
    let Some(path) = process::auxiliary_value(tid, libc::AT_EXECFN) else { return false };
    if !names_the_program(tid, &memory.read(path, libc::PATH_MAX as usize)) {
        return false;
    }
    let arguments = [path, stack + 8, stack + 8 * (argument_count + 2), 0].map(Argument::Value);
    let call = SystemCall { number: libc::SYS_execve, arguments };
    Stub::install(tid).is_some_and(|stub| stub.run(context, &[call], [0; DATA_WORDS]))
}

/// The path of a script does not, and the kernel has changed its arguments.
fn names_the_program(tid: i32, path: &[u8]) -> bool {
    let Ok(path) = CStr::from_bytes_until_nul(path) else { return false };
    let path = Path::new(OsStr::from_bytes(path.to_bytes()));
    let folder = format!("/proc/{tid}/{}", if path.is_absolute() { "root" } else { "cwd" });
    let key = |path: &Path| path.metadata().ok().map(|file| FileKey::of(&file));
    let named = key(&Path::new(&folder).join(path.strip_prefix("/").unwrap_or(path)));
    named.is_some() && named == key(format!("/proc/{tid}/exe").as_ref())
}
