//! Drives a real Chromium over its debugging pipe. `CHROMIUM` names it, if `PATH` does not.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

/// Far above any real wait, so that a busy machine fails no test.
const TIMEOUT: Duration = Duration::from_secs(120);

/// A headless Chromium with one page open.
pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    _profile: TempDir,
}

impl Browser {
    pub fn open(page: &Path) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        // Chromium takes its pipes as descriptors 3 and 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args([
                "--headless",
                "--remote-debugging-pipe",
                "--disable-gpu",
                "--no-first-run",
                "--disable-quic",
            ])
            .args(["--disable-background-networking", "--disable-component-update", "--disable-sync"])
            .args(["--window-size=1400,900", &format!("--user-data-dir={}", profile.path().display())])
            .args(is_root.then_some("--no-sandbox"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (replies, (sender, messages)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            let mut replies = replies.split(0).map_while(Result::ok);
            replies.all(|reply| sender.send(serde_json::from_slice(&reply).unwrap()).is_ok())
        });
        let mut browser = Self { process, messages, session: None, calls: 0, _profile: profile };
        browser.load(page);
        browser
    }

    fn load(&mut self, page: &Path) {
        let target = self.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = self.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        self.session = Some(attached["sessionId"].take());
        self.call("Runtime.enable", json!({}));
        self.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        self.call("Page.navigate", json!({"url": format!("file://{}", page.display())}));
        self.value("document.readyState == 'complete' || new Promise((done) => onload = () => done())");
    }

    /// A script's error or dialog fails the test.
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        write!(self.process.stdin.as_ref().unwrap(), "{request}\0").expect("Chromium runs");
        loop {
            let mut message = self.messages.recv_timeout(TIMEOUT).expect("Chromium answers");
            assert!(
                message["error"].is_null() && message["method"] != "Runtime.exceptionThrown",
                "{message}"
            );
            if message["id"] == self.calls {
                return message["result"].take();
            }
        }
    }

    pub fn value(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut result = self.call("Runtime.evaluate", params);
        assert!(result["exceptionDetails"].is_null(), "{expression}: {result}");
        result["result"]["value"].take()
    }

    /// The text of each element that matches and can be seen; for a drawn one, its job.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let seen = format!("[...document.querySelectorAll({selector:?})].filter((e) => e.checkVisibility())");
        serde_json::from_value(
            self.value(&format!(
                "{seen}.map((e) => e.innerText ?? e.parentNode.dataset.job ?? e.dataset.job)"
            )),
        )
        .unwrap()
    }

    /// Moves the mouse onto a point at which this element is on top.
    pub fn hover(&mut self, selector: &str) {
        let point = self.value(&format!(
            "((element, box = element.getBoundingClientRect()) => {{
                for (let y = box.top + 3; y < box.bottom; y += 3) for (let x = box.left + 3; x < box.right; x += 9)
                    if (element.contains(document.elementFromPoint(x, y))) return [x, y];
            }})(document.querySelector({selector:?}))"
        ));
        assert!(point.is_array(), "{selector} cannot be seen");
        self.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": point[0], "y": point[1]}));
    }

    /// Presses `Enter`, `Tab`, `ArrowDown` or a character.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "Tab" => (9, ""),
            "ArrowDown" => (40, ""),
            character => (0, character),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Shows the page in a window of this width, to a user who prefers `light` or `dark`.
    pub fn emulate(&mut self, width: u32, scheme: &str) {
        let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    pub fn type_in(&mut self, text: &str) {
        text.chars().for_each(|character| self.press(&character.to_string()));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It ends, with its helpers, once its pipe is closed.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
