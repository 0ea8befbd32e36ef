//! A stand-in for an instar project: its folder, and its server's `/health`.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use axum::{Router, routing::get};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

use crate::free_port;

pub struct Instar {
    pub root: PathBuf,
    pub port: u16,
    server: Option<JoinHandle<()>>,
}

impl Instar {
    /// What its config and its held messages have that must stay there.
    pub const SECRET: &str = "stand-in-instar-secret";

    /// A project whose port is shut, and whose lifeline is this process.
    pub fn new(root: impl AsRef<Path>, name: &str) -> Self {
        let project = Self { root: root.as_ref().to_owned(), port: free_port(), server: None };
        project.write("lifeline.lock", json!({ "pid": std::process::id() }));
        project.write("config.json", json!({ "projectName": name, "port": project.port, "authToken": Self::SECRET }));
        project
    }

    /// `name` is below `.instar/`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(".instar").join(name)
    }

    pub fn write(&self, name: &str, content: impl ToString) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content.to_string() + "\n").unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// Starts a server that claims to have been up for `seconds`.
    pub async fn start(&mut self, seconds: u64) {
        let started = Instant::now();
        let uptime = move || seconds * 1000 + started.elapsed().as_millis() as u64;
        let health = get(async move || json!({ "status": "ok", "uptime": uptime() }).to_string());
        let listener = TcpListener::bind(("127.0.0.1", self.port)).await.unwrap();
        let routes = Router::new().route("/health", health);
        self.server = Some(tokio::spawn(async { axum::serve(listener, routes).await.unwrap() }));
    }

    /// Returns once the port is shut.
    pub async fn stop(&mut self) {
        let server = self.server.take().expect("it was started");
        server.abort();
        let _cancelled = server.await;
    }

    /// Leaves the marker of a sleep that began `seconds` ago.
    pub fn mark_asleep(&self, seconds: i64) {
        self.write("state/slept-marker.json", json!({ "sleptAt": crate::ago(seconds), "reason": "deep-idle" }));
    }

    /// Holds a message that came `seconds` ago, and asks for a wake.
    pub fn request_wake(&self, seconds: i64) {
        self.write("state/wake-requested.json", json!({ "requestedAt": crate::ago(seconds) }));
        self.write("lifeline-queue.json", Value::from(vec![json!({ "text": Self::SECRET })]));
    }
}

impl Drop for Instar {
    fn drop(&mut self) {
        self.server.iter().for_each(JoinHandle::abort);
    }
}
