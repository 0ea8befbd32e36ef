//! NATS subjects and stream names.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Change, ChangeKind};

/// The stream that holds the log.
pub const LOG_STREAM: &str = "TENKO_LOG";
pub const LOG_SUBJECTS: [&str; 2] = ["tenko.events.>", "tenko.hub.>"];
/// The stream that holds changes, updates and findings.
pub const CHANGES_STREAM: &str = "TENKO_CHANGES";
pub const CHANGES_SUBJECTS: [&str; 3] = ["tenko.changes.>", "tenko.updates.>", "tenko.findings.>"];
/// The stream that holds what each receiver has been told.
pub const ALERTS_STREAM: &str = "TENKO_ALERTS";
pub const ALERTS_PREFIX: &str = "tenko.alerts.";
/// The stream that holds the snapshots behind which the log is trimmed.
pub const SNAPSHOTS_STREAM: &str = "TENKO_SNAPSHOTS";
pub const SNAPSHOTS_PREFIX: &str = "tenko.snapshots.";

pub const EVENTS_PREFIX: &str = "tenko.events.";
/// Events of any source that a hub took over HTTP.
pub const POSTED: &str = "tenko.hub.posted";
/// Ticks, policy and what operators do.
pub const CONTROL: &str = "tenko.hub.control";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

pub fn events(source: &str) -> String {
    [EVENTS_PREFIX, source].concat()
}

/// `name` as one token of a subject, or one segment of a URL's path.
pub fn token(name: &str) -> impl std::fmt::Display {
    utf8_percent_encode(name, ESCAPED)
}

pub fn change(change: &Change) -> String {
    let tree = match change.kind {
        ChangeKind::Change => "tenko.changes.",
        ChangeKind::Update => "tenko.updates.",
        ChangeKind::Finding => "tenko.findings.",
    };
    let mut subject = [tree, change.health.as_str(), ".", &change.source].concat();
    if let Some(agent) = &change.agent {
        subject.push('.');
        subject.extend(utf8_percent_encode(agent, ESCAPED));
    }
    subject
}
