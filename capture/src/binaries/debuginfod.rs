//! Fetches debug info and source by build ID from the servers in `DEBUGINFOD_URLS`.
//!
//! `curl` does the transfers, because it brings the system's certificates and proxy settings with it.

use crate::os::console;
use emberline_shared::profile::sha256_hex;
use emberline_shared::source::{links, policy};
use emberline_shared::text::escape_path;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

/// As in elfutils: how long a server has to get going.
const DEFAULT_TIMEOUT_SECONDS: u64 = 90;
/// A transfer that stays slower than this for the whole time-out is given up.
const LEAST_BYTES_PER_SECOND: &str = "1000";
/// As in elfutils: how long a miss is remembered, unless the cache has a file `cache_miss_s`.
const DEFAULT_MISS_SECONDS: u64 = 600;
const CURL_HTTP_ERROR: i32 = 22;
const CURL_TOO_LARGE: i32 = 63;

#[derive(Default)]
pub struct Debuginfod {
    /// A server that fails to answer is taken off the list, so that it costs only one time-out.
    servers: Mutex<Vec<String>>,
    servers_named: usize,
    /// `None` where no server was named.
    cache: Option<PathBuf>,
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok()?.parse().ok().filter(|&number| number > 0)
}

/// The cache that elfutils and gdb use too.
fn cache_folder() -> Option<PathBuf> {
    if let Some(folder) = std::env::var_os("DEBUGINFOD_CACHE_PATH") {
        return Some(folder.into());
    }
    let all_caches = match std::env::var_os("XDG_CACHE_HOME") {
        Some(folder) => PathBuf::from(folder),
        None => std::env::home_dir()?.join(".cache"),
    };
    Some(all_caches.join("debuginfod_client"))
}

impl Debuginfod {
    pub fn from_environment() -> Self {
        let listed = std::env::var("DEBUGINFOD_URLS").unwrap_or_default();
        // The list may also hold policy words.
        let servers: Vec<_> = listed
            .split_whitespace()
            .filter(|url| url.starts_with("http"))
            .map(|url| url.trim_end_matches('/').into())
            .collect();
        let cache = if servers.is_empty() { None } else { cache_folder() };
        Self { servers_named: servers.len(), servers: Mutex::new(servers), cache }
    }

    pub fn is_on(&self) -> bool {
        self.cache.is_some()
    }

    /// The cached file; its name there is the one that gdb uses.
    pub fn debug_info(&self, build_id: &str, for_what: &str) -> Option<PathBuf> {
        self.fetch(build_id, "debuginfo", "debuginfo", Some(for_what), number("DEBUGINFOD_MAXSIZE"))
    }

    pub fn source(&self, build_id: &str, path: &str) -> Option<Vec<u8>> {
        let resource = format!("source/{}", escape_path(path.trim_start_matches('/')));
        let name = format!("source-{}", sha256_hex(path.as_bytes()));
        crate::os::files::read_small(&self.fetch(build_id, &resource, &name, None, Some(policy::MOST_SOURCE_BYTES))?)
    }

