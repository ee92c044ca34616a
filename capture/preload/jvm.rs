//! A JVMTI agent that logs where the JVM puts its code, with times, inlining and lines, which a perf map lacks.
//!
//! ```text
//! S time start size name                        a stub, or the interpreter
//! M id address class name file                  a method; the address is what an interpreted frame holds
//! C time start size id                          compiled code, then for each of its places:
//! P end id:line id:line …                       the methods up to this address, innermost first
//! ```
//!
//! Fields are separated by tabs, and numbers are decimal. Functions are called by their numbers in the JVMTI specification.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::OnceLock;

/// A pointer to a table of functions.
type Environment = *const *const *const c_void;
type Handle = *const c_void;

const VERSION_1_0: c_int = 0x3001_0000;
/// Source file names, line numbers, and events for compiled methods.
const CAPABILITIES: [u32; 4] = [1 << 11 | 1 << 12 | 1 << 27, 0, 0, 0];
const FIRST_EVENT: usize = 50;
const INLINE_RECORD: c_int = 2;

static LOG: OnceLock<std::fs::File> = OnceLock::new();

#[repr(C)]
struct InlineRecord {
    kind: c_int,
    version: [c_int; 2],
    next: *const InlineRecord,
    count: c_int,
    places: *const Place,
}

#[repr(C)]
struct Place {
    address: usize,
    depth: c_int,
    methods: *const Handle,
    bytecodes: *const c_int,
}

#[repr(C)]
struct LineStart {
    bytecode: i64,
    line: c_int,
}

unsafe extern "C" {
    safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
}

/// Calls a function of an environment by its number, and says whether it succeeded.
macro_rules! call {
    ($environment:expr, $number:expr $(, $argument:expr => $type:ty)*) => {
        std::mem::transmute::<Handle, unsafe extern "C" fn(Environment $(, $type)*) -> c_int>(*(*$environment).add($number - 1))($environment $(, $argument)*) == 0
    };
}

/// What a function of one handle gives in an array that the JVM allocates.
unsafe fn with_array<T, R: Default>(jvm: Environment, number: usize, of: Handle, read: impl FnOnce(&[T]) -> R) -> R {
    let (mut count, mut array) = (0, std::ptr::null::<T>());
    // SAFETY: the function fills both in, and the array is given back after it is read.
    unsafe {
        if !call!(jvm, number, of => Handle, &mut count => &mut c_int, &mut array => &mut *const T) || array.is_null() {
            return R::default();
        }
        let result = read(std::slice::from_raw_parts(array, count as usize));
        let _ = call!(jvm, 47, array => *const T);
        result
    }
}

/// The first of up to three strings that a function of one handle gives; the others are not asked for.
unsafe fn string(jvm: Environment, number: usize, of: Handle) -> String {
    let mut text = std::ptr::null::<c_char>();
    // SAFETY: as above. A C function ignores arguments beyond its own.
    unsafe {
        if !call!(jvm, number, of => Handle, &mut text => &mut *const c_char, 0 => usize, 0 => usize) {
            return String::new();
        }
        let copy = CStr::from_ptr(text).to_string_lossy().replace(['\t', '\n'], " ");
        let _ = call!(jvm, 47, text => *const c_char);
        copy
    }
}

/// One write to a file that is appended to, so that threads need no lock and a killed JVM loses nothing.
fn log(lines: &str) {
    let _ = LOG.get().map(|mut file| file.write_all(lines.as_bytes()));
}

