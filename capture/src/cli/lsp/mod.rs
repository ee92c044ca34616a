//! `emberline lsp`: the protocol's side of the language server. It keeps the editor's texts, and follows the profile.

mod document;
mod recording;

use crate::cli::filters::Filters;
use crate::cli::load::Stamp;
use anyhow::{Context, Result};
use document::Document;
use emberline_shared::text::{path_of_url, printable};
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use recording::Recording;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How often an idle server looks for a new recording.
const POLL_PERIOD: Duration = Duration::from_millis(300);
/// Of the protocol's `MessageType` and `TextDocumentSyncKind`.
const WARNING: u8 = 2;
const INFORMATION: u8 = 3;
const WHOLE_TEXT: u8 = 1;

pub struct Settings {
    pub file: PathBuf,
    pub percent_limit: Option<f64>,
    pub filters: Filters,
}

struct Server {
    connection: Connection,
    settings: Settings,
    /// The folders of the editor's workspace, or else the working folder.
    roots: Vec<PathBuf>,
    /// The requests by which the client can be told to ask again.
    refreshes: Vec<&'static str>,
    requests_sent: i32,
    stamp: Option<Stamp>,
    recording: Option<Recording>,
    /// By URI.
    documents: BTreeMap<String, Document>,
}

/// Runs until the editor says to exit, or closes standard input.
pub fn serve(settings: Settings) -> Result<()> {
    let (connection, threads) = Connection::stdio();
    let (id, client) = match connection.initialize_start() {
        Err(error) if error.channel_is_disconnected() => {
            // The thread that writes ends only with the connection.
            drop(connection);
            return threads.join().context(NOT_THE_PROTOCOL);
        }
        started => started.context(NOT_THE_PROTOCOL)?,
    };
    let capabilities = json!({
        "textDocumentSync": {"openClose": true, "change": WHOLE_TEXT, "save": true},
        "inlayHintProvider": true,
        "codeLensProvider": {"resolveProvider": false},
        "hoverProvider": true,
    });
    let about = json!({"name": "emberline", "version": env!("CARGO_PKG_VERSION")});
    connection
        .initialize_finish(id, json!({"capabilities": capabilities, "serverInfo": about}))
        .context(NOT_THE_PROTOCOL)?;
    Server::new(connection, settings, &client).run()?;
    threads.join().context(NOT_THE_PROTOCOL)
}

const NOT_THE_PROTOCOL: &str =
    "the client does not speak the Language Server Protocol. This command is for an editor to start";

fn path_of(uri: &str) -> PathBuf {
    let path = path_of_url(uri);
    // On Windows a URI has a slash before the drive.
    let path = if cfg!(windows) { path.trim_start_matches('/') } else { &path };
    path.into()
}

impl Server {
    fn new(connection: Connection, settings: Settings, client: &Value) -> Self {
        let folders = client["workspaceFolders"].as_array().into_iter().flatten().map(|folder| &folder["uri"]);
        let mut roots = Vec::from_iter(folders.chain([&client["rootUri"]]).filter_map(Value::as_str).map(path_of));
        if roots.is_empty() {
            roots.extend(std::env::current_dir());
        }
        let mut refreshes = Vec::new();
        for (feature, request) in
            [("inlayHint", "workspace/inlayHint/refresh"), ("codeLens", "workspace/codeLens/refresh")]
        {
            if client["capabilities"]["workspace"][feature]["refreshSupport"] == true {
                refreshes.push(request);
            }
        }
        Self {
            connection,
            settings,
            roots,
            refreshes,
            requests_sent: 0,
            stamp: None,
            recording: None,
            documents: BTreeMap::new(),
        }
    }

    fn run(mut self) -> Result<()> {
        self.follow_recording();
        if self.stamp.is_none() {
            let message = format!("Waiting for {} to be recorded.", self.settings.file.display());
            self.notify("window/logMessage", json!({"type": INFORMATION, "message": message}));
        }
        loop {
            let message = self.connection.receiver.recv_timeout(POLL_PERIOD);
            self.follow_recording();
            match message {
                Ok(Message::Request(request)) => {
                    if self.connection.handle_shutdown(&request).unwrap_or(true) {
                        return Ok(());
                    }
                    let response = self.answer(request);
                    self.send(response.into());
                }
                Ok(Message::Notification(notification)) => self.take_note(&notification),
                Err(error) if error.is_disconnected() => return Ok(()),
                Ok(Message::Response(_)) | Err(_) => {}
            }
        }
    }

    /// If the editor is gone, the next read says so.
    fn send(&self, message: Message) {
        let _ = self.connection.sender.send(message);
    }

    fn notify(&self, method: &str, parameters: Value) {
        self.send(Notification::new(method.into(), parameters).into());
    }

    fn warn(&self, message: &str) {
        self.notify(
            "window/showMessage",
            json!({"type": WARNING, "message": format!("Emberline: {}", plain_message(message))}),
        );
    }

