//! Once, grouped and in order, through restarts and outages. The tracker's own tests run these at full length.

use std::{fs, time::Duration};

use serde_json::{Value, json};
use tenko_harness::{Hub, Nats, wait_for};

use super::{StandIn, hang, hub_with_webhook, notify, status};

async fn recorded(hub: &Hub, delivered: u64) {
    hub.wait_for("/v1/receivers", |answer| answer["receivers"][0]["delivered"] == delivered).await;
}

#[tokio::test]
async fn a1_neither_a_restart_nor_a_rebuild_repeats_a_notification() {
    let (mut hub, hook) = hub_with_webhook("").await;
    hub.post(hang("ada")).await;
    recorded(&hub, 1).await;
    assert_eq!(hook.titles_so_far(&hub).await, ["mesh/ada is hung"]);
    hub.restart().await;
    assert_eq!(hook.titles_so_far(&hub).await, ["mesh/ada is hung"]);
    hub.stop().await;
    fs::remove_file(hub.data().join("projection.redb")).unwrap();
    hub.restart().await;
    assert_eq!(hook.titles_so_far(&hub).await, ["mesh/ada is hung"]);
    hub.post(status("ada", "working")).await;
    let told = hook.taken(0).await.len();
    wait_for("the recovery", async || hook.titles(told).await.contains(&"mesh/ada has recovered (was hung)".into()))
        .await;
}

#[tokio::test]
async fn a2_flapping_is_told_once_and_so_is_its_end() {
    let (hub, hook) = hub_with_webhook("flap_window = 8\nrecovered_for = 60").await;
    for round in 0..20 {
        hub.post(hang("ada")).await;
        hub.wait_for_health("mesh/ada", "hung").await;
        if round == 0 {
            hook.taken(1).await;
        }
        hub.post(status("ada", "working")).await;
    }
    assert_eq!(
        hook.titles(3).await,
        ["mesh/ada is hung", "mesh/ada is flapping between hung and ok", "mesh/ada has settled, and is ok"]
    );
}

#[tokio::test]
async fn a3_five_hundred_hangs_are_one_message() {
    let hook = StandIn::start().await;
    let hub = Hub::builder().config(notify("webhook", &hook.url, "").replace("wait = 0.1", "wait = 2")).start().await;
    let hangs_later = |number: u32| {
        let mut event = hang(&format!("agent-{number}"));
        event["silent_after"] = json!(0.1 + f64::from(number) / 500.0);
        event
    };
    hub.post((0..500).map(hangs_later).collect::<Value>()).await;
    let message = &hook.taken(1).await[0];
    assert_eq!(
        (&message.body["data"]["title"], &message.body["data"]["total"]),
        (&json!("mesh: 500 hung"), &json!(500))
    );
    assert!(message.text.len() < 20_000, "{} bytes", message.text.len());
}

#[tokio::test]
async fn a4_a_failing_receiver_gets_everything_later_and_holds_up_no_other() {
    let (broken, sound) = (StandIn::start().await, StandIn::start().await);
    broken.answer(500);
    let config = notify("webhook", &broken.url, "") + &notify("webhook", &sound.url, "");
    let mut hub = Hub::builder().config(config).start().await;
    hub.post(hang("ada")).await;
    let first = broken.answered(500, 1).await.remove(0);
    sound.taken(1).await;
    hub.post(status("ada", "working")).await;
    let told = ["mesh/ada is hung", "mesh/ada has recovered (was hung)"];
    assert_eq!(sound.titles(2).await, told);

    let receivers = hub.get("/v1/receivers").await["receivers"].take();
    assert_eq!(receivers[0]["error"], "answered 500 Internal Server Error");
    assert_eq!((&receivers[1]["name"], &receivers[1]["failing_since"]), (&json!("webhook-2"), &Value::Null));

    hub.stop().await;
    broken.answer(429);
    hub.restart().await;
    let throttled = broken.answered(429, 2).await;
    assert!(throttled[1].at - throttled[0].at >= Duration::from_secs(2), "Retry-After was not kept");
    broken.answer(200);
    assert_eq!(broken.titles(2).await, told);
    assert_eq!(broken.titles_so_far(&hub).await, told);
    let delivered = &broken.taken(1).await[0];
    assert_eq!((&delivered.headers["webhook-id"], &delivered.text), (&first.headers["webhook-id"], &first.text));
    assert_eq!(hub.get("/v1/receivers").await["receivers"][0]["failing_since"], Value::Null);
}

