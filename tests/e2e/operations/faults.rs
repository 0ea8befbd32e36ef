//! Hubs, an adapter and NATS servers are killed and paused at random, under load.
//!
//! `FAULTS=200 FAULT_SEED=7 tests/run --test e2e faults -- --nocapture` makes a long run. The seed fixes the faults,
//! though not how they fall among the work of the processes.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Write,
    time::{Duration, Instant},
};

use async_nats::jetstream::consumer::pull::OrderedConfig;
use futures_util::{StreamExt, future::join_all, stream};
use serde_json::{Value, json};
use tenko_harness::{Hub, Instar, Nats, NatsBuilder, Process, ago, http_client, tenko, wait_for};
use tenko_schemas::subjects;
use tokio::time::sleep;

use super::{
    cluster::{Cluster, TOKEN, newer},
    replay,
};
use crate::{
    alerts::{StandIn, notify},
    hub::each,
};

const SENDERS: usize = 4;
const AGENTS_EACH: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Hub(usize),
    Node(usize),
    Adapter,
}

struct Site {
    cluster: Cluster,
    hubs: Vec<Hub>,
    adapter: Process,
}

fn adapter(cluster: &Cluster, hub: &Hub) -> Process {
    let mut command = tenko(&["adapter", "instar", "--name", "instar", "--poll", "0.5", "--nats", &cluster.urls()]);
    command.arg("--root").arg(hub.scratch().join("quill")).arg("--data").arg(hub.scratch().join("adapter"));
    command.env("TENKO_NATS_TOKEN", TOKEN);
    Process::spawn(command)
}

impl Site {
    fn process(&mut self, victim: Victim) -> &mut Process {
        match victim {
            Victim::Hub(number) => &mut self.hubs[number].process,
            Victim::Node(number) => &mut self.cluster.nodes[number].process,
            Victim::Adapter => &mut self.adapter,
        }
    }

    /// Each is paused, or else killed, and all are back when this returns.
    async fn suffer(&mut self, faults: &[(Victim, bool)], length: Duration) {
        for &(victim, is_pause) in faults {
            assert!(self.process(victim).is_running(), "{victim:?} has exited by itself");
            if is_pause { self.process(victim).pause() } else { self.process(victim).kill() }
        }
        sleep(length).await;
        faults.iter().filter(|(_, is_pause)| *is_pause).for_each(|(victim, _)| self.process(*victim).resume());
        for (victim, _) in faults.iter().filter(|(_, is_pause)| !is_pause) {
            match *victim {
                Victim::Node(number) => self.cluster.nodes[number].restart().await,
                Victim::Hub(number) => {
                    print_losses(&self.hubs[number]);
                    self.hubs[number].restart().await;
                }
                Victim::Adapter => self.adapter = adapter(&self.cluster, &self.hubs[0]),
            }
        }
    }
}

/// A restart clears the hub's log, where the cause of a later failure may be.
fn print_losses(hub: &Hub) {
    let is_of_loss = |line: &&str| ["lost", "aside", "damaged"].iter().any(|word| line.contains(word));
    hub.logs().lines().filter(is_of_loss).for_each(|line| println!("{line}"));
}

/// Posts as an agent would: to one hub until that fails, and then the same again to the next.
async fn post(urls: &[String], at: &mut usize, events: &Value) {
    let http = http_client();
    wait_for("a hub to take events", async || {
        let request = http.post(format!("{}/v1/events", urls[*at % urls.len()])).timeout(Duration::from_secs(2));
        let answer = request.body(events.to_string()).send().await.and_then(|answer| answer.error_for_status());
        *at += usize::from(answer.is_err());
        answer
    })
    .await;
}

