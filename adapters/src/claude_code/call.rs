//! One hook call. A field that is not named here is never read, so it cannot leave the machine.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned, de::IgnoredAny};
use serde_json::value::RawValue;
use tenko_schemas::limits;

/// Short enough for a session's id and a subagent's to make one name.
const ID_BYTES: usize = limits::NAME_BYTES / 2 - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hook {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    PostToolBatch,
    Elicitation,
    ElicitationResult,
    Notification,
    SubagentStart,
    SubagentStop,
    Stop,
    StopFailure,
    SessionEnd,
    #[serde(other)]
    Other,
}

impl Hook {
    /// The hooks to register. `WorktreeCreate` must never be one: it replaces Claude Code's own work.
    pub const WANTED: [Self; 15] = [
        Self::SessionStart,
        Self::UserPromptSubmit,
        Self::PreToolUse,
        Self::PermissionRequest,
        Self::PostToolUse,
        Self::PostToolUseFailure,
        Self::PostToolBatch,
        Self::Elicitation,
        Self::ElicitationResult,
        Self::Notification,
        Self::SubagentStart,
        Self::SubagentStop,
        Self::Stop,
        Self::StopFailure,
        Self::SessionEnd,
    ];
}

#[derive(Deserialize)]
pub struct Call<'a> {
    pub session_id: String,
    #[serde(rename = "hook_event_name")]
    pub hook: Hook,
    #[serde(default, deserialize_with = "or_absent")]
    pub cwd: Option<PathBuf>,
    #[serde(default, deserialize_with = "or_absent")]
    pub(super) transcript_path: Option<PathBuf>,
    pub(super) agent_id: Option<String>,
    #[serde(default, deserialize_with = "or_absent")]
    pub(super) agent_type: Option<String>,
    #[serde(default, deserialize_with = "or_absent")]
    pub(super) source: Option<String>,
    #[serde(default, deserialize_with = "or_absent")]
    pub(super) notification_type: Option<String>,
    #[serde(default, deserialize_with = "or_absent")]
    pub(super) tool_name: Option<String>,
    #[serde(default, deserialize_with = "or_absent")]
    pub(super) tool_use_id: Option<String>,
    #[serde(default, deserialize_with = "or_absent")]
    pub(super) duration_ms: Option<f64>,
    #[serde(default, deserialize_with = "or_absent")]
    pub(super) background_tasks: Option<Vec<IgnoredAny>>,
    #[serde(default, deserialize_with = "or_absent")]
    error: Option<String>,
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
}

/// A detail whose shape has changed is no reason to lose the call.
fn or_absent<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_str(<&RawValue>::deserialize(from)?.get()).ok())
}

impl<'a> Call<'a> {
    pub fn parse(json: &'a str) -> anyhow::Result<Self> {
        let mut call: Self = serde_json::from_str(json).context("not a hook call")?;
        call.agent_id.take_if(|id| id.is_empty());
        call.agent_type.take_if(|name| name.is_empty());
        call.tool_use_id.take_if(|id| id.is_empty() || id.len() > limits::NAME_BYTES);
        for id in [Some(&call.session_id), call.agent_id.as_ref()].into_iter().flatten() {
            ensure!((1..=ID_BYTES).contains(&id.len()), "a session's or subagent's id has 1 to {ID_BYTES} bytes");
        }
        Ok(call)
    }

    pub(super) fn tool(&self) -> &str {
        let name = self.tool_name.as_deref().filter(|name| !name.is_empty());
        tenko_schemas::clip(name.unwrap_or("tool"), limits::NAME_BYTES)
    }

    /// Tells apart calls of one tool, for a `PermissionRequest` has no `tool_use_id`. It stays on this machine.
    pub(super) fn input_hash(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.tool_input.map_or("", RawValue::get).as_bytes())
    }

    /// How long the tool call says that it may take.
    pub(super) fn timeout_ms(&self) -> Option<f64> {
        #[derive(Deserialize)]
        struct Input {
            timeout: Option<serde_json::Value>,
            timeout_ms: Option<serde_json::Value>,
        }
        let input: Input = serde_json::from_str(self.tool_input?.get()).ok()?;
        let timeout = input.timeout.or(input.timeout_ms)?;
        timeout.as_f64().or_else(|| timeout.as_str()?.parse().ok()).filter(|millis| *millis > 0.0)
    }

    /// The type of an API error, such as `rate_limit`. Anything longer than a word could quote the conversation.
    pub(super) fn error_type(&self) -> &str {
        let is_word = |word: &&str| word.len() <= 40 && word.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
        self.error.as_deref().filter(is_word).unwrap_or("unknown")
    }
}
