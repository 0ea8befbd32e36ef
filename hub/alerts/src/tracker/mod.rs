//! Decides what one receiver is told, and when. It does no I/O and is handed the time.

mod alert;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use tenko_schemas::{Change, Seconds, Time};

use self::alert::{Alert, Step};
use crate::{
    NotifyConfig,
    filter::Filter,
    notification::{News, Notice},
};

/// A group that keeps growing is sent after this many times `group_wait`.
const LONGEST_GROUP: i64 = 3;

/// A receiver's settings. Lengths of time are milliseconds.
#[derive(Clone)]
pub struct Rules {
    filter: Filter,
    lasted: i64,
    repeat: Option<i64>,
    group_wait: i64,
    recovered_for: i64,
    flap_window: i64,
}

impl Rules {
    pub fn new(config: &NotifyConfig) -> anyhow::Result<Self> {
        let repeat = config.repeat.map(Seconds::millis);
        ensure!(
            repeat.is_none_or(|repeat| repeat >= 1000),
            "repeat must be at least 1 s; leave it out for no reminders"
        );
        let group_wait = config.group_wait.map_or(5_000, Seconds::millis);
        Ok(Self {
            filter: Filter::new(config)?,
            lasted: config.lasted.map_or(0, Seconds::millis),
            repeat,
            group_wait,
            recovered_for: config.recovered_for.map_or(6 * group_wait, Seconds::millis),
            flap_window: config.flap_window.map_or(600_000, Seconds::millis),
        })
    }
}

fn after(time: Time, millis: i64) -> Time {
    Time(time.0 + millis)
}

type Key = Arc<str>;

fn key(change: &Change) -> Key {
    match (&change.finding, &change.agent) {
        (Some(finding), _) => format!("{}!{}", change.source, finding.key).into(),
        (None, Some(agent)) => format!("{}/{agent}", change.source).into(),
        (None, None) => change.source.as_str().into(),
    }
}

/// What must outlive a hub. It holds all that needs attention, taken by the filter or not, so the filter may change.
#[derive(Clone, Serialize, Deserialize)]
pub struct Memory {
    /// What was over before then is none of this receiver's business.
    watching_since: Time,
    alerts: BTreeMap<Key, Entry>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
struct Entry {
    alert: Alert,
    /// Its place in the schedule.
    #[serde(skip)]
    due: Option<Time>,
}

impl Memory {
    pub fn new(now: Time) -> Self {
        Self { watching_since: now, alerts: BTreeMap::new() }
    }
}

/// Alerts with news, waiting for others to join them.
struct Group {
    keys: BTreeSet<Key>,
    opened: Time,
    last_joined: Time,
}

pub struct Tracker {
    rules: Rules,
    memory: Memory,
    schedule: BTreeSet<(Time, Key)>,
    group: Option<Group>,
}

impl Tracker {
    pub fn new(rules: Rules, memory: Memory, now: Time) -> Self {
        let mut tracker = Self { rules, memory, schedule: BTreeSet::new(), group: None };
        for key in tracker.memory.alerts.keys().cloned().collect::<Vec<_>>() {
            let since = tracker.memory.watching_since;
            tracker.update(key, now, |alert, rules| alert.assess(now, rules, since));
        }
        tracker
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Takes in a change that came about at `at`.
    pub fn hear(&mut self, change: Change, at: Time) {
        let (key, since) = (key(&change), self.memory.watching_since);
        if change.attention || self.memory.alerts.contains_key(&key) {
            self.update(key, at, |alert, rules| alert.hear(change, at, rules, since));
        }
    }

    /// When to call [`poll`](Self::poll) next.
    pub fn deadline(&self) -> Option<Time> {
        self.schedule.first().map(|(due, _)| *due).into_iter().chain(self.group_closes()).min()
    }

    /// The notices of one message, if it is time for one. From here on they count as told.
    pub fn poll(&mut self, now: Time) -> Vec<Notice> {
        while let Some((_, key)) = self.schedule.first().filter(|(due, _)| *due <= now).cloned() {
            self.schedule.pop_first();
            match self.next(&key, now) {
                Some((due, Step::Tell(_))) if due <= now => self.join_group(key, now),
                _ => self.update(key, now, |_, _| ()),
            }
        }
        let closed = self.group_closes().is_some_and(|closes| closes <= now);
        let Some(group) = self.group.take_if(|_| closed) else { return Vec::new() };
        let mut news = BTreeMap::new();
        for key in group.keys {
            match self.next(&key, now) {
                Some((due, Step::Tell(told))) if due <= now => _ = news.insert(key, told),
                _ => self.update(key, now, |_, _| ()),
            }
        }
        // One reminder names all that is open, or a large fleet would be reminded without a pause.
        if news.values().any(|told| *told == News::Reminder) {
            let waits = |key: &&Key| matches!(self.next(key, now), Some((_, Step::Tell(News::Reminder))));
            news.extend(self.memory.alerts.keys().filter(waits).map(|key| (key.clone(), News::Reminder)));
        }
        news.into_iter().map(|(key, told)| self.update(key, now, |alert, _| alert.tell(told, now))).collect()
    }

    /// All that the receiver takes to be open.
    pub fn open(&self) -> Vec<Notice> {
        self.memory.alerts.values().filter_map(|entry| entry.alert.as_told()).collect()
    }

    fn next(&self, key: &Key, now: Time) -> Option<(Time, Step)> {
        self.memory.alerts.get(key)?.alert.next(&self.rules, now)
    }

    fn join_group(&mut self, key: Key, now: Time) {
        let group = self.group.get_or_insert(Group { keys: BTreeSet::new(), opened: now, last_joined: now });
        if group.keys.insert(key) {
            group.last_joined = now;
        }
    }

    fn group_closes(&self) -> Option<Time> {
        let (group, wait) = (self.group.as_ref()?, self.rules.group_wait);
        Some(after(group.last_joined, wait).min(after(group.opened, LONGEST_GROUP * wait)))
    }

    /// Changes one alert, and keeps its place in the schedule right.
    fn update<T>(&mut self, key: Key, now: Time, change: impl FnOnce(&mut Alert, &Rules) -> T) -> T {
        let entry = self.memory.alerts.entry(key.clone()).or_default();
        let outcome = change(&mut entry.alert, &self.rules);
        if let Some(due) = entry.due.take() {
            self.schedule.remove(&(due, key.clone()));
        }
        match entry.alert.next(&self.rules, now) {
            Some((due, Step::Forget)) if due <= now => _ = self.memory.alerts.remove(&key),
            Some((due, _)) => {
                entry.due = Some(due);
                self.schedule.insert((due, key));
            }
            None => {}
        }
        outcome
    }
}
