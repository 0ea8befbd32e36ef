//! Getting messages into JetStream, in order, by way of the spool when it is away.

use std::{collections::VecDeque, time::Duration};

use anyhow::{anyhow, ensure};
use async_nats::{
    Client, Subject,
    connection::State,
    jetstream::{self, context::PublishErrorKind, message::PublishMessage},
};
use tenko_schemas::{Time, limits, printable, subjects};
use tokio::time::{Instant, sleep, timeout};

use super::{Backoff, message::Message, spool::Spool};

const ACK_TIMEOUT: Duration = Duration::from_secs(5);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const HEADER_BYTES: usize = 128;
/// A shorter wait, in milliseconds, is the ordinary cost of batching, and not worth an age on every line.
const NOTABLE_WAIT: i64 = 50;

pub(super) struct Delivery {
    client: Client,
    jetstream: jetstream::Context,
    source: String,
    subject: Subject,
    spool: Spool,
    backoff: Backoff,
    next_try: Instant,
    fault: Option<String>,
}

impl Delivery {
    pub fn new(client: Client, source: &str, spool: Spool) -> Self {
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(ACK_TIMEOUT);
        Self {
            client,
            jetstream,
            source: source.to_owned(),
            subject: subjects::events(source).into(),
            spool,
            backoff: Backoff::up_to(LONGEST_WAIT),
            next_try: Instant::now(),
            fault: None,
        }
    }

    pub fn is_behind(&self) -> bool {
        !self.spool.is_empty()
    }

    /// Empties `messages` into the log or the spool. Holding up the adapter loses less than dropping events would.
    pub async fn hand_on(&mut self, messages: &mut VecDeque<Message>) {
        let mut has_warned = false;
        loop {
            self.try_to_deliver(messages).await;
            let Err(cause) = self.spool_all(messages).await else { return };
            if !std::mem::replace(&mut has_warned, true) {
                tracing::error!("source {} stops reading until NATS takes its events: {cause:#}", self.source);
            }
            sleep(LONGEST_WAIT).await;
        }
    }

    pub async fn close(&mut self, messages: &mut VecDeque<Message>) -> anyhow::Result<()> {
        self.jetstream.set_timeout(CLOSE_TIMEOUT);
        // What a long spool leaves undelivered stays for the next start.
        let _ = timeout(2 * CLOSE_TIMEOUT, self.try_to_deliver(messages)).await;
        self.spool_all(messages).await
    }

    /// One try, and none while NATS is away: the client would keep the word, and send it when it is no longer true.
    pub async fn say(&mut self, json: Vec<u8>) -> bool {
        if Instant::now() < self.next_try {
            return false;
        }
        let outcome = self.publish(PublishMessage::build().payload(json.into())).await;
        self.record(outcome)
    }

    async fn try_to_deliver(&mut self, messages: &mut VecDeque<Message>) {
        if Instant::now() >= self.next_try && (self.is_behind() || !messages.is_empty()) {
            let outcome = self.deliver(messages).await;
            self.record(outcome);
        }
    }

    async fn deliver(&mut self, messages: &mut VecDeque<Message>) -> anyhow::Result<()> {
        while let Some(message) = self.spool.oldest().await? {
            self.publish_events(&message).await?;
            self.spool.remove_oldest()?;
        }
        while let Some(message) = messages.front() {
            self.publish_events(message).await?;
            messages.pop_front();
        }
        Ok(())
    }

    async fn spool_all(&mut self, messages: &mut VecDeque<Message>) -> anyhow::Result<()> {
        while let Some(message) = messages.front() {
            self.spool.add(message).await?;
            messages.pop_front();
        }
        Ok(())
    }

    async fn publish_events(&self, message: &Message) -> anyhow::Result<()> {
        let limit = limits::MESSAGE_BYTES.min(self.client.max_payload().saturating_sub(HEADER_BYTES));
        let waited = Some(Time::now().0 - message.made.0).filter(|waited| *waited >= NOTABLE_WAIT);
        for (index, part) in message.parts(waited.unwrap_or(0), limit).into_iter().enumerate() {
            if part.len() > limit {
                let (source, size) = (&self.source, part.len());
                tracing::error!(
                    "source {source} left out an event of {size} bytes; raise the NATS server's max_payload"
                );
                continue;
            }
            let id = format!("{}.{index}", message.id);
            let part = tenko_schemas::packed::pack(&part).map_or(part.into(), Into::into);
            self.publish(PublishMessage::build().payload(part).message_id(id)).await?;
        }
        Ok(())
    }

    async fn publish(&self, message: PublishMessage) -> anyhow::Result<()> {
        ensure!(self.client.connection_state() == State::Connected, "NATS is not connected");
        let acknowledged = async { self.jetstream.send_publish(self.subject.clone(), message).await?.await };
        acknowledged.await.map(drop).map_err(|cause| match cause.kind() {
            PublishErrorKind::StreamNotFound => anyhow!("NATS has no log yet; `tenko serve` makes it"),
            _ => anyhow!("NATS did not take a message: {cause}"),
        })
    }

    fn record(&mut self, outcome: anyhow::Result<()>) -> bool {
        let fault = outcome.err().map(|cause| format!("{cause:#}"));
        match &fault {
            _ if fault == self.fault => {}
            Some(fault) => tracing::warn!("source {} keeps its events on disk: {}", self.source, printable(fault)),
            None => tracing::info!("source {} reaches the log again", self.source),
        }
        match fault {
            Some(_) => self.next_try = Instant::now() + self.backoff.next_wait(),
            None => self.backoff.reset(),
        }
        self.fault = fault;
        self.fault.is_none()
    }
}
