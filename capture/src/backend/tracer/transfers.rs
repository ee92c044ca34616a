//! The calls that move bytes, and that a signal can end when they are partly done.

use super::context::{Context, x86};
use super::stub::{Argument, REDONE, Redo};
use crate::os::memory::Memory;
use crate::os::process;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

/// Those that we cannot continue, or not in every form.
const NOT_CONTINUED: [i64; 8] = [
    libc::SYS_sendmsg,
    libc::SYS_sendmmsg,
    libc::SYS_recvmmsg,
    libc::SYS_sendfile,
    libc::SYS_splice,
    libc::SYS_copy_file_range,
    libc::SYS_io_getevents,
    libc::SYS_io_uring_enter,
];
/// The major number of `/dev/zero`, `/dev/urandom` and their kin, which only a signal makes give less than is asked.
const MEMORY_DEVICES: u32 = 1;
/// The rest of a list of buffers is copied onto the thread's stack, which may be small.
const MOST_BUFFERS: usize = 64;
/// The words of a `struct msghdr`.
const HEADER_WORDS: usize = 7;

/// Whether the thread is in a call that a signal can cut short, and that [`rest_of`] may not know.
pub fn is_beyond_repair(context: &Context) -> bool {
    let waits_for_all = |flags: usize| context.get(flags) & libc::MSG_WAITALL as u64 != 0;
    match context.system_call() {
        Some(libc::SYS_recvfrom) => waits_for_all(x86::R10),
        Some(libc::SYS_recvmsg) => waits_for_all(x86::RDX),
        Some(libc::SYS_writev) => context.get(x86::RDX) > MOST_BUFFERS as u64,
        Some(number) => NOT_CONTINUED.contains(&number),
        None => false,
    }
}

/// What is left of a call, if only a signal can have made it do less than all.
pub fn rest_of(context: &Context, number: i64) -> Option<Redo> {
    let done = u64::try_from(context.result()).ok().filter(|&done| done > 0)?;
    let [first, second, third, fourth] = REDONE.map(|register| context.get(register));
    let plain = |arguments: [u64; 4]| Redo { done, arguments: arguments.map(Argument::Value), data: Vec::new() };
    match number {
        libc::SYS_getrandom if done < second => Some(plain([first + done, second - done, third, fourth])),
        libc::SYS_read if done < third && is_memory_device(context) => {
            Some(plain([first, second + done, third - done, fourth]))
        }
        libc::SYS_write | libc::SYS_sendto if done < third && waits_for_room(context) => {
            Some(plain([first, second + done, third - done, fourth]))
        }
        libc::SYS_writev => {
            let data = buffers_left(context, second, third, done)?;
            let count = Argument::Value(data.len() as u64 / 2);
            Some(Redo {
                done,
                arguments: [Argument::Value(first), Argument::Data(0), count, Argument::Value(fourth)],
                data,
            })
        }
        // Any other flag would have its effect twice.
        libc::SYS_sendmsg if third as i32 & !(libc::MSG_NOSIGNAL | libc::MSG_MORE) == 0 => {
            let [_, _, list, count, ..] = Memory::of(context.tid).words::<HEADER_WORDS>(second)?;
            let buffers = buffers_left(context, list, count, done)?;
            // Only a connected stream sends a part. Its ancillary data has gone with the first.
            let mut data = vec![Argument::Value(0); HEADER_WORDS];
            data[2] = Argument::Data(HEADER_WORDS);
            data[3] = Argument::Value(buffers.len() as u64 / 2);
            data.extend(buffers);
            let arguments =
                [Argument::Value(first), Argument::Data(0), Argument::Value(third), Argument::Value(fourth)];
            Some(Redo { done, arguments, data })
        }
        _ => None,
    }
}

/// The words of the `struct iovec`s that hold what is still to be written.
fn buffers_left(context: &Context, list: u64, count: u64, done: u64) -> Option<Vec<Argument>> {
    let bytes = Memory::of(context.tid).read(list, 16 * count.min(libc::UIO_MAXIOV as u64) as usize);
    let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
    let left = skip_bytes(words.as_chunks().0, done);
    if left.is_empty() || left.len() > MOST_BUFFERS || !waits_for_room(context) {
        return None;
    }
    Some(left.into_iter().flatten().map(Argument::Value).collect())
}

/// Each buffer is an address and a length.
fn skip_bytes(buffers: &[[u64; 2]], mut bytes: u64) -> Vec<[u64; 2]> {
    let mut left = Vec::new();
    for &[address, length] in buffers {
        let skipped = bytes.min(length);
        bytes -= skipped;
        if skipped < length {
            left.push([address.wrapping_add(skipped), length - skipped]);
        }
    }
    left
}

fn descriptor_of(context: &Context) -> i32 {
    context.get(x86::RDI) as i32
}

fn is_memory_device(context: &Context) -> bool {
    let file = process::open_file(context.tid, descriptor_of(context));
    file.is_some_and(|file| file.file_type().is_char_device() && libc::major(file.rdev()) == MEMORY_DEVICES)
}

fn waits_for_room(context: &Context) -> bool {
    let descriptor = descriptor_of(context);
    process::open_file(context.tid, descriptor).is_some_and(|file| !file.is_file())
        && process::open_flags(context.tid, descriptor).is_some_and(|flags| flags & libc::O_NONBLOCK == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_of_some_buffers_is_the_rest_of_their_bytes() {
        let addresses = |buffers: &[[u64; 2]]| {
            Vec::from_iter(buffers.iter().flat_map(|&[address, length]| address..address + length))
        };
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let buffers = Vec::from_iter((0..random.u64(..6)).map(|index| [100 * index, random.u64(..5)]));
            let all = addresses(&buffers);
            let done = random.usize(..=all.len());
            let left = skip_bytes(&buffers, done as u64);
            assert_eq!(addresses(&left), all[done..]);
            assert_eq!(left.is_empty(), done == all.len());
        }
    }
}
