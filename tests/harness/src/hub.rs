//! A real `tenko serve`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Output, PATIENCE, Process, Subscription, capped, children_of, free_port, nats, run, tenko, wait_for};

/// A client for plain HTTP on loopback.
#[allow(deprecated, reason = "async-nats is built on ring, and one TLS library is enough")]
pub fn http_client() -> reqwest::Client {
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).read_timeout(PATIENCE).build().unwrap()
}

/// The values of JSON Lines.
#[track_caller]
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|cause| panic!("{cause} in {line:?}"))).collect()
}

pub struct HubBuilder {
    folder: TempDir,
    port: u16,
    nats_port: u16,
    nats: Option<String>,
    args: Vec<String>,
    env: Vec<(String, String)>,
    memory_mib: Option<u64>,
}

impl HubBuilder {
    /// Uses this NATS server in place of one of its own.
    pub fn nats(self, url: impl Into<String>) -> Self {
        Self { nats: Some(url.into()), ..self }
    }

    /// The text of its config file.
    pub fn config(self, toml: impl AsRef<[u8]>) -> Self {
        fs::write(self.config_file(), toml).unwrap();
        self
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(ToString::to_string));
        self
    }

    /// With `TENKO_TOKEN`, the [`Hub`]'s requests and commands carry that token.
    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    /// See [`capped`].
    pub fn memory_mib(self, mib: u64) -> Self {
        Self { memory_mib: Some(mib), ..self }
    }

    /// Starts it and waits until it is ready.
    pub async fn start(self) -> Hub {
        let mut hub = self.spawn();
        hub.wait_until_ready().await;
        hub
    }

    /// Starts it without waiting.
    pub fn spawn(self) -> Hub {
        Hub { process: Process::spawn(self.command()), recipe: self, http: http_client() }
    }

    /// The one line with which it must refuse to start.
    pub async fn refusal(self) -> String {
        run(self.command()).await.failure()
    }

    fn config_file(&self) -> PathBuf {
        self.folder.path().join("tenko.toml")
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    fn command(&self) -> Command {
        let mut serve = tenko(&["serve"]);
        let mut unless_given = |flag: &str, value: String| {
            if !self.args.iter().any(|arg| arg == flag) {
                serve.arg(flag).arg(value);
            }
        };
        unless_given("--data", self.data().display().to_string());
        unless_given("--listen", format!("127.0.0.1:{}", self.port));
        match &self.nats {
            Some(url) => unless_given("--nats", url.clone()),
            None => unless_given("--nats-listen", format!("127.0.0.1:{}", self.nats_port)),
        }
        if self.config_file().exists() {
            unless_given("--config", self.config_file().display().to_string());
        }
        serve.args(&self.args).envs(self.env.iter().cloned());
        match self.memory_mib {
            Some(mib) => capped(serve, mib),
            None => serve,
        }
    }
}

pub struct Hub {
    pub process: Process,
    recipe: HubBuilder,
    http: reqwest::Client,
}

impl Hub {
    pub fn builder() -> HubBuilder {
        let (folder, port, nats_port) = (tempfile::tempdir().unwrap(), free_port(), free_port());
        HubBuilder { folder, port, nats_port, nats: None, args: vec![], env: vec![], memory_mib: None }
    }

