//! A plain static web server on loopback, which serves a folder under a sub-path.

use std::path::PathBuf;
use std::sync::Arc;
use tiny_http::{Header, Response, Server};

const SUB_PATH: &str = "/team/profiles/";

pub struct Site {
    /// Ends in a slash.
    pub url: String,
    server: Arc<Server>,
}

impl Site {
    pub fn serve(folder: PathBuf) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let (url, listener) = (format!("http://{}{SUB_PATH}", server.server_addr()), server.clone());
        std::thread::spawn(move || {
            for request in listener.incoming_requests() {
                let name =
                    request.url().split('?').next().unwrap().strip_prefix(SUB_PATH).filter(|name| !name.contains(".."));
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
                let response = match name.and_then(|name| std::fs::read(folder.join(name)).ok()) {
                    Some(bytes) => {
                        Response::from_data(bytes).with_header(Header::from_bytes("Content-Type", media_type).unwrap())
                    }
                    None => Response::from_data([]).with_status_code(404),
                };
                let _ = request.respond(response);
            }
        });
        Self { url, server }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

/// A client for loopback, which hands over any status.
pub fn http() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}
