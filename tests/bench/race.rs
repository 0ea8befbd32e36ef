//! Tenko and VictoriaMetrics on the same work, in turn, each alone on the machine.

use std::{collections::BTreeMap, ops::RangeInclusive, path::PathBuf, time::Duration};

use serde_json::json;
use tenko_harness::{Hub, wait_for};

use crate::{
    fleet::{self, BATCH, Fleet, Report},
    load::{self, Connection, Request},
    measure::{Samples, figure, peak_memory_mib, timed},
    peer::{self, Peer},
};

const FLEET: Fleet = Fleet(100_000);
const ROUNDS: usize = 20;
const BATCH_CONNECTIONS: usize = 4;
const SINGLE_CONNECTIONS: usize = 32;
/// It leaves out the state, which spares the peer a join.
const WHO_IS_HUNG: &str = "time() - agent_seen > 3600";
const COUNT_BY_STATE: &str = r#"count_values("state", agent_state)"#;

/// Each row, the peer's row that it is held against, and its unit. Only rates are better when higher.
const ROWS: &[(&str, &str, &str)] = &[
    ("first sight", "first sight", "/s"),
    ("first sight, NATS", "first sight", "/s"),
    ("batches, HTTP", "batches, HTTP", "/s"),
    ("batches, NATS", "batches, HTTP", "/s"),
    ("one a request, HTTP", "one a request, HTTP", "/s"),
    ("one a message, NATS", "one a request, HTTP", "/s"),
    ("who is hung", "who is hung", "ms"),
    ("count by state", "count by state", "ms"),
    ("peak memory, HTTP", "peak memory", "MiB"),
    ("peak memory, NATS", "peak memory", "MiB"),
];

type Figures = BTreeMap<&'static str, f64>;

pub async fn run() {
    let trials = std::env::var("TRIALS").map_or(5, |trials| trials.parse().unwrap());
    let mut results = Vec::new();
    for _ in 0..trials {
        let [older, newer] = peer::programs();
        results.push((tenko().await, [victoria_metrics(&older).await, victoria_metrics(&newer).await]));
    }
    println!(
        "{:<28} {:>12} {:>12} {:>12}   ratio to the better (least to most of {trials})",
        "", "Tenko", "VM 1.79", "VM 1.112"
    );
    for (row, against, unit) in ROWS {
        let ratio = |own: f64, peer: f64| if *unit == "/s" { own / peer } else { peer / own };
        let ratios = results.iter().map(|(own, [a, b])| ratio(own[row], a[against]).min(ratio(own[row], b[against])));
        let ([least, median, most], name) = (spread(ratios), format!("{row} ({unit})"));
        let own = spread(results.iter().map(|(own, _)| own[row]))[1];
        let [older, newer] = [0, 1].map(|peer| spread(results.iter().map(|(_, peers)| peers[peer][against]))[1]);
        let digits = if *unit == "ms" { 2 } else { 0 };
        println!(
            "{name:<28} {own:>12.digits$} {older:>12.digits$} {newer:>12.digits$}   {median:.2}x ({least:.2} to {most:.2})"
        );
    }
}

/// Tenko's side alone, for profiling.
pub async fn alone() {
    for (row, value) in tenko().await {
        figure(row, value, ROWS.iter().find(|(name, ..)| *name == row).unwrap().2);
    }
}

/// The least, the median and the most.
fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    [values[0], values[values.len() / 2], values[values.len() - 1]]
}

fn rate(reports: &[Report], time: Duration) -> f64 {
    reports.len() as f64 / time.as_secs_f64()
}

async fn median_ms(port: u16, path: &str, count: usize) -> f64 {
    let (mut connection, request) = (Connection::open(port).await, Request::get(path));
    Samples::take(count, async || connection.send(&request).await.len()).await.percentile(50).as_secs_f64() * 1000.0
}

