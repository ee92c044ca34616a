//! Loads the agent into a running JVM, by HotSpot's attach protocol.
//!
//! A JVM that gets SIGQUIT while `.attach_pidN` exists in its /tmp starts to listen on `.java_pidN` there. A request is
//! the protocol's version, a command and three arguments, each ended by a zero byte.

use super::{AGENT, AGENT_NAME, SETTINGS_NAME};
use crate::os::access::{Root, User};
use crate::os::process::{self, Status};
use crate::os::{child, files, sockets};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const LISTEN_PATIENCE: Duration = Duration::from_secs(10);
/// The agent looks through all the loaded classes before it answers.
const LOAD_PATIENCE: Duration = Duration::from_secs(120);

pub fn is_jvm(pid: i32) -> bool {
    process::regions_of(pid).iter().any(|region| memchr::memmem::find(&region.path, b"/libjvm.so").is_some())
}

pub struct Attachment {
    pid: i32,
    /// As the JVM knows it, which differs in a container.
    own_pid: i32,
    /// Set where we are root and the JVM is not. Its files are then touched only with its own rights.
    user: Option<User>,
    /// In the JVM's /tmp. It goes when this does, which also ends the recording there.
    folder: Option<tempfile::TempDir>,
    /// Keeps the way to that folder open after the JVM has ended.
    _tmp: std::fs::File,
}

fn as_user<T: Send>(user: Option<&User>, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    match user {
        Some(user) => user.act(work).unwrap_or_else(|| Err(io::Error::other("its user's rights cannot be taken on"))),
        None => work(),
    }
}

impl Attachment {
    /// The error continues a sentence.
    pub fn to(pid: i32, settings: &str) -> Result<Self, String> {
        let status = Status::of(pid).ok_or("it has ended.")?;
        let own_pid = status.own_tid().unwrap_or(pid);
        let user = User::behind(pid, &process::program_of(pid).unwrap_or_default());
        let unwritable =
            |error: io::Error| format!("its /tmp cannot be written ({error}). Record as its user, or as root.");
        let tmp = std::fs::File::open(format!("/proc/{pid}/root/tmp")).map_err(unwritable)?;
        let tmp_path = PathBuf::from(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&tmp)));
        let folder = as_user(user.as_ref(), || {
            let folder = tempfile::Builder::new().prefix("emberline-calls-").tempdir_in(&tmp_path)?;
            std::fs::write(folder.path().join(AGENT_NAME), AGENT)?;
            std::fs::write(folder.path().join(SETTINGS_NAME), settings)?;
            Ok(folder)
        })
        .map_err(unwritable)?;
        let seen_by_it = Path::new("/tmp").join(folder.path().file_name().unwrap_or_default());
        let attachment = Self { pid, own_pid, user, folder: Some(folder), _tmp: tmp };

        let mut socket = attachment.connect(&status, &tmp_path)?;
        let agent = format!("{}={}", seen_by_it.join(AGENT_NAME).display(), seen_by_it.join(SETTINGS_NAME).display());
        let mut reply = String::new();
        socket
            .set_read_timeout(Some(LOAD_PATIENCE))
            .and_then(|()| socket.write_all(["1", "load", "instrument", "false", &agent, ""].join("\0").as_bytes()))
            .and_then(|()| socket.take(4096).read_to_string(&mut reply))
            .map_err(|error| format!("it did not answer ({error})."))?;
        // The first line is the command's status, and the second the agent's.
        let lines = Vec::from_iter(reply.lines());
        match lines[..] {
            ["0", "0" | "return code: 0", ..] => Ok(attachment),
            _ => Err(format!(
                "it refused the agent: {}. Launch it with `emberline record --` instead.",
                lines[1.min(lines.len())..].join(" ")
            )),
        }
    }

    fn connect(&self, status: &Status, tmp: &Path) -> Result<UnixStream, String> {
        let root = Root::of(self.pid);
        let path = PathBuf::from(format!("/tmp/.java_pid{}", self.own_pid));
        let connect = || sockets::connect(self.pid, root.as_ref(), &path);
        if let Ok(socket) = connect() {
            return Ok(socket);
        }
        // Without its handler the signal would end the JVM, and with attaching turned off it would print its threads.
        let is_turned_off = process::arguments_of(self.pid).iter().any(|word| word == "-XX:+DisableAttachMechanism");
        if is_turned_off || !status.catches(libc::SIGQUIT) {
            return Err(
                "it cannot be attached to: it is still starting, or runs with -Xrs or -XX:+DisableAttachMechanism."
                    .into(),
            );
        }
        let trigger = tmp.join(format!(".attach_pid{}", self.own_pid));
        let user = self.user.as_ref();
        as_user(user, || std::fs::File::create_new(&trigger)).map_err(|error| {
            format!(
                "{} cannot be made: {error}.",
                path.with_file_name(trigger.file_name().unwrap_or_default()).display()
            )
        })?;
        child::signal_other(self.pid, libc::SIGQUIT);
        let deadline = Instant::now() + LISTEN_PATIENCE;
        let mut socket = connect();
        while socket.is_err() && Instant::now() < deadline && process::is_alive(self.pid) {
            std::thread::sleep(Duration::from_millis(20));
            socket = connect();
        }
        // One that is left does no harm until the next SIGQUIT.
        let _ = as_user(user, || std::fs::remove_file(&trigger));
        socket.map_err(|error| format!("it did not open its attach socket ({error})."))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.as_ref().map(|folder| folder.path().join(name)).unwrap_or_default()
    }

    pub fn ask_to_end(&self) {
        // If that fails, the folder's removal is the next try.
        let _ = as_user(self.user.as_ref(), || std::fs::remove_file(self.file(SETTINGS_NAME)));
    }

    /// Without the log, the recording says that no call was seen.
    pub fn move_log_to(self, logs: &Path, deadline: Instant) {
        let log = self.file(&super::log::name_of(self.own_pid));
        let bytes = as_user(self.user.as_ref(), || {
            super::wait_for_end(self.pid, &log, deadline);
            files::read_small(&log).ok_or(io::ErrorKind::NotFound.into())
        });
        let _ = bytes.and_then(|bytes| std::fs::write(logs.join(super::log::name_of(self.pid)), bytes));
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let folder = self.folder.take();
        let _ = as_user(self.user.as_ref(), || folder.map_or(Ok(()), tempfile::TempDir::close));
    }
}
