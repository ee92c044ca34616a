//! What a thread waits for, by the system call that it is in.

use crate::model::{HeldMutex, Task};
use crate::os::memory::Memory;
use emberline_shared::profile::WaitKind;
use std::fs;
use std::os::unix::fs::FileTypeExt;

/// `libc` lacks this number on aarch64.
const SENDFILE: i64 = if cfg!(target_arch = "x86_64") { 40 } else { 71 };
/// How many of the descriptors that a thread polls are looked at.
const MOST_DESCRIPTORS: usize = 16;
const MOST_LIST_BYTES: u64 = 4096;
const SELECT_SET_BITS: u64 = 1024;

pub struct SystemCall {
    pub number: i64,
    /// Empty if the thread waits outside any call.
    pub arguments: Vec<u64>,
}

impl SystemCall {
    #[allow(non_upper_case_globals)]
    pub fn class(&self, task: Task) -> WaitKind {
        use libc::*;
        let [first, second, third, ..] = *self.arguments else { return WaitKind::PageFault };
        let thread = Waiter { folder: format!("/proc/{}/task/{}", task.pid, task.tid), memory: Memory::of(task.tid) };
        match newer_name(self.number) {
            SYS_read | SYS_write | SYS_readv | SYS_writev | SYS_pread64 | SYS_pwrite64 | SYS_preadv | SYS_pwritev
            | SYS_preadv2 | SYS_pwritev2 | SYS_splice | SYS_ioctl | SENDFILE => thread.class_of(first),
            SYS_accept | SYS_accept4 | SYS_connect | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg | SYS_sendto
            | SYS_sendmsg | SYS_sendmmsg => WaitKind::Network,
            SYS_ppoll => thread.class_of_any(thread.polled(first, second)),
            SYS_pselect6 => thread.class_of_any(thread.selected(first, second, third)),
            SYS_epoll_pwait | SYS_epoll_pwait2 => thread.class_of_any(thread.watched_by_epoll(first)),
            SYS_futex if thread.is_join(task, second, third) => WaitKind::Join,
            SYS_futex | SYS_futex_waitv | SYS_flock | SYS_fcntl | SYS_semop | SYS_semtimedop => WaitKind::Lock,
            SYS_nanosleep | SYS_clock_nanosleep | SYS_rt_sigsuspend | SYS_rt_sigtimedwait | SYS_restart_syscall => {
                WaitKind::Sleep
            }
            SYS_wait4 | SYS_waitid | SYS_clone | SYS_clone3 => WaitKind::Child,
            SYS_fsync | SYS_fdatasync | SYS_sync | SYS_syncfs | SYS_msync | SYS_openat | SYS_close | SYS_statx
            | SYS_newfstatat | SYS_getdents64 | SYS_unlinkat | SYS_renameat2 | SYS_mkdirat | SYS_ftruncate
            | SYS_fallocate | SYS_copy_file_range | SYS_io_getevents | SYS_execve => WaitKind::Disk,
            _ => WaitKind::Other,
        }
    }

    /// glibc's mutex is a futex that is 2 while threads wait for it, a count, the id of its holder, and a number of users.
    pub fn mutex(&self, task: Task) -> Option<HeldMutex> {
        let [address, operation, 2, ..] = *self.arguments else { return None };
        let command = operation as i32 & !(libc::FUTEX_CLOCK_REALTIME | libc::FUTEX_PRIVATE_FLAG);
        if self.number != libc::SYS_futex || ![libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&command) {
            return None;
        }
        let [_, owner_and_users] = Memory::of(task.tid).words(address)?;
        let holder = owner_and_users as i32;
        let is_sibling = holder != task.tid && fs::exists(format!("/proc/{}/task/{holder}", task.pid)).unwrap_or(false);
        (is_sibling && owner_and_users >> 32 > 0).then_some(HeldMutex { address, holder })
    }
}

struct Waiter {
    /// Under `/proc`.
    folder: String,
    memory: Memory,
}

impl Waiter {
    /// The kernel clears a word with a thread's id when that ends, and wakes by a futex that is not private. So a join
    /// is known even in a C library without symbols.
    fn is_join(&self, task: Task, operation: u64, expected: u64) -> bool {
        let command = operation as i32 & !libc::FUTEX_CLOCK_REALTIME;
        let other = expected as i32;
        // A contended lock that processes share has the value 2.
        [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&command)
            && other > 2
            && other != task.tid
            && fs::exists(format!("{}/../{other}", self.folder)).unwrap_or(false)
    }

    fn list_at(&self, address: u64, bytes: u64) -> Vec<u8> {
        self.memory.read(address, bytes.min(MOST_LIST_BYTES) as usize)
    }

    /// The descriptors in an array of `struct pollfd`, each of which starts with one.
    fn polled(&self, array: u64, count: u64) -> Vec<u64> {
        let entries = self.list_at(array, count.saturating_mul(8));
        entries.as_chunks().0.iter().map(|entry| u64::from_ne_bytes(*entry) & 0xffff_ffff).collect()
    }

    /// The descriptors in either of two sets of `select`.
    fn selected(&self, bits: u64, to_read: u64, to_write: u64) -> Vec<u64> {
        let sets = [self.list_at(to_read, bits.div_ceil(8)), self.list_at(to_write, bits.div_ceil(8))];
        let has = |set: &[u8], bit: u64| set.get(bit as usize / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1);
        (0..bits.min(SELECT_SET_BITS)).filter(|&bit| sets.iter().any(|set| has(set, bit))).collect()
    }

    fn watched_by_epoll(&self, epoll: u64) -> Vec<u64> {
        let facts = fs::read_to_string(format!("{}/fdinfo/{epoll}", self.folder)).unwrap_or_default();
        facts.lines().filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok()).collect()
    }

    fn class_of(&self, descriptor: u64) -> WaitKind {
        let path = format!("{}/fd/{descriptor}", self.folder);
        let name = fs::read_link(&path).unwrap_or_default();
        let name = name.to_str().unwrap_or_default();
        match name {
            "anon_inode:[timerfd]" | "anon_inode:[signalfd]" => return WaitKind::Sleep,
            "anon_inode:[eventfd]" => return WaitKind::Lock,
            "anon_inode:[pidfd]" => return WaitKind::Child,
            _ => {}
        }
        match fs::metadata(&path).map(|file| file.file_type()) {
            Ok(kind) if kind.is_socket() => WaitKind::Network,
            Ok(kind) if kind.is_fifo() || kind.is_char_device() => WaitKind::Pipe,
            Ok(kind) if kind.is_block_device() || name.starts_with('/') => WaitKind::Disk,
            _ => WaitKind::Other,
        }
    }

    /// Of several descriptors, a socket says most; an event loop always has a pipe or an eventfd to wake it.
    fn class_of_any(&self, descriptors: Vec<u64>) -> WaitKind {
        let classes: Vec<_> = descriptors.iter().take(MOST_DESCRIPTORS).map(|&number| self.class_of(number)).collect();
        let by_rank = [WaitKind::Network, WaitKind::Pipe, WaitKind::Child];
        by_rank.into_iter().find(|class| classes.contains(class)).unwrap_or(WaitKind::Sleep)
    }
}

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
