//! Chromium, Firefox or WebKitGTK, with no screen, driven over WebDriver with real pointer and key events.

use crate::{Running, eventually, http};
use base64::Engine;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

/// WebDriver's codes for keys that have no character.
pub mod keys {
    pub const BACKSPACE: char = '\u{e003}';
    pub const ENTER: char = '\u{e007}';
    pub const SHIFT: char = '\u{e008}';
    pub const CONTROL: char = '\u{e009}';
    pub const ALT: char = '\u{e00a}';
    pub const ESCAPE: char = '\u{e00c}';
    pub const PAGE_DOWN: char = '\u{e00f}';
    pub const END: char = '\u{e010}';
    pub const LEFT: char = '\u{e012}';
    pub const UP: char = '\u{e013}';
    pub const RIGHT: char = '\u{e014}';
    pub const DOWN: char = '\u{e015}';
}

/// The height of a row of the flame graph, in CSS pixels.
const ROW_PX: f64 = 20.0;

pub struct Browser {
    session: String,
    agent: ureq::Agent,
    _driver: Running,
    /// For a browser that has no headless mode.
    _screen: Option<Running>,
}

impl Default for Browser {
    fn default() -> Self {
        // It asks for a free port on IPv6 and then wants the same on IPv4, where that is now and then taken.
        let (driver, line) = eventually("chromedriver has a port", || {
            let mut driver = Running::start(Command::new("chromedriver").arg("--port=0"));
            let line = driver.try_line_with("successfully on port")?;
            Some((driver, line))
        });
        let mut arguments = Vec::from_iter(
            "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
             --disable-sync --disable-dev-shm-usage --window-size=1400,1000"
                .split(' '),
        );
        arguments.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        arguments.extend(crate::sandbox::is_root().then_some("--no-sandbox"));
        let wanted = json!({"timeouts": {"script": crate::site::PATIENCE_S * 1000}, "goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"}});
        let browser = Self::start(driver, &line, wanted);
        browser.resize(1400, 860, 1.0);
        browser
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.agent.delete(&self.session).call();
    }
}

impl Browser {
    /// It has no `devtools`, `requests` or `errors`, and saves files into the folder.
    pub fn firefox(downloads: &Path) -> Self {
        let mut driver = Running::start(Command::new("geckodriver").args(["--port=0", "--websocket-port=0"]));
        let line = driver.line_with("Listening on");
        // Firefox goes on writing there, and would block.
        let mut log = driver.0.stdout.take().unwrap();
        std::thread::spawn(move || std::io::copy(&mut log, &mut std::io::sink()));
        let preferences =
            json!({"network.dns.disabled": true, "browser.download.folderList": 2, "browser.download.dir": downloads});
        let options = json!({"args": ["-headless", "--width=1400", "--height=960"], "prefs": preferences});
        Self::start(driver, &line, json!({"moz:firefoxOptions": options}))
    }

    /// It has no `devtools`, `requests` or `errors`, and saves no files.
    pub fn webkit() -> Self {
        let mut screen =
            Running::start(Command::new("Xvfb").args("-displayfd 1 -nolisten tcp -screen 0 1400x960x24".split(' ')));
        let display = format!(":{}", screen.line_with(""));
        // The driver cannot choose a port by itself.
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Command::new("WebKitWebDriver");
        command.args(["--host=127.0.0.1", &format!("--port={}", address.port())]).env("DISPLAY", display);
        let driver = Running::start(&mut command);
        eventually("WebKitWebDriver listens", || std::net::TcpStream::connect(address).ok());
        let mut browser = Self::start(driver, &address.to_string(), json!({}));
        browser._screen = Some(screen);
        browser.post("/window/rect", json!({"width": 1400, "height": 960}));
        browser
    }

    /// `line` ends in the driver's port.
    fn start(driver: Running, line: &str, wanted: Value) -> Self {
        let base =
            format!("http://127.0.0.1:{}/session", line.trim_end_matches('.').rsplit([' ', ':']).next().unwrap());
        let mut browser = Self { session: base.clone(), agent: http(), _driver: driver, _screen: None };
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("{base}/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        match self.try_post(path, body) {
            Ok(value) => value,
            Err(message) => panic!("{path}: {message}"),
        }
    }

