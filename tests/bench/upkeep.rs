//! Months of growth, trimming at full speed, and backups.

#[path = "../../hub/store/tests/growth/months.rs"]
mod months;

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use months::Months;
use tenko_harness::{Hub, tenko};
use tenko_schemas::subjects;

use crate::{
    fleet::{self, BATCH, Fleet, Report},
    load::Connection,
    measure::{figure, print_rate, print_time, resident_memory_mib, time_command, timed},
};

const MIB: f64 = 1024.0 * 1024.0;

fn print_sizes(name: &str, months: &Months) {
    let [file, snapshot] = months.sizes();
    figure(&format!("{name}: projection"), file / MIB, "MiB");
    figure(&format!("{name}: snapshot"), snapshot / MIB, "MiB");
}

/// The store alone, in virtual time.
pub async fn growth() {
    let mut months = Months::keeping(90);
    for day in [10, 90, 135, 180] {
        months.churn_until(day, 463);
        print_sizes(&format!("a million short-lived agents in 90 days, day {day}"), &months);
        figure("  memory of this process", resident_memory_mib(std::process::id()), "MiB");
    }
    for every in [30, 3600] {
        let mut months = Months::keeping(90);
        months.beat_until(90, every, 24);
        print_sizes(&format!("200 agents, a change an hour, a beat each {every} s, day 90"), &months);
    }
}

/// 100,000 agents report with no pause, into a log so small that it is trimmed every few seconds.
pub async fn run() {
    const LENGTH: Duration = Duration::from_secs(25);
    let (mut hub, fleet) = (Hub::builder().args(&["--log-size", "128MiB"]).start().await, Fleet(100_000));
    fleet.load_into(&hub).await;
    let requests = fleet::requests(&fleet::bodies(&fleet.reports([1]), BATCH, Report::write_event));
    let (start, taken, refused) = (Instant::now(), Cell::new(0), Cell::new(0));
    join_all((0..4).map(async |_| {
        let mut connection = Connection::open(hub.port()).await;
        while start.elapsed() < LENGTH {
            let is_taken = connection.try_send(&requests[taken.get() % requests.len()]).await.0 == 200;
            if is_taken { &taken } else { &refused }.update(|count| count + 1);
        }
    }))
    .await;
    fleet::folded(&hub).await;
    print_rate("folded while trimming", taken.get() * BATCH, "reports", start.elapsed());
    figure("requests that were told to retry", refused.get() as f64, "");
    let snapshots = hub.logs().matches("NATS has a snapshot").count();
    assert!(snapshots > 1, "the log was never trimmed");
    figure("snapshots taken", snapshots as f64, "");
    let log = async_nats::jetstream::new(hub.nats().await).get_stream(subjects::LOG_STREAM).await.unwrap();
    figure("the log at the end", log.cached_info().state.bytes as f64 / MIB, "MiB");

    let (file, data) = (hub.scratch().join("backup").display().to_string(), hub.data().display().to_string());
    print_time("tenko backup", time_command(hub.command(&["backup", &file])));
    figure("its size", std::fs::metadata(&file).unwrap().len() as f64 / MIB, "MiB");
    hub.stop().await;
    let rebuild = tenko(&["rebuild", "--data", &data, "--nats-listen", "127.0.0.1:0"]);
    print_time("tenko rebuild, from the snapshot and the log", time_command(rebuild));
    std::fs::remove_dir_all(&data).unwrap();
    print_time("tenko restore, to an empty folder", time_command(tenko(&["restore", &file, "--data", &data])));
    print_time("the start after it", timed(hub.restart()).await.1);
    assert_eq!(hub.get("/v1/summary").await["agents"], fleet.0);
}
