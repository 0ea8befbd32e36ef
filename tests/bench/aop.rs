//! Importing, watching and inspecting AOP's runs, which a stand-in writes.

use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};
use tenko_harness::{Aop, Hub, Process, tenko};
use tokio::time::sleep;

use crate::measure::{Samples, cpu_time, figure, peak_memory_mib, print_rate, print_time, timed};

const RUNS: usize = 1000;
const SHORT: usize = 100;
const LONG: usize = 100_000;
const WATCHED: Duration = Duration::from_secs(20);

fn turns(run: &str, lines: usize, newest_age: usize) -> impl Iterator<Item = Value> {
    (0..lines).map(move |number| {
        let role = ["planner", "builder", "qa"][number / 2 % 3];
        let end = if number % 98 == 97 { "worker_timeout" } else { "worker_completed" };
        let kind = if number % 2 == 0 { "worker_started" } else { end };
        Aop::line(run, "search", role, kind, (newest_age + lines - number) as i64)
    })
}

fn ledger(aop: &Aop, run: &str, count: usize, last: Option<Value>) {
    let hashes: Vec<_> = (0..count).map(|number| format!("{number:064x}")).collect();
    let response = |number: usize| json!({ "ok": !number.is_multiple_of(20), "data": { "feature_id": "search", "version": number } });
    let calls = hashes.iter().enumerate().map(|(number, hash)| ("state_patch", &**hash, response(number)));
    aop.ledger(run, "search", &calls.chain(last.map(|it| ("diff", "large", it))).collect::<Vec<_>>());
}

pub async fn run() {
    let hub = Hub::start().await;
    let aop = Aop::new(hub.scratch().join("repository"));
    aop.feature("search", "building", "");
    for number in 1..RUNS {
        let run = format!("run:{number}");
        aop.append(&run, turns(&run, SHORT, LONG + number * SHORT));
        ledger(&aop, &run, 5, None);
    }
    aop.append("run:long", turns("run:long", LONG, 0));
    ledger(&aop, "run:long", 2000, None);

    let mut command = tenko(&["adapter", "aop", "--name", "aop", "--nats", &hub.nats_url(), "--root"]);
    command.arg(&aop.root).arg("--data").arg(hub.scratch().join("adapter"));
    let (start, adapter) = (Instant::now(), Process::spawn(command));
    hub.wait_for("/v1/sources", |all| all["sources"][0]["last_vouch"].is_string()).await;
    assert_eq!(hub.get("/v1/runs/aop/run:long").await["events"]["total"], LONG);
    print_rate(
        "first import of 1,000 runs, until a query sees it",
        (RUNS - 1) * SHORT + LONG,
        "lines",
        start.elapsed(),
    );
    for (name, id) in [("adapter", adapter.id()), ("hub", hub.process.id()), ("NATS", hub.nats_server_id().unwrap())] {
        print_time(&format!("first import, {name}'s CPU time"), cpu_time(id));
    }
    figure("first import, adapter's peak memory", peak_memory_mib(adapter.id()), "MiB");
    figure("first import, hub's peak memory", peak_memory_mib(hub.process.id()), "MiB");

    // Files are read once more when they have settled, and the checkpoint is written.
    sleep(Duration::from_secs(6)).await;
    let (start, used) = (Instant::now(), cpu_time(adapter.id()));
    sleep(WATCHED).await;
    let share = 100.0 * (cpu_time(adapter.id()) - used).div_duration_f64(start.elapsed());
    figure("watching 1,000 finished runs", share, "% of a core");

    let fetch = async |path: &str| {
        hub.request(Method::GET, path).send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap()
    };
    for path in [
        "/v1/runs",
        "/v1/runs/aop/run:long/events",
        "/v1/runs/aop/run:long/events?offset=99000",
        "/v1/runs/aop/run:long/operations",
        "/api/runtime/runs?feature_id=search",
        "/api/runtime/events?feature_id=search",
        "/api/runtime/events?feature_id=search&valid=false",
        "/api/runtime/operations?feature_id=search",
    ] {
        Samples::take(100, async || fetch(path).await).await.print(path);
    }

    aop.lease("run:long", "search", Some(0));
    let mut total = LONG;
    let mut append = async || {
        total += 1;
        aop.append("run:long", turns("run:long", 1, 0));
        hub.wait_for("/v1/runs/aop/run:long", |run| run["events"]["total"] == total).await
    };
    Samples::take(100, &mut append).await.print("from an appended line to a query that shows it");

    ledger(&aop, "run:long", 2000, Some(json!({ "ok": true, "data": "a line of a diff\n".repeat(235_000) })));
    print_time("the same, right after a response of 4 MB", timed(append()).await.1);
    hub.wait_for("/v1/runs/aop/run:long", |run| run["operations"]["total"] == 2001).await;
    Samples::take(100, async || fetch("/v1/runs/aop/run:long/operations").await)
        .await
        .print("a list with that response in it");
    Samples::take(20, async || fetch("/v1/runs/aop/run:long/operations/2000").await)
        .await
        .print("that response, whole");
}
