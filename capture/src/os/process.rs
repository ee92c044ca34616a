//! What `/proc` says of a process or one of its threads. See proc(5).

use foldhash::HashMap;
use std::fs;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// `/proc/PID/stat` counts time in these, whatever the kernel's own tick is.
const TICKS_A_SECOND: u64 = 100;

pub(super) fn read_text(path: &str) -> Option<String> {
    // These files claim to be empty, so `fs::read` would begin with several reads of a few bytes.
    let mut bytes = Vec::with_capacity(4096);
    fs::File::open(path).ok()?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim().into())
}

/// The value of a `Name: value` line.
pub(super) fn field_in<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    for at in memchr::memmem::find_iter(text.as_bytes(), name) {
        let starts_a_line = at == 0 || text.as_bytes()[at - 1] == b'\n';
        if starts_a_line && let Some(rest) = text[at + name.len()..].trim_start_matches([' ', '\t']).strip_prefix(':') {
            return Some(rest.lines().next().unwrap_or_default().trim());
        }
    }
    None
}

/// One reading of `/proc/TID/status`.
pub struct Status(String);

impl Status {
    pub fn of(tid: i32) -> Option<Self> {
        read_text(&format!("/proc/{tid}/status")).map(Self)
    }

    pub fn own() -> Option<Self> {
        read_text("/proc/self/status").map(Self)
    }

    fn numbers(&self, name: &str) -> Option<Vec<u32>> {
        field_in(&self.0, name)?.split_whitespace().map(|number| number.parse().ok()).collect()
    }

    fn has_signal(&self, mask_name: &str, signal: i32) -> bool {
        let mask = field_in(&self.0, mask_name).and_then(|mask| u64::from_str_radix(mask, 16).ok());
        mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    }

    pub fn pid(&self) -> Option<i32> {
        field_in(&self.0, "Tgid")?.parse().ok()
    }

    /// The id by which the thread knows itself, which differs in a container.
    pub fn own_tid(&self) -> Option<i32> {
        Some(*self.numbers("NSpid")?.last()? as i32)
    }

    pub fn real_user(&self) -> Option<u32> {
        self.numbers("Uid")?.first().copied()
    }

    pub fn effective_user(&self) -> Option<u32> {
        self.numbers("Uid")?.get(1).copied()
    }

    pub fn real_group(&self) -> Option<u32> {
        self.numbers("Gid")?.first().copied()
    }

    pub fn groups(&self) -> Option<Vec<u32>> {
        self.numbers("Groups")
    }

    pub fn ignores(&self, signal: i32) -> bool {
        self.has_signal("SigIgn", signal)
    }

    /// Whether a signal waits to be delivered to this very thread.
    pub fn has_pending(&self, signal: i32) -> bool {
        self.has_signal("SigPnd", signal)
    }

    pub fn catches(&self, signal: i32) -> bool {
        self.has_signal("SigCgt", signal)
    }

    pub fn blocks(&self, signal: i32) -> bool {
        self.has_signal("SigBlk", signal)
    }

    pub fn name(&self) -> &str {
        field_in(&self.0, "Name").unwrap_or_default()
    }

    pub fn parent(&self) -> Option<i32> {
        field_in(&self.0, "PPid")?.parse().ok()
    }

    /// The thread that traces it, or zero.
    pub fn tracer(&self) -> Option<i32> {
        field_in(&self.0, "TracerPid")?.parse().ok()
    }

    /// How often the thread has given up the CPU of its own accord: to sleep, or to stop for a tracer.
    pub fn yields(&self) -> Option<u64> {
        field_in(&self.0, "voluntary_ctxt_switches")?.parse().ok()
    }

    pub fn may_gain_no_rights(&self) -> bool {
        field_in(&self.0, "NoNewPrivs") == Some("1")
    }

    /// Whether the CPU checks each of its returns against its calls.
    pub fn has_shadow_stack(&self) -> bool {
        field_in(&self.0, "x86_Thread_features").is_some_and(|features| features.contains("shstk"))
    }

