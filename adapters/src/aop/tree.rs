//! Reading what has changed under `.aop/`, a step at a time. Everything here but [`Tree::changed`] blocks.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use tenko_schemas::{Event, Time};

use super::{
    feature::Feature,
    lease::Lease,
    project::{Options, Project},
};
use crate::{
    files::{Hint, Reading, Snapshots, Stamp, Tails, Watch, is_scratch, list, parse_json},
    findings::finding,
};

const EVENTS: &str = "runtime/worker-events";
const LEDGERS: &str = "runtime/operation-ledger";
const REGISTRY: &str = "runtime/lease-registry.json";
const LEASE: &str = "run-lease.json";
const STEP_BYTES: u64 = 1 << 20;
/// The time between two looks at every file grows by this for each, which keeps their cost near constant.
const RESCAN_PER_FILE: Duration = Duration::from_millis(2);
const LONGEST_RESCAN: Duration = Duration::from_secs(60);
/// A file that cannot be parsed becomes a finding when it has stayed so for this long.
const BROKEN_MS: i64 = 60_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Checkpoint {
    project: Project,
    tails: Tails,
    snapshots: Snapshots,
}

/// A file, by its name under `.aop/`. They are read in this order, because a ledger needs the features.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    Feature(String),
    Events(String),
    Ledger(String),
}

impl Job {
    fn of(name: &str) -> Option<Self> {
        let (folder, file) = name.rsplit_once('/').filter(|_| !name.split('/').any(|it| is_scratch(Path::new(it))))?;
        match folder {
            EVENTS if file.ends_with(".jsonl") => Some(Self::Events(name.to_owned())),
            LEDGERS if file.ends_with(".json") => Some(Self::Ledger(name.to_owned())),
            _ if file == "state.md" && !folder.strip_prefix("features/")?.contains('/') => {
                Some(Self::Feature(name.to_owned()))
            }
            _ => None,
        }
    }

    fn name(&self) -> &str {
        let (Self::Feature(name) | Self::Events(name) | Self::Ledger(name)) = self;
        name
    }

    /// The feature, or the run.
    fn id(&self) -> &str {
        match self {
            Self::Feature(name) => &name["features/".len()..name.len() - "/state.md".len()],
            Self::Events(name) => &name[EVENTS.len() + 1..name.len() - ".jsonl".len()],
            Self::Ledger(name) => &name[LEDGERS.len() + 1..name.len() - ".json".len()],
        }
    }
}

pub struct Plan {
    /// The `.aop` folder, if it is not there.
    pub missing: Option<PathBuf>,
    pub is_first: bool,
    /// What a first reading has before it.
    pub bytes: u64,
}

#[derive(Default)]
pub struct Step {
    pub events: Vec<Event<'static>>,
    pub bytes: u64,
    pub more: bool,
    /// All that bears on an agent's health has been read and reported.
    pub is_current: bool,
}

pub struct Tree {
    root: PathBuf,
    folder: PathBuf,
    state: Checkpoint,
    watch: Watch,
    hinted: BTreeSet<PathBuf>,
    rescan_at: Instant,
    queue: VecDeque<Job>,
    /// By file: what the system said when it could not be read.
    unreadable: BTreeMap<String, String>,
    has_caught_up: bool,
    is_unreported: bool,
    is_unsaved: bool,
}

impl Tree {
    pub fn new(root: PathBuf, options: Options, mut state: Checkpoint) -> Self {
        state.project.options = options;
        Self {
            folder: root.join(".aop"),
            root,
            state,
            watch: Watch::new(LONGEST_RESCAN),
            hinted: BTreeSet::new(),
            rescan_at: Instant::now(),
            queue: VecDeque::new(),
            unreadable: BTreeMap::new(),
            has_caught_up: false,
            is_unreported: true,
            is_unsaved: false,
        }
    }

    pub fn unsaved(&mut self) -> Option<&Checkpoint> {
        std::mem::take(&mut self.is_unsaved).then_some(&self.state)
    }

    /// Waits for a change notification.
    pub async fn changed(&mut self) {
        match self.watch.next().await {
            Hint::Paths(paths) => self.hinted.extend(paths),
            Hint::Everything => self.rescan_at = Instant::now(),
        }
    }

