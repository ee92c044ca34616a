//! Pairs each entry into a chosen function with its return.
//!
//! A return is seen by watching the stack slot of the return address, which only that call's own `ret` reads on its
//! way there. So a call that was left by `longjmp` or by unwinding is never paired with a later return.

use super::budget::Budget;
use super::goroutines::{self, Entered};
use super::thread::{DEBUG_REGISTERS, Tracee, Trap};
use crate::backend::tracer::Outbox;
use crate::backend::tracer::programs::FileKey;
use crate::binaries::signatures::{self, Absence, Machine, Traced};
use crate::binaries::{Image, go};
use crate::model::{CallEntry, Event, Settings, Snapshot, Task};
use crate::os::clock::monotonic_ns;
use crate::os::process;
use emberline_shared::profile::{Caveat, CaveatKind};
use foldhash::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

/// How often the first breakpoint is repeated, to time a stop by itself.
const CALIBRATIONS: usize = 21;

struct Function {
    /// Among those whose calls are recorded, if it is one.
    number: Option<u32>,
    makes_spans: bool,
    traced: Traced,
}

/// A function, where one process has it.
struct EntryPoint {
    address: u64,
    function: Rc<Function>,
}

/// A call that has not returned yet.
struct OpenCall {
    /// Among the recorded calls, if it is one.
    number: Option<u32>,
    /// When the thread went on into it, if it is a span.
    span_start_ns: Option<u64>,
    function: Rc<Function>,
    /// The address of the stack's word that holds the return address.
    slot: u64,
    return_address: u64,
    /// By the thread's own clock.
    entered_ns: u64,
}

pub struct Thread {
    pub tracee: Tracee,
    task: Task,
    entry_points: Vec<EntryPoint>,
    /// Outermost first.
    open_calls: Vec<OpenCall>,
    /// All the time for which we have held it up. Its own clock leaves that out.
    held_ns: u64,
    resumed_ns: u64,
    is_calibrating: bool,
}

pub struct Watcher {
    settings: Settings,
    outbox: Outbox,
    programs: HashMap<FileKey, Vec<Rc<Function>>>,
    function_count: u32,
    call_count: u32,
    budget: Budget,
    go_processes: HashMap<i32, goroutines::Process>,
    /// Whether threads that are running may need other breakpoints than they have.
    has_new_traps: bool,
    added_ns: u64,
    /// From a resume to the next stop, with nothing run between. Sorted.
    latencies_ns: Vec<u64>,
}

impl Watcher {
    pub fn new(settings: Settings, outbox: Outbox) -> Self {
        Self {
            settings,
            outbox,
            programs: HashMap::default(),
            function_count: 0,
            call_count: 0,
            budget: Budget::default(),
            go_processes: HashMap::default(),
            has_new_traps: false,
            added_ns: 0,
            latencies_ns: Vec::new(),
        }
    }

    /// Sets the breakpoints of a thread that is new, or has a new program.
    pub fn meet(&mut self, task: Task) -> Thread {
        let tid = task.tid;
        let mut thread = Thread {
            tracee: Tracee::new(tid),
            task,
            entry_points: Vec::new(),
            open_calls: Vec::new(),
            held_ns: 0,
            resumed_ns: 0,
            is_calibrating: false,
        };
        if let Some(start) = process::auxiliary_value(tid, libc::AT_ENTRY) {
            if task.is_main_thread() {
                self.meet_go_program(task.pid, start);
            }
            for function in self.functions_of(tid) {
                thread.entry_points.push(EntryPoint { address: start.wrapping_add(function.traced.offset), function });
            }
            self.arm(&mut thread);
        }
        thread
    }

    pub fn forget_process(&mut self, pid: i32) {
        self.go_processes.remove(&pid);
    }

    /// Whether any thread may have to be stopped for [`Self::arm`]. It is to be asked often.
    pub fn take_need_for_arming(&mut self) -> bool {
        self.budget.refill(monotonic_ns()) | std::mem::take(&mut self.has_new_traps)
    }

