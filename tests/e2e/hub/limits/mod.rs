//! Both sides of the hub's limits, each under a cap on memory and time.

mod events;
mod http;
mod pages;
mod promql;

use std::os::unix::process::ExitStatusExt;

use reqwest::Method;
use serde_json::Value;
use tenko_harness::{Hub, Nats, PATIENCE, Signal, wait_for};
use tenko_schemas::limits;
use tokio::{net::TcpListener, time::timeout};

use super::status;

const MEMORY_MIB: u64 = 512;
/// How far past a limit, and the status of the answer.
const AT_AND_PAST: [(usize, u16); 2] = [(0, 200), (1, 400)];

/// Afterwards the hub must still take events.
async fn under_a_cap(work: impl AsyncFnOnce(&Hub)) {
    let hub = Hub::builder().memory_mib(MEMORY_MIB).start().await;
    timeout(PATIENCE, work(&hub)).await.expect("an end in time");
    wait_for("room for an event", async || hub.try_post("/v1/events", status("ada", "idle")).await.0 == 200).await;
    assert!(!hub.logs().contains("nats-server ended"), "its NATS has the same cap");
}

/// A string whose JSON has this many bytes.
fn json_of_size(bytes: usize) -> Value {
    "x".repeat(bytes - 2).into()
}

async fn text_of(hub: &Hub, path: &str) -> String {
    hub.request(Method::GET, path).send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
}

#[tokio::test]
async fn a_hub_that_outgrows_its_cap_is_ended() {
    // A NATS server of its own could not start under so small a cap.
    let nats = Nats::start().await;
    let mut hub = Hub::builder().nats(nats.url()).memory_mib(limits::BODY_BYTES as u64 >> 20).start().await;
    hub.post(status("ada", "idle")).await;
    hub.request(Method::POST, "/v1/events").body(" ".repeat(limits::BODY_BYTES)).send().await.unwrap_err();
    let end = hub.process.wait().await;
    assert_eq!(end.status.signal(), Some(Signal::SIGABRT as i32));
    assert!(end.stderr.contains("memory allocation of"), "{}", end.stderr);
}

#[tokio::test]
async fn a_config_is_refused_past_its_limits() {
    let receiver = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let notify =
        format!("[[notify]]\nname = 'NAME'\ntype = 'webhook'\nurl = 'http://{}/'", receiver.local_addr().unwrap());
    let tables = [
        ("[[budget]]\nrole = 'NAME'\ncost_usd = 1\nper = 'day'", limits::BUDGETS),
        ("[[expect]]\nsource = 'NAME'", limits::BUDGETS),
        (&notify, 100),
    ];
    let repeat = |table: &str, count| {
        (0..count).map(|n: usize| table.replace("NAME", &format!("n{n}")) + "\n").collect::<String>()
    };
    let hub = || Hub::builder().memory_mib(MEMORY_MIB);
    for (table, limit) in tables {
        let refusal = hub().config(repeat(table, limit + 1)).refusal().await;
        assert!(
            refusal.contains(&format!("at most {limit}")) && refusal.contains(table.lines().next().unwrap()),
            "{refusal}"
        );
    }
    let full = hub().config(tables.map(|(table, limit)| repeat(table, limit)).concat()).start().await;
    full.wait_for("/v1/receivers", |all| all["receivers"].as_array().unwrap().len() == 100).await;
}
