//! The limits that are too large or too slow for a test, each under a cap on memory.

use std::{
    fmt::Write,
    fs,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use tenko_harness::{Aop, Backdated, Hub, Process, capped, tenko};
use tenko_schemas::limits;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{sleep, timeout},
};

use crate::measure::{figure, peak_memory_mib, print_time, timed};

const BATCH: usize = 50_000;
/// How far from a limit on time a thing may end, and how far inside it a slow client stays.
const MARGIN: Duration = Duration::from_secs(3);

pub async fn run() {
    tokio::join!(slow_clients(), async {
        slow_queries().await;
        large_queries().await;
    });
    spends().await;
    ledger().await;
    agents().await;
}

fn idle(agents: std::ops::Range<usize>) -> String {
    agents.map(|agent| format!("{{\"source\":\"fleet\",\"agent\":\"agent-{agent}\",\"state\":\"idle\"}}\n")).collect()
}

fn assert_ends_at(name: &str, time: Duration, seconds: u64) {
    print_time(name, time);
    assert!(time.abs_diff(Duration::from_secs(seconds)) < MARGIN, "{name}: the limit is {seconds} s");
}

async fn slow_clients() {
    let hub = Hub::builder().memory_mib(512).start().await;
    // The statuses of all answers, and the time from the first part until the hub hangs up.
    let talk = async |first: &str, pause: Duration, rest: &str| {
        let (mut stream, mut answers) = (TcpStream::connect(("127.0.0.1", hub.port())).await.unwrap(), String::new());
        let start = Instant::now();
        stream.write_all(first.as_bytes()).await.unwrap();
        sleep(pause).await;
        stream.write_all(rest.as_bytes()).await.unwrap();
        timeout(Duration::from_secs(120), stream.read_to_string(&mut answers)).await.expect("a hang-up").unwrap();
        (Vec::from_iter(answers.split("HTTP/1.1 ").skip(1).map(|it| &it[..3])).join(" "), start.elapsed())
    };
    let (head, close) = ("GET /healthz HTTP/1.1\r\nhost: localhost\r\n", "connection: close\r\n\r\n");
    let (get, event) = (format!("{head}\r\n"), idle(0..1));
    let post = format!("POST /v1/events HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n{close}", event.len());
    // What is sent at once, the limit, what is sent just within it, and the answers without and with that.
    let cases = [
        ("an unfinished body", &*post, 60, &*event, ["408", "200"]),
        ("an unfinished head", head, 100, close, ["", "200"]),
        ("an idle connection", &get, 100, &format!("{head}{close}"), ["200", "200 200"]),
    ];
    join_all(cases.map(async |(name, first, seconds, rest, expected)| {
        let within = Duration::from_secs(seconds) - MARGIN;
        let (never, late) = tokio::join!(talk(first, Duration::ZERO, ""), talk(first, within, rest));
        assert_eq!([never.0, late.0], expected, "{name}");
        assert_ends_at(&format!("{name} is closed after"), never.1, seconds);
    }))
    .await;
}

/// The status, and the start of the answer.
async fn ask(hub: &Hub, route: &str, form: &str) -> (u16, String) {
    let response = hub.request(Method::POST, &format!("/api/v1/{route}")).body(form.to_owned()).send().await.unwrap();
    (response.status().as_u16(), format!("{:.200}", response.text().await.unwrap()))
}

/// A range of this many points, in which every agent has a value.
fn dense(query: &str, points: i64) -> String {
    let start = jiff::Timestamp::now().as_second() + 1;
    format!("query={query}&start={start}&end={}.{:03}&step=0.001", start + (points - 1) / 1000, (points - 1) % 1000)
}

/// Times a query at a limit and one past it. `refusal` is the second's status, and words of its error.
async fn time_both(hub: &Hub, name: &str, route: &str, forms: [String; 2], refusal: (u16, &str)) {
    for (form, side, (status, words)) in [(&forms[0], "at", (200, "success")), (&forms[1], "past", refusal)] {
        let (answer, time) = timed(ask(hub, route, form)).await;
        assert!(answer.0 == status && answer.1.contains(words), "{name}, {side} the limit: {answer:?}");
        print_time(&format!("{name}, {side} the limit"), time);
    }
    figure("  the hub's peak memory", peak_memory_mib(hub.process.id()), "MiB");
}

