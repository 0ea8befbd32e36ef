use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ChangeId, Policy, Seconds, Selector};

/// A record that only a hub writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum HubEvent {
    /// Proves that a hub was watching.
    Tick {
        #[serde(default)]
        hub: String,
    },
    /// The thresholds in force from here on.
    Policy { policy: Policy },
    /// An operator has seen these incidents.
    Ack { incidents: Vec<ChangeId> },
    /// Starts a silence, or replaces the one with its id. One of no length ends it.
    Silence(Silence),
    /// Archives one agent or, with no agent, a source and all that it has.
    Forget { source: String, agent: Option<String> },
    /// Stands for an event that could not be read.
    Refused { source: Option<String>, error: String },
}

impl HubEvent {
    pub const KINDS: &[&str] = &["tick", "policy", "ack", "silence", "forget", "refused"];
}

/// Keeps what it selects from notifying anyone for a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Silence {
    pub id: String,
    #[serde(flatten)]
    pub selector: Selector,
    #[serde(rename = "for")]
    pub length: Seconds,
    #[serde(default)]
    pub note: String,
}
