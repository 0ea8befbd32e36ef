//! One spell of delivering for a receiver, from loading its state until another hub takes over or NATS fails it.
//!
//! A message is recorded, then sent until it is taken, then marked as sent. Only one is under way, which keeps them
//! in order; meanwhile the tracker goes on listening, and its next message tells all that happened.

use std::{sync::atomic::Ordering, time::Duration};

use anyhow::ensure;
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures_util::{FutureExt, future::BoxFuture};
use tenko_schemas::{Seconds, Time};
use tokio::time::{Instant, interval, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    feed::Feed,
    ledger::{Ledger, State},
};
use crate::{
    Hub, Receiver,
    http::Failure,
    notification::{News, Notification},
    tracker::{Memory, Tracker},
};

/// How often the head is written in any case, to show the other hubs that the receiver is tended.
pub const SIGN_EVERY: Duration = Duration::from_secs(4);
/// Saving shortens the next shift's catching up.
const SAVE_EVERY: Duration = Duration::from_secs(300);
/// Between messages, so that a burst is grouped even when `group_wait` is 0.
const PAUSE: Duration = Duration::from_millis(250);
/// A message that is refused this often is given up, or it would hold up all that follow.
const REFUSALS: u32 = 8;

fn backoff() -> ExponentialBackoff {
    let builder = ExponentialBuilder::new().with_min_delay(Duration::from_millis(500));
    builder.with_max_delay(Duration::from_secs(30)).without_max_times().build()
}

pub struct Shift<'a> {
    receiver: &'a Receiver,
    hub: Hub,
    ledger: Ledger,
    feed: Feed,
    tracker: Tracker,
    outbox: Option<Notification>,
    /// The request that is under way: the outbox, or with none a refresh.
    attempt: Option<BoxFuture<'a, Result<(), Failure>>>,
    not_before: Instant,
    backoff: ExponentialBackoff,
    refusals: u32,
    refresh_at: Option<Instant>,
    saved: Instant,
    signed: Instant,
    connections: u64,
}

fn connections(hub: &Hub) -> u64 {
    hub.jetstream.client().statistics().connects.load(Ordering::Relaxed)
}

impl<'a> Shift<'a> {
    pub async fn start(receiver: &'a Receiver, hub: &Hub) -> anyhow::Result<Self> {
        let (connections, now) = (connections(hub), Time::now());
        let (ledger, recorded) = Ledger::open(hub, &receiver.name).await?;
        let waiting = recorded.as_ref().is_some_and(|status| status.waiting > 0);
        let state = ledger.load().await?;
        let is_new = state.is_none();
        let State { place, memory, outbox } =
            state.unwrap_or(State { place: None, memory: Memory::new(receiver.created), outbox: None });
        let mut shift = Self {
            receiver,
            hub: hub.clone(),
            ledger,
            feed: Feed::open(&hub.jetstream, place).await?,
            tracker: Tracker::new(receiver.rules.clone(), memory, now),
            outbox: outbox.filter(|_| waiting),
            attempt: None,
            not_before: Instant::now(),
            backoff: backoff(),
            refusals: 0,
            refresh_at: receiver.format.refresh().map(|_| Instant::now()),
            saved: Instant::now(),
            signed: Instant::now(),
            connections,
        };
        receiver.status.adopt(recorded.unwrap_or_default());
        // NATS may have gone away between a delivery and its record.
        if shift.outbox.as_ref().is_some_and(|outbox| outbox.id == *receiver.last_delivered.lock()) {
            shift.close_outbox(true).await?;
        }
        if is_new {
            shift.save().await?
        } else {
            shift.sign().await?
        }
        Ok(shift)
    }

    pub async fn work(mut self, stop: &CancellationToken) -> anyhow::Result<()> {
        let outcome = self.follow(stop).await;
        // Dropping a request that the receiver may have taken would make the next shift repeat it.
        if let Some(attempt) = self.attempt.take() {
            self.conclude(attempt.await).await?;
        }
        outcome
    }

