//! Many agents hang at once: how soon a NATS subscriber and a receiver know.

use std::time::{Duration, Instant};

use axum::Router;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tenko_harness::{Hub, PATIENCE};
use tenko_schemas::{Change, Time};
use tokio::{net::TcpListener, sync::mpsc, time::timeout};

use crate::measure::{figure, print_time};

pub async fn run() {
    for agents in [10_000, 100_000] {
        hang_at_once(agents).await;
    }
}

async fn hang_at_once(agents: usize) {
    let (sender, mut messages) = mpsc::unbounded_channel();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = format!("[[notify]]\ntype = 'webhook'\nurl = 'http://{}'", listener.local_addr().unwrap());
    let take = async move |body: String| sender.send(body).unwrap();
    let receiver = tokio::spawn(async { axum::serve(listener, Router::new().fallback(take)).await });
    let hub = Hub::builder().config(config).start().await;
    let mut hangs = hub.subscribe("tenko.changes.hung.>").await.0;

    // They promise to report within the same instant, and never do.
    let deadline = Instant::now() + Duration::from_secs(6);
    for first in (0..agents).step_by(2000) {
        let seconds = (deadline - Instant::now()).as_secs_f64();
        let event = |number| {
            json!({
                "source": "fleet", "agent": format!("agent-{number}"), "state": "working", "task": "review the parser",
                "every": seconds / 3.0, "silent_after": seconds,
            })
        };
        hub.post((first..first + 2000).map(event).collect::<Value>()).await;
    }

    let mut heard = Vec::with_capacity(agents);
    while heard.len() < agents {
        heard.push(timeout(PATIENCE, hangs.next()).await.unwrap().unwrap().payload);
    }
    let all_heard = Time::now();
    let message = timeout(PATIENCE, messages.recv()).await.unwrap().unwrap();
    let told = Time::now();
    let first_deadline = heard.iter().map(|body| serde_json::from_slice::<Change>(body).unwrap().since).min().unwrap();
    let since_deadline = |time: Time| Duration::from_millis((time.0 - first_deadline.0).unsigned_abs());
    assert_eq!(serde_json::from_str::<Value>(&message).unwrap()["data"]["total"], agents, "not all in one message");

    print_time(&format!("{agents} hangs, first deadline to a subscriber's last"), since_deadline(all_heard));
    print_time(&format!("{agents} hangs, to one webhook message (group_wait 5 s)"), since_deadline(told));
    figure(&format!("{agents} hangs, size of that message"), message.len() as f64 / 1024.0, "KiB");
    receiver.abort();
}
