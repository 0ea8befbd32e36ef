//! Budgets, what is missing, sources that come and go, and the dead man's switch.

use serde_json::{Value, json};
use tenko_harness::{Hub, Nats, free_port, wait_for};

use super::{StandIn, hub_with_webhook, status};

#[tokio::test]
async fn a_budget_is_a_finding_at_four_fifths_and_a_notification_when_spent() {
    let (hub, hook) = hub_with_webhook("[[budget]]\nagent = 'ada'\ntokens = 1000\nper = 'month'\neach = true").await;
    let spend = |tokens| json!({ "source": "mesh", "agent": "ada", "kind": "usage", "tokens_in": tokens });
    hub.post(spend(799)).await;
    assert_eq!(hub.get("/v1/findings").await["findings"], json!([]));
    hub.post(spend(1)).await;
    assert_eq!(hub.get("/v1/findings").await["findings"][0]["attention"], false);
    assert!(hub.run(&["agents"]).await.success().contains("80%"));
    assert_eq!(hook.titles_so_far(&hub).await, [""; 0]);
    hub.post(spend(200)).await;
    assert!(hook.taken(2).await[1].text.contains("1000 of 1000 tokens"));
    hub.post(spend(200)).await;
    assert_eq!(hook.titles_so_far(&hub).await, ["mesh: a spent budget needs attention"]);
}

#[tokio::test]
async fn a6_an_adapter_that_never_connects_needs_attention() {
    let source = format!("[[source]]\nname = 'irc'\ntype = 'irc'\nserver = '127.0.0.1:{}'", free_port());
    let (_hub, hook) = hub_with_webhook(&source).await;
    assert_eq!(hook.titles(1).await, ["source irc is down"]);
}

#[tokio::test]
async fn a6_a_pool_that_is_short_or_a_source_that_never_spoke_needs_attention() {
    let pool = "[[expect]]\nsource = 'mesh'\nagent = 'pool-*'\nat_least = 5\nwithin = 2";
    let (hub, hook) = hub_with_webhook(&format!("{pool}\n[[expect]]\nsource = 'board'\nwithin = 2")).await;
    let workers = |count| (0..count).map(|number| status(&format!("pool-{number}"), "working")).collect::<Value>();
    hub.post(workers(3)).await;
    let all_told = async || hook.taken(1).await.into_iter().map(|request| request.text).collect::<String>();
    for words in ["of 5 expected agents are alive", "has not been heard from"] {
        wait_for(words, async || all_told().await.contains(words)).await;
    }
    hub.wait_for("/v1/findings", |answer| answer.to_string().contains("3 of 5")).await;
    hub.post(workers(5)).await;
    wait_for("the end of the shortfall", async || all_told().await.contains("alerts.resolved")).await;
    assert_eq!(hub.get("/v1/summary").await["findings"], 1);
}

#[tokio::test]
async fn a7_a_laptop_that_is_closed_notifies_nobody() {
    let hook = StandIn::start().await;
    let config =
        format!("[[source]]\nname = 'laptop'\nintermittent = true\n{}", super::notify("webhook", &hook.url, ""));
    let hub = Hub::builder().config(config).start().await;
    let vouch = |source| json!({ "source": source, "kind": "source", "up": true, "every": 1 });
    let working = json!({ "source": "laptop", "agent": "ada", "state": "working", "every": 1 });
    hub.post(json!([working, vouch("laptop"), vouch("server")])).await;
    hub.wait_for_health("laptop/ada", "unknown").await;
    hook.taken(1).await;
    assert_eq!(hook.titles_so_far(&hub).await, ["source server is down"]);
}

#[tokio::test]
async fn the_dead_mans_switch_is_pinged_only_while_the_fold_is_current() {
    let (mut nats, monitor) = (Nats::start().await, StandIn::start().await);
    let config = format!("[deadman]\nurl = '{}/ping/key'\nevery = 0.1", monitor.url);
    let hub = Hub::builder().nats(nats.url()).config(config).start().await;
    assert_eq!(monitor.taken(3).await[0].uri, "/ping/key");
    nats.kill();
    wait_for("the hub to notice", async || hub.try_get("/readyz").await.0 != 200).await;
    wait_for("the pings to stop", async || monitor.taken(1).await.last().unwrap().at.elapsed().as_secs() >= 2).await;
    let pings = monitor.taken(1).await.len();
    nats.restart().await;
    monitor.taken(pings + 3).await;
}
