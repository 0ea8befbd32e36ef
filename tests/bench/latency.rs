//! How soon a report shows and a deadline is told, among 100,000 agents that report 10,000 times a second.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tenko_harness::Hub;
use tokio::time::{Instant, interval};

use crate::{
    fleet::{self, Fleet, Report},
    load::{Connection, Request},
    measure::Samples,
};

const FLEET: Fleet = Fleet(100_000);
/// Long enough to take in several checkpoints.
const LENGTH: Duration = Duration::from_secs(16);

pub async fn run() {
    let hub = Hub::start().await;
    FLEET.load_into(&hub).await;
    fleet::published(&hub, FLEET.0).await;
    let (jetstream, messages) =
        (async_nats::jetstream::new(hub.nats().await), fleet::bodies(&FLEET.reports(1..=2), 10, Report::write_event));
    let load = tokio::spawn(async move {
        let mut pace = interval(Duration::from_millis(1));
        for message in messages {
            pace.tick().await;
            jetstream.publish("tenko.events.fleet", message.into()).await.unwrap();
        }
    });
    let (shown, told) = tokio::join!(report_to_query(&hub), deadline_to_subscriber(&hub));
    assert!(!load.is_finished(), "the load ended before the measurement");
    load.abort();
    shown.print("from a report to a query that shows it");
    told.print("from a deadline to a NATS subscriber");
}

async fn report_to_query(hub: &Hub) -> Samples {
    let (mut connection, mut pace) = (Connection::open(hub.port()).await, interval(Duration::from_millis(10)));
    let (start, mut times) = (Instant::now(), Vec::new());
    while pace.tick().await < start + LENGTH {
        let (sent, count) = (Instant::now(), times.len());
        let event = format!(r#"{{"source":"probe","agent":"a","state":"idle","tokens_in":{count}}}"#);
        let accepted: Value =
            serde_json::from_slice(connection.send(&Request::post("/v1/events", &event)).await).unwrap();
        let query = Request::get(&format!("/v1/agents/probe/a?min_seq={}", accepted["seq"]));
        let agent: Value = serde_json::from_slice(connection.send(&query).await).unwrap();
        times.push(sent.elapsed());
        assert_eq!(agent["tokens_in"], count);
    }
    times.into_iter().collect()
}

async fn deadline_to_subscriber(hub: &Hub) -> Samples {
    const AGENTS: usize = 1000;
    let mut hangs = hub.subscribe("tenko.changes.hung.doomed.>").await;
    let doomed = |number: usize| {
        let silent_after = 1.0 + (LENGTH.as_secs_f64() - 1.0) * number as f64 / AGENTS as f64;
        format!(
            "{{\"source\":\"doomed\",\"agent\":\"{number}\",\"state\":\"working\",\"silent_after\":{silent_after}}}\n"
        )
    };
    hub.post((0..AGENTS).map(doomed).collect::<String>()).await;
    let mut times = Vec::new();
    for _ in 0..AGENTS {
        let deadline: Timestamp = hangs.next().await.1["since"].as_str().unwrap().parse().unwrap();
        times.push(Timestamp::now().duration_since(deadline).unsigned_abs());
    }
    times.into_iter().collect()
}
