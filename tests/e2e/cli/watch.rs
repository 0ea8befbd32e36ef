use serde_json::json;
use tenko_harness::{Hub, Process, Signal, json_lines};

use crate::hub::{each, freezing, status};

async fn watch(hub: &Hub, flags: &[&str]) -> Process {
    let watch = Process::spawn(hub.command(&[&["watch"], flags].concat()));
    watch.wait_for_log("watching").await;
    watch
}

#[tokio::test]
async fn it_prints_only_new_changes_that_match_until_ctrl_c() {
    let hub = Hub::start().await;
    hub.post(status("earlier", "failed")).await;
    let mut watch = watch(&hub, &["--attention"]).await;
    hub.post(json!([status("fine", "idle"), freezing("ada")])).await;
    watch.wait_for_log("hung     mesh/ada  working, and silent").await;
    hub.post(json!({"source": "mesh", "kind": "finding", "key": "k", "name": "clash", "message": "two hold it"})).await;
    watch.wait_for_log("two hold it").await;
    watch.signal(Signal::SIGINT);
    let output = watch.wait().await;
    assert_eq!((output.stdout.lines().count(), output.stderr.lines().count()), (2, 1), "{output:#?}");
}

#[tokio::test]
async fn it_misses_nothing_while_the_hub_restarts() {
    let mut hub = Hub::start().await;
    let watch = watch(&hub, &["--json"]).await;
    // The first round breaks the connection before there has been any change to resume from.
    for agent in ["first", "second"] {
        watch.pause();
        hub.restart().await;
        hub.post(status(agent, "idle")).await;
        watch.resume();
        watch.wait_for_log(agent).await;
    }
    assert_eq!(each(&json_lines(&watch.stdout()), "agent"), ["first", "second"]);
}
