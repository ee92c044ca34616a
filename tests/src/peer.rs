//! The client's end of `emberline lsp` or `emberline mcp`, which both speak JSON-RPC.

use crate::{Running, Sandbox};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{ChildStdout, Stdio};

pub struct Peer {
    server: Running,
    output: BufReader<ChildStdout>,
    /// A language server's messages have a header, and the other's are lines.
    has_headers: bool,
    last_id: u64,
    /// What the server has sent without being asked.
    pub unasked: Vec<Value>,
}

impl Peer {
    fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        let mut server = Running::start(sandbox.command(arguments).stdin(Stdio::piped()));
        let output = BufReader::new(server.0.stdout.take().unwrap());
        Self { server, output, has_headers: arguments.starts_with("lsp"), last_id: 0, unasked: Vec::new() }
    }

    pub fn language_server(sandbox: &Sandbox, arguments: &str, root: &str) -> Self {
        let mut peer = Self::start(sandbox, &format!("lsp {arguments}"));
        let capabilities = json!({"workspace": {"inlayHint": {"refreshSupport": true}}});
        peer.ask(
            "initialize",
            json!({"rootUri": format!("file://{}", sandbox.path(root).display()), "capabilities": capabilities}),
        );
        peer.tell("initialized", json!({}));
        peer
    }

    pub fn assistant(sandbox: &Sandbox, files: &str) -> Self {
        let mut peer = Self::start(sandbox, &format!("mcp {files}"));
        let client = json!({"name": "test", "version": "1"});
        peer.ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
        peer.tell("notifications/initialized", json!({}));
        peer
    }

    fn send(&mut self, message: Value) {
        let text = message.to_string();
        let framed =
            if self.has_headers { format!("Content-Length: {}\r\n\r\n{text}", text.len()) } else { text + "\n" };
        self.server.0.stdin.as_mut().unwrap().write_all(framed.as_bytes()).unwrap();
    }

    pub fn receive(&mut self) -> Value {
        let mut line = String::new();
        assert!(self.output.read_line(&mut line).unwrap() > 0, "the server has ended");
        if !self.has_headers {
            return serde_json::from_str(&line).unwrap();
        }
        let mut body = vec![0; line.trim().strip_prefix("Content-Length: ").unwrap().parse().unwrap()];
        self.output.read_line(&mut line).unwrap();
        self.output.read_exact(&mut body).unwrap();
        serde_json::from_slice(&body).unwrap()
    }

    pub fn tell(&mut self, method: &str, parameters: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": parameters}));
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": parameters}));
        loop {
            let mut message = self.receive();
            if message["method"].is_null() {
                assert_eq!((&message["id"], &message["error"]), (&self.last_id.into(), &Value::Null));
                return message["result"].take();
            }
            self.unasked.push(message);
        }
    }

    /// The answer of an MCP tool, which is the same as text and as a structure.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        let text = result["content"][0]["text"].as_str().unwrap();
        assert!(text.len() <= 12_000, "{} bytes", text.len());
        assert_eq!(serde_json::from_str::<Value>(text).unwrap(), result["structuredContent"]);
        assert_eq!(result["isError"] == true, !result["structuredContent"]["data"]["error"].is_null());
        result["structuredContent"].take()
    }

    pub fn open(&mut self, uri: &str, text: &str) {
        self.tell(
            "textDocument/didOpen",
            json!({"textDocument": {"uri": uri, "languageId": "c", "version": 1, "text": text}}),
        );
    }

    pub fn change(&mut self, uri: &str, text: &str) {
        self.tell(
            "textDocument/didChange",
            json!({"textDocument": {"uri": uri, "version": 2}, "contentChanges": [{"text": text}]}),
        );
    }

    /// Each is a line, counted from one, and its label.
    pub fn hints(&mut self, uri: &str) -> Vec<(usize, String)> {
        let range = json!({"start": {"line": 0, "character": 0}, "end": {"line": 1_000_000, "character": 0}});
        let hints = self.ask("textDocument/inlayHint", json!({"textDocument": {"uri": uri}, "range": range}));
        let hint = |hint: &Value| {
            (hint["position"]["line"].as_u64().unwrap() as usize + 1, hint["label"].as_str().unwrap().into())
        };
        hints.as_array().unwrap().iter().map(hint).collect()
    }

    /// Empty where there is none.
    pub fn hover(&mut self, uri: &str, line: usize) -> String {
        let position = json!({"line": line - 1, "character": 0});
        let hover = self.ask("textDocument/hover", json!({"textDocument": {"uri": uri}, "position": position}));
        hover["contents"]["value"].as_str().unwrap_or_default().into()
    }
}
