use std::fs;

use serde_json::{Value, json};
use tenko_harness::{Hub, json_lines, run, tenko};

use super::{each, freezing, published, status};

async fn hub_with_a_past() -> Hub {
    let hub = Hub::start().await;
    hub.post(json!([
        freezing("ada"),
        status("bob", "idle"),
        {"source": "mesh", "agent": "bob", "kind": "usage", "id": "call-1", "tokens_in": 120, "cost_usd": 0.25},
        {"source": "mesh", "agent": "bob", "kind": "activity", "name": "build", "ok": false, "detail": {"exit": 2}},
    ]))
    .await;
    hub.wait_for_health("mesh/ada", "hung").await;
    hub.publish("tenko.events.mesh", format!("oops\n{}", status("bob", "failed"))).await;
    hub
}

/// The answers that do not move with the clock.
async fn answers(hub: &Hub) -> Vec<Value> {
    let mut answers = vec![hub.changes().await.into()];
    for path in ["agents", "sources", "summary", "agents/mesh/ada/timeline", "agents/mesh/bob/timeline"] {
        let mut answer = hub.get(&format!("/v1/{path}")).await;
        answer["seq"].take();
        answers.push(answer);
    }
    answers
}

#[tokio::test]
async fn a_kill_or_a_lost_projection_changes_no_answer_and_repeats_no_change() {
    let mut hub = hub_with_a_past().await;
    let before = answers(&hub).await;
    hub.restart().await;
    assert_eq!(answers(&hub).await, before, "after kill -9");
    hub.stop().await;
    hub.restart().await;
    assert_eq!(answers(&hub).await, before, "after a clean stop");
    hub.kill();
    fs::remove_file(hub.data().join("projection.redb")).unwrap();
    hub.restart().await;
    assert_eq!(answers(&hub).await, before, "after a rebuild");

    hub.post(json!({"source": "mesh", "agent": "bob", "kind": "usage", "id": "call-1", "tokens_in": 120})).await;
    assert_eq!(hub.get("/v1/agents/mesh/bob").await["tokens_in"], 120);
    hub.post(status("ada", "done")).await;
    assert_eq!(published(&hub).await, hub.changes().await);
}

#[tokio::test]
async fn what_was_accepted_just_before_a_kill_is_folded_and_published_once() {
    let mut hub = Hub::start().await;
    for round in 0..3 {
        let fleet: Value = (0..700).map(|number| status(&format!("{round}-{number}"), "idle")).collect();
        assert_eq!(hub.try_post("/v1/events", fleet).await.0, 200);
        hub.restart().await;
    }
    let changes = hub.changes().await;
    assert_eq!(changes.len(), 2100);
    assert_eq!(each(&published(&hub).await, "id"), each(&changes, "id"));
}

#[tokio::test]
async fn replaying_an_export_gives_the_same_changes() {
    let mut hub = hub_with_a_past().await;
    hub.restart().await;
    hub.post(status("ada", "idle")).await;
    let file = hub.scratch().join("log.jsonl");
    let exported = hub.run(&["export"]).await.success();
    let changes = hub.changes().await;
    assert!(each(&changes, "health").contains(&"hung"));
    let as_windows_saves_it = format!("\u{feff}{}\r\n", exported.replace('\n', "\r\n"));
    for text in [exported, as_windows_saves_it] {
        fs::write(&file, text).unwrap();
        assert_eq!(json_lines(&run(tenko(&["replay", file.to_str().unwrap()])).await.success()), changes);
    }
}
