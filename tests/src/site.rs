//! A plain static web server on loopback, which serves a folder under a sub-path.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

const SUB_PATH: &str = "/team/profiles/";

/// A peer can hold its page for over a minute.
pub const PATIENCE_S: u64 = 240;

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Up,
    /// It drops every connection.
    Down,
    BadGateway,
    /// It takes every request, and answers none.
    Hanging,
}

pub struct Site {
    /// Ends in a slash.
    pub url: String,
    health: Arc<Mutex<Health>>,
}

impl Site {
    /// It serves until the process ends.
    pub fn serve(folder: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}{SUB_PATH}", listener.local_addr().unwrap());
        let health = Arc::new(Mutex::new(Health::Up));
        let answers = health.clone();
        std::thread::spawn(move || {
            for (connection, folder) in listener.incoming().flatten().zip(std::iter::repeat(folder)) {
                let answers = answers.clone();
                std::thread::spawn(move || answer(connection, &folder, &answers));
            }
        });
        Self { url, health }
    }

    pub fn set_up(&self, is_up: bool) {
        self.set_health(if is_up { Health::Up } else { Health::Down });
    }

    pub fn set_health(&self, health: Health) {
        *self.health.lock().unwrap() = health;
    }
}

fn answer(mut connection: TcpStream, folder: &Path, health: &Mutex<Health>) -> Option<()> {
    let head: Vec<_> =
        BufReader::new(&connection).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let health = *health.lock().unwrap();
    match health {
        Health::Up => {}
        Health::Down => return None,
        Health::BadGateway => {
            return connection
                .write_all(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                .ok();
        }
        Health::Hanging => return std::io::copy(&mut connection, &mut std::io::sink()).ok().map(drop),
    }
    let name = head.first()?.split([' ', '?']).nth(1)?.strip_prefix(SUB_PATH).filter(|name| !name.contains(".."));
    let name = name.map(|name| if name.is_empty() { "index.html" } else { name });
    let types = [
        (".html", "text/html"),
        (".js", "text/javascript"),
        (".css", "text/css"),
        (".wasm", "application/wasm"),
        (".svg", "image/svg+xml"),
    ];
    let media_type = types
        .iter()
        .find(|(end, _)| name.is_some_and(|name| name.ends_with(end)))
        .map_or("application/octet-stream", |found| found.1);
    let (status, body) = name
        .and_then(|name| std::fs::read(folder.join(name)).ok())
        .map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {media_type}\r\nContent-Length: {}\r\nAccess-Control-Allow-Origin: *\r\nConnection: close\r\n\r\n",
        body.len()
    );
    connection.write_all(&[head.as_bytes(), &body].concat()).ok()
}

/// A client for loopback, which hands over any status.
pub fn http() -> ureq::Agent {
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .timeout_global(Some(std::time::Duration::from_secs(PATIENCE_S)))
        .build()
        .into()
}
