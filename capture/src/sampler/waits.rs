//! Finds out where and for what a thread waits, without privileges: by reading it while it does.

use super::collector::{Input, Snapshot};
use super::drain::monotonic_ns;
use super::machine;
use crate::unwind::Registers;
use emberline_shared::formats::perf::Record;
use emberline_shared::profile::WaitClass;
use foldhash::HashMap;
use std::fs;
use std::io::ErrorKind::PermissionDenied;
use std::os::unix::fs::{FileExt, FileTypeExt};

/// A thread that is off its CPU.
pub struct Waiting {
    pub pid: i32,
    pub since_ns: u64,
    pub class: WaitClass,
    pub stack: Option<u32>,
}

pub struct Probe {
    /// An error is a refusal.
    pub snapshot: Result<Snapshot, ()>,
    /// The start of the wait that was meant.
    pub since_ns: u64,
    pub class: WaitClass,
}

pub fn ptrace_cure() -> String {
    match machine::setting("kernel/yama/ptrace_scope") {
        Some(scope @ 1..) => format!("kernel.yama.ptrace_scope is {scope}, which forbids reading this process's memory. Launch it with `emberline record --`, or allow it: sudo sysctl kernel.yama.ptrace_scope=0"),
        _ => "This user may not read the process's memory: it is another user's, set-user-id or not dumpable. Record as root.".into(),
    }
}

pub struct Prober {
    stack_bytes: usize,
    /// By tid: the time of its last switch, and its pid if it has not been read since it began to wait.
    last_switch: HashMap<i32, (u64, Option<i32>)>,
}

impl Prober {
    pub fn new(stack_bytes: u32) -> Self {
        Self { stack_bytes: stack_bytes as usize, last_switch: HashMap::default() }
    }

    /// Reads each thread that these inputs leave waiting.
    pub fn probe(&mut self, inputs: &mut Vec<(u64, Input)>) {
        for (time_ns, input) in inputs.iter() {
            if let Input::Notice(Record::Switch { pid: pid @ 1.., tid, out, preempted }) = *input {
                let last = self.last_switch.entry(tid).or_default();
                *last = (*time_ns, Some(pid).filter(|_| out && !preempted)).max(*last);
            }
        }
        for (tid, (since_ns, pid)) in self.last_switch.drain() {
            let probe = pid.and_then(|pid| read(pid, tid, since_ns, self.stack_bytes));
            inputs.extend(probe.map(|probe| (monotonic_ns(), Input::Probe(probe))));
        }
    }
}

/// `None` if the thread runs again, or has ended.
fn read(pid: i32, tid: i32, since_ns: u64, stack_bytes: usize) -> Option<Probe> {
    let task = format!("/proc/{pid}/task/{tid}");
    let (call, memory) = match fs::read_to_string(format!("{task}/syscall"))
        .and_then(|call| Ok((call, fs::File::open(format!("{task}/mem"))?)))
    {
        Ok(both) => both,
        // An ending process refuses too, having no memory left.
        Err(error) => {
            let is_refusal = error.kind() == PermissionDenied && machine::has_memory(pid);
            return is_refusal.then_some(Probe { snapshot: Err(()), since_ns, class: WaitClass::Unknown });
        }
    };
    // The call's number and six arguments, or -1 outside a call; then the stack pointer and the program counter.
    let (number, rest) = call.trim_end().split_once(' ')?;
    let words: Vec<_> =
        rest.split(' ').map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect::<Option<_>>()?;
    let (arguments, &[sp @ 1..=u64::MAX, pc]) = words.split_last_chunk()? else { return None };
    let mut stack = vec![0; stack_bytes];
    let length = memory.read_at(&mut stack, sp).unwrap_or(0);
    stack.truncate(length);
    let class = Call { task: &task, memory: &memory, arguments }.class(number.parse().ok()?);
    Some(Probe {
        snapshot: Ok(Snapshot { pid, tid, registers: Registers::without_frame_pointer(pc, sp), stack }),
        since_ns,
        class,
    })
}

struct Call<'a> {
    task: &'a str,
    memory: &'a fs::File,
    arguments: &'a [u64],
}

