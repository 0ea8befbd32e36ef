//! Ticks, which prove that senders could reach the hub, and the lag that they reveal.

use std::{collections::VecDeque, sync::atomic::Ordering, time::Duration};

use anyhow::bail;
use tenko_schemas::HubEvent;
use tokio::time::{Instant, MissedTickBehavior};

use crate::{Hub, disk, files, hub::set, keeper};

const EVERY: Duration = Duration::from_secs(1);
/// Between two ticks that come early for a deadline.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
/// A fold that is further behind is not current.
const CURRENT_WITHIN: Duration = Duration::from_secs(5);

pub async fn run(hub: &Hub) -> anyhow::Result<()> {
    let mut beat = tokio::time::interval_at(Instant::now() + EVERY, EVERY);
    beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // Ends of the log that the fold has not reached, and when each was the end.
    let mut ends = VecDeque::new();
    let (mut latest, mut was_turning_away) = (0, false);
    loop {
        tokio::select! {
            _ = beat.tick() => {}
            () = alarm_is_due(hub, latest) => {}
        }
        let end = tick(hub).await;
        latest = *end.as_ref().unwrap_or(&u64::MAX);
        let progress = *hub.progress.borrow();
        // A log that is shorter than it was has lost its tail.
        ends.retain(|(seq, _)| *seq > progress.seq && end.as_ref().ok().is_none_or(|end| seq <= end));
        let lag = ends.front().map_or(Duration::ZERO, |(_, at): &(u64, Instant)| at.elapsed());
        set(&hub.lag, lag);
        set(&hub.is_current, progress.started && progress.joined && end.is_ok() && lag < CURRENT_WITHIN);
        ends.extend(end.as_ref().ok().map(|end| (*end, Instant::now())));
        let now = end.err().map(|cause| format!("{cause:#}"));
        match &now {
            _ if now == *hub.fault.borrow() => {}
            Some(cause) => tracing::warn!("cannot write to the log, so no deadline fires: {cause}"),
            None => tracing::info!("the log takes writes again"),
        }
        let is_turning_away = now.is_none() && hub.intake.is_turning_away();
        match (std::mem::replace(&mut was_turning_away, is_turning_away), is_turning_away) {
            (false, true) => tracing::warn!("senders are being turned away, so this hub lets no deadline fire"),
            (true, false) if now.is_none() => tracing::info!("senders are no longer turned away"),
            _ => {}
        }
        set(&hub.fault, now);
    }
}

/// A deadline fires only on a record, so on a quiet log it would wait for the next beat.
async fn alarm_is_due(hub: &Hub, latest_tick: u64) {
    let _ = hub.progress.subscribe().wait_for(|progress| progress.seq >= latest_tick).await;
    let may_tick = *hub.leads.borrow() && !hub.intake.is_turning_away();
    match hub.projection.next_alarm(EVERY).filter(|_| may_tick) {
        Some(wait) => tokio::time::sleep(wait.max(LEAST_PAUSE)).await,
        None => std::future::pending().await,
    }
}

/// Returns the end of the log.
async fn tick(hub: &Hub) -> anyhow::Result<u64> {
    let data = &hub.settings.data;
    if data.join(files::RESTORED).exists() {
        hub.rejoin();
    }
    let disk_is_full = disk::room(data) == 0;
    hub.log.disk_is_full.store(disk_is_full, Ordering::Relaxed);
    let log = hub.log.events().await;
    if log.as_ref().is_ok_and(|log| log.cached_info().state.bytes > keeper::capacity(hub, log) / 4) {
        hub.log_has_grown.notify_one();
    }
    if disk_is_full {
        hub.intake.turn_away();
        bail!("the disk of {} is full; the hub needs {} MiB free", data.display(), disk::RESERVE >> 20);
    }
    let info = log?.cached_info().clone();
    // A tick would still fit when a sender's batch does not.
    let margin = (info.config.max_bytes as u64 / 16).max(2 * hub.log.message_bytes() as u64);
    if info.config.max_bytes > 0 && info.state.bytes + margin > info.config.max_bytes as u64 {
        hub.intake.turn_away();
        bail!("the log is full, until it is trimmed behind a snapshot; raise --log-size if this lasts");
    }
    // Silence is no evidence while beats are refused. And a hub that is not folding must not be named the leader.
    if hub.intake.is_turning_away() || !hub.progress.borrow().joined {
        return Ok(info.state.last_sequence);
    }
    hub.log.control(&HubEvent::Tick { hub: hub.id.clone() }).await
}
