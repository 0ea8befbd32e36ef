use std::fs;

use async_nats::jetstream::stream::{Config, DiscardPolicy};
use reqwest::Method;
use serde_json::{Value, json};
use tenko_harness::{Hub, Nats, wait_for};
use tenko_schemas::subjects;

use super::{answers, files_aside, give_a_past, on_data, replay, stream, tokens_in, usage, wait_for_trim};
use crate::hub::{each, published, status};

#[tokio::test]
async fn a_trimmed_log_gives_a_new_hub_a_hub_that_was_away_a_rebuild_and_a_replay_the_same() {
    let nats = Nats::start().await;
    let builder = || Hub::builder().nats(nats.url());
    let (mut hub, mut away) = (builder().args(&["--keep-log", "1s"]).start().await, builder().start().await);
    away.stop().await;
    give_a_past(&hub).await;
    wait_for_trim(&hub, hub.post(usage("call-2", 5)).await).await;
    let before = answers(&hub).await;

    away.restart().await;
    assert_eq!((answers(&away).await, files_aside(&away)), (before.clone(), 0));
    let new = builder().start().await;
    assert_eq!(answers(&new).await, before);
    hub.stop().await;
    on_data(&hub, &["rebuild", "--nats", &nats.url()]).await.success();

    // These need the ids and the archive that only the snapshot has.
    new.post(json!([usage("call-1", 120), status("old", "idle"), status("bob", "failed")])).await;
    let (exported, changes) = (new.run(&["export"]).await.success(), new.changes().await);
    assert_eq!(tokens_in(&new).await, 125);
    for text in [format!("\u{feff}\r\n{}", exported.replace('\n', "\r\n\r\n")), exported] {
        assert_eq!(replay(&text).await, changes[changes.len() - 2..]);
    }
    hub.restart().await;
    assert_eq!(answers(&hub).await, answers(&new).await);
    assert_eq!(each(&published(&hub).await, "id"), each(&changes, "id"));
}

fn bulky(number: u64) -> Value {
    let mut event = usage(&number.to_string(), 1);
    // The hub compresses what is posted to it.
    let mut random = fastrand::Rng::with_seed(number);
    event["padding"] = (0..800_000).map(|_| random.alphanumeric()).collect::<String>().into();
    event
}

#[tokio::test]
async fn a_log_that_has_room_only_for_ticks_gets_none() {
    let nats = Nats::start().await;
    let jetstream = async_nats::jetstream::new(nats.client().await);
    let config = Config {
        name: subjects::LOG_STREAM.into(),
        subjects: subjects::LOG_SUBJECTS.map(String::from).into(),
        max_bytes: 8 << 20,
        discard: DiscardPolicy::New,
        deny_purge: true,
        ..Config::default()
    };
    let log = jetstream.create_stream(config).await.unwrap();
    let hub = Hub::builder().nats(nats.url()).start().await;
    let mut number = 0;
    while jetstream.publish("tenko.events.mesh", bulky(number).to_string().into()).await.unwrap().await.is_ok() {
        number += 1;
    }
    hub.process.wait_for_log("the log is full").await;
    let end = log.get_info().await.unwrap().state.last_sequence;
    hub.process.wait_for_log("cannot keep the log trimmed").await;
    assert!(hub.try_get("/readyz").await.1.to_string().contains("raise --log-size"));
    assert_eq!((log.get_info().await.unwrap().state.last_sequence, tokens_in(&hub).await), (end, number));

    let roomier = Hub::builder().nats(nats.url()).args(&["--log-size", "64MiB"]).start().await;
    wait_for("room", async || roomier.try_post("/v1/events", bulky(number)).await.0 == 200).await;
}

#[tokio::test]
async fn agents_that_ended_long_ago_are_in_no_default_list_and_not_in_the_metrics() {
    let hub = Hub::start().await;
    hub.post(status("live-one", "idle")).await;
    hub.post(json!({"source": "mesh", "agent": "ended-one", "state": "done", "tokens_in": 5, "age": 86_399.5})).await;
    hub.wait_for("/v1/agents?archived=true", |archived| archived["total"] == 1).await;
    for path in ["/v1/agents", "/metrics?agents=true"] {
        let text = hub.request(Method::GET, path).send().await.unwrap().text().await.unwrap();
        assert!(text.contains("live-one") && !text.contains("ended-one"), "{text}");
    }
}

#[tokio::test]
async fn a_small_log_takes_many_times_its_size() {
    let mut hub = Hub::builder().args(&["--log-size", "8MiB"]).start().await;
    for number in 0..30 {
        wait_for("the log to take it", async || hub.try_post("/v1/events", bulky(number)).await.0 == 200).await;
    }
    assert!(hub.logs().matches("NATS has a snapshot").count() > 1);
    let snapshots = stream(&hub.nats_url(), subjects::SNAPSHOTS_STREAM).await;
    wait_for("old snapshots to go", async || snapshots.get_info().await.unwrap().state.messages <= 4).await;

    hub.kill();
    fs::remove_file(hub.data().join("projection.redb")).unwrap();
    hub.restart().await;
    assert_eq!(tokens_in(&hub).await, 30);
}

#[tokio::test]
async fn the_log_is_not_trimmed_behind_a_snapshot_that_nats_has_lost() {
    let hub = Hub::builder().args(&["--keep-log", "2s"]).start().await;
    let seq = hub.post(usage("call-1", 120)).await;
    hub.process.wait_for_log("NATS has a snapshot").await;
    stream(&hub.nats_url(), subjects::SNAPSHOTS_STREAM).await.delete_message(1).await.unwrap();
    hub.process.wait_for_log("is damaged; taking another").await;
    assert_eq!(stream(&hub.nats_url(), subjects::LOG_STREAM).await.cached_info().state.first_sequence, 1);
    wait_for_trim(&hub, seq).await;
    assert_eq!(tokens_in(&Hub::builder().nats(hub.nats_url()).start().await).await, 120);
}

#[tokio::test]
async fn a_wrong_setting_is_refused_by_name() {
    for (config, cause) in [
        ("log_size = '1MB'", "from 8MiB"),
        ("log_size = 'big'", "big"),
        ("keep_history = 90", "give it a unit"),
        ("keep_log = 0", "at least a second"),
    ] {
        let refusal = Hub::builder().config(config).refusal().await;
        assert!(refusal.contains(cause), "{config}: {refusal}");
    }
}