    fn fetch(
        &self,
        build_id: &str,
        resource: &str,
        name: &str,
        announced_as: Option<&str>,
        most_bytes: Option<u64>,
    ) -> Option<PathBuf> {
        if !build_id.chars().all(|c| c.is_ascii_hexdigit()) {
            return None;
        }
        let folder = self.cache.as_ref()?.join(build_id);
        let cached = folder.join(name);
        match std::fs::metadata(&cached) {
            Ok(file) if file.len() > 0 => return Some(cached),
            // An empty file stands for a miss.
            Ok(file) if file.modified().ok()?.elapsed().is_ok_and(|age| age < self.memory_of_misses()) => return None,
            _ => {}
        }
        let servers = self.servers.lock().ok()?.clone();
        let mut misses = 0;
        for server in servers {
            let host = links::web_address(&format!("{server}/x"))
                .and_then(|url| links::host_of(&url).map(String::from))
                .unwrap_or_default();
            let part = match std::fs::create_dir_all(&folder).and_then(|()| tempfile::NamedTempFile::new_in(&folder)) {
                Ok(part) => part,
                Err(error) => {
                    self.give_up(&server, &format!("cannot write the debuginfod cache {}: {error}", folder.display()));
                    return None;
                }
            };
            if let Some(what) = announced_as {
                console::note(&format!("asking {host} for the debug info of {what}"));
            }
            let url = format!("{server}/buildid/{build_id}/{resource}");
            let shows_progress = announced_as.is_some() && io::stderr().is_terminal();
            match download(&url, part.path(), most_bytes, shows_progress) {
                Ok(Answer::File) => return part.persist(&cached).ok().map(|_| cached),
                Ok(Answer::Status(404)) => misses += 1,
                Ok(Answer::Status(status @ (401 | 403))) => {
                    let cure = "Put its token in a file of headers, and name that in DEBUGINFOD_HEADERS_FILE";
                    self.give_up(&server, &format!("{host} answered {status}, and is not asked again. {cure}"));
                }
                Ok(Answer::Status(_) | Answer::TooLarge) => {}
                Ok(Answer::None) => {
                    let cure = "Unset DEBUGINFOD_URLS, or set DEBUGINFOD_TIMEOUT";
                    self.give_up(&server, &format!("{host} did not answer in time, and is not asked again. {cure}"));
                }
                Err(_) => self.give_up(&server, "DEBUGINFOD_URLS is set, but fetching needs curl. Install it"),
            }
        }
        // A server that failed to answer may have the file.
        if misses == self.servers_named {
            // It is not truncated, in case another process has just fetched it.
            let marker = std::fs::File::options().append(true).create(true).open(&cached);
            let _ = marker.and_then(|marker| marker.set_modified(std::time::SystemTime::now()));
        }
        None
    }

    fn memory_of_misses(&self) -> Duration {
        let setting = self.cache.as_ref().and_then(|cache| std::fs::read_to_string(cache.join("cache_miss_s")).ok());
        Duration::from_secs(setting.and_then(|text| text.trim().parse().ok()).unwrap_or(DEFAULT_MISS_SECONDS))
    }

    fn give_up(&self, server: &str, why: &str) {
        console::warning(&format!("{why}."));
        if let Ok(mut servers) = self.servers.lock() {
            servers.retain(|other| other != server);
        }
    }
}

enum Answer {
    File,
    /// One of HTTP's errors.
    Status(u16),
    TooLarge,
    None,
}

fn download(url: &str, into: &Path, most_bytes: Option<u64>, shows_progress: bool) -> io::Result<Answer> {
    let timeout = number("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_SECONDS).to_string();
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--fail", "--location", "--globoff", "--proto", "=http,https"]);
    curl.arg(if shows_progress { "--progress-bar" } else { "--silent" });
    curl.args(["--connect-timeout", &timeout, "--speed-time", &timeout, "--speed-limit", LEAST_BYTES_PER_SECOND]);
    curl.arg("--output").arg(into);
    if let Some(bytes) = most_bytes {
        curl.args(["--max-filesize", &bytes.to_string()]);
    }
    if let Some(seconds) = number("DEBUGINFOD_MAXTIME") {
        curl.args(["--max-time", &seconds.to_string()]);
    }
    // As in elfutils, a file that cannot be read adds no headers.
    if let Some(headers) = std::env::var_os("DEBUGINFOD_HEADERS_FILE").filter(|path| Path::new(path).is_file()) {
        let mut from_file = std::ffi::OsString::from("@");
        from_file.push(std::path::absolute(headers)?);
        curl.arg("--header").arg(from_file);
    }
    curl.args(["--write-out", "%{http_code}", url]);
    let output = curl.stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
    Ok(match output.status.code() {
        Some(0) => Answer::File,
        Some(CURL_HTTP_ERROR) => Answer::Status(String::from_utf8_lossy(&output.stdout).parse().unwrap_or(0)),
        Some(CURL_TOO_LARGE) => Answer::TooLarge,
        _ => Answer::None,
    })
}
