//! The hub's private `nats-server`.

mod config;
mod program;
mod server;

use std::{
    fs::File,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use tenko_adapters::{machine, shell::Backoff};
use tenko_server::disk;
use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub use config::Credentials;
use program::{Program, Version};
use server::Server;

/// Longer than the server of a killed hub takes to go.
const STORE_WAIT: Duration = Duration::from_secs(8);
/// A dying process may let go of its store a moment before its port.
const PORT_WAIT: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Below the hub's own reserve, so that the hub has stopped writing by then, and can still trim the log.
const LEAST_FREE: u64 = disk::RESERVE / 4;
const DISK_CHECK: Duration = Duration::from_secs(1);

pub struct Settings {
    pub listen: SocketAddr,
    /// The hub's data folder.
    pub data: PathBuf,
    pub credentials: Option<Credentials>,
}

impl Settings {
    async fn program(&self) -> anyhow::Result<Program> {
        let listen = self.listen;
        ensure!(
            self.credentials.as_ref().is_some_and(|credentials| !credentials.is_empty())
                || listen.ip().to_canonical().is_loopback(),
            "other machines could read and write the log at {listen}; set TENKO_NATS_TOKEN, or TENKO_NATS_USER and \
             TENKO_NATS_PASSWORD, or keep --nats-listen on 127.0.0.1"
        );
        Program::find().await
    }

    /// The program that would run, and its version, unless something is known to stop it.
    pub async fn check(&self) -> anyhow::Result<(PathBuf, Version)> {
        let Program { path, version } = self.program().await?;
        vacant(self.listen).await?;
        Ok((path, version))
    }
}

/// Where this machine reaches a server that listens on `address`.
pub fn on_this_machine(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

/// A running server that is restarted when it dies. Dropping this ends it.
pub struct NatsChild {
    address: SocketAddr,
    stop: CancellationToken,
    supervisor: Option<AbortOnDropHandle<anyhow::Result<()>>>,
}

impl NatsChild {
    /// Returns once this very server takes connections.
    pub async fn start(settings: Settings) -> anyhow::Result<Self> {
        let program = settings.program().await?;
        let Settings { listen, data, credentials } = settings;
        let credentials = credentials.filter(|credentials| !credentials.is_empty());
        let folder = data.join("nats");
        let is_full = disk::free(&data) < LEAST_FREE;
        ensure!(!is_full, "the disk of {} is full; the hub needs {} MiB free", data.display(), disk::RESERVE >> 20);
        let lock = lock_store(&folder).await?;
        let address = vacant(listen).await?;
        let recipe = Recipe { program, address, folder, credentials, lock };
        let server = Server::start(&recipe).await?;
        let stop = CancellationToken::new();
        let supervisor = AbortOnDropHandle::new(tokio::spawn(supervise(recipe, server, stop.clone())));
        Ok(Self { address, stop, supervisor: Some(supervisor) })
    }

    /// Where this machine reaches it.
    pub fn url(&self) -> String {
        format!("nats://{}", on_this_machine(self.address))
    }

    /// Resolves if another program took the port while the server was down. The hub must not go on with that one.
    pub async fn lost(&mut self) -> anyhow::Error {
        let Some(supervisor) = &mut self.supervisor else { return std::future::pending().await };
        let outcome = supervisor.await;
        self.supervisor = None;
        match outcome {
            Ok(Err(cause)) => cause,
            _ => anyhow!("nats-server is no longer supervised"),
        }
    }

    /// Lets the server close its store, and waits until it is gone.
    pub async fn stop(self) {
        self.stop.cancel();
        if let Some(supervisor) = self.supervisor {
            let _ = supervisor.await;
        }
    }
}

/// All that it takes to start the same server again.
struct Recipe {
    program: Program,
    address: SocketAddr,
    folder: PathBuf,
    credentials: Option<Credentials>,
    /// The server inherits it, so the store stays locked for as long as a server has it open.
    lock: File,
}

async fn supervise(recipe: Recipe, mut server: Server, stop: CancellationToken) -> anyhow::Result<()> {
    let mut backoff = Backoff::up_to(LONGEST_PAUSE);
    loop {
        let started = Instant::now();
        let ended = stop.run_until_cancelled(watch(&mut server, &recipe.folder)).await;
        server.stop().await;
        let Some(how) = ended else { return Ok(()) };
        tracing::warn!("nats-server ended ({how}); starting it again");
        if started.elapsed() > LONGEST_PAUSE {
            backoff.reset();
        }
        let Some(restarted) = stop.run_until_cancelled(restart(&recipe, &mut backoff)).await else { return Ok(()) };
        server = restarted?;
        tracing::info!("nats-server is back");
    }
}

/// Returns how it ended. A server that has met a full disk may hang, or never take a write again, so it is ended first.
async fn watch(server: &mut Server, folder: &Path) -> String {
    let disk_fills = async {
        while disk::free(folder) >= LEAST_FREE {
            sleep(DISK_CHECK).await;
        }
    };
    tokio::select! {
        how = server.ended() => return how,
        () = disk_fills => server.kill(),
    }
    "the hub ended it, because its disk is full".into()
}

async fn restart(recipe: &Recipe, backoff: &mut Backoff) -> anyhow::Result<Server> {
    loop {
        sleep(backoff.next_wait()).await;
        while disk::free(&recipe.folder) < LEAST_FREE {
            sleep(DISK_CHECK).await;
        }
        vacant(recipe.address).await?;
        match Server::start(recipe).await {
            Ok(server) => return Ok(server),
            Err(cause) => tracing::error!("{cause:#}; trying again"),
        }
    }
}

async fn lock_store(folder: &Path) -> anyhow::Result<File> {
    let unusable = || format!("cannot keep the log in {}; name another folder with --data", folder.display());
    machine::make_private_folder(folder).with_context(unusable)?;
    let deadline = Instant::now() + STORE_WAIT;
    loop {
        match File::create(folder.join("lock")).and_then(machine::try_lock).with_context(unusable)? {
            Some(lock) => return Ok(lock),
            None if Instant::now() < deadline => sleep(RETRY).await,
            None => {
                bail!("another nats-server is using {}; stop it, or name another folder with --data", folder.display())
            }
        }
    }
}

/// Checks that nothing listens on `address`, and turns port 0 into a free one.
async fn vacant(address: SocketAddr) -> anyhow::Result<SocketAddr> {
    let deadline = Instant::now() + PORT_WAIT;
    loop {
        match TcpListener::bind(address) {
            Ok(listener) => return Ok(listener.local_addr()?),
            Err(cause) if cause.kind() != io::ErrorKind::AddrInUse => {
                bail!("NATS cannot listen on {address} ({cause}); name another address with --nats-listen")
            }
            Err(_) if Instant::now() < deadline => sleep(RETRY).await,
            Err(_) => bail!(
                "{address} is already in use; name another address with --nats-listen, or use a NATS server that \
                 runs there with --nats"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use async_nats::ConnectOptions;

    use super::*;

    const AWKWARD: &str = "a \"b\" \\ $HOME } # é\n";

    async fn start(data: &Path, credentials: Credentials) -> NatsChild {
        let listen = (Ipv4Addr::LOCALHOST, 0).into();
        NatsChild::start(Settings { listen, data: data.into(), credentials: Some(credentials) }).await.unwrap()
    }

    #[tokio::test]
    async fn any_password_or_token_lets_in_only_who_knows_it() {
        let data = tempfile::tempdir().unwrap();
        for (credentials, options) in [
            (Credentials::Token(AWKWARD.into()), ConnectOptions::with_token(AWKWARD.into())),
            (
                Credentials::User { user: "7".into(), password: AWKWARD.into() },
                ConnectOptions::with_user_and_password("7".into(), AWKWARD.into()),
            ),
        ] {
            let child = start(data.path(), credentials).await;
            async_nats::connect(child.url()).await.unwrap_err();
            options.connect(child.url()).await.unwrap();
            let address = child.address;
            child.stop().await;
            TcpListener::bind(address).unwrap();
        }
    }

    #[tokio::test]
    async fn a_dropped_server_makes_way_for_the_next() {
        let data = tempfile::tempdir().unwrap();
        let first = start(data.path(), Credentials::Token("t".into())).await;
        let listen = first.address;
        drop(first);
        NatsChild::start(Settings { listen, data: data.path().into(), credentials: None }).await.unwrap().stop().await;
    }
}