/// The work: its rows over HTTP and over NATS, its rounds, the reports in a request, and the connections.
fn work() -> [([&'static str; 2], RangeInclusive<usize>, usize, usize); 3] {
    [
        (["first sight", "first sight, NATS"], 0..=0, BATCH, BATCH_CONNECTIONS),
        (["batches, HTTP", "batches, NATS"], 1..=ROUNDS, BATCH, BATCH_CONNECTIONS),
        (["one a request, HTTP", "one a message, NATS"], ROUNDS + 1..=ROUNDS + 1, 1, SINGLE_CONNECTIONS),
    ]
}

/// With several connections, a report may overtake that of the round before. To the peer its timestamp says so; to
/// Tenko, the instance does.
fn event(report: Report, to: &mut String) {
    report.write_event_with(r#""instance":"1","#, to);
}

async fn tenko() -> Figures {
    let mut figures = Figures::new();
    for over_nats in [true, false] {
        let hub = Hub::start().await;
        for (rows, rounds, batch, connections) in work() {
            let reports = FLEET.reports(rounds.clone());
            let bodies = fleet::bodies(&reports, batch, event);
            let (requests, client) = (fleet::requests(&bodies), hub.nats().await);
            let (summary, time) = timed(async {
                match over_nats {
                    true => load::publish_all(client, "tenko.events.fleet", bodies, (2000 / batch).max(8)).await,
                    false => load::send_all(hub.port(), &requests, connections).await,
                }
                fleet::folded(&hub).await
            })
            .await;
            figures.insert(rows[usize::from(over_nats)], rate(&reports, time));
            assert_eq!(summary["tokens_in"], FLEET.tokens_in(*rounds.end()));
        }
        let who_is_hung = "/v1/agents?health=hung&limit=10000";
        assert_eq!(hub.get(who_is_hung).await["agents"].as_array().unwrap().len(), FLEET.hung());
        assert_eq!(hub.get("/v1/summary").await["by_state"], json!({"working": 75_000, "idle": 25_000}));
        figures.insert("who is hung", median_ms(hub.port(), who_is_hung, 50).await);
        figures.insert("count by state", median_ms(hub.port(), "/v1/summary", 50).await);
        let memory = peak_memory_mib(hub.process.id()) + peak_memory_mib(hub.nats_server_id().unwrap());
        figures.insert(if over_nats { "peak memory, NATS" } else { "peak memory, HTTP" }, memory);
    }
    figures
}

async fn victoria_metrics(program: &PathBuf) -> Figures {
    let (peer, mut figures) = (Peer::start(program).await, Figures::new());
    for ([row, _], rounds, batch, connections) in work() {
        let reports = FLEET.reports(rounds.clone());
        let requests = peer.requests(&reports, batch);
        let work = async {
            load::send_all(peer.port, &requests, connections).await;
            peer.flush().await;
        };
        // Its clock stops at the flush: the query that shows the reports is slow, and has a row of its own.
        figures.insert(row, rate(&reports, timed(work).await.1));
        let total = FLEET.tokens_in(*rounds.end()).to_string();
        let is_in =
            async || peer.query("sum(agent_tokens_in)").await.first().is_some_and(|sum| sum["value"][1] == *total);
        wait_for("the peer's totals", is_in).await;
    }
    assert_eq!(peer.query(WHO_IS_HUNG).await.len(), FLEET.hung());
    let mut counts: Vec<_> = peer.query(COUNT_BY_STATE).await.iter().map(|it| it["value"][1].to_string()).collect();
    counts.sort();
    assert_eq!(counts, [r#""25000""#, r#""75000""#]);
    figures.insert("who is hung", median_ms(peer.port, &peer::query_path(WHO_IS_HUNG), 5).await);
    figures.insert("count by state", median_ms(peer.port, &peer::query_path(COUNT_BY_STATE), 5).await);
    figures.insert("peak memory", peak_memory_mib(peer.process.id()));
    figures
}
