//! The answer of `/v1/report`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::words::ReportBy as By;
use crate::{State, Time, api::answers};

answers! {
    pub struct Report {
        /// The period that it covers. It is shorter than was asked if history begins later.
        pub since: Time,
        pub until: Time,
        pub by: By,
        /// The costliest first, then by tokens, then by time in incidents.
        pub rows: Vec<Row>,
        /// How many rows there are with no `limit`.
        pub groups: u64,
        /// Of all of those.
        pub total: Row,
    }

    /// Times are summed over its agents, and count only what lies within the period.
    #[schemars(rename = "ReportRow")]
    pub struct Row {
        pub source: Option<String>,
        pub agent: Option<String>,
        pub role: Option<String>,
        pub agents: u64,
        pub seconds_in_state: BTreeMap<State, f64>,
        /// Those that were open at any time in the period.
        pub incidents: u64,
        pub incident_seconds: f64,
        pub longest_incident_seconds: f64,
        /// In the state `blocked`, or `waiting` on a `person`.
        pub waiting_on_person_seconds: f64,
        pub tokens_in: u64,
        pub tokens_out: u64,
        pub tokens_cached: u64,
        pub cost_usd: f64,
    }
}
