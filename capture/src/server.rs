//! Serves the viewer and one profile on loopback, and nothing else.

use crate::{terminal, viewer};
use anyhow::{Context, Result, anyhow};
use emberline_shared::text::hex;
use std::io::{Cursor, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use tiny_http::{Header, Method, Request, Response, Server};

/// Runs until the process is ended. Port 0 takes any free one.
pub fn serve(name: &str, profile: Vec<u8>, port: u16, open_browser: bool) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let port = listener.local_addr()?.port();
    // Other users of this machine can reach the port, but cannot guess this.
    let mut secret = [0; 12];
    getrandom::fill(&mut secret).map_err(|error| anyhow!("no randomness: {error}"))?;
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    let profile_path = format!("{}/{name}", hex(&secret));
    let server = Server::from_listener(listener, None).map_err(|error| anyhow!("cannot start the server: {error}"))?;

    let url = format!("http://127.0.0.1:{port}/?profile={profile_path}");
    writeln!(std::io::stdout(), "{url}")?;
    terminal::note("serving the viewer on this machine only. Ctrl-C ends it.");
    if open_browser {
        std::thread::spawn(move || {
            if open::that(&url).is_err() {
                terminal::note("no browser could be started; open the address above in one.");
            }
        });
    }
    let served = Arc::new((profile_path, profile));
    for request in server.incoming_requests() {
        let served = served.clone();
        // One slow reader must not hold up the rest. One that went away needs no answer.
        std::thread::spawn(move || {
            let response = respond(&request, &served.0, &served.1);
            drop(request.respond(response));
        });
    }
    Ok(())
}

/// A page on another site can point its own name at 127.0.0.1, but then it sends that name as Host.
/// Any port is accepted, for SSH forwarding.
fn is_own_host(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|own| name.eq_ignore_ascii_case(own))
}

fn respond<'a>(request: &Request, profile_path: &str, profile: &'a [u8]) -> Response<Cursor<&'a [u8]>> {
    let hosts: Vec<_> = request.headers().iter().filter(|header| header.field.equiv("Host")).collect();
    let name = match request.url().split('?').next().unwrap_or_default().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    let content = if name == profile_path { Some(profile) } else { viewer::file(name) };
    let (status, media_type, body): (u16, _, &[u8]) = match content {
        _ if !matches!(hosts[..], [host] if is_own_host(host.value.as_str())) => {
            (403, "text/plain", b"This server answers only to 127.0.0.1 and localhost.\n")
        }
        _ if !matches!(request.method(), Method::Get | Method::Head) => {
            (405, "text/plain", b"Only GET and HEAD are allowed.\n")
        }
        Some(body) if name == profile_path => (200, "application/octet-stream", body),
        Some(body) => (200, media_type(name), body),
        None => (404, "text/plain", b"Not found.\n"),
    };
    let headers = [
        ("Content-Type", media_type),
        ("Cache-Control", "no-store"),
        ("X-Content-Type-Options", "nosniff"),
        ("X-Frame-Options", "DENY"),
        ("Cross-Origin-Resource-Policy", "same-origin"),
        ("Referrer-Policy", "no-referrer"),
    ];
    let headers = headers.into_iter().filter_map(|(name, value)| Header::from_bytes(name, value).ok()).collect();
    Response::new(status.into(), headers, Cursor::new(body), Some(body.len()), None).with_chunked_threshold(usize::MAX)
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
