//! Bringing an agent's health up to date, and telling of it.

use std::sync::Arc;

use tenko_schemas::{ChangeKind, Health};

use crate::{
    Agent, ChangeRecord, Core, Entry, Fold, Slot, Step, View,
    health::Deadlines,
    rules::{bits, mask},
};

/// A poll's news is always a little old, and is no backfill for that.
pub const BACKFILL_AFTER: i64 = 2000;

impl View {
    pub(crate) fn deadlines(&self, agent: &Agent) -> Deadlines {
        let feed = self.source(agent.source).feed_for(agent.host);
        agent.deadlines(&self.core.clock, feed.map(|(_, feed)| feed))
    }
}

impl Step<'_> {
    /// Settles an agent at the end of a record, when its deadlines can fire and it can be archived.
    pub(crate) fn judge(&mut self, slot: Slot) {
        self.settle(slot, true, false);
        if self.fold.view.fleet.get(slot).is_some_and(|agent| agent.archived) {
            self.record_spend(slot, self.fold.view.now(), true);
            let Fold { view, index, .. } = self.fold;
            if let Some(mut agent) = index.remove(&mut view.fleet, slot) {
                agent.archived_at = view.now();
                self.past.archive(&view.source(agent.source).name, agent);
            }
        }
    }

    /// Tells what is new of an agent, and sets its timer. With `always`, nothing new is told as an update.
    #[inline]
    pub(crate) fn settle(&mut self, slot: Slot, record_is_over: bool, always: bool) {
        let Fold { view: View { core, fleet, rules }, timers, parked, .. } = self.fold;
        let Some(agent) = fleet.entry(slot) else { return };
        let (clock, source) = (&core.clock, &core.sources[agent.source as usize]);
        let (now, feed) = (clock.elapsed, source.feed_for(agent.host));
        let deadlines = agent.deadlines(clock, feed.map(|(_, feed)| feed));
        let is_new = !agent.is_announced() || agent.told.archived;
        let may_fire = record_is_over && clock.deadlines_may_fire();
        let is_ancient = (is_new || agent.state.is_ended()) && now >= deadlines.archive;
        agent.archived |= is_ancient || (may_fire && now >= deadlines.archive);
        let is_vouched_for = feed.is_none_or(|(feed, _)| self.vouched.contains(&(agent.source, feed)));
        if (may_fire && is_vouched_for) || (record_is_over && is_ancient) {
            agent.raise_verdicts(&deadlines, now);
        }
        agent.unsettled &= !record_is_over;

        let verdict_due = agent.next_verdict(&deadlines);
        if verdict_due <= now && feed.is_some() {
            parked.entry(agent.source).or_default().insert(slot);
            timers.wake_by(slot, deadlines.archive);
        } else if !agent.archived {
            timers.wake_by(slot, verdict_due.min(deadlines.archive));
        }

        let (health, told) = (agent.health(feed.is_some_and(|(_, feed)| feed.down)), &agent.told);
        // With no vouch to miss, an agent's own silence is all that shows a closed laptop.
        let is_away =
            matches!(health, Health::Hung | Health::Lost) && feed.is_none() && rules.is_intermittent(&source.name);
        let health = if is_away { Health::Unknown } else { health };
        let silenced = || core.is_silenced(&source.name, agent.profile.role.as_deref(), Some(&agent.name));
        let kind = if told.state != Some(agent.state) || told.health != health {
            ChangeKind::Change
        } else if always || told.archived != agent.archived || (told.attention && told.silenced != silenced()) {
            ChangeKind::Update
        } else {
            return;
        };
        let record = tell(core, agent, kind, health, &deadlines);
        fleet.mark(slot, (!record.told.archived).then_some(health));
        self.past.record(Entry::Change(Arc::new(record)));
    }

    /// Finds the budgets and expectations that select an agent.
    pub(crate) fn enrol(&mut self, slot: Slot) {
        let View { core, fleet, rules } = &mut self.fold.view;
        let Some(agent) = fleet.entry(slot) else { return };
        count(core, agent, -1);
        let source = &core.sources[agent.source as usize].name;
        agent.budgets = mask(rules.allowances.iter().map(|allowance| &allowance.pattern), source, agent);
        agent.expectations = mask(rules.expectations.iter(), source, agent);
        count(core, agent, 1);
    }
}

/// Adds an agent to the counts as it was last told of, or takes it out of them.
fn count(core: &mut Core, agent: &Agent, amount: i32) {
    let Some(state) = agent.told.state.filter(|_| !agent.told.archived) else { return };
    let health = agent.told.health;
    core.counts.add(state, health, amount);
    core.source_mut(agent.source).counts.add(state, health, amount);
    if !state.is_ended() && !matches!(health, Health::Hung | Health::Lost) {
        bits(agent.expectations).for_each(|expectation| core.attendance[expectation].alive += amount);
    }
}

fn tell(core: &mut Core, agent: &mut Agent, kind: ChangeKind, health: Health, deadlines: &Deadlines) -> ChangeRecord {
    let id = core.next_change();
    let was = agent.is_announced().then(|| agent.told.was());
    let (was_archived, new_state) = (agent.told.archived, agent.told.state != Some(agent.state));
    count(core, agent, -1);
    let (clock, source) = (&core.clock, core.sources[agent.source as usize].name.clone());
    let mut backfill = false;
    if kind == ChangeKind::Change {
        let onset = match health {
            Health::Hung | Health::Lost => deadlines.silent,
            Health::Stalled => deadlines.stall,
            Health::Late => deadlines.late,
            _ if new_state => agent.state_since,
            _ if health == Health::Unknown || agent.told.health == Health::Unknown => clock.elapsed,
            _ => agent.seen,
        };
        backfill = onset < agent.first_seen - BACKFILL_AFTER;
        agent.told.since = clock.time_of(onset.min(clock.elapsed));
        agent.told.reason = agent.reason(health, deadlines, clock);
    }
    agent.told.turn(id, health, health.needs_attention() && !agent.archived);
    (agent.told.state, agent.told.archived) = (Some(agent.state), agent.archived);
    agent.told.silenced = core.is_silenced(&source, agent.profile.role.as_deref(), Some(&agent.name));
    count(core, agent, 1);
    if was.is_none() {
        agent.first_change = id;
    }
    ChangeRecord {
        id,
        kind,
        seq: core.seq,
        source,
        agent: Some(agent.name.clone()),
        agent_number: agent.first_change.number,
        previous: std::mem::replace(&mut agent.last_change, id.number),
        told: agent.told.clone(),
        was,
        was_archived,
        backfill,
        at: agent.said_at.filter(|_| new_state),
        status: agent.status.clone(),
        profile: agent.profile.clone(),
        finding: None,
    }
}
