//! A real `nats-server` with JetStream.

use std::{env, fs, path::PathBuf};

use futures_util::StreamExt;
use serde_json::Value;
use tempfile::TempDir;

use crate::{PATIENCE, Process, command, free_port, program, tools, wait_for};

pub(crate) fn default_program() -> PathBuf {
    env::var_os("TENKO_NATS_SERVER").map_or_else(|| program("nats-server"), PathBuf::from)
}

#[derive(Default)]
pub struct NatsBuilder {
    program: Option<PathBuf>,
    port: Option<u16>,
    args: Vec<String>,
    config: String,
    env: Vec<(&'static str, &'static str)>,
}

impl NatsBuilder {
    /// Runs version 2.10 or later in place of the machine's own.
    pub fn newer(self) -> Self {
        Self { program: Some(Nats::newer_program()), ..self }
    }

    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(ToString::to_string));
        self
    }

    pub fn env(mut self, name: &'static str, value: &'static str) -> Self {
        self.env.push((name, value));
        self
    }

    /// The text of its config file, for accounts, TLS or a cluster.
    pub fn config(self, config: impl Into<String>) -> Self {
        Self { config: config.into(), ..self }
    }

    pub async fn start(self) -> Nats {
        let nats = self.spawn();
        nats.wait_until_ready().await;
        nats
    }

    /// Starts it without waiting, as the members of a cluster need.
    pub fn spawn(self) -> Nats {
        let (port, store) = (self.port.unwrap_or_else(free_port), tempfile::tempdir().unwrap());
        Nats { process: self.launch(port, &store), port, store, recipe: self }
    }

    fn launch(&self, port: u16, store: &TempDir) -> Process {
        let mut server = command(self.program.clone().unwrap_or_else(default_program));
        server.args(["-js", "-a", "127.0.0.1", "-p", &port.to_string(), "-sd"]).arg(store.path()).args(&self.args);
        server.envs(self.env.iter().copied());
        if !self.config.is_empty() {
            let file = store.path().join("nats.conf");
            fs::write(&file, &self.config).unwrap();
            server.arg("-c").arg(file);
        }
        Process::spawn(server)
    }
}

pub struct Nats {
    pub process: Process,
    pub port: u16,
    pub store: TempDir,
    recipe: NatsBuilder,
}

impl Nats {
    pub fn builder() -> NatsBuilder {
        NatsBuilder::default()
    }

    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// A server of version 2.10 or later.
    pub fn newer_program() -> PathBuf {
        let program = tools().join("nats-2.10/nats-server");
        assert!(program.exists(), "{} is not installed; tests/run installs it", program.display());
        program
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    pub async fn client(&self) -> async_nats::Client {
        connect(&self.url()).await
    }

    pub async fn subscribe(&self, subject: &str) -> Subscription {
        Subscription::new(self.client().await, subject).await
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills it if it runs, and starts it on the same port and store.
    pub async fn restart(&mut self) {
        self.kill();
        self.process = self.recipe.launch(self.port, &self.store);
        self.wait_until_ready().await;
    }

    pub async fn wait_until_ready(&self) {
        self.process.wait_for_log("Server is ready").await;
    }
}

pub(crate) async fn connect(url: &str) -> async_nats::Client {
    wait_for("a connection to NATS", async || async_nats::connect(url).await).await
}

/// A plain NATS subscription to JSON messages.
pub struct Subscription(pub async_nats::Subscriber);

impl Subscription {
    /// Returns once the server knows of it.
    pub async fn new(client: async_nats::Client, subject: &str) -> Self {
        let subscriber = client.subscribe(subject.to_owned()).await.unwrap();
        // A flush only empties the client's buffer. The refusal of a request has been to the server and back.
        client.request(client.new_inbox(), "".into()).await.unwrap_err();
        Self(subscriber)
    }

    /// The subject and body of the next message.
    pub async fn next(&mut self) -> (String, Value) {
        let message = tokio::time::timeout(PATIENCE, self.0.next()).await.expect("a message on NATS").unwrap();
        (message.subject.to_string(), serde_json::from_slice(&message.payload).unwrap())
    }
}