fn now_ns() -> i64 {
    let mut time = [0; 2];
    clock_gettime(1, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

unsafe extern "C" fn class_prepared(jvm: Environment, _: Handle, _: Handle, class: Handle) {
    // SAFETY: the JVM passes a live class. In HotSpot, a method's id points to its address.
    unsafe {
        let (name, file) = (string(jvm, 48, class), string(jvm, 50, class));
        let line = |&method: &Handle| {
            format!(
                "M\t{}\t{}\t{name}\t{}\t{file}\n",
                method as usize,
                *method.cast::<usize>(),
                string(jvm, 64, method)
            )
        };
        log(&with_array(jvm, 52, class, |methods| methods.iter().map(line).collect::<String>()));
    }
}

/// The earliest classes are prepared before any event is sent.
unsafe extern "C" fn started(jvm: Environment, native: Handle, thread: Handle) {
    let (mut count, mut classes) = (0, std::ptr::null::<Handle>());
    // SAFETY: as in `with_array`.
    unsafe {
        if call!(jvm, 78, &mut count => &mut c_int, &mut classes => &mut *const Handle) {
            std::slice::from_raw_parts(classes, count as usize)
                .iter()
                .for_each(|&class| class_prepared(jvm, native, thread, class));
            let _ = call!(jvm, 47, classes => *const Handle);
        }
        let _ = call!(jvm, 123, 68 => c_int);
    }
}

unsafe extern "C" fn stub_generated(_: Environment, name: *const c_char, start: usize, size: c_int) {
    // SAFETY: the JVM passes a string.
    log(&format!("S\t{}\t{start}\t{size}\t{}\n", now_ns(), unsafe { CStr::from_ptr(name) }.to_string_lossy()));
}

unsafe extern "C" fn method_compiled(
    jvm: Environment,
    method: Handle,
    size: c_int,
    start: usize,
    _: c_int,
    _: Handle,
    records: *const InlineRecord,
) {
    let (mut lines, mut tables) =
        (format!("C\t{}\t{start}\t{size}\t{}\n", now_ns(), method as usize), std::collections::HashMap::new());
    // SAFETY: the records are laid out as in `jvmticmlr.h`, and live during the call.
    unsafe {
        let records = std::iter::successors(records.as_ref(), |record| record.next.as_ref());
        for record in records.filter(|record| record.kind == INLINE_RECORD) {
            for place in (0..record.count as usize).map(|index| &*record.places.add(index)) {
                let _ = write!(lines, "P\t{}", place.address);
                for (method, bytecode) in
                    (0..place.depth as usize).map(|depth| (*place.methods.add(depth), *place.bytecodes.add(depth)))
                {
                    let copy =
                        |starts: &[LineStart]| Vec::from_iter(starts.iter().map(|start| (start.bytecode, start.line)));
                    let starts = tables.entry(method).or_insert_with(|| with_array(jvm, 70, method, copy));
                    let line = starts
                        .iter()
                        .filter(|start| start.0 <= bytecode.max(0).into())
                        .max()
                        .map_or(0, |start| start.1);
                    let _ = write!(lines, "\t{}:{line}", method as usize);
                }
                lines.push('\n');
            }
        }
    }
    log(&lines);
}

/// `folder` is where to log. It never fails: the program must run, with or without names.
///
/// # Safety
/// Only a JVM may call it.
#[unsafe(no_mangle)]
#[allow(non_snake_case)]
pub unsafe extern "C" fn Agent_OnLoad(machine: Environment, folder: *const c_char, _: Handle) -> c_int {
    let events = [
        (50, started as Handle),
        (56, class_prepared as Handle),
        (68, method_compiled as Handle),
        (70, stub_generated as Handle),
    ];
    let (mut jvm, mut callbacks): (Environment, _) = (std::ptr::null(), [std::ptr::null(); 21]);
    events.iter().for_each(|&(event, callback)| callbacks[event - FIRST_EVENT] = callback);
    // SAFETY: the numbers and signatures are those of the specifications of JNI (the first) and JVMTI.
    unsafe {
        let path = format!("{}/jvm-{}.log", CStr::from_ptr(folder).to_string_lossy(), std::process::id());
        if std::fs::File::options().create(true).append(true).open(path).is_ok_and(|file| LOG.set(file).is_ok())
            && call!(machine, 7, &mut jvm => &mut Environment, VERSION_1_0 => c_int)
            && call!(jvm, 142, &CAPABILITIES => &[u32; 4])
            && call!(jvm, 122, callbacks.as_ptr() => *const Handle, size_of_val(&callbacks) as c_int => c_int)
        {
            let switch = std::mem::transmute::<
                Handle,
                unsafe extern "C" fn(Environment, c_int, c_int, Handle, ...) -> c_int,
            >(*(*jvm).add(1));
            events.iter().for_each(|&(event, _)| _ = switch(jvm, 1, event as c_int, std::ptr::null()));
        }
    }
    0
}
