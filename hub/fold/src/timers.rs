//! When to look at each agent next.
//!
//! A sign of life only moves a deadline later, so it leaves the timer alone: the agent is woken early, found
//! well, and given its new deadline. Waking an agent needlessly changes nothing.

use std::{collections::BTreeSet, time::Duration};

use crate::{Fold, Slot, health::NEVER};

/// With more timers than this in a second, reports keep the log busy.
const LOOKED_AT: usize = 256;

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

impl Fold {
    /// How long after the latest record an agent will need attention, if that is soon and waits for no vouch.
    pub fn next_alarm(&self, within: Duration) -> Option<Duration> {
        let (view, clock) = (&self.view, &self.view.core.clock);
        let end = clock.elapsed + within.as_millis() as i64;
        let soon = self.timers.queue.iter().take(LOOKED_AT).take_while(|(due, _)| *due < end);
        let agents = soon.filter_map(|(_, slot)| view.fleet.get(*slot));
        let unvouched = agents.filter(|agent| view.source(agent.source).feeds.is_empty());
        let verdicts = unvouched.flat_map(|agent| agent.coming_verdicts(&view.deadlines(agent)));
        let (first, _) = verdicts.filter(|(due, health)| *due < end && health.needs_attention()).min()?;
        clock.deadlines_may_fire().then(|| Duration::from_millis((first - clock.elapsed).max(0).unsigned_abs()))
    }
}
