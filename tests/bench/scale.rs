//! The hub's own routes and commands, on a fleet of a given size.

use std::{fs, time::Instant};

use tenko_harness::{Hub, tenko};
use tenko_schemas::{Event, split_events};

use crate::{
    fleet::{self, BATCH, Fleet, Report},
    load::{self, Connection, Request},
    measure::{Samples, figure, peak_memory_mib, print_rate, print_time, time_command, timed},
};

const REPORTS: usize = 4_000_000;

pub const ROUTES: &[&str] = &[
    "/v1/summary",
    "/v1/sources",
    "/v1/agents",
    "/v1/agents?health=hung&limit=1000",
    "/v1/agents?health=hung&limit=10000",
    "/v1/agents?state=idle",
    "/v1/agents?q=agent-77",
    "/v1/agents?sort=-tokens",
    "/v1/agents/fleet/agent-1",
    "/v1/agents/fleet/agent-1/timeline",
    "/v1/changes",
    "/v1/changes?health=hung",
];

const COMMANDS: &[&[&str]] = &[
    &["agents"],
    &["agents", "--attention"],
    &["show", "fleet/agent-1"],
    &["send", "--source", "shell", "--agent", "a", "--state", "idle"],
];

pub async fn run(size: usize) {
    let (mut hub, fleet) = (Hub::start().await, Fleet(size));
    let first = fleet::bodies(&fleet.reports([0]), BATCH, Report::write_event);
    let start = Instant::now();
    fleet::post(&hub, &first).await;
    print_rate("first sight", size, "reports", start.elapsed());
    fleet::published(&hub, size).await;
    print_rate("the same, until each change is on NATS", size, "reports", start.elapsed());

    let rounds = REPORTS / size;
    let reports = fleet.reports(1..=rounds);
    let messages = fleet::bodies(&reports, BATCH, Report::write_event);
    let start = Instant::now();
    let parsed = messages.iter().flat_map(|it| split_events(it.as_bytes())).filter(|it| Event::parse(it.json).is_ok());
    print_rate("parsing alone, on one core", parsed.count(), "reports", start.elapsed());
    let client = hub.nats().await;
    let (summary, time) = timed(async {
        load::publish_all(client, "tenko.events.fleet", messages, 8).await;
        fleet::folded(&hub).await
    })
    .await;
    assert_eq!(summary["tokens_in"], fleet.tokens_in(rounds));
    print_rate("batches over NATS", reports.len(), "reports", time);

    let mut connection = Connection::open(hub.port()).await;
    for path in ROUTES {
        let request = Request::get(path);
        Samples::take(21, async || connection.send(&request).await.len()).await.print(path);
    }
    for args in COMMANDS {
        (0..5)
            .map(|_| time_command(hub.command(args)))
            .collect::<Samples>()
            .print(&format!("tenko {}", args.join(" ")));
    }
    let nats = hub.nats_server_id().unwrap();
    figure("peak memory, hub and NATS", peak_memory_mib(hub.process.id()) + peak_memory_mib(nats), "MiB");

    let (events, file) = (size + reports.len(), hub.scratch().join("log.jsonl"));
    let start = Instant::now();
    assert!(hub.command(&["export"]).stdout(fs::File::create(&file).unwrap()).status().unwrap().success());
    print_rate("tenko export", events, "reports", start.elapsed());
    print_rate("tenko replay", events, "reports", time_command(tenko(&["replay", file.to_str().unwrap()])));

    hub.stop().await;
    print_time("ready after a restart", timed(hub.restart()).await.1);
    rebuild("rebuild from the log, with the start", hub, events).await;

    let hub = Hub::start().await;
    fleet::post(&hub, &first).await;
    fleet::published(&hub, size).await;
    fleet::post(&hub, &fleet::bodies(&reports, BATCH, Report::write_event)).await;
    rebuild("the same from compressed batches, as posts and adapters log", hub, events).await;
}

async fn rebuild(name: &str, mut hub: Hub, events: usize) {
    let tokens = hub.get("/v1/summary").await["tokens_in"].take();
    hub.stop().await;
    fs::remove_file(hub.data().join("projection.redb")).unwrap();
    print_rate(name, events, "reports", timed(hub.restart()).await.1);
    assert_eq!(hub.get("/v1/summary").await["tokens_in"], tokens);
}
