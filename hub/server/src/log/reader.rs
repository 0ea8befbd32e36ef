//! Reading the log in order, with no gap.

use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use async_nats::jetstream::{
    consumer::{AckPolicy, DeliverPolicy, pull},
    stream::Stream,
};
use futures_util::{FutureExt, StreamExt};
use tenko_store::{Position, Record};

use super::Log;

/// Bounded by bytes too: the server drops a connection that is 64 MB behind.
const PULL_MESSAGES: usize = 4096;
const PULL_BYTES: usize = 2 << 20;
/// The subjects of a message count towards a pull.
const ENVELOPE_BYTES: usize = 64 * 1024;
/// Ticks come every second, so a longer silence means that the server has lost this reader.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Delivered {
    pub position: Position,
    /// How many records the log had after this one.
    pub behind: u64,
    message: async_nats::Message,
}

impl Delivered {
    pub fn record(&self) -> Record<'_> {
        Record { position: self.position, subject: &self.message.subject, payload: &self.message.payload }
    }
}

/// After any error, open a new one.
pub struct Reader {
    messages: pull::Stream,
    delivered: u64,
}

impl Log {
    /// Reads `stream` from the record `first`.
    pub async fn reader(&self, stream: &Stream, first: u64) -> anyhow::Result<Reader> {
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: first },
            ack_policy: AckPolicy::None,
            inactive_threshold: Duration::from_secs(30),
            memory_storage: true,
            num_replicas: 1,
            ..pull::Config::default()
        };
        let consumer = stream.create_consumer(config).await?;
        // A message that is larger than a pull would never be delivered.
        let bytes = PULL_BYTES.max(self.client.max_payload() + ENVELOPE_BYTES);
        let messages =
            consumer.stream().max_messages_per_batch(PULL_MESSAGES).max_bytes_per_batch(bytes).messages().await?;
        Ok(Reader { messages, delivered: 0 })
    }
}

impl Reader {
    pub async fn next(&mut self) -> anyhow::Result<Delivered> {
        if let Some(ready) = self.next_if_ready() {
            return ready;
        }
        let next = tokio::time::timeout(PATIENCE, self.messages.next()).await.context("the log has gone quiet")?;
        self.check(next)
    }

    pub fn next_if_ready(&mut self) -> Option<anyhow::Result<Delivered>> {
        self.messages.next().now_or_never().map(|next| self.check(next))
    }

    fn check(&mut self, next: Option<<pull::Stream as futures_util::Stream>::Item>) -> anyhow::Result<Delivered> {
        let message = next.context("the log's reader was closed")??;
        let info = message.info().map_err(|cause| anyhow!(cause))?;
        self.delivered += 1;
        ensure!(info.consumer_sequence == self.delivered, "a record of the log was lost on its way");
        let position = Position { seq: info.stream_sequence, nanos: info.published.unix_timestamp_nanos() as i64 };
        Ok(Delivered { position, behind: info.pending, message: message.message })
    }
}
