//! The thread behind `--calls`. It stops a thread of the command as that enters or leaves a chosen function.
//!
//! A return is seen by watching the stack slot of the return address, which only that call's own `ret` reads on its
//! way there. So a call that was left by `longjmp` or by unwinding is never paired with a later return.

use super::collector::{Input, Snapshot};
use super::tracee::{self, DEBUG_REGISTERS, Tracee, Trap};
use super::{Failure, Settings, machine, monotonic_ns};
use crate::binaries::Image;
use crate::binaries::signatures::{self as calls, Absence, Event, Machine, Traced};
use crate::unwind::Registers;
use foldhash::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use std::sync::mpsc::Sender;
use std::thread::JoinHandle;

/// How often the first breakpoint is repeated, to time a stop by itself.
const CALIBRATIONS: usize = 21;
/// The kernel's key for a program's entry point, in `/proc/PID/auxv`.
const AT_ENTRY: u64 = 9;

/// With its number in the recording.
type Function = Rc<(u32, Traced)>;

struct Frame {
    call: u32,
    function: Function,
    slot: u64,
    return_address: u64,
    /// By the thread's own clock.
    entered_ns: u64,
}

struct Thread {
    tracee: Tracee,
    pid: i32,
    entries: Vec<(u64, Function)>,
    frames: Vec<Frame>,
    /// All the time for which we have held it up. Its own clock leaves that out.
    held_ns: u64,
    resumed_ns: u64,
    is_calibrating: bool,
}

struct Tracer {
    settings: Settings,
    tell: Sender<(u64, Input)>,
    programs: HashMap<(u64, u64, i64), Vec<Function>>,
    functions: u32,
    calls: u32,
    added_ns: u64,
    /// From a resume to the next stop, with nothing run between. Sorted.
    latencies_ns: Vec<u64>,
}

/// The command must still be held before its `exec`. The thread ends when the command does.
pub fn start(
    pid: i32,
    program: &std::path::Path,
    settings: &Settings,
    tell: Sender<(u64, Input)>,
) -> Result<JoinHandle<()>, Failure> {
    if !cfg!(target_arch = "x86_64") {
        return Err(Failure::other("--calls works only on x86-64."));
    }
    settings.calls.iter().try_for_each(|name| calls::find_in_command(program, name)).map_err(Failure::other)?;
    let (settings, (report, seized)) = (settings.clone(), std::sync::mpsc::channel());
    let thread = std::thread::spawn(move || {
        let result = tracee::seize(pid);
        if (result.is_ok(), report.send(result)).0 {
            Tracer {
                settings,
                tell,
                programs: HashMap::default(),
                functions: 0,
                calls: 0,
                added_ns: 0,
                latencies_ns: Vec::new(),
            }
            .run(pid);
        }
    });
    let cure = |error| {
        Failure::other(format!(
            "--calls needs ptrace, which was refused ({error}). kernel.yama.ptrace_scope must be at most 1, and no debugger may be attached."
        ))
    };
    seized.recv().unwrap_or(Ok(())).map(|()| thread).map_err(cure)
}

impl Tracer {
    fn say(&self, event: Event) {
        let _ = self.tell.send((monotonic_ns(), Input::Call(event, None)));
    }

    fn run(mut self, command: i32) {
        let mut threads = HashMap::<i32, Thread>::default();
        let mut stops = std::collections::VecDeque::new();
        loop {
            // Each stop is timed when it is first seen, so that its wait for its turn is not charged to its call.
            while let Some(event) =
                tracee::next_event(command, stops.is_empty()).filter(|&event| event != (command, None))
            {
                stops.push_back((event, monotonic_ns()));
            }
            let Some(((tid, status), stopped_ns)) = stops.pop_front() else { break };
            let Some(status) = status else {
                threads.remove(&tid);
                continue;
            };
            let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
            if event == libc::PTRACE_EVENT_EXEC || !threads.contains_key(&tid) {
                // Before its `exec`, the command is still a copy of this program.
                threads.insert(tid, self.meet(tid, tid != command || event == libc::PTRACE_EVENT_EXEC));
            }
            let Some(thread) = threads.get_mut(&tid) else { continue };
            let sprung = (event == 0 && signal == libc::SIGTRAP).then(|| thread.tracee.sprung()).flatten();
            sprung.iter().for_each(|traps| self.handle(thread, traps, stopped_ns));
            let is_job_stop = event == libc::PTRACE_EVENT_STOP && signal != libc::SIGTRAP;
            thread.resumed_ns = monotonic_ns();
            if sprung.is_some() {
                let cost_ns = thread.resumed_ns - stopped_ns + self.latency_ns();
                (thread.held_ns, self.added_ns) = (thread.held_ns + cost_ns, self.added_ns + cost_ns);
            }
            tracee::steer(
                if is_job_stop { libc::PTRACE_LISTEN } else { libc::PTRACE_CONT },
                tid,
                if event == 0 && sprung.is_none() { signal } else { 0 },
            );
        }
        Self::release(threads, command);
    }

