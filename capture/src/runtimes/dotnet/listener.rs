//! A thread that hears from one running process what code it has compiled, until the recording or the process ends.
//!
//! A launched process is asked in the same way. Variables could make it write these events to a file, but .NET 6 crashes
//! if it cannot create that file, as a child cannot that has another user or starts after the recording.

use super::diagnostics::{PATIENCE, Session, Socket, Topic, read_session_id};
use super::ticks;
use crate::model::Timed;
use crate::os::access::Root;
use crate::os::{clock, console, process};
use emberline_shared::formats::nettrace;
use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// A runtime opens its socket early in its start. After this long, it is taken to have none, and is asked less often.
const LONGEST_START: Duration = Duration::from_millis(500);
/// Asking costs the process some tens of milliseconds. A command that is over sooner than this is spared them, and a longer
/// one does not have them added to its start.
const HEAD_START: Duration = Duration::from_millis(100);
const SHORT_PAUSE: Duration = Duration::from_millis(10);
const LONG_PAUSE: Duration = Duration::from_millis(200);
const MOST_STREAM_BYTES: usize = 256 << 20;

/// The process to listen to.
pub struct Target {
    pub pid: i32,
    pub root: Option<Arc<Root>>,
    /// If not, the user is told at once what is done to it.
    pub is_launched: bool,
    pub wants_allocations: bool,
}

/// The code is in two streams of the nettrace format, as far as they have come.
#[derive(Default)]
pub struct Heard {
    pub existing_code: Vec<u8>,
    pub has_all_existing_code: bool,
    pub new_code: Vec<u8>,
    /// Those that have not been taken yet.
    pub allocations: Vec<Timed>,
    /// Why some of it is missing, and the cure.
    pub failure: Option<String>,
    /// When the process was busy with our first questions. It has no end yet while it still is.
    pub asked_ns: Range<u64>,
}

#[derive(Default)]
struct Shared {
    heard: Mutex<Heard>,
    is_ending: AtomicBool,
}

impl Shared {
    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_ending(&self) -> bool {
        self.is_ending.load(Ordering::Relaxed)
    }
}

pub struct Listener {
    shared: Arc<Shared>,
    waker: thread::Thread,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Listener {
    pub fn start(target: Target) -> Option<Self> {
        let shared = Arc::new(Shared::default());
        let for_thread = shared.clone();
        let thread = thread::Builder::new().spawn(move || run(&target, &for_thread)).ok()?;
        Some(Self { shared, waker: thread.thread().clone(), thread: Mutex::new(Some(thread)) })
    }

    pub fn heard(&self) -> MutexGuard<'_, Heard> {
        self.shared.heard()
    }

    /// What was done to a launched process, if anything was.
    pub fn announcement(&self) -> Option<&'static str> {
        (!self.heard().new_code.is_empty()).then_some(".NET was asked for its lines through its diagnostics socket")
    }

    pub fn ask_to_end(&self) {
        self.shared.is_ending.store(true, Ordering::Relaxed);
        self.waker.unpark();
    }

    /// Afterwards all has been heard, and the process has no session of ours.
    pub fn wait_for_end(&self) {
        if let Some(thread) = self.thread.lock().ok().and_then(|mut thread| thread.take()) {
            // A panic has been printed, and what was heard before it is still good.
            let _ = thread.join();
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.ask_to_end();
        self.wait_for_end();
    }
}

fn run(target: &Target, shared: &Shared) {
    let Err(error) = listen(target, shared) else { return };
    shared.heard().asked_ns = 0..0;
    let has_hung_up = matches!(
        error.kind(),
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::ConnectionRefused | ErrorKind::BrokenPipe
    );
    if has_hung_up {
        return;
    }
    // A process that is ending removes its socket first, which is no failure.
    let failed = Instant::now();
    while process::has_memory(target.pid) {
        if failed.elapsed() > LONGEST_START {
            shared.heard().failure = Some(explain(&error));
            return;
        }
        thread::sleep(SHORT_PAUSE);
    }
}

fn explain(error: &io::Error) -> String {
    let (reason, cure) = match error.kind() {
        ErrorKind::PermissionDenied => ("its diagnostics socket is another user's".into(), "Record as that user."),
        ErrorKind::NotFound => ("its diagnostics socket has been deleted".into(), "Restart it."),
        ErrorKind::WouldBlock | ErrorKind::TimedOut => {
            ("it did not answer on its diagnostics socket".into(), "If it is stopped, let it go on and record again.")
        }
        ErrorKind::FileTooLarge => ("it has compiled too much code".into(), "Start the recording anew."),
        ErrorKind::Unsupported => ("it refused to send events".into(), FOR_NAMES),
        _ => (format!("its diagnostics socket failed ({error})"), FOR_NAMES),
    };
    sentence(&reason, cure)
}

const FOR_NAMES: &str = "For names, start it with DOTNET_PerfMapEnabled=1 or under `emberline record --`.";

