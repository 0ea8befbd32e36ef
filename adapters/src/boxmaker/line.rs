//! One line of `bxctl`'s standard error, in any of serde's spellings of an enum.

use serde_json::Value;
use tenko_schemas::{clip, limits};

use crate::{files::decode, loose};

const TAG_KEYS: [&str; 5] = ["type", "event", "kind", "tag", "t"];
const ERROR_BYTES: usize = 500;

/// It has no room for the model's text.
#[derive(Debug, PartialEq)]
pub enum Line {
    Output,
    ToolCallStarted {
        name: String,
    },
    ToolResult {
        name: String,
        class: Option<String>,
        truncated: Option<bool>,
    },
    ThinkingCapped {
        tokens: Option<u64>,
    },
    CacheLoss {
        expected: Option<u64>,
        got: Option<u64>,
    },
    Retrying {
        attempt: Option<u64>,
        after_ms: u64,
        error: Option<String>,
    },
    WaitingForASlot,
    /// A record that is no known event, such as the closing one.
    Record(Option<Usage>),
    Error(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    pub tokens_in: Option<u64>,
    pub tokens_out: Option<u64>,
    pub tokens_cached: Option<u64>,
}

impl Line {
    /// `None` for a line that is neither JSON nor an error.
    pub fn read(line: &[u8]) -> Option<Self> {
        let line = decode(line);
        let line = line.trim();
        if let Some(error) = line.strip_prefix("bxctl:") {
            return Some(Self::Error(clip(error.trim(), ERROR_BYTES).to_owned()));
        }
        let json: Value = serde_json::from_str(line).ok()?;
        let Some(fields) = json.as_object() else { return Self::of_variant(json.as_str()?, &Value::Null) };
        let external =
            || fields.iter().next().filter(|_| fields.len() == 1).and_then(|(tag, it)| Self::of_variant(tag, it));
        let tagged = || {
            let adjacent = fields.values().find(|value| value.is_object()).filter(|_| fields.len() == 2);
            TAG_KEYS.iter().find_map(|key| Self::of_variant(json[key].as_str()?, adjacent.unwrap_or(&json)))
        };
        Some(tagged().or_else(external).unwrap_or_else(|| Self::Record(find_usage(&json, 3))))
    }

    fn of_variant(tag: &str, fields: &Value) -> Option<Self> {
        let name = || loose::name(&fields["name"]).unwrap_or_else(|| "tool".to_owned());
        Some(match tag.replace('_', "").to_ascii_lowercase().as_str() {
            "reasoning" | "content" | "progress" => Self::Output,
            "toolcallstarted" => Self::ToolCallStarted { name: name() },
            "toolresult" => Self::ToolResult {
                name: name(),
                class: loose::text(&fields["class"], 64),
                truncated: fields["truncated"].as_bool(),
            },
            "thinkingcapped" => Self::ThinkingCapped { tokens: count(&fields["tokens"]) },
            "cacheloss" => Self::CacheLoss { expected: count(&fields["expected"]), got: count(&fields["got"]) },
            "retrying" => Self::Retrying {
                attempt: count(&fields["attempt"]),
                after_ms: count(&fields["after_ms"]).unwrap_or(0),
                error: loose::text(&fields["error"], ERROR_BYTES),
            },
            "queued" | "waiting" => Self::WaitingForASlot,
            _ => return None,
        })
    }
}

fn count(value: &Value) -> Option<u64> {
    loose::number(value).map(|count| (count as u64).min(limits::COUNT))
}

/// The first object, down to `depth`, that counts tokens under one of the usual names.
fn find_usage(record: &Value, depth: u8) -> Option<Usage> {
    let first = |names: &[&str]| names.iter().find_map(|name| count(&record[name]));
    let usage = Usage {
        tokens_in: first(&["tokens_in", "input_tokens", "prompt_tokens"]),
        tokens_out: first(&["tokens_out", "output_tokens", "completion_tokens"]),
        tokens_cached: first(&["tokens_cached", "cached_tokens"]),
    };
    if usage.tokens_in.is_some() || usage.tokens_out.is_some() {
        return Some(usage);
    }
    record.as_object()?.values().find_map(|inner| find_usage(inner, depth.checked_sub(1)?))
}
