//! Both sides of the hub's limits, each under a cap on memory and time.

use std::time::Duration;

use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use reqwest::Method;
use serde_json::{Value, json};
use tenko_harness::{Hub, PATIENCE, memory_mib, wait_for};
use tenko_schemas::limits;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::status;

const MEMORY_MIB: f64 = 512.0;
const TIME: Duration = PATIENCE;

/// Writes a value of a given size as JSON.
type Spelling<'a> = &'a dyn Fn(usize) -> String;

/// Afterwards the hub must still take events.
async fn under_a_cap(work: impl AsyncFnOnce(&Hub)) {
    let hub = Hub::start().await;
    timeout(TIME, work(&hub)).await.expect("an end in time");
    wait_for("room for an event", async || hub.try_post("/v1/events", status("ada", "idle")).await.0 == 200).await;
    let peak = memory_mib(hub.process.id(), "VmHWM:");
    assert!(peak < MEMORY_MIB, "the hub took {peak} MiB");
}

async fn connect(hub: &Hub) -> TcpStream {
    TcpStream::connect(("127.0.0.1", hub.port())).await.unwrap()
}

/// The start of the answer.
async fn ask(stream: &mut TcpStream, request: &str) -> String {
    let (mut answer, _) = ([0; 1000], stream.write_all(request.as_bytes()).await);
    let length = stream.read(&mut answer).await.unwrap();
    String::from_utf8_lossy(&answer[..length]).into_owned()
}

#[tokio::test]
async fn each_field_is_taken_at_its_limit_and_refused_by_name_past_it() {
    let text = |bytes| json!("x".repeat(bytes)).to_string();
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    let labels = |count| Value::from_iter((0..count).map(|number: usize| (number.to_string(), "x"))).to_string();
    let label = |bytes| json!({ "a": "x".repeat(bytes) }).to_string();
    let ids = |count| json!(vec!["x"; count]).to_string();
    let number = |number: usize| number.to_string();
    let fields: [(&str, usize, Spelling); 12] = [
        ("source", limits::SOURCE_BYTES, &text),
        ("agent", limits::NAME_BYTES, &text),
        ("task", limits::TEXT_BYTES, &text),
        ("link", limits::LABEL_BYTES, &text),
        ("labels", limits::LABELS, &labels),
        ("labels", limits::LABEL_BYTES, &label),
        ("holding", limits::HOLDINGS, &ids),
        ("detail", limits::NESTING, &nested),
        ("tokens_in", limits::COUNT as usize, &number),
        ("cost_usd", limits::COST_USD as usize, &number),
        ("context", 100, &number),
        ("age", limits::SECONDS as usize, &number),
    ];
    under_a_cap(async |hub| {
        let post = async |field: &str, value: String| {
            let mut event = status("ada", "idle");
            event[field] = "VALUE".into();
            let (status, body) = hub.try_post("/v1/events", event.to_string().replace("\"VALUE\"", &value)).await;
            (status, body["error"].as_str().is_some_and(|error| error.contains(field)))
        };
        for (field, limit, value) in fields {
            assert_eq!(post(field, value(limit)).await, (200, false), "{field}");
            assert_eq!(post(field, value(limit + 1)).await, (400, true), "{field}");
        }
        assert_eq!(post("detail", nested(400_000)).await, (400, true));
        assert_eq!(post("tokens_in", "9".repeat(800_000)).await.0, 400);
        assert_eq!(post("detail", text(limits::EVENT_BYTES - 100)).await.0, 200);
        assert_eq!(post("detail", text(limits::EVENT_BYTES)).await.0, 400);
    })
    .await;
}

