//! The memory of another process, which takes the same rights as `ptrace`. See process_vm_readv(2).
#![allow(unsafe_code)]

use std::io;

/// Each access is one system call, of about a microsecond.
#[derive(Clone, Copy)]
pub struct Memory {
    tid: i32,
}

impl Memory {
    /// By any thread of the process that has not ended.
    pub fn of(tid: i32) -> Self {
        Self { tid }
    }

    /// Says how much it could read, which is less than the buffer where the memory ends.
    pub fn read_into(self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let theirs =
            libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: buffer.len() };
        // SAFETY: our part describes the buffer, and the kernel checks the other process's.
        let length = unsafe { libc::process_vm_readv(self.tid, &ours, 1, &theirs, 1, 0) };
        usize::try_from(length).map_err(|_| io::Error::last_os_error())
    }

    /// Fills each buffer from its address, up to the first that is not mapped. Says how many bytes that makes.
    pub fn read_pieces(self, pieces: &mut [(u64, &mut [u8])]) -> usize {
        let mut ours = Vec::with_capacity(pieces.len());
        let mut theirs = Vec::with_capacity(pieces.len());
        for (address, buffer) in pieces {
            let iov_len = buffer.len();
            ours.push(libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len });
            theirs.push(libc::iovec { iov_base: std::ptr::without_provenance_mut(*address as usize), iov_len });
        }
        let count = ours.len() as libc::c_ulong;
        // SAFETY: our parts describe the buffers, and the kernel checks the other process's.
        let length = unsafe { libc::process_vm_readv(self.tid, ours.as_ptr(), count, theirs.as_ptr(), count, 0) };
        usize::try_from(length).unwrap_or(0)
    }

    /// Gives fewer bytes where the memory ends.
    pub fn read(self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = self.read_into(address, &mut bytes).unwrap_or(0);
        bytes.truncate(read);
        bytes
    }

    pub fn is_forbidden(self) -> bool {
        self.read_into(0, &mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    }

    pub fn words<const COUNT: usize>(self, address: u64) -> Option<[u64; COUNT]> {
        let bytes = self.read(address, 8 * COUNT);
        Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes)).try_into().ok()
    }

    pub fn word(self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read_into(address, &mut bytes).ok()? == bytes.len()).then_some(u64::from_ne_bytes(bytes))
    }

    /// Says whether all was written. Only memory that the process itself may write can be.
    pub fn write(self, address: u64, bytes: &[u8]) -> bool {
        let ours = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let theirs = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: bytes.len() };
        // SAFETY: our part describes the bytes, which the call only reads, and the kernel checks the other process's.
        unsafe { libc::process_vm_writev(self.tid, &ours, 1, &theirs, 1, 0) == bytes.len() as isize }
    }
}

/// Where a thread's list of robust locks starts, which glibc keeps in the thread's own structure. See get_robust_list(2).
pub fn robust_list_of(tid: i32) -> Option<u64> {
    let mut head = 0usize;
    let mut length = 0usize;
    // SAFETY: the kernel writes one word through each of the two pointers.
    let status = unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut length) };
    (status == 0 && head != 0).then_some(head as u64)
}

/// Writes into memory that the process itself may only run, as a debugger does. The process gets a private copy of the page.
pub fn write_code(tid: i32, address: u64, bytes: &[u8]) -> io::Result<()> {
    let memory = std::fs::File::options().write(true).open(format!("/proc/{tid}/mem"))?;
    std::os::unix::fs::FileExt::write_all_at(&memory, bytes, address)
}
