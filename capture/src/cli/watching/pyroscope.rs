//! Sends labelled pprof to Grafana Pyroscope's `push.v1` service, through `curl`.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use emberline_shared::formats::pprof::{self, PartLimits};
use emberline_shared::profile::{Profile, conversion};
use emberline_shared::text::clip;
use serde_json::{Value, json};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

const ROUTE: &str = "/push.v1.PusherService/Push";
const DEFAULT_TIMEOUT_SECONDS: &str = "15";
const MOST_ANSWER_BYTES: &str = "100000";
const MOST_QUOTED_CHARS: usize = 200;
/// Pyroscope by default refuses a profile of over 16,000 rows, and takes no more than 2 MB at once, unpacked.
const LIMITS: PartLimits = PartLimits { rows: 15_000, bytes: 900_000 };
/// A server that stays too busy for a request of under this size does so whatever the size.
const LEAST_HALVED_BYTES: usize = 4000;
const PROFILE_IN_REQUEST: &str = "/series/0/samples/0/rawProfile";

#[derive(Clone)]
pub struct Server(String);

pub struct Refusal {
    pub reason: String,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// No request would get through now.
    Unavailable,
    /// The server failed, by its own fault or by the request's.
    Failed,
    /// It has had too much for now, or this is more than it takes at once. It does not say which.
    Busy,
    TooLarge,
    /// The same request can never succeed.
    Invalid,
}

impl Refusal {
    fn unavailable(reason: String) -> Self {
        Self { reason, cause: Cause::Unavailable }
    }

    fn of_answer(status: u16, body: &str) -> Self {
        let cause = match status {
            413 => Cause::TooLarge,
            400 if body.contains("exceeds the size limit") || body.contains("exceeds the samples count limit") => {
                Cause::TooLarge
            }
            400 | 422 => Cause::Invalid,
            429 => Cause::Busy,
            500.. => Cause::Failed,
            _ => Cause::Unavailable,
        };
        Self { reason: format!("the server answered {status} {}", clip(body.trim(), MOST_QUOTED_CHARS)), cause }
    }

    /// Requests that add up to the refused one, if they would stand a better chance. `failures` counts this one.
    pub fn smaller_requests(&self, request: &[u8], failures: u32) -> Option<Vec<Vec<u8>>> {
        let stays_busy = self.cause == Cause::Busy && failures >= 2 && request.len() >= LEAST_HALVED_BYTES;
        if self.cause == Cause::TooLarge || stays_busy { halves(request) } else { None }
    }
}

/// The requests for a profile's CPU time: one, or as many as Pyroscope's limits call for.
pub fn requests(mut profile: Profile) -> Result<Vec<Vec<u8>>> {
    ensure!(profile.meta.sides.is_none(), "it is a comparison. Push the files that it was made of");
    for stream in &mut profile.streams {
        let cpu = stream.metrics.iter().find(|metric| metric.name == "cpu");
        let cpu = cpu.and_then(|metric| Some(metric.scaled(conversion(&metric.unit, "nanoseconds")?)));
        stream.metrics = cpu.into_iter().collect();
        for metric in &mut stream.metrics {
            metric.unit = "nanoseconds".into();
        }
        stream.labels = Vec::new();
    }
    profile.streams.retain(|stream| !stream.metrics.is_empty());
    ensure!(!profile.streams.is_empty(), "it has no metric named cpu, which is the one that is pushed");
    let mut labels = profile.meta.plain_labels();
    if let Some(service) = labels.remove("service") {
        labels.entry("service_name".into()).or_insert(service);
    }
    labels.insert("__name__".into(), "process_cpu".into());
    let labels = labels.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    Ok(requests_of(&labels, pprof::write_parts(&profile, LIMITS)?))
}

fn requests_of(labels: &Value, parts: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let request = |part| {
        let series = json!({"labels": labels, "samples": [{"rawProfile": BASE64_STANDARD.encode(part)}]});
        json!({"series": [series]}).to_string().into_bytes()
    };
    parts.into_iter().map(request).collect()
}

