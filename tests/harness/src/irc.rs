//! A real agentirc server, and clients that play its residents.

use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::{Instant, sleep_until, timeout},
};

use crate::{PATIENCE, Process, command, free_port, tools, wait_for};

pub struct Ircd {
    pub process: Process,
    pub port: u16,
    name: String,
    links: Vec<String>,
    home: TempDir,
}

impl Ircd {
    pub async fn start(name: &str) -> Self {
        Self::linked(name, free_port(), &[]).await
    }

    /// `peers` are the names and ports of the servers that it dials, and takes a link from.
    pub async fn linked(name: &str, port: u16, peers: &[(&str, u16)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let links: Vec<_> = peers.iter().map(|(peer, port)| format!("--link={peer}:127.0.0.1:{port}:secret")).collect();
        Self { process: Self::launch(name, port, &links, &home).await, port, name: name.to_owned(), links, home }
    }

    async fn launch(name: &str, port: u16, links: &[String], home: &TempDir) -> Process {
        let python = tools().join("python/agentirc/bin/python");
        assert!(python.exists(), "agentirc is not installed; tests/run installs it");
        let mut server = command(python);
        server.args(["-m", "agentirc", "serve", "--name", name, "--host", "127.0.0.1", "--webhook-port", "0"]);
        server.args(["--port", &port.to_string()]).args(links).env("HOME", home.path());
        server.arg("--config").arg(home.path().join("server.yaml"));
        let process = Process::spawn(server);
        wait_for("agentirc to listen", async || TcpStream::connect(("127.0.0.1", port)).await).await;
        process
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Kills it if it runs, and starts it on the same port.
    pub async fn restart(&mut self) {
        self.process.kill();
        self.process = Self::launch(&self.name, self.port, &self.links, &self.home).await;
    }

    /// Registers `<server>-<name>`.
    pub async fn resident(&self, name: &str) -> Resident {
        let stream = TcpStream::connect(self.address()).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (orders, received) = mpsc::unbounded_channel();
        let resident = Resident { orders, task: tokio::spawn(obey(stream, received)) };
        resident.send(&format!("CAP REQ :agentirc.io/bot\r\nNICK :{}-{name}\r\nUSER test 0 * :test", self.name)).await;
        resident
    }
}

enum Order {
    Send(String, oneshot::Sender<()>),
    Repeat(Option<(String, Duration)>),
}

/// Dropping it closes its connection with no word, as `kill -9` would.
pub struct Resident {
    orders: mpsc::UnboundedSender<Order>,
    task: JoinHandle<()>,
}

impl Resident {
    /// A `PRESENCE` line. As with real residents, `since` changes when the state does.
    pub fn presence(state: &str, mut fields: Value) -> String {
        let second = state.bytes().map(u32::from).sum::<u32>() % 3600;
        fields["state"] = json!(state);
        fields["since"] = json!(format!("2027-01-02T10:{:02}:{:02}Z", second / 60, second % 60));
        format!("PRESENCE :{fields}")
    }

    /// Returns once the server has dealt with these lines.
    pub async fn send(&self, lines: &str) {
        let (done, dealt_with) = oneshot::channel();
        self.orders.send(Order::Send(format!("{lines}\r\nPING :done\r\n"), done)).unwrap();
        // Its other end is dropped at the answer, or when a QUIT closes the connection.
        let _ = timeout(PATIENCE, dealt_with).await.expect("an answer from agentirc");
    }

    /// Publishes once, and stops beating.
    pub async fn publish(&self, state: &str, fields: Value) {
        self.freeze();
        self.send(&Self::presence(state, fields)).await;
    }

    /// Publishes now, and again on a timer.
    pub async fn beat(&self, state: &str, fields: Value, every: Duration) {
        self.publish(state, fields.clone()).await;
        self.orders.send(Order::Repeat(Some((Self::presence(state, fields) + "\r\n", every)))).unwrap();
    }

    /// Stops beating, with its connection open.
    pub fn freeze(&self) {
        self.orders.send(Order::Repeat(None)).unwrap();
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn obey(stream: TcpStream, mut orders: mpsc::UnboundedReceiver<Order>) {
    let (reader, mut writer) = stream.into_split();
    let mut lines = BufReader::new(reader).lines();
    let (mut waiter, mut repeat, mut last) = (None, None::<(String, Duration)>, Instant::now());
    loop {
        let said = tokio::select! {
            order = orders.recv() => match order {
                Some(Order::Send(lines, done)) => {
                    waiter = Some(done);
                    lines
                }
                Some(Order::Repeat(line)) => {
                    (repeat, last) = (line, Instant::now());
                    continue;
                }
                None => return,
            },
            line = lines.next_line() => match line {
                Ok(Some(line)) if line.starts_with("PING") => "PONG :here\r\n".to_owned(),
                Ok(Some(line)) => {
                    waiter.take_if(|_| line.contains(" PONG "));
                    continue;
                }
                _ => return,
            },
            () = sleep_until(last + repeat.as_ref().map_or(PATIENCE, |(_, every)| *every)) => {
                last = Instant::now();
                repeat.as_ref().map_or_else(String::new, |(line, _)| line.clone())
            }
        };
        if writer.write_all(said.as_bytes()).await.is_err() {
            return;
        }
    }
}