    /// A breakpoint that nobody attends to would kill whatever outlives the command.
    fn release(mut threads: HashMap<i32, Thread>, command: i32) {
        let mut left: HashSet<_> = threads
            .keys()
            .copied()
            .filter(|&tid| tid != command && tracee::steer(libc::PTRACE_INTERRUPT, tid, 0))
            .collect();
        let deadline_ns = monotonic_ns() + 1_000_000_000;
        while !left.is_empty() && monotonic_ns() < deadline_ns {
            left.retain(|&tid| {
                let Some((thread, status)) = threads.get_mut(&tid).zip(tracee::status_of(tid)) else { return true };
                let is_signal =
                    status >> 16 == 0 && !(libc::WSTOPSIG(status) == libc::SIGTRAP && thread.tracee.sprung().is_some());
                let _ = thread.tracee.set_traps(Vec::new());
                // A trap that had already sprung is still to be delivered, and must be swallowed first.
                let stays = machine::has_pending(tid, libc::SIGTRAP);
                tracee::steer(
                    if stays { libc::PTRACE_CONT } else { libc::PTRACE_DETACH },
                    tid,
                    if is_signal { libc::WSTOPSIG(status) } else { 0 },
                ) && stays
            });
            std::thread::yield_now();
        }
    }

    fn meet(&mut self, tid: i32, has_program: bool) -> Thread {
        let pid = machine::process_of(tid).unwrap_or(tid);
        let mut thread = Thread {
            tracee: Tracee::new(tid),
            pid,
            entries: Vec::new(),
            frames: Vec::new(),
            held_ns: 0,
            resumed_ns: 0,
            is_calibrating: false,
        };
        let facts = std::fs::read(format!("/proc/{tid}/auxv")).unwrap_or_default();
        let words: Vec<_> = facts.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        if let Some([_, entry]) = words.as_chunks().0.iter().find(|[key, _]| *key == AT_ENTRY).filter(|_| has_program) {
            thread.entries = self
                .functions_of(tid)
                .into_iter()
                .map(|function| (entry.wrapping_add(function.1.offset), function))
                .collect();
            self.arm(&mut thread);
        }
        thread
    }

    fn functions_of(&mut self, tid: i32) -> Vec<Function> {
        let path = std::path::PathBuf::from(format!("/proc/{tid}/exe"));
        let Ok(key) = path.metadata().map(|file| (file.dev(), file.ino(), file.mtime_nsec())) else {
            return Vec::new();
        };
        if !self.programs.contains_key(&key) {
            let (image, mut functions) = (Image::open(&path), Vec::<Function>::new());
            for found in
                Vec::from_iter(self.settings.calls.iter().filter_map(|name| Some(calls::find(image.as_ref()?, name))))
            {
                match found {
                    Ok(traced) if functions.iter().all(|known| known.1.offset != traced.offset) => {
                        if traced.is_partly_inlined {
                            self.say(Event::Caveat("calls_inlined".into(), format!("Some calls of {} were inlined, and are not among those recorded. Forbid its inlining to see all.", traced.signature.name)));
                        }
                        self.say(Event::Function(traced.signature.clone()));
                        functions.push(Rc::new((self.functions, traced)));
                        self.functions += 1;
                    }
                    Err(Absence::Unusable(reason)) => {
                        self.say(Event::Caveat("calls_unavailable".into(), format!("No calls were recorded: {reason}")))
                    }
                    _ => {}
                }
            }
            self.programs.insert(key, functions);
        }
        self.programs[&key].clone()
    }

