use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

use crate::{Kind, Promise, Seconds, State, Text, Time, WaitingOn, runs::ResponsePart};

/// One report from a producer. Unknown fields are ignored, and `null` is the same as absent.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Event<'a> {
    /// The system it comes from: 1 to 64 of `A-Z a-z 0-9 _ -`.
    pub source: Text<'a>,
    /// What the event reports. The default is `status`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    /// Who it is about, case-sensitive. Required for `status`, `heartbeat`, `activity` and `usage`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Text<'a>>,
    /// An event whose id this agent already has is ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Text<'a>>,
    /// The sender's own timestamp. It is shown, and never used for liveness.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
    /// How old the evidence already was when it was published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub age: Option<Seconds>,
    /// The process or session that speaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<Text<'a>>,
    /// The machine of the adapter that relays it, to tell apart two that share a source name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Text<'a>>,
    /// Names an ordered input of this source, such as a file. Goes with `position`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Text<'a>>,
    /// An event is ignored unless this is above every earlier position of its `cursor`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<u64>,
    /// Status: what the agent is doing. Required. Run: an ended state ends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// Status, run: the system's own word for the state. Operation: `partial` for a success with warnings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native: Option<Text<'a>>,
    /// Status: what it works on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Text<'a>>,
    /// Status: where it is in that work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Text<'a>>,
    /// Status, activity, run, operation: the run's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Text<'a>>,
    /// Status: what it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<WaitingOn>,
    /// Status: what it asks of a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<Text<'a>>,
    /// Status: where to answer or look.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<Text<'a>>,
    /// Status: how full its context window is, from 0 to 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<f64>,
    /// Status: ids of the work that it has taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holding: Option<Vec<Text<'a>>>,
    /// Status, source: how often it promises to report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<Seconds>,
    /// Status: the silence after which it is late.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_after: Option<Seconds>,
    /// Status: the silence after which it is hung or lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silent_after: Option<Seconds>,
    /// Status: the time with no progress after which it is stalled. 0 is never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall_after: Option<Seconds>,
    /// Status: the process's running total. Usage: an amount to add.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens_in: Option<u64>,
    /// As `tokens_in`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens_out: Option<u64>,
    /// Status: its role, which stays. Activity: the role that acted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Text<'a>>,
    /// Status: the agent that started it, as `agent` or `source/agent`. It stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Text<'a>>,
    /// Status: labels, which stay until a status gives others. Source: its `host`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Labels<'a>>,
    /// Activity: what happened. Operation: the tool. Finding: its type. Required for each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Text<'a>>,
    /// Activity, operation: whether it succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ok: Option<bool>,
    /// Activity, operation, finding: any JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Box<RawValue>>,
    /// Activity: false if it is no progress. Heartbeat: true if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<bool>,
    /// Usage: how many of `tokens_in` came from a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens_cached: Option<u64>,
    /// Usage: an amount to add.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// Usage: the model that was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Text<'a>>,
    /// Source: true vouches that all it knows up to now is in the log. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up: Option<bool>,
    /// Source: with `up` false, says that it is still reading and has met no fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starting: Option<bool>,
    /// Source, status, activity, run, operation: what went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Text<'a>>,
    /// Run, operation, finding: what it is about. Activity: the run's subject, if not the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Text<'a>>,
    /// Finding, operation: tells it from the source's others. Required for a finding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Text<'a>>,
    /// Finding: false clears it. The default is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open: Option<bool>,
    /// Finding: what is wrong, in plain words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Text<'a>>,
    /// Finding: false if it is only for information. The default is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attention: Option<bool>,
    /// Run: when it began, if that is not the time of its first event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_started: Option<Time>,
    /// Run: true if its end is a guess, which must not replace an end that was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inferred: Option<bool>,
    /// Activity, operation: how long it took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub took: Option<Seconds>,
    /// Activity, operation: a later one of the same run with the same fingerprint is a repeat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Text<'a>>,
    /// Operation: a piece of a response that is too large for `detail`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_part: Option<Box<ResponsePart>>,
    /// Usage, nesting: its place among amounts that hold one another, of which only one level counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nesting: Option<Box<Nesting>>,
}

/// A piece of work, such as a span of a trace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Nesting {
    /// Tells it from the source's others. Its usage counts once.
    pub key: String,
    /// The key of the work that it is part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
}

impl<'a> Event<'a> {
    /// An event of `kind`, for an adapter's shell to put its source on.
    pub fn new(kind: Kind) -> Self {
        Self { kind: Some(kind), ..Self::default() }
    }

    pub fn about(kind: Kind, agent: impl Into<Text<'a>>) -> Self {
        Self { agent: Some(agent.into()), ..Self::new(kind) }
    }

    pub fn status(agent: impl Into<Text<'a>>, state: State) -> Self {
        Self { agent: Some(agent.into()), state: Some(state), ..Self::default() }
    }

    pub fn activity(agent: impl Into<Text<'a>>, name: impl Into<Text<'a>>) -> Self {
        Self { name: Some(name.into()), ..Self::about(Kind::Activity, agent) }
    }

    pub fn kind(&self) -> Kind {
        self.kind.unwrap_or_default()
    }

    pub fn promise(&self) -> Promise {
        let Self { every, late_after, silent_after, stall_after, .. } = *self;
        Promise { every, late_after, silent_after, stall_after }
    }
}

/// Names and values, sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, JsonSchema)]
#[schemars(with = "BTreeMap<String, String>")]
pub struct Labels<'a>(Vec<(Text<'a>, Text<'a>)>);

impl Labels<'_> {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|label| label.0 == name).map(|label| label.1)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }
}

impl<'a> From<Vec<(Text<'a>, Text<'a>)>> for Labels<'a> {
    fn from(mut labels: Vec<(Text<'a>, Text<'a>)>) -> Self {
        labels.sort_by(|a, b| a.0.cmp(&b.0));
        labels.dedup_by(|a, b| a.0 == b.0);
        Self(labels)
    }
}

impl<'a, N: Into<Text<'a>>, V: Into<Text<'a>>> FromIterator<(N, V)> for Labels<'a> {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(labels: I) -> Self {
        labels.into_iter().map(|(name, value)| (name.into(), value.into())).collect::<Vec<_>>().into()
    }
}

impl Serialize for Labels<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Labels<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Labels<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object of labels")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut labels = Vec::new();
                while let Some((name, value)) = map.next_entry::<Text, &RawValue>()? {
                    // Scripts send a pid as a number, so numbers and booleans count as their spelling.
                    let value = match value.get().as_bytes()[0] {
                        b'n' => continue,
                        b'"' | b'{' | b'[' => serde_json::from_str(value.get())
                            .map_err(|_| de::Error::custom("a label's value must be text or a number"))?,
                        _ => value.get().into(),
                    };
                    labels.push((name, value));
                }
                Ok(labels.into())
            }
        }

        from.deserialize_map(Visitor)
    }
}
