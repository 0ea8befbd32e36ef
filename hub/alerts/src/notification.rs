//! What a receiver is told, before it is put in that receiver's format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenko_schemas::{Change, ChangeId, Health, Time};

/// One message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notification {
    /// The same in every attempt, from any hub.
    pub id: String,
    pub time: Time,
    /// The most urgent first. Never empty.
    pub notices: Vec<Notice>,
}

/// The news of one agent, source or finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub news: News,
    pub trouble: Trouble,
    /// Whether the trouble goes on.
    pub open: bool,
    /// What the receiver was told before, if this takes its place.
    pub replaces: Option<Trouble>,
    /// The latest that is known.
    pub change: Arc<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    Firing,
    Flapping,
    Reminder,
    /// It has stopped flapping, well or not.
    Settled,
    Resolved,
    /// Only for a receiver that keeps a list of what is open.
    Archived,
}

/// What is or was wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub health: Health,
    pub since: Time,
    pub incident: Option<ChangeId>,
    /// As it was then, since Alertmanager knows an alert by its labels.
    pub role: Option<String>,
}

impl Trouble {
    pub fn of(change: &Change) -> Self {
        Self { health: change.health, since: change.since, incident: change.incident, role: change.role.clone() }
    }
}

impl Notification {
    /// `None` if there is nothing to tell.
    pub fn new(receiver: &str, time: Time, mut notices: Vec<Notice>) -> Option<Self> {
        notices.sort_by_key(|notice| (!notice.open, notice.news, notice.trouble.health, notice.change.id));
        let seed = format!("{receiver} {} {}", time.0, notices.first()?.change.id);
        Some(Self { id: format!("msg_{:032x}", xxhash_rust::xxh3::xxh3_128(seed.as_bytes())), time, notices })
    }

    pub fn is_open(&self) -> bool {
        self.notices[0].open
    }
}
