//! What the fold knows of one agent.

use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tenko_schemas::{ChangeId, Event, State, Text, Time, WaitingOn};

use crate::{
    Recorded, SourceId, Told, Totals,
    budgets::Spent,
    clock::Clock,
    health::Quiet,
    rules::{Promised, Thresholds},
    tokens::Processes,
};

/// Moments with no `_at` in their name are on the elapsed clock.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Agent {
    pub name: CompactString,
    pub source: SourceId,
    pub state: State,
    pub status: Arc<Status>,
    pub profile: Arc<Profile>,
    pub totals: Totals,
    pub last_seen_at: Time,
    pub last_progress_at: Time,
    /// When it last went into the archive.
    pub archived_at: Time,
    /// What the latest change said of it.
    pub told: Told,
    /// The change that announced it. Its number stands for the agent in history.
    pub first_change: ChangeId,
    /// The heads of its chains in history; 0 for none.
    pub last_change: u64,
    pub last_note: u64,
    pub recorded: Recorded,
    pub(crate) thresholds: Thresholds,
    pub(crate) first_seen: i64,
    pub(crate) seen: i64,
    pub(crate) state_since: i64,
    /// The sender's timestamp on its latest status.
    pub(crate) said_at: Option<Time>,
    /// On the watched clock.
    pub(crate) progress: i64,
    pub(crate) quiet: Quiet,
    pub(crate) stalled: bool,
    pub(crate) archived: bool,
    /// A hash of the machine that relays its events.
    pub(crate) host: u32,
    pub(crate) processes: Processes,
    /// One bit for each budget and expectation of the policy that selects it.
    pub(crate) budgets: u64,
    pub(crate) expectations: u64,
    pub(crate) spent: Box<[Spent]>,
    /// Old news has changed it, and the rest of the record may change it again.
    #[serde(skip)]
    pub(crate) unsettled: bool,
}

impl Agent {
    pub(crate) fn new(name: &str, source: SourceId, clock: &Clock, age: i64) -> Self {
        let seen = clock.elapsed - age;
        Self {
            name: name.into(),
            source,
            first_seen: clock.elapsed,
            seen,
            state_since: seen,
            progress: clock.watched - age,
            last_seen_at: clock.time_of(seen),
            last_progress_at: clock.time_of(seen),
            ..Self::default()
        }
    }

    pub(crate) fn is_announced(&self) -> bool {
        self.last_change != 0
    }
}

/// The part of a status that the next one replaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub native: Option<Box<str>>,
    pub task: Option<Box<str>>,
    pub step: Option<Box<str>>,
    pub run: Option<Box<str>>,
    pub waiting_on: Option<WaitingOn>,
    pub question: Option<Box<str>>,
    pub link: Option<Box<str>>,
    pub error: Option<Box<str>>,
    pub context: Option<f64>,
    pub holding: Box<[Box<str>]>,
    pub(crate) promised: Promised,
}

pub(crate) fn boxed(text: &Option<Text>) -> Option<Box<str>> {
    text.as_deref().map(Box::from)
}

fn same(kept: &Option<Box<str>>, given: &Option<Text>) -> bool {
    kept.as_deref() == given.as_deref()
}

impl Status {
    pub(crate) fn of(event: &Event) -> Self {
        Self {
            native: boxed(&event.native),
            task: boxed(&event.task),
            step: boxed(&event.step),
            run: boxed(&event.run),
            waiting_on: event.waiting_on,
            question: boxed(&event.question),
            link: boxed(&event.link),
            error: boxed(&event.error),
            context: event.context,
            holding: event.holding.iter().flatten().map(|id| Box::from(&**id)).collect(),
            promised: event.promise().into(),
        }
    }

    /// Whether `event` shows no progress in its words.
    pub(crate) fn has_work_of(&self, event: &Event) -> bool {
        same(&self.task, &event.task)
            && same(&self.step, &event.step)
            && same(&self.native, &event.native)
            && same(&self.run, &event.run)
    }

    pub(crate) fn has_rest_of(&self, event: &Event) -> bool {
        self.promised == event.promise().into()
            && (self.waiting_on, self.context) == (event.waiting_on, event.context)
            && same(&self.question, &event.question)
            && same(&self.link, &event.link)
            && same(&self.error, &event.error)
            && self.holding.iter().map(|id| &**id).eq(event.holding.iter().flatten().map(|id| &**id))
    }
}

/// What stays until an event says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub role: Option<Box<str>>,
    pub parent: Option<Box<str>>,
    pub instance: Option<Box<str>>,
    pub model: Option<Box<str>>,
    /// Sorted by name.
    pub labels: Box<[(CompactString, CompactString)]>,
}

impl Profile {
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|label| label.0 == name).map(|label| label.1.as_str())
    }

    /// Takes what a status gives. True if the role changed.
    pub(crate) fn update(profile: &mut Arc<Self>, event: &Event) -> bool {
        let differs = |kept: &Option<Box<str>>, given: &Option<Text>| given.is_some() && !same(kept, given);
        if differs(&profile.parent, &event.parent) {
            Arc::make_mut(profile).parent = boxed(&event.parent);
        }
        if differs(&profile.instance, &event.instance) {
            Arc::make_mut(profile).instance = boxed(&event.instance);
        }
        if let Some(labels) = &event.labels
            && !labels.iter().eq(profile.labels.iter().map(|(name, value)| (&**name, &**value)))
        {
            Arc::make_mut(profile).labels = labels.iter().map(|(name, value)| (name.into(), value.into())).collect();
        }
        let new_role = differs(&profile.role, &event.role);
        if new_role {
            Arc::make_mut(profile).role = boxed(&event.role);
        }
        new_role
    }
}