impl Call<'_> {
    #[allow(non_upper_case_globals)]
    fn class(&self, number: i64) -> WaitClass {
        use WaitClass::*;
        use libc::*;
        let [first, second, ..] = *self.arguments else { return PageFault };
        match newer_name(number) {
            SYS_read | SYS_write | SYS_readv | SYS_writev | SYS_pread64 | SYS_pwrite64 | SYS_preadv | SYS_pwritev
            | SYS_preadv2 | SYS_pwritev2 | SYS_splice | SYS_ioctl | SENDFILE => self.of_descriptor(first),
            SYS_accept | SYS_accept4 | SYS_connect | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg | SYS_sendto
            | SYS_sendmsg | SYS_sendmmsg => Network,
            SYS_ppoll => self.of_any(
                self.bytes(first, second.saturating_mul(8))
                    .as_chunks::<8>()
                    .0
                    .iter()
                    .map(|entry| u64::from_ne_bytes(*entry) & 0xffff_ffff),
            ),
            SYS_pselect6 => {
                let sets =
                    [second, self.arguments.get(2).copied().unwrap_or(0)].map(|set| self.bytes(set, first.div_ceil(8)));
                self.of_any((0..first.min(1024)).filter(|bit| {
                    sets.iter().any(|set| set.get(*bit as usize / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1))
                }))
            }
            SYS_epoll_pwait | SYS_epoll_pwait2 => {
                let watched = fs::read_to_string(format!("{}/fdinfo/{first}", self.task)).unwrap_or_default();
                self.of_any(
                    watched
                        .lines()
                        .filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok()),
                )
            }
            SYS_futex | SYS_futex_waitv | SYS_flock | SYS_fcntl | SYS_semop | SYS_semtimedop => Lock,
            SYS_nanosleep | SYS_clock_nanosleep | SYS_rt_sigsuspend | SYS_rt_sigtimedwait | SYS_restart_syscall => {
                Sleep
            }
            SYS_wait4 | SYS_waitid | SYS_clone | SYS_clone3 => Child,
            SYS_fsync | SYS_fdatasync | SYS_sync | SYS_syncfs | SYS_msync | SYS_openat | SYS_close | SYS_statx
            | SYS_newfstatat | SYS_getdents64 | SYS_unlinkat | SYS_renameat2 | SYS_mkdirat | SYS_ftruncate
            | SYS_fallocate | SYS_copy_file_range | SYS_io_getevents | SYS_execve => Disk,
            _ => Other,
        }
    }

    fn bytes(&self, address: u64, length: u64) -> Vec<u8> {
        let mut bytes = vec![0; length.min(4096) as usize];
        if self.memory.read_exact_at(&mut bytes, address).is_ok() { bytes } else { Vec::new() }
    }

    fn of_descriptor(&self, descriptor: u64) -> WaitClass {
        let path = format!("{}/fd/{descriptor}", self.task);
        let name = fs::read_link(&path).unwrap_or_default();
        match (fs::metadata(&path).map(|file| file.file_type()), name.to_str().unwrap_or_default()) {
            (_, "anon_inode:[timerfd]" | "anon_inode:[signalfd]") => WaitClass::Sleep,
            (_, "anon_inode:[eventfd]") => WaitClass::Lock,
            (_, "anon_inode:[pidfd]") => WaitClass::Child,
            (Ok(kind), _) if kind.is_socket() => WaitClass::Network,
            (Ok(kind), _) if kind.is_fifo() || kind.is_char_device() => WaitClass::Pipe,
            (Ok(kind), name) if kind.is_block_device() || name.starts_with('/') => WaitClass::Disk,
            _ => WaitClass::Other,
        }
    }

    /// Of several descriptors, a socket says most; an event loop always has a pipe or an eventfd to wake it.
    fn of_any(&self, descriptors: impl Iterator<Item = u64>) -> WaitClass {
        let classes: Vec<_> = descriptors.take(16).map(|descriptor| self.of_descriptor(descriptor)).collect();
        [WaitClass::Network, WaitClass::Pipe, WaitClass::Child]
            .into_iter()
            .find(|class| classes.contains(class))
            .unwrap_or(WaitClass::Sleep)
    }
}

const SENDFILE: i64 = if cfg!(target_arch = "x86_64") { 40 } else { 71 };

/// x86-64 still has older calls, whose first arguments are those of the ones that replaced them.
#[allow(non_upper_case_globals)]
fn newer_name(number: i64) -> i64 {
    #[cfg(target_arch = "x86_64")]
    {
        use libc::*;
        match number {
            SYS_poll => return SYS_ppoll,
            SYS_select => return SYS_pselect6,
            SYS_epoll_wait => return SYS_epoll_pwait,
            SYS_pause => return SYS_rt_sigsuspend,
            SYS_vfork => return SYS_clone,
            SYS_open | SYS_stat | SYS_lstat | SYS_rename | SYS_unlink | SYS_mkdir | SYS_renameat => return SYS_openat,
            _ => {}
        }
    }
    number
}
