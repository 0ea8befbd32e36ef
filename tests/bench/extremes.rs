//! A hub with far too much to do, and with next to nothing.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tenko_harness::Hub;
use tokio::time::interval;

use crate::{
    fleet::{self, BATCH, Fleet, Report},
    load::{Connection, Request},
    measure::{cpu_time, figure, peak_memory_mib, print_rate, print_time, resident_memory_mib, timed},
};

/// Each report changes a state, which is the most costly to fold, and 256 senders offer them with no pause.
/// One sender alone is only slowed.
pub async fn overload() {
    for senders in [256, 1] {
        println!("## {senders} at once");
        flood(senders).await;
    }
}

async fn flood(senders: usize) {
    const LENGTH: Duration = Duration::from_secs(15);
    let hub = Hub::start().await;
    let flip = |Report { agent, round }, to: &mut String| {
        let state = ["idle", "sleeping"][round % 2];
        to.push_str(&format!("{{\"source\":\"flood\",\"agent\":\"{agent}\",\"state\":\"{state}\"}}\n"));
    };
    let requests = fleet::requests(&fleet::bodies(&Fleet(100_000).reports(1..=2), 10 * BATCH, flip));
    let (start, next, refused) = (Instant::now(), Cell::new(0), Cell::new(0));
    hub.post(r#"{"source":"s","agent":"stuck","state":"working","silent_after":12}"#).await;
    let flood = join_all((0..senders).map(async |_| {
        while start.elapsed() < LENGTH {
            let request = &requests[next.replace(next.get() + 1) % requests.len()];
            match Connection::open(hub.port()).await.try_send(request).await.0 {
                200 => {}
                503 => refused.set(refused.get() + 1),
                status => panic!("{status}"),
            }
        }
    }));
    let mut most_lag = 0.0_f64;
    let punctual = async {
        let beat = Request::post("/v1/events", r#"{"source":"s","agent":"punctual","state":"working","every":2}"#);
        let mut pace = interval(Duration::from_secs(1));
        loop {
            pace.tick().await;
            Connection::open(hub.port()).await.try_send(&beat).await;
            most_lag = most_lag.max(lag_seconds(&hub).await);
        }
    };
    let flood_and_catch_up = async {
        flood.await;
        let times = (start.elapsed(), timed(fleet::folded(&hub)).await.1);
        let is_found = hub.get("/v1/agents/s/stuck").await["health"] == "hung";
        assert!(is_found || refused.get() > 0, "a hang went unseen, though nobody was refused");
        hub.wait_for_health("s/stuck", "hung").await;
        times
    };
    let (sent, catching_up) = tokio::select! {
        times = flood_and_catch_up => times,
        () = punctual => unreachable!("it beats for ever"),
    };
    let sources = hub.get("/v1/sources").await;
    let folded = sources["sources"][0]["events"].as_u64().unwrap() as usize;
    print_rate("folded", folded, "reports", sent + catching_up);
    figure("requests that were told to retry", 100.0 * refused.get() as f64 / next.get() as f64, "%");
    figure("the most lag that /metrics showed", most_lag, "s");
    print_time("catching up afterwards", catching_up);
    figure("peak memory of the hub", peak_memory_mib(hub.process.id()), "MiB");
    figure("peak memory of its NATS", peak_memory_mib(hub.nats_server_id().unwrap()), "MiB");
    let story = hub.get("/v1/agents/s/punctual/timeline").await;
    assert!(story["entries"].as_array().unwrap().iter().all(|it| it["change"]["attention"] == false), "{story}");
}

async fn lag_seconds(hub: &Hub) -> f64 {
    let mut connection = Connection::open(hub.port()).await;
    let metrics = String::from_utf8_lossy(connection.send(&Request::get("/metrics")).await).into_owned();
    metrics.lines().find_map(|line| line.strip_prefix("tenko_lag_seconds ")).unwrap().parse().unwrap()
}

/// 100 agents, each reporting over HTTP every 30 s.
pub async fn rest() {
    let (hub, fleet) = (Hub::start().await, Fleet(100));
    fleet.load_into(&hub).await;
    let processes = [hub.process.id(), hub.nats_server_id().unwrap()];
    let used = || processes.map(cpu_time).into_iter().sum::<Duration>();
    let (start, before, mut pace) = (Instant::now(), used(), interval(Duration::from_millis(300)));
    for request in fleet::requests(&fleet::bodies(&fleet.reports([1]), 1, Report::write_event)) {
        pace.tick().await;
        Connection::open(hub.port()).await.send(&request).await;
    }
    figure("CPU, hub and NATS", 100.0 * (used() - before).as_secs_f64() / start.elapsed().as_secs_f64(), "% of a core");
    figure("memory, hub and NATS", processes.map(resident_memory_mib).iter().sum(), "MiB");
}
