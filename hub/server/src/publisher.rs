//! Publishes each change exactly once. The stream's last message is the bookmark, and every message names the
//! sequence that it must follow, so neither a restart nor a second hub can repeat or skip one.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use async_nats::jetstream::{message::PublishMessage, stream::Stream};
use futures_util::future::try_join_all;
use serde::Deserialize;
use tenko_fold::ChangeRecord;
use tenko_schemas::{ChangeId, Time, subjects};

use crate::Hub;

const WINDOW: usize = 1024;
const RETRY: Duration = Duration::from_millis(250);
/// Between the clocks of the servers that hold the two streams.
const SKEW_MILLIS: i64 = 60_000;

pub async fn run(hub: &Arc<Hub>) -> anyhow::Result<()> {
    let mut leads = hub.leads.subscribe();
    loop {
        leads.wait_for(|leads| *leads).await?;
        let lost = tokio::select! {
            _ = leads.wait_for(|leads| !*leads) => continue,
            Err(lost) = publish(hub) => lost,
        };
        tracing::debug!("publishing changes anew: {lost:#}");
        tokio::time::sleep(RETRY).await;
    }
}

async fn publish(hub: &Arc<Hub>) -> anyhow::Result<std::convert::Infallible> {
    ensure!(hub.log.is_connected(), "NATS is away");
    let stream = hub.log.changes().await?;
    let (mut next, mut seq) = (first_unpublished(hub, &stream).await?, stream.cached_info().state.last_sequence);
    let mut last_change = hub.last_change.subscribe();
    loop {
        last_change.wait_for(|last| *last >= next).await?;
        let most = hub.log.message_bytes();
        let (after, messages) = hub
            .at_once(move |projection| {
                let changes = projection.changes_from(next, WINDOW)?;
                let after = changes.last().context("history has lost its latest changes")?.id.number + 1;
                anyhow::Ok((after, changes.iter().map(|change| message(change, most)).collect::<Result<Vec<_>, _>>()?))
            })
            .await?;
        let mut acks = Vec::with_capacity(messages.len());
        for (subject, json) in messages {
            let message = PublishMessage::build().payload(json.into()).expected_last_sequence(seq);
            // NATS 2.9 reads an expected sequence of 0 as none.
            let message = if seq == 0 { message.message_id("first") } else { message };
            acks.push(hub.log.jetstream.send_publish(subject, message).await?.into_future());
            seq += 1;
        }
        ensure!(try_join_all(acks).await?.iter().all(|ack| !ack.duplicate), "another hub has published");
        next = after;
    }
}

/// One that is too large for the server goes without its lists, or it would hold up all that follow it.
fn message(record: &ChangeRecord, most: usize) -> serde_json::Result<(String, Vec<u8>)> {
    let mut change = record.to_change();
    let mut json = serde_json::to_vec(&change)?;
    if json.len() + 256 > most {
        (change.labels, change.holding) = Default::default();
        json = serde_json::to_vec(&change)?;
    }
    Ok((subjects::change(&change), json))
}

async fn first_unpublished(hub: &Arc<Hub>, stream: &Stream) -> anyhow::Result<u64> {
    #[derive(Deserialize)]
    struct Published {
        id: ChangeId,
    }
    let info = stream.cached_info();
    // Anyone who may publish on these subjects can leave a message that is no change.
    for seq in (info.state.first_sequence.max(1)..=info.state.last_sequence).rev() {
        if let Ok(Published { id }) = serde_json::from_slice(&stream.get_raw_message(seq).await?.payload) {
            let next = hub.at_once(move |projection| projection.number_after(id)).await?;
            return next.context("another hub's fold is ahead");
        }
    }
    // A stream that was purged or made anew does not get all of history again.
    let millis = |nanos: i128| (nanos / 1_000_000) as i64;
    let since = match info.state.last_sequence {
        0 => millis(info.created.unix_timestamp_nanos()) - SKEW_MILLIS,
        _ => millis(info.state.last_timestamp.unix_timestamp_nanos().max(info.created.unix_timestamp_nanos())),
    };
    Ok(hub.at_once(move |projection| projection.first_change_since(Time(since))).await?)
}
