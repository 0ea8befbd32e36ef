//! All five systems in one hub: the real agentirc, and stand-ins for the rest.

use std::{process::Stdio, time::Duration};

use serde_json::{Value, json};
use tenko_harness::{Aop, Board, Hub, Instar, Ircd, Process};

use super::{adapter, script};

/// A turn that prints `event`, and then lasts until its input is closed.
fn turn(hub: &Hub, agent: &str, event: Value, stall_after: &str) -> Process {
    let flags = ["--source", "boxmaker", "--format", "boxmaker", "--agent", agent, "--stall-after", stall_after];
    let mut command = script(hub, &flags, &format!("echo '{event}' >&2; read end"));
    command.stdin(Stdio::piped());
    Process::spawn(command)
}

#[tokio::test]
async fn one_query_finds_exactly_the_stuck_agent_of_each() {
    let (hub, server, board) = tokio::join!(Hub::start(), Ircd::start("alpha"), Board::start());

    let (frozen, slow) = (server.resident("frozen").await, server.resident("slow").await);
    frozen.publish("thinking", json!({})).await;
    slow.beat("thinking", json!({}), Duration::from_millis(250)).await;

    let aop = Aop::new(hub.scratch().join("repository"));
    aop.feature("search", "building", "");
    aop.lease("run:1", "search", Some(900));

    let [asleep, unwoken] =
        ["asleep", "unwoken"].map(|name| Instar::new(hub.scratch().join("agents").join(name), name));
    asleep.mark_asleep(3600);
    unwoken.mark_asleep(3600);
    unwoken.request_wake(900);

    let merging = json!({ "state": "merging", "startedBy": "dispatcher" });
    board.list(Board::AGENTS, &[Board::row("silent", 2000, merging.clone()), Board::row("busy", 5, merging)]);

    let _running = [
        adapter(&hub, "irc", &["--server", &server.address(), "--every", "1", "--silent-after", "5"]),
        adapter(&hub, "aop", &["--root", aop.root.to_str().unwrap()]),
        adapter(&hub, "instar", &["--root", hub.scratch().join("agents/*").to_str().unwrap()]),
        adapter(&hub, "board", &["--board-url", &board.url]),
        turn(&hub, "queued", json!("Queued"), "1"),
        turn(&hub, "writing", json!({ "Content": { "text": "word" } }), "15m"),
    ];
    let stuck = [
        "aop/supervisor:one hung",
        "board/silent hung",
        "boxmaker/queued stalled",
        "instar/unwoken hung",
        "irc/alpha-frozen hung",
    ];
    for agent in ["aop/search", "board/busy", "boxmaker/writing", "instar/asleep", "irc/alpha-slow"] {
        hub.wait_for_health(agent, "ok").await;
    }
    let found = hub.wait_for("/v1/agents?attention=true&sort=name", |all| all["total"].as_u64() >= Some(5)).await;
    let words = |agent: &Value| {
        let [source, agent, health] = ["source", "agent", "health"].map(|field| agent[field].as_str().unwrap());
        format!("{source}/{agent} {health}")
    };
    assert_eq!(found["agents"].as_array().unwrap().iter().map(words).collect::<Vec<_>>(), stuck);
    assert_eq!(hub.changes().await.iter().filter(|change| change["attention"] == true).count(), stuck.len());
}
