//! Turning the running counters of an agent's processes into totals that never fall.

use serde::{Deserialize, Serialize};
use tenko_schemas::{Event, State};
use xxhash_rust::xxh3::xxh3_64;

const EARLIER_KEPT: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub tokens_in: u64,
    pub tokens_out: u64,
    pub tokens_cached: u64,
    pub cost_usd: f64,
}

impl Totals {
    pub fn add(&mut self, more: &Self) {
        self.tokens_in = self.tokens_in.saturating_add(more.tokens_in);
        self.tokens_out = self.tokens_out.saturating_add(more.tokens_out);
        self.tokens_cached = self.tokens_cached.saturating_add(more.tokens_cached);
        self.cost_usd += more.cost_usd;
    }

    pub fn tokens(&self) -> u64 {
        self.tokens_in.saturating_add(self.tokens_out)
    }

    pub(crate) fn of_usage(event: &Event) -> Self {
        Self {
            tokens_in: event.tokens_in.unwrap_or(0),
            tokens_out: event.tokens_out.unwrap_or(0),
            tokens_cached: event.tokens_cached.unwrap_or(0),
            cost_usd: event.cost_usd.unwrap_or(0.0),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Process {
    /// A hash of its `instance`; 0 for none.
    instance: u64,
    counters: [u64; 2],
    ended: Option<State>,
}

impl Process {
    fn raise(&mut self, event: &Event) -> Totals {
        let mut rise = |index: usize, given: Option<u64>| {
            let rise = given.unwrap_or(0).saturating_sub(self.counters[index]);
            self.counters[index] += rise;
            rise
        };
        Totals { tokens_in: rise(0, event.tokens_in), tokens_out: rise(1, event.tokens_out), ..Totals::default() }
    }
}

/// The process that speaks for an agent, and the last few that did, whose retries may still arrive.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Processes {
    current: Process,
    earlier: Box<[Process]>,
}

/// What a status means, given who sent it.
pub struct Reading {
    pub spent: Totals,
    /// False if its process has ended or been replaced, so that it no longer says what the agent is doing.
    pub is_present: bool,
    pub restarted: bool,
}

impl Processes {
    pub fn read(&mut self, event: &Event, state: State) -> Reading {
        let Some(instance) = &event.instance else {
            let given = [event.tokens_in, event.tokens_out];
            let restarted = given.iter().zip(self.current.counters).any(|(now, was)| now.is_some_and(|now| now < was));
            if restarted {
                self.current.counters = [0; 2];
            }
            return Reading { spent: self.current.raise(event), is_present: true, restarted };
        };
        let instance = xxh3_64(instance.as_bytes());
        let restarted = instance != self.current.instance;
        if restarted {
            match self.earlier.iter_mut().find(|earlier| earlier.instance == instance) {
                // It ran beside its successor, and has outlived it.
                Some(earlier) if earlier.ended.is_none() && !state.is_ended() && self.current.ended.is_some() => {
                    std::mem::swap(earlier, &mut self.current);
                }
                Some(earlier) => {
                    earlier.ended = earlier.ended.or(state.is_ended().then_some(state));
                    return Reading { spent: earlier.raise(event), is_present: false, restarted: false };
                }
                None => {
                    let replaced = std::mem::replace(&mut self.current, Process { instance, ..Process::default() });
                    let all = [replaced].into_iter().chain(self.earlier.iter().copied());
                    self.earlier = all.filter(|process| process.instance != 0).take(EARLIER_KEPT).collect();
                }
            }
        }
        let is_present = self.current.ended.is_none_or(|ended| ended == state);
        self.current.ended = self.current.ended.or(state.is_ended().then_some(state));
        Reading { spent: self.current.raise(event), is_present, restarted }
    }
}
