//! Trims the log, and only ever up to a snapshot that NATS holds whole.
//!
//! NATS has the snapshot at which the log begins, and one further on. When that one is as old as the log is to be
//! kept, or the log is half full, the log is trimmed up to it, and the next one is taken.

use std::{io, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use async_nats::jetstream::stream::Stream;
use tenko_store::{Projection, Snapshot};

use crate::{
    Hub, Trouble, disk, files,
    log::{Fit, Kept, LEAST_LOG_BYTES, Shelf, first_record, fit, identity},
};

const LOOK_EVERY: Duration = Duration::from_secs(5);
/// Taking a large snapshot again and again would hold up everything else.
const PAUSE_FACTOR: u32 = 5;

pub async fn run(hub: &Arc<Hub>) -> anyhow::Result<()> {
    let (mut trouble, mut cap_to_set) = (Trouble::default(), hub.log.size);
    loop {
        let _ = tokio::time::timeout(LOOK_EVERY.min(hub.settings.keep_log), hub.log_has_grown.notified()).await;
        let start = tokio::time::Instant::now();
        let outcome = keep(hub, &mut cap_to_set).await;
        if let Some(cause) = trouble.news(outcome.as_ref().err().filter(|_| hub.log.is_connected())) {
            tracing::warn!("cannot keep the log trimmed: {cause}");
        }
        if outcome.is_err() {
            tokio::time::sleep((start.elapsed() * PAUSE_FACTOR).min(2 * LOOK_EVERY)).await;
        }
    }
}

/// The size that the log must stay under.
pub fn capacity(hub: &Hub, log: &Stream) -> u64 {
    let info = log.cached_info();
    let cap = u64::try_from(info.config.max_bytes).unwrap_or(u64::MAX).min(hub.log.size.unwrap_or(u64::MAX));
    let on_disk = if hub.settings.owns_nats { disk::room(&hub.settings.data) } else { u64::MAX };
    cap.min(on_disk.saturating_add(info.state.bytes).max(LEAST_LOG_BYTES))
}

async fn keep(hub: &Arc<Hub>, cap_to_set: &mut Option<u64>) -> anyhow::Result<()> {
    let (mut log, shelf) = (hub.log.events().await?, Shelf::open(&hub.log).await?);
    let (own, progress) = (hub.projection.mark(), *hub.progress.borrow());
    if !progress.joined || own.log != identity(&log) {
        return Ok(());
    }
    if shelf.seam(&log) > own.seam {
        hub.rejoin();
        return Ok(());
    }
    let (state, capacity) = (log.cached_info().state.clone(), capacity(hub, &log));
    if let Some(cap) = cap_to_set.filter(|cap| state.bytes <= cap / 2) {
        if let Err(cause) = hub.log.set_cap(cap).await {
            tracing::warn!("the log keeps its cap: {cause:#}");
        }
        *cap_to_set = None;
    }
    // A full log takes no ticks, so it may name a leader that is gone.
    let is_in_charge = *hub.leads.borrow() || state.bytes > capacity / 4 * 3;
    let is_old =
        |nanos: i128| state.last_timestamp.unix_timestamp_nanos() - nanos >= hub.settings.keep_log.as_nanos() as i128;
    let mut covering = shelf.covering(&log, own.seam);
    if let Some(next) = covering.pop_if(|kept| kept.mark.position.seq > first_record(&log)) {
        if !is_in_charge || !(state.bytes > capacity / 2 || is_old(next.mark.position.nanos.into())) {
            return Ok(());
        }
        if shelf.download(&next, io::empty()).await? && fit(&log, next.mark).await? == Fit::Continues {
            // The snapshot's own record stays, to show that the two belong together.
            hub.log.trim(&log, next.mark.position.seq).await?;
            tracing::debug!("the log is trimmed up to record {}", next.mark.position.seq);
            (log, covering) = (hub.log.events().await?, vec![next]);
        } else {
            tracing::warn!("the snapshot of record {} in NATS is damaged; taking another", next.mark.position.seq);
            return shelve(hub, &shelf, covering).await;
        }
    }
    let state = &log.cached_info().state;
    let is_due = state.bytes > capacity / 4 || is_old(state.first_timestamp.unix_timestamp_nanos());
    // The log alone would not bring a new hub to where this one is.
    let is_uncovered = covering.is_empty() && (first_record(&log) > 1 || own.seam > 0);
    let is_needed = is_uncovered && progress.started && (is_in_charge || own.seam > shelf.seam(&log));
    if is_needed || (is_in_charge && is_due && own.position.seq > first_record(&log)) {
        shelve(hub, &shelf, covering).await?;
    }
    Ok(())
}

async fn shelve(hub: &Arc<Hub>, shelf: &Shelf, mut staying: Vec<Kept>) -> anyhow::Result<()> {
    let snapshot = hub.snapshot().await?;
    let (mark, bytes, log) = (snapshot.mark, snapshot.bytes, hub.log.events().await?);
    ensure!(fit(&log, mark).await? == Fit::Continues && mark.seam >= shelf.seam(&log), "the hub has lost its place");
    staying.retain(|kept| kept.mark.seam == mark.seam);
    shelf.add(snapshot, staying).await.context("NATS did not take a snapshot")?;
    tracing::info!("NATS has a snapshot of record {}, of {bytes} bytes", mark.position.seq);
    Ok(())
}

impl Hub {
    /// One at a time, and only if the disk has room for the copy and its compressed form.
    pub(crate) async fn snapshot(self: &Arc<Self>) -> anyhow::Result<Snapshot> {
        let hub = self.clone();
        self.at_once(move |projection: &Projection| {
            let (_turn, data) = (hub.snapshot_turn.lock(), &hub.settings.data);
            let needed = 2 * data.join(files::PROJECTION).metadata()?.len();
            // Trimming is what makes room, so it may dip into the reserve.
            let has_room = disk::free(data) >= needed + disk::RESERVE / 2;
            ensure!(has_room, "a snapshot needs {} MiB free in {}", needed >> 20, data.display());
            projection.snapshot().context("cannot take a snapshot of the projection")
        })
        .await
    }
}
