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
/// A burst from a million agents fits, and takes a few seconds to fold.
const LARGE_BACKLOG: usize = 256 << 20;
/// Small requests have their own, so that imports cannot hold up beats.
const SMALL_BACKLOG: usize = 64 << 20;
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
}

impl Batch {
    /// Takes an object, an array or JSON Lines. The error names the line and the field of the first bad event.
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        let mut batch = Self { lines: Vec::with_capacity(body.len() + 1), events: 0 };
        for piece in split_events(body) {
            if let Err(invalid) = Event::default().read(piece.json) {
                return Err(format!("line {}: {invalid}", piece.line));
            }
            push_on_one_line(&mut batch.lines, piece.json);
            batch.end_line();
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
        push_on_one_line(&mut self.lines, &json);
        self.end_line();
        Ok(())
    }

    fn end_line(&mut self) {
        self.lines.push(b'\n');
        self.events += 1;
    }
}

type Waiting = (Vec<u8>, oneshot::Sender<Result<u64, Unavailable>>);

pub struct Intake {
    log: Log,
    small: mpsc::Sender<Waiting>,
    small_backlog: Arc<Backlog>,
    large_backlog: Backlog,
    turned_away: Mutex<Option<Instant>>,
}

impl Intake {
    pub fn new(log: Log) -> Self {
        let (small, waiting) = mpsc::channel(WAITING_REQUESTS);
        let (small_backlog, large_backlog) = (Arc::new(Backlog::new(SMALL_BACKLOG)), Backlog::new(LARGE_BACKLOG));
        tokio::spawn(share_messages(log.clone(), small_backlog.clone(), waiting));
        Self { log, small, small_backlog, large_backlog, turned_away: Mutex::new(None) }
    }

    /// Makes room for more, now that the fold has come to `seq`.
    pub fn folded(&self, seq: u64) {
        self.small_backlog.free_up_to(seq);
        self.large_backlog.free_up_to(seq);
    }

    /// Notes that a sender was refused through no fault of its own.
    pub fn turn_away(&self) {
        *self.turned_away.lock() = Some(Instant::now());
    }

    pub fn is_turning_away(&self) -> bool {
        if self.small_backlog.is_slowing_senders() || self.large_backlog.is_slowing_senders() {
            self.turn_away();
        }
        self.turned_away.lock().is_some_and(|at| at.elapsed() < NO_TICKS_FOR)
    }

    async fn append(&self, lines: Vec<u8>) -> Result<u64, Unavailable> {
        if lines.len() >= SHARED_BYTES {
            return write(&self.log, &self.large_backlog, lines).await;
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
        let written = write(&log, &backlog, lines.concat()).await;
        for (_, reply) in requests.drain(..) {
            let _ = reply.send(written.clone());
        }
    }
}

/// Writes whole lines in as few messages as fit, and returns the last one's `seq`.
async fn write(log: &Log, backlog: &Backlog, lines: Vec<u8>) -> Result<u64, Unavailable> {
    let share = backlog.make_room(lines.len()).await.ok_or_else(Unavailable::of_overload)?;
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
    pub async fn ingest(&self, Batch { lines, events }: Batch) -> Result<api::Accepted, Unavailable> {
        let seq = match events {
            0 => self.progress.borrow().seq,
            _ => self.intake.append(lines).await.inspect_err(|_| self.intake.turn_away())?,
        };
        Ok(api::Accepted { accepted: events, seq })
    }
}
