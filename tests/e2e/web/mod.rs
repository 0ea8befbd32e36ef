//! The web page, in real Chromium.

mod access;
mod fleet;
mod history;
mod live;
mod runs;

use serde_json::{Value, json};
use tenko_harness::{Browser, Hub};

/// The names in the table of agents, in order.
const NAMES: &str = "$$('#agents tbody .name').map(it => it.textContent).join(' ')";

fn status(agent: &str, state: &str) -> Value {
    json!({"source": "mesh", "agent": agent, "state": state, "every": 600})
}

fn with(mut event: Value, more: Value) -> Value {
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

/// Silent for longer than it promised.
fn hung(agent: &str) -> Value {
    with(status(agent, "working"), json!({"age": 2000}))
}

async fn open(hub: &Hub, path: &str) -> Browser {
    let browser = Browser::open(&(hub.url() + path)).await;
    // Its first update is the one that brings the browser's zone.
    browser.sees("#page > footer", "Asia/Tokyo").await;
    browser
}

async fn assert_no_errors(browser: &Browser) {
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}
