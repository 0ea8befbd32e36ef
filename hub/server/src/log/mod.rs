//! The JetStream streams.

mod distance;
mod fit;
mod reader;
mod shelf;
mod streams;
mod trim;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context as _, anyhow};
use async_nats::{
    connection::State,
    jetstream::{self, Context},
};
use bytes::Bytes;
pub(crate) use distance::Distance;
pub(crate) use fit::{Fit, first_record, fit, stamp};
pub use reader::{Delivered, Reader};
pub(crate) use shelf::{Kept, Shelf};
pub use streams::LEAST_LOG_BYTES;
pub(crate) use streams::identity;
use tenko_schemas::{HubEvent, limits, subjects};

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Log {
    pub client: async_nats::Client,
    pub jetstream: Context,
    pub replicas: usize,
    /// The cap that the hub was given, in bytes.
    pub size: Option<u64>,
    /// While it is set, the hub writes nothing to the log.
    pub(crate) disk_is_full: Arc<AtomicBool>,
}

impl Log {
    pub fn new(client: async_nats::Client, replicas: usize, size: Option<u64>) -> Self {
        let jetstream =
            jetstream::ContextBuilder::new().timeout(TIMEOUT).backpressure_on_inflight(true).build(client.clone());
        Self { client, jetstream, replicas, size, disk_is_full: Arc::default() }
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// The most that one message can hold.
    pub fn message_bytes(&self) -> usize {
        limits::MESSAGE_BYTES.min(self.client.max_payload())
    }

    /// Sends a message. The inner future gives its `seq` once JetStream has it.
    pub(crate) async fn send(
        &self,
        subject: &'static str,
        payload: Bytes,
    ) -> anyhow::Result<impl Future<Output = anyhow::Result<u64>> + use<>> {
        anyhow::ensure!(!self.disk_is_full.load(Ordering::Relaxed), "the disk of the hub's data folder is full");
        // The client would keep the message, and send it long after its sender was told that it failed.
        anyhow::ensure!(self.is_connected(), "NATS is away");
        let ack = self.jetstream.publish(async_nats::Subject::from_static(subject), payload).await?;
        Ok(async { Ok(ack.await.map_err(|cause| anyhow!("{cause}"))?.sequence) })
    }

    /// Logs one of the hub's own events, and returns its `seq`.
    pub async fn control(&self, event: &HubEvent) -> anyhow::Result<u64> {
        let json = serde_json::to_vec(event).context("cannot write a hub event")?;
        self.send(subjects::CONTROL, json.into()).await?.await
    }
}
