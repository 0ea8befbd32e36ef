//! Slows senders to the pace of the fold. The log takes events several times as fast as they can be folded, and every
//! verdict waits behind them.
//!
//! A sender waits only for the events of its own lane, so an import cannot make another source's beats late.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tenko_schemas::limits;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

/// About a second's work for the fold.
const LANE_BYTES: usize = limits::BODY_BYTES;
const ALL_BYTES: usize = 8 * LANE_BYTES;
const ROOM_WAIT: Duration = Duration::from_secs(2);

/// What this hub has logged and not yet folded, in bytes of JSON.
pub struct Backlog {
    all: Arc<Semaphore>,
    lanes: Mutex<HashMap<String, Weak<Semaphore>>>,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    /// With the `seq` whose folding frees each.
    shares: VecDeque<(u64, Share)>,
    /// The fold may have a record before its sender has the acknowledgement.
    folded: u64,
}

pub type Share = [OwnedSemaphorePermit; 2];

impl Default for Backlog {
    fn default() -> Self {
        Self { all: Arc::new(Semaphore::new(ALL_BYTES)), lanes: Mutex::default(), taken: Mutex::default() }
    }
}

impl Backlog {
    /// `None` if the fold makes no room in the lane in time, or all lanes together are full.
    pub async fn make_room(&self, lane: &str, bytes: usize) -> Option<Share> {
        let wanted = bytes.min(LANE_BYTES) as u32;
        let in_lane = timeout(ROOM_WAIT, self.lane(lane).acquire_many_owned(wanted)).await.ok()?.ok()?;
        Some([in_lane, self.all.clone().try_acquire_many_owned(wanted).ok()?])
    }

    fn lane(&self, name: &str) -> Arc<Semaphore> {
        let mut lanes = self.lanes.lock();
        lanes.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lane = Arc::new(Semaphore::new(LANE_BYTES));
            if lanes.len() == lanes.capacity() {
                lanes.retain(|_, lane| lane.strong_count() > 0);
            }
            lanes.insert(name.to_owned(), Arc::downgrade(&lane));
            lane
        })
    }

    pub fn keep_until(&self, seq: u64, share: Share) {
        let mut taken = self.taken.lock();
        if seq > taken.folded {
            taken.shares.push_back((seq, share));
        }
    }

    pub fn free_up_to(&self, folded: u64) {
        let mut taken = self.taken.lock();
        taken.folded = folded;
        while taken.shares.pop_front_if(|(seq, _)| *seq <= folded).is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    async fn fill(backlog: &Backlog, lane: &str, seq: u64) {
        backlog.keep_until(seq, backlog.make_room(lane, LANE_BYTES).await.unwrap());
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_lane_waits_for_the_fold_and_holds_up_no_other() {
        let backlog = Backlog::default();
        fill(&backlog, "import", 7).await;
        backlog.free_up_to(6);
        assert!(backlog.make_room("mesh", 1000).now_or_never().flatten().is_some());
        assert!(backlog.make_room("import", 1).await.is_none());
        let (share, ()) = tokio::join!(backlog.make_room("import", 2 * LANE_BYTES), async { backlog.free_up_to(7) });
        assert!(share.is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn what_was_folded_before_its_acknowledgement_takes_no_room() {
        let backlog = Backlog::default();
        backlog.free_up_to(7);
        fill(&backlog, "import", 7).await;
        assert!(backlog.make_room("import", 1).await.is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn when_all_is_full_a_sender_is_refused_at_once() {
        let backlog = Backlog::default();
        for lane in 0..ALL_BYTES / LANE_BYTES {
            fill(&backlog, &lane.to_string(), lane as u64 + 1).await;
        }
        assert!(matches!(backlog.make_room("mesh", 1).now_or_never(), Some(None)));
        backlog.free_up_to(1);
        assert!(backlog.make_room("mesh", 1).await.is_some());
    }
}
