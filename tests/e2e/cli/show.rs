use serde_json::json;
use tenko_harness::Hub;

use crate::hub::{freezing, status};

#[tokio::test]
async fn it_says_why_and_lists_the_timeline() {
    let hub = Hub::start().await;
    hub.post(json!([{"source": "mesh", "agent": "ada", "kind": "activity", "name": "compile"}, freezing("ada")])).await;
    hub.wait_for_health("mesh/ada", "hung").await;
    let shown = hub.run(&["show", "mesh/ada"]).await.success();
    assert!(shown.starts_with("mesh/ada is hung: working, and silent for"), "{shown}");
    assert!(["review the parser", "hung after 0.3 s", "compile"].iter().all(|text| shown.contains(text)), "{shown}");
    let json = hub.run(&["show", "ada", "--json", "--limit", "1"]).await.json();
    assert_eq!((&json["health"], json["timeline"]["entries"].as_array().unwrap().len()), (&json!("hung"), 1));
}

#[tokio::test]
async fn an_activity_shows_its_error_and_its_detail() {
    let hub = Hub::start().await;
    let detail = json!({"tool": "grep", "class": null});
    hub.post(json!({"source": "mesh", "agent": "ada", "kind": "activity", "name": "call", "ok": false,
        "error": "timed out", "detail": detail}))
        .await;
    let shown = hub.run(&["show", "mesh/ada"]).await.success();
    assert!(shown.contains("call failed: timed out, tool=grep\n"), "{shown}");
    assert!(shown.ends_with("  idle\n"), "{shown}");
}

#[tokio::test]
async fn any_name_is_found_and_a_doubtful_one_gets_the_choices() {
    let hub = Hub::start().await;
    let odd = ["team/lead", "a b?#%2F", "点呼", "timeline", "..", "."];
    hub.post(odd.iter().map(|name| status(name, "idle")).collect::<serde_json::Value>()).await;
    for name in odd {
        for typed in [&[name][..], &["mesh", name], &[&format!("mesh/{name}")]] {
            assert_eq!(hub.run(&[&["show", "--json"], typed].concat()).await.json()["agent"], name);
        }
    }
    hub.post(json!([status("ada", "idle"), {"source": "ci", "agent": "ada", "state": "idle"}])).await;
    assert!(hub.run(&["show", "ada"]).await.failure().contains("ci/ada, mesh/ada"));
    assert!(hub.run(&["show", "mesh/lead"]).await.failure().contains("did you mean mesh/team/lead?"));
    assert!(hub.run(&["show", "nobody"]).await.failure().contains("there is no agent"));
}
