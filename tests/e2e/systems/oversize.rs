//! What a watched system leaves or answers past an adapter's limit is named, and is not held in memory.

use std::fs::File;

use serde_json::{Value, json};
use tenko_harness::{Aop, Board, Hub, Instar, memory_mib};

use super::{adapter, source};

const MEMORY_MIB: f64 = 256.0;

#[tokio::test]
async fn files_and_answers_past_their_limits_cost_nothing_else() {
    let (hub, board) = (Hub::start().await, Board::start().await);
    let aop = Aop::new(hub.scratch().join("repository"));
    aop.feature("search", "building", "");
    let ledger = File::create(aop.path("runtime/operation-ledger/r.json")).unwrap();
    ledger.set_len((1 << 30) + 1).and_then(|()| ledger.set_modified(std::time::UNIX_EPOCH)).unwrap();
    File::create(aop.path("runtime/worker-events/r.jsonl")).unwrap().set_len(40 << 20).unwrap();
    aop.append("r", [json!(""), Aop::line("r", "search", "qa", "worker_started", 0)]);
    let instar = Instar::new(hub.scratch().join("quill"), "quill");
    File::create(instar.path("config.json")).unwrap().set_len(1 << 30).unwrap();
    board.fail(Some((200, &" ".repeat((128 << 20) + 1))));

    let adapters = [
        adapter(&hub, "aop", &["--root", aop.root.to_str().unwrap()]),
        adapter(&hub, "instar", &["--root", instar.root.to_str().unwrap()]),
        adapter(&hub, "board", &["--board-url", &board.url]),
    ];
    source(&hub, "board", |source| source.to_string().contains("over 128 MiB")).await;
    source(&hub, "instar", |source| source.to_string().contains("over 16 MiB")).await;
    let named = ["over the limit of 1073741824", "over the limit of 16777216"];
    hub.wait_for("/v1/findings", |all: &Value| named.iter().all(|words| all.to_string().contains(words))).await;
    assert_eq!(hub.get("/v1/runs/aop/r").await["events"]["total"], 1);
    for adapter in &adapters {
        let peak = memory_mib(adapter.id(), "VmHWM:");
        assert!(peak < MEMORY_MIB, "{peak} MiB");
    }
}
