//! Bodies, heads, connections and parameters. The `limits` benchmark waits out the limits on time.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use flate2::{Compression, write::GzEncoder};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use reqwest::Method;
use serde_json::json;
use tenko_harness::Hub;
use tenko_schemas::limits;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{AT_AND_PAST, status, under_a_cap};

async fn connect(hub: &Hub) -> TcpStream {
    TcpStream::connect(("127.0.0.1", hub.port())).await.unwrap()
}

/// The start of the answer.
async fn ask(stream: &mut TcpStream, request: &str) -> String {
    let (mut answer, _) = ([0; 1000], stream.write_all(request.as_bytes()).await);
    let length = stream.read(&mut answer).await.unwrap();
    String::from_utf8_lossy(&answer[..length]).into_owned()
}

fn post(header: &str) -> String {
    format!("POST /v1/events HTTP/1.1\r\nhost: localhost\r\n{header}\r\n\r\n")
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

        let too_long = post(&format!("content-length: {}", limits::BODY_BYTES + 1));
        let unannounced = post("transfer-encoding: chunked") + &format!("ffffffff\r\n{body} ");
        let get = |path: &str, headers: &str| format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n");
        let room = limits::HEAD_BYTES - get("/healthz", "a: \r\n").len();
        let head = |bytes| get("/healthz", &format!("a: {}\r\n", "x".repeat(bytes)));
        let headers = |count: usize| get("/healthz", &"a: b\r\n".repeat(count - 1));
        let address = |bytes: usize| get(&format!("/healthz?{}", "x".repeat(bytes - "/healthz?".len())), "");
        for (request, status) in [
            (too_long, " 413 "),
            (unannounced, " 413 "),
            (head(room), " 200 "),
            (head(room + 1), " 431 "),
            (headers(100), " 200 "),
            (headers(101), " 431 "),
            (address(65_534), " 200 "),
            (address(65_535), " 414 "),
        ] {
            let answer = ask(&mut connect(hub).await, &request).await;
            assert!(answer.contains(status), "{answer}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_zipped_body_has_the_same_limit_once_it_is_unzipped() {
    let gzip = |plain: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(plain.as_bytes()).and_then(|()| encoder.finish()).unwrap()
    };
    const PIECE: usize = 1 << 16;
    let (start, rest) = (gzip(&("{}".to_owned() + &" ".repeat(PIECE - 2))), gzip(&" ".repeat(PIECE)));
    let full = [start, rest.repeat(limits::BODY_BYTES / PIECE - 1)].concat();
    under_a_cap(async |hub| {
        // What follows the first byte past the limit would unzip to twice the cap.
        for (more, status) in [(Vec::new(), 200), (rest.repeat((1 << 30) / PIECE), 413)] {
            let request = hub.request(Method::POST, "/v1/logs").header("content-type", "application/json");
            let request = request.header("content-encoding", "gzip").body([full.clone(), more].concat());
            assert_eq!(hub.answer(request).await.0, status);
        }
    })
    .await;
}

#[tokio::test]
async fn a_large_body_with_no_room_waits_and_is_told_to_retry_while_small_ones_pass() {
    under_a_cap(async |hub| {
        // The hub says "continue" once it has set aside room for the body.
        let announce = async |bytes: usize| {
            let mut stream = connect(hub).await;
            (ask(&mut stream, &post(&format!("expect: 100-continue\r\ncontent-length: {bytes}"))).await, stream)
        };
        let mut held = Vec::new();
        // The first 16 KiB of each do not count, so the third takes the last byte of room.
        for bytes in [limits::BODY_BYTES, limits::BODY_BYTES, 48 << 10] {
            held.push(announce(bytes).await);
        }
        assert!(held.iter().all(|(answer, _)| answer.contains(" 100 ")), "{held:?}");
        let start = Instant::now();
        let (answer, _) = announce((16 << 10) + 1).await;
        assert!(answer.contains(" 503 ") && start.elapsed() >= Duration::from_secs(2), "{answer}");
        hub.post(format!("{:1$}", status("ada", "idle").to_string(), 16 << 10)).await;
        held.pop();
        hub.post(format!("{:1$}", status("ada", "idle").to_string(), 48 << 10)).await;
    })
    .await;
}

#[tokio::test]
async fn pages_searches_acknowledgements_and_silences_are_bounded() {
    under_a_cap(async |hub| {
        for (query, status) in [("limit=10000", 200), ("limit=10001", 400)] {
            assert_eq!(hub.try_get(&format!("/v1/agents?{query}")).await.0, status);
        }
        for (past, status) in AT_AND_PAST {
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
