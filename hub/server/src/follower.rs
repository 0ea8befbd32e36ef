//! Feeds the log to the fold.

use std::{convert::Infallible, sync::atomic::Ordering, time::Duration};

use anyhow::ensure;

use crate::{
    Hub, Progress, Trouble,
    hub::set,
    joining::{Stuck, join},
    log::{Delivered, Distance},
};

/// Records that have arrived are folded together, up to these. A compressed one may hold many times its size.
const CHUNK_BYTES: usize = 1 << 20;
const CHUNK_RECORDS: usize = 16;
/// While more records are ready, waiting readers hear of the fold's progress only this often.
const ANNOUNCE_BYTES: usize = 256 * 1024;
const RETRY: Duration = Duration::from_millis(200);

/// Ends only if the projection cannot follow this log. It blocks its thread while it folds.
pub async fn run(hub: &Hub) -> anyhow::Result<()> {
    let mut trouble = Trouble::default();
    loop {
        hub.must_rejoin.store(false, Ordering::Relaxed);
        let Err(lost) = follow(hub).await;
        if lost.is::<Stuck>() {
            return Err(lost);
        }
        let is_out = !hub.progress.borrow().joined && hub.log.is_connected();
        match trouble.news(is_out.then_some(&lost)) {
            Some(cause) => tracing::warn!("cannot follow the log yet: {cause}"),
            None => tracing::debug!("reading the log anew: {lost:#}"),
        }
        tokio::time::sleep(if is_out { 5 * RETRY } else { RETRY }).await;
    }
}

async fn follow(hub: &Hub) -> anyhow::Result<Infallible> {
    let (log, mut expected) = join(hub).await?;
    let behind = (log.cached_info().state.last_sequence + 1).saturating_sub(expected);
    hub.progress.send_modify(|progress| *progress = Progress { seq: expected - 1, behind, joined: true, ..*progress });
    // The log may be another now, in which the records that senders wait for never come.
    hub.intake.backlog.free_up_to(u64::MAX);
    let (mut reader, mut distance) = (hub.log.reader(&log, expected).await?, Distance::default());
    let (mut chunk, mut unannounced) = (Vec::with_capacity(CHUNK_RECORDS), 0);
    let mut ready = None;
    loop {
        let first: Delivered = match ready {
            Some(ready) => ready,
            None => reader.next().await,
        }?;
        if first.position.seq != expected {
            ensure!(first.position.seq > expected, "the log has gone back to record {}", first.position.seq);
            hub.log.check_deleted(expected).await?;
        }
        let (mut last, mut bytes) = (first, 0);
        let behind = loop {
            let behind = last.behind;
            (expected, bytes) = (last.position.seq + 1, bytes + last.record().payload.len());
            chunk.push(last);
            let has_room = bytes < CHUNK_BYTES && chunk.len() < CHUNK_RECORDS;
            match reader.next_if_ready() {
                Some(Ok(next)) if has_room && next.position.seq == expected => last = next,
                other => {
                    ready = other;
                    break behind;
                }
            }
        };
        let records: Vec<_> = chunk.iter().map(Delivered::record).collect();
        hub.projection.fold(&records, || hub.piled_up.notify_one())?;
        unannounced += bytes;
        if unannounced >= ANNOUNCE_BYTES || !matches!(ready, Some(Ok(_))) {
            unannounced = 0;
            advance(hub, expected - 1, behind);
            ensure!(!hub.stop.is_cancelled(), "the hub is stopping");
            ensure!(!hub.must_rejoin.load(Ordering::Relaxed), "the hub has to find its place again");
        }
        distance.keep(&log, &chunk).await;
        chunk.clear();
    }
}

fn advance(hub: &Hub, seq: u64, behind: u64) {
    hub.progress.send_modify(|progress| (progress.seq, progress.behind) = (seq, behind));
    hub.intake.backlog.free_up_to(seq);
    announce(hub);
}

pub fn announce(hub: &Hub) {
    let is_current = *hub.is_current.borrow();
    hub.projection.peek(|view| {
        set(&hub.last_change, view.core.last_change.number);
        set(&hub.leads, view.hubs().next() == Some(&hub.id) && (is_current || *hub.leads.borrow()));
    });
}
