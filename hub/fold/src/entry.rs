//! What the fold hands to history.

use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tenko_schemas::{Change, ChangeId, ChangeKind, Finding, Time, Was};

use crate::{Profile, Spend, Status, Told};

#[derive(Clone, Debug)]
pub enum Entry {
    Change(Arc<ChangeRecord>),
    Note(Note),
    /// At most one a minute for each agent and source, and one when an agent is archived.
    Spend(Spend),
    Run(RunEvent),
}

/// A [`Change`] as it is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChangeRecord {
    pub id: ChangeId,
    pub kind: ChangeKind,
    pub seq: u64,
    pub source: CompactString,
    pub agent: Option<CompactString>,
    /// The numbers of the agent's first change and of its change before this one; 0 for none.
    pub agent_number: u64,
    pub previous: u64,
    pub told: Told,
    pub was: Option<Was>,
    /// With `was`, what the counts lose by this change.
    pub was_archived: bool,
    pub backfill: bool,
    /// The sender's own timestamp.
    pub at: Option<Time>,
    pub status: Arc<Status>,
    pub profile: Arc<Profile>,
    pub finding: Option<Box<Finding>>,
}

impl ChangeRecord {
    pub fn to_change(&self) -> Change {
        let Self { told, status, profile, .. } = self;
        Change {
            id: self.id,
            kind: self.kind,
            seq: self.seq,
            time: self.id.time,
            source: self.source.to_string(),
            agent: self.agent.as_deref().map(String::from),
            state: told.state,
            health: told.health,
            attention: told.attention,
            was: self.was,
            reason: told.reason.to_string(),
            incident: told.incident,
            backfill: self.backfill,
            since: told.since,
            acknowledged: told.acknowledged,
            silenced: told.silenced,
            archived: told.archived,
            task: owned(&status.task),
            question: owned(&status.question),
            link: owned(&status.link),
            role: owned(&profile.role),
            parent: owned(&profile.parent),
            holding: status.holding.iter().map(ToString::to_string).collect(),
            labels: profile.labels.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            finding: self.finding.as_deref().cloned(),
        }
    }
}

pub(crate) fn owned(text: &Option<Box<str>>) -> Option<String> {
    text.as_deref().map(String::from)
}

/// A line of an agent's timeline that is not a change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    /// Counts from 1, with no gaps.
    pub number: u64,
    /// The same agent's note before this one; 0 for none.
    pub previous: u64,
    /// The agent's latest change at the time, which orders its notes among its changes.
    pub after_change: u64,
    pub seq: u64,
    pub logged: Time,
    /// When it happened, by the evidence.
    pub time: Time,
    pub at: Option<Time>,
    pub body: NoteBody,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NoteBody {
    /// `detail` is JSON.
    Activity {
        name: CompactString,
        ok: Option<bool>,
        error: Option<Box<str>>,
        run: Option<Box<str>>,
        detail: Option<Box<str>>,
    },
    /// The task, step or holdings changed.
    Status(Arc<Status>),
}

/// An event of kind `run` or `operation`, or an activity with a `run`, that is no duplicate.
#[derive(Clone, Debug)]
pub struct RunEvent {
    pub seq: u64,
    pub logged: Time,
    /// The event as it was sent; it is valid.
    pub json: Box<[u8]>,
}