    /// Decides which files the next steps look at.
    pub fn plan(&mut self) -> anyhow::Result<Plan> {
        ensure!(self.root.is_dir(), "waiting for the folder {:?}, which is not there; check `root`", self.root);
        let exists = self.folder.try_exists().with_context(|| format!("cannot read {:?}", self.folder))?;
        // The root is busy with the project's own files, so it is watched only for `.aop` to appear.
        if !exists {
            self.watch.folder(&self.root);
        }
        let mut jobs: BTreeSet<_> = self.queue.iter().cloned().chain(self.live_jobs()).collect();
        for path in std::mem::take(&mut self.hinted) {
            match self.name_of(&path).and_then(Job::of) {
                Some(job) => _ = jobs.insert(job),
                None if path.starts_with(&self.folder) && path.is_dir() => self.rescan_at = Instant::now(),
                None => {}
            }
        }
        if Instant::now() >= self.rescan_at {
            jobs.extend(self.every_job()?);
            self.rescan_at = Instant::now() + RESCAN_PER_FILE.saturating_mul(jobs.len() as u32);
        }
        self.queue = jobs.into_iter().collect();
        let is_first = !self.has_caught_up;
        let unread = |job: &Job| Some(self.state.tails.unread(job.name(), self.stamp(job.name())?.bytes));
        let bytes = if is_first { self.queue.iter().filter_map(unread).sum() } else { 0 };
        Ok(Plan { missing: (!exists).then(|| self.folder.clone()), is_first, bytes })
    }

