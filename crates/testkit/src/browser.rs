//! Headless Chromium, driven through chromedriver by the WebDriver protocol.

use std::path::Path;
use std::process::Command;

use base64::Engine;
use reqwest::blocking::Client;
use tempfile::TempDir;

use crate::wait::{PATIENCE, wait_for};
use crate::{Json, Process, json};

/// What WebDriver calls an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

const DOWNLOADS: &str = "downloads";

const FLAGS: [&str; 14] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--hide-scrollbars",
    // Without a GPU, each frame costs.
    "--force-prefers-reduced-motion",
    "--disable-smooth-scrolling",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-dev-shm-usage",
    // Chromium ends when the pipe closes, so it cannot outlive its driver.
    "--remote-debugging-pipe",
];

/// Finds a control by the name that a screen reader gives it. Beside an open dialog there are none.
const FIND_CONTROL: &str = "
    const controls = (document.querySelector('dialog[open]') ?? document).querySelectorAll('a, button, input, select, summary');
    const isIt = (it) => (it.ariaLabel ?? it.textContent) === arguments[0] && it.ariaDisabled !== 'true';
    return [...controls].find(isIt) ?? null";

pub struct Browser {
    client: Client,
    session: String,
    _driver: Process,
    folder: TempDir,
}

impl Browser {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";
    pub const LEFT: &str = "\u{e012}";

    /// Needs `chromedriver` on the `PATH`, which `scripts/install-servers` sees to.
    pub fn start() -> Self {
        let folder = TempDir::with_prefix("wakeline-browser-").unwrap();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("HOME", folder.path()).env("TMPDIR", folder.path());
        let driver = Process::spawn(&mut command);
        let port: u16 = wait_for("chromedriver to listen", || {
            let output = driver.stdout();
            let rest = output.split_once("successfully on port ").and_then(|(_, rest)| rest.split_once('.'));
            rest.and_then(|(port, _)| port.parse().ok()).ok_or(output)
        });
        let mut flags = FLAGS.to_vec();
        flags.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let wishes = json!({
            "goog:chromeOptions": { "args": flags, "prefs": { "download.default_directory": folder.path().join(DOWNLOADS) } },
            "goog:loggingPrefs": { "browser": "WARNING", "performance": "ALL" },
        });
        #[allow(deprecated, reason = "the client needs a provider, though it speaks no TLS")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
        let mut browser =
            Self { client, session: format!("http://127.0.0.1:{port}/session"), _driver: driver, folder };
        let started = browser.command("", json!({ "capabilities": { "alwaysMatch": wishes } }));
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser.resize(1360, 900);
        browser
    }

    fn attempt(&self, path: &str, body: Json) -> Result<Json, String> {
        let response = self
            .client
            .post(format!("{}{path}", self.session))
            .json(&body)
            .send()
            .map_err(|error| error.to_string())?;
        let (is_done, value) =
            (response.status().is_success(), response.json::<Json>().unwrap()["value"].take());
        if is_done { Ok(value) } else { Err(value["message"].to_string()) }
    }

    /// Any of WebDriver's commands that is a POST.
    #[track_caller]
    pub fn command(&self, path: &str, body: Json) -> Json {
        self.attempt(path, body).unwrap_or_else(|error| panic!("the browser refused {path}: {error}"))
    }

    /// A command of Chromium's own protocol.
    #[track_caller]
    pub fn devtools(&self, name: &str, parameters: Json) -> Json {
        self.command("/goog/cdp/execute", json!({ "cmd": name, "params": parameters }))
    }

    pub fn resize(&self, width: u32, height: u32) {
        let size = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", size);
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.command("/url", json!({ "url": url }));
    }

    /// The value of a JavaScript expression; of a promise, once it has one.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Json {
        self.command("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// The visible text of each element that `selector` finds.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})].map((it) => it.innerText)", json!(selector));
        serde_json::from_value(self.evaluate(&all)).unwrap()
    }

    /// Waits until one element that `selector` finds shows all of `words`, and returns its text.
    #[track_caller]
    pub fn sees(&self, selector: &str, words: &[&str]) -> String {
        wait_for(&format!("{selector} to show {words:?}"), || {
            let found =
                self.texts(selector).into_iter().find(|text| words.iter().all(|it| text.contains(it)));
            found.ok_or_else(|| "it never did".into())
        })
    }

    /// Waits until the control is there, enabled and not covered.
    #[track_caller]
    fn use_control(&self, name: &str, action: &str, body: &Json) {
        wait_for(&format!("the control {name:?}"), || {
            let found = self.command("/execute/sync", json!({ "script": FIND_CONTROL, "args": [name] }));
            let id = found[ELEMENT].as_str().ok_or("the page has none")?;
            self.attempt(&format!("/element/{id}/{action}"), body.clone())
        });
    }

    #[track_caller]
    pub fn click(&self, name: &str) {
        self.use_control(name, "click", &json!({}));
    }

    /// Types over what a field holds. In a list, that chooses the option which starts so.
    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) {
        let [control, release, backspace] = ['\u{e009}', '\u{e000}', '\u{e003}'];
        self.use_control(name, "value", &json!({ "text": format!("{control}a{release}{backspace}{text}") }));
    }

    /// Presses keys, wherever the focus is.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({ "type": it, "value": key })));
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes) });
        self.command("/actions", json!({ "actions": [keyboard] }));
    }

    /// The name of what has the focus.
    #[track_caller]
    pub fn focus(&self) -> String {
        let name = self.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent");
        name.as_str().unwrap().into()
    }

    /// Presses Tab until the control has the focus.
    #[track_caller]
    pub fn tab_to(&self, name: &str) {
        let mut passed = Vec::new();
        while passed.last().is_none_or(|last| last != name) {
            assert!(passed.len() < 100, "Tab never reaches {name:?}, only {passed:?}");
            self.press(Self::TAB);
            passed.push(self.focus());
        }
    }

    fn log(&self, kind: &str) -> Vec<String> {
        let entries = self.command("/se/log", json!({ "type": kind }));
        entries.as_array().unwrap().iter().map(|it| it["message"].as_str().unwrap().into()).collect()
    }

    /// The errors and warnings in its console since the last call.
    pub fn complaints(&self) -> Vec<String> {
        self.log("browser")
    }

    /// The URLs that pages have asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        let events = self.log("performance").into_iter().map(|it| serde_json::from_str::<Json>(&it).unwrap());
        let sent = events.filter(|event| event["message"]["method"] == "Network.requestWillBeSent");
        sent.map(|event| event["message"]["params"]["request"]["url"].as_str().unwrap().into()).collect()
    }

    /// Waits for a download, and returns its text.
    #[track_caller]
    pub fn downloaded(&self, name: &str) -> String {
        wait_for("a download", || {
            let text = std::fs::read_to_string(self.folder.path().join(DOWNLOADS).join(name))
                .map_err(|it| it.to_string())?;
            Some(text).filter(|text| !text.is_empty()).ok_or_else(|| "it is empty".into())
        })
    }

    pub fn screenshot(&self, path: &Path) {
        let picture = self.devtools("Page.captureScreenshot", json!({}));
        let bytes = base64::prelude::BASE64_STANDARD.decode(picture["data"].as_str().unwrap());
        std::fs::write(path, bytes.unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let script = json!({ "script": "return document.body.innerText", "args": [] });
            eprintln!("--- the page\n{:?}", self.attempt("/execute/sync", script));
        }
        let _ = self.client.delete(&self.session).send();
    }
}
