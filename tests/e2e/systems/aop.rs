use std::fs;

use serde_json::{Value, json};
use tenko_harness::{Aop, Hub, Process, ago};

use super::{adapter, files_under, some_polls, source, timeline, wait_for_state};

const RUN: &str = "run:1f0c";
const EVENTS: &str = "/api/runtime/events?feature_id=search";
const OPERATIONS: &str = "/api/runtime/operations?feature_id=search";

async fn start() -> (Hub, Aop) {
    let hub = Hub::start().await;
    let aop = Aop::new(hub.scratch().join("mon dépôt"));
    (hub, aop)
}

fn watch(hub: &Hub, aop: &Aop) -> Process {
    adapter(hub, "aop", &["--root", aop.root.to_str().unwrap()])
}

fn line(role: &str, kind: &str, age: i64) -> Value {
    Aop::line(RUN, "search", role, kind, age)
}

fn column(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

async fn wait_for_total(hub: &Hub, path: &str, total: u64) -> Value {
    hub.wait_for(path, |answer| answer["data"]["total_count"] == total).await["data"].take()
}

/// A planner's good turn, and a builder's timeout that is logged twice.
fn failed_run(aop: &Aop) -> Vec<Value> {
    let echo = json!({ "ts": line("", "", 100)["ts"], "run_id": RUN, "feature_id": "search", "role": "builder", "phase": "build",
        "event_type": "worker_timeout", "valid": false, "error_code": "provider_error", "policy_action": "block_feature" });
    let turns =
        [("planner", "worker_started", 900), ("planner", "worker_completed", 860), ("builder", "worker_started", 701)];
    let mut lines = turns.map(|(role, kind, age)| line(role, kind, age)).to_vec();
    lines.extend([line("builder", "worker_timeout", 100), echo]);
    aop.append(RUN, &lines);
    let conflict = json!({ "ok": false, "error": { "code": "conflict", "message": "the version has moved" } });
    let (fine, warned) = (json!({ "ok": true, "data": {} }), json!({ "ok": true, "data": { "warnings": ["slow"] } }));
    aop.ledger(RUN, "search", &[("init", "a", fine), ("patch", "b", conflict), ("patch", "b", warned)]);
    aop.feature("search", "building", "");
    lines
}

#[tokio::test]
async fn it_waits_for_the_folder_and_then_follows_a_run_to_its_end() {
    let (hub, aop) = start().await;
    let adapter = watch(&hub, &aop);
    adapter.wait_for_log("is waiting for").await;
    assert_eq!(source(&hub, "aop", |it| it.to_string().contains("to appear")).await["health"], "ok");

    aop.feature("search", "building", "");
    aop.lease(RUN, "search", Some(0));
    aop.append(RUN, [line("builder", "worker_started", 0)]);
    assert_eq!(wait_for_state(&hub, "aop/search%2Fbuilder", "working").await["run"], RUN);
    hub.wait_for("/v1/runs?open=true", |page| page["runs"][0]["status"] == "active").await;
    aop.append(RUN, [line("builder", "worker_completed", 0)]);
    assert_eq!(wait_for_state(&hub, "aop/search%2Fbuilder", "idle").await["tokens_in"], 100);
    aop.lease(RUN, "search", None);
    wait_for_state(&hub, "aop/supervisor:one", "done").await;
    hub.wait_for(&format!("/v1/runs/aop/{RUN}"), |run| run["status"] == "completed").await;
    assert!(hub.changes().await.iter().all(|change| change["attention"] == false));

    aop.feature("search", "awaiting_input", "human_input:\n  prompt_summary: Which index?");
    assert_eq!(hub.wait_for_health("aop/search", "blocked").await["question"], "Which index?");
}

#[tokio::test]
async fn a_dead_supervisor_is_one_incident_and_no_file_is_touched() {
    let (hub, aop) = start().await;
    aop.feature("search", "building", "");
    aop.append(RUN, ["planner", "builder", "qa"].map(|role| line(role, "worker_started", 130)));
    aop.lease(RUN, "search", Some(100));
    let before = files_under(&aop.root).await;
    let _adapter = watch(&hub, &aop);
    hub.wait_for_health("aop/supervisor:one", "hung").await;
    some_polls(&hub, "aop").await;
    assert_eq!(hub.changes().await.iter().filter(|change| change["attention"] == true).count(), 1);
    assert_eq!(files_under(&aop.root).await, before);
}

#[tokio::test]
async fn the_dashboards_routes_filter_and_page_and_outlive_the_files() {
    let (mut hub, aop) = start().await;
    let lines = failed_run(&aop);
    aop.append(RUN, [Aop::line(RUN, "search_v2", "qa", "worker_started", 50)]);
    aop.feature("idle", "planning", "");
    let mut adapter = watch(&hub, &aop);
    hub.wait_for(EVENTS, |answer| answer["data"]["run_info"]["status"] == "timeout").await;
    adapter.stop().await.success();
    fs::remove_dir_all(&aop.root).unwrap();
    hub.restart().await;

    let runs = hub.get("/api/runtime/runs?feature_id=search&project=aop").await;
    assert_eq!((&runs["meta"]["source"], &runs["metadata"]["source"]), (&json!("artifact"), &json!("feature_state")));
    let run = &runs["data"]["runs"][0];
    assert_eq!(json!([run["run_id"], run["has_events"], run["has_operations"]]), json!([RUN, true, true]));
    let events =
        hub.get(&format!("{EVENTS}&run_id={RUN}&role=builder,qa&valid=false&limit=1&offset=1")).await["data"].take();
    assert_eq!(
        (&events["events"], &events["total_count"], &events["has_more"]),
        (&json!([lines[3]]), &json!(2), &json!(false))
    );
    assert_eq!(events["role_options"], json!(["builder", "planner"]));
    assert_eq!(events["summary"], json!({ "valid_count": 3, "invalid_count": 2 }));
    assert_eq!(hub.get(EVENTS).await["data"]["events"][0]["output_types"], json!([]), "the dashboard joins it");
    let operations = hub.get(&format!("{OPERATIONS}&tool_name=patch")).await["data"].take();
    assert_eq!(column(&operations["operations"], "status"), ["partial", "failed"]);
    assert_eq!(operations["summary"], json!({ "success_count": 1, "partial_count": 1, "failed_count": 1 }));
    assert_eq!(hub.get(&format!("{OPERATIONS}&status=success")).await["data"]["total_count"], 2);

    hub.post(json!({ "source": "other", "agent": "idle", "state": "idle", "role": "feature" })).await;
    for (query, status, code) in [
        ("runs", 400, "invalid_argument"),
        ("runs?feature_id=idle", 400, "invalid_argument"),
        ("events?feature_id=search&limit=many", 400, "invalid_argument"),
        ("events?feature_id=search&valid=maybe", 400, "invalid_argument"),
        ("runs?feature_id=sea", 404, "feature_not_found"),
        ("runs?feature_id=search&project=other", 404, "feature_not_found"),
        ("events?feature_id=idle&project=aop", 404, "run_not_found"),
        ("events?feature_id=search&run_id=run:2", 404, "run_not_found"),
        ("operations?feature_id=search_v2", 404, "ledger_not_found"),
    ] {
        let (answered, body) = hub.try_get(&format!("/api/runtime/{query}")).await;
        assert_eq!((answered, &body["ok"], &body["error"]["code"]), (status, &json!(false), &json!(code)), "{query}");
    }
}

#[tokio::test]
async fn the_terminal_shows_durations_repeats_and_errors() {
    let (hub, aop) = start().await;
    failed_run(&aop);
    let _adapter = watch(&hub, &aop);
    hub.wait_for("/v1/runs", |page| page["runs"][0]["status"] == "timeout").await;
    let words = async |args: &[&str]| hub.run(args).await.success().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        words(&["runs", "--status", "timeout"]).await.contains("5 (1 failed) 3 (1 failed, 1 repeated) provider_error")
    );
    let events = words(&["runs", "events", "1f0", "--role", "builder", "--valid", "false"]).await;
    assert!(events.contains("worker_timeout failed 10 min 1 of 2") && !events.contains("worker_started"), "{events}");
    let operations = words(&["runs", "operations", "--feature", "search", "--tool", "patch"]).await;
    assert!(operations.contains("patch failed 1 of 2 conflict: the version has moved"), "{operations}");
    assert_eq!(hub.run(&["runs", "operations", RUN, "--number", "1"]).await.json()["error"]["code"], "conflict");
    assert!(hub.run(&["runs", "events", "nothing"]).await.failure().contains("no run matches"));
}

