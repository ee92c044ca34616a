//! One thread under `ptrace`, and its debug registers. x86-64 only.
#![allow(unsafe_code)]

use crate::binaries::signatures::Machine;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub const DEBUG_REGISTERS: usize = 4;
/// Where `struct user` has rip, eflags and the debug registers.
const RIP: usize = 16;
const FLAGS: usize = 18;
const FIRST_DEBUG_REGISTER: usize = 848;
/// The flag that lets an instruction run once despite its breakpoint.
const RESUME_FLAG: u64 = 1 << 16;
/// For each of DWARF's register numbers, its index in `user_regs_struct`.
const INDEXES: [usize; 17] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, RIP];
const FLOAT_REGISTER_SET: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Trap {
    Execute(u64),
    /// A read or write of eight bytes.
    Access(u64),
}

fn request(request: u32, tid: i32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: where a request takes `data` for a pointer, the callers below pass a buffer of the size that it writes.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request as usize, tid as usize, address, data) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Also follows all that the process starts.
pub fn seize(pid: i32) -> io::Result<()> {
    let options =
        libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACEEXEC;
    request(libc::PTRACE_SEIZE, pid, 0, options as usize)
}

/// Continues, listens, interrupts or detaches. It fails only for a thread that was killed, whose end is reported next.
pub fn steer(how: u32, tid: i32, signal: i32) -> bool {
    request(how, tid, 0, signal as usize).is_ok()
}

/// The next thread of ours that has stopped, with its status, or that has ended. The end of `child` is left for its parent to collect.
pub fn next_event(child: i32, may_wait: bool) -> Option<(i32, Option<i32>)> {
    let whose = libc::__WALL | libc::__WNOTHREAD;
    loop {
        // SAFETY: all zeros is a valid `siginfo_t`, and both calls are given valid places for their results.
        unsafe {
            let (mut info, mut status): (libc::siginfo_t, _) = (std::mem::zeroed(), 0);
            if libc::waitid(
                libc::P_ALL,
                0,
                &mut info,
                libc::WEXITED | libc::WNOWAIT | whose | if may_wait { 0 } else { libc::WNOHANG },
            ) == 0
            {
                if info.si_pid() == 0 {
                    return None;
                } else if info.si_pid() == child && info.si_code != libc::CLD_TRAPPED {
                    return Some((child, None));
                }
                let tid = libc::waitpid(info.si_pid(), &mut status, whose);
                return (tid > 0).then_some((tid, libc::WIFSTOPPED(status).then_some(status)));
            } else if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return None;
            }
        }
    }
}

/// What has become of a thread, without waiting.
pub fn status_of(tid: i32) -> Option<i32> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    (unsafe { libc::waitpid(tid, &mut status, libc::__WALL | libc::WNOHANG) } != 0).then_some(status)
}

pub struct Tracee {
    pub tid: i32,
    memory: Option<File>,
    registers: [u64; 27],
    traps: Vec<Trap>,
}

impl Tracee {
    /// After an `exec` it must be made anew.
    pub fn new(tid: i32) -> Self {
        Self { tid, memory: File::open(format!("/proc/{tid}/mem")).ok(), registers: [0; 27], traps: Vec::new() }
    }

    fn register_set<const N: usize>(&self, set: usize) -> Option<[u64; N]> {
        let mut words = [0; N];
        let mut buffer = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: 8 * N };
        request(libc::PTRACE_GETREGSET, self.tid, set, (&raw mut buffer).expose_provenance()).ok().map(|()| words)
    }

    /// The traps behind a SIGTRAP; `None` if it is the program's own.
    pub fn sprung(&mut self) -> Option<Vec<Trap>> {
        let (mut info, mut status) = ([0i32; 32], 0u64);
        request(libc::PTRACE_GETSIGINFO, self.tid, 0, info.as_mut_ptr().expose_provenance())
            .ok()
            .filter(|()| info[2] == libc::TRAP_HWBKPT)?;
        request(libc::PTRACE_PEEKUSER, self.tid, FIRST_DEBUG_REGISTER + 8 * 6, (&raw mut status).expose_provenance())
            .ok()?;
        self.registers = self.register_set(1)?;
        Some(
            self.traps
                .iter()
                .enumerate()
                .filter(|(index, _)| status >> index & 1 == 1)
                .map(|(_, &trap)| trap)
                .collect(),
        )
    }

    /// Makes the breakpoint that it stands at fire again, with nothing run between.
    pub fn repeat_trap(&self) {
        let _ = request(libc::PTRACE_POKEUSER, self.tid, 8 * FLAGS, (self.registers[FLAGS] & !RESUME_FLAG) as usize);
    }

    pub fn set_traps(&mut self, traps: Vec<Trap>) -> io::Result<()> {
        let poke = |index: usize, value: u64| {
            request(libc::PTRACE_POKEUSER, self.tid, FIRST_DEBUG_REGISTER + 8 * index, value as usize)
        };
        // An enable bit for each, and from bit 16 on its kind and length.
        let control = |traps: &[Trap]| {
            traps.iter().enumerate().fold(0, |bits, (index, trap)| {
                bits | 1 << (2 * index) | if matches!(trap, Trap::Access(_)) { 0b1011 << (16 + 4 * index) } else { 0 }
            })
        };
        for (index, trap) in traps.iter().enumerate().filter(|&(index, trap)| self.traps.get(index) != Some(trap)) {
            let (Trap::Execute(address) | Trap::Access(address)) = *trap;
            poke(index, address)?;
        }
        if control(&traps) != control(&self.traps) {
            poke(7, control(&traps))?;
        }
        self.traps = traps;
        Ok(())
    }

    pub fn is_set(&self, trap: Trap) -> bool {
        self.traps.contains(&trap)
    }

    /// Program counter, stack pointer and frame pointer.
    pub fn place(&self) -> [u64; 3] {
        [16, 7, 6].map(|number| self.registers[INDEXES[number]])
    }
}

impl Machine for Tracee {
    fn register(&self, number: u16) -> Option<u64> {
        match usize::from(number).checked_sub(INDEXES.len()) {
            // In the layout of `fxsave`, xmm0 is at byte 160.
            Some(vector) => self.register_set::<64>(FLOAT_REGISTER_SET)?.get(20 + 2 * vector).copied(),
            None => Some(self.registers[INDEXES[usize::from(number)]]),
        }
    }

    fn read(&self, address: u64, bytes: u64) -> Vec<u8> {
        let mut buffer = vec![0; bytes as usize];
        let length = self.memory.as_ref().and_then(|memory| memory.read_at(&mut buffer, address).ok());
        buffer.truncate(length.unwrap_or(0));
        buffer
    }
}
