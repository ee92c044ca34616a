//! The kernel's records, copied out of the ring with only what is needed.

use crate::symbols::FileIdentity;
use crate::unwind::{Registers, SAMPLED_REGISTERS};
use linux_perf_event_reader::constants::{PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER};
use linux_perf_event_reader::{EventRecord, Mmap2FileId, RawEventRecord, SampleRecord};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

pub struct Timed {
    pub time_ns: u64,
    pub record: Record,
}

pub enum Record {
    Sample(Sample),
    Mapping { pid: i32, start: u64, length: u64, file_offset: u64, path: PathBuf, identity: FileIdentity },
    Fork { pid: i32, tid: i32, parent_pid: i32, parent_tid: i32 },
    Exit { pid: i32, tid: i32 },
    Name { pid: i32, tid: i32, name: String, exec: bool },
    Lost(u64),
    Throttle,
}

pub struct Sample {
    pub pid: i32,
    pub tid: i32,
    pub period: u64,
    /// The two chains that the kernel walked, innermost first.
    pub kernel_chain: Vec<u64>,
    pub user_chain: Vec<u64>,
    pub registers: Option<Registers>,
    /// From the stack pointer up.
    pub stack: Vec<u8>,
}

impl Timed {
    /// `None` for a kind of record that is not used.
    pub fn decode(raw: &RawEventRecord) -> Option<Self> {
        let record = match raw.parse().ok()? {
            EventRecord::Sample(sample) => Record::Sample(Sample::decode(&sample)?),
            EventRecord::Mmap2(map) => Record::Mapping {
                pid: map.pid,
                start: map.address,
                length: map.length,
                file_offset: map.page_offset,
                path: std::ffi::OsString::from_vec(map.path.as_slice().into_owned()).into(),
                identity: match map.file_id {
                    Mmap2FileId::BuildId(id) => FileIdentity::BuildId(id),
                    Mmap2FileId::InodeAndVersion(file) => FileIdentity::Inode(file.inode, file.inode_generation),
                },
            },
            EventRecord::Fork(task) => {
                Record::Fork { pid: task.pid, tid: task.tid, parent_pid: task.ppid, parent_tid: task.ptid }
            }
            EventRecord::Exit(task) => Record::Exit { pid: task.pid, tid: task.tid },
            EventRecord::Comm(comm) => {
                let name = String::from_utf8_lossy(&comm.name.as_slice()).into();
                Record::Name { pid: comm.pid, tid: comm.tid, name, exec: comm.is_execve }
            }
            EventRecord::Lost(lost) => Record::Lost(lost.count),
            EventRecord::Throttle(_) => Record::Throttle,
            _ => return None,
        };
        Some(Self { time_ns: raw.timestamp()?, record })
    }
}

impl Sample {
    fn decode(sample: &SampleRecord) -> Option<Self> {
        let (mut kernel_chain, mut user_chain, mut context) = (Vec::new(), Vec::new(), PERF_CONTEXT_USER);
        for entry in sample.callchain.iter().flat_map(|chain| (0..chain.len()).filter_map(|index| chain.get(index))) {
            match context {
                _ if entry >= PERF_CONTEXT_MAX => context = entry,
                PERF_CONTEXT_KERNEL => kernel_chain.push(entry),
                PERF_CONTEXT_USER => user_chain.push(entry),
                _ => {}
            }
        }
        let registers = sample
            .user_regs
            .as_ref()
            .map(|values| Registers(SAMPLED_REGISTERS.map(|register| values.get(register).unwrap_or(0))));
        let stack = sample.user_stack.and_then(|(bytes, used)| bytes.get(0..bytes.len().min(used as usize)));
        Some(Self {
            pid: sample.pid?,
            tid: sample.tid?,
            period: sample.period?,
            kernel_chain,
            user_chain,
            registers,
            stack: stack.map(|bytes| bytes.as_slice().into_owned()).unwrap_or_default(),
        })
    }
}
