//! `tenko serve`: its log, its NATS server, its HTTP API and what it refuses.

mod bad_events;
mod durability;
mod guards;
mod limits;
mod nats_logins;
mod operators_nats;
mod own_nats;
mod queries;
mod refusals;
mod stream;

use futures_util::StreamExt;
use serde_json::{Value, json};
use tenko_harness::{Hub, wait_for};
use tenko_schemas::subjects;

pub fn status(agent: &str, state: &str) -> Value {
    json!({"source": "mesh", "agent": agent, "state": state, "every": 600})
}

/// A working agent that says nothing more, and so hangs at once.
pub fn freezing(agent: &str) -> Value {
    json!({"source": "mesh", "agent": agent, "state": "working", "task": "review the parser", "every": 0.1})
}

/// The text of one field of each item.
pub fn each<'a>(items: impl IntoIterator<Item = &'a Value>, field: &str) -> Vec<&'a str> {
    items.into_iter().map(|item| item[field].as_str().unwrap_or_else(|| panic!("no {field} in {item}"))).collect()
}

/// All that the changes stream holds, once it has caught up with the hub.
pub async fn published(hub: &Hub) -> Vec<Value> {
    let expected = hub.changes().await.len() as u64;
    let stream = async_nats::jetstream::new(hub.nats().await).get_stream(subjects::CHANGES_STREAM).await.unwrap();
    let held = async || stream.get_info().await.unwrap().state.messages;
    wait_for("the changes to be published", async || held().await >= expected).await;
    let consumer = stream.create_consumer(async_nats::jetstream::consumer::pull::OrderedConfig::default()).await;
    let messages = consumer.unwrap().messages().await.unwrap().take(held().await as usize);
    messages.map(|message| serde_json::from_slice(&message.unwrap().payload).unwrap()).collect().await
}