#[tokio::test]
async fn a5_an_import_of_old_failures_notifies_nobody_but_a_present_hang_does() {
    let (hub, hook) = hub_with_webhook("").await;
    let old =
        |agent: &str, state, hours| json!({ "source": "mesh", "agent": agent, "state": state, "age": hours * 3600 });
    hub.post((0..50).map(|run| old(&format!("run-{run}"), "failed", 30 * 24)).collect::<Value>()).await;
    hub.post(old("this-morning", "failed", 5)).await;
    assert_eq!(hub.changes().await.iter().filter(|change| change["health"] == "failed").count(), 51);
    assert_eq!(hook.titles_so_far(&hub).await, [""; 0]);
    hub.post(old("ada", "working", 5)).await;
    assert_eq!(hook.titles(2).await[1], "mesh/ada is hung");
}

#[tokio::test]
async fn two_hubs_send_one_notification_and_either_can_die() {
    let (nats, hook) = (Nats::start().await, StandIn::start().await);
    let start = async || Hub::builder().nats(nats.url()).config(notify("webhook", &hook.url, "")).start().await;
    let (mut first, mut second) = (start().await, start().await);
    first.post(hang("ada")).await;
    recorded(&first, 1).await;
    recorded(&second, 1).await;
    first.kill();
    second.post(status("bob", "failed")).await;
    first.restart().await;
    recorded(&first, 2).await;
    recorded(&second, 2).await;
    second.kill();
    assert_eq!(hook.titles_so_far(&first).await, ["mesh/ada is hung", "mesh/bob has failed"]);
}

#[tokio::test]
async fn a_receiver_is_served_even_if_the_leading_hub_lacks_it() {
    let (nats, hook) = (Nats::start().await, StandIn::start().await);
    let mut hubs = Vec::new();
    // Whichever leads, it has only one of the two.
    for name in ["one", "two"] {
        let config = notify("webhook", &format!("{}/{name}", hook.url), &format!("name = '{name}'"));
        hubs.push(Hub::builder().nats(nats.url()).config(config).start().await);
    }
    hubs[0].post(status("ada", "failed")).await;
    let told = hook.taken(2).await;
    assert_ne!(told[0].uri, told[1].uri);
}

#[tokio::test]
async fn delivery_goes_on_after_nats_restarts_and_keeps_only_its_latest_state() {
    let (mut nats, hook) = (Nats::start().await, StandIn::start().await);
    let hub = Hub::builder().nats(nats.url()).config(notify("webhook", &hook.url, "")).start().await;
    hub.post(status("ada", "failed")).await;
    hook.taken(1).await;
    nats.restart().await;
    wait_for("the hub to take events", async || hub.try_post("/v1/events", status("bob", "failed")).await.0 == 200)
        .await;
    assert_eq!(hook.titles(2).await, ["mesh/ada has failed", "mesh/bob has failed"]);
    let jetstream = async_nats::jetstream::new(nats.client().await);
    let stream = jetstream.get_stream("TENKO_ALERTS").await.unwrap();
    wait_for("one head and one part", async || stream.get_info().await.unwrap().state.messages == 2).await;
}

#[tokio::test]
async fn a_receiver_that_is_added_later_hears_what_is_open_and_passes_its_filter() {
    let (mut hub, hook) = (Hub::start().await, StandIn::start().await);
    hub.post(json!([status("ada", "failed"), status("bob", "failed"), status("cy", "blocked")])).await;
    hub.post(status("bob", "working")).await;
    hub.stop().await;
    fs::write(hub.config_file(), notify("webhook", &hook.url, "health = ['hung', 'failed']")).unwrap();
    hub.restart().await;
    assert_eq!(hook.titles(1).await, ["mesh/ada has failed"]);
}
