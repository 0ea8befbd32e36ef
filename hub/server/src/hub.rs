//! What the hub's parts share, and starting and stopping them.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use tenko_schemas::{HubEvent, Policy};
use tenko_store::Projection;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use crate::{Unavailable, follower, ingest::Intake, log::Log, publisher, saver, ticker};

/// How long a request waits for the fold.
const FOLD_WAIT: Duration = Duration::from_secs(10);

pub struct Settings {
    /// It exists, and is this hub's alone.
    pub data: PathBuf,
    pub replicas: usize,
    pub policy: Policy,
    /// How the receivers of notifications are doing.
    pub receivers: tenko_alerts::Statuses,
}

/// How far the fold has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub seq: u64,
    /// Records in the log after `seq`.
    pub behind: u64,
    /// It has folded all that the log held when the hub started, under the policy of its config.
    pub started: bool,
}

pub struct Hub {
    pub projection: Projection,
    pub log: Log,
    /// Names this hub in its ticks. It stays the same across restarts.
    pub id: String,
    pub settings: Settings,
    pub stop: CancellationToken,
    pub progress: watch::Sender<Progress>,
    /// The number of the latest change.
    pub last_change: watch::Sender<u64>,
    /// How long the oldest record that is known to be unfolded has waited.
    pub lag: watch::Sender<Duration>,
    /// NATS answers, and the fold is at most a few seconds behind the log.
    pub is_current: watch::Sender<bool>,
    /// The log names this hub as the one that publishes changes and notifies.
    pub leads: watch::Sender<bool>,
    pub(crate) intake: Intake,
    /// Wakes the saver.
    pub(crate) piled_up: Notify,
}

impl Hub {
    pub async fn open(
        client: async_nats::Client,
        settings: Settings,
        stop: CancellationToken,
    ) -> anyhow::Result<Arc<Self>> {
        let log = Log::new(client, settings.replicas);
        // No change may be older than the stream that is to hold it.
        log.changes().await?;
        log.events().await?;
        let file = settings.data.join("projection.redb");
        let projection = tokio::task::block_in_place(|| Projection::open(&file))
            .with_context(|| format!("cannot open {}", file.display()))?;
        Ok(Arc::new(Self {
            id: own_id(&settings.data.join("hub-id")).context("cannot keep the hub's id in the data folder")?,
            last_change: watch::Sender::new(projection.peek(|view| view.core.last_change.number)),
            intake: Intake::new(log.clone()),
            projection,
            log,
            settings,
            stop,
            progress: watch::Sender::default(),
            lag: watch::Sender::default(),
            is_current: watch::Sender::default(),
            leads: watch::Sender::default(),
            piled_up: Notify::new(),
        }))
    }

    /// Runs until `stop` or a fault, and ends with a checkpoint. Call it once senders can reach the hub: its
    /// ticks say that they could.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        let mut parts = JoinSet::new();
        let (hub, runtime) = (self.clone(), tokio::runtime::Handle::current());
        // The fold has a thread of its own.
        parts.spawn_blocking(move || runtime.block_on(hub.until_stopped(follower::run(&hub))));
        let hub = self.clone();
        parts.spawn(async move { hub.until_stopped(saver::run(&hub)).await });
        let hub = self.clone();
        parts.spawn(async move { hub.until_stopped(ticker::run(&hub)).await });
        let hub = self.clone();
        parts.spawn(async move { hub.until_stopped(publisher::run(&hub)).await });
        let hub = self.clone();
        parts.spawn(async move { hub.until_stopped(hub.start()).await });
        while let Some(part) = parts.join_next().await {
            // A panic may have left a record half folded, which must not reach a checkpoint.
            part.unwrap_or_else(|_| std::process::abort()).inspect_err(|_| self.stop.cancel())?;
        }
        self.blocking(|projection| projection.checkpoint()).await.context("cannot write the last checkpoint")
    }

    async fn until_stopped(&self, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
        self.stop.run_until_cancelled(work).await.unwrap_or(Ok(()))
    }

    /// Catches up with the log, and logs the policy if the log has none or this hub's config has changed.
    async fn start(&self) -> anyhow::Result<()> {
        let (file, policy) = (self.settings.data.join("policy.json"), &self.settings.policy);
        let logged: Policy =
            fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        self.log_and_fold(&HubEvent::Tick { hub: self.id.clone() }).await?;
        if logged != *policy || self.projection.peek(|view| view.policy().is_none()) {
            self.log_and_fold(&HubEvent::Policy { policy: policy.clone() }).await?;
        }
        fs::write(&file, serde_json::to_vec(policy)?).with_context(|| format!("cannot write {}", file.display()))?;
        self.progress.send_modify(|progress| progress.started = true);
        self.is_current.send_replace(true);
        follower::announce(self);
        Ok(())
    }

    async fn log_and_fold(&self, event: &HubEvent) -> anyhow::Result<()> {
        let seq = loop {
            match self.log.control(event).await {
                Ok(seq) => break seq,
                Err(cause) => tracing::warn!("cannot write to the log yet: {cause:#}"),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        self.progress.subscribe().wait_for(|progress| progress.seq >= seq).await?;
        Ok(())
    }

    /// Waits, for a bounded time, until the hub has started and the fold has reached `seq`.
    pub async fn reach(&self, seq: u64) -> Result<(), Unavailable> {
        let is_there = |progress: &Progress| progress.started && progress.seq >= seq;
        if is_there(&self.progress.borrow()) {
            return Ok(());
        }
        let mut progress = self.progress.subscribe();
        if tokio::time::timeout(FOLD_WAIT, progress.wait_for(is_there)).await.is_ok() {
            return Ok(());
        }
        let Progress { seq: at, behind, started } = *self.progress.borrow();
        Err(Unavailable(match started {
            true => format!("the fold is at record {at}, and has not reached `min_seq` {seq}"),
            false => format!("the hub is catching up with its log: it is at record {at}, with {behind} to go"),
        }))
    }

    /// Logs what an operator does, and waits until it is folded. Returns its `seq`.
    pub async fn operate(&self, event: &HubEvent) -> Result<u64, Unavailable> {
        let seq = self.log.control(event).await.map_err(Unavailable::of_log)?;
        self.reach(seq).await?;
        Ok(seq)
    }

    /// Runs work on the projection off the async threads.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Projection) -> T + Send + 'static,
    ) -> T {
        let hub = self.clone();
        match tokio::task::spawn_blocking(move || work(&hub.projection)).await.map_err(|failed| failed.try_into_panic())
        {
            Ok(outcome) => outcome,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop the caller.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

/// Sets a watched value, and wakes its watchers only if that changes it.
pub(crate) fn set<T: PartialEq>(watched: &watch::Sender<T>, value: T) {
    watched.send_if_modified(|held| *held != value && std::mem::replace(held, value) != *held);
}

fn own_id(file: &Path) -> io::Result<String> {
    if let Some(id) = fs::read_to_string(file).ok().filter(|id| !id.trim().is_empty()) {
        return Ok(id.trim().to_owned());
    }
    let id = format!("{:012x}", fastrand::u64(..1 << 48));
    fs::write(file, &id).map(|()| id)
}
