//! What the hub's parts share, and starting and stopping them.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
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

use crate::{Trouble, Unavailable, files, follower, ingest::Intake, keeper, log::Log, publisher, saver, ticker};

/// How long a request waits for the fold.
const FOLD_WAIT: Duration = Duration::from_secs(10);
/// How long a cluster may take to choose its leaders.
const CLUSTER_WAIT: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(250);

pub struct Settings {
    /// It exists, and is this hub's alone.
    pub data: PathBuf,
    pub replicas: usize,
    /// The NATS server is this hub's alone, with its store in the data folder.
    pub owns_nats: bool,
    /// The log's cap, in bytes. With none, a log that exists keeps its own.
    pub log_size: Option<u64>,
    /// A record stays in the log for at least this long, unless the log fills.
    pub keep_log: Duration,
    /// An empty projection may go on with a log that has lost its beginning.
    pub accepts_loss: bool,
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
    /// The projection has its place in the log.
    pub joined: bool,
    /// It has folded all that the log held when it found that place, under the policy of its config.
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
    /// Why the hub cannot write to the log.
    pub fault: watch::Sender<Option<String>>,
    pub(crate) intake: Intake,
    /// Wakes the saver.
    pub(crate) piled_up: Notify,
    /// Wakes the keeper.
    pub(crate) log_has_grown: Notify,
    pub(crate) must_rejoin: AtomicBool,
    pub(crate) snapshot_turn: parking_lot::Mutex<()>,
}

impl Hub {
    /// It tells `doing` what holds it up.
    pub async fn open(
        client: async_nats::Client,
        settings: Settings,
        stop: CancellationToken,
        doing: impl Fn(&str),
    ) -> anyhow::Result<Arc<Self>> {
        let log = Log::new(client, settings.replicas, settings.log_size);
        open_streams(&log, &doing).await?;
        doing("reading its projection");
        let file = settings.data.join(files::PROJECTION);
        let projection = tokio::task::block_in_place(|| Projection::open(&file))
            .with_context(|| format!("cannot open {}", file.display()))?;
        Ok(Arc::new(Self {
            id: own_id(&settings.data.join(files::ID)).context("cannot keep the hub's id in the data folder")?,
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
            fault: watch::Sender::default(),
            piled_up: Notify::new(),
            log_has_grown: Notify::new(),
            must_rejoin: AtomicBool::new(false),
            snapshot_turn: parking_lot::Mutex::default(),
        }))
    }

