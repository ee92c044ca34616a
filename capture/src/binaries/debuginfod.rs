//! Fetches debug info and source by build ID from the servers in `DEBUGINFOD_URLS`.
//!
//! The transfers are `curl`'s, which brings the system's certificates and proxy settings with it.

use crate::os::console;
use emberline_shared::profile::sha256_hex;
use emberline_shared::source::{links, policy};
use emberline_shared::text::escape_path;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;

/// As in elfutils: how long a server has to get going.
const DEFAULT_TIMEOUT_SECONDS: u32 = 90;
const CURL_HTTP_ERROR: i32 = 22;
const CURL_TOO_LARGE: i32 = 63;

#[derive(Default)]
pub struct Debuginfod {
    /// One that fails to answer is taken off the list, so that it costs one time-out only.
    servers: Mutex<Vec<String>>,
    /// `None` where no server was named.
    cache: Option<PathBuf>,
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok()?.parse().ok().filter(|&number| number > 0)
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
        let shared = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or(std::env::home_dir().map(|home| home.join(".cache")));
        let cache = std::env::var_os("DEBUGINFOD_CACHE_PATH")
            .map(PathBuf::from)
            .or(shared.map(|cache| cache.join("debuginfod_client")));
        Self { cache: cache.filter(|_| !servers.is_empty()), servers: Mutex::new(servers) }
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
        let folder = self.cache.as_ref().filter(|_| build_id.chars().all(|c| c.is_ascii_hexdigit()))?.join(build_id);
        let cached = folder.join(name);
        if std::fs::metadata(&cached).is_ok_and(|file| file.len() > 0) {
            return Some(cached);
        }
        let timeout = number("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_SECONDS.into()).to_string();
        let servers = self.servers.lock().ok()?.clone();
        for server in servers {
            let host = links::web_address(&format!("{server}/x"))
                .and_then(|url| links::host_of(&url).map(String::from))
                .unwrap_or_default();
            let part = std::fs::create_dir_all(&folder).and_then(|()| tempfile::NamedTempFile::new_in(&folder));
            let part = part
                .inspect_err(|error| {
                    self.give_up(&server, &format!("cannot write the debuginfod cache {}: {error}", folder.display()))
                })
                .ok()?;
            announced_as.inspect(|what| console::note(&format!("asking {host} for the debug info of {what}")));
            let shows_progress = announced_as.is_some() && std::io::stderr().is_terminal();
            let mut curl = Command::new("curl");
            curl.args([
                "--disable",
                "--fail",
                "--location",
                "--globoff",
                "--proto",
                "=http,https",
                if shows_progress { "--progress-bar" } else { "--silent" },
            ]);
            curl.args(["--connect-timeout", &timeout, "--speed-time", &timeout, "--speed-limit", "1000", "--output"])
                .arg(part.path());
            for (option, limit) in [("--max-filesize", most_bytes), ("--max-time", number("DEBUGINFOD_MAXTIME"))] {
                curl.args(limit.into_iter().flat_map(|limit| [option.into(), limit.to_string()]));
            }
            match curl.arg(format!("{server}/buildid/{build_id}/{resource}")).stdin(Stdio::null()).status().map(|status| status.code()) {
                Ok(Some(0)) => return part.persist(&cached).ok().map(|_| cached),
                Ok(Some(CURL_HTTP_ERROR | CURL_TOO_LARGE)) => {}
                Ok(_) => self.give_up(&server, &format!("{host} did not answer in time, and is not asked again. Unset DEBUGINFOD_URLS, or set DEBUGINFOD_TIMEOUT")),
                Err(_) => self.give_up(&server, "DEBUGINFOD_URLS is set, but fetching needs curl. Install it"),
            }
        }
        None
    }

    fn give_up(&self, server: &str, why: &str) {
        console::warning(&format!("{why}."));
        self.servers.lock().iter_mut().for_each(|servers| servers.retain(|other| other != server));
    }
}
