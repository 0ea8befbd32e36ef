//! When to look at each agent next.
//!
//! A sign of life only moves a deadline later, so it leaves the timer alone: the agent is woken early, found
//! well, and given its new deadline. Waking an agent needlessly changes nothing.

use std::collections::BTreeSet;

use crate::{Slot, health::NEVER};

#[derive(Default)]
pub struct Timers {
    queue: BTreeSet<(i64, Slot)>,
    by_slot: Vec<i64>,
}

impl Timers {
    #[inline]
    pub fn wake_by(&mut self, slot: Slot, due: i64) {
        if self.by_slot.len() <= slot as usize {
            self.by_slot.resize(slot as usize + 1, NEVER);
        }
        let set = &mut self.by_slot[slot as usize];
        if due < *set {
            self.queue.remove(&(*set, slot));
            self.queue.insert((due, slot));
            *set = due;
        }
    }

    pub fn of(&self, slot: Slot) -> Option<&i64> {
        self.by_slot.get(slot as usize)
    }

    pub fn pop_due(&mut self, now: i64) -> Option<Slot> {
        self.queue.first().filter(|(due, _)| *due <= now)?;
        let (_, slot) = self.queue.pop_first()?;
        self.by_slot[slot as usize] = NEVER;
        Some(slot)
    }
}