    /// A relative path is looked for in the working folder, and then in the workspace.
    fn find_file(&self) -> PathBuf {
        let file = &self.settings.file;
        let mut places = std::iter::once(file.clone()).chain(self.roots.iter().map(|root| root.join(file)));
        places.find(|place| place.exists()).unwrap_or(file.clone())
    }

    /// The figures of a recording that is gone, or was replaced by a bad file, go too.
    fn follow_recording(&mut self) {
        let path = self.find_file();
        let stamp = Stamp::of(&path);
        if stamp == self.stamp {
            return;
        }
        self.stamp = stamp;
        self.recording = None;
        if stamp.is_some() {
            match Recording::open(&path, &self.settings) {
                Ok(recording) => self.recording = Some(recording),
                // A file that another tool is still writing will change again, and is then read again.
                Err(_) if Stamp::of(&path) != stamp => {}
                Err(error) => self.warn(&format!("{error:#}")),
            }
        }
        for uri in Vec::from_iter(self.documents.keys().cloned()) {
            self.place(&uri);
        }
        self.refresh();
    }

    fn refresh(&mut self) {
        for method in self.refreshes.clone() {
            self.requests_sent += 1;
            self.send(Request::new(self.requests_sent.into(), method.into(), Value::Null).into());
        }
    }

    /// Looks a document up in the recording.
    fn place(&mut self, uri: &str) {
        let Some(document) = self.documents.get_mut(uri) else { return };
        let path = path_of(uri);
        let is_elsewhere = |recorded: &str| has_nearer_file(&self.roots, &path, recorded);
        document.place(self.recording.as_mut(), &path, &is_elsewhere);
        self.publish_findings(uri);
    }

    fn publish_findings(&self, uri: &str) {
        let document = self.documents.get(uri).zip(self.recording.as_ref());
        let diagnostics = document.map(|(document, recording)| document.findings(recording)).unwrap_or_default();
        self.notify("textDocument/publishDiagnostics", json!({"uri": uri, "diagnostics": diagnostics}));
    }

    fn take_note(&mut self, Notification { method, params }: &Notification) {
        let Some(uri) = params["textDocument"]["uri"].as_str() else { return };
        match method.as_str() {
            "textDocument/didOpen" => {
                self.documents
                    .insert(uri.into(), Document::new(params["textDocument"]["text"].as_str().unwrap_or_default()));
                self.place(uri);
            }
            "textDocument/didChange" => {
                let text = params["contentChanges"].as_array().and_then(|changes| changes.last()?["text"].as_str());
                if let Some((document, text)) = self.documents.get_mut(uri).zip(text) {
                    document.change(text);
                    self.publish_findings(uri);
                }
            }
            // A text that had no figures may have been put back to the one that was built.
            "textDocument/didSave" if self.documents.get(uri).is_some_and(|document| !document.has_figures()) => {
                self.place(uri);
                self.refresh();
            }
            "textDocument/didClose" => {
                self.documents.remove(uri);
                self.publish_findings(uri);
            }
            _ => {}
        }
    }

    fn answer(&mut self, Request { id, method, params }: Request) -> Response {
        let document = params["textDocument"]["uri"].as_str().and_then(|uri| self.documents.get(uri));
        let open = document.zip(self.recording.as_mut());
        let line_of = |position: &Value| position["line"].as_u64().map_or(0, |line| line.min(u32::MAX.into()) as u32);
        let result = match (method.as_str(), open) {
            ("textDocument/inlayHint", Some((document, recording))) => {
                document.hints(recording, line_of(&params["range"]["start"])..=line_of(&params["range"]["end"])).into()
            }
            ("textDocument/codeLens", Some((document, recording))) => document.lenses(recording).into(),
            ("textDocument/hover", Some((document, recording))) => {
                document.hover(recording, line_of(&params["position"])).into()
            }
            ("textDocument/inlayHint" | "textDocument/codeLens", None) => json!([]),
            ("textDocument/hover", None) => Value::Null,
            _ => return Response::new_err(id, ErrorCode::MethodNotFound as i32, format!("{method} is not supported")),
        };
        Response::new_ok(id, result)
    }
}

/// VS Code makes a link of `[text](target)` in a message, and a link can run a command.
fn plain_message(text: &str) -> String {
    printable(text).replace("](", "] (")
}

/// Whether another file of the workspace has more of a recorded path's folders than the one that is open.
fn has_nearer_file(roots: &[PathBuf], open: &Path, recorded: &str) -> bool {
    use emberline_shared::source::supply::{path_parts, shared_suffix};
    let parts = path_parts(recorded);
    let shared = shared_suffix(recorded, &open.to_string_lossy());
    let folders = open.ancestors().skip(1).take_while(|folder| roots.iter().any(|root| folder.starts_with(root)));
    for folder in folders {
        for first in 0..parts.len().saturating_sub(shared) {
            if folder.join(parts[first..].join("/")).is_file() {
                return true;
            }
        }
    }
    false
}