#[tokio::test]
async fn a_response_larger_than_a_message_is_whole_and_one_past_the_limit_is_marked() {
    let (hub, aop) = start().await;
    let large = json!({ "ok": true, "data": { "diff": "é\"\n+".repeat(250_000) } });
    let huge = json!({ "ok": true, "data": "x".repeat(9 << 20) });
    aop.ledger(RUN, "search", &[("diff", "a", large.clone()), ("dump", "b", huge)]);
    let _adapter = watch(&hub, &aop);
    let listed = hub.wait_for(&format!("/v1/runs/aop/{RUN}/operations"), |page| page["total"] == 2).await;
    assert!(listed.to_string().len() < 2000, "a list leaves large responses out");
    let operations = hub.get(OPERATIONS).await["data"]["operations"].take();
    assert_eq!(column(&operations, "response_cut"), [true, false]);
    assert!(operations[1]["response"] == large);
    assert_eq!(operations[0]["response"].as_str().unwrap().len(), 8 << 20);
    assert_eq!(hub.try_get(EVENTS).await.1["error"]["code"], "events_not_found");
}

#[tokio::test]
async fn a_killed_adapter_that_loses_its_data_doubles_nothing_and_a_bad_line_hides_nothing() {
    let (hub, aop) = start().await;
    failed_run(&aop);
    let mut adapter = watch(&hub, &aop);
    wait_for_total(&hub, OPERATIONS, 3).await;
    adapter.kill();
    fs::remove_dir_all(hub.scratch().join("adapter")).unwrap();
    aop.append(RUN, ["{\"ts\": oops".to_owned(), line("planner", "worker_completed", 0).to_string()]);
    let adapter = watch(&hub, &aop);
    adapter.wait_for_log(".jsonl\" line 6 is skipped").await;
    hub.wait_for("/v1/findings", |all| all["findings"][0]["name"] == "skipped_lines").await;
    wait_for_total(&hub, EVENTS, 6).await;
    let run = hub.get(&format!("/v1/runs/aop/{RUN}")).await;
    assert_eq!(
        json!([run["events"]["failed"], run["operations"]["total"], run["operations"]["repeated"]]),
        json!([1, 3, 1])
    );
    assert_eq!(hub.get("/v1/summary").await["tokens_in"], 200);
    let activities = timeline(&hub, "aop/search%2Fplanner").await.into_iter().filter(|it| it["kind"] == "activity");
    assert_eq!(activities.count(), 3);
}

