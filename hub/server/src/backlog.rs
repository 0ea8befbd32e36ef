//! Slows senders to the pace of the fold. The log takes events several times as fast as they can be folded, and every
//! verdict waits behind them.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};

const ROOM_WAIT: Duration = Duration::from_secs(2);
/// Senders that are held up for longer than this are behind with their own beats.
const BRIEF: Duration = Duration::from_secs(2);
/// Waits that are closer together than this are one spell.
const SPELL_GAP: Duration = Duration::from_secs(1);

/// What this hub has logged and not yet folded, in bytes of JSON.
pub struct Backlog {
    room: Arc<Semaphore>,
    bytes: usize,
    /// With the `seq` whose folding frees each.
    taken: Mutex<VecDeque<(u64, Share)>>,
    /// When the latest spell of waiting began and ended.
    spell: Mutex<Option<(Instant, Instant)>>,
}

pub type Share = OwnedSemaphorePermit;

impl Backlog {
    pub fn new(bytes: usize) -> Self {
        Self { room: Arc::new(Semaphore::new(bytes)), bytes, taken: Mutex::default(), spell: Mutex::default() }
    }

    /// `None` if the fold makes no room in time.
    pub async fn make_room(&self, bytes: usize) -> Option<Share> {
        let wanted = bytes.min(self.bytes) as u32;
        if let Ok(share) = self.room.clone().try_acquire_many_owned(wanted) {
            return Some(share);
        }
        let start = Instant::now();
        let share = timeout(ROOM_WAIT, self.room.clone().acquire_many_owned(wanted)).await;
        let mut spell = self.spell.lock();
        let began = spell.filter(|(_, ended)| start < *ended + SPELL_GAP).map_or(start, |(began, _)| began);
        *spell = Some((began, Instant::now()));
        share.ok()?.ok()
    }

    pub fn keep_until(&self, seq: u64, share: Share) {
        self.taken.lock().push_back((seq, share));
    }

    pub fn free_up_to(&self, folded: u64) {
        let mut taken = self.taken.lock();
        while taken.pop_front_if(|(seq, _)| *seq <= folded).is_some() {}
    }

    /// Senders are being held up, and have been for more than a moment.
    pub fn is_slowing_senders(&self) -> bool {
        self.spell.lock().is_some_and(|(began, ended)| ended - began > BRIEF && ended.elapsed() < SPELL_GAP)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    async fn fill(backlog: &Backlog, seq: u64) {
        backlog.keep_until(seq, backlog.make_room(100).await.unwrap());
    }

    #[tokio::test(start_paused = true)]
    async fn a_sender_is_refused_until_its_predecessor_is_folded() {
        let backlog = Backlog::new(100);
        fill(&backlog, 7).await;
        backlog.free_up_to(6);
        assert!(backlog.make_room(1).await.is_none());
        backlog.free_up_to(7);
        assert!(backlog.make_room(1000).await.is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn only_waits_that_go_on_count_as_slowing_senders() {
        let backlog = Backlog::new(100);
        fill(&backlog, 0).await;
        let mut slowing = Vec::new();
        for seq in 0..4 {
            let fold = async {
                sleep(Duration::from_millis(600)).await;
                backlog.free_up_to(seq);
            };
            tokio::join!(fill(&backlog, seq + 1), fold);
            slowing.push(backlog.is_slowing_senders());
        }
        sleep(SPELL_GAP).await;
        slowing.push(backlog.is_slowing_senders());
        assert_eq!(slowing, [false, false, false, true, false]);
    }
}