/// `None` for a request of one row.
fn halves(request: &[u8]) -> Option<Vec<Vec<u8>>> {
    let request: Value = serde_json::from_slice(request).ok()?;
    let packed = BASE64_STANDARD.decode(request.pointer(PROFILE_IN_REQUEST)?.as_str()?).ok()?;
    Some(requests_of(request.pointer("/series/0/labels")?, pprof::halve(&packed)?.into()))
}

impl Server {
    pub fn parse(url: &str) -> Result<Self, &'static str> {
        match url.strip_prefix("http://").or(url.strip_prefix("https://")).and_then(|rest| rest.split('/').next()) {
            Some(host) if host.contains('@') => {
                Err("others can read a command line. Set EMBERLINE_PUSH_USER and EMBERLINE_PUSH_PASSWORD instead")
            }
            Some(host) if !host.is_empty() => {
                Ok(Self(format!("{}{ROUTE}", url.trim_end_matches('/').trim_end_matches(ROUTE))))
            }
            _ => Err("give the server's address, such as http://localhost:4040"),
        }
    }

    pub fn send(&self, request: &Path) -> Result<(), Refusal> {
        let output = self
            .post(request)
            .map_err(|error| Refusal::unavailable(format!("curl cannot be run ({error}). Install it")))?;
        let answer = String::from_utf8_lossy(&output.stdout);
        let (body, status) = answer.rsplit_once('\n').unwrap_or_default();
        match status.parse().unwrap_or(0) {
            200..300 => Ok(()),
            0 => {
                let complaint = String::from_utf8_lossy(&output.stderr);
                Err(Refusal::unavailable(format!("the server did not answer ({})", complaint.trim())))
            }
            status @ (401 | 403) => Err(Refusal::unavailable(format!(
                "the server answered {status}. \
                 Set EMBERLINE_PUSH_TOKEN, or EMBERLINE_PUSH_USER and EMBERLINE_PUSH_PASSWORD"
            ))),
            status => Err(Refusal::of_answer(status, body)),
        }
    }

    /// Runs `curl`, which prints the answer's body and then a line with its status. Redirects are not followed.
    fn post(&self, request: &Path) -> io::Result<Output> {
        let timeout = setting("TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_SECONDS.into());
        let mut from_file = OsString::from("@");
        from_file.push(std::path::absolute(request)?);

        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--show-error", "--globoff"]);
        // The headers go through a pipe, so that no secret is in a command line.
        curl.args(["--header", "@-", "--header", "Expect:"]);
        curl.args(["--max-filesize", MOST_ANSWER_BYTES, "--write-out", "\n%{http_code}", "--max-time", &timeout]);
        curl.args(["--url", &self.0, "--data-binary"]).arg(from_file);
        let mut child = curl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        if let Some(mut input) = child.stdin.take() {
            // If curl has already ended, its own output says why.
            let _ = input.write_all(headers().as_bytes());
        }
        child.wait_with_output()
    }
}

/// The variable `EMBERLINE_PUSH_<name>`, unless it is empty.
fn setting(name: &str) -> Option<String> {
    std::env::var(format!("EMBERLINE_PUSH_{name}")).ok().filter(|value| !value.is_empty())
}

fn authorization() -> Option<String> {
    if let Some(token) = setting("TOKEN") {
        return Some(format!("Bearer {token}"));
    }
    let user = setting("USER")?;
    let password = setting("PASSWORD").unwrap_or_default();
    Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
}

/// The request's headers, one on each line.
fn headers() -> String {
    let line = |name: &str, value: &str| format!("{name}: {}\n", value.replace(['\r', '\n'], ""));
    let mut headers = line("Content-Type", "application/json");
    if let Some(authorization) = authorization() {
        headers += &line("Authorization", &authorization);
    }
    if let Some(tenant) = setting("TENANT") {
        headers += &line("X-Scope-OrgID", &tenant);
    }
    headers
}