    fn try_post(&self, path: &str, body: Value) -> Result<Value, String> {
        let mut response = self
            .agent
            .post(format!("{}{path}", self.session))
            .send_json(&body)
            .unwrap_or_else(|error| panic!("{path} {body:.200}: {error}"));
        let mut reply: Value = response.body_mut().with_config().limit(1 << 30).read_json().unwrap();
        if response.status().is_success() {
            Ok(reply["value"].take())
        } else {
            Err(reply["value"]["message"].to_string())
        }
    }

    pub fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    /// The value of an expression, awaited if it is a promise.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        match self.try_eval(expression) {
            Ok(value) => value,
            Err(message) => panic!("{expression:.200}: {message}"),
        }
    }

    /// The same, where the tab may crash or take too long.
    pub fn try_eval(&self, expression: &str) -> Result<Value, String> {
        self.try_post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    pub fn resize(&self, width: u32, height: u32, ratio: f64) {
        self.devtools(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": height, "deviceScaleFactor": ratio, "mobile": false}),
        );
    }

    pub fn set_dark(&self, dark: bool) {
        let feature = json!({"name": "prefers-color-scheme", "value": if dark { "dark" } else { "light" }});
        self.devtools("Emulation.setEmulatedMedia", json!({"features": [feature]}));
    }

    /// Loads a page afresh, even if only the fragment differs.
    pub fn visit(&self, url: &str) {
        for url in ["about:blank", url] {
            self.post("/url", json!({"url": url}));
        }
    }

    /// Loads a URL that names a profile, and waits for its first graph.
    pub fn open(&self, url: &str) {
        self.visit(url);
        self.wait_painted(1);
    }

    pub fn wait_painted(&self, files: usize) {
        self.wait(&format!("performance.getEntriesByName('emberline:painted').length >= {files}"));
    }

    pub fn choose_file(&self, selector: &str, path: &Path) {
        self.wait(&format!("!!document.querySelector({selector:?})"));
        let input = self.post("/element", json!({"using": "css selector", "value": selector}));
        let id = input.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/value"), json!({"text": path}));
    }

    /// Drags a file or folder in from outside the browser.
    pub fn drop_file(&self, path: &Path) {
        self.drop_files(&[path]);
    }

    pub fn drop_files(&self, paths: &[&Path]) {
        self.wait("!!document.querySelector('input[type=file]')");
        for step in ["dragEnter", "dragOver", "drop"] {
            let data = json!({"items": [], "files": paths, "dragOperationsMask": 1});
            self.devtools("Input.dispatchDragEvent", json!({"type": step, "x": 300, "y": 300, "data": data}));
        }
    }

    #[track_caller]
    pub fn wait(&self, condition: &str) {
        eventually(condition, || (self.eval(condition) == true).then_some(()));
    }

    /// The text of each element that matches, with white space folded.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = self.eval(&format!(
            "[...document.querySelectorAll({selector:?})].map(e => e.innerText.replace(/\\s+/g, ' ').trim())"
        ));
        // Firefox answers null if the page is left meanwhile.
        serde_json::from_value::<Option<_>>(texts).unwrap().unwrap_or_default()
    }

    /// Waits until the matching elements, joined by ` | `, hold a phrase.
    #[track_caller]
    pub fn expect(&self, selector: &str, phrase: &str) {
        let started = std::time::Instant::now();
        while !self.texts(selector).join(" | ").contains(phrase) && started.elapsed().as_secs() < 12 {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        crate::assert_has(&self.texts(selector).join(" | "), phrase);
    }

    #[track_caller]
    pub fn expect_none(&self, selector: &str) {
        self.wait(&format!("!document.querySelector({selector:?})"));
    }

    /// Left, top, width and height of the first match whose text holds a phrase.
    #[track_caller]
    pub fn bounds(&self, selector: &str, phrase: &str) -> [f64; 4] {
        let script = format!(
            "[...document.querySelectorAll({selector:?})].filter(e => e.textContent.includes({phrase:?})).slice(0, 1)\
             .map(e => (e.scrollIntoView({{block: 'nearest', inline: 'nearest'}}), e.getBoundingClientRect())).flatMap(r => [r.x, r.y, r.width, r.height])"
        );
        eventually(&format!("{selector} with {phrase:?}"), || {
            serde_json::from_value(self.eval(&script)).ok().filter(|bounds: &[f64; 4]| bounds[2] > 0.0)
        })
    }

    /// A point of a chart, by its share of the width and its row from the top.
    #[track_caller]
    pub fn frame(&self, chart: &str, share: f64, row: u32) -> (f64, f64) {
        self.settle();
        let [left, top, width, _] = self.bounds(&format!("canvas[aria-label='{chart}']"), "");
        (left + share * width, top + (f64::from(row) + 0.5) * ROW_PX)
    }

    /// Waits until the charts have stopped changing.
    pub fn settle(&self) {
        let picture = "[...document.querySelectorAll('canvas')].map(c => c.toDataURL()).join()";
        self.wait(&format!("(async () => {{ const before = {picture}; await new Promise(r => setTimeout(r, 150)); return before === {picture}; }})()"));
    }

    fn pointer(&self, kind: &str, actions: Vec<Value>) {
        self.post("/actions", json!({"actions": [{"type": "pointer", "id": kind, "parameters": {"pointerType": kind}, "actions": actions}]}));
    }

    pub fn hover(&self, point: (f64, f64)) {
        self.pointer("mouse", vec![move_to(point)]);
    }

    /// Presses at the first point and lets go at the last. `kind` is `mouse` or `touch`.
    pub fn stroke(&self, kind: &str, button: u8, points: &[(f64, f64)]) {
        let mut actions = Vec::from_iter(points.iter().copied().map(move_to));
        actions.insert(1, json!({"type": "pointerDown", "button": button}));
        actions.push(json!({"type": "pointerUp", "button": button}));
        self.pointer(kind, actions);
    }

    pub fn click_at(&self, point: (f64, f64)) {
        self.stroke("mouse", 0, &[point]);
    }

    #[track_caller]
    pub fn click(&self, selector: &str, phrase: &str) {
        let [left, top, width, height] = self.bounds(selector, phrase);
        self.click_at((left + width / 2.0, top + height / 2.0));
    }

    pub fn press(&self, keys: impl ToString) {
        let strokes = |key| ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key}));
        let actions: Vec<_> = keys.to_string().chars().flat_map(strokes).collect();
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}));
    }

    /// Does something while a key is down.
    pub fn holding(&self, key: char, act: impl FnOnce()) {
        let stroke = |stroke: &str| {
            self.post(
                "/actions",
                json!({"actions": [{"type": "key", "id": "keys", "actions": [{"type": stroke, "value": key}]}]}),
            )
        };
        stroke("keyDown");
        act();
        stroke("keyUp");
    }

    pub fn wheel(&self, (x, y): (f64, f64), down_px: i32) {
        let turn = json!({"type": "scroll", "x": x as i64, "y": y as i64, "deltaX": 0, "deltaY": down_px});
        self.post("/actions", json!({"actions": [{"type": "wheel", "id": "wheel", "actions": [turn]}]}));
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    pub fn save_into(&self, folder: &Path) {
        self.devtools("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": folder}));
    }

    /// Waits for the file that an action makes the page save.
    #[track_caller]
    pub fn download(&self, folder: &Path, name: &str, act: impl FnOnce()) {
        self.save_into(folder);
        act();
        eventually(name, || folder.join(name).metadata().ok().filter(|file| file.len() > 0));
        std::fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn back(&self) {
        self.post("/back", json!({}));
    }

    pub fn screenshot(&self, path: &Path) {
        self.settle();
        let shot: Value =
            self.agent.get(format!("{}/screenshot", self.session)).call().unwrap().body_mut().read_json().unwrap();
        std::fs::write(path, base64::prelude::BASE64_STANDARD.decode(shot["value"].as_str().unwrap()).unwrap())
            .unwrap();
    }

    /// Every URL that the page has asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({"type": "performance"}));
        let events = log
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| serde_json::from_str::<Value>(entry["message"].as_str().unwrap()).unwrap());
        let sent = events.filter(|event| event["message"]["method"] == "Network.requestWillBeSent");
        sent.map(|event| event["message"]["params"]["request"]["url"].as_str().unwrap().into()).collect()
    }

    /// Errors in the console since the last call, refusals of the Content-Security-Policy among them.
    pub fn errors(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({"type": "browser"}));
        log.as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["level"] == "SEVERE")
            .map(|entry| entry["message"].to_string())
            .collect()
    }
}

fn move_to((x, y): (f64, f64)) -> Value {
    json!({"type": "pointerMove", "duration": 0, "x": x.round() as i64, "y": y.round() as i64})
}
