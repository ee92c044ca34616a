//! Turns the logs of JVMs into a profile's calls, and into the streams that count them and time their steps.

use super::Recording;
use super::managed::ManagedFrames;
use crate::model::SpaceId;
use crate::os::identity;
use crate::runtimes::call_log::{self, Callers, Entry, LoggedCall, Method};
use emberline_shared::profile::jvm::{Facts, Place, StepKind};
use emberline_shared::profile::*;
use emberline_shared::text::units;
use foldhash::HashMap;
use std::collections::BTreeSet;

/// A row of the stream of steps.
pub struct TimedStep {
    pub thread: ThreadId,
    pub stack: StackId,
    pub time_ns: u64,
    /// Without the steps that it made.
    pub own_ns: u64,
}

#[derive(Default)]
pub struct JvmCalls {
    pub calls: Calls,
    /// Of each call, on the monotonic clock.
    pub times_ns: Vec<u64>,
    pub steps: Vec<TimedStep>,
    pub facts: Facts,
    pub caveats: Vec<Caveat>,
}

/// What one JVM's log has told so far.
struct Jvm {
    pid: i32,
    /// `None` for one that was not sampled, such as a build tool's daemon that was running already.
    space: Option<SpaceId>,
    clock_offset_ns: i64,
    methods: HashMap<u32, Method>,
    stacks: Vec<Callers>,
    calls: Vec<LoggedCall>,
}

struct Assembler<'a, 'r> {
    builder: &'a mut ProfileBuilder,
    managed: &'a mut ManagedFrames<'r>,
    frames: HashMap<(Option<SpaceId>, Place), FrameId>,
    threads: HashMap<(i32, u32), ThreadId>,
    found: JvmCalls,
}

pub fn read(builder: &mut ProfileBuilder, managed: &mut ManagedFrames, recording: &Recording) -> JvmCalls {
    let mut assembler = Assembler {
        builder,
        managed,
        frames: HashMap::default(),
        threads: HashMap::default(),
        found: JvmCalls::default(),
    };
    let logs = recording.header.scratch.as_deref().map(call_log::all_in).unwrap_or_default();
    let mut jvms =
        Vec::from_iter(logs.into_iter().map(|(pid, path)| assembler.take_in(pid, call_log::read(&path), recording)));
    let mut all = Vec::new();
    for (index, jvm) in jvms.iter_mut().enumerate() {
        all.extend(
            jvm.calls.drain(..).map(|call| (call.time_ns.saturating_sub_signed(jvm.clock_offset_ns), index, call)),
        );
    }
    all.sort_by_key(|&(time_ns, ..)| time_ns);
    for (time_ns, index, call) in all {
        assembler.add_call(&jvms[index], call, time_ns);
    }
    assembler.note_nameless(&jvms);
    assembler.found.facts.recorder = identity::of_user_and_machine();
    assembler.found
}