fn sentence(reason: &str, cure: &str) -> String {
    format!("The code of a .NET process lacks lines, and perhaps names: {reason}. {cure}")
}

fn listen(target: &Target, shared: &Shared) -> io::Result<()> {
    if target.is_launched && !target.wants_allocations {
        thread::park_timeout(HEAD_START);
    }
    let Some(socket) = wait_for_socket(target, shared)? else { return Ok(()) };
    shared.heard().asked_ns = clock::monotonic_ns()..u64::MAX;
    if !target.wants_allocations {
        return follow_code(&socket, target, shared);
    }
    let allocations = socket.start(Topic::Allocations)?;
    allocations.events.set_read_timeout(None)?;
    thread::scope(|threads| {
        threads.spawn(|| receive_allocations(&allocations.events, target.pid, shared));
        let followed = follow_code(&socket, target, shared);
        end(&socket, &allocations);
        followed
    })
}

fn follow_code(socket: &Socket, target: &Target, shared: &Shared) -> io::Result<()> {
    // This session comes first, so that no method falls between the two.
    let new_code = socket.start(Topic::NewCode)?;
    if !target.is_launched {
        console::note(&format!(
            ".NET process {} reports its compiled code through its diagnostics socket until the recording ends; \
             --no-runtime-setup turns that off.",
            target.pid
        ));
    }
    new_code.events.set_read_timeout(None)?;
    thread::scope(|threads| {
        let receiving = threads.spawn(|| receive(&new_code.events, shared, |heard| &mut heard.new_code));
        let listed = list_existing_code(socket, shared);
        shared.heard().asked_ns.end = clock::monotonic_ns();
        while listed.is_ok() && !shared.is_ending() && !receiving.is_finished() {
            thread::park_timeout(LONG_PAUSE);
        }
        end(socket, &new_code);
        listed.and(receiving.join().unwrap_or(Ok(())))
    })
}

/// What has already come can still be read.
fn end(socket: &Socket, session: &Session) {
    // The stream's end shows that it worked. If it did not, closing the stream ends the session too.
    let _ = socket.stop(session).and_then(|mut answer| read_session_id(&mut answer));
    // This fails only if it is closed already.
    let _ = session.events.shutdown(Shutdown::Both);
}

/// `None` if the process or the recording ends first.
fn wait_for_socket(target: &Target, shared: &Shared) -> io::Result<Option<Socket>> {
    let began = Instant::now();
    let mut was_missed = false;
    while process::has_memory(target.pid) {
        if let Some(socket) = Socket::of(target.pid, target.root.clone())? {
            shared.heard().failure = None;
            return Ok(Some(socket));
        }
        if shared.is_ending() {
            break;
        }
        if !was_missed && began.elapsed() > LONGEST_START {
            was_missed = true;
            let cure = "Start it without DOTNET_EnableDiagnostics=0, and with a TMPDIR that it can write to.";
            shared.heard().failure = Some(sentence("it has no diagnostics socket", cure));
        }
        thread::park_timeout(if was_missed { LONG_PAUSE } else { SHORT_PAUSE });
    }
    Ok(None)
}

/// It is done at the start, because the process may not live to the end.
fn list_existing_code(socket: &Socket, shared: &Shared) -> io::Result<()> {
    let session = socket.start(Topic::ExistingCode)?;
    // A large program can take a while to send the first of its list.
    session.events.set_read_timeout(Some(4 * PATIENCE))?;
    let mut answer = socket.stop(&session)?;
    receive(&session.events, shared, |heard| &mut heard.existing_code)?;
    read_session_id(&mut answer)?;
    shared.heard().has_all_existing_code = true;
    Ok(())
}

fn receive(events: &UnixStream, shared: &Shared, stream_in: fn(&mut Heard) -> &mut Vec<u8>) -> io::Result<()> {
    read_to_end(events, |bytes| {
        let mut heard = shared.heard();
        let stream = stream_in(&mut heard);
        if stream.len() > MOST_STREAM_BYTES {
            // The runtime's writes now fail, so that they cannot hold up the command to stop.
            events.shutdown(Shutdown::Both)?;
            return Err(ErrorKind::FileTooLarge.into());
        }
        stream.extend_from_slice(bytes);
        Ok(())
    })
}

fn receive_allocations(events: &UnixStream, pid: i32, shared: &Shared) -> io::Result<()> {
    let offset_ns = clock::offset_ns_of(pid);
    let mut feed = nettrace::Feed::default();
    read_to_end(events, |bytes| {
        let mut heard = shared.heard();
        feed.add(bytes, |mut event, stack| {
            event.time_ns = event.time_ns.saturating_sub_signed(offset_ns);
            heard.allocations.extend(ticks::allocation_of(pid, event, stack));
        });
        Ok(())
    })
}

fn read_to_end(mut events: &UnixStream, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match events.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) => take(&buffer[..length])?,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
