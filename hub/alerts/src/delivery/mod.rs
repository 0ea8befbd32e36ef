//! Runs one receiver: one hub delivers, and the others only show how that goes.

mod feed;
mod ledger;
mod shift;

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::{ledger::Ledger, shift::Shift};
use crate::{Hub, Receiver, http::Failure};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A receiver whose head has stood still for this long is missing from the leading hub's config.
const UNTENDED_AFTER: Duration = shift::SIGN_EVERY.saturating_mul(4);
const RESTART_AFTER: Duration = Duration::from_millis(500);
/// A shift fails now and then, as when hubs hand over. So many in a row are worth showing.
const FAILED_STARTS: u32 = 5;

pub async fn run(receiver: Receiver, mut hub: Hub, stop: CancellationToken) {
    let mut failed_starts = 0;
    while let Some(started) = stop.run_until_cancelled(start_in_turn(&receiver, &mut hub)).await {
        failed_starts = if started.is_ok() { 0 } else { failed_starts + 1 };
        let outcome = match started {
            Ok(shift) => shift.work(&stop).await,
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            tracing::debug!("receiver {} starts again from its state in NATS: {error:#}", receiver.name);
            if failed_starts >= FAILED_STARTS {
                let cause = format!("cannot keep its place in NATS: {error}");
                receiver.status.record(&Err(Failure { cause, retry_after: None, refused: false }));
            }
            stop.run_until_cancelled(sleep(RESTART_AFTER)).await;
        }
    }
}

/// Stands by until this hub leads, or no other tends the receiver.
async fn start_in_turn<'a>(receiver: &'a Receiver, hub: &mut Hub) -> anyhow::Result<Shift<'a>> {
    let (mut revision, mut tended) = (None, Instant::now());
    loop {
        // Until the fold has caught up, a recovery may be in the log and not yet among the changes.
        let (leads, current) = (*hub.leads.borrow_and_update(), *hub.current.borrow_and_update());
        if current && (leads || tended.elapsed() >= UNTENDED_AFTER) {
            return Shift::start(receiver, hub).await;
        }
        let opened = timeout(UNTENDED_AFTER, Ledger::open(hub, &receiver.name)).await.ok().and_then(Result::ok);
        let seen = opened.as_ref().map(|(ledger, _)| ledger.revision);
        if seen.is_none() || seen != revision {
            (revision, tended) = (seen, Instant::now());
        }
        if let Some((_, Some(recorded))) = opened {
            receiver.status.adopt(recorded);
        }
        tokio::select! {
            Ok(()) = hub.leads.changed() => {}
            Ok(()) = hub.current.changed() => {}
            () = sleep(LOOK_EVERY) => {}
        }
    }
}
