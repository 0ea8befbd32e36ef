//! The hub at its limit of agents, which is too large for a test.

use std::{fmt::Write, time::Instant};

use tenko_harness::Hub;
use tenko_schemas::limits;

use crate::measure::{figure, peak_memory_mib, print_time, timed};

const BATCH: usize = 50_000;
const MEMORY_MIB: f64 = 8192.0;

pub async fn run() {
    let hub = Hub::start().await;
    let post = async |first: usize| {
        let mut events = String::new();
        for agent in first..first + BATCH {
            writeln!(events, r#"{{"source":"fleet","agent":"agent-{agent}","state":"idle"}}"#).unwrap();
        }
        hub.post(events).await;
        assert!(peak_memory_mib(hub.process.id()) < MEMORY_MIB);
    };
    let start = Instant::now();
    for first in (0..limits::AGENTS).step_by(BATCH) {
        post(first).await;
    }
    print_time("first sight of 5,000,000 agents", start.elapsed());
    print_time("refusing 50,000 more", timed(post(limits::AGENTS)).await.1);
    figure("the hub's peak memory", peak_memory_mib(hub.process.id()), "MiB");
    let source = hub.get("/v1/sources").await["sources"][0].take();
    assert_eq!([&source["agents"], &source["refused"]], [limits::AGENTS, BATCH]);
}
