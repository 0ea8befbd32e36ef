//! When to look: at once on a change notification, and at everything now and then, since some never come.

use std::{
    collections::{BTreeSet, HashMap},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};

/// Writes come in bursts, and one look serves them all.
const GATHER: Duration = Duration::from_millis(10);
const QUEUED_PATHS: usize = 4096;

#[derive(Debug, PartialEq, Eq)]
pub enum Hint {
    Paths(BTreeSet<PathBuf>),
    Everything,
}

pub struct Watch {
    /// `None` where the system has no notifications to spare. The rescan then finds each change.
    watcher: Option<RecommendedWatcher>,
    /// Each folder with what tells it from one made again under its name, which needs a new watch.
    folders: HashMap<PathBuf, (u64, Option<SystemTime>)>,
    changed: mpsc::Receiver<PathBuf>,
    rescan_every: Duration,
    rescan_at: Instant,
    warned: bool,
}

impl Watch {
    /// The first hint is [`Hint::Everything`], at once.
    pub fn new(rescan_every: Duration) -> Self {
        let (sender, changed) = mpsc::channel(QUEUED_PATHS);
        let forward = move |event: notify::Result<notify::Event>| {
            for path in event.into_iter().flat_map(|event| event.paths) {
                // A full queue is noticed by its reader, who then looks at everything.
                let _ = sender.try_send(path);
            }
        };
        // The adapter's own reading must not wake it.
        let watcher = RecommendedWatcher::new(forward, notify::Config::default().with_event_kinds(EventKindMask::CORE))
            .inspect_err(|cause| tracing::warn!("no change notifications ({cause}); files are read at each poll"))
            .ok();
        Self { watcher, folders: HashMap::new(), changed, rescan_every, rescan_at: Instant::now(), warned: false }
    }

    /// Watches the entries of `folder`, and says whether it exists. Call it before each look at the folder.
    pub fn folder(&mut self, folder: &Path) -> bool {
        let Some(found) = std::fs::metadata(folder).ok().filter(|found| found.is_dir()) else {
            self.folders.remove(folder);
            return false;
        };
        let identity = (found.ino(), found.created().ok());
        if let Some(watcher) = &mut self.watcher
            && self.folders.get(folder) != Some(&identity)
        {
            self.folders.insert(folder.to_owned(), identity);
            if let Err(cause) = watcher.watch(folder, RecursiveMode::NonRecursive)
                && !std::mem::replace(&mut self.warned, true)
            {
                tracing::warn!("no change notifications for {folder:?} ({cause}); it is read at each poll");
            }
        }
        true
    }

    /// Waits until there is something to look at. A hint lost by cancelling this is made up for by the rescan.
    pub async fn next(&mut self) -> Hint {
        let mut paths = BTreeSet::new();
        tokio::select! {
            Some(path) = self.changed.recv() => {
                paths.insert(path);
                sleep(GATHER).await;
            }
            () = sleep_until(self.rescan_at) => {}
        }
        let queued = self.changed.len();
        paths.extend(std::iter::from_fn(|| self.changed.try_recv().ok()).take(queued));
        if queued < QUEUED_PATHS && Instant::now() < self.rescan_at {
            return Hint::Paths(paths);
        }
        self.rescan_at = Instant::now() + self.rescan_every;
        Hint::Everything
    }
}
