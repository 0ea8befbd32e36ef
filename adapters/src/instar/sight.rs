//! What one look at an instar project shows.

use serde_json::Value;
use tenko_schemas::Time;

use crate::{files::decode, loose};

/// What `/health` gave.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Probe {
    #[default]
    Shut,
    /// The port is open, but gave no answer of instar's in time.
    Mute,
    Booting,
    Up {
        degraded: bool,
        /// In milliseconds.
        uptime: Option<i64>,
        /// When it answered.
        at: Time,
    },
}

impl Probe {
    pub fn read(body: &[u8], at: Time) -> Self {
        let answer: Value = serde_json::from_str(&decode(body)).unwrap_or_default();
        match (answer["phase"].as_str(), answer["status"].as_str()) {
            (Some("booting"), _) => Self::Booting,
            (_, Some(status @ ("ok" | "degraded"))) => {
                let uptime = loose::number(&answer["uptime"]).map(|millis| millis.min(1e13) as i64);
                Self::Up { degraded: status == "degraded", uptime, at }
            }
            _ => Self::Mute,
        }
    }
}

/// The files under `.instar/`. One that is there but empty or half written is `Some(Value::Null)`.
#[derive(Debug, Default)]
pub struct Files {
    pub sleep_request: Option<Value>,
    pub slept_marker: Option<Value>,
    pub wake_request: Option<Value>,
    pub restart_request: Option<Value>,
    pub planned_exit: Option<Value>,
    pub restart_count: Option<Value>,
    /// How many messages wait for the server. `None` while their file is being written.
    pub held_messages: Option<usize>,
    /// The process that `lifeline.lock` names, if it is dead.
    pub dead_lifeline: Option<i32>,
}

/// The field `name` of a flag file, as a time.
pub fn stamp(file: &Option<Value>, name: &str) -> Option<Time> {
    loose::time(&file.as_ref()?[name])
}

/// Whether there is a request that has not expired.
pub fn is_pending(request: &Option<Value>, now: Time) -> bool {
    request.is_some() && stamp(request, "expiresAt").is_none_or(|expiry| expiry >= now)
}
