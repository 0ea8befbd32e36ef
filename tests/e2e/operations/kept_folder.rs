//! A data folder and a backup that each released version wrote, which every later one must open whole.
//!
//! `tests/run --test e2e keep_a_folder -- --ignored` adds this version's, if it has none.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value, json};
use tenko_harness::{Hub, command, repository, run};

use super::{files_aside, give_a_past, on_data, usage, wait_for_trim};
use crate::{
    alerts::{StandIn, notify},
    hub::status,
};

fn kept() -> PathBuf {
    repository().join("tests/e2e/operations/kept")
}

async fn tar(args: &[&str], archive: &Path, folder: &Path, members: &[&str]) {
    let mut tar = command("tar");
    tar.args(args).arg("-f").arg(archive).arg("-C").arg(folder).args(members);
    run(tar).await.success();
}

/// A later version may add fields.
fn holds(answer: &Value, kept: &Value) -> bool {
    match (answer, kept) {
        (Value::Object(_), Value::Object(kept)) => kept.iter().all(|(key, kept)| holds(&answer[key], kept)),
        (Value::Array(items), Value::Array(kept)) => kept.iter().all(|kept| items.iter().any(|item| holds(item, kept))),
        _ => answer == kept,
    }
}

async fn check(hub: &Hub, answers: &Map<String, Value>, when: &str) {
    hub.post(usage("call-1", 120)).await;
    for (path, kept) in answers {
        let answer = hub.get(path).await;
        assert!(holds(&answer, kept), "{when}, {path} gives {answer:#}\nand not {kept:#}");
    }
}

#[tokio::test]
async fn every_kept_folder_opens_whole() {
    let archives: Vec<_> = fs::read_dir(kept()).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!archives.is_empty());
    for archive in archives {
        let (folder, hook) = (tempfile::tempdir().unwrap(), StandIn::start().await);
        tar(&["-xz", "--no-same-owner"], &archive, folder.path(), &[]).await;
        let answers = serde_json::from_slice(&fs::read(folder.path().join("answers.json")).unwrap()).unwrap();
        let data = folder.path().join("data");
        let config = notify("webhook", &hook.url, "");
        let mut hub = Hub::builder().config(config).args(&["--data", data.to_str().unwrap()]).start().await;
        assert!(!data.join("aside").exists() && !hub.logs().contains("going on from"), "{}", hub.logs());
        check(&hub, &answers, "as it was kept").await;
        hub.post(status("new", "failed")).await;
        tenko_harness::wait_for("a notification", async || {
            hook.taken(1).await.iter().any(|it| it.text.contains("mesh/new"))
        })
        .await;

        hub.kill();
        fs::remove_file(data.join("projection.redb")).unwrap();
        hub.restart().await;
        check(&hub, &answers, "from the snapshot and the log").await;

        let new = Hub::start().await;
        on_data(&new, &["restore", folder.path().join("tenko.backup").to_str().unwrap()]).await.success();
        new.wait_for("/v1/agents/mesh/bob", |_| true).await;
        check(&new, &answers, "from the backup").await;
        assert_eq!(files_aside(&new), 1);
    }
}

#[tokio::test]
#[ignore = "it writes to the repository"]
async fn keep_a_folder_of_this_version() {
    let archive = kept().join(concat!(env!("CARGO_PKG_VERSION"), ".tar.gz"));
    assert!(!archive.exists(), "what a released version wrote must stay; raise the version first");
    let hook = StandIn::start().await;
    let config = notify("webhook", &hook.url, "");
    let mut hub = Hub::builder().config(format!("keep_log = 1\n{config}")).start().await;
    give_a_past(&hub).await;
    hook.taken(1).await;
    let finding = json!({"source": "mesh", "kind": "finding", "name": "clash", "key": "k", "open": true});
    let operation = json!({"source": "mesh", "kind": "operation", "run": "build-7", "name": "upload", "key": "op-1"});
    wait_for_trim(&hub, hub.post(json!([finding, operation])).await).await;
    fs::write(hub.config_file(), config).unwrap();
    hub.stop().await;
    hub.restart().await;
    // What follows is in the log, and in no snapshot.
    assert_eq!(hub.try_post("/v1/silences", json!({"agent": "ada", "for": "18000d", "note": "known"})).await.0, 200);
    hub.post(json!([usage("call-2", 5), status("cy", "blocked")])).await;

    // Only what time does not change: when the folder is opened, its agents may be long archived.
    let mut answers = Map::new();
    for path in ["changes?kind=change,update,finding", "agents/mesh/bob/timeline", "runs/mesh/build-7/events"] {
        answers.insert(format!("/v1/{path}"), hub.get(&format!("/v1/{path}")).await);
    }
    for (path, kept) in [
        ("summary", json!({"tokens_in": 125, "tokens_out": 7})),
        ("agents/mesh/ada", json!({"state": "working", "health": "hung", "task": "review the parser"})),
        ("agents/mesh/old", json!({"state": "done", "tokens_out": 7})),
        ("runs/mesh/build-7", json!({"subject": "main", "operations": {"total": 1}})),
        ("silences", json!({"silences": [{"agent": "ada", "note": "known"}]})),
    ] {
        answers.insert(format!("/v1/{path}"), kept);
    }
    check(&hub, &answers, "when it is written").await;
    fs::write(hub.scratch().join("answers.json"), format!("{:#}", Value::from(answers))).unwrap();
    hub.run(&["backup", hub.scratch().join("tenko.backup").to_str().unwrap()]).await.success();
    hub.stop().await;
    fs::create_dir_all(kept()).unwrap();
    let flags = ["-cz", "--owner=0", "--group=0", "--numeric-owner"];
    tar(&flags, &archive, hub.scratch(), &["data", "answers.json", "tenko.backup"]).await;
}
