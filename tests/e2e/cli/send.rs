use serde_json::json;
use tenko_harness::{Hub, run_with_input};

use crate::hub::status;

async fn send(hub: &Hub, flags: &str) {
    let answer = hub.run(&format!("send --json {flags}").split(' ').collect::<Vec<_>>()).await.json();
    hub.get(&format!("/v1/summary?min_seq={}", answer["seq"])).await;
}

#[tokio::test]
async fn flags_become_the_fields_of_an_event() {
    let hub = Hub::start().await;
    send(&hub, "--agent job --state working --task -x --every 5m --holding a,b --label url=a=b --label n=1").await;
    for _ in 0..2 {
        send(&hub, "--agent job --kind usage --id once --tokens-in 7 --cost-usd 0.5").await;
    }
    send(&hub, "--agent job --kind activity --name upload --ok false --detail {\"bytes\":3}").await;
    let agent = hub.get("/v1/agents/shell/job").await;
    assert_eq!(
        json!(["task", "every", "holding", "labels", "tokens_in", "cost_usd"].map(|field| &agent[field])),
        json!(["-x", 300, ["a", "b"], {"url": "a=b", "n": "1"}, 7, 0.5])
    );
    let entry = &hub.get("/v1/agents/shell/job/timeline").await["entries"][0];
    assert_eq!((&entry["ok"], &entry["detail"]), (&json!(false), &json!({"bytes": 3})));
}

#[tokio::test]
async fn a_mistake_is_named_by_its_flag_or_line() {
    let hub = Hub::start().await;
    for (flags, said) in [
        ("--state idle", "--agent: required"),
        ("--agent a", "--state: required"),
        ("--agent a --state idle --every 9 --silent-after 5", "--silent-after: 5 must be above"),
        ("--agent a --state done --cost-usd 2", "--kind usage"),
        ("--file no-such.jsonl", "cannot read no-such.jsonl"),
    ] {
        let line = hub.run(&format!("send {flags}").split(' ').collect::<Vec<_>>()).await.failure();
        assert!(line.contains(said), "{line}");
    }
    let piped = async |input: String| run_with_input(hub.command(&["send", "--file", "-"]), input).await;
    assert!(piped(format!("{}\n{{}}", status("ada", "idle"))).await.failure().contains("line 2"));
    assert_eq!(piped(status("bob", "idle").to_string()).await.success(), "");
    hub.wait_for_health("mesh/bob", "ok").await;
    assert_eq!(hub.get("/v1/summary").await["agents"], 1);
}

#[tokio::test]
async fn a_finding_is_listed_until_it_is_cleared() {
    let hub = Hub::start().await;
    send(&hub, "--kind finding --key disk --name disk_full --subject /srv --message no-room").await;
    let table = hub.run(&["findings"]).await.success();
    assert!(["shell", "disk_full", "/srv", "no-room"].iter().all(|text| table.contains(text)), "{table}");
    assert!(hub.run(&["agents", "--attention"]).await.stderr.contains("a finding needs attention"));
    assert_eq!(hub.run(&["findings", "--source", "other", "--json"]).await.json()["findings"], json!([]));
    let note = |open| json!({"source": "a", "kind": "finding", "key": "k", "name": "tip", "message": "m", "attention": false, "open": open});
    hub.post(note(true)).await;
    let table = hub.run(&["findings"]).await.success();
    assert!(table.find("disk_full  ").unwrap() < table.find("tip (note)").unwrap(), "{table}");
    hub.post(note(false)).await;
    send(&hub, "--kind finding --key disk --name disk_full --open false").await;
    assert!(hub.run(&["findings"]).await.stderr.contains("no finding is open"));
}