#[tokio::test]
async fn files_as_windows_saves_them_read_the_same() {
    let (hub, aop) = start().await;
    failed_run(&aop);
    let saved = Aop::new(hub.scratch().join("saved"));
    let names = [format!("runtime/worker-events/{RUN}.jsonl"), format!("runtime/operation-ledger/{RUN}.json")];
    for name in names.iter().map(String::as_str).chain(["features/search/state.md"]) {
        let text = fs::read_to_string(aop.path(name)).unwrap().replace('\n', "\r\n\r\n").replace("Z\"", "+00:00\"");
        saved.replace(name, format!("\u{feff}{text}"));
    }
    let _adapter = watch(&hub, &aop);
    let mut command = hub.command(&["adapter", "aop", "--name", "saved", "--nats", &hub.nats_url(), "--root"]);
    command.arg(&saved.root).arg("--data").arg(hub.scratch().join("adapter"));
    let _other = Process::spawn(command);
    for name in ["aop", "saved"] {
        wait_for_state(&hub, &format!("{name}/search%2Fbuilder"), "done").await;
    }
    for route in [EVENTS, OPERATIONS] {
        assert_eq!(hub.get(&format!("{route}&project=saved")).await, hub.get(&format!("{route}&project=aop")).await);
    }
}

#[tokio::test]
async fn a_source_in_the_config_raises_and_clears_a_clash_of_leases() {
    let folder = tempfile::tempdir().unwrap();
    let aop = Aop::new(&folder);
    let registry = |other: &str| {
        let lease = |run, path| json!({ "run_id": run, "lease_expires_at": ago(-300), "scope": { "paths": [path] } });
        let leases = json!({ "leases": [lease("run:a", "src/"), lease("run:b", other)] });
        aop.replace("runtime/lease-registry.json", leases.to_string());
    };
    registry("src/search/index.ts");
    let config = format!("[[source]]\nname = 'shop'\ntype = 'aop'\npoll = 0.1\nroot = {:?}", aop.root);
    let hub = Hub::builder().config(config).start().await;
    let found = hub.wait_for("/v1/findings", |all| all["findings"][0]["name"] == "lease_clash").await;
    assert_eq!(found["findings"][0]["message"], "the leases of run:a and run:b clash: both hold src/search/index.ts");
    registry("docs/");
    hub.wait_for("/v1/findings", |all| all["findings"] == json!([])).await;
}

#[tokio::test]
async fn any_source_can_report_a_run() {
    let hub = Hub::start().await;
    hub.post(json!([
        { "source": "ci", "kind": "run", "run": "build/7", "subject": "main" },
        { "source": "ci", "kind": "activity", "agent": "tester", "run": "build/7", "name": "tests", "ok": false },
        { "source": "ci", "kind": "operation", "run": "build/7", "name": "upload", "detail": { "bytes": 5 } },
        { "source": "ci", "kind": "run", "run": "build/7", "state": "failed", "error": "3 tests failed" },
    ]))
    .await;
    let run = hub.get("/v1/runs?source=ci&subject=main").await["runs"][0].take();
    assert_eq!(json!([run["status"], run["error"], run["events"]["failed"]]), json!(["failed", "3 tests failed", 1]));
    assert_eq!(hub.get("/v1/runs/ci/build%2F7/operations/0").await["detail"], json!({ "bytes": 5 }));
    for (path, status) in [("build%2F8", 404), ("build%2F7/operations/1", 404), ("build%2F7/other", 400)] {
        assert_eq!(hub.try_get(&format!("/v1/runs/ci/{path}")).await.0, status, "{path}");
    }
}
