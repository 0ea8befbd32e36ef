//! Reads the changes stream from a receiver's place in it.

use std::time::Duration;

use anyhow::{Context, ensure};
use async_nats::jetstream::{
    self,
    consumer::{AckPolicy, DeliverPolicy, pull},
};
use futures_util::StreamExt;
use tenko_schemas::{Change, Time, subjects};

use super::ledger::Place;

const PULL_BYTES: usize = 8 * 1024 * 1024;

pub struct Feed {
    messages: pull::Stream,
    delivered: u64,
    /// How many messages were waiting at the start.
    backlog: u64,
    /// What is older has been heard already.
    skip_before: Time,
    pub place: Option<Place>,
}

impl Feed {
    pub async fn open(jetstream: &jetstream::Context, place: Option<Place>) -> anyhow::Result<Self> {
        let stream = jetstream.get_stream(subjects::CHANGES_STREAM).await?;
        let (mut deliver_policy, mut skip_before) = (DeliverPolicy::All, Time(i64::MIN));
        if let Some(Place { sequence, change }) = place {
            let found = stream.get_raw_message(sequence).await.ok();
            let found = found.and_then(|message| serde_json::from_slice::<Change>(&message.payload).ok());
            // A stream that lost its tail, or was made anew, gives the same numbers to other changes.
            if found.is_some_and(|found| found.id == change) {
                deliver_policy = DeliverPolicy::ByStartSequence { start_sequence: sequence + 1 };
            } else {
                skip_before = change.time;
            }
        }
        let config = pull::Config {
            deliver_policy,
            ack_policy: AckPolicy::None,
            memory_storage: true,
            num_replicas: 1,
            inactive_threshold: Duration::from_secs(60),
            ..Default::default()
        };
        let consumer = stream.create_consumer(config).await?;
        let pulls = consumer.stream().max_messages_per_batch(2000).max_bytes_per_batch(PULL_BYTES);
        let messages = pulls.heartbeat(Duration::from_secs(5)).messages().await?;
        Ok(Self { messages, delivered: 0, backlog: consumer.cached_info().num_pending, skip_before, place })
    }

    pub fn has_caught_up(&self) -> bool {
        self.delivered >= self.backlog
    }

    /// The next change and when it came about, or `None` for a message to pass over. Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Option<(Change, Time)>> {
        let message = self.messages.next().await.context("the changes stream has closed")??;
        let info = message.info().map_err(anyhow::Error::from_boxed)?;
        let is_live = self.has_caught_up();
        self.delivered += 1;
        ensure!(info.consumer_sequence == self.delivered, "a change went missing on the way from NATS");
        if info.pending == 0 {
            self.backlog = 0;
        }
        let change: Change = match serde_json::from_slice(&message.payload) {
            Ok(change) => change,
            Err(error) => {
                tracing::warn!("message {} of the changes stream is no change: {error}", info.stream_sequence);
                return Ok(None);
            }
        };
        self.place = Some(Place { sequence: info.stream_sequence, change: change.id });
        // Waits run on this machine's clock, which may differ from that of NATS.
        let at = if is_live { Time::now() } else { change.time.min(Time::now()) };
        Ok((is_live || change.time >= self.skip_before).then_some((change, at)))
    }
}
