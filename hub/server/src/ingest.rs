//! Putting events that came over HTTP into the log. Small requests that arrive together share a message.

use std::{sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tenko_schemas::{Event, Invalid, api, limits, packed, push_on_one_line, split_events, subjects};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use crate::{Hub, backlog::Backlog, log::Log};

/// A request of this size is worth a message of its own.
const SHARED_BYTES: usize = 32 * 1024;
/// Small requests share one lane of the backlog. No source has this name.
const SMALL_LANE: &str = "";
const WAITING_REQUESTS: usize = 1024;
/// Messages of one request that await their acknowledgement.
const IN_FLIGHT: usize = 8;
/// Longer than the 3 s after which a blind spell begins, so that every refusal makes one.
const NO_TICKS_FOR: Duration = Duration::from_millis(3500);

/// The hub cannot do it now; the same request may succeed later.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

impl Unavailable {
    pub(crate) fn of_overload() -> Self {
        Self("the hub is taking in all that it can; send it again".into())
    }

    pub(crate) fn of_log(cause: anyhow::Error) -> Self {
        Self(format!("the log did not take it ({cause:#}); send it again"))
    }
}

/// Valid events, as JSON Lines.
#[derive(Default)]
pub struct Batch {
    lines: Vec<u8>,
    events: u64,
    /// That of its first event.
    source: String,
}

impl Batch {
    /// Takes an object, an array or JSON Lines. The error names the line and the field of the first bad event.
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        let mut batch = Self { lines: Vec::with_capacity(body.len() + 1), ..Self::default() };
        for piece in split_events(body) {
            let mut event = Event::default();
            event.read(piece.json).map_err(|invalid| format!("line {}: {invalid}", piece.line))?;
            batch.add(&event.source, piece.json);
        }
        Ok(batch)
    }

    /// Adds an event that the hub has made, such as from OTLP.
    pub fn push(&mut self, event: &Event) -> Result<(), Invalid> {
        event.validate()?;
        let json = serde_json::to_vec(event).expect("an event is JSON");
        if json.len() > limits::EVENT_BYTES {
            return Err(Invalid {
                field: None,
                problem: format!("over an event's limit of {} bytes", limits::EVENT_BYTES),
            });
        }
        self.add(&event.source, &json);
        Ok(())
    }

    fn add(&mut self, source: &str, json: &[u8]) {
        if self.events == 0 {
            source.clone_into(&mut self.source);
        }
        push_on_one_line(&mut self.lines, json);
        self.lines.push(b'\n');
        self.events += 1;
    }
}

type Waiting = (Vec<u8>, oneshot::Sender<Result<u64, Unavailable>>);

pub struct Intake {
    log: Log,
    small: mpsc::Sender<Waiting>,
    pub backlog: Arc<Backlog>,
    turned_away: Mutex<Option<Instant>>,
}

impl Intake {
    pub fn new(log: Log) -> Self {
        let (small, waiting) = mpsc::channel(WAITING_REQUESTS);
        let backlog = Arc::<Backlog>::default();
        tokio::spawn(share_messages(log.clone(), backlog.clone(), waiting));
        Self { log, small, backlog, turned_away: Mutex::new(None) }
    }

    /// Notes that a sender was refused through no fault of its own.
    pub fn turn_away(&self) {
        *self.turned_away.lock() = Some(Instant::now());
    }

    pub fn is_turning_away(&self) -> bool {
        self.turned_away.lock().is_some_and(|at| at.elapsed() < NO_TICKS_FOR)
    }

    async fn append(&self, source: &str, lines: Vec<u8>) -> Result<u64, Unavailable> {
        if lines.len() >= SHARED_BYTES {
            return write(&self.log, &self.backlog, source, lines).await;
        }
        let (reply, written) = oneshot::channel();
        let _ = self.small.send((lines, reply)).await;
        written.await.unwrap_or_else(|_| Err(Unavailable("the hub is stopping".into())))
    }
}

/// While one message waits for its acknowledgement, the next one fills.
async fn share_messages(log: Log, backlog: Arc<Backlog>, mut waiting: mpsc::Receiver<Waiting>) {
    let mut requests = Vec::new();
    while waiting.recv_many(&mut requests, WAITING_REQUESTS).await > 0 {
        let lines: Vec<&[u8]> = requests.iter().map(|(lines, _)| &lines[..]).collect();
        let written = write(&log, &backlog, SMALL_LANE, lines.concat()).await;
        for (_, reply) in requests.drain(..) {
            let _ = reply.send(written.clone());
        }
    }
}

/// Writes whole lines in as few messages as fit, and returns the last one's `seq`.
async fn write(log: &Log, backlog: &Backlog, lane: &str, lines: Vec<u8>) -> Result<u64, Unavailable> {
    let share = backlog.make_room(lane, lines.len()).await.ok_or_else(Unavailable::of_overload)?;
    let (mut rest, most, mut seq) = (bytes::Bytes::from(lines), log.message_bytes(), 0);
    while !rest.is_empty() {
        let mut acks = Vec::new();
        while !rest.is_empty() && acks.len() < IN_FLIGHT {
            let end = rest[..most.min(rest.len())].iter().rposition(|byte| *byte == b'\n');
            let message = rest.split_to(end.map_or(rest.len(), |end| end + 1));
            let message = packed::pack(&message).map_or(message, Into::into);
            acks.push(log.send(subjects::POSTED, message).await.map_err(Unavailable::of_log)?);
        }
        seq = try_join_all(acks).await.map_err(Unavailable::of_log)?.into_iter().fold(seq, u64::max);
    }
    backlog.keep_until(seq, share);
    Ok(seq)
}

impl Hub {
    /// Returns once JetStream has every event.
    pub async fn ingest(&self, Batch { lines, events, source }: Batch) -> Result<api::Accepted, Unavailable> {
        let seq = match events {
            0 => self.progress.borrow().seq,
            _ => self.intake.append(&source, lines).await.inspect_err(|_| self.intake.turn_away())?,
        };
        Ok(api::Accepted { accepted: events, seq })
    }
}
