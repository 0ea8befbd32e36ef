use std::io::Write;

use serde_json::{Value, json};
use tenko_fold::{Fold, MemoryPast};
use tenko_schemas::{Time, limits::BODY_BYTES, record::Item};

use super::*;

fn attributes(object: &Value) -> Value {
    let typed = |value: &Value| match value {
        Value::String(_) => json!({"stringValue": value}),
        Value::Bool(_) => json!({"boolValue": value}),
        _ if value.is_f64() => json!({"doubleValue": value}),
        _ => json!({"intValue": value.to_string()}),
    };
    object.as_object().unwrap().iter().map(|(key, value)| json!({"key": key, "value": typed(value)})).collect()
}

fn translate(signal: Signal, export: impl ToString) -> (Vec<Value>, Rejected) {
    let mut events = Vec::new();
    let take = |event: &Event| event.validate().map(|()| events.push(json!(event)));
    let rejected = super::translate(signal, Encoding::Json, export.to_string().as_bytes(), take).unwrap();
    assert!(!json!(events).to_string().contains("SECRET"));
    (events, rejected)
}

fn record(body: &str, fields: Value) -> Value {
    let body = if body.is_empty() { Value::Null } else { json!({"stringValue": body}) };
    json!({"timeUnixNano": "0", "observedTimeUnixNano": "1800000000000000000", "body": body, "attributes": attributes(&fields)})
}

fn logs(records: &[Value]) -> (Vec<Value>, Rejected) {
    translate(Signal::Logs, json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}))
}

fn claude_request(sequence: u64) -> Value {
    let fields = json!({
        "session.id": "s", "event.name": "api_request", "event.sequence": sequence, "cost_usd": 0.25,
        "input_tokens": 100, "output_tokens": 20, "cache_read_tokens": 1000, "cache_creation_tokens": 10,
    });
    record("claude_code.api_request", fields)
}

fn totals(event: &Value) -> Value {
    json!([event["source"], event["agent"], event["tokens_in"], event["tokens_out"], event["tokens_cached"]])
}

#[test]
fn each_tools_cached_tokens_are_counted_once() {
    let codex = json!({"event.name": "codex.sse_event", "event.kind": "response.completed", "conversation.id": "c"});
    let mut counted = codex.clone();
    (counted["input_token_count"], counted["output_token_count"]) = ("1000".into(), "50".into());
    (counted["cached_token_count"], counted["tool_token_count"]) = (600.into(), "1050".into());
    let gemini = json!({
        "event.name": "gemini_cli.api_response", "session.id": "g", "response_text": "SECRET", "tool_token_count": 3,
        "input_token_count": 500, "output_token_count": 40, "cached_content_token_count": 300, "thoughts_token_count": 7,
    });
    let prompt = record("claude_code.user_prompt", json!({"session.id": "s", "prompt": "SECRET"}));
    let events = logs(&[claude_request(1), record("", codex), record("", counted), record("SECRET", gemini), prompt]).0;
    assert_eq!(
        events.iter().map(totals).collect::<Value>(),
        json!([["claude-code", "s", 1110, 20, 1000], ["codex", "c", 1000, 50, 600], ["gemini-cli", "g", 503, 47, 300]])
    );
    assert_eq!((&events[0]["cost_usd"], &events[1]["cost_usd"]), (&json!(0.25), &Value::Null));
    assert_eq!(events[1]["at"], "2027-01-15T08:00:00.000Z");
}

#[test]
fn a_record_keeps_its_id_in_another_batch_and_its_twin_has_another() {
    let both = logs(&[claude_request(1), claude_request(2)]).0;
    assert_ne!(both[0]["id"], both[1]["id"]);
    assert_eq!(both[1]["id"], logs(&[claude_request(2)]).0[0]["id"]);
}

#[test]
fn a_tool_call_is_an_activity_with_the_id_that_the_hook_gives_it() {
    let fields =
        json!({"session.id": "s", "tool_name": "Bash", "tool_use_id": "t1", "success": "false", "error": "SECRET"});
    let event = &logs(&[record("claude_code.tool_result", fields)]).0[0];
    assert_eq!(
        json!([event["kind"], event["name"], event["id"], event["ok"]]),
        json!(["activity", "Bash", "t1", false])
    );
}

#[test]
fn bad_records_are_a_partial_success() {
    let bad = |fields| record("claude_code.api_request", fields);
    let (events, rejected) = logs(&[
        bad(json!({"input_tokens": 1})),
        bad(json!({"session.id": "s", "input_tokens": -1})),
        bad(json!({"session.id": "s", "input_tokens": "NaN"})),
        bad(json!({"session.id": "s".repeat(300), "input_tokens": 1})),
        claude_request(1),
    ]);
    assert_eq!(events.len(), 1);
    let answer: Value = serde_json::from_slice(&Encoding::Json.success(Signal::Logs, &rejected)).unwrap();
    let problem = "a claude_code.api_request record has no session.id";
    assert_eq!(answer, json!({"partialSuccess": {"rejectedLogRecords": "4", "errorMessage": problem}}));
}

