use serde_json::json;
use tenko_harness::Hub;
use tenko_schemas::{limits, subjects};

use super::{each, status};

#[tokio::test]
async fn over_http_one_bad_event_refuses_its_request_by_line_and_field() {
    let hub = Hub::start().await;
    let good = status("ada", "idle");
    for (body, words) in [
        (format!("{good}\r\n\r\n{}", status("bob", "wroking")), ["line 3", "`state`"]),
        (format!("[\n{good},\n{{\"source\":\"a b\"}}]"), ["line 3", "`source`"]),
        (format!("{good}\n{{\"source\":"), ["line 2", "JSON"]),
        (format!("{good}\n{}", json!({"source": "mesh", "kind": "tick"})), ["line 2", "hub's own kind"]),
    ] {
        let (code, answer) = hub.try_post("/v1/events", body).await;
        assert!(code == 400 && words.iter().all(|word| answer["error"].as_str().unwrap().contains(word)), "{answer}");
    }
    hub.post(status("cy", "idle")).await;
    assert_eq!(each(&hub.changes().await, "agent"), ["cy"]);
}

#[tokio::test]
async fn a_request_may_be_larger_than_a_nats_message() {
    let hub = Hub::start().await;
    let task = "x".repeat(limits::TEXT_BYTES);
    let event = |number: u32| json!({"source": "mesh", "agent": number.to_string(), "state": "idle", "task": task});
    hub.post((0..200).map(event).collect::<serde_json::Value>()).await;
    assert_eq!(hub.get("/v1/summary").await["agents"], 200);
}

#[tokio::test]
async fn on_nats_a_bad_event_is_counted_and_its_neighbours_are_folded() {
    let hub = Hub::start().await;
    let lines = [status("ada", "idle"), json!({"source": "mesh", "kind": "tick"}), status("bob", "idle")];
    hub.publish("tenko.events.mesh", lines.map(|line| line.to_string()).join("\n")).await;
    let source = &hub.get("/v1/sources").await["sources"][0];
    assert_eq!((&source["agents"], &source["refused"]), (&json!(2), &json!(1)));
    assert!(source["last_refusal"].as_str().unwrap().contains("line 2"), "{source}");
    assert!(hub.run(&["sources"]).await.success().contains("mesh: 1 refused"));
}

#[tokio::test]
async fn nothing_on_the_log_stops_the_fold_or_a_rebuild() {
    let mut hub = Hub::start().await;
    let deep = "[".repeat(100_000);
    let payloads: [&[u8]; 6] =
        [b"", b"\xff\xfe\0", b"null", b"{\"kind\":\"policy\"}", b"{\"kind\":\"ack\"", deep.as_bytes()];
    for subject in ["tenko.events.mesh", "tenko.events.a.b", "tenko.events.é", "tenko.hub.other", subjects::CONTROL] {
        for payload in payloads {
            hub.publish(subject, payload).await;
        }
    }
    hub.post(status("ada", "failed")).await;
    hub.kill();
    std::fs::remove_file(hub.data().join("projection.redb")).unwrap();
    hub.restart().await;
    assert_eq!(hub.get("/v1/agents/mesh/ada").await["health"], "failed");
}

#[tokio::test]
async fn a_change_with_every_field_at_its_limit_does_not_hold_up_the_next() {
    let hub = Hub::start().await;
    let mut event = status("ada", "blocked");
    event["task"] = "\u{1}".repeat(limits::TEXT_BYTES).into();
    event["question"] = event["task"].clone();
    event["labels"] = (0..limits::LABELS).map(|n| (n.to_string(), "x".repeat(limits::LABEL_BYTES))).collect();
    event["holding"] = (0..limits::HOLDINGS).map(|n| format!("{n:0256}")).collect();
    hub.post(&event).await;
    // Labels stay, so a change can be larger than any one event.
    event["labels"] = (0..32).map(|n| (n.to_string(), "\u{1}".repeat(limits::LABEL_BYTES))).collect();
    (event["holding"], event["task"], event["question"]) = (json!([]), json!(null), json!(null));
    hub.post(&event).await;
    let mut next = status("ada", "failed");
    next["holding"] = (0..500).map(|n| format!("{n:\u{1}>256}")).collect();
    hub.post(json!([next, status("bob", "idle")])).await;
    assert_eq!(each(&super::published(&hub).await, "id"), each(&hub.changes().await, "id"));
}
