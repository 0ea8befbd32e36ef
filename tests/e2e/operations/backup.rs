use std::{fs, os::unix::fs::PermissionsExt};

use tenko_harness::Hub;

use super::{answers, files_aside, give_a_past, on_data, tokens_in, usage};

async fn back_up(hub: &Hub) -> String {
    let file = hub.scratch().join("tenko.backup").display().to_string();
    hub.run(&["backup", &file]).await.success();
    file
}

#[tokio::test]
async fn a_backup_brings_all_to_a_new_machine_whether_its_hub_runs_or_not() {
    let (mut running, hub) = (Hub::start().await, Hub::builder().env("TENKO_TOKEN", "secret").start().await);
    give_a_past(&hub).await;
    let (file, before) = (back_up(&hub).await, answers(&hub).await);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    assert!(on_data(&running, &["restore", &file]).await.success().contains("goes on from it now"));
    running.wait_for("/v1/summary", |summary| summary["tokens_in"] == 120).await;
    assert_eq!(answers(&running).await, before);
    running.process.wait_for_log("NATS has a snapshot").await;
    running.kill();
    fs::remove_file(running.data().join("projection.redb")).unwrap();
    running.restart().await;
    assert_eq!(answers(&running).await, before, "the new log holds the backup too");

    running.stop().await;
    fs::remove_dir_all(running.data()).unwrap();
    let said = on_data(&running, &["restore", &file]).await.success();
    assert!(said.contains("at its next start") && said.contains(running.data().to_str().unwrap()), "{said}");
    running.restart().await;
    running.post(usage("call-1", 120)).await;
    assert_eq!(answers(&running).await, before);
}

#[tokio::test]
async fn a_restore_loses_nothing_that_the_log_has_and_a_bad_file_changes_nothing() {
    let mut hub = Hub::start().await;
    hub.post(usage("call-1", 120)).await;
    let file = back_up(&hub).await;
    hub.post(usage("call-2", 5)).await;

    let (whole, bad) = (fs::read(&file).unwrap(), hub.scratch().join("bad").display().to_string());
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for bytes in [&whole[..whole.len() / 2], &whole[..16], &flipped, &[], b"[[source]]"] {
        fs::write(&bad, bytes).unwrap();
        assert!(on_data(&hub, &["restore", &bad]).await.failure().contains("it is damaged"));
    }
    assert_eq!(files_aside(&hub), 0);
    assert!(hub.run(&["backup", &bad]).await.failure().contains("is not a backup"));

    on_data(&hub, &["restore", &file]).await.success();
    hub.wait_until_ready().await;
    assert_eq!((tokens_in(&hub).await, files_aside(&hub)), (125, 1));
    back_up(&hub).await;
}
