//! Reading the log in order, with no gap.

use std::time::Duration;

use anyhow::{Context as _, anyhow, bail, ensure};
use async_nats::jetstream::{
    consumer::{AckPolicy, DeliverPolicy, pull},
    stream::{RawMessageErrorKind, Stream},
};
use futures_util::{FutureExt, StreamExt};
use tenko_store::{Position, Record};

/// Bounded by bytes too: the server drops a connection that is 64 MB behind.
const PULL_MESSAGES: usize = 4096;
const PULL_BYTES: usize = 4 << 20;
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

impl Reader {
    pub async fn open(log: &Stream, first: u64) -> anyhow::Result<Self> {
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: first },
            ack_policy: AckPolicy::None,
            inactive_threshold: Duration::from_secs(30),
            memory_storage: true,
            num_replicas: 1,
            ..pull::Config::default()
        };
        let consumer = log.create_consumer(config).await?;
        let bytes = PULL_BYTES.max(2 * log.cached_info().config.max_message_size.max(0) as usize);
        let messages =
            consumer.stream().max_messages_per_batch(PULL_MESSAGES).max_bytes_per_batch(bytes).messages().await?;
        Ok(Self { messages, delivered: 0 })
    }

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

    /// The first record that a projection at `position` has not folded. The log may have lost its tail or been made
    /// anew, and given the same numbers to other records; then that is the first record with a later timestamp.
    pub async fn place_after(log: &Stream, position: Position) -> anyhow::Result<u64> {
        let state = &log.cached_info().state;
        let (mut low, mut high) = (state.first_sequence.max(1), state.last_sequence + 1);
        if position.seq + 1 == low || (position.seq < high && stamp(log, position.seq).await? == Some(position.nanos)) {
            return Ok(position.seq + 1);
        }
        while low < high {
            let middle = low.midpoint(high);
            if stamp(log, middle).await?.is_none_or(|nanos| nanos <= position.nanos) {
                low = middle + 1
            } else {
                high = middle
            }
        }
        tracing::warn!(
            "the log does not hold record {} as the hub folded it; going on from record {low}",
            position.seq
        );
        Ok(low)
    }
}

async fn stamp(log: &Stream, seq: u64) -> anyhow::Result<Option<i64>> {
    if seq < log.cached_info().state.first_sequence {
        return Ok(None);
    }
    match log.get_raw_message(seq).await {
        Ok(message) => Ok(Some(message.time.unix_timestamp_nanos() as i64)),
        Err(cause) if cause.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
        Err(cause) => bail!("cannot read record {seq} of the log: {cause}"),
    }
}
