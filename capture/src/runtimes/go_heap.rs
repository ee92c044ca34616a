//! Reads the memory profile that Go's runtime keeps: a list of buckets, one for each stack and size, with counts of the
//! sampled blocks that were allocated and freed. See `runtime/mprof.go`. It needs neither symbols nor debug info.

use super::outside::variables_loaded;
use crate::binaries::{Image, go};
use crate::model::{Allocated, Allocation, Ending, Event, Frame, HeapReader, ReadStack, Registers, Task, UserStack};
use crate::os::memory::Memory;
use crate::os::process;
use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};
use object::Object;

/// What `runtime.MemProfileRate` is in the file.
const DEFAULT_RATE: u64 = 512 << 10;
const RATE_READERS: [&str; 4] =
    ["runtime.nextSample", "runtime.profilealloc", "runtime.mallocgc", "runtime.allocmcache"];
/// The first thing that they load is the list. The first may be inlined into the second.
const LIST_READERS: [&str; 2] = ["runtime.mProf_FlushLocked", "runtime.mProf_Flush"];
const HEADER_WORDS: u64 = 6;
const MEMORY_PROFILE: u64 = 1;
const MOST_FRAMES: u64 = 2048;
/// A bucket has counts for the published cycle of the collector, and for three to come.
const CYCLES: usize = 4;
/// As many as one system call takes.
const BATCH: usize = 1024;

/// `None` for a program that is not Go.
pub fn open(program: Image, pid: i32) -> Option<Result<Box<dyn HeapReader>, String>> {
    if !go::is_go(&program) {
        return None;
    }
    let unknown = || "Its layout is not known. That of Go 1.20 to 1.26 is, on x86-64.".to_string();
    Some(GoHeap::of(program, pid).map(|heap| Box::new(heap) as _).ok_or_else(unknown))
}

struct GoHeap {
    program: Image,
    bias: u64,
    /// The addresses of `MemProfileRate` and `mbuckets`.
    rate: u64,
    list: u64,
    /// That of `disableMemoryProfiling`, which the linker sets in a program that never reads the profile.
    switch: Option<u64>,
    cycle_words: usize,
    mean_bytes: u64,
    /// The bucket at which the list began when it was last read. New ones go before it.
    head: u64,
    buckets: Vec<Bucket>,
    /// Whether the next counts are from before the recording, so that they are live but were not allocated in it.
    is_catching_up: bool,
}

struct Bucket {
    counts_address: u64,
    size: u64,
    stack: ReadStack,
    /// As they were last reported.
    counts: Counts,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Counts {
    allocated: u64,
    freed: u64,
}

impl GoHeap {
    fn of(program: Image, pid: i32) -> Option<Self> {
        let bias = process::auxiliary_value(pid, libc::AT_ENTRY)?.wrapping_sub(program.object()?.entry());
        let table = go::Table::of(&program)?;
        let holds_default =
            |&variable: &u64| program.bytes_at(&(variable..variable + 8)) == Some(&DEFAULT_RATE.to_ne_bytes());
        let mut rate_readers = RATE_READERS.iter().filter_map(|name| table.range_of(name));
        let rate = rate_readers.find_map(|function| variables_loaded(&program, &function).find(holds_default))?;
        let list = variables_loaded(&program, &LIST_READERS.iter().find_map(|name| table.range_of(name))?).next()?;
        let switch = switch_of(&program, &table, rate);
        let cycle_words = cycle_words_of(&program, &table)?;
        Some(Self {
            program,
            bias,
            rate: rate.wrapping_add(bias),
            list: list.wrapping_add(bias),
            switch: switch.map(|switch| switch.wrapping_add(bias)),
            cycle_words,
            mean_bytes: DEFAULT_RATE,
            head: 0,
            buckets: Vec::new(),
            is_catching_up: false,
        })
    }

