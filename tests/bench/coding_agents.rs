//! What a hook call costs Claude Code, and how fast the hub takes OTLP.

use std::{fs, net::TcpListener, path::Path};

use futures_util::{StreamExt, stream};
use opentelemetry_proto::tonic::collector::{logs::v1::ExportLogsServiceRequest, trace::v1::ExportTraceServiceRequest};
use prost::Message;
use reqwest::Method;
use serde_json::{Value, json};
use tenko_harness::{Hub, free_port, tenko};

use crate::measure::{Samples, print_rate, time_command, timed};

/// As the SDKs batch them.
const BATCH: usize = 512;
const RECORDS: usize = 400 * BATCH;
const AGENTS: usize = 1000;
const CONNECTIONS: usize = 4;

pub async fn hook() {
    let hub = Hub::start().await;
    let frozen = TcpListener::bind(("127.0.0.1", free_port())).unwrap();
    let away = format!("127.0.0.1:{}", free_port());
    for (name, url, calls, output_bytes) in [
        ("hook call", hub.url(), 300, 1000),
        ("hook call with 1 MB of tool output", hub.url(), 100, 1_000_000),
        ("hook call, hub away, until the outbox is full", away, 2500, 1000),
        ("hook call, hub frozen", frozen.local_addr().unwrap().to_string(), 100, 1000),
    ] {
        let data = tempfile::tempdir().unwrap();
        (0..calls).map(|call| time_hook(data.path(), &url, call, output_bytes)).collect::<Samples>().print(name);
    }
    hub.wait_for("/v1/agents/claude-code/bench", |agent| agent["state"] == "working").await;
}

fn time_hook(data: &Path, url: &str, number: usize, output_bytes: usize) -> std::time::Duration {
    let call = json!({
        "session_id": "bench", "hook_event_name": "PostToolUse", "cwd": "/src/shop", "tool_name": "Bash",
        "tool_use_id": format!("toolu_{number}"), "tool_response": {"stdout": "x".repeat(output_bytes)},
    });
    fs::write(data.join("call"), call.to_string()).unwrap();
    let mut command = tenko(&["hook", "claude-code", "--url", url]);
    command.env("XDG_DATA_HOME", data).env("CLAUDE_PID", std::process::id().to_string());
    command.stdin(fs::File::open(data.join("call")).unwrap());
    time_command(command)
}

pub async fn otlp() {
    for (path, is_json) in [("/v1/logs", false), ("/v1/logs", true), ("/v1/traces", false), ("/v1/traces", true)] {
        let hub = Hub::start().await;
        let bodies: Vec<_> = (0..RECORDS).step_by(BATCH).map(|first| export(path, is_json, first)).collect();
        let (content_type, encoding) =
            if is_json { ("application/json", "JSON") } else { ("application/x-protobuf", "protobuf") };
        let post = |body| hub.request(Method::POST, path).header("content-type", content_type).body(body).send();
        let ((), time) = timed(async {
            let answers = stream::iter(bodies).map(post).buffer_unordered(CONNECTIONS);
            answers.for_each(async |answer| assert_eq!(answer.unwrap().status(), 200)).await;
            hub.wait_for("/v1/summary", |summary| summary["tokens_out"] == 20 * RECORDS).await;
        })
        .await;
        print_rate(&format!("OTLP {path}, {encoding}, until the totals show"), RECORDS, "records", time);
    }
}

fn export(path: &str, is_json: bool, first: usize) -> Vec<u8> {
    let numbers = first..first + BATCH;
    let export = match path {
        "/v1/logs" => json!({"resourceLogs": [{"scopeLogs": [{"logRecords": numbers.map(log).collect::<Value>()}]}]}),
        _ => json!({"resourceSpans": [{"scopeSpans": [{"spans": numbers.map(span).collect::<Value>()}]}]}),
    };
    let json = export.to_string();
    match path {
        _ if is_json => json.into(),
        "/v1/logs" => serde_json::from_str::<ExportLogsServiceRequest>(&json).unwrap().encode_to_vec(),
        _ => serde_json::from_str::<ExportTraceServiceRequest>(&json).unwrap().encode_to_vec(),
    }
}

fn attributes(object: Value) -> Value {
    let typed = |value: &Value| match value {
        Value::String(_) => json!({"stringValue": value}),
        _ if value.is_f64() => json!({"doubleValue": value}),
        _ => json!({"intValue": value}),
    };
    object.as_object().unwrap().iter().map(|(key, value)| json!({"key": key, "value": typed(value)})).collect()
}

/// With the attributes that Claude Code's monitoring reference lists for a request.
fn log(number: usize) -> Value {
    let attributes = attributes(json!({
        "user.id": "c".repeat(64), "session.id": format!("{:036}", number % AGENTS), "terminal.type": "tmux",
        "event.name": "api_request", "event.timestamp": "2027-01-02T10:00:00.000Z", "event.sequence": number,
        "prompt.id": format!("{number:036}"), "model": "claude-sonnet-5", "input_tokens": 100, "output_tokens": 20,
        "cache_read_tokens": 1000, "cache_creation_tokens": 10, "cost_usd": 0.00105, "duration_ms": 1100,
        "speed": "normal", "query_source": "repl_main_thread",
    }));
    let body = json!({"stringValue": "claude_code.api_request"});
    json!({"timeUnixNano": "1800000000000000000", "body": body, "attributes": attributes})
}

fn span(number: usize) -> Value {
    let attributes = attributes(json!({
        "gen_ai.operation.name": "chat", "gen_ai.agent.name": format!("agent-{}", number % AGENTS),
        "gen_ai.provider.name": "openai", "gen_ai.request.model": "small-1", "gen_ai.response.id": format!("r{number}"),
        "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 20,
    }));
    json!({
        "traceId": format!("{:032x}", number + 1), "spanId": "00000000000000b2", "parentSpanId": "00000000000000a1",
        "name": "chat small-1", "endTimeUnixNano": "1800000000000000000", "attributes": attributes,
    })
}
