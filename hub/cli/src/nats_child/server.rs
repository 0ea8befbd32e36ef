//! One run of the server, with the guard that ends it when the hub dies.

use std::{
    env,
    io::{self, Write},
    os::fd::OwnedFd,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, bail};
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tenko_schemas::printable;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Split},
    net::unix::pipe,
    process::{Child, Command},
    time::timeout,
};

use super::{Recipe, config};

/// Waits for the end of its input, which comes however the hub dies, and then ends its own process group. Unlike
/// Linux's parent-death signal, this works on macOS too, and reaches a server behind a wrapper script.
const GUARD: &str = "trap '' HUP INT TERM; read -r _; kill -s TERM 0; sleep 3; kill -s KILL 0";
const STOP_WAIT: Duration = Duration::from_secs(5);
/// The server keeps the last seconds of the log in memory, and Go lets its heap grow to twice what is live. A fixed
/// limit would have it do little but collect garbage under load.
const GO_SETTINGS: [(&str, &str); 1] = [("GOGC", "25")];

pub(super) struct Server {
    process: Child,
    /// Leads the process group, which a terminal's Ctrl-C therefore does not reach.
    guard: Child,
    group: Pid,
    log: Split<BufReader<pipe::Receiver>>,
}

impl Server {
    pub async fn start(recipe: &Recipe) -> anyhow::Result<Self> {
        // It may hold a password, so it is private, and gone once the server has read it.
        let mut config = tempfile::Builder::new().suffix(".conf").tempfile_in(&recipe.folder)?;
        let is_new = !recipe.folder.join("jetstream").exists();
        let text = config::text(recipe.address, recipe.credentials.as_ref(), recipe.program.version, is_new);
        config.write_all(text.as_bytes()).context("cannot write nats-server's config")?;
        let mut command = Command::new(&recipe.program.path);
        command.arg("--config").arg(config.path()).arg("--store_dir").arg(&recipe.folder);
        command.envs(GO_SETTINGS.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
        command.stdin(recipe.lock.try_clone()?);
        let mut server = Self::spawn(command).context("cannot start nats-server")?;

        // Only its own word shows that it is ready: whatever answers on the port may be another server.
        let (mut warnings, mut last_words) = (Vec::new(), None);
        while let Some(line) = server.next_line().await {
            match line {
                Line::Notice(text) if text == "Server is ready" => {
                    warnings.into_iter().for_each(Line::log);
                    return Ok(server);
                }
                Line::Notice(_) => {}
                Line::Warning(_) => warnings.push(line),
                Line::Fatal(text) => last_words = last_words.or(Some(text)),
            }
        }
        let status = server.ended().await;
        server.stop().await;
        bail!("{} did not start: {}", recipe.program.path.display(), last_words.unwrap_or(status))
    }

    fn spawn(mut command: Command) -> io::Result<Self> {
        let (log, log_writer) = io::pipe()?;
        let mut guard = Command::new("/bin/sh");
        // The guard keeps the log's pipe open, or SIGPIPE would cut short the server's shutdown after the hub's death.
        guard.args(["-c", GUARD]).stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(Stdio::null());
        let guard = guard.process_group(0).spawn()?;
        let group = guard.id().ok_or(io::ErrorKind::NotFound)?.cast_signed();
        let process = command.process_group(group).stdout(Stdio::null()).stderr(log_writer).spawn()?;
        let log = BufReader::new(pipe::Receiver::from_owned_fd(OwnedFd::from(log))?).split(b'\n');
        Ok(Self { process, guard, group: Pid::from_raw(group), log })
    }

    /// Relays its log until it ends, and says how it did.
    pub async fn ended(&mut self) -> String {
        while let Some(line) = self.next_line().await {
            // The disk may have been full for only a moment.
            if matches!(&line, Line::Warning(text) if text.contains("no space left on device")) {
                self.kill();
            }
            line.log();
        }
        self.process.wait().await.map_or_else(|cause| cause.to_string(), |status| status.to_string())
    }

    pub fn kill(&self) {
        let _ = killpg(self.group, Signal::SIGKILL);
    }

    pub async fn stop(mut self) {
        // The group's id cannot have been reused, because its leader is collected only below.
        let _ = killpg(self.group, Signal::SIGTERM);
        let _ = timeout(STOP_WAIT, self.ended()).await;
        self.kill();
        let _ = tokio::join!(self.process.wait(), self.guard.wait());
    }

    async fn next_line(&mut self) -> Option<Line> {
        Some(Line::parse(&String::from_utf8_lossy(&self.log.next_segment().await.ok()??)))
    }
}

enum Line {
    Notice(String),
    Warning(String),
    /// Also what has no level: a refused config, or a crash.
    Fatal(String),
}

impl Line {
    /// Lines look like `[1234] [INF] Server is ready`.
    fn parse(line: &str) -> Self {
        let levelled = line.split_once("] [").and_then(|(_, rest)| rest.split_once("] "));
        let (level, text) = levelled.unwrap_or(("FTL", line));
        let text = printable(text).into_owned();
        match level {
            // Its advice on hashing the password is for a file that stays on disk.
            "WRN" | "ERR" if !text.starts_with("Plaintext passwords") => Self::Warning(text),
            "FTL" => Self::Fatal(text),
            _ => Self::Notice(text),
        }
    }

    fn log(self) {
        match self {
            Self::Notice(text) => tracing::debug!("nats-server: {text}"),
            Self::Warning(text) => tracing::warn!("nats-server: {text}"),
            Self::Fatal(text) => tracing::error!("nats-server: {text}"),
        }
    }
}
