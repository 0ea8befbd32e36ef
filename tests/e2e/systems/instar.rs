use std::fs;

use serde_json::{Value, json};
use tenko_harness::{Hub, Instar, Process, ago};

use super::{adapter, files_under, some_polls, source, timeline, wait_for_activities, wait_for_state};

fn watch(hub: &Hub, more: &[&str]) -> Process {
    adapter(hub, "instar", &[&["--root", hub.scratch().join("agents/*").to_str().unwrap()], more].concat())
}

fn project(hub: &Hub, name: &str) -> Instar {
    Instar::new(hub.scratch().join("agents").join(name), name)
}

#[tokio::test]
async fn each_situation_is_told_apart_and_no_file_is_touched() {
    let hub = Hub::start().await;
    let expected = [
        ("asleep", "sleeping", "ok", "asleep"),
        ("awake", "idle", "ok", "awake"),
        ("crashed", "failed", "failed", "crashed"),
        ("expired-request", "idle", "ok", "awake"),
        ("no-lifeline", "blocked", "blocked", "asleep, lifeline dead"),
        ("restart", "idle", "ok", "awake"),
        ("restart-by-itself", "starting", "ok", "restarting"),
        ("restart-by-supervisor", "starting", "ok", "restarting"),
        ("sleep-requested", "idle", "ok", "sleep requested"),
        ("wake-requested", "waking", "ok", "wake requested"),
        ("wake-stuck", "waking", "hung", "wake requested"),
    ];
    let mut projects = Vec::new();
    for (name, state, ..) in expected {
        let mut project = project(&hub, name);
        match state {
            "idle" => project.start(5400).await,
            "sleeping" | "blocked" | "waking" => project.mark_asleep(3600),
            _ => {}
        }
        match name {
            "expired-request" => project.write("state/sleep-requested.json", json!({ "expiresAt": ago(120) })),
            "sleep-requested" => project.write("state/sleep-requested.json", json!({ "expiresAt": ago(-296) })),
            "no-lifeline" => project.write("lifeline.lock", json!({ "pid": i32::MAX })),
            "restart" => project.write("state/restart-requested.json", json!({ "expiresAt": ago(-3596) })),
            "restart-by-itself" => project.write("state/planned-exit-marker.json", json!({ "exitedAt": ago(15) })),
            "restart-by-supervisor" => {
                project.write("state/restart-version-count.json", json!({ "lastRestartAt": ago(15) }))
            }
            "wake-requested" => project.request_wake(3),
            "wake-stuck" => project.request_wake(900),
            _ => {}
        }
        projects.push(project);
    }
    let before = files_under(&hub.scratch().join("agents")).await;
    let _adapter = watch(&hub, &["--wake-timeout", "5m"]);
    for (name, state, health, native) in expected {
        let agent = hub.wait_for_health(&format!("instar/{name}"), health).await;
        assert_eq!((&agent["state"], &agent["native"]), (&json!(state), &json!(native)), "{name}");
    }
    some_polls(&hub, "instar").await;
    assert_eq!(hub.get("/v1/summary").await["attention"], 3);
    assert_eq!(files_under(&hub.scratch().join("agents")).await, before);
}

#[tokio::test]
async fn a_sleep_and_a_wake_raise_nothing_even_if_the_adapter_restarts_between() {
    let hub = Hub::start().await;
    let mut quill = project(&hub, "quill");
    quill.start(5400).await;
    quill.write("logs/agent-sleep-events.jsonl", json!({ "ts": ago(9), "decision": "would-sleep", "dryRun": true }));
    let mut adapter = watch(&hub, &[]);
    assert_eq!(wait_for_state(&hub, "instar/quill", "idle").await["native"], "would sleep (dry run)");

    quill.mark_asleep(0);
    quill.stop().await;
    wait_for_state(&hub, "instar/quill", "sleeping").await;
    some_polls(&hub, "instar").await;
    adapter.kill();
    quill.remove("state/slept-marker.json");
    let _adapter = watch(&hub, &[]);
    wait_for_state(&hub, "instar/quill", "waking").await;
    quill.start(0).await;
    wait_for_activities(&hub, "instar/quill", &["decision: would-sleep (dry run)", "sleep", "wake"]).await;

    some_polls(&hub, "instar").await;
    let history = timeline(&hub, "instar/quill").await;
    some_polls(&hub, "instar").await;
    assert_eq!(timeline(&hub, "instar/quill").await, history);
    assert!(hub.changes().await.iter().all(|change| change["attention"] == false));
}

#[tokio::test]
async fn a_wake_that_never_happens_is_hung_and_stays_so_while_it_is_asked_for_again() {
    let hub = Hub::start().await;
    let quill = project(&hub, "quill");
    quill.mark_asleep(60);
    let mut adapter = watch(&hub, &["--wake-timeout", "1"]);
    wait_for_state(&hub, "instar/quill", "sleeping").await;
    let is_hung = |agent: &Value| {
        quill.request_wake(0);
        agent["health"] == "hung"
    };
    let incident = hub.wait_for("/v1/agents/instar/quill", is_hung).await["incident"].take();
    adapter.stop().await.success();
    let _adapter = watch(&hub, &["--wake-timeout", "1"]);
    some_polls(&hub, "instar").await;
    let agent = hub.get("/v1/agents/instar/quill").await;
    assert_eq!((&agent["health"], &agent["incident"]), (&json!("hung"), &incident));
}

#[tokio::test]
async fn folders_come_and_go_and_two_with_one_name_stay_two() {
    let hub = Hub::start().await;
    let _adapter = watch(&hub, &[]);
    source(&hub, "instar", |source| source["reason"].as_str().unwrap().contains("no instar project")).await;
    let first = project(&hub, "quill");
    first.mark_asleep(0);
    wait_for_state(&hub, "instar/quill", "sleeping").await;
    let second = Instar::new(hub.scratch().join("agents/a-copy"), "quill");
    wait_for_state(&hub, "instar/quill@a-copy", "failed").await;

    first.write("config.json", "{ \"port\": ");
    let findings = hub.wait_for("/v1/findings", |all| all["findings"][0]["name"] == "unreadable_project").await;
    assert!(findings["findings"][0]["message"].as_str().unwrap().contains("config.json is not a JSON object"));
    fs::remove_dir_all(&second.root).unwrap();
    wait_for_state(&hub, "instar/quill@a-copy", "offline").await;
    assert_eq!(hub.get("/v1/agents/instar/quill").await["state"], "sleeping");
}
