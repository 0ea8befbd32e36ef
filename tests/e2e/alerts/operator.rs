//! Acknowledging, silencing and forgetting.

use serde_json::json;
use tenko_harness::{Hub, wait_for};

use super::{hub_with_webhook, status};

#[tokio::test]
async fn reminders_go_on_until_the_incident_is_acknowledged() {
    let (hub, hook) = hub_with_webhook("repeat = 1").await;
    hub.post(json!([status("ada", "failed"), status("bob", "failed")])).await;
    let told = async |title: &str| wait_for(title, async || hook.titles(1).await.last().unwrap() == title).await;
    told("mesh: 2 still failed").await;
    assert!(hub.run(&["ack", "ada"]).await.success().contains("mesh/ada"));
    assert_eq!(hub.get("/v1/agents/mesh/ada").await["acknowledged"], true);
    told("mesh/bob is still failed").await;
    assert!(hub.run(&["export"]).await.success().contains(r#""kind":"ack""#));
}

#[tokio::test]
async fn ack_takes_names_incidents_or_all_and_refuses_what_is_not_open() {
    let hub = Hub::start().await;
    let finding = json!({ "source": "board", "kind": "finding", "key": "k", "name": "lease_clash" });
    let down = json!({ "source": "board", "kind": "source", "up": false });
    hub.post(json!([status("ada", "failed"), status("bob", "failed"), status("cy", "idle"), finding, down])).await;
    assert!(hub.run(&["ack", "mesh/ada", "mesh/cy"]).await.failure().contains("mesh/cy"));
    let ada = hub.get("/v1/agents/mesh/ada").await;
    assert_eq!(ada["acknowledged"], false);

    hub.run(&["ack", ada["incident"].as_str().unwrap()]).await.success();
    let acknowledged = hub.run(&["ack", "--all", "--source", "board", "--json"]).await.json();
    assert_eq!(acknowledged["acknowledged"].as_array().unwrap().len(), 2);
    assert_eq!(hub.get("/v1/findings").await["findings"][0]["acknowledged"], true);
    assert_eq!(hub.get("/v1/agents/mesh/bob").await["acknowledged"], false);
    assert_eq!(hub.run(&["ack", "--all"]).await.success().lines().count(), 1);

    hub.post(json!([status("ada", "working"), status("ada", "failed")])).await;
    assert_eq!(hub.get("/v1/agents/mesh/ada").await["acknowledged"], false, "a new incident is not acknowledged");
}

#[tokio::test]
async fn an_incident_that_outlasts_its_silence_is_then_told() {
    let (mut hub, hook) = hub_with_webhook("").await;
    let silence = hub.run(&["silence", "mesh/build-*", "--for", "1h", "--note", "new disks", "--json"]).await.json();
    hub.post(json!([status("build-1", "failed"), status("build-2", "failed")])).await;
    assert!(hub.changes().await.iter().all(|change| change["silenced"] == true));
    assert_eq!(hook.titles_so_far(&hub).await, [""; 0]);
    hub.post(status("build-2", "working")).await;
    hub.stop().await;
    hub.restart().await;
    assert!(hub.run(&["silence"]).await.success().contains("new disks"));

    hub.run(&["silence", "--end", silence["id"].as_str().unwrap()]).await.success();
    assert_eq!(hook.titles(2).await[1], "mesh/build-1 has failed");
    hub.run(&["silence", "--agent", "build-1", "--for", "1s"]).await.success();
    assert_eq!(hook.titles(3).await[2], "mesh/build-1 has failed");
    assert_eq!(hub.get("/v1/silences").await["silences"], json!([]));
    assert!(hub.run(&["silence", "--end", "nothing"]).await.failure().contains("nothing"));
}

#[tokio::test]
async fn forgetting_is_no_recovery_and_keeps_the_history() {
    let (hub, hook) = hub_with_webhook("").await;
    hub.post(json!([status("ada", "failed"), { "source": "retired", "agent": "bob", "state": "idle" }])).await;
    hook.taken(1).await;
    hub.run(&["forget", "mesh/ada"]).await.success();
    hub.run(&["forget", "--source", "retired"]).await.success();
    assert_eq!(hub.get("/v1/agents").await["total"], 0);
    assert_eq!(hub.get("/v1/agents?archived=true").await["total"], 2);
    assert_eq!(hub.get("/v1/sources").await["sources"].as_array().unwrap().len(), 1);
    assert_eq!(hook.titles_so_far(&hub).await, ["mesh/ada has failed"]);
    assert!(hub.run(&["forget", "mesh/nobody"]).await.failure().contains("no agent"));
    assert!(hub.run(&["forget", "--source", "nowhere"]).await.failure().contains("nowhere"));
}

#[tokio::test]
async fn a_silence_that_seems_to_miss_its_mark_says_so() {
    let hub = Hub::start().await;
    hub.post(status("search/builder", "working")).await;
    assert!(hub.run(&["silence", "mesh"]).await.stderr.contains("'mesh/*'"));
    assert!(hub.run(&["silence", "search/builder"]).await.stderr.contains("--agent"));
    assert_eq!(hub.run(&["silence", "mesh/search/builder"]).await.stderr, "");
}
