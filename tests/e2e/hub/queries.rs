use std::time::Duration;

use serde_json::{Value, json};
use tenko_harness::Hub;

use super::{each, status};

async fn names(hub: &Hub, query: &str) -> String {
    each(hub.get(&format!("/v1/agents?{query}")).await["agents"].as_array().unwrap(), "agent").join(" ")
}

#[tokio::test]
async fn filters_and_orders_pick_the_right_agents() {
    let hub = Hub::start().await;
    hub.post(json!([
        {"source": "mesh", "agent": "ada", "state": "working", "every": 600, "role": "coder", "task": "Fix the Parser"},
        {"source": "mesh", "agent": "bob", "state": "blocked", "role": "tester", "tokens_in": 900},
        {"source": "ci", "agent": "cy", "state": "failed", "role": "coder", "tokens_out": 5},
        {"source": "ci", "agent": "old", "state": "done", "age": "3d"},
    ]))
    .await;
    for (query, expected) in [
        ("", "cy bob ada"),
        ("sort=name", "cy ada bob"),
        ("sort=-name", "bob ada cy"),
        ("sort=-tokens", "bob cy ada"),
        ("source=mesh", "bob ada"),
        ("source=nowhere", ""),
        ("state=working,FAILED", "cy ada"),
        ("health=blocked", "bob"),
        ("role=coder&source=mesh,ci", "cy ada"),
        ("attention=true", "cy bob"),
        ("attention=false", "ada"),
        ("q=parser", "ada"),
        ("archived=true", "old"),
    ] {
        assert_eq!(names(&hub, query).await, expected, "{query}");
    }
    assert_eq!(
        each(hub.get("/v1/changes?source=mesh&attention=true").await["changes"].as_array().unwrap(), "agent"),
        ["bob"]
    );
    let count = async |span| hub.get(&format!("/v1/changes?{span}")).await["changes"].as_array().unwrap().len();
    assert_eq!([count("since=1h+ago").await, count("until=1700000000").await], [hub.changes().await.len(), 0]);
    let summary = hub.get("/v1/summary").await;
    assert_eq!(["agents", "attention", "tokens_in", "tokens_out"].map(|key| summary[key].clone()), [3, 2, 900, 5]);
}

#[tokio::test]
async fn a_wrong_query_is_refused_by_name() {
    let hub = Hub::start().await;
    for (path, code, word) in [
        ("/v1/agents?health=hnug", 400, "hung"),
        ("/v1/agents?limit=10001", 400, "limit"),
        ("/v1/agents?limit=-1", 400, "limit"),
        ("/v1/agents?cursor=zz", 400, "cursor"),
        ("/v1/agents?sort=size", 400, "sort"),
        ("/v1/agents?min_seq=soon", 400, "min_seq"),
        ("/v1/changes?after=7", 400, "after"),
        ("/v1/changes?since=01/02/2027", 400, "since"),
        ("/v1/agents/mesh/nobody", 404, "nobody"),
        ("/v1/agents/mesh/nobody/timeline", 404, "nobody"),
        ("/v1/nothing", 404, "no such route"),
    ] {
        let (status, answer) = hub.try_get(path).await;
        assert!(status == code && answer["error"].as_str().unwrap().contains(word), "{path}: {status} {answer}");
    }
}

async fn all_pages(hub: &Hub, path: &str, list: &str, parameter: &str) -> Vec<Value> {
    let (mut items, mut next) = (Vec::new(), None::<String>);
    loop {
        let request = hub.request(reqwest::Method::GET, path).query(&[("limit", 7)]);
        let (_, page) = hub.answer(request.query(next.map(|next| (parameter, next)).as_slice())).await;
        let found = page[list].as_array().unwrap_or_else(|| panic!("{page}"));
        assert!(found.len() <= 7);
        items.extend_from_slice(found);
        next = page["next"].as_str().map(Into::into);
        if next.is_none() {
            return items;
        }
    }
}

#[tokio::test]
async fn small_pages_add_up_to_one_large_page() {
    let hub = Hub::start().await;
    let fleet = (0..49).map(|n| status(&format!("a/{n} é&"), ["idle", "failed", "blocked"][n % 3]));
    let work = (0..30).map(|n| json!({"source": "mesh", "agent": "ada", "kind": "activity", "name": n.to_string()}));
    hub.post(fleet.chain(work).collect::<Value>()).await;
    for (path, list, parameter, count) in [
        ("/v1/agents?sort=health", "agents", "cursor", 50),
        ("/v1/agents?sort=-name", "agents", "cursor", 50),
        ("/v1/agents?sort=tokens", "agents", "cursor", 50),
        ("/v1/agents?attention=true", "agents", "cursor", 32),
        ("/v1/changes?health=failed", "changes", "after", 16),
        ("/v1/agents/mesh/ada/timeline?", "entries", "cursor", 31),
    ] {
        let paged = all_pages(&hub, path, list, parameter).await;
        assert_eq!(paged.len(), count, "{path}");
        assert_eq!(Value::from(paged), hub.get(path).await[list], "{path}");
    }
    assert_eq!(hub.get("/v1/agents?limit=1").await["total"], 50);
    assert_eq!(hub.get("/v1/agents/mesh/ada/timeline").await["entries"][0]["name"], "29");
}

#[tokio::test]
async fn min_seq_waits_for_the_fold() {
    let hub = Hub::start().await;
    // Only the ticks to come can reach it.
    let ahead = hub.post(status("ada", "idle")).await + 2;
    assert!(hub.get(&format!("/v1/agents?min_seq={ahead}")).await["seq"].as_u64().unwrap() >= ahead);
    let never = tokio::time::timeout(Duration::from_secs(44), hub.try_get("/v1/summary?min_seq=999999999"));
    let (status, answer) = never.await.expect("the hub to give up before its clients do");
    assert!(status >= 400 && answer["error"].as_str().unwrap().contains("999999999"), "{status} {answer}");
}

#[tokio::test]
async fn the_api_describes_itself() {
    let hub = Hub::start().await;
    let document = hub.get("/openapi.json").await;
    for path in ["events", "agents", "agents/{source}/{agent}", "changes", "stream", "sources", "summary"] {
        assert!(document["paths"][format!("/v1/{path}")].is_object(), "{path}");
    }
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}
