//! What Claude Code's own files say of things that fire no hook. Neither format is a published interface.

use serde::Deserialize;
use serde_json::Value;
use tenko_schemas::Time;

/// The file `sessions/<pid>.json`. It says `busy` for as long as any subagent runs, and `shell` in place of `idle`
/// while a command runs in the background.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Presence {
    pub(super) session_id: String,
    pub(super) status: String,
    pub(super) status_updated_at: i64,
}

impl Presence {
    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok()
    }
}

/// When the user interrupted, if that is the last thing said in this end of a transcript.
pub fn interrupted_at(tail: &[u8]) -> Option<Time> {
    let mut entries = tail.rsplit(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let last = entries.find(|entry| entry["type"] == "user" || entry["type"] == "assistant")?;
    let content = &last["message"]["content"];
    let text = content.as_str().or_else(|| content.as_array()?.last()?["text"].as_str())?;
    let is_marker = last["type"] == "user" && text.starts_with("[Request interrupted by user");
    last["timestamp"].as_str().filter(|_| is_marker)?.parse().ok()
}
