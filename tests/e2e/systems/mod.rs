//! AOP, instar, the board, `tenko run` and boxmaker, each against a stand-in.

mod aop;
mod board;
mod instar;
mod oversize;
mod run;
mod secrets;
mod together;

use std::{path::Path, process::Command};

use serde_json::Value;
use tenko_harness::{Board, Hub, Process, tenko, wait_for};

/// An adapter of its own process, whose source is named after its type.
fn adapter(hub: &Hub, kind: &str, args: &[&str]) -> Process {
    let mut command = tenko(&["adapter", kind, "--name", kind, "--nats", &hub.nats_url(), "--poll", "0.1"]);
    command.arg("--data").arg(hub.scratch().join("adapter")).args(args).env("TENKO_BOARD_TOKEN", Board::TOKEN);
    Process::spawn(command)
}

/// `tenko run` of a shell script, with an outbox of this test's own.
fn script(hub: &Hub, flags: &[&str], script: &str) -> Command {
    let mut command = hub.command(&["run"]);
    command.args(flags).args(["--", "sh", "-c", script]).env("XDG_DATA_HOME", hub.scratch());
    command
}

async fn source(hub: &Hub, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
    let find =
        |all: &Value| all["sources"].as_array()?.iter().find(|it| it["source"] == name && condition(it)).cloned();
    find(&hub.wait_for("/v1/sources", |all| find(all).is_some()).await).unwrap()
}

/// Waits until the hub has folded three more polls of a source.
async fn some_polls(hub: &Hub, name: &str) {
    let mut last = Value::Null;
    for _ in 0..4 {
        last = source(hub, name, |source| source["last_vouch"] != last).await["last_vouch"].take();
    }
}

async fn wait_for_state(hub: &Hub, agent: &str, state: &str) -> Value {
    hub.wait_for(&format!("/v1/agents/{agent}"), |agent| agent["state"] == state).await
}

async fn timeline(hub: &Hub, agent: &str) -> Vec<Value> {
    let mut timeline = hub.get(&format!("/v1/agents/{agent}/timeline")).await;
    std::mem::take(timeline["entries"].as_array_mut().unwrap())
}

/// Waits until an agent's activities have these names, in any order.
async fn wait_for_activities(hub: &Hub, agent: &str, expected: &[&str]) {
    wait_for("the activities", async || {
        let entries = timeline(hub, agent).await;
        let mut names: Vec<_> = entries.iter().filter_map(|entry| entry["name"].as_str().map(str::to_owned)).collect();
        names.sort();
        if names == expected { Ok(()) } else { Err(names) }
    })
    .await;
}

/// Every file's name, size and times of change.
async fn files_under(folder: &Path) -> String {
    let mut find = tenko_harness::command("find");
    find.arg(folder).args(["-printf", "%p %s %T@ %C@\n"]);
    tenko_harness::run(find).await.success()
}