#[test]
fn one_odd_value_does_not_lose_an_export() {
    let clean = logs(&[claude_request(1)]).0;
    let with = |attribute: &str| format!(r#"{{"attributes":[{{"key":"x","value":{attribute}}}]}}"#);
    for odd in [
        with(r#"{"stringValue":"SECRET, cut by JavaScript \ud83d"}"#),
        with(r#"{"arrayValue":{}}"#),
        with(r#"{"kvlistValue":{}}"#),
        with(r#"{"doubleValue":"NaN"}"#),
        with(r#"{"intValue":1e21}"#),
        r#"{"traceId":null,"flags":"1","severityNumber":"SEVERITY_NUMBER_INFO"}"#.to_owned(),
    ] {
        let export =
            format!(r#"{{"resourceLogs":[{{"scopeLogs":[{{"logRecords":[{odd},{}]}}]}}]}}"#, claude_request(1));
        assert_eq!(translate(Signal::Logs, export).0, clean, "{odd}");
    }
    let mut failed = span(1, 0, 0);
    failed["attributes"] = attributes(&json!({"gen_ai.operation.name": "chat", "gen_ai.agent.id": "a"}));
    (failed["kind"], failed["status"]) = ("SPAN_KIND_CLIENT".into(), json!({"code": "STATUS_CODE_ERROR"}));
    let events = translate(Signal::Traces, json!({"resourceSpans": [{"scopeSpans": [{"spans": [failed]}]}]})).0;
    assert_eq!(events[0]["ok"], false);
}

fn span(id: u64, parent: u64, input: u64) -> Value {
    let usage =
        if input > 0 { json!({"gen_ai.usage.input_tokens": input, "gen_ai.prompt": "SECRET"}) } else { json!({}) };
    let parent = if parent > 0 { format!("{parent:016x}") } else { String::new() };
    json!({"traceId": "ab".repeat(16), "spanId": format!("{id:016x}"), "parentSpanId": parent, "name": "SECRET", "attributes": attributes(&usage)})
}

/// The input tokens that a hub would hold after these exports.
fn traced(service: &str, exports: &[&[Value]]) -> u64 {
    let (mut fold, mut past) = (Fold::default(), MemoryPast::default());
    let mut step = fold.begin(1, Time(1_800_000_000_000), &mut past);
    let resource = json!({"attributes": attributes(&json!({"service.name": service}))});
    for spans in exports {
        let export = json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]});
        for event in translate(Signal::Traces, export).0 {
            let json = event.to_string().into_bytes();
            step.apply(Item::Event(&Event::parse(&json).unwrap(), &json));
        }
    }
    step.end();
    fold.view().sources().map(|(_, source)| source.totals.tokens()).sum()
}

#[test]
fn nested_spans_count_once_however_they_are_batched_and_retried() {
    // In the order in which they end: two calls within a step that has no usage, a third, and the agent's sum.
    let spans = [span(3, 2, 10), span(4, 2, 20), span(2, 1, 0), span(5, 1, 40), span(1, 0, 70)];
    for size in 1..=spans.len() {
        let twice: Vec<_> = spans.chunks(size).flat_map(|export| [export, export]).collect();
        assert_eq!(traced("app", &twice), 70, "in exports of {size}");
    }
    let mut reversed = spans.clone();
    reversed.reverse();
    assert_eq!(traced("app", &[&reversed]), 70);
    assert_eq!(traced("app", &[&spans[4..], &spans[..4], &spans[4..]]), 70);
    assert_eq!(traced("app", &[&spans[4..], &spans[2..3], &spans[..1], &spans[3..4]]), 70);
    assert_eq!(traced("app", &[&[span(2, 1, 0), span(1, 0, 70)]]), 70);
    assert_eq!(traced("app", &[&[span(3, 2, 70)], &[span(2, 1, 0)], &[span(1, 0, 70)]]), 70);
    assert_eq!(traced("app", &[&[span(3, 2, 70)], &[span(1, 0, 70), span(2, 1, 70)]]), 70);
}

#[test]
fn spans_that_repeat_a_tools_logs_are_passed_over_and_a_ring_ends() {
    assert_eq!(traced("gemini-cli", &[&[span(1, 0, 70)]]), 0);
    assert_eq!(traced("app", &[&[span(1, 2, 0), span(2, 1, 0), span(3, 1, 5)]]), 5);
}

#[test]
fn gzip_is_undone_up_to_the_limit() {
    let gzip = |plain: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    };
    assert_eq!(&*inflate("GZIP", &gzip(b"{}")).unwrap(), b"{}");
    assert!(matches!(inflate("gzip", &gzip(&[0; 1 << 16]).repeat((BODY_BYTES >> 16) + 1)), Err(Refusal::TooLarge)));
    assert!(matches!(inflate("gzip", b"{}"), Err(Refusal::Malformed(_))));
    assert!(matches!(inflate("br", b"{}"), Err(Refusal::Unsupported(_))));
}
