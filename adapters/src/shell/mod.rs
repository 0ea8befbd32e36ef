//! What every adapter shares: batching, the spool, checkpoints, vouching and back-off.
//!
//! A system that is asked now and then implements [`Polled`] and calls [`Shell::poll`]. One that streams calls
//! [`Shell::send`], [`Shell::flush`], [`Shell::vouch`] and [`Shell::down`] from a loop of its own.

mod collect;
mod delivery;
mod folder;
mod message;
mod polling;
mod spool;

use std::{collections::VecDeque, path::Path, time::Duration};

use anyhow::ensure;
use serde::{Serialize, de::DeserializeOwned};
use tenko_schemas::{Event, Invalid, Kind, Seconds, Text, check_source_name, clip, limits, printable};
use tokio::time::Instant;

pub use self::{
    collect::Collected,
    polling::{Backoff, Polled, RetryAfter},
};
use self::{
    delivery::Delivery,
    folder::{Folder, decode_checkpoint, encode_checkpoint},
    message::{Batch, Message},
};

/// A vouch that had to wait longer than this for earlier events no longer speaks of the present.
const VOUCH_DELAY: Duration = Duration::from_secs(2);
const ERROR_BYTES: usize = 1000;

/// One source's way into the log. Any of its futures may be dropped with no loss; end with [`Shell::close`].
pub struct Shell {
    source: String,
    via: String,
    every: Seconds,
    /// Tells this run's messages and positions from those of any other.
    run: String,
    position: u64,
    batch: Batch,
    /// Neither acknowledged nor spooled yet.
    sealed: VecDeque<Message>,
    outlet: Outlet,
    phase: Phase,
    note: Option<String>,
    checkpoint: Option<Vec<u8>>,
    refused: u64,
}

enum Outlet {
    Nats(Box<Delivery>, Folder),
    Collector(Collected),
}

#[derive(PartialEq)]
enum Phase {
    Starting { said: Option<Instant> },
    Up,
    Down(String),
}

impl Shell {
    /// Takes `data/sources/<source>` for itself. `every` is how often the adapter will vouch.
    /// The first flush tells the hub that the source is starting.
    pub async fn open(client: async_nats::Client, source: &str, data: &Path, every: Seconds) -> anyhow::Result<Self> {
        check_source_name(source)?;
        check_poll(every)?;
        let folder = Folder::lock(&data.join("sources").join(source))?;
        let checkpoint = folder.read_checkpoint()?;
        let delivery = Delivery::new(client, source, spool::Spool::open(folder.spool(), spool::BYTES)?);
        Ok(Self { checkpoint, ..Self::new(source, every, Outlet::Nats(delivery.into(), folder)) })
    }

    /// A shell that needs neither NATS nor a disk, and hands its events to the caller.
    pub fn collecting(source: &str, every: Seconds) -> (Self, Collected) {
        let collected = Collected::default();
        (Self::new(source, every, Outlet::Collector(collected.clone())), collected)
    }

    fn new(source: &str, every: Seconds, outlet: Outlet) -> Self {
        let run = format!("{:032x}", fastrand::u128(..));
        Self {
            source: source.to_owned(),
            via: clip(&crate::machine::host_name(), limits::NAME_BYTES).to_owned(),
            every,
            position: 0,
            batch: Batch::new(&run),
            run,
            sealed: VecDeque::new(),
            outlet,
            phase: Phase::Starting { said: None },
            note: None,
            checkpoint: None,
            refused: 0,
        }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// This machine's name.
    pub fn host(&self) -> &str {
        &self.via
    }

    /// How often the adapter has promised to vouch.
    pub fn every(&self) -> Duration {
        self.every.duration()
    }

    /// How many events failed validation.
    pub fn refused(&self) -> u64 {
        self.refused
    }

    /// Words that go with every vouch, such as what the adapter cannot see.
    pub fn set_note(&mut self, note: Option<String>) {
        self.note = note;
    }

    /// Fills in `source` and `via`, and keeps the event in memory until the next flush.
    /// An invalid one is logged and counted.
    pub fn push(&mut self, event: Event<'_>) {
        let mut event = Event { source: (*self.source).into(), via: Some((*self.via).into()), ..event };
        // JetStream forgets a message's id sooner than an outage may end, and these would then count twice.
        if matches!(event.kind(), Kind::Usage | Kind::Activity) && event.id.is_none() && event.cursor.is_none() {
            self.position += 1;
            (event.cursor, event.position) = (Some((*self.run).into()), Some(self.position));
        }
        match event.validate().and_then(|()| self.batch.add(&mut event)) {
            Ok(full) => self.sealed.extend(full),
            Err(invalid) => {
                self.refused += 1;
                log_refusal(&event, &invalid, self.refused);
            }
        }
    }

    /// As `push`, but hands on each message as it fills, so that memory stays bounded.
    pub async fn send(&mut self, event: Event<'_>) {
        self.push(event);
        if !self.sealed.is_empty() {
            self.hand_on().await;
        }
    }

    pub async fn send_all<'a>(&mut self, events: impl IntoIterator<Item = Event<'a>>) {
        for event in events {
            self.send(event).await;
        }
    }

