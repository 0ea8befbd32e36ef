//! Ingest of other fleets than the one that the peer is raced on: 100,000 agents, in batches over HTTP.

use std::fmt::Write;

use futures_util::{StreamExt, future::join_all};
use reqwest::Method;
use tenko_harness::Hub;

use crate::{
    fleet::{self, BATCH, Fleet, Report},
    load::{self, Connection, Request},
    measure::{Samples, figure, peak_memory_mib, print_rate, print_time, timed},
};

const FLEET: Fleet = Fleet(100_000);
const ROUNDS: usize = 10;

/// The fields of a report beside its source.
type Shape = fn(Report) -> String;

const SHAPES: &[(&str, Shape)] = &[
    ("long non-ASCII names, with a task and labels", |Report { agent, round }| {
        let name = format!("équipe-données/調査エージェント/région-{}/worker-{agent:012}", agent % 7);
        let labels = format!(r#"{{"host":"node-{}","pid":"{agent}"}}"#, agent % 50);
        format!(
            r#""agent":"{name}","state":"working","task":"review \"café\" № {agent}","labels":{labels},"tokens_in":{round}"#
        )
    }),
    ("a fifth of the reports change state", |Report { agent, round }| {
        let state = ["working", "idle"][(round + agent) / 5 % 2];
        format!(r#""agent":"agent-{agent}","state":"{state}","tokens_in":{round}"#)
    }),
    ("activities", |Report { agent, round }| {
        format!(r#""agent":"agent-{agent}","kind":"activity","name":"edit","ok":true,"detail":{{"line":{round}}}"#)
    }),
    ("usage, each with an id", |Report { agent, round }| {
        format!(r#""agent":"agent-{agent}","kind":"usage","id":"call-{round}","tokens_in":900,"cost_usd":0.01"#)
    }),
    ("short-lived agents, two reports each", |Report { agent, round }| {
        format!(r#""agent":"job-{}-{agent}","state":"{}""#, round / 2, ["working", "done"][round % 2])
    }),
];

pub async fn run() {
    for (name, shape) in SHAPES {
        let hub = Hub::start().await;
        let event = |report, to: &mut String| writeln!(to, r#"{{"source":"fleet",{}}}"#, shape(report)).unwrap();
        fleet::post(&hub, &fleet::bodies(&FLEET.reports([0]), BATCH, event)).await;
        let reports = FLEET.reports(1..=ROUNDS);
        let requests = fleet::requests(&fleet::bodies(&reports, BATCH, event));
        print_rate(name, reports.len(), "reports", timed(ingest(&hub, &requests)).await.1);
        figure("  peak memory of the hub", peak_memory_mib(hub.process.id()), "MiB");
    }
    let hub = Hub::start().await;
    FLEET.load_into(&hub).await;
    queries_during_ingest(&hub).await;
    open_streams(&hub).await;
}

async fn ingest(hub: &Hub, requests: &[Request]) {
    load::send_all(hub.port(), requests, 4).await;
    fleet::folded(hub).await;
}

async fn queries_during_ingest(hub: &Hub) {
    let reports = FLEET.reports(1..=3 * ROUNDS);
    let requests = fleet::requests(&fleet::bodies(&reports, BATCH, Report::write_event));
    let (mut connection, query) = (Connection::open(hub.port()).await, Request::get("/v1/agents?health=hung"));
    let mut times = Vec::new();
    let ask = async {
        let mut pace = tokio::time::interval(std::time::Duration::from_millis(20));
        loop {
            pace.tick().await;
            times.push(timed(connection.send(&query)).await.1);
        }
    };
    tokio::select! {
        ((), time) = timed(ingest(hub, &requests)) => print_rate("with 50 queries a second", reports.len(), "reports", time),
        () = ask => {}
    }
    times.into_iter().collect::<Samples>().print("  /v1/agents?health=hung meanwhile");
}

async fn open_streams(hub: &Hub) {
    const CHANGES: usize = 2000;
    let streams = join_all((0..200).map(|_| hub.request(Method::GET, "/v1/stream").send())).await;
    let read = streams.into_iter().map(async |stream| {
        let (mut chunks, mut changes) = (stream.unwrap().bytes_stream(), 0);
        // Each change is one line of JSON, with one `backfill`.
        let mut text = Vec::new();
        while changes < CHANGES {
            text.extend_from_slice(&chunks.next().await.unwrap().unwrap());
            let whole = memchr::memrchr(b'\n', &text).unwrap_or(0);
            changes += memchr::memmem::find_iter(&text[..whole], "\"backfill\"").count();
            text.drain(..whole);
        }
    });
    let events: String =
        (0..CHANGES).map(|n| format!("{{\"source\":\"new\",\"agent\":\"{n}\",\"state\":\"idle\"}}\n")).collect();
    let time = timed(async { tokio::join!(hub.post(events), join_all(read)) }).await.1;
    print_time("2,000 changes to each of 200 open event streams", time);
}
