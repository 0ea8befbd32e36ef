//! The log records of Claude Code, Codex and Gemini CLI. Every other record is passed over.

use std::hash::{Hash, Hasher};

use opentelemetry_proto::tonic::{
    collector::logs::v1::ExportLogsServiceRequest, common::v1::any_value::Value, logs::v1::LogRecord,
};
use tenko_schemas::{Event, Kind};
use xxhash_rust::xxh3::Xxh3Default;

use super::{
    Output,
    attributes::{Attributes, time},
};

/// How one tool spells what it reports.
struct Sender {
    prefix: &'static str,
    source: &'static str,
    agent: &'static str,
    usage_record: &'static str,
    /// The parts of each total, which do not overlap.
    tokens_in: &'static [&'static str],
    tokens_out: &'static [&'static str],
    tokens_cached: &'static str,
    tool_record: &'static str,
    tool: &'static str,
}

const SENDERS: [Sender; 3] = [
    // Its input count leaves out what was read from the cache or written to it.
    Sender {
        prefix: "claude_code.",
        source: crate::claude_code::SOURCE,
        agent: "session.id",
        usage_record: "api_request",
        tokens_in: &["input_tokens", "cache_read_tokens", "cache_creation_tokens"],
        tokens_out: &["output_tokens"],
        tokens_cached: "cache_read_tokens",
        tool_record: "tool_result",
        tool: "tool_name",
    },
    // Its counts already hold the cached and the reasoning tokens, and its `tool_token_count` is the total.
    Sender {
        prefix: "codex.",
        source: "codex",
        agent: "conversation.id",
        usage_record: "sse_event",
        tokens_in: &["input_token_count"],
        tokens_out: &["output_token_count"],
        tokens_cached: "cached_token_count",
        tool_record: "tool_result",
        tool: "tool_name",
    },
    // Its input count holds the cached tokens, but thoughts and the prompts of tools are counted apart.
    Sender {
        prefix: "gemini_cli.",
        source: "gemini-cli",
        agent: "session.id",
        usage_record: "api_response",
        tokens_in: &["input_token_count", "tool_token_count"],
        tokens_out: &["output_token_count", "thoughts_token_count"],
        tokens_cached: "cached_content_token_count",
        tool_record: "tool_call",
        tool: "function_name",
    },
];

pub(super) fn translate(export: &ExportLogsServiceRequest, output: &mut Output) {
    for logs in &export.resource_logs {
        let resource = Attributes::of(logs.resource.as_ref());
        for (index, record) in logs.scope_logs.iter().flat_map(|scope| &scope.log_records).enumerate() {
            output.add(event(record, resource, index));
        }
    }
}

fn event<'a>(record: &'a LogRecord, resource: Attributes<'a>, index: usize) -> Result<Option<Event<'a>>, String> {
    let attributes = Attributes(&record.attributes);
    let Some((sender, name)) = identify(record, resource) else { return Ok(None) };
    let event = if name == sender.usage_record {
        // Codex logs every event of a stream under this name, and `response.completed` once more with no counts.
        if !sender.tokens_in.iter().chain(sender.tokens_out).any(|key| attributes.get(key).is_some()) {
            return Ok(None);
        }
        let sum = |keys: &[&str]| keys.iter().try_fold(0, |sum, key| attributes.count(&[key]).map(|count| sum + count));
        Event {
            tokens_in: Some(sum(sender.tokens_in)?),
            tokens_out: Some(sum(sender.tokens_out)?),
            tokens_cached: Some(attributes.count(&[sender.tokens_cached])?),
            cost_usd: attributes.amount(&["cost_usd"])?,
            model: attributes.name("model"),
            ..Event::new(Kind::Usage)
        }
    } else if name == sender.tool_record {
        Event {
            name: attributes.name(sender.tool).or(Some("tool".into())),
            ok: attributes.flag("success"),
            id: attributes.name("tool_use_id"),
            ..Event::new(Kind::Activity)
        }
    } else if name == "api_error" {
        Event { name: Some(name.into()), ok: Some(false), progress: Some(false), ..Event::new(Kind::Activity) }
    } else {
        return Ok(None);
    };
    let agent = attributes.text(sender.agent).or_else(|| resource.text(sender.agent));
    let agent = agent.ok_or_else(|| format!("a {}{name} record has no {}", sender.prefix, sender.agent))?;
    Ok(Some(Event {
        source: sender.source.into(),
        agent: Some(agent.into()),
        at: time(record.time_unix_nano).or(time(record.observed_time_unix_nano)),
        id: event.id.clone().or_else(|| Some(fingerprint(record, index).into())),
        ..event
    }))
}

/// The sender and the record's short name. Each tool keeps the full name in another place.
fn identify<'a>(record: &'a LogRecord, resource: Attributes) -> Option<(&'static Sender, &'a str)> {
    let attribute = Attributes(&record.attributes).text("event.name");
    let body = match record.body.as_ref().and_then(|body| body.value.as_ref()) {
        Some(Value::StringValue(body)) => Some(body.as_str()),
        _ => None,
    };
    let mut names = [attribute, Some(&record.event_name), body].into_iter().flatten();
    let by_name = names.find_map(|name| SENDERS.iter().find_map(|it| Some((it, name.strip_prefix(it.prefix)?))));
    // A collector on the way may have removed the body.
    by_name.or_else(|| {
        let service = resource.text("service.name")?;
        Some((SENDERS.iter().find(|sender| service.starts_with(sender.source))?, attribute?))
    })
}

/// The same for a record that is sent again, in any batch, and different for two calls that used the same tokens.
fn fingerprint(record: &LogRecord, index: usize) -> String {
    let mut hasher = Xxh3Default::new();
    match (record.time_unix_nano, record.observed_time_unix_nano) {
        (0, 0) => hasher.write_u64(index as u64),
        (0, nanos) | (nanos, _) => hasher.write_u64(nanos),
    }
    for attribute in &record.attributes {
        match attribute.value.as_ref().and_then(|value| value.value.as_ref()) {
            Some(Value::StringValue(text)) => text.hash(&mut hasher),
            Some(Value::IntValue(number)) => hasher.write_i64(*number),
            _ => {}
        }
    }
    format!("{:016x}", hasher.finish())
}