    fn name_of<'a>(&self, path: &'a Path) -> Option<&'a str> {
        path.strip_prefix(&self.folder).ok()?.to_str()
    }

    fn stamp(&self, name: &str) -> Option<Stamp> {
        Stamp::of(&self.folder.join(name)).ok().flatten()
    }

    fn list(&mut self, folder: &str) -> anyhow::Result<Vec<PathBuf>> {
        let folder = self.folder.join(folder);
        self.watch.folder(&folder);
        list(&folder).with_context(|| format!("cannot read {folder:?}"))
    }

    fn every_job(&mut self) -> anyhow::Result<Vec<Job>> {
        self.watch.folder(&self.folder);
        let mut paths = self.list("features")?;
        paths.retain(|feature| self.watch.folder(feature));
        paths.iter_mut().for_each(|feature| feature.push("state.md"));
        paths.extend(self.list(EVENTS)?.into_iter().chain(self.list(LEDGERS)?));
        let known =
            self.state.snapshots.names().chain(self.state.tails.held()).chain(self.unreadable.keys().map(|it| &**it));
        Ok(paths.iter().filter_map(|path| self.name_of(path)).chain(known).filter_map(Job::of).collect())
    }

    /// The files of the runs that leases name. They are looked at in every poll, notified or not.
    fn live_jobs(&self) -> Vec<Job> {
        let names = self.state.project.leases.values().flat_map(|lease| {
            let states = lease.features().map(|feature| format!("features/{feature}/state.md"));
            states.chain([format!("{EVENTS}/{}.jsonl", lease.run_id), format!("{LEDGERS}/{}.json", lease.run_id)])
        });
        names.filter_map(|name| Job::of(&name)).collect()
    }

    pub fn step(&mut self) -> anyhow::Result<Step> {
        let mut step = Step::default();
        self.read_leases()?;
        let mut is_behind = false;
        if self.has_caught_up {
            for job in self.live_jobs().iter().filter(|job| !matches!(job, Job::Ledger(_))) {
                is_behind |= self.read(job, &mut step);
            }
        }
        while let Some(job) = self.queue.pop_front() {
            let is_large = || self.stamp(job.name()).is_some_and(|stamp| stamp.bytes > STEP_BYTES);
            // What has been read does not wait for a large ledger.
            let must_wait = matches!(job, Job::Ledger(_)) && !step.events.is_empty() && is_large();
            if must_wait || step.bytes >= STEP_BYTES || self.read(&job, &mut step) {
                self.queue.push_front(job);
                break;
            }
        }
        // A lease that changed meanwhile may speak of lines that were not there yet.
        is_behind |= self.read_leases()?;
        step.more = is_behind || !self.queue.is_empty();
        self.has_caught_up |= !step.more;
        step.is_current = self.has_caught_up && !is_behind;
        if step.is_current {
            let (now, faults) = (Time::now(), self.faults());
            let project = &mut self.state.project;
            if project.weigh_leases(now) | std::mem::take(&mut self.is_unreported) {
                project.report(now, &mut step.events);
                (project.imported, self.is_unsaved) = (true, true);
            }
            project.report_findings(faults, now, &mut step.events);
        }
        self.is_unsaved |= !step.events.is_empty();
        Ok(step)
    }

    /// True if the file has more.
    fn read(&mut self, job: &Job, step: &mut Step) -> bool {
        let (name, id, path, now) = (job.name(), job.id(), self.folder.join(job.name()), Time::now());
        let Checkpoint { project, tails, snapshots } = &mut self.state;
        let (mut bytes, mut has_changed) = (0, false);
        let more = match job {
            Job::Events(_) => {
                let read = tails.read(name, &path, |line| project.take_line(id, line, now, &mut step.events));
                read.inspect(|progress| bytes = progress.bytes).map(|progress| progress.more)
            }
            Job::Ledger(_) => {
                let take = |text: &str| {
                    bytes = text.len() as u64;
                    project.take_ledger(id, text, now, &mut step.events)
                };
                snapshots.read(name, &path, take).map(|_| false)
            }
            Job::Feature(_) => snapshots.read(name, &path, Feature::parse).map(|reading| {
                if let Some(reading) = news(reading) {
                    project.take_feature(id, reading);
                    has_changed = true;
                }
                false
            }),
        };
        step.bytes += bytes;
        self.is_unreported |= has_changed || bytes > 0;
        self.unless_unreadable(name, more).unwrap_or(false)
    }

    /// True if any has changed.
    fn read_leases(&mut self) -> anyhow::Result<bool> {
        let mut folders = self.list("runtime")?;
        folders.retain(|folder| self.watch.folder(folder));
        let listed = folders.iter().filter_map(|folder| self.name_of(folder)).chain(["runtime"]);
        let names: BTreeSet<_> =
            listed.map(|folder| format!("{folder}/{LEASE}")).chain(self.state.project.leases.keys().cloned()).collect();
        let mut has_changed = false;
        for name in names {
            let instance = name.rsplit('/').nth(1).filter(|folder| *folder != "runtime").unwrap_or("default");
            let reading =
                self.state.snapshots.read(&name, &self.folder.join(&name), |text| Lease::parse(text, instance));
            if let Some(reading) = self.unless_unreadable(&name, reading).and_then(news) {
                // The lease that is replaced may be the only word of how its run ended.
                self.state.project.take_lease(&name, reading.and_then(|(lease, _)| lease));
                self.state.project.weigh_leases(Time::now());
                has_changed = true;
            }
        }
        let reading = self.state.snapshots.read(REGISTRY, &self.folder.join(REGISTRY), |text| parse_json(text));
        if let Some(reading) = self.unless_unreadable(REGISTRY, reading).and_then(news) {
            self.state.project.registry = reading.map(|(registry, _)| registry).unwrap_or_default();
            has_changed = true;
        }
        self.is_unreported |= has_changed;
        Ok(has_changed)
    }

    /// One file that cannot be read must not hide the others.
    fn unless_unreadable<T>(&mut self, name: &str, outcome: io::Result<T>) -> Option<T> {
        match &outcome {
            Ok(_) => _ = self.unreadable.remove(name),
            Err(cause) => {
                if self.unreadable.insert(name.to_owned(), cause.to_string()).is_none() {
                    tracing::warn!("cannot read {:?}: {cause}", self.folder.join(name));
                }
            }
        }
        outcome.ok()
    }

    /// Findings about the files themselves.
    fn faults(&self) -> Vec<Event<'static>> {
        let Checkpoint { tails, snapshots, .. } = &self.state;
        let is_old = |name: &str| self.stamp(name).is_some_and(|stamp| Time::now().0 - stamp.modified().0 >= BROKEN_MS);
        let broken = snapshots.problems().filter(|(name, _)| is_old(name));
        let unreadable = self.unreadable.iter().map(|(name, cause)| (&**name, &**cause)).chain(broken);
        let unreadable = unreadable.map(|(name, cause)| finding("unreadable_file", name, &format!("{name}: {cause}")));
        let skipped = tails.skipped().filter(|(name, ..)| self.stamp(name).is_some()).map(|(name, count, last)| {
            let message = format!("{name}: {count} skipped, the last being {last}");
            Event { attention: Some(false), ..finding("skipped_lines", name, &message) }
        });
        unreadable.chain(skipped).collect()
    }
}

/// `Some(None)` for a file that has gone.
fn news<T>(reading: Reading<T>) -> Option<Option<(T, Time)>> {
    match reading {
        Reading::Changed(value, written) => Some(Some((value, written))),
        Reading::Gone => Some(None),
        Reading::Same => None,
    }
}
