//! From perf's records to events. Those of a live ring and those of a `perf.data` file both come through here.

use crate::model::{Ending, Event, Loss, Registers, Sample, Snapshot, Task, Trigger, UserStack};
use crate::os::machine;
use emberline_shared::formats::perf::{self, Record};

/// The default of `kernel.perf_event_max_stack`.
const USUAL_LONGEST_CHAIN: usize = 127;

/// perf's numbers for the registers that unwinding needs.
pub struct RegisterNumbers {
    program_counter: u64,
    stack_pointer: u64,
    frame_pointer: u64,
    link_register: Option<u64>,
}

pub const SAMPLED_REGISTERS: RegisterNumbers = if cfg!(target_arch = "x86_64") {
    RegisterNumbers { program_counter: 8, stack_pointer: 7, frame_pointer: 6, link_register: None }
} else {
    RegisterNumbers { program_counter: 32, stack_pointer: 31, frame_pointer: 29, link_register: Some(30) }
};

impl RegisterNumbers {
    pub fn mask(&self) -> u64 {
        let link_register = self.link_register.map_or(0, |number| 1 << number);
        1 << self.program_counter | 1 << self.stack_pointer | 1 << self.frame_pointer | link_register
    }

    fn read(&self, sample: &perf::Sample) -> Option<Registers> {
        Some(Registers {
            program_counter: sample.register(self.program_counter)?,
            stack_pointer: sample.register(self.stack_pointer)?,
            frame_pointer: Some(sample.register(self.frame_pointer)?),
            link_register: self.link_register.map_or(Some(0), |number| sample.register(number))?,
        })
    }
}

pub struct Translator {
    /// Whether the registers in the samples are those of this kind of CPU.
    can_unwind: bool,
    /// The kernel stops its own walk of a stack at this many frames.
    longest_chain: usize,
}

impl Translator {
    pub fn new(can_unwind: bool) -> Self {
        let setting = machine::setting("kernel/perf_event_max_stack");
        Self { can_unwind, longest_chain: setting.map_or(USUAL_LONGEST_CHAIN, |frames| frames as usize) }
    }

    /// If the record is a sample, `trigger` is given its period. `None` for a record that says nothing new.
    pub fn event(&self, record: Record, trigger: impl FnOnce(u64) -> Trigger) -> Option<Event> {
        Some(match record {
            Record::Sample(mut sample) => Event::Sample(Sample {
                task: Task { pid: sample.pid, tid: sample.tid },
                trigger: trigger(sample.period),
                user_stack: self.take_user_stack(&mut sample),
                kernel_chain: sample.kernel_chain,
            }),
            // The kernel's own mappings have no process.
            Record::Mapping(mapping) if mapping.pid < 0 => return None,
            Record::Mapping(mapping) => Event::Mapping(mapping),
            Record::Fork { pid, tid, parent_pid, parent_tid } => {
                Event::Fork { child: Task { pid, tid }, parent: Task { pid: parent_pid, tid: parent_tid } }
            }
            Record::Exit { pid, tid } => Event::Exit(Task { pid, tid }),
            Record::Name { pid, tid, name, exec: true } => Event::Exec { task: Task { pid, tid }, name },
            Record::Name { pid, tid, name, exec: false } => Event::Rename { task: Task { pid, tid }, name },
            Record::Switch { pid, tid, out: true, preempted } => {
                Event::SwitchOut { task: Task { pid, tid }, is_preempted: preempted }
            }
            Record::Switch { pid, tid, out: false, .. } => Event::SwitchIn(Task { pid, tid }),
            Record::Lost(count) => Event::Loss(Loss::Events(count)),
            Record::Throttle => Event::Loss(Loss::Throttle),
            Record::LostSamples(_) => return None,
        })
    }

    fn take_user_stack(&self, sample: &mut perf::Sample) -> UserStack {
        // Beside a copy of the stack, the chain holds at most the sampled address.
        let has_copy = !sample.stack.is_empty();
        let is_to_be_unwound = sample.user_chain.len() <= usize::from(has_copy);
        if self.can_unwind
            && is_to_be_unwound
            && let Some(registers) = SAMPLED_REGISTERS.read(sample)
        {
            return UserStack::Copied(Snapshot { registers, stack: std::mem::take(&mut sample.stack) });
        }
        let ending = if has_copy || sample.kernel_chain.len() + sample.user_chain.len() >= self.longest_chain {
            Ending::Cut
        } else if !sample.has_chain || sample.user_chain.is_empty() {
            // No callers were asked for, or it is a thread of the kernel, which has no other half.
            Ending::Whole
        } else {
            Ending::Unproven
        };
        UserStack::Walked { addresses: std::mem::take(&mut sample.user_chain), ending }
    }
}
