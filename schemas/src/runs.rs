//! Runs: the answers of `/v1/runs`, and how a large response travels.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Invalid, Outcome, Seconds, Time, api::answers, clip, limits};

/// JSON text at most doubles when it is put in a string, and then still fits in an event.
const PART_BYTES: usize = 400 * 1024;

answers! {
    /// A piece of a response's JSON text. The operation is listed once its last part has come.
    pub struct ResponsePart {
        /// From 0.
        pub index: u32,
        pub count: u32,
        /// The size of the whole response. If the parts hold less, it was cut.
        pub bytes: u64,
        pub text: String,
    }

    /// One run's work on one subject.
    pub struct Run {
        pub source: String,
        pub run: String,
        pub subject: String,
        /// The system's own word, or `active`, `completed`, `failed` or `interrupted`; `unknown` until it has said.
        pub status: String,
        pub open: bool,
        pub started_at: Time,
        pub ended_at: Option<Time>,
        pub error: Option<String>,
        pub events: Tally,
        pub operations: Tally,
    }

    #[derive(Copy, Default)]
    pub struct Tally {
        pub total: u64,
        /// An event that repeats a failure does not count again. Each failed operation does.
        pub failed: u64,
        /// Those with the fingerprint of an earlier one.
        pub repeated: u64,
        pub latest: Option<Time>,
    }

    pub struct Runs {
        /// The latest start first.
        pub runs: Vec<Run>,
        pub next: Option<String>,
    }

    /// A run's two lists.
    #[derive(Copy, PartialEq, Eq)]
    #[serde(rename_all = "lowercase")]
    pub enum Section {
        Events,
        Operations,
    }

    /// An event or an operation.
    pub struct Entry {
        /// Its place in the order of arrival, from 0.
        pub number: u64,
        pub time: Time,
        /// The type of event, or the tool.
        pub name: String,
        pub outcome: Outcome,
        pub agent: Option<String>,
        pub role: Option<String>,
        pub error: Option<String>,
        pub took: Option<Seconds>,
        /// An operation's id.
        pub key: Option<String>,
        pub fingerprint: Option<String>,
        /// It is this one, from 1, of the `attempts` that share its fingerprint.
        pub attempt: u64,
        pub attempts: u64,
        /// An event's detail or an operation's response. A list leaves a large one out.
        pub detail: Option<Box<RawValue>>,
        /// The size of the detail as it was sent.
        pub detail_bytes: u64,
        /// The detail was over the limit, and `detail` is a string with the start of its JSON text.
        pub cut: bool,
    }

    pub struct Entries {
        pub run: Run,
        /// The newest first.
        pub entries: Vec<Entry>,
        /// How many match, on all pages.
        pub total: u64,
        pub has_more: bool,
        /// These three count the whole list, whatever the filters.
        pub names: BTreeMap<String, u64>,
        pub roles: BTreeMap<String, u64>,
        pub outcomes: BTreeMap<Outcome, u64>,
    }
}

impl Section {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Operations => "operations",
        }
    }
}

impl ResponsePart {
    /// The parts of a response's JSON text, cut at the limit. Send one operation event for each, in order.
    pub fn split(json: &str) -> Vec<Self> {
        let mut rest = clip(json, limits::RESPONSE_BYTES);
        let mut texts = Vec::new();
        while !rest.is_empty() || texts.is_empty() {
            let text = clip(rest, PART_BYTES);
            rest = &rest[text.len()..];
            texts.push(text);
        }
        let (count, bytes) = (texts.len() as u32, json.len() as u64);
        (0..).zip(texts).map(|(index, text)| Self { index, count, bytes, text: text.to_owned() }).collect()
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        if self.index < self.count && self.count <= limits::RESPONSE_PARTS {
            return Ok(());
        }
        let problem = format!("`index` must be below `count`, and `count` at most {}", limits::RESPONSE_PARTS);
        Err(Invalid::new("response_part", problem))
    }
}
