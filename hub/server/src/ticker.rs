//! Ticks, which prove that senders could reach the hub, and the lag that they reveal.

use std::{collections::VecDeque, time::Duration};

use tenko_schemas::HubEvent;
use tokio::time::{Instant, MissedTickBehavior};

use crate::{Hub, hub::set};

const EVERY: Duration = Duration::from_secs(1);
/// A fold that is further behind is not current.
const CURRENT_WITHIN: Duration = Duration::from_secs(5);

pub async fn run(hub: &Hub) -> anyhow::Result<()> {
    let mut beat = tokio::time::interval_at(Instant::now() + EVERY, EVERY);
    beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // Ends of the log that the fold has not reached, and when each was the end.
    let mut ends = VecDeque::new();
    let mut fault = None;
    loop {
        beat.tick().await;
        let end = tick(hub).await;
        let progress = *hub.progress.borrow();
        // A log that is shorter than it was has lost its tail.
        ends.retain(|(seq, _)| *seq > progress.seq && end.as_ref().ok().is_none_or(|end| seq <= end));
        let lag = ends.front().map_or(Duration::ZERO, |(_, at): &(u64, Instant)| at.elapsed());
        set(&hub.lag, lag);
        set(&hub.is_current, progress.started && end.is_ok() && lag < CURRENT_WITHIN);
        ends.extend(end.as_ref().ok().map(|end| (*end, Instant::now())));
        let now = end.err().map(|cause| format!("{cause:#}"));
        match &now {
            _ if now == fault => {}
            Some(cause) => tracing::warn!("cannot write to the log, so no deadline fires: {cause}"),
            None => tracing::info!("the log takes writes again"),
        }
        fault = now;
    }
}

/// Returns the end of the log.
async fn tick(hub: &Hub) -> anyhow::Result<u64> {
    // Silence is no evidence while beats are refused.
    if hub.intake.is_turning_away() {
        anyhow::ensure!(hub.log.is_connected(), "NATS is away");
        return Ok(hub.log.events().await?.cached_info().state.last_sequence);
    }
    hub.log.control(&HubEvent::Tick { hub: hub.id.clone() }).await
}
