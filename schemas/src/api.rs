//! The answers of the HTTP API, shared by the hub, its clients and the OpenAPI document.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Change, ChangeId, Finding, Health, Seconds, Silence, State, Time, WaitingOn};

macro_rules! answers {
    ($($item:item)+) => {$(
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        $item
    )+};
}
pub(crate) use answers;

answers! {
    /// The body of every answer that is not a success.
    pub struct Error {
        pub error: String,
    }

    pub struct Accepted {
        pub accepted: u64,
        /// Pass it as `min_seq` to read what was just written.
        pub seq: u64,
    }

    pub struct Agent {
        pub source: String,
        pub agent: String,
        pub state: State,
        pub health: Health,
        pub attention: bool,
        pub reason: String,
        /// When this state and health began.
        pub since: Time,
        pub incident: Option<ChangeId>,
        pub acknowledged: bool,
        pub silenced: bool,
        pub archived: bool,
        pub first_seen: Time,
        pub last_seen: Time,
        pub last_progress: Time,
        /// What follows if nothing more is heard.
        pub deadline: Option<Time>,
        pub deadline_health: Option<Health>,
        pub native: Option<String>,
        pub task: Option<String>,
        pub step: Option<String>,
        pub run: Option<String>,
        pub waiting_on: Option<WaitingOn>,
        pub question: Option<String>,
        pub link: Option<String>,
        pub error: Option<String>,
        pub context: Option<f64>,
        pub holding: Vec<String>,
        pub role: Option<String>,
        pub parent: Option<String>,
        pub instance: Option<String>,
        pub labels: BTreeMap<String, String>,
        /// The thresholds in force; `null` where no such deadline applies.
        pub every: Option<Seconds>,
        pub late_after: Option<Seconds>,
        pub silent_after: Option<Seconds>,
        pub stall_after: Option<Seconds>,
        /// The rule of the config that overrides its own thresholds.
        pub rule: Option<String>,
        pub tokens_in: u64,
        pub tokens_out: u64,
        pub tokens_cached: u64,
        pub cost_usd: f64,
        pub model: Option<String>,
        /// Per cent used of the fullest budget that covers it.
        pub budget: Option<f64>,
    }

    pub struct Agents {
        pub agents: Vec<Agent>,
        /// How many match, on all pages.
        pub total: u64,
        pub next: Option<String>,
        pub seq: u64,
    }

    /// One entry of a timeline. Its `kind` says which of the optional parts it has.
    pub struct TimelineEntry {
        pub kind: TimelineKind,
        pub seq: u64,
        /// When it happened, by the evidence.
        pub time: Time,
        /// The sender's own timestamp.
        pub at: Option<Time>,
        /// The entry in plain words.
        pub summary: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub change: Option<Change>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub name: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub ok: Option<bool>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub error: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub run: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub detail: Option<Box<RawValue>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub task: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub step: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub holding: Option<Vec<String>>,
    }

    #[derive(Copy, PartialEq, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum TimelineKind {
        /// Has `change`.
        Change,
        /// Has `name`, and may have `ok`, `error`, `run` and `detail`.
        Activity,
        /// The task, step or holdings changed, and are now `task`, `step` and `holding`.
        Status,
    }

    pub struct Timeline {
        pub entries: Vec<TimelineEntry>,
        pub next: Option<String>,
    }

    pub struct Changes {
        pub changes: Vec<Change>,
        /// Pass it as `after` for the next page; `null` on the last.
        pub next: Option<ChangeId>,
    }

    pub struct Source {
        pub source: String,
        /// `ok` or `down`.
        pub health: Health,
        pub attention: bool,
        pub reason: String,
        pub since: Time,
        pub incident: Option<ChangeId>,
        pub acknowledged: bool,
        pub silenced: bool,
        pub intermittent: bool,
        /// `null` for a source that does not vouch.
        pub last_vouch: Option<Time>,
        pub every: Option<Seconds>,
        pub error: Option<String>,
        /// The machines of its adapters. More than one is a mistake.
        pub hosts: Vec<String>,
        pub agents: u64,
        pub events: u64,
        pub refused: u64,
        pub last_refusal: Option<String>,
    }

    pub struct Sources {
        pub sources: Vec<Source>,
        pub seq: u64,
    }

    pub struct Summary {
        pub seq: u64,
        pub agents: u64,
        /// Agents that need attention.
        pub attention: u64,
        pub by_state: BTreeMap<State, u64>,
        pub by_health: BTreeMap<Health, u64>,
        pub sources_down: u64,
        pub findings: u64,
        /// Totals include archived agents, so that they never fall.
        pub tokens_in: u64,
        pub tokens_out: u64,
        pub cost_usd: f64,
        /// The latest change that this answer reflects: follow from here to miss none.
        pub last_change: Option<ChangeId>,
    }

    pub struct OpenFinding {
        pub source: String,
        #[serde(flatten)]
        pub finding: Finding,
        pub detail: Option<serde_json::Value>,
        pub attention: bool,
        pub since: Time,
        pub incident: Option<ChangeId>,
        pub acknowledged: bool,
        pub silenced: bool,
    }

    pub struct Findings {
        pub findings: Vec<OpenFinding>,
        pub seq: u64,
    }

    /// How a receiver of notifications, or the dead man's switch, is doing. Its address is a secret.
    #[derive(Default)]
    pub struct Receiver {
        pub name: String,
        #[serde(rename = "type")]
        pub kind: String,
        /// `null` unless the latest attempt failed.
        pub failing_since: Option<Time>,
        pub error: Option<String>,
        pub last_success: Option<Time>,
        /// Alerts in the message that it has yet to take.
        pub waiting: u64,
        /// Messages that it took.
        pub delivered: u64,
        /// Attempts that failed.
        pub failures: u64,
        /// Messages that were given up, because it kept refusing them as malformed.
        pub dropped: u64,
    }

    pub struct Receivers {
        pub receivers: Vec<Receiver>,
    }

    pub struct ActiveSilence {
        #[serde(flatten)]
        pub silence: Silence,
        pub until: Time,
    }

    /// Asks for a silence. A part of the selector that is left out takes all.
    #[serde(deny_unknown_fields)]
    pub struct NewSilence {
        pub source: Option<String>,
        pub role: Option<String>,
        pub agent: Option<String>,
        #[serde(rename = "for")]
        pub length: Seconds,
        pub note: Option<String>,
    }

    #[serde(deny_unknown_fields)]
    pub struct Acks {
        pub incidents: Vec<ChangeId>,
    }

    /// What an operator did is in the log, and folded.
    pub struct Done {
        pub seq: u64,
        /// A new silence's id.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub id: Option<String>,
    }

    pub struct Probe {
        pub status: String,
    }

    pub struct Silences {
        pub silences: Vec<ActiveSilence>,
        pub seq: u64,
    }
}
