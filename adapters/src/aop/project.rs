//! All that is known of one repository's AOP.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use tenko_schemas::{Event, Seconds, Text, Time, limits};

use super::{
    feature::{Feature, HistoryEntry},
    lease::{Lease, Registry, Standing},
};
use crate::{findings::Findings, loose};

/// AOP's own name for work that belongs to no feature.
pub const GLOBAL: &str = "global";

#[derive(Default)]
pub struct Options {
    pub root: String,
    pub turn_timeout: Seconds,
    pub keep_stderr: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Project {
    #[serde(skip)]
    pub options: Options,
    /// The first reading is over, so what is read now is news.
    pub imported: bool,
    pub features: BTreeMap<String, Feature>,
    /// By the name of the file.
    pub leases: BTreeMap<String, Lease>,
    pub registry: Registry,
    pub runs: BTreeMap<String, Run>,
    /// The features and supervisors that have not ended, and so need a last word if their files go.
    pub unended: HashSet<String>,
    pub findings: Findings,
    /// A digest of each agent's latest status. It is not kept, so each start tells the hub the whole present.
    #[serde(skip)]
    pub told: HashMap<String, u64>,
    /// Hashes of the operations sent since the start. The hub knows the earlier ones by their ids.
    #[serde(skip)]
    pub sent_operations: HashSet<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Run {
    /// As it was last seen, since the next run overwrites the file.
    pub lease: Option<SeenLease>,
    pub is_open: bool,
    pub features: BTreeMap<String, Work>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SeenLease {
    pub supervisor: String,
    pub started: Option<Time>,
    pub renewed: Time,
    pub standing: Standing,
}

/// A run's work on one feature.
#[derive(Default, Serialize, Deserialize)]
pub struct Work {
    pub history: Option<HistoryEntry>,
    /// The times of its first and last event or operation.
    pub span: Option<(Time, Time)>,
    pub roles: BTreeMap<String, Worker>,
    /// A digest of the latest `run` event.
    pub told: u64,
}

/// A role's turns in one run, on one feature.
#[derive(Default, Serialize, Deserialize)]
pub struct Worker {
    pub turn: Turn,
    pub turn_since: Time,
    /// The time of its latest line.
    pub seen: Time,
    pub succeeded: Option<Time>,
    /// The latest, until a turn succeeds.
    pub failure: Option<Failure>,
    /// By type of event: when AOP saw it go in circles, and how.
    pub circles: BTreeMap<String, (Time, String)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Turn {
    #[default]
    Between,
    Open,
    Failed,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
    pub timed_out: bool,
    /// That of its line, which tells it from other failures.
    pub position: u64,
}

impl Project {
    /// `None` if its file is gone. `written` is when the file was.
    pub fn take_feature(&mut self, id: &str, reading: Option<(Feature, Time)>) {
        let Some((mut feature, written)) = reading else {
            self.features.remove(id);
            return;
        };
        // From here on `last_updated` is when the status began. A change seen live is news, whatever the file says.
        feature.last_updated = match self.features.get(id) {
            Some(known) if known.status == feature.status => known.last_updated,
            Some(_) => Some(written),
            None => feature.last_updated.or(Some(written)),
        };
        // The newest entry comes first, and wins.
        for entry in feature.run_history.take().into_iter().flatten().rev() {
            let work = work_of(&mut self.runs, &entry.run_id, id);
            work.history = Some(entry);
        }
        self.features.insert(id.to_owned(), feature);
    }

    pub fn take_lease(&mut self, file: &str, lease: Option<Lease>) {
        let Some(lease) = lease else {
            self.leases.remove(file);
            return;
        };
        for feature in lease.features() {
            work_of(&mut self.runs, &lease.run_id, feature);
        }
        self.leases.insert(file.to_owned(), lease);
    }

    /// Notes how each run's lease stands at `now`. True if any stands otherwise than before.
    pub fn weigh_leases(&mut self, now: Time) -> bool {
        let mut leases: Vec<_> = self.leases.values().collect();
        leases.sort_by_key(|lease| lease.renewed());
        let latest: HashMap<&str, &Lease> = leases.into_iter().map(|lease| (&*lease.run_id, lease)).collect();
        let claimed: HashSet<&str> = self.registry.in_force(now).map(|claim| &*claim.run_id).collect();
        let mut has_changed = false;
        for (id, run) in &mut self.runs {
            let seen = latest.get(&**id).map(|lease| SeenLease {
                supervisor: lease.supervisor(),
                started: lease.started_at,
                renewed: lease.renewed(),
                standing: lease.standing(now),
            });
            let is_open = seen.as_ref().map_or_else(|| claimed.contains(&**id), |seen| seen.standing.is_open());
            has_changed |= is_open != run.is_open || (seen.is_some() && seen != run.lease);
            (run.is_open, run.lease) = (is_open, seen.or(run.lease.take()));
        }
        has_changed
    }

    /// Adds the runs and agents that stand otherwise than the hub was told.
    pub fn report(&mut self, now: Time, events: &mut Vec<Event<'static>>) {
        self.report_runs(events);
        self.report_agents(now, events);
    }
}

impl Work {
    pub fn note_time(&mut self, time: Time) {
        let (first, last) = self.span.unwrap_or((time, time));
        self.span = Some((first.min(time), last.max(time)));
    }
}

pub fn work_of<'a>(runs: &'a mut BTreeMap<String, Run>, run: &str, feature: &str) -> &'a mut Work {
    entry(&mut entry(runs, run).features, feature)
}

/// Copies the key only if it is new.
pub fn entry<'a, T: Default>(map: &'a mut BTreeMap<String, T>, key: &str) -> &'a mut T {
    if !map.contains_key(key) {
        map.insert(key.to_owned(), T::default());
    }
    map.get_mut(key).expect("it was just made")
}

pub fn name(text: &str) -> Option<Text<'static>> {
    Some(Text::clipped(text, limits::NAME_BYTES))
}

pub fn prose(text: &str) -> Option<Text<'static>> {
    Some(Text::clipped(text, limits::TEXT_BYTES))
}

/// Dates an event by its evidence.
pub fn dated(event: Event<'static>, at: Time, now: Time) -> Event<'static> {
    Event { at: Some(at), age: Some(loose::age(at, now)), ..event }
}
