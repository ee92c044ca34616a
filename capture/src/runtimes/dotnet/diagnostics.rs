//! The diagnostics socket of a .NET process, and the two commands that start and stop a session of events.
//!
//! The messages are those of `ipc-protocol.md`, in the design documents of dotnet/diagnostics.

use crate::os::access::Root;
use crate::os::{process, sockets};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// How long the runtime may stay silent when it is its turn.
pub const PATIENCE: Duration = Duration::from_secs(5);

const MAGIC: &[u8] = b"DOTNET_IPC_V1\0";
const HEADER_BYTES: usize = 20;
// Each command is a set and a number in it.
const STOP_TRACING: [u8; 2] = [0x02, 0x01];
const COLLECT_TRACING_2: [u8; 2] = [0x02, 0x03];
const OK: [u8; 2] = [0xff, 0x00];

const PROVIDER: &str = "Microsoft-Windows-DotNETRuntime";
const GC_KEYWORD: u64 = 0x1;
const LOADER_KEYWORD: u64 = 0x8;
const JIT_KEYWORD: u64 = 0x10;
const IL_TO_NATIVE_MAP_KEYWORD: u64 = 0x2_0000;
const VERBOSE_LEVEL: u32 = 5;
const NETTRACE_FORMAT: u32 = 1;
/// The runtime takes this memory only as events wait to be sent.
const MOST_BUFFER_MB: u32 = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    /// The code that is compiled from now on.
    NewCode,
    /// The code that exists. It is listed when the session is stopped.
    ExistingCode,
    Allocations,
}

pub struct Socket {
    pid: i32,
    root: Option<Arc<Root>>,
    path: PathBuf,
}

pub struct Session {
    id: u64,
    /// It ends when the session does. If it is closed, the runtime ends the session at its next event.
    pub events: UnixStream,
}

impl Socket {
    /// `None` if the process has none, or none yet.
    pub fn of(pid: i32, root: Option<Arc<Root>>) -> io::Result<Option<Self>> {
        let is_for_diagnostics = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("dotnet-diagnostic-"))
        };
        let Some(path) = sockets::listened_on(pid)?.into_iter().find(is_for_diagnostics) else { return Ok(None) };
        // `TMPDIR` may be a relative path.
        Ok(Some(Self { pid, root, path: process::working_folder_of(pid).unwrap_or_default().join(path) }))
    }

    pub fn start(&self, topic: Topic) -> io::Result<Session> {
        let mut events = self.send(COLLECT_TRACING_2, &request_for(topic))?;
        Ok(Session { id: read_session_id(&mut events)?, events })
    }

    /// The runtime answers only once the session's last events have been read. The connection must be kept until then.
    pub fn stop(&self, session: &Session) -> io::Result<UnixStream> {
        self.send(STOP_TRACING, &session.id.to_le_bytes())
    }

    /// Each command has a connection of its own.
    fn send(&self, command: [u8; 2], payload: &[u8]) -> io::Result<UnixStream> {
        let mut stream = sockets::connect(self.pid, self.root.as_deref(), &self.path)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let size = (HEADER_BYTES + payload.len()) as u16;
        stream.write_all(&[MAGIC, &size.to_le_bytes(), &command, &[0, 0], payload].concat())?;
        Ok(stream)
    }
}

fn request_for(topic: Topic) -> Vec<u8> {
    let keywords = match topic {
        Topic::NewCode => LOADER_KEYWORD | JIT_KEYWORD | IL_TO_NATIVE_MAP_KEYWORD,
        // A session must ask for something.
        Topic::ExistingCode => LOADER_KEYWORD,
        Topic::Allocations => GC_KEYWORD,
    };
    let provider_count = 1u32;
    let arguments_length = 0u32;
    let name: Vec<u16> = PROVIDER.encode_utf16().chain([0]).collect();

    let mut request = Vec::new();
    request.extend(MOST_BUFFER_MB.to_le_bytes());
    request.extend(NETTRACE_FORMAT.to_le_bytes());
    request.push(u8::from(topic == Topic::ExistingCode));
    request.extend(provider_count.to_le_bytes());
    request.extend(keywords.to_le_bytes());
    request.extend(VERBOSE_LEVEL.to_le_bytes());
    request.extend((name.len() as u32).to_le_bytes());
    request.extend(name.iter().flat_map(|unit| unit.to_le_bytes()));
    request.extend(arguments_length.to_le_bytes());
    request
}

/// Reads the answer to either command. A refusal is an error of the kind `Unsupported`.
pub fn read_session_id(stream: &mut impl Read) -> io::Result<u64> {
    const COMMAND_OFFSET: usize = 16;
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header)?;
    if !header.starts_with(MAGIC) || !header[COMMAND_OFFSET..].starts_with(&OK) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let mut id = [0; 8];
    stream.read_exact(&mut id)?;
    Ok(u64::from_le_bytes(id))
}