/// Returns how many tokens were acknowledged.
async fn send(urls: &[String], sender: usize, is_over: &Cell<bool>) -> usize {
    let (mut at, mut round) = (sender, 0);
    loop {
        let state = if is_over.get() { "done" } else { "working" };
        let events = (0..AGENTS_EACH).flat_map(|number| {
            let agent = format!("steady-{sender}-{number}");
            // Each changes its state now and then, so that there are always changes to publish.
            let state = if state == "working" && (round + number) % 40 == 0 { "draining" } else { state };
            [
                json!({"source": "mesh", "agent": agent, "state": state, "silent_after": 8}),
                json!({"source": "mesh", "agent": agent, "kind": "usage", "id": round.to_string(), "tokens_in": 1}),
            ]
        });
        post(urls, &mut at, &events.collect()).await;
        round += 1;
        if state == "done" {
            return round * AGENTS_EACH;
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// Returns how many lines it wrote for the adapter to read.
async fn write_lines(project: &Instar, is_over: &Cell<bool>) -> usize {
    let name = "logs/agent-sleep-events.jsonl";
    project.write(name, "");
    let (mut file, mut lines) = (fs::File::options().append(true).open(project.path(name)).unwrap(), 0);
    while !is_over.get() {
        let line = json!({"ts": ago(0), "decision": format!("number-{lines}")});
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
        lines += 1;
        sleep(Duration::from_millis(300)).await;
    }
    lines
}

async fn endure(name: &str, version: fn() -> NatsBuilder) {
    let setting = |name, default| std::env::var(name).map_or(default, |given| given.parse().unwrap());
    let (count, seed) = (setting("FAULTS", 6), setting("FAULT_SEED", 1) as u64);
    println!("{name}: FAULTS={count} FAULT_SEED={seed}");
    let (cluster, hook, mut random) =
        (Cluster::start(version).await, StandIn::start().await, fastrand::Rng::with_seed(seed));
    let config = format!("replicas = 3\nkeep_log = 3\n{}", notify("webhook", &hook.url, "max_alerts = 1000"));
    let hubs = join_all((0..2).map(|_| cluster.hub().config(&config).start())).await;
    let urls: Vec<String> = hubs.iter().map(Hub::url).collect();
    let mut project = Instar::new(hubs[0].scratch().join("quill"), "quill");
    project.start(5400).await;
    let mut site = Site { adapter: adapter(&cluster, &hubs[0]), cluster, hubs };
    site.hubs[0].wait_for_health("instar/quill", "ok").await;

    let (is_over, mut planted, start) = (Cell::new(false), BTreeSet::new(), Instant::now());
    let mut exports = Vec::new();
    let trouble = async {
        while planted.len() < count {
            // One server at most, so that the cluster keeps its majority, and any of the others with it.
            let (first_hub, is_first_round) = (random.usize(..2), planted.is_empty());
            let victims =
                [Victim::Node(random.usize(..3)), Victim::Hub(first_hub), Victim::Adapter, Victim::Hub(1 - first_hub)];
            let mut faults = Vec::new();
            for (victim, per_cent) in victims.into_iter().zip([50, 50, 30, 10]) {
                if planted.len() < count && (random.u8(..100) < per_cent || (is_first_round && per_cent > 10)) {
                    faults.push((victim, random.bool()));
                    let agent = format!("planted-{}", planted.len());
                    post(&urls, &mut 0, &json!({"source": "mesh", "agent": agent, "state": "working", "every": 0.3}))
                        .await;
                    planted.insert(agent);
                }
            }
            if faults.is_empty() {
                continue;
            }
            let length = Duration::from_millis(random.u64(200..4500));
            println!("{name}, at {:.0?}: (victim, is paused) {faults:?} for {length:?}", start.elapsed());
            site.suffer(&faults, length).await;
            // The log is trimmed as it goes, so it is replayed in stretches, each from its snapshot.
            let exported = site.hubs[first_hub].run(&["export"]).await;
            exports.extend(exported.status.success().then_some(exported.stdout));
            // No deadline fires for 10 s after a blind spell, so some lulls have to be longer.
            let longest_lull = if count > 10 && random.u8(..4) == 0 { 20_000 } else { 2000 };
            sleep(Duration::from_millis(random.u64(..longest_lull))).await;
        }
        site.hubs.iter().for_each(print_losses);
        for agent in &planted {
            site.hubs[0].wait_for_health(&format!("mesh/{agent}"), "hung").await;
        }
        is_over.set(true);
    };
    let senders = join_all((0..SENDERS).map(|sender| send(&urls, sender, &is_over)));
    let ((), tokens, lines) = tokio::join!(trouble, senders, write_lines(&project, &is_over));

    let (hub, tokens) = (&site.hubs[0], tokens.iter().sum::<usize>());
    let decisions = wait_for("the adapter's lines", async || {
        let timeline = hub.try_get("/v1/agents/instar/quill/timeline?limit=10000").await.1;
        let names = timeline["entries"].as_array().into_iter().flatten().filter_map(|entry| entry["name"].as_str());
        let numbers: Vec<usize> =
            names.filter_map(|name| name.strip_prefix("decision: number-")?.parse().ok()).collect();
        if numbers.first() == Some(&(lines - 1)) { Ok(numbers) } else { Err(numbers.first().copied()) }
    });
    assert!(decisions.await.into_iter().rev().eq(0..lines), "{name}: a line of the adapter's is lost or doubled");
    let new = site.cluster.hub().start().await;
    let seq = new.get("/v1/summary").await["seq"].take();
    let mut views = Vec::new();
    for hub in site.hubs.iter().chain([&new]) {
        let summary = hub.wait_for(&format!("/v1/summary?min_seq={seq}"), |_| true).await;
        assert_eq!(summary["tokens_in"], tokens, "{name}: an event is lost or counted twice");
        views.push((hub.changes().await, hub.get("/v1/agents?source=mesh&limit=10000").await["agents"].take()));
    }
    assert!(views.iter().all(|view| *view == views[0]), "{name}: the hubs differ");
    let changes = &views[0].0;
    let mut alarms = each(changes.iter().filter(|it| it["attention"] == true && !it["agent"].is_null()), "agent");
    alarms.sort_unstable();
    assert_eq!(alarms, Vec::from_iter(&planted), "{name}: the alarms are not the planted hangs");

    let replayed = stream::iter(&exports).then(|text| replay(text)).concat().await;
    let by_id: BTreeMap<_, _> = each(changes, "id").into_iter().zip(changes).collect();
    let is_the_hubs = |change: &Value| by_id.get(change["id"].as_str().unwrap()) == Some(&change);
    assert!(!replayed.is_empty() && replayed.iter().all(is_the_hubs), "{name}: a replay differs");
    assert_eq!(each(&published(&site.cluster, changes.last().unwrap()).await, "id"), each(changes, "id"), "{name}");
    check_notified_once(&hook, &planted).await;
    let downs = changes.iter().filter(|change| change["health"] == "down").count();
    println!(
        "{name}: {count} faults in {:.0?}; {tokens} events with ids, {lines} lines, {} changes, {} replayed, {downs} outages of the source",
        start.elapsed(),
        changes.len(),
        replayed.len()
    );
}

/// The changes that the stream holds, up to `last`.
async fn published(cluster: &Cluster, last: &Value) -> Vec<Value> {
    let stream = cluster.stream(subjects::CHANGES_STREAM).await;
    let config = OrderedConfig { filter_subject: "tenko.changes.>".into(), ..OrderedConfig::default() };
    let (mut messages, mut held) =
        (stream.create_consumer(config).await.unwrap().messages().await.unwrap(), Vec::new());
    while held.last() != Some(last) {
        let next = tokio::time::timeout(tenko_harness::PATIENCE, messages.next()).await.expect("the last change");
        held.push(serde_json::from_slice(&next.unwrap().unwrap().payload).unwrap());
    }
    held
}

/// A hub that dies as it delivers leaves the next to repeat the notification, under the same id.
async fn check_notified_once(hook: &StandIn, planted: &BTreeSet<String>) {
    let told = wait_for("every notification", async || {
        let mut told = BTreeMap::<String, BTreeSet<String>>::new();
        for data in hook.taken(1).await.iter().map(|request| &request.body["data"]) {
            for agent in data["alerts"].as_array().unwrap().iter().filter_map(|alert| alert["change"]["agent"].as_str())
            {
                told.entry(agent.into()).or_default().insert(data["id"].to_string());
            }
        }
        if told.keys().eq(planted) { Ok(told) } else { Err(told) }
    })
    .await;
    assert!(told.values().all(|ids| ids.len() == 1), "{told:?}");
}

#[tokio::test]
async fn nothing_is_lost_doubled_or_falsely_raised_on_the_machines_nats() {
    endure("the machine's NATS", Nats::builder).await;
}

#[tokio::test]
async fn nothing_is_lost_doubled_or_falsely_raised_on_nats_2_10() {
    endure("NATS 2.10", newer).await;
}
