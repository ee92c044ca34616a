//! Serves the viewer and one profile, or one folder of them, on loopback, and nothing else.

use crate::cli::terminal;
use crate::cli::viewer;
use crate::cli::watching::folder::History;
use anyhow::{Context, Result, anyhow};
use emberline_shared::text::{hex, path_of_url};
use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Mutex;
use std::time::Duration;

/// Room for the cookies that other local servers have set.
const MOST_REQUEST_BYTES: usize = 64 * 1024;
const PATIENCE: Duration = Duration::from_secs(30);
const HEADERS: &str = "Connection: close\r\n\
    Cache-Control: no-store\r\n\
    X-Content-Type-Options: nosniff\r\n\
    X-Frame-Options: DENY\r\n\
    Cross-Origin-Resource-Policy: same-origin\r\n\
    Referrer-Policy: no-referrer\r\n";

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
                let mut history = history.lock().ok()?;
                let decoded = path_of_url(&format!("file:///{wanted}")).to_string();
                let name = decoded.trim_start_matches('/');
                if name == HISTORY_NAME {
                    postcard::to_allocvec(&history.entries()).ok().map(Cow::from)
                } else if history.has(name) {
                    std::fs::read(history.folder.join(name)).ok().map(Cow::from)
                } else {
                    None
                }
            }
        }
    }
}

/// Runs until the process is ended. Port 0 takes any free one. `fragment` is the view that the address opens on.
pub fn serve(content: &Content, fragment: &str, port: u16, open_browser: bool) -> Result<()> {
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

    let mark = if fragment.is_empty() { "" } else { "#" };
    let url = format!("http://127.0.0.1:{port}/?{key}={folder}{name}{mark}{fragment}");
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
    let mut bytes = vec![0; MOST_REQUEST_BYTES];
    let mut length = 0;
    loop {
        let read = connection.read(&mut bytes[length..])?;
        if read == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        length += read;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&bytes[..length]).map_err(io::Error::other)?.is_complete() {
            let Response { status, media_type, body } = respond(&request, folder, content);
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

struct Response<'a> {
    status: &'static str,
    media_type: &'static str,
    body: Cow<'a, [u8]>,
}

impl<'a> Response<'a> {
    fn ok(media_type: &'static str, body: Cow<'a, [u8]>) -> Self {
        Self { status: "200 OK", media_type, body }
    }

    fn refusal(status: &'static str, reason: &'static str) -> Self {
        Self { status, media_type: "text/plain", body: reason.as_bytes().into() }
    }
}

fn respond<'a>(request: &httparse::Request, folder: &str, content: &'a Content) -> Response<'a> {
    let hosts: Vec<_> = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("Host")).collect();
    if !matches!(hosts[..], [host] if is_own_host(&String::from_utf8_lossy(host.value))) {
        return Response::refusal("403 Forbidden", "This server answers only to 127.0.0.1 and localhost.\n");
    }
    if !matches!(request.method, Some("GET" | "HEAD")) {
        return Response::refusal("405 Method Not Allowed", "Only GET and HEAD are allowed.\n");
    }
    let name = match request.path.and_then(|path| path.split('?').next()).unwrap_or_default().trim_start_matches('/') {
        "" => viewer::PAGE_NAME,
        name => name,
    };
    if let Some(body) = name.strip_prefix(folder).and_then(|name| content.get(name)) {
        return Response::ok("application/octet-stream", body);
    }
    match viewer::file(name) {
        // A copy for use offline would leave the profile in the browser after this command has ended.
        Some(_) if name == "offline.js" => Response::ok(media_type(name), Cow::default()),
        Some(body) => Response::ok(media_type(name), body.into()),
        None => Response::refusal("404 Not Found", "Not found.\n"),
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
