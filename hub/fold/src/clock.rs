//! Elapsed and watched time, and which hubs are watching.
//!
//! Deadlines are set on the *elapsed* clock, which never steps back. The *watched* clock also stands still in a
//! blind spell. Both count milliseconds.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tenko_schemas::Time;

const BLIND_AFTER: i64 = 3000;
/// Lets senders reconnect after a blind spell.
const GRACE: i64 = 10_000;
const HANDOVERS_KEPT: usize = 16;

/// A stretch of elapsed time in which signs of life may have been lost.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Gap {
    pub from: i64,
    pub to: i64,
}

impl Gap {
    /// When silence counts from, for something last heard at `seen`. Old news that only arrived in the gap gains nothing.
    pub fn restart(gap: Option<Self>, first_seen: i64, seen: i64) -> i64 {
        match gap {
            Some(gap) if first_seen < gap.to && (first_seen <= gap.from || seen >= gap.from) => seen.max(gap.to),
            _ => seen,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    /// The latest record's timestamp.
    pub now: Time,
    pub elapsed: i64,
    pub watched: i64,
    started: bool,
    last_tick: Option<i64>,
    blind_spell: Option<Gap>,
    /// The live hubs with their latest ticks, the longest-serving first.
    hubs: Vec<(CompactString, i64)>,
    /// When one of several hubs was found gone.
    handovers: Vec<i64>,
}

impl Clock {
    pub fn advance(&mut self, now: Time) {
        let gap = if self.started { now.0.saturating_sub(self.now.0).max(0) } else { 0 };
        let until_blind = self.last_tick.map_or(gap, |tick| (tick + BLIND_AFTER - self.elapsed).max(0));
        self.watched += gap.min(until_blind);
        self.elapsed += gap;
        (self.now, self.started) = (now, true);
    }

    pub fn tick(&mut self, hub: &str) {
        let now = self.elapsed;
        if let Some(tick) = self.last_tick.filter(|_| self.is_blind()) {
            self.blind_spell = Some(Gap { from: tick, to: now });
            self.hubs.clear();
        }
        self.last_tick = Some(now);
        let before = self.hubs.len();
        self.hubs.retain(|(_, tick)| now - tick <= BLIND_AFTER);
        if self.hubs.len() < before {
            self.handovers.drain(..self.handovers.len().saturating_sub(HANDOVERS_KEPT));
            self.handovers.push(now);
        }
        match self.hubs.iter_mut().find(|(name, _)| name == hub) {
            Some((_, tick)) => *tick = now,
            None => self.hubs.push((hub.into(), now)),
        }
    }

    fn is_blind(&self) -> bool {
        self.last_tick.is_some_and(|tick| self.elapsed - tick > BLIND_AFTER)
    }

    pub fn deadlines_may_fire(&self) -> bool {
        !self.is_blind() && self.blind_spell.is_none_or(|spell| self.elapsed >= spell.to + GRACE)
    }

    /// When silence counts from, for something last heard at `seen`.
    pub fn silence_from(&self, first_seen: i64, seen: i64) -> i64 {
        // Only the first handover restarts a silence, or a hub that keeps crashing would hide every hang.
        let handover = self.handovers.iter().find(|at| **at > seen.max(first_seen));
        Gap::restart(self.blind_spell, first_seen, seen).max(handover.copied().unwrap_or(seen))
    }

    /// What the watched clock read `age` ago.
    pub fn watched_before(&self, age: i64) -> i64 {
        let spell = match self.last_tick {
            Some(tick) if self.is_blind() => Some(Gap { from: tick, to: self.elapsed }),
            _ => self.blind_spell,
        };
        let blind = spell.map_or(0, |spell| (spell.to - (spell.from + BLIND_AFTER).max(self.elapsed - age)).max(0));
        self.watched - age + blind
    }

    /// The time of day at which the elapsed clock reads `elapsed`.
    pub fn time_of(&self, elapsed: i64) -> Time {
        Time(self.now.0 + (elapsed - self.elapsed))
    }

    pub fn hubs(&self) -> impl Iterator<Item = &str> {
        self.hubs.iter().map(|(name, _)| name.as_str())
    }
}
