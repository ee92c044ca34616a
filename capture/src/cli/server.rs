//! Serves the viewer and one profile, or one folder of them, on loopback, and nothing else.

use crate::cli::terminal;
use crate::cli::viewer;
use crate::cli::watching::folder::History;
use anyhow::{Context, Result, anyhow};
use emberline_shared::text::hex;
use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Mutex;
use std::time::Duration;

/// Room for the cookies that other local servers have set.
const MOST_REQUEST_BYTES: usize = 64 * 1024;
const PATIENCE: Duration = Duration::from_secs(30);
const HEADERS: &str = "Connection: close\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nX-Frame-Options: DENY\r\n\
    Cross-Origin-Resource-Policy: same-origin\r\nReferrer-Policy: no-referrer\r\n";

pub enum Content {
    Profile { name: String, bytes: Vec<u8> },
    History(Mutex<History>),
}

const HISTORY_NAME: &str = "history";

impl Content {
    fn get(&self, wanted: &str) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Profile { name, bytes } => (name == wanted).then(|| bytes.into()),
            Self::History(history) => {
                let (mut history, name) = (
                    history.lock().ok()?,
                    emberline_shared::text::path_of_url(&format!("file:///{wanted}"))
                        .trim_start_matches('/')
                        .to_string(),
                );
                let bytes = match name == HISTORY_NAME {
                    true => postcard::to_allocvec(&history.entries()).ok(),
                    false => history.has(&name).then(|| std::fs::read(history.folder.join(&name)).ok())?,
                };
                bytes.map(Cow::from)
            }
        }
    }
}

/// Runs until the process is ended. Port 0 takes any free one.
pub fn serve(content: &Content, port: u16, open_browser: bool) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let port = listener.local_addr()?.port();
    // Other users of this machine can reach the port, but cannot guess this.
    let mut secret = [0; 12];
    getrandom::fill(&mut secret).map_err(|error| anyhow!("no randomness: {error}"))?;
    let folder = hex(&secret) + "/";
    let (key, name) = match content {
        Content::Profile { name, .. } => ("profile", &**name),
        Content::History(_) => ("history", HISTORY_NAME),
    };

    let url = format!("http://127.0.0.1:{port}/?{key}={folder}{name}");
    writeln!(std::io::stdout(), "{url}")?;
    terminal::note("serving the viewer on this machine only. Ctrl-C ends it.");
    if open_browser {
        std::thread::spawn(move || {
            if open::that(&url).is_err() {
                terminal::note("no browser could be started; open the address above in one.");
            }
        });
    }
    std::thread::scope(|threads| {
        for connection in listener.incoming().flatten() {
            // A thread each, since a browser opens connections that it may never use.
            let _ = std::thread::Builder::new().spawn_scoped(threads, || answer(connection, &folder, content));
        }
    });
    Ok(())
}

fn answer(mut connection: TcpStream, folder: &str, content: &Content) -> io::Result<()> {
    connection.set_read_timeout(Some(PATIENCE))?;
    let (mut bytes, mut length) = (vec![0; MOST_REQUEST_BYTES], 0);
    loop {
        length += Some(connection.read(&mut bytes[length..])?)
            .filter(|&read| read > 0)
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&bytes[..length]).map_err(io::Error::other)?.is_complete() {
            let (status, media_type, body) = respond(&request, folder, content);
            let head = format!(
                "HTTP/1.1 {status}\r\nContent-Type: {media_type}\r\nContent-Length: {}\r\n{HEADERS}\r\n",
                body.len()
            );
            connection.write_all(head.as_bytes())?;
            return connection.write_all(if request.method == Some("HEAD") { &[] } else { &body });
        }
    }
}

/// A page on another site can point its own name at 127.0.0.1, but then it sends that name as Host.
/// Any port is accepted, for SSH forwarding.
fn is_own_host(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|own| name.eq_ignore_ascii_case(own))
}

/// The status, media type and body.
fn respond<'a>(
    request: &httparse::Request,
    folder: &str,
    content: &'a Content,
) -> (&'static str, &'static str, Cow<'a, [u8]>) {
    let hosts: Vec<_> = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("Host")).collect();
    let name = match request.path.and_then(|path| path.split('?').next()).unwrap_or_default().trim_start_matches('/') {
        "" => viewer::PAGE_NAME,
        name => name,
    };
    match viewer::file(name) {
        _ if !matches!(hosts[..], [host] if is_own_host(&String::from_utf8_lossy(host.value))) => {
            ("403 Forbidden", "text/plain", b"This server answers only to 127.0.0.1 and localhost.\n".into())
        }
        _ if !matches!(request.method, Some("GET" | "HEAD")) => {
            ("405 Method Not Allowed", "text/plain", b"Only GET and HEAD are allowed.\n".into())
        }
        _ if let Some(body) = name.strip_prefix(folder).and_then(|name| content.get(name)) => {
            ("200 OK", "application/octet-stream", body)
        }
        // A copy for use offline would leave the profile in the browser after this command has ended.
        Some(_) if name == "offline.js" => ("200 OK", media_type(name), Cow::default()),
        Some(body) => ("200 OK", media_type(name), body.into()),
        None => ("404 Not Found", "text/plain", b"Not found.\n".into()),
    }
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("wasm") => "application/wasm",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    }
}