#[tokio::test]
async fn a_body_or_a_head_past_its_limit_is_refused_before_it_is_read() {
    under_a_cap(async |hub| {
        let event = json!({ "source": "s", "agent": "ada", "kind": "heartbeat", "unknown": "x".repeat(500_000) })
            .to_string()
            + "\n";
        let mut body = event.repeat(limits::BODY_BYTES / event.len());
        body += &" ".repeat(limits::BODY_BYTES - body.len());
        assert_eq!(hub.try_post("/v1/events", &body).await.0, 200);

        let post = |header: &str| format!("POST /v1/events HTTP/1.1\r\nhost: localhost\r\n{header}\r\n\r\n");
        let too_long = post(&format!("content-length: {}", limits::BODY_BYTES + 1));
        let unannounced = post("transfer-encoding: chunked") + &format!("ffffffff\r\n{body} ");
        let long_head = post(&format!("padding: {}", "x".repeat(2 * limits::HEAD_BYTES)));
        for (request, status) in [(too_long, " 413 "), (unannounced, " 413 "), (long_head, " 431 ")] {
            let answer = ask(&mut connect(hub).await, &request).await;
            assert!(answer.contains(status), "{answer}");
        }
    })
    .await;
}

#[tokio::test]
async fn sources_and_findings_past_their_limits_are_counted_as_refused() {
    under_a_cap(async |hub| {
        let finding = |number| json!({ "source": "0", "kind": "finding", "name": "n", "key": format!("{number}") });
        hub.post(Value::from_iter((0..=limits::FINDINGS).map(finding))).await;
        assert_eq!(hub.get("/v1/summary").await["findings"], limits::FINDINGS);
        let beat = |number| json!({ "source": format!("{number}"), "agent": "a", "kind": "heartbeat" });
        hub.post(Value::from_iter((0..=limits::SOURCES).map(beat))).await;
        let sources = hub.get("/v1/sources").await["sources"].take();
        assert_eq!((sources.as_array().unwrap().len(), &sources[0]["refused"]), (limits::SOURCES, &json!(1)));
    })
    .await;
}

#[tokio::test]
async fn pages_searches_acknowledgements_and_silences_are_bounded() {
    under_a_cap(async |hub| {
        for (query, status) in [("limit=10000", 200), ("limit=10001", 400)] {
            assert_eq!(hub.try_get(&format!("/v1/agents?{query}")).await.0, status);
        }
        for (past, status) in [(0, 200), (1, 400)] {
            assert_eq!(hub.try_get(&format!("/v1/agents?q={}", "x".repeat(1024 + past))).await.0, status);
            let acks = json!({ "incidents": vec!["1a2cf0e5d54-1"; limits::ACKS + past] });
            assert_eq!(hub.try_post("/v1/acks", acks).await.0, status);
        }
        for number in 0..=limits::SILENCES {
            let silence = hub.request(Method::POST, "/v1/silences").json(&json!({ "source": "s", "for": 600 }));
            assert_eq!(hub.answer(silence).await.0 == 200, number < limits::SILENCES);
        }
    })
    .await;
}

#[tokio::test]
async fn idle_connections_cannot_keep_a_sender_out_and_one_past_the_limit_is_told_to_retry() {
    let (_, hard) = getrlimit(RLIMIT_NOFILE).unwrap();
    assert!(hard > limits::CONNECTIONS as u64 + 2000, "this test needs more open files than ulimit -Hn allows");
    setrlimit(RLIMIT_NOFILE, hard, hard).unwrap();
    under_a_cap(async |hub| {
        let probe = "GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n";
        let mut held = Vec::new();
        loop {
            let mut stream = connect(hub).await;
            let answer = ask(&mut stream, probe).await;
            assert!(answer.contains(" 200 "), "{answer}");
            if answer.contains("connection: close") {
                break;
            }
            held.push(stream);
        }
        // The harness holds one too.
        assert!(held.len().abs_diff(limits::CONNECTIONS / 10 * 9) < 3, "{} were kept", held.len());
        while held.len() < limits::CONNECTIONS {
            held.push(connect(hub).await);
        }
        let answer = ask(&mut connect(hub).await, probe).await;
        assert!(answer.contains(" 503 ") && answer.contains("limit of 10000 connections"), "{answer}");
    })
    .await;
}