    /// How many seccomp filters it has. Strict mode counts as more than any, and before Linux 5.9 any number as one.
    pub fn seccomp_filters(&self) -> u32 {
        match field_in(&self.0, "Seccomp") {
            Some("1") => u32::MAX,
            Some("2") => field_in(&self.0, "Seccomp_filters").and_then(|count| count.parse().ok()).unwrap_or(1),
            _ => 0,
        }
    }

    pub fn has_seccomp_filter(&self) -> bool {
        field_in(&self.0, "Seccomp") == Some("2")
    }
}

/// One reading of `/proc/PID/stat`.
pub struct Stat {
    state: char,
    parent: i32,
    thread_count: u32,
    /// Since the machine booted.
    started_ticks: u64,
    memory_bytes: u64,
    /// The one that it runs on, waits for, or last ran on.
    pub cpu: Option<i32>,
}

impl Stat {
    pub fn of_process(pid: i32) -> Option<Self> {
        Self::parse(&read_text(&format!("/proc/{pid}/stat"))?)
    }

    pub fn of_thread(pid: i32, tid: i32) -> Option<Self> {
        Self::parse(&read_text(&format!("/proc/{pid}/task/{tid}/stat"))?)
    }

    fn parse(text: &str) -> Option<Self> {
        // The name may hold anything, so the fields are counted from its end. proc(5) numbers the state 3.
        let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3);
        Some(Self {
            state: field(3)?.chars().next()?,
            parent: field(4)?.parse().ok()?,
            thread_count: field(20)?.parse().ok()?,
            started_ticks: field(22)?.parse().ok()?,
            memory_bytes: field(23)?.parse().ok()?,
            cpu: field(39).and_then(|cpu| cpu.parse().ok()),
        })
    }

    pub fn is_held_by_tracer(&self) -> bool {
        self.state == 't'
    }

    /// Whether it is on a CPU, or waits for one.
    pub fn is_runnable(&self) -> bool {
        self.state == 'R'
    }

    pub fn started_ticks(&self) -> u64 {
        self.started_ticks
    }

    /// Whether it sleeps or is stopped.
    pub fn is_waiting(&self) -> bool {
        matches!(self.state, 'S' | 'D' | 'T')
    }
}

/// `None` once the process has ended.
pub fn parent_of(pid: i32) -> Option<i32> {
    let stat = Stat::of_process(pid)?;
    // A first thread that has ended shows as a zombie while the others run on.
    let has_ended = stat.state == 'Z' && stat.thread_count == 1;
    if has_ended { None } else { Some(stat.parent) }
}

pub fn is_alive(pid: i32) -> bool {
    parent_of(pid).is_some()
}

/// A process that is ending gives up its memory first.
pub fn has_memory(pid: i32) -> bool {
    Stat::of_process(pid).is_some_and(|stat| stat.memory_bytes != 0)
}

/// The kernel counts it in ticks, so it is rounded up to the next.
pub fn started(pid: i32) -> Option<SystemTime> {
    let since_boot_ns = (Stat::of_process(pid)?.started_ticks + 1) * (1_000_000_000 / TICKS_A_SECOND);
    let booted = SystemTime::now().checked_sub(Duration::from_nanos(super::clock::boot_ns()))?;
    booted.checked_add(Duration::from_nanos(since_boot_ns))
}

pub fn started_unix_s(pid: i32) -> Option<u64> {
    Some(started(pid)?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs())
}

fn numbered_entries(folder: &str) -> Vec<i32> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

pub fn all() -> Vec<i32> {
    numbered_entries("/proc")
}

pub fn threads_of(pid: i32) -> Vec<i32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub fn thread_name(pid: i32, tid: i32) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.trim_ascii_end()).into())
}

pub fn arguments_of(pid: i32) -> Vec<String> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    // A server that writes its title over its arguments leaves the rest of them as zeros.
    String::from_utf8_lossy(&line).trim_end_matches('\0').split_terminator('\0').map(String::from).collect()
}

pub fn program_of(pid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

/// Whether this user may not look into it, which perf needs too.
pub fn is_closed(pid: i32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
}

pub fn open_paths(pid: i32) -> Vec<PathBuf> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok()).collect()
}

#[derive(Clone, Copy, Default)]
pub struct Resident {
    pub bytes: u64,
    /// The part that no file backs and that is not shared on purpose.
    pub private_bytes: u64,
}

