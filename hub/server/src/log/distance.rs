//! Staying back from the end of a log that is flooded.
//!
//! NATS holds a block of 8 MB in memory for 5 s if it was read while it was written, and otherwise only until it has
//! been read. So a reader that keeps up with 200 MB a second costs the server a gigabyte.

use std::time::Duration;

use async_nats::jetstream::stream::Stream;
use tokio::time::{Instant, sleep};

use super::Delivered;

/// A block, and what the server may have sent ahead of the reader.
const DISTANCE: u64 = 12 << 20;
/// In bytes a second. At this rate the distance delays a verdict by 0.4 s, and at a higher one by less.
const FLOOD: f64 = (32 << 20) as f64;
const LOOK_EVERY: u64 = 1 << 20;
const PAUSE: Duration = Duration::from_millis(10);
/// A shorter lull is no end of a flood.
const LULL: Duration = Duration::from_millis(50);

pub struct Distance {
    since: Instant,
    bytes: u64,
    records: u64,
    /// The end of the log when it was found to have stopped growing.
    calm_end: u64,
}

impl Default for Distance {
    fn default() -> Self {
        Self { since: Instant::now(), bytes: 0, records: 0, calm_end: 0 }
    }
}

fn is_flood(bytes: u64, time: Duration) -> bool {
    bytes as f64 >= FLOOD * time.as_secs_f64()
}

impl Distance {
    /// To be called with all that is read. In a flood, it returns once the end of the log is far enough ahead.
    pub async fn keep(&mut self, log: &Stream, read: &[Delivered]) {
        self.bytes += read.iter().map(|it| it.record().payload.len() as u64).sum::<u64>();
        self.records += read.len() as u64;
        let Some(last) = read.last().filter(|_| self.bytes >= LOOK_EVERY) else { return };
        let (seq, each) = (last.position.seq, self.bytes / self.records);
        let is_near = |end: u64| end.saturating_sub(seq) * each < DISTANCE;
        if seq > self.calm_end && is_near(seq + last.behind) && is_flood(self.bytes, self.since.elapsed()) {
            let mut before = None::<(u64, Instant)>;
            while let Ok(end) = log.get_info().await.map(|info| info.state.last_sequence)
                && is_near(end)
            {
                let (was, at) = *before.get_or_insert((end, Instant::now()));
                if at.elapsed() >= LULL {
                    if !is_flood(end.saturating_sub(was) * each, at.elapsed()) {
                        self.calm_end = end;
                        break;
                    }
                    before = Some((end, Instant::now()));
                }
                sleep(PAUSE).await;
            }
        }
        *self = Self { calm_end: self.calm_end, ..Self::default() };
    }
}
