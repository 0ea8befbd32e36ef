//! Notifications, what an operator does about them, and the examples for NATS subscribers.

mod alertmanager;
mod delivery;
mod formats;
mod operator;
mod setup;
mod stand_in;
mod subscribers;
mod watchfulness;

use serde_json::{Value, json};
use tenko_harness::Hub;

pub use self::stand_in::StandIn;

/// A `[[notify]]` that hardly waits. `more` may go on with other tables.
pub fn notify(kind: &str, url: &str, more: &str) -> String {
    format!("[[notify]]\ntype = '{kind}'\nurl = '{url}'\ngroup_wait = 0.1\n{more}\n")
}

async fn hub_with_webhook(more: &str) -> (Hub, StandIn) {
    let hook = StandIn::start().await;
    (Hub::builder().config(notify("webhook", &hook.url, more)).start().await, hook)
}

fn status(agent: &str, state: &str) -> Value {
    json!({ "source": "mesh", "agent": agent, "state": state, "every": 3600 })
}

/// A status after which the agent is hung almost at once.
fn hang(agent: &str) -> Value {
    json!({ "source": "mesh", "agent": agent, "state": "working", "every": 0.02 })
}

impl StandIn {
    /// The titles of a webhook's messages, once there are `count`.
    async fn titles(&self, count: usize) -> Vec<String> {
        self.taken(count).await.iter().map(|request| request.body["data"]["title"].as_str().unwrap().into()).collect()
    }

    /// The titles of all that a webhook is told ahead of a failure that happens now. Messages keep their order, so
    /// this shows that something was not sent without waiting for it.
    async fn titles_so_far(&self, hub: &Hub) -> Vec<String> {
        let marker = format!("marker-{}", fastrand::u64(..));
        hub.post(status(&marker, "failed")).await;
        let mut count = 1;
        while !self.taken(count).await[count - 1].text.contains(&marker) {
            count += 1;
        }
        let mut titles = self.titles(count).await;
        titles.retain(|title| !title.contains("marker-"));
        titles
    }
}