/// `None` once it has no memory. See proc_pid_statm(5).
pub fn resident_of(pid: i32) -> Option<Resident> {
    let text = read_text(&format!("/proc/{pid}/statm"))?;
    let mut pages = text.split(' ').map(str::parse::<u64>).skip(1);
    let resident = pages.next()?.ok().filter(|&pages| pages > 0)?;
    let shared = pages.next()?.ok()?;
    let page_bytes = super::machine::page_bytes() as u64;
    Some(Resident { bytes: resident * page_bytes, private_bytes: resident.saturating_sub(shared) * page_bytes })
}

pub fn own_pid_namespace() -> Option<u64> {
    Some(std::os::unix::fs::MetadataExt::ino(&fs::metadata("/proc/self/ns/pid").ok()?))
}

pub fn working_folder_of(pid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// A value that the kernel gave the program at its start, by one of the `AT_` keys of getauxval(3).
pub fn auxiliary_value(tid: i32, key: u64) -> Option<u64> {
    let bytes = fs::read(format!("/proc/{tid}/auxv")).ok()?;
    let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    words.as_chunks().0.iter().find(|[found, _]| *found == key).map(|&[_, value]| value)
}

/// The file behind one of a thread's descriptors.
pub fn open_file(tid: i32, descriptor: i32) -> Option<fs::Metadata> {
    fs::metadata(format!("/proc/{tid}/fd/{descriptor}")).ok()
}

/// The flags of one of a thread's descriptors, such as `O_NONBLOCK`.
pub fn open_flags(tid: i32, descriptor: i32) -> Option<i32> {
    i32::from_str_radix(field_in(&read_text(&format!("/proc/{tid}/fdinfo/{descriptor}"))?, "flags")?, 8).ok()
}

/// The scheduler's counts for one thread, since its birth.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// While the thread is on a CPU, this is up to a tick behind.
    pub cpu_ns: u64,
    /// The time for which it could have run, but had no CPU.
    pub queued_ns: u64,
    /// How often it has been put on a CPU.
    pub runs: u64,
}

impl Schedule {
    pub fn of(tid: i32) -> Option<Self> {
        ScheduleFile::of(tid).read()
    }
}

/// `/proc/TID/schedstat`, kept open from its first reading on.
pub struct ScheduleFile {
    tid: i32,
    file: Option<fs::File>,
}

impl ScheduleFile {
    pub fn of(tid: i32) -> Self {
        Self { tid, file: None }
    }

    pub fn read(&mut self) -> Option<Schedule> {
        if self.file.is_none() {
            self.file = fs::File::open(format!("/proc/{}/schedstat", self.tid)).ok();
        }
        let mut line = [0; 64];
        let length = self.file.as_ref()?.read_at(&mut line, 0).ok()?;
        let mut numbers = std::str::from_utf8(&line[..length]).ok()?.split_whitespace().map(str::parse);
        let mut next = || numbers.next()?.ok();
        Some(Schedule { cpu_ns: next()?, queued_ns: next()?, runs: next()? })
    }
}

/// A POSIX timer that signals one thread.
#[derive(Debug, PartialEq)]
pub struct Timer {
    pub id: i32,
    /// What its signals carry.
    pub value: u64,
    pub tid: i32,
}

/// `None` on a kernel without `CONFIG_CHECKPOINT_RESTORE`.
pub fn timers_of(tid: i32) -> Option<Vec<Timer>> {
    Some(parse_timers(&read_text(&format!("/proc/{tid}/timers"))?))
}

fn parse_timers(text: &str) -> Vec<Timer> {
    let parse = |entry: &str| {
        Some(Timer {
            id: entry.lines().next()?.trim().parse().ok()?,
            value: u64::from_str_radix(field_in(entry, "signal")?.split_once('/')?.1, 16).ok()?,
            tid: field_in(entry, "notify")?.split_once("/tid.")?.1.parse().ok()?,
        })
    };
    text.strip_prefix("ID:").unwrap_or_default().split("\nID:").filter_map(parse).collect()
}