impl Assembler<'_, '_> {
    fn take_in(&mut self, pid: i32, entries: Vec<Option<Entry>>, recording: &Recording) -> Jvm {
        // A launched JVM names its log by the id that it knows itself by, and an attached one's is named by ours.
        let own_pid = crate::os::process::Status::of(pid).and_then(|status| status.own_tid());
        let with_pid =
            |wanted: Option<i32>| recording.managed.values().rev().find(|known| Some(known.own_pid) == wanted);
        let managed = with_pid(Some(pid)).or(with_pid(own_pid));
        let mut jvm = Jvm {
            pid,
            space: managed.map(|known| known.space),
            clock_offset_ns: managed.map_or(0, |known| known.clock_offset_ns),
            methods: HashMap::default(),
            stacks: Vec::new(),
            calls: Vec::new(),
        };
        let mut java_home = String::new();
        let mut has_ended = false;
        let unread = entries.iter().filter(|entry| entry.is_none()).count();
        let facts = &mut self.found.facts;
        for entry in entries.into_iter().flatten() {
            match entry {
                Entry::JavaHome(path) => java_home = path,
                Entry::ClassPath(path) if !facts.class_path.contains(&path) => facts.class_path.push(path),
                Entry::ClassPath(_) => {}
                Entry::Problem(kind, message) => {
                    let kind = CaveatKind::parse(&format!("calls_{kind}")).unwrap_or(CaveatKind::CallsMissing);
                    self.found.caveats.push(Caveat::of(kind, message));
                }
                Entry::Class(class) => drop(facts.classes.insert(class.name.clone(), class)),
                Entry::Method(method) => drop(jvm.methods.insert(method.number, method)),
                Entry::Stack(callers) => jvm.stacks.push(callers),
                Entry::Call(call) => jvm.calls.push(*call),
                Entry::End(ended) => has_ended = ended,
            }
        }
        if !jvm.calls.is_empty() {
            facts.java_home = java_home;
        }
        if !has_ended && !jvm.calls.is_empty() {
            let message =
                format!("The last calls of JVM {pid} may be missing: it was killed or halted, or the disk was full.");
            self.found.caveats.push(Caveat::of(CaveatKind::CallsMissing, message));
        } else if unread > 0 {
            let message =
                format!("{} of JVM {pid}'s log of calls could not be read.", units::counted(unread as u64, "line"));
            self.found.caveats.push(Caveat::of(CaveatKind::CallsMissing, message));
        }
        jvm
    }

    fn frame(&mut self, jvm: &Jvm, place: &Place) -> FrameId {
        let key = (jvm.space, place.clone());
        if let Some(&frame) = self.frames.get(&key) {
            return frame;
        }
        let frame = self.managed.logged(self.builder, jvm.space, &call_log::site_at(place));
        self.frames.insert(key, frame);
        frame
    }

    /// The sampled thread with that id, or else a new one.
    fn thread(&mut self, jvm: &Jvm, call: &LoggedCall) -> ThreadId {
        let profile = &mut self.builder.profile;
        *self.threads.entry((jvm.pid, call.thread_id)).or_insert_with(|| {
            let pid = Some(jvm.pid as u32);
            let tid = if call.thread_id > 0 { Some(call.thread_id) } else { None };
            let process = profile.processes.iter().rev().find(|(_, process)| process.pid == pid).map(|(id, _)| id);
            let process = process.unwrap_or_else(|| profile.processes.push(Process { pid, name: "java".into() }));
            let sampled = profile
                .threads
                .iter()
                .find(|(_, thread)| thread.process == process && thread.tid == tid)
                .map(|(id, _)| id);
            sampled.unwrap_or_else(|| profile.threads.push(Thread { process, tid, name: call.thread_name.clone() }))
        })
    }

    fn signature(&mut self, method: &Method) -> u32 {
        let parameter = |(index, type_name): (usize, &String)| Parameter {
            name: method.names.get(index).cloned().unwrap_or(format!("arg{index}")),
            type_name: type_name.clone(),
        };
        let signature = Signature {
            name: method.place.function(),
            // The released list of languages has no Java. This is the one whose calls an older release does not replay.
            language: Language::Cpp,
            parameters: method.types.iter().enumerate().map(parameter).collect(),
            result_type: method.result_type.clone(),
        };
        let functions = &mut self.found.calls.functions;
        functions.iter().position(|known| *known == signature).unwrap_or_else(|| {
            functions.push(signature);
            functions.len() - 1
        }) as u32
    }

