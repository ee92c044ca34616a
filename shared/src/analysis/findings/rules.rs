//! The table of findings.
//!
//! A list of names is matched against functions without their generic arguments. `a*` matches a
//! start, `*a` an end, and `*a*` any part.

use super::detectors::{self, Detector};

pub(super) struct Rule {
    pub kind: &'static str,
    pub title: &'static str,
    pub detector: Detector,
    pub least_share: f64,
    /// Ranked first, because it casts doubt on the other findings.
    pub undermines_the_rest: bool,
    pub advice: &'static str,
}

const fn rule(
    kind: &'static str,
    title: &'static str,
    least_share: f64,
    detector: Detector,
    advice: &'static str,
) -> Rule {
    Rule { kind, title, detector, least_share, undermines_the_rest: false, advice }
}

const fn first(rule: Rule) -> Rule {
    Rule { undermines_the_rest: true, ..rule }
}

pub(super) static RULES: [Rule; 15] = [
    rule(
        "hot_line",
        "One line dominates",
        0.25,
        Detector::Custom(detectors::hot_line),
        "Start here: run this line less often, or make it do less. Nothing else can gain as much.",
    ),
    rule(
        "library_leaf",
        "Your code behind a hot library function",
        0.15,
        Detector::Custom(detectors::library_leaf),
        "The library is seldom what to change. Call it less from this line, or choose a structure that needs less of it.",
    ),
    rule(
        "allocation",
        "Allocation",
        0.1,
        Detector::Under(
            "malloc calloc realloc free cfree __libc_malloc __libc_calloc __libc_realloc __libc_free _int_malloc _int_free* \
             aligned_alloc posix_memalign operator?new* operator?delete* *__rust_alloc* *__rust_dealloc *__rust_realloc \
             mi_malloc* mi_free je_malloc je_free _rjem_* tc_malloc tc_free runtime.mallocgc PyObject_Malloc",
        ),
        "Reuse buffers across iterations, reserve capacity first, or take many small objects from one arena.",
    ),
    rule(
        "copying",
        "Copying and cloning",
        0.1,
        Detector::Under(
            "memcpy memmove __memcpy* __memmove* strcpy __strcpy* strdup *::clone *::to_vec *::to_owned *::clone_from \
             std::uninitialized_copy std::__copy_move* *basic_string::_M_assign runtime.memmove *.arraycopy deepcopy",
        ),
        "Borrow, move or share the data instead, and avoid inserting at the front of an array.",
    ),
    rule(
        "hashing",
        "Hashing",
        0.1,
        Detector::Under(
            "core::hash::* *BuildHasher::hash_one hashbrown::map::make_hash std::hash::* std::_Hash_bytes ahash::* foldhash::* \
             XXH32* XXH64* XXH3_* siphash* runtime.memhash* runtime.strhash aeshashbody *.hashCode",
        ),
        "Hash less: look each key up once, keep keys short, or use a faster hasher where the keys are not hostile.",
    ),
    rule(
        "formatting",
        "Formatting and logging",
        0.1,
        Detector::Under(
            "*printf *printf_chk *printf_internal core::fmt::* alloc::fmt::* std::io::stdio::_print std::io::stdio::_eprint \
             std::num_put* std::ostream::* std::basic_ostream::* std::__ostream_insert fmt::v* spdlog::* log::__private_api::* \
             tracing_core::event::* fmt.Sprint* fmt.Fprint* java.util.Formatter.* org.apache.logging.* ch.qos.logback.*",
        ),
        "Format only what is read: check the log level first, and write into one reused buffer.",
    ),
    rule(
        "regex_compilation",
        "Regular expressions compiled again and again",
        0.05,
        Detector::Under(
            "regcomp __regcomp pcre_compile* pcre2_compile* std::__detail::_Compiler::* *basic_regex::_M_compile *::Regex::new \
             *::RegexBuilder::build re2::RE2::Init regexp.compile regexp.Compile regexp.MustCompile java.util.regex.Pattern.compile",
        ),
        "Compile each pattern once, outside the loop or in a static, and keep it.",
    ),
    rule(
        "lock_contention",
        "Lock contention",
        0.1,
        Detector::UnderInSeveralThreads(
            "*pthread_mutex_lock *pthread_mutex_unlock* *pthread_spin_lock *pthread_rwlock_*lock *lll_lock_wait* *lll_lock_wake* \
             *::lock_contended *::read_contended *::write_contended *::lock_slow *.lockSlow ObjectMonitor::enter",
        ),
        "Hold the lock for less, split it by key, or let each thread gather its results and merge them once.",
    ),
    rule(
        "system_calls",
        "Many small system calls",
        0.1,
        // Only the way in and out: a few large calls spend their time deeper in the kernel.
        Detector::In(
            "read write pread pread64 pwrite pwrite64 readv writev send recv sendto recvfrom sendmsg recvmsg lseek lseek64 open \
             open64 openat close stat fstat fstatat fstatat64 ioctl fcntl getpid getppid syscall __libc_read __libc_write \
             __syscall_cancel* __internal_syscall_cancel entry_SYSCALL_64* do_syscall_64 syscall_exit_to_user_mode \
             syscall_return_via_sysret el0_svc* *.Syscall6",
        ),
        "Do more in each call: put a buffer in front of reads and writes (BufWriter, setvbuf), or batch them.",
    ),
    rule(
        "garbage_collection",
        "Garbage collection",
        0.1,
        Detector::Under(
            "(garbage?collector) runtime.gcBgMarkWorker runtime.gcAssistAlloc runtime.bgsweep gc_collect_main gc_collect_region \
             _PyGC_Collect v8::internal::Heap::CollectGarbage v8::internal::Scavenger* v8::internal::ConcurrentMarking* \
             G1ParScanThreadState::* G1CMTask::* PSPromotionManager::* GC_collect_or_expand GC_try_to_collect_inner gc_marks \
             gc_sweep* *::gc_heap::*",
        ),
        "Make less garbage on the hot path, or give the heap more room. An allocation profile shows who makes it.",
    ),
    rule(
        "exceptions",
        "Exceptions and panics",
        0.05,
        Detector::Under(
            "__cxa_throw __cxa_rethrow _Unwind_RaiseException _Unwind_Resume *::rust_panic* core::panicking::* \
             std::panicking::begin_panic* std::panic::resume_unwind runtime.gopanic *Throwable.fillInStackTrace",
        ),
        "Unwinding costs microseconds each time. Return an error value for failures that are expected.",
    ),
    first(rule(
        "debug_build",
        "A debug build",
        0.05,
        Detector::Custom(detectors::debug_build),
        "Its hot spots are not those of the real program. Record an optimised build: -O2 -g, or --release with debug = true.",
    )),
    rule(
        "one_busy_thread",
        "One busy thread among idle ones",
        0.85,
        Detector::Custom(detectors::one_busy_thread),
        "More threads will not help until this one's work is shared out or made smaller.",
    ),
    first(rule(
        "missing_symbols",
        "Missing symbols",
        0.1,
        Detector::Custom(detectors::missing_symbols),
        "Record an unstripped build, or install the debug symbols, to see which functions these are.",
    )),
    first(rule("broken_stacks", "Broken stacks", 0.1, Detector::Custom(detectors::broken_stacks), "")),
];

/// Rust functions so small that any optimised build inlines them.
pub const ALWAYS_INLINED: &str =
    "*::precondition_check *::spec_next *::forward_unchecked core::cmp::impls::* *NonNull::as_ptr";

pub struct Names {
    whole: foldhash::HashSet<String>,
    /// Each split at its stars.
    starred: Vec<Vec<String>>,
}

impl Names {
    /// A `?` in the list stands for a space.
    pub fn new(list: &str) -> Self {
        let (starred, whole): (Vec<_>, Vec<_>) = list.split_whitespace().partition(|name| name.contains('*'));
        let spaced = |part: &str| part.replace('?', " ");
        Self {
            whole: whole.into_iter().map(spaced).collect(),
            starred: starred.into_iter().map(|name| name.split('*').map(spaced).collect()).collect(),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        let matches = |parts: &Vec<String>| {
            let [start, middle @ .., end] = &parts[..] else { return false };
            let rest = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
            rest.is_some_and(|rest| middle.iter().all(|part| rest.contains(part)))
        };
        self.whole.contains(name) || self.starred.iter().any(matches)
    }
}