    /// The registers that the entries leave go to the innermost calls.
    fn arm(&self, thread: &mut Thread) {
        let mut traps: Vec<_> = thread.entries.iter().map(|(address, _)| Trap::Execute(*address)).collect();
        let mut slots: Vec<_> =
            thread.frames.iter().rev().take(2 * DEBUG_REGISTERS).map(|frame| Trap::Access(frame.slot)).collect();
        slots.dedup();
        traps.extend(slots.into_iter().take(DEBUG_REGISTERS - traps.len()));
        if self.calls > self.settings.most_calls && thread.frames.is_empty() {
            thread.entries.clear();
            traps.clear();
        }
        if let Some(error) =
            thread.tracee.set_traps(traps).err().filter(|error| error.raw_os_error() != Some(libc::ESRCH))
        {
            self.say(Event::Caveat("calls_unavailable".into(), format!("A hardware breakpoint could not be set ({error}), so calls are missing. A virtual machine may lack them.")));
        }
    }

    fn latency_ns(&self) -> u64 {
        self.latencies_ns.get(self.latencies_ns.len() / 2).copied().unwrap_or(0)
    }

    fn handle(&mut self, thread: &mut Thread, traps: &[Trap], stopped_ns: u64) {
        let [counter, stack_pointer, _] = thread.tracee.place();
        for &trap in traps {
            let Trap::Access(slot) = trap else { continue };
            let Some(first) = thread.frames.iter().position(|frame| frame.slot == slot) else { continue };
            let return_address = thread.frames[first].return_address;
            if (counter, stack_pointer) == (return_address, slot + 8) {
                let now_ns = stopped_ns - thread.held_ns - self.latency_ns();
                // Several, where one ended in a jump to the next.
                for Frame { call, function, entered_ns, .. } in
                    thread.frames.drain(first..).filter(|frame| frame.slot == slot)
                {
                    self.say(Event::Returned {
                        call,
                        value: function.1.result(&thread.tracee),
                        duration_ns: now_ns.saturating_sub(entered_ns),
                    });
                }
            } else if stack_pointer >= slot || thread.tracee.read(slot, 8) != return_address.to_le_bytes() {
                thread.abandon(first);
            }
        }
        if let Some((_, function)) =
            thread.entries.iter().find(|entry| entry.0 == counter && traps.contains(&Trap::Execute(counter))).cloned()
        {
            if thread.is_calibrating {
                let latency_ns = stopped_ns - thread.resumed_ns;
                self.latencies_ns.insert(self.latencies_ns.partition_point(|&other| other < latency_ns), latency_ns);
            }
            thread.is_calibrating = self.latencies_ns.len() < CALIBRATIONS;
            if thread.is_calibrating {
                return thread.tracee.repeat_trap();
            }
            self.enter(thread, function, stopped_ns);
        }
        self.say(Event::Added(self.added_ns));
        self.arm(thread);
    }

    fn enter(&mut self, thread: &mut Thread, function: Function, stopped_ns: u64) {
        let [counter, slot, frame_pointer] = thread.tracee.place();
        let is_watched = thread.tracee.is_set(Trap::Access(slot));
        if let Some(first) =
            thread.frames.iter().position(|frame| frame.slot < slot || frame.slot == slot && !is_watched)
        {
            thread.abandon(first);
        }
        // No call has written the slot, so this is a loop that begins at the first instruction.
        if thread.frames.last().is_some_and(|frame| frame.slot == slot && frame.function.0 == function.0)
            || self.calls > self.settings.most_calls
        {
            return;
        }
        self.calls += 1;
        if self.calls > self.settings.most_calls {
            let message = format!(
                "Only the first {} calls were recorded, so the metric `calls` is no total. Raise --max-calls.",
                self.settings.most_calls
            );
            return self.say(Event::Caveat("calls_limited".into(), message));
        }
        let stack = thread.tracee.read(slot, self.settings.stack_bytes.into());
        let return_address = stack.first_chunk().copied().map_or(0, u64::from_le_bytes);
        let snapshot = Snapshot {
            pid: thread.pid,
            tid: thread.tracee.tid,
            registers: Registers::new([counter, slot, frame_pointer, 0]),
            stack,
        };
        let entered = Event::Entered { function: function.0, arguments: function.1.arguments(&thread.tracee) };
        let _ = self.tell.send((monotonic_ns(), Input::Call(entered, Some(snapshot))));
        thread.frames.push(Frame {
            call: self.calls - 1,
            function,
            slot,
            return_address,
            entered_ns: stopped_ns - thread.held_ns - self.latency_ns(),
        });
    }
}

impl Thread {
    /// Forgets a call that was left without a return, and those inside it. Outer ones that had no register may have
    /// returned unseen meanwhile, so they go too.
    fn abandon(&mut self, first: usize) {
        self.frames.truncate(first);
        self.frames.retain(|frame| self.tracee.is_set(Trap::Access(frame.slot)));
    }
}