    /// Returns once every event is acknowledged or safe in the spool. While the spool is full, it waits.
    pub async fn flush(&mut self) {
        self.sealed.extend(self.batch.seal());
        self.hand_on().await;
    }

    async fn hand_on(&mut self) {
        self.say_starting().await;
        match &mut self.outlet {
            Outlet::Nats(delivery, _) => delivery.hand_on(&mut self.sealed).await,
            Outlet::Collector(collected) => collected.receive(&mut self.sealed).await,
        }
    }

    /// Flushes, then tells the hub that all that the adapter knows is in the log. Call it right after a good look
    /// at the system. False if that could not be said now; it is never said later.
    pub async fn vouch(&mut self) -> bool {
        let known = Instant::now();
        self.flush().await;
        let is_behind = matches!(&self.outlet, Outlet::Nats(delivery, _) if delivery.is_behind());
        if is_behind || known.elapsed() > VOUCH_DELAY {
            return false;
        }
        let error = self.note.as_deref().map(|note| Text::clipped(note, ERROR_BYTES));
        let said = self.say(Event { up: Some(true), error, ..Event::new(Kind::Source) }).await;
        if said && self.phase != Phase::Up {
            tracing::info!("source {} is up", self.source);
            self.phase = Phase::Up;
        }
        said
    }

    /// Flushes, then tells the hub why the system cannot be seen.
    pub async fn down(&mut self, error: &anyhow::Error) {
        let reason = clip(&format!("{error:#}"), ERROR_BYTES).to_owned();
        if !matches!(&self.phase, Phase::Down(known) if *known == reason) {
            tracing::warn!("source {} is down: {}", self.source, printable(&reason));
            self.phase = Phase::Down(reason.clone());
        }
        self.flush().await;
        self.say(Event { up: Some(false), error: Some(reason.into()), ..Event::new(Kind::Source) }).await;
    }

    /// Repeated through a long first reading, so that the hub does not take it for a fault.
    async fn say_starting(&mut self) {
        if matches!(self.phase, Phase::Starting { said } if said.is_none_or(|said| said.elapsed() >= self.every()))
            && self.say(Event { up: Some(false), starting: Some(true), ..Event::new(Kind::Source) }).await
        {
            self.phase = Phase::Starting { said: Some(Instant::now()) };
        }
    }

    /// Sends a word about the source itself, now or never.
    async fn say(&mut self, word: Event<'_>) -> bool {
        let word =
            Event { source: (*self.source).into(), via: Some((*self.via).into()), every: Some(self.every), ..word };
        let json = serde_json::to_vec(&word).expect("an event is JSON");
        match &mut self.outlet {
            Outlet::Nats(delivery, _) => delivery.say(json).await,
            Outlet::Collector(collected) => {
                collected.add(&json);
                true
            }
        }
    }

    /// What `save_checkpoint` last kept. One of another `version` or shape is logged and counts as none.
    pub fn checkpoint<T: DeserializeOwned>(&self, version: u32) -> Option<T> {
        decode_checkpoint(self.checkpoint.as_ref()?, version)
            .inspect_err(|cause| tracing::warn!("source {} starts afresh: {cause:#}", self.source))
            .ok()
    }

    /// Flushes, then replaces the checkpoint atomically. One that has not changed costs no write.
    pub async fn save_checkpoint(&mut self, version: u32, state: &impl Serialize) -> anyhow::Result<()> {
        let encoded = encode_checkpoint(version, state)?;
        self.flush().await;
        if self.checkpoint.as_ref() != Some(&encoded) {
            if let Outlet::Nats(_, folder) = &self.outlet {
                folder.write_checkpoint(encoded.clone()).await?;
            }
            self.checkpoint = Some(encoded);
        }
        Ok(())
    }

    /// Delivers or spools what is left, without waiting for NATS to come back.
    pub async fn close(mut self) -> anyhow::Result<()> {
        self.sealed.extend(self.batch.seal());
        match &mut self.outlet {
            Outlet::Nats(delivery, _) => delivery.close(&mut self.sealed).await?,
            Outlet::Collector(collected) => collected.receive(&mut self.sealed).await,
        }
        if self.phase == Phase::Up {
            let error = Some("its adapter was stopped".into());
            self.say(Event { up: Some(false), error, ..Event::new(Kind::Source) }).await;
        }
        Ok(())
    }
}

pub(crate) fn check_poll(every: Seconds) -> anyhow::Result<()> {
    ensure!((0.01..=3600.0).contains(&every.0), "`poll` is {every}; give from 0.01 to 3600 seconds");
    Ok(())
}

/// A system that keeps producing bad events must not fill the disk with the log of them.
fn log_refusal(event: &Event, invalid: &Invalid, count: u64) {
    if count <= 10 || count.is_power_of_two() {
        let agent = clip(event.agent.as_deref().unwrap_or_default(), 80);
        tracing::warn!("source {} left out an event about {agent:?} ({count} so far): {invalid}", event.source);
    }
}
