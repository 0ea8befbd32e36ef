use reqwest::Method;
use serde_json::{Value, json};
use tenko_harness::{Hub, command, repository, run, tools};

use super::at_home;

async fn totals(hub: &Hub, agent: &str, seq: u64) -> Value {
    let agent = hub.get(&format!("/v1/agents/{agent}?min_seq={seq}")).await;
    json!([agent["state"], agent["tokens_in"], agent["tokens_out"], agent["tokens_cached"], agent["cost_usd"]])
}

#[tokio::test]
async fn the_python_sdk_gives_exact_totals_with_retries_cached_tokens_and_nested_spans() {
    let hub = Hub::start().await;
    hub.post(json!({"source": "claude-code", "agent": "s1", "state": "done"})).await;
    let mut python = at_home(command(tools().join("python/opentelemetry/bin/python")), hub.scratch());
    python.arg(repository().join("tests/e2e/coding_agents/export.py")).arg(hub.url());
    assert_eq!(run(python).await.success(), "4 2\n", "two exports of spans and one of logs, each sent twice");

    let seq = hub.post(json!({"source": "test", "agent": "last", "state": "idle"})).await;
    assert_eq!(totals(&hub, "otel/planner", seq).await, json!(["idle", 3000, 300, 1200, 0.0]));
    assert_eq!(totals(&hub, "otel/critic", seq).await, json!(["idle", 70, 7, 0, 0.0]));
    assert_eq!(totals(&hub, "claude-code/s1", seq).await, json!(["done", 4440, 80, 4000, 0.5]));
    let timeline = hub.get("/v1/agents/otel/planner/timeline").await;
    assert_eq!(timeline["entries"].as_array().unwrap().iter().filter(|entry| entry["name"] == "search").count(), 1);
    let log = hub.run(&["export"]).await.success();
    assert!(log.contains("planner") && !log.contains("SECRET"));
}

#[tokio::test]
async fn json_is_answered_in_json_and_a_retry_after_a_restart_counts_once() {
    let mut hub = Hub::builder().env("TENKO_TOKEN", "a-long-enough-secret-token").start().await;
    let record = |count: &str| {
        let attributes = [("event.name", "codex.sse_event"), ("conversation.id", "c1"), ("input_token_count", count)];
        let attributes = attributes.map(|(key, text)| json!({"key": key, "value": {"stringValue": text}}));
        json!({"timeUnixNano": "0", "observedTimeUnixNano": "1800000000000000000", "attributes": attributes})
    };
    let export = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record("500"), record("many")]}]}]});
    for _ in 0..2 {
        let (status, answer) = hub.answer(hub.request(Method::POST, "/v1/logs").json(&export)).await;
        assert_eq!((status, &answer["partialSuccess"]["rejectedLogRecords"]), (200, &json!("1")));
        hub.stop().await;
        hub.restart().await;
    }
    let seq = hub.post(json!({"source": "test", "agent": "last", "state": "idle"})).await;
    assert_eq!(totals(&hub, "codex/c1", seq).await, json!(["idle", 500, 0, 0, 0.0]));

    let post = |path: &str| hub.request(Method::POST, path);
    for path in ["/v1/logs", "/v1/traces", "/v1/metrics"] {
        assert_eq!(hub.answer(post(path).json(&json!({}))).await, (200, json!({})));
        let with_no_token = tenko_harness::http_client().post(hub.url() + path).json(&json!({}));
        assert_eq!(with_no_token.send().await.unwrap().status(), 401);
    }
    for (request, status, cause) in [
        (post("/v1/logs").json(&json!({"resourceLogs": 1})), 400, "not an OTLP export"),
        (post("/v1/logs").json(&export).header("content-encoding", "gzip"), 400, "not gzip"),
        (post("/v1/traces").body("{}").header("content-type", "text/plain"), 415, "Content-Type"),
    ] {
        let answer = hub.answer(request).await;
        assert!(answer.0 == status && answer.1["message"].as_str().unwrap().contains(cause), "{answer:?}");
    }
}

#[tokio::test]
async fn a_parent_span_that_comes_after_a_restart_is_not_counted_again() {
    let mut hub = Hub::start().await;
    for (span, parent, agent, tokens) in [(3, 2, "model", 70), (2, 1, "step", 0), (1, 0, "planner", 70)] {
        let attributes = json!([
            {"key": "gen_ai.agent.name", "value": {"stringValue": agent}},
            {"key": "gen_ai.usage.input_tokens", "value": {"intValue": tokens}},
        ]);
        let [span, parent] = [span, parent].map(|id| format!("{id:016x}"));
        let span =
            json!({"traceId": "ab".repeat(16), "spanId": span, "parentSpanId": parent, "attributes": attributes});
        let export = json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]});
        hub.stop().await;
        hub.restart().await;
        assert_eq!(hub.answer(hub.request(Method::POST, "/v1/traces").json(&export)).await, (200, json!({})));
    }
    let seq = hub.post(json!({"source": "test", "agent": "last", "state": "idle"})).await;
    assert_eq!(hub.get(&format!("/v1/summary?min_seq={seq}")).await["tokens_in"], 70);
}
