//! Sends labelled pprof to Grafana Pyroscope's `push.v1` service, through `curl`.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use emberline_shared::formats::pprof;
use emberline_shared::profile::{Profile, conversion};
use serde_json::json;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

const ROUTE: &str = "/push.v1.PusherService/Push";

#[derive(Clone)]
pub struct Server(String);

pub struct Refusal {
    pub reason: String,
    /// Whether the same request can never succeed.
    pub is_final: bool,
}

/// The request for a profile's CPU time.
pub fn request(mut profile: Profile) -> Result<Vec<u8>> {
    ensure!(profile.meta.sides.is_none(), "it is a comparison. Push the files that it was made of");
    for stream in &mut profile.streams {
        let cpu = stream.metrics.iter().find(|metric| metric.name == "cpu");
        let cpu = cpu.and_then(|metric| Some(metric.scaled(conversion(&metric.unit, "nanoseconds")?)));
        (stream.metrics, stream.labels) = (cpu.into_iter().collect(), Vec::new());
        stream.metrics.iter_mut().for_each(|metric| metric.unit = "nanoseconds".into());
    }
    profile.streams.retain(|stream| !stream.metrics.is_empty());
    ensure!(!profile.streams.is_empty(), "it has no metric named cpu, which is the one that is pushed");
    let mut raw = Vec::new();
    pprof::write(&profile, &mut raw)?;
    let mut labels = profile.meta.labels;
    labels.remove("service").map(|service| labels.entry("service_name".into()).or_insert(service));
    labels.insert("__name__".into(), "process_cpu".into());
    let labels: Vec<_> = labels.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    Ok(serde_json::to_vec(
        &json!({"series": [{"labels": labels, "samples": [{"rawProfile": BASE64_STANDARD.encode(raw)}]}]}),
    )?)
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
        let variable =
            |name: &str| std::env::var(format!("EMBERLINE_PUSH_{name}")).ok().filter(|value| !value.is_empty());
        let basic = variable("USER").map(|user| {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", variable("PASSWORD").unwrap_or_default())))
        });
        let headers = [
            ("Content-Type", Some("application/json".into())),
            ("Authorization", variable("TOKEN").map(|token| format!("Bearer {token}")).or(basic)),
            ("X-Scope-OrgID", variable("TENANT")),
        ];
        let headers: String = headers
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name}: {}\n", value?.replace(['\r', '\n'], ""))))
            .collect();
        let run = || {
            let mut curl = Command::new("curl");
            // The headers go through a pipe, so that no secret is in a command line. Redirects are not followed.
            curl.args([
                "--disable",
                "--silent",
                "--show-error",
                "--globoff",
                "--header",
                "@-",
                "--header",
                "Expect:",
                "--max-filesize",
                "100000",
            ]);
            curl.args([
                "--write-out",
                "\n%{http_code}",
                "--max-time",
                &variable("TIMEOUT").unwrap_or("15".into()),
                "--url",
                &self.0,
                "--data-binary",
            ]);
            let mut file = std::ffi::OsString::from("@");
            file.push(std::path::absolute(request)?);
            let mut child =
                curl.arg(file).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
            child.stdin.take().map(|mut input| input.write_all(headers.as_bytes()));
            child.wait_with_output()
        };
        let passing = |reason| Refusal { reason, is_final: false };
        let output = run().map_err(|error| passing(format!("curl cannot be run ({error}). Install it")))?;
        let [answer, complaint] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let (body, status) = answer.rsplit_once('\n').unwrap_or_default();
        match status.parse().unwrap_or(0) {
            200..300 => Ok(()),
            0 => Err(passing(format!("the server did not answer ({})", complaint.trim()))),
            status @ (401 | 403) => Err(passing(format!(
                "the server answered {status}. Set EMBERLINE_PUSH_TOKEN, or EMBERLINE_PUSH_USER and EMBERLINE_PUSH_PASSWORD"
            ))),
            status => Err(Refusal {
                reason: format!("the server answered {status} {}", emberline_shared::text::clip(body.trim(), 200)),
                is_final: [400, 413, 422].contains(&status),
            }),
        }
    }
}
