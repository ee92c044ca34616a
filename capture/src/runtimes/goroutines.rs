//! Reads the goroutines that are parked. It needs neither symbols nor debug info, since Go's own table has all it takes.
//!
//! Only the first fields of a `g` are read, which have kept their places since Go 1.18. Its status has not. But a
//! goroutine without a thread is not running, and where it stopped tells whether it has ended.

use super::outside::{PerBinary, variables_loaded};
use crate::binaries::{Binary, Loaded, go};
use crate::model::{Ending, Frame, Look, Suspension, TaskReader};
use crate::os::memory::Memory;
use foldhash::HashMap;

/// How many goroutines' addresses are fetched at once.
const BATCH: u64 = 4096;
/// A longer list is garbage.
const MOST_GOROUTINES: u64 = 1 << 26;
/// A deeper stack is cut.
const MOST_STACK_BYTES: u64 = 64 << 10;

/// `None` for a program that is not Go.
pub fn open(program: &Loaded) -> Option<Result<Box<dyn TaskReader>, String>> {
    static EXAMINED: PerBinary<Option<Option<u64>>> = PerBinary::new();
    let Some(list) = EXAMINED.get(&program.binary, examine)? else {
        return Some(Err("Goroutines are read on x86-64, from Go 1.18 on.".into()));
    };
    let list = list.wrapping_add(program.bias);
    Some(Ok(Box::new(Goroutines { program: program.clone(), list, steps: HashMap::default() })))
}

/// For a Go program, the address of `runtime.allgs` if that can be found.
fn examine(binary: &Binary) -> Option<Option<u64>> {
    let image = binary.image.as_ref().filter(|image| go::is_go(image))?;
    let function = go::Table::of(image).and_then(|table| table.range_of("runtime.forEachG"));
    // It loads the slice's pointer and its length, in either order.
    let loaded = Vec::from_iter(function.iter().flat_map(|function| variables_loaded(image, function)));
    Some(loaded.iter().copied().find(|&pointer| loaded.contains(&(pointer + 8))))
}

struct Goroutines {
    program: Loaded,
    list: u64,
    /// By the return address.
    steps: HashMap<u64, Step>,
}

/// What is known of the frame that a return address leads into.
#[derive(Clone, Copy)]
struct Step {
    frame_bytes: u64,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Where every goroutine's stack ends.
    Root,
    /// Where one that has ended has stopped.
    Exit,
    /// Where any that waits has stopped, which says nothing.
    Park,
    /// A goroutine that starts in such a function is the runtime's own, like the garbage collector's workers.
    Runtime,
    Other,
}

impl TaskReader for Goroutines {
    fn look(&mut self, pid: i32, look: &mut Look) -> Option<()> {
        let memory = Memory::of(pid);
        let [array, length] = memory.words(self.list).filter(|&[_, length]| length <= MOST_GOROUTINES)?;
        for first in (0..length).step_by(BATCH as usize) {
            let addresses = memory.read(array.checked_add(8 * first)?, 8 * BATCH.min(length - first) as usize);
            for &address in addresses.as_chunks().0 {
                if look.takes_next() {
                    look.add(self.read(memory, u64::from_ne_bytes(address)));
                }
            }
        }
        Some(())
    }
}

impl Goroutines {
    /// `None` for one that runs, is in a system call, has ended, or is the runtime's own.
    fn read(&mut self, memory: Memory, goroutine: u64) -> Option<Suspension> {
        // `stack.lo`, `stack.hi`, two guards, `_panic`, `_defer`, `m`, `sched.sp` and `sched.pc`.
        let [bottom, top, _, _, _, _, thread, stack_pointer, mut address] = memory.words(goroutine)?;
        if thread != 0 || !(bottom..top).contains(&stack_pointer) || self.step(address)?.role == Role::Exit {
            return None;
        }
        let stack = memory.read(stack_pointer, (top - stack_pointer).min(MOST_STACK_BYTES) as usize);
        let mut frames = Vec::new();
        let mut offset = 0;
        let mut outermost = Role::Other;
        while let Some(step) = self.step(address) {
            if step.role == Role::Root {
                return (outermost != Role::Runtime).then_some(Suspension {
                    frames,
                    ending: Ending::Whole,
                    goroutine: Some(goroutine),
                });
            }
            if step.role != Role::Park {
                // One that has not started yet is at its first instruction, which follows no call.
                frames.push(Frame::Native(address - u64::from(offset > 0 || step.frame_bytes > 0)));
            }
            outermost = step.role;
            offset += step.frame_bytes as usize;
            let Some(&word) = stack.get(offset..).and_then(<[u8]>::first_chunk) else { break };
            address = u64::from_ne_bytes(word);
            offset += word.len();
        }
        // With no frame at all, it has woken while it was being read.
        (!frames.is_empty()).then_some(Suspension { frames, ending: Ending::Cut, goroutine: Some(goroutine) })
    }

    fn step(&mut self, address: u64) -> Option<Step> {
        if let Some(&step) = self.steps.get(&address) {
            return Some(step);
        }
        let table = go::Table::of(self.program.binary.image.as_ref()?)?;
        let in_file = address.wrapping_sub(self.program.bias);
        let step = Step { frame_bytes: table.stack_bytes(in_file)?.into(), role: role_of(table.find(in_file)?.name) };
        self.steps.insert(address, step);
        Some(step)
    }
}

fn role_of(function: &str) -> Role {
    match function {
        "runtime.goexit" => Role::Root,
        "runtime.goexit1" | "runtime.coroexit" => Role::Exit,
        "runtime.gopark" => Role::Park,
        "runtime.main" => Role::Other,
        _ if function.starts_with("runtime.") || function.contains(".runtime_") => Role::Runtime,
        _ => Role::Other,
    }
}
