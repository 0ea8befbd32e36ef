//! The two JetStream streams.

mod reader;

use std::time::Duration;

use anyhow::{Context as _, anyhow};
use async_nats::{
    connection::State,
    jetstream::{
        self, Context, ErrorCode,
        context::CreateStreamErrorKind,
        stream::{Config, DiscardPolicy, Stream},
    },
};
use bytes::Bytes;
pub use reader::{Delivered, Reader};
use tenko_schemas::{HubEvent, limits, subjects};

const LOG_BYTES: i64 = 8 << 30;
const CHANGES_BYTES: i64 = 1 << 30;
const LEAST_BYTES: i64 = 8 << 20;
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Log {
    pub client: async_nats::Client,
    pub jetstream: Context,
    pub replicas: usize,
}

impl Log {
    pub fn new(client: async_nats::Client, replicas: usize) -> Self {
        let jetstream =
            jetstream::ContextBuilder::new().timeout(TIMEOUT).backpressure_on_inflight(true).build(client.clone());
        Self { client, jetstream, replicas }
    }

    /// The log's stream, made if it is missing. At its cap it refuses writes, and so never drops an unfolded event.
    pub async fn events(&self) -> anyhow::Result<Stream> {
        self.stream(subjects::LOG_STREAM, &subjects::LOG_SUBJECTS, LOG_BYTES, DiscardPolicy::New).await
    }

    /// The stream of changes, made if it is missing. It has no age limit, because its last message is a bookmark.
    pub async fn changes(&self) -> anyhow::Result<Stream> {
        self.stream(subjects::CHANGES_STREAM, &subjects::CHANGES_SUBJECTS, CHANGES_BYTES, DiscardPolicy::Old).await
    }

    async fn stream(
        &self,
        name: &str,
        subjects: &[&str],
        max_bytes: i64,
        discard: DiscardPolicy,
    ) -> anyhow::Result<Stream> {
        let subjects = subjects.iter().map(ToString::to_string).collect();
        let mut config = Config {
            name: name.into(),
            subjects,
            max_bytes,
            discard,
            num_replicas: self.replicas,
            ..Config::default()
        };
        loop {
            let cause = match self.jetstream.get_or_create_stream(config.clone()).await {
                Ok(stream) => return Ok(stream),
                Err(cause) => cause,
            };
            match cause.kind() {
                // A cap reserves its room, which a small disk or account may not have. Leave some for the other streams.
                CreateStreamErrorKind::JetStream(error)
                    if error.error_code() == ErrorCode::STORAGE_RESOURCES_EXCEEDED
                        && config.max_bytes > LEAST_BYTES =>
                {
                    config.max_bytes /= 4;
                }
                CreateStreamErrorKind::JetStreamUnavailable => {
                    return Err(anyhow!("JetStream does not answer on this NATS server; start it with --jetstream"));
                }
                _ => return Err(anyhow!("NATS will not open the stream {name}: {cause}")),
            }
        }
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