    async fn follow(&mut self, stop: &CancellationToken) -> anyhow::Result<()> {
        let mut upkeep = interval(Duration::from_secs(1));
        loop {
            let wake = self.wake();
            tokio::select! {
                () = stop.cancelled() => return Ok(()),
                Ok(()) = self.hub.leads.changed() => if !*self.hub.leads.borrow_and_update() {
                    return Ok(());
                },
                heard = self.feed.next() => if let Some((change, at)) = heard? {
                    self.tracker.hear(change, at);
                },
                Some(outcome) = async { Some(self.attempt.as_mut()?.await) } => {
                    self.attempt = None;
                    self.conclude(outcome).await?;
                }
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => self.act().await?,
                _ = upkeep.tick() => {
                    ensure!(connections(&self.hub) == self.connections, "the connection to NATS was made anew");
                    if self.saved.elapsed() >= SAVE_EVERY {
                        self.save().await?;
                    } else if self.signed.elapsed() >= SIGN_EVERY {
                        self.sign().await?;
                    }
                }
            }
        }
    }

    /// When there is next something to send, or to ask the tracker.
    fn wake(&self) -> Option<Instant> {
        match (&self.attempt, &self.outbox) {
            (Some(_), _) => None,
            (None, Some(_)) => Some(self.not_before),
            (None, None) if !self.feed.has_caught_up() => None,
            (None, None) => {
                let wait = |due: Time| Seconds::from_millis(due.0 - Time::now().0).duration().min(SAVE_EVERY);
                let due = self.tracker.deadline().map(|due| Instant::now() + wait(due));
                Some(due.into_iter().chain(self.refresh_at).min()?.max(self.not_before))
            }
        }
    }

    async fn act(&mut self) -> anyhow::Result<()> {
        let (receiver, now) = (self.receiver, Time::now());
        let notification = if self.outbox.is_some() {
            self.sign().await?;
            self.outbox.clone()
        } else if self.refresh_at.is_some_and(|at| at <= Instant::now()) {
            self.refresh_at = receiver.format.refresh().map(|every| Instant::now() + every);
            Notification::new(&receiver.name, now, self.tracker.open())
        } else {
            let mut notices = self.tracker.poll(now);
            notices.retain(|notice| notice.news != News::Archived || self.refresh_at.is_some());
            self.outbox = Notification::new(&receiver.name, now, notices);
            if let Some(outbox) = &self.outbox {
                receiver.status.change(|status| status.waiting = outbox.notices.len() as u64);
                self.save().await?;
            }
            self.outbox.clone()
        };
        self.attempt = notification.map(|notification| async move { receiver.send(&notification).await }.boxed());
        Ok(())
    }

    async fn conclude(&mut self, outcome: Result<(), Failure>) -> anyhow::Result<()> {
        self.receiver.status.record(&outcome);
        let pause = match &outcome {
            Ok(()) => {
                self.backoff = backoff();
                PAUSE
            }
            Err(failure) => self.backoff.next().max(failure.retry_after).unwrap_or_default(),
        };
        self.not_before = Instant::now() + pause;
        match (&self.outbox, outcome) {
            (Some(outbox), Ok(())) => {
                self.receiver.last_delivered.lock().clone_from(&outbox.id);
                return self.close_outbox(true).await;
            }
            (Some(outbox), Err(Failure { refused: true, cause, .. })) => {
                self.refusals += 1;
                if self.refusals >= REFUSALS {
                    tracing::error!("receiver {} {cause}, so message {} is given up", self.receiver.name, outbox.id);
                    return self.close_outbox(false).await;
                }
            }
            _ => {}
        }
        self.sign().await
    }

    async fn close_outbox(&mut self, delivered: bool) -> anyhow::Result<()> {
        (self.outbox, self.refusals) = (None, 0);
        self.receiver.status.change(|status| {
            status.waiting = 0;
            *if delivered { &mut status.delivered } else { &mut status.dropped } += 1;
        });
        self.sign().await
    }

    /// Records the status. This fails if another hub has taken over meanwhile.
    async fn sign(&mut self) -> anyhow::Result<()> {
        self.signed = Instant::now();
        self.ledger.save_status(self.receiver.status.get()).await
    }

    async fn save(&mut self) -> anyhow::Result<()> {
        self.saved = Instant::now();
        let state =
            State { place: self.feed.place, memory: self.tracker.memory().clone(), outbox: self.outbox.clone() };
        self.ledger.save(state, self.receiver.status.get()).await
    }
}
