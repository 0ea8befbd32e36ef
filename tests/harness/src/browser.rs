//! A real Chromium, driven through `chromedriver`.

use std::fmt::Debug;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Process, command, free_port, http_client, program, wait_for};

/// The key under which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    session: String,
    http: reqwest::Client,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub const ENTER: &str = "\u{e007}";

    /// Shows `url`, as for someone in Tokyo.
    pub async fn open(url: &str) -> Self {
        let (port, profile) = (free_port(), tempfile::tempdir().unwrap());
        let mut driver = command(program("chromedriver"));
        driver.arg(format!("--port={port}")).env("TZ", "Asia/Tokyo").env("TMPDIR", profile.path());
        let (session, http) = (format!("http://127.0.0.1:{port}"), http_client());
        let mut browser = Self { session, http, _driver: Process::spawn(driver), _profile: profile };
        wait_for("chromedriver", async || browser.http.get(browser.session.clone() + "/status").send().await).await;
        let mut args = vec![
            "--headless",
            "--window-size=1280,800",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            // Chromium ends when this pipe closes, so it never outlives the driver.
            "--remote-debugging-pipe",
        ];
        args.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"goog:chromeOptions": {"binary": program("chromium"), "args": args}});
        let started = browser.post("/session", json!({"capabilities": {"alwaysMatch": options}})).await.unwrap();
        browser.session += &format!("/session/{}", started["sessionId"].as_str().unwrap());
        browser.go(url).await;
        browser
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value, Value> {
        let response = self.http.post(self.session.clone() + path).json(&body).send().await.unwrap();
        let (is_done, mut answer) = (response.status().is_success(), response.json::<Value>().await.unwrap());
        if is_done { Ok(answer["value"].take()) } else { Err(answer["value"]["message"].take()) }
    }

    pub async fn go(&self, url: &str) {
        self.post("/url", json!({"url": url})).await.unwrap();
    }

    pub async fn back(&self) {
        self.post("/back", json!({})).await.unwrap();
    }

    async fn try_eval(&self, expression: &str) -> Result<Value, Value> {
        let helpers = "const $ = (it) => document.querySelector(it), $$ = (it) => [...document.querySelectorAll(it)];";
        self.post("/execute/sync", json!({"script": format!("{helpers} return ({expression})"), "args": []})).await
    }

    /// The value of a JavaScript expression, which may use `$` and `$$` to select.
    pub async fn eval(&self, expression: &str) -> Value {
        self.try_eval(expression).await.unwrap()
    }

    pub async fn wait_until(&self, expression: &str, wanted: impl Into<Value> + Debug) {
        let (what, wanted) = (format!("{expression} to be {wanted:?}"), Ok(wanted.into()));
        let look = async || Some(self.try_eval(expression).await).filter(|seen| *seen != wanted).map_or(Ok(()), Err);
        wait_for(&what, look).await;
    }

    /// Waits until the first element that matches shows `text` among its words.
    pub async fn sees(&self, selector: &str, text: &str) {
        let look = format!("(it => it?.checkVisibility() && (it.innerText.includes({text:?}) || it.innerText))");
        self.wait_until(&format!("{look}($({selector:?}))"), true).await;
    }

    async fn on(&self, selector: &str, action: &str, body: Value) {
        wait_for(&format!("{selector} to take a {action}"), async || {
            let found = self.post("/element", json!({"using": "css selector", "value": selector})).await?;
            self.post(&format!("/element/{}/{action}", found[ELEMENT].as_str().unwrap()), body.clone()).await
        })
        .await;
    }

    pub async fn click(&self, selector: &str) {
        self.on(selector, "click", json!({})).await;
    }

    pub async fn type_in(&self, selector: &str, text: &str) {
        self.on(selector, "value", json!({"text": text})).await;
    }

    /// Presses each key, wherever the focus is.
    pub async fn press(&self, keys: &str) {
        let press = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let actions: Vec<_> = keys.chars().flat_map(press).collect();
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]})).await.unwrap();
    }

    /// Errors that the pages have logged, such as an exception or what the content security policy refused.
    pub async fn errors(&self) -> Vec<Value> {
        let Value::Array(mut entries) = self.post("/se/log", json!({"type": "browser"})).await.unwrap() else {
            panic!("the log is not a list")
        };
        entries.retain(|entry| entry["level"] == "SEVERE");
        entries
    }
}