    fn find_new_buckets(&mut self, memory: Memory) -> Option<()> {
        let head = memory.word(self.list)?;
        let mut found = Vec::new();
        let mut address = head;
        while address != self.head {
            let [_, next, kind, _, size, depth] = memory.words(address)?;
            if kind != MEMORY_PROFILE || depth > MOST_FRAMES {
                return None;
            }
            let stack_address = address + 8 * HEADER_WORDS;
            let stack = memory.read(stack_address, 8 * depth as usize);
            let stack = self.stack_of(stack.as_chunks().0.iter().copied().map(u64::from_ne_bytes))?;
            found.push(Bucket { counts_address: stack_address + 8 * depth, size, stack, counts: Counts::default() });
            address = next;
        }
        self.head = head;
        self.buckets.append(&mut found);
        Some(())
    }

    /// Go gives a function that has others inlined an address for each of them, of which the first says it all.
    fn stack_of(&self, return_addresses: impl Iterator<Item = u64>) -> Option<ReadStack> {
        let table = go::Table::of(&self.program)?;
        let mut frames = Vec::new();
        let mut callee = None;
        let mut ending = Ending::Cut;
        for address in return_addresses {
            let in_file = address.wrapping_sub(self.bias);
            let Some(function) = table.find(in_file.wrapping_sub(1)) else { continue };
            let is_inlining =
                callee.replace(function.range.start) == Some(function.range.start) && !self.follows_call(in_file);
            if is_inlining || frames.is_empty() && is_allocator(function.name) {
                continue;
            }
            frames.push(Frame::Native(address - 1));
            if ["runtime.goexit", "runtime.main", "runtime.mstart", "runtime.rt0_go", "runtime.systemstack"]
                .contains(&function.name)
            {
                ending = Ending::Whole;
            }
        }
        Some(ReadStack { frames, ending, interpreter: None, goroutine: None, registers: Registers::default() })
    }

    fn follows_call(&self, address: u64) -> bool {
        let code = self.program.bytes_at(&(address.saturating_sub(5)..address));
        matches!(code, Some([0xe8, ..] | [.., 0xff, 0xd0..=0xd7]))
    }

    /// Of some buckets. The collector moves counts from one cycle to another meanwhile, so one reading may be off.
    fn read_counts(&self, memory: Memory, buckets: &[Bucket]) -> Option<Vec<Counts>> {
        let record_bytes = 8 * CYCLES * self.cycle_words;
        let mut bytes = vec![0; record_bytes * buckets.len()];
        let addresses = buckets.iter().map(|bucket| bucket.counts_address);
        let mut pieces: Vec<_> = addresses.zip(bytes.chunks_mut(record_bytes)).collect();
        if memory.read_pieces(&mut pieces) != bytes.len() {
            return None;
        }
        let mut all = Vec::new();
        for record in bytes.chunks(record_bytes) {
            let mut counts = Counts::default();
            for cycle in record.as_chunks().0.chunks(self.cycle_words) {
                counts.allocated += u64::from_ne_bytes(cycle[0]);
                counts.freed += u64::from_ne_bytes(cycle[1]);
            }
            all.push(counts);
        }
        Some(all)
    }