    /// Runs until `stop` or a fault, and ends with a checkpoint. Call it once senders can reach the hub: its
    /// ticks say that they could.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        let mut parts = JoinSet::new();
        let hub = self.clone();
        parts.spawn(async move { hub.until_stopped(keeper::run(&hub)).await });
        let hub = self.clone();
        parts.spawn(async move { hub.until_stopped(ticker::run(&hub)).await });
        let hub = self.clone();
        parts.spawn(async move { hub.until_stopped(publisher::run(&hub)).await });
        let hub = self.clone();
        parts.spawn(async move { hub.until_stopped(hub.start()).await });
        self.fold_beside(parts).await
    }

    /// Folds what the log holds now, and does nothing else.
    pub async fn catch_up(self: Arc<Self>) -> anyhow::Result<()> {
        let (mut parts, hub) = (JoinSet::new(), self.clone());
        let end = self.log.events().await?.cached_info().state.last_sequence;
        parts.spawn(async move {
            let mut progress = hub.progress.subscribe();
            let reached = progress.wait_for(|progress| progress.joined && progress.seq >= end);
            let is_done = hub.stop.run_until_cancelled(reached).await.is_some();
            hub.stop.cancel();
            anyhow::ensure!(is_done, "it was interrupted");
            Ok(())
        });
        self.fold_beside(parts).await
    }

    async fn fold_beside(self: Arc<Self>, mut parts: JoinSet<anyhow::Result<()>>) -> anyhow::Result<()> {
        let (hub, runtime) = (self.clone(), tokio::runtime::Handle::current());
        // The fold has a thread of its own.
        parts.spawn_blocking(move || runtime.block_on(hub.until_stopped(follower::run(&hub))));
        let hub = self.clone();
        parts.spawn(async move { hub.until_stopped(saver::run(&hub)).await });
        while let Some(part) = parts.join_next().await {
            // A panic may have left a record half folded, which must not reach a checkpoint.
            part.unwrap_or_else(|_| std::process::abort()).inspect_err(|_| self.stop.cancel())?;
        }
        self.at_once(|projection| projection.checkpoint()).await.context("cannot write the last checkpoint")
    }

    async fn until_stopped(&self, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
        self.stop.run_until_cancelled(work).await.unwrap_or(Ok(()))
    }

    /// Has the follower look afresh at the projection, the log and the snapshots.
    pub(crate) fn rejoin(&self) {
        self.must_rejoin.store(true, Ordering::Relaxed);
    }

    /// Stops answering and publishing, until the projection has caught up again.
    pub(crate) fn stand_down(&self) {
        self.progress.send_modify(|progress| (progress.joined, progress.started) = (false, false));
        set(&self.is_current, false);
        set(&self.leads, false);
    }

    async fn start(&self) -> anyhow::Result<()> {
        let (mut progress, mut joined) = (self.progress.subscribe(), self.progress.subscribe());
        loop {
            progress.wait_for(|progress| progress.joined && !progress.started).await?;
            tokio::select! {
                biased;
                _ = joined.wait_for(|progress| !progress.joined) => {}
                started = self.get_current() => started?,
            }
        }
    }

    /// Catches up with the log, and logs the policy if the log has none or this hub's config has changed.
    async fn get_current(&self) -> anyhow::Result<()> {
        let (file, policy) = (self.settings.data.join(files::POLICY), &self.settings.policy);
        let logged: Policy =
            fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        self.log_and_fold(&HubEvent::Tick { hub: self.id.clone() }).await?;
        if logged != *policy || self.projection.peek(|view| view.policy().is_none()) {
            self.log_and_fold(&HubEvent::Policy { policy: policy.clone() }).await?;
            fs::write(&file, serde_json::to_vec(policy)?)
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        self.progress.send_modify(|progress| progress.started = progress.joined);
        self.is_current.send_replace(true);
        follower::announce(self);
        Ok(())
    }

    async fn log_and_fold(&self, event: &HubEvent) -> anyhow::Result<()> {
        let mut trouble = Trouble::default();
        let seq = loop {
            match self.log.control(event).await {
                Ok(seq) => break seq,
                Err(cause) => {
                    _ = trouble
                        .news(Some(&cause))
                        .inspect(|cause| tracing::warn!("cannot write to the log yet: {cause}"))
                }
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
        let Progress { seq: at, behind, started, .. } = *self.progress.borrow();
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
}

/// The servers of a cluster take connections before they can keep a stream, and two hubs may make one at once.
async fn open_streams(log: &Log, doing: impl Fn(&str)) -> anyhow::Result<()> {
    let server = log.client.server_info();
    let wait = if server.cluster.is_some() && server.jetstream { CLUSTER_WAIT } else { RETRY };
    let (deadline, mut trouble) = (tokio::time::Instant::now() + wait, Trouble::default());
    loop {
        let opening = async {
            // No change may be older than the stream that is to hold it.
            log.changes().await?;
            log.events().await?;
            log.snapshots().await?;
            log.replicate().await
        };
        let Err(cause) = opening.await else { return Ok(()) };
        if tokio::time::Instant::now() >= deadline {
            let advice = "; see that all servers of the cluster run, and restart any that has not joined it";
            anyhow::bail!("{cause:#}{}", if wait == CLUSTER_WAIT { advice } else { "" });
        }
        if let Some(cause) = trouble.news(Some(&cause)).filter(|_| wait == CLUSTER_WAIT) {
            let notice = format!("waiting for the cluster: {cause}");
            tracing::warn!("{notice}");
            doing(&notice);
        }
        tokio::time::sleep(RETRY).await;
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
