//! Feeds the log to the fold.

use std::time::Duration;

use anyhow::Context;

use crate::{
    Hub,
    hub::set,
    log::{Delivered, Reader},
};

/// Waiting readers hear of the fold's progress at least this often.
const CHUNK_BYTES: usize = 256 * 1024;
const RETRY: Duration = Duration::from_millis(200);

/// Ends only if the projection fails. It blocks its thread while it folds.
pub async fn run(hub: &Hub) -> anyhow::Result<()> {
    loop {
        let lost = match open(hub).await {
            Ok(reader) => follow(hub, reader).await?,
            Err(cause) => cause,
        };
        tracing::debug!("reading the log anew: {lost:#}");
        tokio::time::sleep(RETRY).await;
    }
}

async fn open(hub: &Hub) -> anyhow::Result<Reader> {
    anyhow::ensure!(hub.log.is_connected(), "NATS is away");
    let log = hub.log.events().await?;
    let first = Reader::place_after(&log, hub.projection.position()).await?;
    hub.progress.send_modify(|progress| progress.seq = first - 1);
    Reader::open(&log, first).await
}

/// Returns why the reader was lost.
async fn follow(hub: &Hub, mut reader: Reader) -> anyhow::Result<anyhow::Error> {
    let mut unannounced = 0;
    let mut next = reader.next().await;
    loop {
        let delivered = match next {
            Ok(delivered) => delivered,
            Err(lost) => return Ok(lost),
        };
        if hub.projection.fold(delivered.record()).context("the projection has failed")? {
            hub.piled_up.notify_one();
        }
        unannounced += delivered.record().payload.len();
        let ready = reader.next_if_ready();
        if unannounced >= CHUNK_BYTES || !matches!(ready, Some(Ok(_))) {
            unannounced = 0;
            advance(hub, &delivered);
            if hub.stop.is_cancelled() {
                return Ok(anyhow::anyhow!("the hub is stopping"));
            }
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
