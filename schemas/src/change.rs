use std::{borrow::Cow, collections::BTreeMap, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{ChangeKind, Health, State, Text, Time, clip};

/// What the hub concluded, with all that a script needs to act on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub id: ChangeId,
    pub kind: ChangeKind,
    /// The log record that caused it.
    pub seq: u64,
    pub time: Time,
    pub source: String,
    /// `null` for a source's own change, and for a finding.
    pub agent: Option<String>,
    pub state: Option<State>,
    pub health: Health,
    pub attention: bool,
    /// `null` at first sight.
    pub was: Option<Was>,
    pub reason: String,
    /// The same from the first need of attention through the recovery.
    pub incident: Option<ChangeId>,
    /// It was already so before the hub first heard of it.
    pub backfill: bool,
    /// When this state and health began, by the evidence. Earlier than `time` for late news.
    pub since: Time,
    pub acknowledged: bool,
    pub silenced: bool,
    /// It has left the default lists. That ends an incident, but is no recovery.
    pub archived: bool,
    pub task: Option<String>,
    pub question: Option<String>,
    pub link: Option<String>,
    pub role: Option<String>,
    pub parent: Option<String>,
    pub holding: Vec<String>,
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Was {
    pub state: Option<State>,
    pub health: Health,
    pub attention: bool,
}

/// Something wrong that is not one agent's health.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Tells it from the source's other findings.
    pub key: String,
    /// Its type, such as `lease_clash`.
    pub name: String,
    pub subject: Option<String>,
    pub message: String,
}

/// Names one change for good. Numbers alone would repeat after a log lost its tail; with the time they do not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChangeId {
    /// Counts from 1, with no gaps.
    pub number: u64,
    pub time: Time,
}

impl fmt::Display for ChangeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}", self.time.0, self.number)
    }
}

impl FromStr for ChangeId {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let parts = || {
            let (time, number) = typed.trim().split_once('-')?;
            let time = Time(u64::from_str_radix(time, 16).ok()?.cast_signed());
            Some(Self { number: u64::from_str_radix(number, 16).ok()?, time })
        };
        parts().ok_or_else(|| format!("{:?} is not the id of a change or an incident", clip(typed, 64)))
    }
}

impl Serialize for ChangeId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { (self.number, self.time).serialize(to) }
    }
}

impl<'de> Deserialize<'de> for ChangeId {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            Text::deserialize(from)?.parse().map_err(D::Error::custom)
        } else {
            Deserialize::deserialize(from).map(|(number, time)| Self { number, time })
        }
    }
}

impl JsonSchema for ChangeId {
    fn schema_name() -> Cow<'static, str> {
        "ChangeId".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}
