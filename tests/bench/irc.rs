//! The IRC adapter, with a real agentirc server and 2,000 residents.

use futures_util::{StreamExt, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};
use tenko_harness::{Hub, Ircd, PATIENCE, Process, tenko};
use tokio::time::{Instant, timeout};

use crate::{
    load::{Connection, Request},
    measure::{Samples, figure, peak_memory_mib, print_time},
};

const RESIDENTS: usize = 2000;
const REPORTS: usize = 500;

pub async fn run() {
    // The server inherits the limit, and has a socket for each resident too.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let (hub, server) = (Hub::start().await, Ircd::start("alpha").await);
    let join = async |number: usize| {
        let resident = server.resident(&number.to_string()).await;
        resident.publish("working", json!({"task": "review the parser", "tokens_in": 0})).await;
        resident
    };
    let residents: Vec<_> = stream::iter(0..RESIDENTS).map(join).buffered(32).collect().await;

    let mut command = tenko(&["adapter", "irc", "--name", "mesh", "--server", &server.address()]);
    command.args(["--nats", &hub.nats_url(), "--data"]).arg(hub.scratch().join("adapter"));
    let mut connection = Connection::open(hub.port()).await;
    let (start, adapter) = (Instant::now(), Process::spawn(command));
    ask_until(&mut connection, "/v1/summary", |summary| summary["by_state"]["working"] == RESIDENTS).await;
    print_time("2,000 residents, from the adapter's start until all show", start.elapsed());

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