    pub fn lacks_traps(&self, thread: &Thread) -> bool {
        self.traps_for(thread).into_iter().any(|trap| !thread.tracee.is_set(trap))
    }

    /// Deals with a SIGTRAP, and says whether it was ours. The thread must be resumed at once.
    pub fn handle_trap(&mut self, thread: &mut Thread, stopped_ns: u64) -> bool {
        let Some(traps) = thread.tracee.sprung() else { return false };
        self.follow_goroutine(thread, stopped_ns);
        self.follow(thread, &traps, stopped_ns);
        self.arm(thread);
        thread.resumed_ns = monotonic_ns();
        let cost_ns = thread.resumed_ns - stopped_ns + self.latency_ns();
        thread.held_ns += cost_ns;
        self.added_ns += cost_ns;
        true
    }

    fn warn(&self, kind: CaveatKind, message: String) {
        self.outbox.send(Event::Caveat(Caveat::of(kind, message)));
    }

    fn is_past_the_limit(&self) -> bool {
        self.call_count > self.settings.most_calls
    }

    fn is_wanted(&self, function: &Function) -> bool {
        function.number.is_some() && !self.is_past_the_limit() || function.makes_spans && self.budget.has_any()
    }

    fn latency_ns(&self) -> u64 {
        self.latencies_ns.get(self.latencies_ns.len() / 2).copied().unwrap_or(0)
    }

    /// The time of a stop by the thread's own clock.
    fn own_time_ns(&self, thread: &Thread, stopped_ns: u64) -> u64 {
        stopped_ns - thread.held_ns - self.latency_ns()
    }

    fn functions_of(&mut self, tid: i32) -> Vec<Rc<Function>> {
        let path = PathBuf::from(format!("/proc/{tid}/exe"));
        let Ok(file) = path.metadata() else { return Vec::new() };
        let key = FileKey::of(&file);
        if let Some(known) = self.programs.get(&key) {
            return known.clone();
        }
        let functions = Image::open(&path).map(|image| self.find_functions(&image)).unwrap_or_default();
        self.programs.insert(key, functions.clone());
        functions
    }

    fn meet_go_program(&mut self, pid: i32, entry_point: u64) {
        self.forget_process(pid);
        let Some(program) = Image::of_process(pid) else { return };
        let mut functions = Vec::new();
        for found in self.settings.spans.iter().filter_map(|name| signatures::find_in_go(&program, name)) {
            match found {
                Ok(function) => functions.push(function),
                Err(Absence::Unknown(_)) => {}
                Err(Absence::Unusable(reason)) => {
                    self.warn(CaveatKind::SpansMissing, format!("No spans were recorded: {reason}"))
                }
            }
        }
        if !functions.is_empty() {
            self.go_processes.insert(pid, goroutines::Process::new(&functions, entry_point));
        }
    }

    fn find_functions(&mut self, program: &Image) -> Vec<Rc<Function>> {
        let mut functions = Vec::<Rc<Function>>::new();
        // The debug registers of its threads are for the spans of its goroutines.
        if go::is_go(program) && !self.settings.spans.is_empty() {
            return functions;
        }
        for name in self.settings.traced_functions() {
            let traced = match signatures::find(program, name) {
                Ok(traced) => traced,
                Err(Absence::Unknown(_)) => continue,
                Err(Absence::Unusable(reason)) => {
                    self.warn(CaveatKind::CallsUnavailable, format!("No calls were recorded: {reason}"));
                    continue;
                }
            };
            // Two names can stand for one function.
            if functions.iter().any(|known| known.traced.offset == traced.offset) {
                continue;
            }
            if traced.is_partly_inlined {
                let name = &traced.signature.name;
                let message = format!(
                    "Some calls of {name} were inlined, and are not among those recorded. Forbid its inlining to see all."
                );
                self.warn(CaveatKind::CallsInlined, message);
            }
            let number = self.settings.calls.contains(name).then_some(self.function_count);
            if number.is_some() {
                self.outbox.send(Event::CallNews(CallEntry::Function(traced.signature.clone())));
                self.function_count += 1;
            }
            functions.push(Rc::new(Function { number, makes_spans: self.settings.spans.contains(name), traced }));
        }
        functions
    }

