//! Feeds the log to the fold.

use std::{convert::Infallible, sync::atomic::Ordering, time::Duration};

use anyhow::ensure;

use crate::{
    Hub, Progress, Trouble,
    hub::set,
    joining::{Stuck, join},
    log::{Delivered, Reader},
};

/// Waiting readers hear of the fold's progress at least this often.
const CHUNK_BYTES: usize = 256 * 1024;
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
    let mut reader = Reader::open(&log, expected).await?;
    let mut unannounced = 0;
    let mut next = reader.next().await;
    loop {
        let delivered = next?;
        if delivered.position.seq != expected {
            ensure!(delivered.position.seq > expected, "the log has gone back to record {}", delivered.position.seq);
            hub.log.check_deleted(expected).await?;
        }
        expected = delivered.position.seq + 1;
        if hub.projection.fold(delivered.record())? {
            hub.piled_up.notify_one();
        }
        unannounced += delivered.record().payload.len();
        let ready = reader.next_if_ready();
        if unannounced >= CHUNK_BYTES || !matches!(ready, Some(Ok(_))) {
            unannounced = 0;
            advance(hub, &delivered);
            ensure!(!hub.stop.is_cancelled(), "the hub is stopping");
            ensure!(!hub.must_rejoin.load(Ordering::Relaxed), "the hub has to find its place again");
        }
        next = match ready {
            Some(ready) => ready,
            None => reader.next().await,
        };
    }
}

fn advance(hub: &Hub, delivered: &Delivered) {
    hub.progress.send_modify(|progress| (progress.seq, progress.behind) = (delivered.position.seq, delivered.behind));
    announce(hub);
}

pub fn announce(hub: &Hub) {
    let is_current = *hub.is_current.borrow();
    hub.projection.peek(|view| {
        set(&hub.last_change, view.core.last_change.number);
        set(&hub.leads, view.hubs().next() == Some(&hub.id) && (is_current || *hub.leads.borrow()));
    });
}
