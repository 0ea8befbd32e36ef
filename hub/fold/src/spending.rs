//! Handing totals to history: once a minute, so that history grows with spend and not with reports.

use serde::{Deserialize, Serialize};
use tenko_schemas::Time;

use crate::{Entry, Slot, SourceId, Step, Totals, View};

pub const MINUTE: i64 = 60_000;

/// Whose totals they are. An agent is known by the number of its first change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Account {
    Source(SourceId),
    Agent(u64),
}

/// Totals rose from `before` to `after` in the minute that ends at `time`.
#[derive(Clone, Copy, Debug)]
pub struct Spend {
    pub time: Time,
    pub account: Account,
    pub before: Totals,
    pub after: Totals,
    /// The agent was archived at `time`, which cut the minute short. It may have spent nothing.
    pub is_last: bool,
}

/// The totals that history has, and the time of the [`Spend`] that gave them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Recorded {
    pub totals: Totals,
    pub time: Time,
}

impl Recorded {
    fn raise(&mut self, account: Account, after: Totals, time: Time, is_last: bool) -> Entry {
        let before = std::mem::replace(self, Self { totals: after, time }).totals;
        Entry::Spend(Spend { time, account, before, after, is_last })
    }
}

impl Step<'_> {
    /// Ends the minute of the latest record, if `next` is in another.
    #[inline]
    pub(crate) fn close_minute(&mut self, next: Time) {
        let minute = self.fold.view.now().0.div_euclid(MINUTE);
        if next.0.div_euclid(MINUTE) == minute {
            return;
        }
        let View { core, rules, .. } = &mut self.fold.view;
        core.horizon.advance(next, rules.policy.keep_history);
        let end = Time((minute + 1) * MINUTE);
        let mut spenders = std::mem::take(&mut self.fold.spenders);
        spenders.sort_unstable();
        for slot in spenders {
            self.record_spend(slot, end, false);
        }
        let behind = self.fold.view.sources().filter(|(_, source)| source.totals != source.recorded.totals);
        for id in behind.map(|(id, _)| id).collect::<Vec<_>>() {
            let source = self.fold.view.core.source_mut(id);
            self.past.record(source.recorded.raise(Account::Source(id), source.totals, end, false));
        }
    }

    pub(crate) fn record_spend(&mut self, slot: Slot, time: Time, is_last: bool) {
        if let Some(agent) = self.fold.view.fleet.entry(slot)
            && (is_last || agent.totals != agent.recorded.totals)
        {
            let account = Account::Agent(agent.first_change.number);
            self.past.record(agent.recorded.raise(account, agent.totals, time, is_last));
        }
    }
}
