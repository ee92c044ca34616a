use emberline_tests::*;
use std::io::{Read, Write};

/// Sends a request as typed, and gives the status and the body.
fn ask(address: &str, method: &str, path: &str, host: &str) -> (u16, Vec<u8>) {
    let mut connection = std::net::TcpStream::connect(address).unwrap();
    write!(connection, "{method} {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
    let mut response = Vec::new();
    connection.read_to_end(&mut response).unwrap();
    let body = response.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4;
    (String::from_utf8_lossy(&response[9..12]).parse().unwrap(), response[body..].to_vec())
}

/// The address, and the profile's path there.
fn parts(url: &str) -> (&str, String) {
    let (address, profile) = url.strip_prefix("http://").unwrap().split_once("/?profile=").unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    (address, format!("/{profile}"))
}

#[test]
fn the_server_offers_the_viewer_and_one_file_to_its_own_host() {
    let sandbox = Sandbox::default();
    sandbox.write("stacks.txt", "main;work 3\n");
    sandbox.write("secret.txt", "secret");
    let mut server = Running::start(&mut sandbox.command("view stacks.txt --no-open"));
    let url = server.line_with("");
    let (address, profile) = parts(&url);
    assert_eq!(ask(address, "GET", &profile, address), (200, b"main;work 3\n".to_vec()));
    assert_eq!(ask(address, "GET", "/", "localhost:8000").0, 200);
    assert!(ask(address, "GET", "/emberline-viewer_bg.wasm", address).1.starts_with(b"\0asm"));
    for path in ["/secret.txt", "/stacks.txt", "/../secret.txt", &profile.replace("stacks", "secret")] {
        assert_eq!(ask(address, "GET", path, address).0, 404, "{path}");
    }
    for host in ["example.test", "127.0.0.1.example.test", "localhost:80@example.test", ""] {
        assert_eq!(ask(address, "GET", &profile, host).0, 403, "{host}");
    }
    assert_eq!(ask(address, "POST", &profile, address).0, 405);
    sandbox
        .run(&format!("view stacks.txt --no-open --port {}", address.rsplit(':').next().unwrap()))
        .fails(1, "--port");
    sandbox.run("view secret.txt --no-open").fails(1, "not a profile");
}

/// Starts a command that serves a profile, and reports on what it serves.
fn served(sandbox: &Sandbox, command: &mut std::process::Command) -> (Report, String) {
    let mut server = Running::start(command.stderr(std::fs::File::create(sandbox.path("stderr")).unwrap()));
    let url = server.line_with("http://");
    let (address, profile) = parts(&url);
    sandbox.write("served.ember", ask(address, "GET", &profile, address).1);
    (sandbox.report("served.ember"), sandbox.read("stderr"))
}

#[test]
fn record_can_open_its_result() {
    let sandbox = Sandbox::default();
    // Without a PATH no browser is found, so none opens on the desk of whoever runs the tests.
    let (report, _) =
        served(&sandbox, sandbox.build("split.c", "-g").command("record --open -- ./app 0.3").env("PATH", ""));
    assert_eq!(report.rows()[0]["function"], "heavy");
}

#[test]
fn the_demo_records_afresh_or_says_the_cure_and_opens_a_stored_one() {
    let sandbox = Sandbox::default();
    sandbox.build("refuse.c", "");
    // As the user who runs the tests, whose rustc it needs.
    let (fresh, said) =
        served(&sandbox, std::process::Command::new(sandbox.path("emberline")).args(["demo", "--no-open"]));
    assert_has(&said, "Hottest line: bookworm.rs");
    assert!(fresh.percent("bookworm::vocabulary", "total") > 20.0);

    let mut refused = std::process::Command::new(sandbox.path("app"));
    refused.arg("1").arg(sandbox.path("emberline")).args(["demo", "--no-open"]);
    let (without_perf, said) = served(&sandbox, &mut refused);
    assert_has(&said, "sudo sysctl kernel.perf_event_paranoid=2");
    assert_eq!(without_perf["samplers"], serde_json::json!(["stop"]));
    assert!(without_perf.percent("bookworm::vocabulary", "total") > 20.0);

    let (stored, said) = served(&sandbox, refused.env("PATH", ""));
    assert_has(&said, "rustc cannot be run");
    assert_eq!(stored.row("bookworm::vocabulary")["file"], "/demo/bookworm.rs");
}

#[test]
fn the_stored_demo_holds_only_its_own_source_and_neutral_paths() {
    let profile =
        emberline_shared::formats::open(&std::fs::read(root().join("www/demo.ember")).unwrap(), &|_| {}).unwrap();
    let [hash] = Vec::from_iter(profile.sources.keys())[..] else { panic!("{} source files", profile.sources.len()) };
    assert_eq!(
        profile.source_bytes(hash).unwrap(),
        std::fs::read(root().join("capture/demo/bookworm.rs")).unwrap(),
        "run tests/make-demo"
    );
    let described = format!("{:?}", (&profile.meta, &profile.files, &profile.modules));
    assert!(["/home", "/root", "/tmp", "/work"].iter().all(|folder| !described.contains(folder)), "{described}");
    assert_eq!(profile.meta.machine.unwrap().host, None);
}
