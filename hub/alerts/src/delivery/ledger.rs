//! A receiver's state in NATS.
//!
//! The state may be larger than a message, so it is written in parts, and takes effect when a small head that lists
//! them is written. A head is written only on top of the one that was read, so of two hubs only one goes on.

use anyhow::{Context, ensure};
use async_nats::{
    HeaderMap,
    header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE,
    jetstream::{
        self,
        stream::{self, LastRawMessageErrorKind, RawMessageErrorKind, Stream},
    },
};
use serde::{Deserialize, Serialize};
use tenko_schemas::{ChangeId, api, subjects};

use crate::{Hub, notification::Notification, tracker::Memory};

const FORMAT: u32 = 1;
const PART_BYTES: usize = 512 * 1024;

#[derive(Serialize, Deserialize)]
pub struct State {
    /// The last change that `memory` has heard.
    pub place: Option<Place>,
    pub memory: Memory,
    /// Recorded before it is sent. The head says whether it has been.
    pub outbox: Option<Notification>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub sequence: u64,
    pub change: ChangeId,
}

#[derive(Serialize, Deserialize)]
struct Head {
    format: u32,
    parts: Vec<u64>,
    status: api::Receiver,
}

pub struct Ledger {
    jetstream: jetstream::Context,
    stream: Stream,
    prefix: String,
    /// The sequence of the head, or 0 with none.
    pub revision: u64,
    parts: Vec<u64>,
}

impl Ledger {
    /// Also gives the status that was recorded last.
    pub async fn open(hub: &Hub, receiver: &str) -> anyhow::Result<(Self, Option<api::Receiver>)> {
        let config = stream::Config {
            name: subjects::ALERTS_STREAM.into(),
            subjects: vec![format!("{}>", subjects::ALERTS_PREFIX)],
            num_replicas: hub.replicas,
            // This clears away old heads. A purge would not do: before 2.9.18, a cluster may replay it as one of all.
            max_messages_per_subject: 1,
            ..Default::default()
        };
        let stream = hub.jetstream.get_or_create_stream(config).await?;
        let prefix = format!("{}{receiver}", subjects::ALERTS_PREFIX);
        let mut ledger = Self { jetstream: hub.jetstream.clone(), stream, prefix, revision: 0, parts: Vec::new() };
        let message = match ledger.stream.get_last_raw_message_by_subject(&ledger.subject("head")).await {
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => return Ok((ledger, None)),
            message => message?,
        };
        let head: Head = serde_json::from_slice(&message.payload).with_context(|| ledger.unreadable())?;
        ensure!(head.format == FORMAT, "its state in NATS has format {}, from another version of Tenko", head.format);
        (ledger.revision, ledger.parts) = (message.sequence, head.parts);
        Ok((ledger, Some(head.status)))
    }

    pub async fn load(&self) -> anyhow::Result<Option<State>> {
        if self.parts.is_empty() {
            return Ok(None);
        }
        let mut packed = Vec::new();
        for sequence in &self.parts {
            match self.stream.get_raw_message(*sequence).await {
                // To repeat a notification is better than to send none ever again.
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => {
                    tracing::warn!("NATS has lost part of {}; open incidents may be notified again", self.prefix);
                    return Ok(None);
                }
                part => packed.extend_from_slice(&part?.payload),
            }
        }
        let unpack = move || anyhow::Ok(serde_json::from_slice(&lz4_flex::block::decompress_size_prepended(&packed)?)?);
        tokio::task::spawn_blocking(unpack).await?.with_context(|| self.unreadable())
    }

    pub async fn save(&mut self, state: State, status: api::Receiver) -> anyhow::Result<()> {
        let pack = move || serde_json::to_vec(&state).map(|json| lz4_flex::block::compress_prepend_size(&json));
        let packed = tokio::task::spawn_blocking(pack).await??;
        let replaced = std::mem::take(&mut self.parts);
        for part in packed.chunks(PART_BYTES) {
            let subject = self.subject(&format!("part-{:016x}", fastrand::u64(..)));
            self.parts.push(self.jetstream.publish(subject, part.to_vec().into()).await?.await?.sequence);
        }
        self.save_status(status).await?;
        for sequence in replaced {
            // One that stays costs only its room.
            let _ = self.stream.delete_message(sequence).await;
        }
        Ok(())
    }

    /// Fails if another hub has written since this one did.
    pub async fn save_status(&mut self, status: api::Receiver) -> anyhow::Result<()> {
        let head = serde_json::to_vec(&Head { format: FORMAT, parts: self.parts.clone(), status })?;
        let mut headers = HeaderMap::new();
        headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, self.revision.to_string());
        let sent = self.jetstream.publish_with_headers(self.subject("head"), headers, head.into()).await?;
        self.revision = sent.await?.sequence;
        Ok(())
    }

    fn subject(&self, last_token: &str) -> String {
        format!("{}.{last_token}", self.prefix)
    }

    fn unreadable(&self) -> String {
        format!("its state cannot be read; rename the receiver, or purge {} to start afresh", self.subject("*"))
    }
}
