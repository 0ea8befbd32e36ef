//! What an event says of an agent.

use std::sync::Arc;

use tenko_schemas::{Event, Health, Kind, Seconds, limits};

use crate::{
    Agent, Entry, Fold, Note, NoteBody, Profile, Slot, SourceId, Status, Step, Totals, View, agent::boxed,
    clock::Clock, health::Quiet, source::host_hash,
};

/// What an event did beside being a sign of life.
#[derive(Default)]
struct Effect {
    progress: bool,
    spent: Totals,
    note: Option<NoteBody>,
    /// Its thresholds may be others now.
    new_terms: bool,
    new_role: bool,
}

impl Step<'_> {
    pub(crate) fn hear_agent(&mut self, source: SourceId, event: &Event) {
        let age = event.age.map_or(0, Seconds::millis);
        let Some(slot) = self.admit(source, event, age) else {
            return self.refuse(Some(source), &format!("the hub holds its limit of {} live agents", limits::AGENTS));
        };
        let replaces_unsettled = |agent: &Agent| agent.unsettled && event.state.is_some_and(|it| it != agent.state);
        if self.fold.view.fleet.get(slot).is_some_and(replaces_unsettled) {
            self.settle(slot, false, false);
        }
        let View { core, fleet, rules } = &mut self.fold.view;
        let Some(agent) = fleet.entry(slot) else { return };
        let (clock, source_name) = (&core.clock, &core.sources[source as usize].name);
        let seen = clock.elapsed - age;
        let effect = match event.kind() {
            Kind::Status => agent.take_status(event, seen),
            Kind::Activity => activity(event),
            Kind::Usage => agent.take_usage(event),
            _ => Effect { progress: event.progress == Some(true), ..Effect::default() },
        };
        if effect.new_terms || !agent.is_announced() {
            self.fold.shared.dedupe(agent);
        }
        agent.take_sign_of_life(event, clock, age, effect.progress);
        if effect.new_terms || effect.new_role {
            agent.thresholds = rules.thresholds(source_name, agent);
        }
        agent.lift_verdicts(clock);
        let has_spent = effect.spent != Totals::default();
        if has_spent {
            self.fold.spenders.extend((agent.totals == agent.recorded.totals).then_some(slot));
            agent.totals.add(&effect.spent);
        }
        // What follows old news in the same record may show that the agent was well all along.
        let waits = age > 0 || agent.archived;
        if waits && !std::mem::replace(&mut agent.unsettled, true) {
            self.due.push(slot);
        }
        let (budgets, announced) = (agent.budgets, agent.is_announced());
        if has_spent || event.parent.is_some() {
            fleet.widen_bounds(slot);
        }
        if effect.new_role {
            self.enrol(slot);
        }
        if has_spent {
            self.core().totals.add(&effect.spent);
            self.core().source_mut(source).totals.add(&effect.spent);
            if budgets != 0 || effect.new_role {
                self.charge_budgets(slot, &effect.spent, age);
            }
        }
        if !waits || (effect.new_role && announced) {
            self.settle(slot, false, effect.new_role);
        }
        if let Some(body) = effect.note {
            self.note(slot, event, age, body);
        }
    }

    /// Finds the agent among the live ones, in the archive, or makes it.
    #[inline]
    fn admit(&mut self, source: SourceId, event: &Event, age: i64) -> Option<Slot> {
        let name = event.agent.as_deref()?;
        let Fold { view: View { core, fleet, rules }, index, .. } = self.fold;
        if let Some(slot) = index.find(fleet, source, name) {
            return Some(slot);
        }
        if index.count(fleet) >= limits::AGENTS {
            return None;
        }
        let archived = self.past.unarchive(&event.source, name).filter(|it| it.archived_at >= core.horizon.time);
        let mut agent = archived.unwrap_or_else(|| Agent::new(name, source, &core.clock, age));
        agent.thresholds = rules.thresholds(&event.source, &agent);
        let slot = index.insert(fleet, agent);
        self.enrol(slot);
        Some(slot)
    }

    fn note(&mut self, slot: Slot, event: &Event, age: i64, body: NoteBody) {
        let View { core, fleet, .. } = &mut self.fold.view;
        let Some(agent) = fleet.entry(slot) else { return };
        core.last_note += 1;
        self.past.record(Entry::Note(Note {
            number: core.last_note,
            previous: std::mem::replace(&mut agent.last_note, core.last_note),
            after_change: agent.last_change,
            seq: core.seq,
            logged: core.clock.now,
            time: core.clock.time_of(core.clock.elapsed - age),
            at: event.at,
            body,
        }));
    }
}

fn activity(event: &Event) -> Effect {
    let note = NoteBody::Activity {
        name: event.name.as_deref().unwrap_or_default().into(),
        ok: event.ok,
        error: boxed(&event.error),
        run: boxed(&event.run),
        detail: event.detail.as_ref().map(|detail| detail.get().into()),
    };
    Effect { progress: event.progress != Some(false), note: Some(note), ..Effect::default() }
}

impl Agent {
    #[inline]
    fn take_status(&mut self, event: &Event, seen: i64) -> Effect {
        let state = event.state.unwrap_or_default();
        let reading = self.processes.read(event, state);
        let progress = reading.restarted || reading.spent.tokens() > 0;
        let mut effect = Effect { spent: reading.spent, progress, ..Effect::default() };
        if !reading.is_present {
            return effect;
        }
        let (new_state, same_work) = (state != self.state, self.status.has_work_of(event));
        if new_state || reading.restarted || self.archived {
            (self.state_since, self.said_at) = (seen, event.at);
        }
        self.state = state;
        self.archived &= seen <= self.seen && !new_state;
        effect.progress |= new_state || !same_work;
        effect.new_role = Profile::update(&mut self.profile, event);
        effect.new_terms = new_state;
        if !same_work || !self.status.has_rest_of(event) {
            let (was, now) = (&self.status, Arc::new(Status::of(event)));
            // The change that announces an agent carries its task and holdings.
            let moved_on =
                (self.is_announced() || self.unsettled) && (was.task != now.task || was.holding != now.holding);
            effect.note = (moved_on || was.step != now.step).then(|| NoteBody::Status(now.clone()));
            (self.status, effect.new_terms) = (now, true);
        }
        effect
    }

    fn take_usage(&mut self, event: &Event) -> Effect {
        if event.model.is_some() && self.profile.model.as_deref() != event.model.as_deref() {
            Arc::make_mut(&mut self.profile).model = boxed(&event.model);
        }
        Effect { progress: true, spent: Totals::of_usage(event), ..Effect::default() }
    }

    #[inline]
    fn take_sign_of_life(&mut self, event: &Event, clock: &Clock, age: i64, is_progress: bool) {
        let seen = clock.elapsed - age;
        if seen > self.seen {
            // The time that an intermittent source was away is no lack of progress.
            if self.quiet == Quiet::Silent && self.told.health == Health::Unknown {
                self.progress = (self.progress + (seen - self.seen)).min(clock.watched);
            }
            (self.seen, self.last_seen_at) = (seen, clock.time_of(seen));
            self.archived &= self.state.is_ended();
        }
        // At first sight nothing was watched yet, so there is no blind spell to allow for.
        let progress = if self.is_announced() { clock.watched_before(age) } else { clock.watched - age };
        if is_progress && progress >= self.progress {
            (self.progress, self.last_progress_at) = (progress, clock.time_of(seen));
        }
        if let Some(host) = event.via.as_deref().or_else(|| event.labels.as_ref()?.get("host")) {
            self.host = host_hash(host);
        }
    }
}