    /// The live blocks of a bucket are given made-up addresses in a row. Go does not say which were freed, so the
    /// youngest are taken to be, as most are.
    fn report(&mut self, index: usize, now: Counts, pid: i32, events: &mut Vec<Event>) {
        let bucket = &mut self.buckets[index];
        let before = bucket.counts;
        if now.allocated < before.allocated || now.freed < before.freed || now.freed > now.allocated {
            return;
        }
        bucket.counts = now;
        let first = 1 << 62 | (index as u64) << 32;
        let old_end = first + before.allocated - before.freed;
        let new_end = first + now.allocated - now.freed;
        let end = if self.is_catching_up { new_end } else { old_end + now.allocated - before.allocated };
        if end > old_end {
            let chance = -(-(bucket.size as f64) / self.mean_bytes as f64).exp_m1();
            let each = if self.mean_bytes == 1 { bucket.size } else { (bucket.size as f64 / chance).round() as u64 };
            let samples = end - old_end;
            let allocated = Allocated {
                bytes: samples * each,
                fresh_bytes: if self.is_catching_up { 0 } else { samples * each },
                samples: samples * (bucket.size / self.mean_bytes).max(1),
                is_whole: each == bucket.size,
                is_managed: true,
                is_followed: true,
            };
            // The profile does not say which thread it was.
            let task = Task { pid, tid: pid };
            let stack = UserStack::Read(bucket.stack.clone());
            events.push(Event::Allocation(Allocation { task, addresses: old_end..end, allocated, class: None, stack }));
        }
        if new_end < end {
            events.push(Event::Free { pid, addresses: new_end..end });
        }
    }
}

impl HeapReader for GoHeap {
    fn start(&mut self, memory: Memory, mean_bytes: Option<u64>) -> Result<(), String> {
        let Some(mean_bytes) = mean_bytes else {
            self.is_catching_up = true;
            if memory.word(self.rate) == Some(0) {
                return Err(
                    "The program keeps no profile. Import runtime/pprof, or let `emberline record --` start it.".into(),
                );
            }
            return Ok(());
        };
        if self.switch.is_none_or(|switch| memory.write(switch, &[0]))
            && memory.write(self.rate, &mean_bytes.to_ne_bytes())
        {
            return Ok(());
        }
        Err("Its profile could not be switched on.".into())
    }

    fn read(&mut self, memory: Memory, pid: i32) -> Vec<Event> {
        let mut events = Vec::new();
        // The program may choose another rate.
        self.mean_bytes = memory.word(self.rate).filter(|rate| rate.cast_signed() > 0).unwrap_or(self.mean_bytes);
        self.find_new_buckets(memory);
        for first in (0..self.buckets.len()).step_by(BATCH) {
            let batch = &self.buckets[first..self.buckets.len().min(first + BATCH)];
            let Some(counts) = self.read_counts(memory, batch) else { break };
            if counts.iter().zip(batch).all(|(now, bucket)| *now == bucket.counts) {
                continue;
            }
            let Some(again) = self.read_counts(memory, batch) else { break };
            for (index, (one, other)) in (first..).zip(counts.into_iter().zip(again)) {
                // What is being moved can count twice, so the lesser is right. The rest comes with the next reading.
                let now = Counts { allocated: one.allocated.min(other.allocated), freed: one.freed.min(other.freed) };
                self.report(index, now, pid, &mut events);
            }
        }
        self.is_catching_up = false;
        events
    }
}

/// The runtime's functions that `new`, `make`, `append` and the like are compiled to.
fn is_allocator(function: &str) -> bool {
    let is_root = ["runtime.main", "runtime.goexit"].contains(&function);
    !is_root && (function.starts_with("runtime.") || function.starts_with("internal/runtime/"))
}

/// A cycle begins with its two counts, and may have their bytes too. The size that a bucket is given tells.
fn cycle_words_of(program: &Image, table: &go::Table) -> Option<usize> {
    let function = table.range_of("runtime.newBucket")?;
    let code = Decoder::new(64, program.bytes_at(&function)?, DecoderOptions::NONE).into_iter();
    let sums = code.filter(|instruction| instruction.mnemonic() == Mnemonic::Lea);
    let added: Vec<_> = sums.map(|sum| sum.memory_displacement64()).collect();
    [4, 2].into_iter().find(|words| added.contains(&(8 * (HEADER_WORDS + (CYCLES * words) as u64))))
}

/// As the runtime starts, it tests one variable just before it clears the rate.
fn switch_of(program: &Image, table: &go::Table, rate: u64) -> Option<u64> {
    let function = table.range_of("runtime.schedinit")?;
    let mut tested = None;
    for instruction in Decoder::with_ip(64, program.bytes_at(&function)?, function.start, DecoderOptions::NONE) {
        if !instruction.is_ip_rel_memory_operand() {
            continue;
        }
        let variable = instruction.ip_rel_memory_address();
        if variable == rate && instruction.mnemonic() == Mnemonic::Mov && instruction.op0_kind() == OpKind::Memory {
            return tested;
        }
        tested = (instruction.memory_size().size() == 1).then_some(variable);
    }
    None
}