    /// The debug registers that the entry points leave over watch the returns of the innermost calls.
    fn traps_for(&self, thread: &Thread) -> Vec<Trap> {
        if let Some(process) = self.go_processes.get(&thread.task.pid) {
            return process.traps(self.budget.has_any());
        }
        let is_needed = |entry: &&EntryPoint| !thread.open_calls.is_empty() || self.is_wanted(&entry.function);
        let mut traps =
            Vec::from_iter(thread.entry_points.iter().filter(is_needed).map(|entry| Trap::Execute(entry.address)));
        let innermost = thread.open_calls.iter().rev().take(2 * DEBUG_REGISTERS);
        let mut slots: Vec<_> = innermost.map(|call| Trap::Access(call.slot)).collect();
        slots.dedup();
        slots.truncate(DEBUG_REGISTERS - traps.len());
        traps.extend(slots);
        traps
    }

    /// The thread must be stopped.
    pub fn arm(&self, thread: &mut Thread) {
        let traps = self.traps_for(thread);
        if let Err(error) = thread.tracee.set_traps(traps)
            && error.raw_os_error() != Some(libc::ESRCH)
        {
            let message = format!(
                "A hardware breakpoint could not be set ({error}), so calls are missing. A virtual machine may lack them."
            );
            self.warn(CaveatKind::CallsUnavailable, message);
        }
    }

    fn follow_goroutine(&mut self, thread: &Thread, stopped_ns: u64) {
        let Some(process) = self.go_processes.get_mut(&thread.task.pid) else { return };
        if let Some(span) = process.leave(thread.task, &thread.tracee, stopped_ns) {
            self.outbox.send(span);
        }
        let entered = if self.budget.has_any() { process.enter(thread.task, &thread.tracee) } else { None };
        match entered {
            None => return,
            Some(Entered::Followed) => {}
            Some(Entered::FromNewPlace) => self.has_new_traps = true,
            Some(Entered::FromTooManyPlaces) => {
                let message = format!(
                    "Some calls did not become spans: the Go functions and the places that call them may number \
                     {DEBUG_REGISTERS} together. Name fewer functions, or one with fewer callers."
                );
                self.warn(CaveatKind::SpansLimited, message);
            }
        }
        self.spend_span();
    }

    fn follow(&mut self, thread: &mut Thread, traps: &[Trap], stopped_ns: u64) {
        for &trap in traps {
            if let Trap::Access(slot) = trap {
                self.follow_access(thread, slot, stopped_ns);
            }
        }
        let here = thread.tracee.registers().program_counter;
        let entry_point = thread.entry_points.iter().find(|entry| entry.address == here);
        if let Some(function) = entry_point.map(|entry| entry.function.clone())
            && traps.contains(&Trap::Execute(here))
        {
            if self.calibrate(thread, stopped_ns) {
                return;
            }
            self.enter(thread, function, stopped_ns);
        }
        if !self.settings.calls.is_empty() {
            self.outbox.send(Event::CallNews(CallEntry::Added { total_ns: self.added_ns }));
        }
    }

    /// Repeats the breakpoint until the cost of a stop is known. Says whether it will fire again.
    fn calibrate(&mut self, thread: &mut Thread, stopped_ns: u64) -> bool {
        if thread.is_calibrating {
            let latency_ns = stopped_ns - thread.resumed_ns;
            let place = self.latencies_ns.partition_point(|&other| other < latency_ns);
            self.latencies_ns.insert(place, latency_ns);
        }
        thread.is_calibrating = self.latencies_ns.len() < CALIBRATIONS;
        if thread.is_calibrating {
            thread.tracee.repeat_trap();
        }
        thread.is_calibrating
    }