/// Some processes and their living descendants, each once. The search does not go through the recorder, which may be
/// a child of what it records.
pub fn families_of(roots: &[i32]) -> Vec<i32> {
    let recorder = std::process::id() as i32;
    let mut children = HashMap::<i32, Vec<i32>>::default();
    for pid in all() {
        if pid != recorder
            && let Some(parent) = parent_of(pid)
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut family = roots.to_vec();
    let mut next = 0;
    while let Some(&pid) = family.get(next) {
        family.extend(children.remove(&pid).unwrap_or_default());
        next += 1;
    }
    family.sort_unstable();
    family.dedup();
    family
}

/// Some processes, then their living descendants.
pub fn with_descendants(roots: &[i32]) -> Vec<i32> {
    let mut descendants = families_of(roots);
    descendants.retain(|pid| !roots.contains(pid));
    [roots, &descendants].concat()
}

/// One line of `/proc/PID/maps`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    pub addresses: Range<u64>,
    pub is_executable: bool,
    /// It is only set aside, and cannot be used yet.
    pub is_reserved: bool,
    pub file_offset: u64,
    pub inode: u64,
    /// Empty for memory that has no name.
    pub path: Vec<u8>,
}

impl Region {
    /// Reads `55d0c0a01000-55d0c0a02000 r-xp 00001000 fe:00 1835021    /opt/demo/relay`.
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut word = || std::str::from_utf8(fields.next()?).ok();
        let hexadecimal = |number: &str| u64::from_str_radix(number, 16).ok();
        let (start, end) = word()?.split_once('-')?;
        let rights = word()?;
        let file_offset = hexadecimal(word()?)?;
        let _device = word()?;
        let inode = word()?.parse().ok()?;
        Some(Self {
            addresses: hexadecimal(start)?..hexadecimal(end)?,
            is_executable: rights.contains('x'),
            is_reserved: rights.starts_with("---"),
            file_offset,
            inode,
            path: fields.next().unwrap_or_default().trim_ascii_start().into(),
        })
    }
}

/// The memory that a thread sees. It is empty once that thread has ended.
pub fn regions_of(tid: i32) -> Vec<Region> {
    let maps = fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
    maps.split(|&byte| byte == b'\n').filter_map(Region::parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_brackets_does_not_shift_the_fields() {
        let line = "7 (a) S (b) T 41 7 7 0 -1 0 0 0 0 0 3 1 0 0 20 0 5 0 1234 8192 9";
        let stat = Stat::parse(line).unwrap();
        assert_eq!((stat.state, stat.parent, stat.thread_count), ('T', 41, 5));
        assert_eq!((stat.started_ticks, stat.memory_bytes), (1234, 8192));
    }

    #[test]
    fn only_timers_that_signal_a_thread_are_listed() {
        let text = "ID: 12\nsignal: 23/00000000000000ff\nnotify: signal/tid.77\nClockID: -2\n\
                    ID: 0\nsignal: 14/0000000000000000\nnotify: signal/pid.70\nClockID: 1";
        assert_eq!(parse_timers(text), [Timer { id: 12, value: 255, tid: 77 }]);
    }

    #[test]
    fn a_field_is_not_taken_for_one_whose_name_it_begins_or_ends() {
        let text = "Name:\tPid: 1\nPPid:\t2\nSeccomp_filters:\t3\nPid:\t4\nSeccomp:\t5\nGroups:\nmodel name\t: a b";
        let values = ["Pid", "Seccomp", "Groups", "model name", "Uid"].map(|name| field_in(text, name));
        assert_eq!(values, [Some("4"), Some("5"), Some(""), Some("a b"), None]);
    }

    #[test]
    fn a_mapped_path_may_hold_spaces() {
        let region = Region::parse(b"1000-3000 r-xp 00001000 fe:00 77    /my app/a (deleted)").unwrap();
        let path = b"/my app/a (deleted)".into();
        assert_eq!(
            region,
            Region {
                addresses: 0x1000..0x3000,
                is_executable: true,
                is_reserved: false,
                file_offset: 0x1000,
                inode: 77,
                path
            }
        );
        assert_eq!(Region::parse(b"1000-3000 rw-p 00000000 00:00 0 ").unwrap().path, b"");
    }
}
