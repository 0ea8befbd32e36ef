//! PromQL beside Prometheus and VictoriaMetrics on the same fleet, and the other questions about the past.

use std::{collections::BTreeMap, fmt::Write, fs, time::Duration};

use serde_json::{Value, json};
use tenko_harness::{Backdated, Hub, Prometheus, Samples as Series, http_client, remote_write, wait_for};

use crate::{
    fleet::{self, BATCH, Fleet, Report, SILENCE},
    measure::{Samples, cpu_time, figure, peak_memory_mib, print_time, timed},
    peer::{self, Peer, query_path},
    wide,
};

const DAY_AGENTS: usize = 10_000;
const MINUTES: i64 = 24 * 60;
/// The minutes in one write to a peer.
const WRITE_MINUTES: i64 = 30;

/// The median time, and the answer.
async fn time(port: u16, path: &str, count: usize) -> (Duration, Value) {
    let (client, url) = (http_client(), format!("http://127.0.0.1:{port}{path}"));
    let ask = async || client.get(&url).send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
    let answer = serde_json::from_slice(&ask().await).unwrap_or_default();
    (Samples::take(count, ask).await.percentile(50), answer)
}

/// Waits until a server has done what loading left it to do.
async fn settle(process: u32) {
    wait_for("the server to be idle", async || {
        let before = cpu_time(process);
        tokio::time::sleep(Duration::from_millis(300)).await;
        cpu_time(process) - before <= Duration::from_millis(20)
    })
    .await;
}

/// Loads each peer in turn, times each of `paths` on it, and prints how many times as fast Tenko is.
async fn race(
    own: Duration,
    paths: &[(&str, String)],
    load: impl AsyncFn(u16),
    fault: impl Fn(&Value) -> Option<String>,
) {
    let ask = async |name: &str, port, process, paths: &[(&str, String)]| {
        settle(process).await;
        for (how, path) in paths {
            let (taken, answer) = time(port, path, 3).await;
            fault(&answer).inspect(|fault| println!("  {name}{how} answers wrongly: {fault}"));
            print_time(&format!("  {name}{how}"), taken);
            figure("    Tenko is faster by", taken.div_duration_f64(own), "times");
        }
    };
    let prometheus = Prometheus::start("").await;
    load(prometheus.port).await;
    ask("Prometheus", prometheus.port, prometheus.process.id(), &paths[..1]).await;
    drop(prometheus);
    for (program, name) in peer::programs().iter().zip(["VictoriaMetrics 1.79", "VictoriaMetrics 1.112"]) {
        let peer = Peer::start(program).await;
        load(peer.port).await;
        peer.flush().await;
        settle(peer.process.id()).await;
        peer.flush().await;
        ask(name, peer.port, peer.process.id(), paths).await;
    }
}

fn range_path(query: &str, start: i64, end: i64, step: i64) -> String {
    format!("{}&start={start}&end={end}&step={step}", query_path(query).replacen("query", "query_range", 1))
}

/// Times each panel of the shipped dashboard, and the other ways to ask about the past.
async fn time_the_rest(hub: &Hub, start: i64, end: i64, at: impl std::fmt::Display) {
    let mut paths = wide::panels(start, end, 60);
    let one = r#"rate(tenko_tokens_total{agent="agent-70"}[5m])"#;
    paths.extend([
        ("one agent's token rate".into(), range_path(one, start, end, 60)),
        ("agents at a moment".into(), format!("/v1/agents?at={at}")),
        ("who needed attention at a moment".into(), format!("/v1/agents?attention=true&at={at}")),
        ("summary at a moment".into(), format!("/v1/summary?at={at}")),
        ("report by agent, CSV".into(), format!("/v1/report?format=csv&since={start}")),
        ("/metrics".into(), "/metrics".into()),
    ]);
    for (name, path) in paths {
        print_time(&name, time(hub.port(), &path, 3).await.0);
    }
    figure("the hub's peak memory", peak_memory_mib(hub.process.id()), "MiB");
}

/// What history costs the fold: the first record of a minute hands over the spend of the last.
async fn time_the_end_of_a_minute(fleet: Fleet) {
    let (mut past, mut times) = (Backdated::default(), Vec::new());
    for minute in 0..5 {
        let bodies = fleet::bodies(&fleet.reports([minute]), BATCH, Report::write_event);
        bodies.iter().for_each(|body| past.send(minute as i64 * 60, body));
        past.projection.checkpoint().unwrap();
        times.push(timed(async { past.send(minute as i64 * 60 + 60, "") }).await.1);
    }
    Samples::from_iter(times).print("the fold's pause after a minute in which all spent");
}

