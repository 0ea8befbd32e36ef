//! The IRC adapter, with a real agentirc server.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tenko_harness::{Hub, Ircd, PATIENCE, Process, tenko};
use tokio::time::{Instant, timeout};

use crate::{
    load::{Connection, Request},
    measure::{Samples, allow_many_files, figure, peak_memory_mib, print_time},
};

const REPORTS: usize = 500;

/// Each resident has a connection of its own.
pub async fn run() {
    allow_many_files();
    for count in [100, 2000, 10_000] {
        residents(count).await;
    }
}

async fn residents(count: usize) {
    let (hub, server) = (Hub::start().await, Ircd::start("alpha").await);
    let join = async |number: usize| {
        let resident = server.resident(&number.to_string()).await;
        resident.publish("working", json!({"task": "review the parser", "tokens_in": 0})).await;
        resident
    };
    let residents: Vec<_> = stream::iter(0..count).map(join).buffered(32).collect().await;

    let mut command = tenko(&["adapter", "irc", "--name", "mesh", "--server", &server.address()]);
    command.args(["--nats", &hub.nats_url(), "--data"]).arg(hub.scratch().join("adapter"));
    let mut connection = Connection::open(hub.port()).await;
    let (start, adapter) = (Instant::now(), Process::spawn(command));
    ask_until(&mut connection, "/v1/summary", |summary| summary["by_state"]["working"] == count).await;
    print_time(&format!("{count} residents, from the adapter's start until all show"), start.elapsed());

    let mut times = Vec::new();
    for (number, resident) in residents.iter().enumerate().take(REPORTS) {
        let (path, sent) = (format!("/v1/agents/mesh/alpha-{number}"), Instant::now());
        tokio::join!(
            resident.publish("thinking", json!({"task": "review the parser", "tokens_in": 1200})),
            ask_until(&mut connection, &path, |agent| agent["tokens_in"] == 1200),
        );
        times.push(sent.elapsed());
    }
    Samples::from_iter(times).print("from a PRESENCE line to a query that shows it");
    figure("adapter's peak memory", peak_memory_mib(adapter.id()), "MiB");
}

/// With no pause between queries, which would be part of the figure.
async fn ask_until(connection: &mut Connection, path: &str, condition: impl Fn(&Value) -> bool) {
    let query = Request::get(path);
    let asking = async { while !condition(&serde_json::from_slice(connection.send(&query).await).unwrap()) {} };
    timeout(PATIENCE, asking).await.unwrap_or_else(|_| panic!("{path} never showed it"));
}