async fn slow_queries() {
    let hub = Hub::builder().memory_mib(1024).start().await;
    hub.post(idle(0..300)).await;
    let form = dense(&format!("sum(tenko_agent_state*time(){})", "*time()/time()".repeat(99)), 11_000) + "&timeout=5m";
    let (answers, time) = timed(join_all((0..400).map(|_| ask(&hub, "query_range", &form)))).await;
    let is_late = |answer: &(u16, String)| answer.0 == 503 && answer.1.contains("time limit of 30s");
    assert!(answers.iter().any(is_late) && answers.iter().all(|it| it.0 == 200 || is_late(it)), "{:?}", answers[0]);
    assert_ends_at("400 slow queries at once are all ended after", time, 30);
    figure("  the hub's peak memory", peak_memory_mib(hub.process.id()), "MiB");
}

async fn large_queries() {
    let hub = Hub::builder().memory_mib(1536).start().await;
    hub.post(idle(0..500)).await;
    let forms = [10_000, 10_001].map(|points| dense("tenko_agent_state", points));
    time_both(&hub, "5,000,000 points", "query_range", forms, (422, "points")).await;
    hub.post(idle(500..2000)).await;
    // Reading the series takes a few values too.
    let forms = [9950, 10_001].map(|points| dense("sum(tenko_agent_state*time())", points));
    time_both(&hub, "20,000,000 values", "query_range", forms, (422, "20000000 values")).await;
    hub.post(idle(2000..10_000)).await;
    let sums = |count| format!("query={}", vec!["max(tenko_agent_state)"; count].join(" or "));
    time_both(&hub, "1,000,000 series", "query", [99, 101].map(sums), (422, "1000000 series")).await;
}

async fn spends() {
    const MINUTES: i64 = 402;
    let (start, mut past) = (jiff::Timestamp::now().as_second() / 60 * 60 - (MINUTES + 5) * 60, Backdated::default());
    let mut events = String::new();
    for agent in 0..10_000 {
        writeln!(events, r#"{{"source":"fleet","agent":"{agent}","kind":"usage","tokens_in":5}}"#).unwrap();
    }
    (0..=MINUTES).for_each(|minute| past.send(start + minute * 60 + 1, &events));
    let (hub, _data) = past.start_as(Hub::builder().memory_mib(1536)).await;
    let form = |minutes: i64| {
        format!("query=max(tenko_tokens_total{{direction='in'}})&start={start}&end={}&step=60", start + minutes * 60)
    };
    time_both(&hub, "4,000,000 spends", "query_range", [398, MINUTES].map(form), (400, "4000000 spends")).await;
}

/// A test tries one that is past the limit.
async fn ledger() {
    let hub = Hub::start().await;
    let aop = Aop::new(hub.scratch().join("repository"));
    aop.feature("search", "building", "");
    aop.ledger("r", "search", &[("diff", "a", json!({"ok": true}))]);
    let name = "runtime/operation-ledger/r.json";
    let mut text = fs::read(aop.path(name)).unwrap();
    text.resize(1 << 30, b' ');
    aop.replace(name, text);
    let mut command = tenko(&["adapter", "aop", "--name", "aop", "--nats", &hub.nats_url()]);
    command.arg("--root").arg(&aop.root).arg("--data").arg(hub.scratch().join("adapter"));
    let adapter = Process::spawn(capped(command, 1536));
    let read = hub.wait_for("/v1/runs/aop/r/operations", |page| page["total"] == 1);
    print_time("reading a ledger of 1 GiB, nearly all blanks", timed(read).await.1);
    figure("  the adapter's peak memory", peak_memory_mib(adapter.id()), "MiB");
}

async fn agents() {
    let hub = Hub::builder().memory_mib(8192).start().await;
    let post = async |first: usize| hub.post(idle(first..first + BATCH)).await;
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