/// Who is hung among 100,000 agents. For the peers a report is four samples.
pub async fn now() {
    let (fleet, hub) = (Fleet(100_000), Hub::start().await);
    fleet.load_into(&hub).await;
    let loaded = jiff::Timestamp::now();
    settle(hub.process.id()).await;
    // One more record makes that moment a past one.
    fleet::folded(&hub).await;
    let fault = |answer: &Value| {
        let listed = answer["data"]["result"].as_array().map_or(0, Vec::len);
        (listed != fleet.hung()).then(|| format!("{listed} agents"))
    };
    let (own, answer) = time(hub.port(), &query_path(r#"tenko_agent_health{health="hung"}"#), 101).await;
    assert_eq!(fault(&answer), None);
    let now = jiff::Timestamp::now().as_second();
    time_the_rest(&hub, now - 3600, now + 2, loaded).await;
    drop(hub);
    time_the_end_of_a_minute(fleet).await;
    print_time("who is hung among 100,000 agents, by PromQL", own);
    let load = async |port| {
        for reports in fleet.reports([0]).chunks(10_000) {
            let series = reports.iter().flat_map(|report| {
                let ([tokens_in, tokens_out], agent) = (report.tokens(), format!("agent-{}", report.agent));
                let seen = now as usize - if report.is_hung() { SILENCE as usize } else { 0 };
                let state = report.is_working().into();
                [("state", state), ("tokens_in", tokens_in), ("tokens_out", tokens_out), ("seen", seen)].map(|it| {
                    let mut series = Series::new(&format!("agent_{}", it.0), &[("source", "fleet"), ("agent", &agent)]);
                    series.push(now - 10, it.1 as f64);
                    series
                })
            });
            remote_write(port, series.collect()).await;
        }
    };
    race(own, &[("", query_path("time() - agent_seen > 3600"))], load, fault).await;
}

/// Each agent is blocked for a few minutes about every two hours, and every tenth of those times it has failed.
fn state_of(agent: usize, minute: i64) -> (&'static str, &'static str) {
    let (period, length) = (100 + agent as i64 % 41, 2 + agent as i64 % 7);
    let shifted = minute + agent as i64 * 7919 % 1009;
    match (shifted % period < length, shifted / period % 10) {
        (false, _) => ("idle", "ok"),
        (true, 0) => ("failed", "failed"),
        (true, _) => ("blocked", "blocked"),
    }
}

/// Each point of the graph, with its series.
fn true_counts(start: i64) -> Vec<Value> {
    let mut counts = BTreeMap::<_, usize>::new();
    for (minute, agent) in (0..MINUTES).flat_map(|minute| (0..DAY_AGENTS).map(move |agent| (minute, agent))) {
        *counts.entry((state_of(agent, minute).1, start + minute * 60)).or_default() += 1;
    }
    counts.into_iter().map(|((health, time), count)| json!([{"health": health}, [time, count.to_string()]])).collect()
}

/// A graph of counts by health over 24 hours for 10,000 agents. The peers have one sample an agent a minute.
pub async fn day() {
    let end = jiff::Timestamp::now().as_second() / 60 * 60 - 600;
    let (start, mut past) = (end - (MINUTES - 1) * 60, Backdated::default());
    for minute in 0..MINUTES {
        // Spread over the minute before the sample. A tenth of the agents spend in every minute.
        for second in 0..50 {
            let mut events = String::new();
            for agent in (second * DAY_AGENTS / 50)..((second + 1) * DAY_AGENTS / 50) {
                let (state, tokens) = (state_of(agent, minute).0, if agent % 10 == 0 { minute * 900 } else { 50 });
                if minute == 0 || agent % 10 == 0 || state != state_of(agent, minute - 1).0 {
                    let who = format_args!(r#""source":"fleet","agent":"agent-{agent}""#);
                    writeln!(events, r#"{{{who},"state":"{state}","tokens_in":{tokens}}}"#).unwrap();
                }
            }
            past.send(start + minute * 60 - 55 + second as i64, events);
        }
    }
    figure("changes in the day", past.projection.view().core.last_change.number as f64, "");
    let (hub, data) = past.start().await;
    settle(hub.process.id()).await;
    let (own, answer) = time(hub.port(), &range_path("sum by (health) (tenko_agents)", start, end, 60), 101).await;
    let expected = true_counts(start);
    let fault = |answer: &Value| {
        let series = answer["data"]["result"].as_array().into_iter().flatten();
        let points = series.flat_map(|it| it["values"].as_array().unwrap().iter().map(|at| json!([it["metric"], at])));
        let mut pairs = expected.iter().chain([&Value::Null]).zip(points.chain(std::iter::repeat(Value::Null)));
        pairs.find(|(expected, given)| *expected != given).map(|(expected, given)| format!("{given}, not {expected}"))
    };
    assert_eq!(fault(&answer), None);
    time_the_rest(&hub, start, end, start.midpoint(end)).await;
    figure("its file", fs::metadata(data.path().join("projection.redb")).unwrap().len() as f64 / 1048576.0, "MiB");
    drop(hub);
    print_time("counts by health, 1,440 steps, 10,000 agents", own);

    let load = async |port| {
        for first in (0..MINUTES).step_by(WRITE_MINUTES as usize) {
            let mut all = Vec::new();
            for agent in 0..DAY_AGENTS {
                let (name, mut was) = (format!("agent-{agent}"), state_of(agent, (first - 1).max(0)).1);
                let new =
                    |health| Series::new("agent_health", &[("source", "fleet"), ("agent", &name), ("health", health)]);
                let mut series = new(was);
                for minute in first..first + WRITE_MINUTES {
                    let health = state_of(agent, minute).1;
                    if std::mem::replace(&mut was, health) != health {
                        series.end(start + minute * 60);
                        all.push(std::mem::replace(&mut series, new(health)));
                    }
                    series.push(start + minute * 60, 1.0);
                }
                all.push(series);
            }
            remote_write(port, all).await;
        }
    };
    let path = range_path("sum by (health) (agent_health)", start, end, 60);
    let paths = [("", format!("{path}&nocache=1")), (", asked again from its cache", path)];
    race(own, &paths, load, fault).await;
}
