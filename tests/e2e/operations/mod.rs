//! Running a hub for long: retention, backups, broken logs, full disks, clusters, faults and upgrades.

mod backup;
mod cluster;
mod disk;
mod faults;
mod kept_folder;
mod recovery;
mod retention;

use async_nats::jetstream::{self, stream::Stream};
use serde_json::{Value, json};
use tenko_harness::{Hub, Output, json_lines, run, run_with_input, tenko, wait_for};
use tenko_schemas::subjects;

use crate::hub::{freezing, status};

fn usage(id: &str, tokens: u64) -> Value {
    json!({"source": "mesh", "agent": "bob", "kind": "usage", "id": id, "tokens_in": tokens})
}

/// A hang, an archived agent, a run, and 120 tokens under the id `call-1`.
async fn give_a_past(hub: &Hub) {
    hub.post(json!([
        freezing("ada"),
        status("bob", "idle"),
        usage("call-1", 120),
        {"source": "mesh", "agent": "old", "state": "done", "age": 200_000, "tokens_out": 7},
        {"source": "mesh", "kind": "run", "run": "build-7", "subject": "main"},
        {"source": "mesh", "agent": "bob", "kind": "activity", "name": "build", "run": "build-7", "detail": {"exit": 2}},
    ]))
    .await;
    hub.wait_for_health("mesh/ada", "hung").await;
}

/// The answers that do not move with the clock.
async fn answers(hub: &Hub) -> Vec<Value> {
    let mut answers = vec![hub.changes().await.into()];
    for path in ["agents", "agents?archived=true", "summary", "agents/mesh/bob/timeline", "runs"] {
        let mut answer = hub.get(&format!("/v1/{path}")).await;
        answer["seq"].take();
        // A restart may be a blind spell, which moves them.
        answer["agents"].as_array_mut().into_iter().flatten().for_each(|agent| drop(agent["deadline"].take()));
        answers.push(answer);
    }
    answers
}

async fn tokens_in(hub: &Hub) -> u64 {
    hub.get("/v1/summary").await["tokens_in"].as_u64().unwrap()
}

async fn stream(url: &str, name: &str) -> Stream {
    let nats = async || anyhow::Ok(jetstream::new(async_nats::connect(url).await?).get_stream(name).await?);
    wait_for(name, nats).await
}

/// Waits until the log no longer holds the record `seq`.
async fn wait_for_trim(hub: &Hub, seq: u64) {
    let log = stream(&hub.nats_url(), subjects::LOG_STREAM).await;
    wait_for("a trim", async || log.get_info().await.unwrap().state.first_sequence > seq).await;
}

async fn replay(exported: &str) -> Vec<Value> {
    json_lines(&run_with_input(tenko(&["replay", "-"]), exported).await.success())
}

/// A command that works on a hub's data folder.
async fn on_data(hub: &Hub, args: &[&str]) -> Output {
    let mut command = tenko(args);
    command.arg("--data").arg(hub.data());
    run(command).await
}

fn files_aside(hub: &Hub) -> usize {
    hub.data().join("aside").read_dir().map_or(0, Iterator::count)
}
