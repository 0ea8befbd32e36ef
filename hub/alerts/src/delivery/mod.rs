//! Runs one receiver: the leading hub delivers, and the others only show how that goes.

mod feed;
mod ledger;
mod shift;

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::{ledger::Ledger, shift::Shift};
use crate::{Hub, Receiver, http::Failure};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const RESTART_AFTER: Duration = Duration::from_millis(500);
/// A shift fails now and then, as when hubs hand over. So many in a row are worth showing.
const FAILED_STARTS: u32 = 5;

pub async fn run(receiver: Receiver, mut hub: Hub, stop: CancellationToken) {
    let mut failed_starts = 0;
    while !stop.is_cancelled() && hub.leads.has_changed().is_ok() {
        // Until the fold has caught up, a recovery may be in the log and not yet among the changes.
        if !(*hub.leads.borrow_and_update() && *hub.current.borrow_and_update()) {
            stop.run_until_cancelled(stand_by(&receiver, &mut hub)).await;
            continue;
        }
        let Some(started) = stop.run_until_cancelled(Shift::start(&receiver, &hub)).await else { return };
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

async fn stand_by(receiver: &Receiver, hub: &mut Hub) {
    if let Ok(Ok((_, Some(recorded)))) = timeout(LOOK_EVERY, Ledger::open(hub, &receiver.name)).await {
        receiver.status.adopt(recorded);
    }
    tokio::select! {
        _ = hub.leads.changed() => {}
        Ok(()) = hub.current.changed() => {}
        () = sleep(LOOK_EVERY) => {}
    }
}