    /// A ready hub with a NATS server of its own.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub fn port(&self) -> u16 {
        self.recipe.port
    }

    /// Such as `http://127.0.0.1:12345`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port())
    }

    pub fn nats_url(&self) -> String {
        self.recipe.nats.clone().unwrap_or_else(|| format!("nats://127.0.0.1:{}", self.recipe.nats_port))
    }

    pub fn data(&self) -> PathBuf {
        self.recipe.data()
    }

    /// A folder for the test's own files.
    pub fn scratch(&self) -> &Path {
        self.recipe.folder.path()
    }

    /// What is written here counts from the next restart.
    pub fn config_file(&self) -> PathBuf {
        self.recipe.config_file()
    }

    pub fn logs(&self) -> String {
        self.process.logs()
    }

    /// The id of the hub's own `nats-server`, while one runs.
    pub fn nats_server_id(&self) -> Option<u32> {
        let name = |id: &u32| fs::read_to_string(format!("/proc/{id}/comm")).unwrap_or_default();
        children_of(self.process.id()).into_iter().find(|id| name(id).trim() == "nats-server")
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Stops it with SIGTERM, which must succeed.
    pub async fn stop(&mut self) {
        self.process.stop().await.success();
    }

    /// Kills it if it runs, and starts it on the same ports and data.
    pub async fn restart(&mut self) {
        self.kill();
        self.process = Process::spawn(self.recipe.command());
        self.wait_until_ready().await;
    }

    pub async fn wait_until_ready(&mut self) {
        wait_for("the hub to be ready", async || {
            assert!(self.process.is_running(), "the hub has exited");
            self.request(Method::GET, "/readyz").send().await?.error_for_status()
        })
        .await;
    }

    fn token(&self) -> Option<&(String, String)> {
        self.recipe.env.iter().find(|(name, _)| name == "TENKO_TOKEN")
    }

    /// `path` may have a query.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, self.url() + path);
        match self.token() {
            Some((_, token)) => request.bearer_auth(token),
            None => request,
        }
    }

    /// The status and JSON body of any answer.
    pub async fn answer(&self, request: RequestBuilder) -> (u16, Value) {
        let response = request.send().await.unwrap();
        let (status, body) = (response.status().as_u16(), response.text().await.unwrap());
        (status, serde_json::from_str(&body).unwrap_or_else(|_| panic!("{status} with no JSON: {body:?}")))
    }

    pub async fn try_get(&self, path: &str) -> (u16, Value) {
        self.answer(self.request(Method::GET, path)).await
    }

    /// The JSON of an answer that must be a success.
    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = self.try_get(path).await;
        assert_eq!(status, 200, "GET {path}: {body}");
        body
    }

    pub async fn try_post(&self, path: &str, body: impl ToString) -> (u16, Value) {
        self.answer(self.request(Method::POST, path).body(body.to_string())).await
    }

    /// Posts an event, an array or JSON Lines, and waits until the hub has folded them. Returns their `seq`.
    pub async fn post(&self, events: impl ToString) -> u64 {
        let (status, body) = self.try_post("/v1/events", events).await;
        assert_eq!(status, 200, "POST /v1/events: {body}");
        let seq = body["seq"].as_u64().unwrap();
        self.get(&format!("/v1/summary?min_seq={seq}")).await;
        seq
    }

    /// Waits until the answer to `path` is a success that meets `condition`, and returns it.
    pub async fn wait_for(&self, path: &str, condition: impl Fn(&Value) -> bool) -> Value {
        wait_for(path, async || match self.try_get(path).await {
            (200, body) if condition(&body) => Ok(body),
            (status, body) => Err(format!("{status} {body}")),
        })
        .await
    }

    /// Waits until the agent `source/agent` has `health`, and returns it.
    pub async fn wait_for_health(&self, agent: &str, health: &str) -> Value {
        self.wait_for(&format!("/v1/agents/{agent}"), |agent| agent["health"] == health).await
    }

    /// Every change so far, oldest first.
    pub async fn changes(&self) -> Vec<Value> {
        let (mut changes, mut after) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("/v1/changes?limit=1000{after}")).await;
            changes.extend_from_slice(page["changes"].as_array().unwrap());
            let Some(next) = page["next"].as_str() else { return changes };
            after = format!("&after={next}");
        }
    }

    /// A `tenko` command aimed at this hub.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = tenko(args);
        command.env("TENKO_URL", self.url()).envs(self.token().cloned());
        command
    }

    pub async fn run(&self, args: &[&str]) -> Output {
        run(self.command(args)).await
    }

    pub async fn nats(&self) -> async_nats::Client {
        nats::connect(&self.nats_url()).await
    }

    pub async fn subscribe(&self, subject: &str) -> Subscription {
        Subscription::new(self.nats().await, subject).await
    }

    /// Publishes on NATS, and waits until JetStream has it and the hub has folded it. Returns its `seq`.
    pub async fn publish(&self, subject: &str, payload: impl Into<Vec<u8>>) -> u64 {
        let jetstream = async_nats::jetstream::new(self.nats().await);
        let seq = jetstream.publish(subject.to_owned(), payload.into().into()).await.unwrap().await.unwrap().sequence;
        self.get(&format!("/v1/summary?min_seq={seq}")).await;
        seq
    }
}
