//! `at=` and the report, over HTTP and in the terminal.

use serde_json::{Value, json};
use tempfile::TempDir;
use tenko_harness::{Backdated, Hub};

use super::{ask, hour_ago};

const FORMULA: &str = "=cmd|' /c calc'!A1;@x";

/// Ada works, is blocked from minute 10 to 15, turns critic, and fails in minute 30. The other is idle.
async fn hub_since(start: i64) -> (Hub, TempDir) {
    let mut past = Backdated::default();
    let ada = |state, role| json!({"source": "s", "agent": "ada", "state": state, "role": role, "every": 9000});
    let usage =
        |tokens, cost| json!({"source": "s", "agent": "ada", "kind": "usage", "tokens_in": tokens, "cost_usd": cost});
    for (minute, event) in [
        (0, json!({"source": "t", "agent": FORMULA, "state": "idle"})),
        (0, ada("working", "coder")),
        (5, usage(1000, 0.1)),
        (10, ada("blocked", "coder")),
        (15, ada("idle", "critic")),
        (20, usage(600, 0.2)),
        (30, ada("failed", "critic")),
    ] {
        past.send(start + minute * 60, event);
    }
    past.start().await
}

fn fields(of: &Value, names: &[&str]) -> Value {
    names.iter().map(|name| of[name].clone()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn agents_and_the_summary_are_as_they_were() {
    let start = hour_ago(3);
    let (hub, _data) = hub_since(start).await;
    hub.run(&["forget", "s/ada"]).await.success();
    for (minute, expected) in
        [(9, json!(["working", "ok", "coder", 1000])), (31, json!(["failed", "failed", "critic", 1600]))]
    {
        let then = hub.get(&format!("/v1/agents?source=s&at={}", start + minute * 60)).await;
        assert_eq!(fields(&then["agents"][0], &["state", "health", "role", "tokens_in"]), expected);
    }
    let summary = hub.get(&format!("/v1/summary?at={}", start + 600)).await;
    assert_eq!(fields(&summary, &["agents", "by_health", "cost_usd"]), json!([2, {"blocked": 1, "ok": 1}, 0.1]));
    assert_eq!(hub.get("/v1/agents?at=1d%20ago").await["total"], 0);
    assert_eq!(hub.get("/v1/agents?at=now").await["total"], 1);
    let listed = hub.run(&["agents", "--attention", "--at", "2h ago"]).await.success();
    assert!(listed.contains("s/ada") && listed.contains("failed") && !listed.contains("cmd"), "{listed}");
    for (query, cause) in
        [("agents?at=soon", "`at`"), ("report?by=team", "`by`"), ("report?until=2d%20ago&since=now", "`since`")]
    {
        let (status, answer) = hub.try_get(&format!("/v1/{query}")).await;
        assert!(status == 400 && answer["error"].as_str().unwrap().contains(cause), "{answer}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_report_adds_up_a_period() {
    let start = hour_ago(3);
    let (hub, _data) = hub_since(start).await;
    let (since, until) = ((start + 120).to_string(), (start + 2400).to_string());
    let report = hub.get(&format!("/v1/report?by=role&since={since}&until={until}")).await;
    let sums = ["role", "seconds_in_state", "incidents", "incident_seconds", "waiting_on_person_seconds", "cost_usd"];
    let rows: Value = report["rows"].as_array().unwrap().iter().map(|row| fields(row, &sums)).collect();
    let expected = json!([
        ["critic", {"idle": 900.0, "failed": 600.0}, 1, 600.0, 0.0, 0.2],
        ["coder", {"working": 480.0, "blocked": 300.0}, 1, 300.0, 300.0, 0.1],
        [null, {"idle": 2280.0}, 0, 0.0, 0.0, 0.0],
    ]);
    assert_eq!(rows, expected);
    let short = hub.get(&format!("/v1/report?by=role&since={since}&until={until}&limit=2")).await;
    assert_eq!(
        (short["rows"].as_array().unwrap().as_slice(), &short["total"]),
        (&report["rows"].as_array().unwrap()[..2], &report["total"])
    );
    let total = fields(&report["total"], &["agents", "tokens_in", "cost_usd", "longest_incident_seconds"]);
    assert_eq!(total, json!([2, 1600, 0.3, 600.0]));

    let report = async |more: &[&str]| {
        hub.run(&[&["report", "--since", &since, "--until", &until], more].concat()).await.success()
    };
    let (table, csv) = (report(&["--by", "source"]).await, report(&["--csv"]).await);
    assert!(table.lines().any(|line| line.starts_with("total") && line.contains("15 min")), "{table}");
    let lines: Vec<_> = csv.lines().collect();
    assert!(lines[0].starts_with("source,agent,agents,tokens_in,") && lines[0].ends_with(",offline_seconds"), "{csv}");
    assert!(lines[1].starts_with("s,ada,1,1600,0,0,0.3,2,900.0,600.0,300.0,0.0,480.0,"), "{csv}");
    assert!(lines[2].starts_with("t,'=cmd|' /c calc'!A1;'@x,1,"), "{csv}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rate_spreads_a_minute_and_keeps_the_last_spend_of_an_agent() {
    let (mut past, start) = (Backdated::default(), hour_ago(3));
    let usage = |tokens| json!({"source": "s", "agent": "ada", "kind": "usage", "tokens_in": tokens});
    for (second, tokens) in [(0, 0), (70, 600), (190, 50)] {
        past.send(start + second, usage(tokens));
    }
    past.control(start + 200, json!({"kind": "forget", "source": "s", "agent": "ada"}));
    let (hub, _data) = past.start().await;
    for (second, query, expected) in [
        (119, "tenko_tokens_total", "0"),
        (120, "tenko_tokens_total", "600"),
        (100, "rate(tenko_tokens_total[30s])", "10"),
        (150, "increase(tenko_tokens_total[1m])", "300"),
        (900, "increase(tenko_tokens_total[1h])", "650"),
        (900, "increase(tenko_source_tokens_total[1h])", "650"),
    ] {
        let form = [("query", &*format!("round(sum({query}))")), ("time", &(start + second).to_string())];
        assert_eq!(ask(&hub.url(), "query", &form).await.1["data"]["result"][0]["value"][1], expected, "{query}");
    }
}