    fn add_call(&mut self, jvm: &Jvm, mut logged: LoggedCall, time_ns: u64) {
        let Some((method, callers)) = jvm.methods.get(&logged.method).zip(jvm.stacks.get(logged.stack)) else { return };
        let mut caller = (!callers.is_whole).then(|| self.builder.cut_root());
        for place in callers.callers.iter().rev() {
            let frame = self.frame(jvm, place);
            caller = Some(self.builder.stack(caller, frame));
        }
        let frame = self.frame(jvm, &method.place);
        let mut call = Call {
            function: self.signature(method),
            thread: self.thread(jvm, &logged),
            stack: self.builder.stack(caller, frame),
            arguments: Vec::new(),
            returned: None,
            duration_ns: logged.duration_ns,
        };
        logged.invocation.access = method.access;
        logged.invocation.is_overloaded = method.is_overloaded;
        call.set_invocation(&logged.invocation);
        self.add_steps(jvm, &logged, call.thread, time_ns);
        self.found.calls.added_ns += logged.added_ns;
        self.found.calls.rows.push(call);
        self.found.times_ns.push(time_ns);
    }

    /// A step's stack is the line that made it, and what it was. The frames between those lines were not recorded.
    fn add_steps(&mut self, jvm: &Jvm, logged: &LoggedCall, thread: ThreadId, time_ns: u64) {
        let mut open = Vec::<usize>::new();
        for step in logged.invocation.steps.iter().filter(|step| step.kind != StepKind::Plumbing) {
            let site = self.frame(jvm, &step.place);
            let site = self.builder.stack(None, site);
            let callee = self.builder.named(&format!("({})", step.callee()));
            let callee = self.builder.frame_in(callee, None);
            let own_ns = step.duration_ns.unwrap_or(0);
            open.truncate(step.depth as usize);
            let steps = &mut self.found.steps;
            if let Some(&parent) = open.last() {
                steps[parent].own_ns = steps[parent].own_ns.saturating_sub(own_ns);
            }
            open.push(steps.len());
            steps.push(TimedStep {
                thread,
                stack: self.builder.stack(Some(site), callee),
                time_ns: time_ns + step.start_ns,
                own_ns,
            });
        }
    }

    fn note_nameless(&mut self, jvms: &[Jvm]) {
        let methods = jvms.iter().flat_map(|jvm| jvm.methods.values());
        let nameless = methods.filter(|method| method.names.len() < method.types.len());
        let classes =
            Vec::from_iter(BTreeSet::from_iter(nameless.map(|method| &*method.place.class)).into_iter().take(3));
        if !classes.is_empty() {
            let message = format!(
                "The parameters of {} have no names, so a secret among them was not masked by its name. Compile with -g or \
                 -parameters, and see `emberline inspect` before you share this.",
                classes.join(", ")
            );
            self.found.caveats.push(Caveat::of(CaveatKind::CallsUnnamed, message));
        }
    }
}

impl JvmCalls {
    /// Puts them among the native calls, whose stream is made from `counting`.
    pub fn join(self, builder: &mut ProfileBuilder, counting: &mut Stream, recording: &Recording) -> Option<Stream> {
        let since_start = |time_ns| recording.since_start_ns(time_ns) / 1000 * 1000;
        let meta = &mut builder.profile.meta;
        meta.caveats.extend(self.caveats);
        if self.calls.rows.is_empty() {
            return None;
        }
        meta.set_jvm_facts(&self.facts);
        let first_function = meta.calls.functions.len() as u32;
        meta.calls.functions.extend(self.calls.functions);
        meta.calls.added_ns += self.calls.added_ns;
        for (call, time_ns) in self.calls.rows.into_iter().zip(self.times_ns) {
            counting.push(call.thread, call.stack, since_start(time_ns), &[1.0]);
            meta.calls.rows.push(Call { function: first_function + call.function, ..call });
        }

        let timed = Metric { exact: true, ..Metric::each(MetricName::Steps.as_str(), "nanoseconds") };
        let mut steps = Stream { counts: Counts::Unknown, ..Stream::new("steps", vec![timed]).timed(true) };
        for step in &self.steps {
            // A stack without a cost could not be selected, and so would lead to no line.
            steps.push(step.thread, step.stack, since_start(step.time_ns), &[step.own_ns.max(1) as f64]);
        }
        (!steps.is_empty()).then_some(steps)
    }
}