    /// The slot of a return address was read or written.
    fn follow_access(&self, thread: &mut Thread, slot: u64, stopped_ns: u64) {
        let Some(first) = thread.open_calls.iter().position(|call| call.slot == slot) else { return };
        let registers = thread.tracee.registers();
        let return_address = thread.open_calls[first].return_address;
        let has_returned = registers.program_counter == return_address && registers.stack_pointer == slot + 8;
        if has_returned {
            let now_ns = self.own_time_ns(thread, stopped_ns);
            // Several calls share a slot where one ended in a jump to the next.
            for call in thread.open_calls.drain(first..).filter(|call| call.slot == slot) {
                if let Some(number) = call.number {
                    self.outbox.send(Event::CallNews(CallEntry::Returned {
                        call: number,
                        value: call.function.traced.result(&thread.tracee),
                        duration_ns: now_ns.saturating_sub(call.entered_ns),
                    }));
                }
                if let Some(start_ns) = call.span_start_ns {
                    let name = call.function.traced.signature.name.clone();
                    self.outbox.send(Event::Span {
                        task: thread.task,
                        goroutine: None,
                        name,
                        start_ns,
                        end_ns: stopped_ns.max(start_ns),
                    });
                }
            }
        } else if registers.stack_pointer >= slot || thread.tracee.read(slot, 8) != return_address.to_le_bytes() {
            thread.abandon(first);
        }
    }

    fn enter(&mut self, thread: &mut Thread, function: Rc<Function>, stopped_ns: u64) {
        let registers = thread.tracee.registers();
        let slot = registers.stack_pointer;
        let is_watched = thread.tracee.is_set(Trap::Access(slot));
        let was_left = |call: &OpenCall| call.slot < slot || call.slot == slot && !is_watched;
        if let Some(first) = thread.open_calls.iter().position(was_left) {
            thread.abandon(first);
        }
        // If no call has written the slot since the last entry, this is a loop that begins at the first instruction.
        let is_loop =
            thread.open_calls.last().is_some_and(|call| call.slot == slot && Rc::ptr_eq(&call.function, &function));
        if is_loop || !self.is_wanted(&function) {
            return;
        }
        let return_address = thread.tracee.read(slot, 8).first_chunk().copied().map_or(0, u64::from_le_bytes);
        let number = self.record_call(thread, &function);
        let span_start_ns = self.begin_span(&function);
        if number.is_some() || span_start_ns.is_some() {
            let entered_ns = self.own_time_ns(thread, stopped_ns);
            thread.open_calls.push(OpenCall { number, span_start_ns, function, slot, return_address, entered_ns });
        }
    }

    /// Gives the call's number, if it is recorded.
    fn record_call(&mut self, thread: &Thread, function: &Function) -> Option<u32> {
        let number = function.number?;
        if self.is_past_the_limit() {
            return None;
        }
        self.call_count += 1;
        if self.is_past_the_limit() {
            let most = self.settings.most_calls;
            let message = format!(
                "Only the first {most} calls were recorded, so the metric `calls` is no total. Raise --max-calls."
            );
            self.warn(CaveatKind::CallsLimited, message);
            self.outbox.send(Event::CallsEnded);
            return None;
        }
        let registers = thread.tracee.registers();
        let stack = thread.tracee.read(registers.stack_pointer, self.settings.stack_bytes.into());
        self.outbox.send(Event::Call {
            task: thread.task,
            snapshot: Snapshot { registers, stack },
            function: number,
            arguments: function.traced.arguments(&thread.tracee),
        });
        Some(self.call_count - 1)
    }

    /// Gives the span's start, if the call is one.
    fn begin_span(&mut self, function: &Function) -> Option<u64> {
        if !function.makes_spans || !self.budget.has_any() {
            return None;
        }
        self.spend_span();
        Some(monotonic_ns())
    }

    fn spend_span(&mut self) {
        if let Some(message) = self.budget.spend() {
            self.warn(CaveatKind::SpansLimited, message);
        }
    }
}

impl Thread {
    /// Forgets a call that was left without a return, and those inside it. Outer ones that had no register may have
    /// returned unseen meanwhile, so they go too.
    fn abandon(&mut self, first: usize) {
        self.open_calls.truncate(first);
        self.open_calls.retain(|call| self.tracee.is_set(Trap::Access(call.slot)));
    }
}
