//! A JVMTI agent that logs where the JVM puts its code, with times, inlining and lines, which a perf map lacks.
//!
//! ```text
//! S time start size name                        a stub, or the interpreter
//! M id address class name file                  a method; the address is what an interpreted frame holds, or 0
//! C time start size id                          compiled code, then for each of its places:
//! P end id:line id:line …                       the methods up to this address, innermost first
//! ```
//!
//! Fields are separated by tabs, and numbers are decimal. A name that is not known is empty, and such a line is 0.

mod heap;
mod jvmti;
#[path = "../symbols.rs"]
mod symbols;

use jvmti::{
    Capability, Class, CompileInfo, Event, EventCallbacks, Failed, JavaVm, Jvmti, LineNumberEntry, Method, Unused,
};
use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int};
use std::fmt::Write as _;
use std::fs::File;
use std::io::Write as _;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

const JNI_OK: c_int = 0;
/// The clock by which the recorder times its samples. The recorder allows for the offset of a time namespace.
const CLOCK_MONOTONIC: c_int = 1;

/// From the next release on, a method's id is a number, and reading through it would crash the JVM (JDK-8268406).
const LAST_JAVA_WITH_POINTER_IDS: c_int = 25;

static LOG: OnceLock<File> = OnceLock::new();

/// The JVM calls this as it starts. The agent's options are the folder in which to log.
///
/// It never reports a failure, since that would end the JVM: the program must run, with or without names.
///
/// # Safety
/// Only a JVM may call it.
#[unsafe(no_mangle)]
#[allow(non_snake_case)]
pub unsafe extern "C" fn Agent_OnLoad(vm: JavaVm, options: *const c_char, _reserved: Unused) -> c_int {
    // SAFETY: the recorder always gives the agent its options, and the JVM passes them on as a C string.
    let folder = unsafe { CStr::from_ptr(options) }.to_string_lossy();
    if open_log(&folder) {
        let _ = subscribe(vm);
    }
    JNI_OK
}

/// Says whether there is a new log to fill. There is none if the same JVM has loaded this agent before.
fn open_log(folder: &str) -> bool {
    let path = format!("{folder}/jvm-{}.log", std::process::id());
    match File::options().create(true).append(true).open(path) {
        Ok(file) => LOG.set(file).is_ok(),
        Err(_) => false,
    }
}

fn subscribe(vm: JavaVm) -> Result<(), Failed> {
    let jvmti = vm.get_env()?;
    jvmti.add_capabilities(&[
        Capability::GetSourceFileName,
        Capability::GetLineNumbers,
        // This makes the JVM keep the source maps of Kotlin's classes, which the recorder reads from its memory.
        Capability::GetSourceDebugExtension,
        Capability::GenerateCompiledMethodLoadEvents,
    ])?;
    jvmti.set_event_callbacks(&EventCallbacks {
        vm_init,
        class_prepare,
        compiled_method_load,
        dynamic_code_generated,
        vm_death: heap::vm_death,
        object_free: heap::object_free,
        sampled_object_alloc: heap::sampled_object_alloc,
    })?;
    for event in [Event::VmInit, Event::ClassPrepare, Event::CompiledMethodLoad, Event::DynamicCodeGenerated] {
        // If one event is refused, the others still name some of the code.
        let _ = jvmti.enable_event(event);
    }
    heap::subscribe(vm, jvmti)
}

/// Catches up on the classes that were prepared, and the methods that were compiled, before the JVM sent any event.
extern "C" fn vm_init(jvmti: Jvmti, _jni: Unused, _thread: Unused) {
    heap::notice_collector();
    for class in jvmti.get_loaded_classes().unwrap_or_default() {
        log_methods(jvmti, class);
    }
    let _ = jvmti.generate_events(Event::CompiledMethodLoad);
}

extern "C" fn class_prepare(jvmti: Jvmti, _jni: Unused, _thread: Unused, class: Class) {
    log_methods(jvmti, class);
}

fn log_methods(jvmti: Jvmti, class: Class) {
    let class_name = field(jvmti.get_class_signature(class));
    let file = field(jvmti.get_source_file_name(class));
    let are_ids_pointers = jvmti.get_major_version().is_ok_and(|version| version <= LAST_JAVA_WITH_POINTER_IDS);
    let mut lines = String::new();
    for method in jvmti.get_class_methods(class).unwrap_or_default() {
        // SAFETY: the reference to the class keeps it loaded until the callback returns, and the version is checked.
        let address = if are_ids_pointers { unsafe { method.hotspot_address() } } else { 0 };
        let name = field(jvmti.get_method_name(method));
        let _ = writeln!(lines, "M\t{}\t{address}\t{class_name}\t{name}\t{file}", method.id());
    }
    log(&lines);
}

/// A name as a field of the log. The JVM allows a name to hold the log's separators.
fn field(name: Result<String, Failed>) -> String {
    name.unwrap_or_default().replace(['\t', '\n'], " ")
}

extern "C" fn compiled_method_load(
    jvmti: Jvmti,
    method: Method,
    code_size: c_int,
    code_address: usize,
    _map_length: c_int,
    _map: Unused,
    compile_info: CompileInfo<'_>,
) {
    let mut lines = format!("C\t{}\t{code_address}\t{code_size}\t{}\n", now_ns(), method.id());
    let mut line_tables = HashMap::new();
    for stack in compile_info.pc_stacks() {
        let _ = write!(lines, "P\t{}", stack.pc);
        for frame in stack.frames() {
            let table = line_tables
                .entry(frame.method)
                .or_insert_with(|| jvmti.get_line_number_table(frame.method).unwrap_or_default());
            let line = line_at(table, frame.bytecode_index).unwrap_or(0);
            let _ = write!(lines, "\t{}:{line}", frame.method.id());
        }
        lines.push('\n');
    }
    log(&lines);
}

/// The last line that begins at or before a bytecode. The table may be in any order.
fn line_at(table: &[LineNumberEntry], bytecode_index: c_int) -> Option<c_int> {
    // The code that enters a method counts as its first bytecode.
    let location = i64::from(bytecode_index.max(0));
    let begun = table.iter().filter(|entry| entry.start_location <= location);
    let last = begun.max_by_key(|entry| (entry.start_location, entry.line_number))?;
    Some(last.line_number)
}

/// # Safety
/// `name` must be a C string.
unsafe extern "C" fn dynamic_code_generated(_jvmti: Jvmti, name: *const c_char, address: usize, length: c_int) {
    // SAFETY: the JVM passes a C string that lives until the callback returns.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    log(&format!("S\t{}\t{address}\t{length}\t{name}\n", now_ns()));
}

/// Appends the lines in one write, so that threads need no lock and a killed JVM loses nothing.
fn log(lines: &str) {
    if let Some(mut file) = LOG.get()
        // The recorder removes the log at its end. A JVM that runs on must not fill the disk with a nameless file.
        && file.metadata().is_ok_and(|metadata| metadata.nlink() > 0)
    {
        let _ = file.write_all(lines.as_bytes());
    }
}

#[derive(Default)]
#[repr(C)]
struct Timespec {
    seconds: i64,
    nanoseconds: i64,
}

// SAFETY: this is the C library's signature on 64-bit Linux, and the function writes only to `time`.
unsafe extern "C" {
    safe fn clock_gettime(clock: c_int, time: &mut Timespec) -> c_int;
}

fn now_ns() -> i64 {
    let mut time = Timespec::default();
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time.seconds * 1_000_000_000 + time.nanoseconds
}
