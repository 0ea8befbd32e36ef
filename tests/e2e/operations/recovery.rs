//! A log and a projection that do not match.

use std::{fs, path::Path};

use tenko_harness::{Hub, Nats, command, run, wait_for};
use tenko_schemas::subjects;

use super::{answers, files_aside, give_a_past, on_data, stream, tokens_in, usage};
use crate::{
    alerts::{StandIn, notify},
    hub::{each, published, status},
};

async fn copy(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    let mut cp = command("cp");
    cp.arg("-a").arg(from).arg(to);
    run(cp).await.success();
}

#[tokio::test]
async fn a_damaged_projection_is_set_aside_and_made_anew() {
    let mut hub = Hub::start().await;
    give_a_past(&hub).await;
    let (before, file) = (answers(&hub).await, hub.data().join("projection.redb"));
    let damages: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes[..64].fill(7),
        |bytes| bytes.truncate(bytes.len() / 2 + 100),
        |bytes| bytes.truncate(100),
        |bytes| bytes[4096..].chunks_mut(4096).for_each(|page| page[20] ^= 1),
    ];
    for (number, damage) in damages.iter().enumerate() {
        hub.stop().await;
        let mut bytes = fs::read(&file).unwrap();
        damage(&mut bytes);
        fs::write(&file, bytes).unwrap();
        hub.restart().await;
        assert!(hub.logs().contains("because it is damaged"), "damage {number}");
        assert_eq!((answers(&hub).await, files_aside(&hub)), (before.clone(), 3.min(number + 1)));
    }
}

/// An older copy of the server's store stands in for a power cut.
#[tokio::test]
async fn when_the_log_loses_its_end_all_hubs_go_on_from_the_one_that_knew_most() {
    let mut nats = Nats::start().await;
    let url = nats.url();
    let builder = || Hub::builder().nats(&url);
    let (mut hub, mut behind) = (builder().start().await, builder().start().await);
    hub.post(usage("synced", 1)).await;
    behind.stop().await;
    let (store, synced) = (nats.store.path().join("jetstream"), hub.scratch().join("synced"));
    nats.process.stop().await;
    copy(&store, &synced).await;
    nats.restart().await;
    wait_for("NATS", async || hub.try_post("/v1/events", usage("lost", 10)).await.0 == 200).await;
    hub.post(status("cy", "failed")).await;
    hub.stop().await;
    nats.kill();
    copy(&synced, &store).await;
    nats.restart().await;

    // The log grows past where it was, with other records under the same numbers.
    behind.restart().await;
    for number in 0..20 {
        behind.post(usage(&number.to_string(), 100)).await;
    }
    hub.restart().await;
    assert!(hub.logs().contains("has lost its end"));
    assert_eq!(tokens_in(&hub).await, 2011);
    behind.wait_for("/v1/summary", |summary| summary["tokens_in"] == 2011).await;
    let before = answers(&hub).await;
    assert_eq!((answers(&behind).await, files_aside(&behind)), (before.clone(), 1));
    assert_eq!(answers(&builder().start().await).await, before);
    hub.post(status("cy", "done")).await;
    assert_eq!(published(&hub).await.last(), hub.changes().await.last());
}

#[tokio::test]
async fn a_log_that_is_deleted_under_a_running_hub_costs_nothing() {
    let mut hub = Hub::start().await;
    give_a_past(&hub).await;
    async_nats::jetstream::new(hub.nats().await).delete_stream(subjects::LOG_STREAM).await.unwrap();
    hub.process.wait_for_log("was made anew").await;
    hub.wait_until_ready().await;
    hub.post(usage("call-2", 5)).await;
    hub.process.wait_for_log("NATS has a snapshot").await;
    let before = answers(&hub).await;
    assert_eq!(tokens_in(&hub).await, 125);
    hub.stop().await;
    on_data(&hub, &["rebuild", "--nats-listen", "127.0.0.1:0"]).await.success();
    hub.restart().await;
    assert_eq!(answers(&hub).await, before);
    assert_eq!(each(&published(&hub).await, "id"), each(&hub.changes().await, "id"));
}

#[tokio::test]
async fn a_log_that_was_purged_by_hand_stops_only_a_hub_that_knows_nothing() {
    let nats = Nats::start().await;
    let mut hub = Hub::builder().nats(nats.url()).start().await;
    hub.post(usage("call-1", 120)).await;
    hub.stop().await;
    let jetstream = async_nats::jetstream::new(nats.client().await);
    jetstream.publish("tenko.events.mesh", usage("purged", 5).to_string().into()).await.unwrap().await.unwrap();
    stream(&nats.url(), subjects::LOG_STREAM).await.purge().await.unwrap();

    let mut new = Hub::builder().nats(nats.url()).spawn();
    let refusal = new.process.wait().await;
    assert!(!refusal.status.success() && refusal.stderr.contains("run `tenko rebuild --accept-loss`"));
    on_data(&new, &["rebuild", "--accept-loss", "--nats", &nats.url()]).await.success();

    hub.restart().await;
    assert!(hub.logs().contains("those records are lost"));
    hub.process.wait_for_log("NATS has a snapshot").await;
    new.restart().await;
    assert_eq!((tokens_in(&hub).await, tokens_in(&new).await), (120, 120));
}

#[tokio::test]
async fn a_receiver_whose_state_nats_has_lost_is_still_notified() {
    let hook = StandIn::start().await;
    let mut hub = Hub::builder().config(notify("webhook", &hook.url, "")).start().await;
    hub.post(status("ada", "failed")).await;
    hook.taken(1).await;
    let ledger = stream(&hub.nats_url(), subjects::ALERTS_STREAM).await;
    hub.process.pause();
    let head = ledger.get_last_raw_message_by_subject("tenko.alerts.webhook.head").await.unwrap();
    let head: serde_json::Value = serde_json::from_slice(&head.payload).unwrap();
    ledger.delete_message(head["parts"][0].as_u64().unwrap()).await.unwrap();
    hub.restart().await;
    hub.post(status("bob", "failed")).await;
    wait_for("a notification", async || hook.taken(1).await.iter().any(|it| it.text.contains("mesh/bob"))).await;
    assert!(hub.logs().contains("may be notified again"));
}

#[tokio::test]
async fn a_projection_of_another_log_is_refused_until_it_is_rebuilt() {
    let (other, mut hub) = (Hub::start().await, Hub::start().await);
    other.post(usage("theirs", 5)).await;
    hub.post(usage("ours", 120)).await;
    hub.stop().await;
    let data = hub.data();
    let mut moved = Hub::builder().nats(other.nats_url()).args(&["--data", data.to_str().unwrap()]).spawn();
    assert!(moved.process.wait().await.stderr.contains("run `tenko rebuild`"));
    on_data(&hub, &["rebuild", "--nats", &other.nats_url()]).await.success();
    moved.restart().await;
    assert_eq!((tokens_in(&moved).await, tokens_in(&other).await, files_aside(&hub)), (5, 5, 1));
    assert!(on_data(&hub, &["rebuild"]).await.failure().contains("in use by another hub"));
}
