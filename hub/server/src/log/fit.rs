//! Whether the log goes on from where a projection stands.

use anyhow::{bail, ensure};
use async_nats::jetstream::stream::{RawMessageErrorKind, Stream};
use tenko_store::{Mark, Position};

use super::{Log, Shelf, identity};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    /// Its next record is the one to fold.
    Continues,
    /// It was made anew, or has lost records that were folded. Those from `next` on are new.
    Broken { next: u64 },
    /// It has lost records that were not folded.
    Trimmed,
    /// It is another log, and was written while this projection followed its own. Those from `next` on are later.
    Foreign { next: u64 },
}

pub fn first_record(log: &Stream) -> u64 {
    log.cached_info().state.first_sequence.max(1)
}

pub async fn fit(log: &Stream, mark: Mark) -> anyhow::Result<Fit> {
    let (Position { seq, nanos }, first) = (mark.position, first_record(log));
    let (is_same_log, end) = (mark.log == identity(log) || mark.log == 0, log.cached_info().state.last_sequence + 1);
    if (is_same_log && seq + 1 == first) || stamp(log, seq).await? == Some(nanos) {
        return Ok(Fit::Continues);
    }
    if is_same_log && seq < first {
        return Ok(Fit::Trimmed);
    }
    // Numbers are given again after a loss, so the first new record is the first with a later timestamp.
    let (mut low, mut high) = (first, if is_same_log { end.min(seq + 1) } else { end });
    while low < high {
        let middle = low.midpoint(high);
        if stamp(log, middle).await?.is_none_or(|stamp| stamp <= nanos) { low = middle + 1 } else { high = middle }
    }
    Ok(match low == first {
        true if first > 1 => Fit::Trimmed,
        false if !is_same_log => Fit::Foreign { next: low },
        _ => Fit::Broken { next: low },
    })
}

impl Log {
    /// For a reader that was handed a later record than `seq`. Only one that an operator deleted may be passed over.
    pub(crate) async fn check_deleted(&self, seq: u64) -> anyhow::Result<()> {
        let log = self.events().await?;
        let is_within = (first_record(&log)..log.cached_info().state.last_sequence).contains(&seq);
        // A server of a cluster may serve a reader while its own copy has holes.
        ensure!(is_within && stamp(&log, seq).await?.is_none(), "the reader has missed record {seq}");
        // A trim that goes record by record leaves holes if it is cut short.
        let is_held = Shelf::open(self)
            .await?
            .snapshots
            .iter()
            .any(|kept| kept.mark.log == identity(&log) && kept.mark.position.seq >= seq);
        ensure!(!is_held, "only a snapshot holds record {seq}");
        tracing::warn!("the log has lost record {seq}; going on with the next that it has");
        Ok(())
    }
}

/// The timestamp of a record, if the log has it.
pub async fn stamp(log: &Stream, seq: u64) -> anyhow::Result<Option<i64>> {
    if seq < first_record(log) {
        return Ok(None);
    }
    match log.get_raw_message(seq).await {
        Ok(message) => Ok(Some(message.time.unix_timestamp_nanos() as i64)),
        Err(cause) if cause.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
        Err(cause) => bail!("cannot read record {seq} of the log: {cause}"),
    }
}
