//! The flags that pick agents, or their changes.

use serde::{Serialize, Serializer};
use tenko_schemas::{Health, State};

/// It serialises as the hub's query.
#[derive(clap::Args, Default, PartialEq, Serialize)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only these sources, separated by commas
    #[arg(long, value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "commas")]
    pub source: Vec<String>,
    /// Only these states: starting, working, draining, waking, idle, waiting, blocked, sleeping, done, failed, offline
    #[arg(long, value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "commas")]
    state: Vec<State>,
    /// Only these healths: failed, hung, lost, stalled, blocked, unknown, late, ok
    #[arg(long, value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "commas")]
    health: Vec<Health>,
    /// Only these roles
    #[arg(long, value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "commas")]
    role: Vec<String>,
    /// Only what needs attention
    #[arg(long, short)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    attention: bool,
    /// Only agents with this text in their name, source, task, step, role or a label
    #[arg(long = "search", short = 'q', alias = "q", value_name = "TEXT")]
    q: Option<String>,
}

impl Filters {
    pub fn is_only_attention(&self) -> bool {
        *self == Self { attention: true, ..Self::default() }
    }
}

pub fn commas<S: Serializer>(words: &[impl ToString], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&words.iter().map(|word| word.to_string().trim().to_owned()).collect::<Vec<_>>().join(","))
}
