//! Tells a managed runtime's own work from the program's, by the names of its threads and functions.

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Work {
    Collection,
    Compilation,
}

/// Starts of names. A thread's is cut to 15 characters; HotSpot and .NET are often stripped, so theirs matter.
const THREADS: [(Work, &[&str]); 2] = [
    (
        Work::Collection,
        &[
            "GC Thread#",
            "G1 Conc",
            "G1 Main Marker",
            "G1 Refine",
            "ZWorker",
            "Shenandoah",
            ".NET Server GC",
            ".NET BGC",
        ],
    ),
    (Work::Compilation, &["C1 CompilerThre", "C2 CompilerThre", ".NET Tiered", ".NET TieredComp"]),
];
const FUNCTIONS: [(Work, &[&str]); 2] = [
    (
        Work::Collection,
        &[
            "runtime.gcBgMarkWorker",
            "runtime.gcAssistAlloc",
            "runtime.gcDrain",
            "runtime.bgsweep",
            "runtime.bgscavenge",
            "v8::internal::Heap::CollectGarbage",
            "v8::internal::Scavenger",
            "v8::internal::ConcurrentMarking::",
            "v8::internal::Sweeper::",
            "gc_collect_main",
            "gc_collect_region",
            "deduce_unreachable",
            "_PyGC_Collect",
            "garbage_collect_with_gvl",
            "gc_marks",
            "gc_mark_stacked_objects",
            "gc_sweep_step",
            "WKS::gc_heap::garbage_collect",
            "SVR::gc_heap::garbage_collect",
        ],
    ),
    (
        Work::Compilation,
        &[
            "v8::internal::Compiler::",
            "v8::internal::compiler::",
            "v8::internal::maglev::",
            "v8::internal::baseline::",
            "v8::internal::OptimizedCompilationJob::",
            "CompileBroker::",
            "CILJit::compileMethod",
            "_PyAST_Compile",
            "_PyPegen_run_parser",
            "rb_yjit_compile_iseq",
        ],
    ),
];

impl Work {
    pub const ALL: [Self; 2] = [Self::Collection, Self::Compilation];

    /// The value of the label `work`.
    pub fn word(self) -> &'static str {
        ["gc", "compilation"][self as usize]
    }

    /// Of the frame under which it stands in a recording.
    pub fn frame_name(self) -> &'static str {
        ["(garbage collector)", "(compiler)"][self as usize]
    }
}

fn find(table: &[(Work, &[&str])], name: &str) -> Option<Work> {
    table.iter().find(|(_, starts)| starts.iter().any(|start| name.starts_with(start))).map(|&(work, _)| work)
}

pub fn of_thread(name: &str) -> Option<Work> {
    find(&THREADS, name)
}

pub fn of_function(name: &str) -> Option<Work> {
    find(&FUNCTIONS, name)
}

/// .NET's compiler is a library of its own, which ships without the names of its functions.
pub fn of_module(path: &str) -> Option<Work> {
    path.ends_with("/libclrjit.so").then_some(Work::Compilation)
}
