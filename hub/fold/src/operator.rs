//! What an operator does: set the policy, acknowledge, silence and forget.

use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use tenko_schemas::{ChangeId, Health, Policy, Selector, Silence, limits};

use crate::{
    Slot, SourceId, Step, Told, View, budgets,
    budgets::Spent,
    expectations::{self, Attendance},
    health::NEVER,
    rules::{Pattern, Rules},
};

const NEEDING_ATTENTION: &[Health] = Health::ALL.split_at(Health::Unknown as usize).0;

/// A silence in force.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Muting {
    pub id: String,
    pub selector: Selector,
    pub note: String,
    pub length: i64,
    /// On the elapsed clock.
    pub until: i64,
    #[serde(skip)]
    pattern: OnceLock<Pattern>,
}

impl Muting {
    pub fn pattern(&self) -> &Pattern {
        self.pattern.get_or_init(|| Pattern::new(&self.selector))
    }
}

impl Step<'_> {
    fn slots_with(&self, healths: &[Health]) -> Vec<Slot> {
        self.fold.view.fleet.with_health(healths).map(|(slot, _)| slot).collect()
    }

    fn settle_sources(&mut self) {
        (0..self.core().sources.len() as SourceId).for_each(|source| self.settle_source(source, false));
    }

    pub(crate) fn set_policy(&mut self, policy: &Policy) {
        if let Err(error) = policy.validate() {
            return self.refuse(None, &error);
        }
        if self.fold.view.policy() == Some(policy) {
            return;
        }
        let View { core, fleet, rules } = &mut self.fold.view;
        let former = std::mem::replace(rules, Arc::new(Rules::new(policy.clone())));
        let unchanged =
            rules.allowances.iter().filter(|allowance| former.allowances.iter().any(|it| it.is_as(allowance)));
        let unchanged: Vec<u64> = unchanged.map(|allowance| allowance.key).collect();
        core.policy = serde_json::to_string(policy).ok().map(Arc::from);
        // With its level forgotten, the next spend tells how a changed budget stands.
        let renewed = |spent: &Spent| if unchanged.contains(&spent.key) { *spent } else { spent.untold() };
        let kept = |key: u64| core.spent.iter().find(|spent| spent.key == key).map_or(Spent::new(key), renewed);
        core.spent = rules.allowances.iter().map(|allowance| kept(allowance.key)).collect();
        core.attendance = vec![Attendance::default(); rules.expectations.len()];
        let slots: Vec<Slot> = fleet.with_health(Health::OF_AGENTS).map(|(slot, _)| slot).collect();
        for &slot in &slots {
            let View { core, fleet, rules } = &mut self.fold.view;
            if let Some(agent) = fleet.entry(slot) {
                agent.thresholds = rules.thresholds(&core.sources[agent.source as usize].name, agent);
                agent.expectations = 0;
                agent.spent.iter_mut().for_each(|spent| *spent = renewed(spent));
            }
            self.enrol(slot);
        }
        self.due.extend(slots);
        let expected: Vec<_> = policy.expectations.iter().map(expectations::address).collect();
        let outdated = self.findings_where(|address, raised| match raised.finding.name.as_str() {
            budgets::FINDING => {
                raised.expires.is_some() && !unchanged.iter().any(|key| address.1.starts_with(&budgets::prefix(*key)))
            }
            expectations::FINDING => address.1.starts_with("missing:") && !expected.contains(address),
            _ => false,
        });
        outdated.iter().for_each(|address| self.clear_finding(address, true));
        self.settle_sources();
    }

    pub(crate) fn acknowledge(&mut self, incidents: &[ChangeId]) {
        let incidents: HashSet<_> = incidents.iter().copied().collect();
        let is_named =
            |told: &Told| !told.acknowledged && told.open_incident().is_some_and(|id| incidents.contains(&id));
        let take = |told: &mut Told| is_named(told) && !std::mem::replace(&mut told.acknowledged, true);
        let named = self.fold.view.fleet.with_health(NEEDING_ATTENTION).filter(|(_, agent)| is_named(&agent.told));
        for slot in named.map(|(slot, _)| slot).collect::<Vec<_>>() {
            if self.fold.view.fleet.entry(slot).as_mut().is_some_and(|agent| take(&mut agent.told)) {
                self.settle(slot, false, true);
            }
        }
        for source in 0..self.core().sources.len() as SourceId {
            if take(&mut self.core().source_mut(source).told) {
                self.settle_source(source, true);
            }
        }
        self.update_findings(|told, _| take(told));
    }

    pub(crate) fn silence(&mut self, silence: &Silence) {
        let Silence { id, selector, length, note } = silence.clone();
        let (length, until) = (length.millis(), self.core().clock.elapsed + length.millis());
        let silences = Arc::make_mut(&mut self.core().silences);
        silences.retain(|other| other.id != id);
        if length > 0 && silences.len() < limits::SILENCES {
            silences.push(Muting { id, selector, note, length, until, pattern: OnceLock::new() });
            self.fold.chores_due = self.fold.chores_due.min(until);
        }
        self.apply_silences();
    }

    /// Returns when the next one ends.
    pub(crate) fn expire_silences(&mut self) -> i64 {
        let now = self.core().clock.elapsed;
        if self.core().silences.iter().any(|silence| silence.until <= now) {
            Arc::make_mut(&mut self.core().silences).retain(|silence| silence.until > now);
            self.apply_silences();
        }
        self.core().silences.iter().map(|silence| silence.until).min().unwrap_or(NEVER)
    }

    fn apply_silences(&mut self) {
        self.due.extend(self.slots_with(NEEDING_ATTENTION));
        self.settle_sources();
        self.update_findings(|told, silenced| told.attention && told.silenced != silenced);
    }

    pub(crate) fn forget(&mut self, source: &str, agent: Option<&str>) {
        let Some(&id) = self.fold.source_ids.get(source) else { return };
        let (fleet, index) = (&self.fold.view.fleet, &self.fold.index);
        let mut slots: Vec<Slot> = match agent {
            Some(name) => index.find(fleet, id, name).into_iter().collect(),
            None => index.of_source(id).collect(),
        };
        slots.sort_unstable();
        for slot in slots {
            self.fold.view.fleet.entry(slot).iter_mut().for_each(|agent| agent.archived = true);
            self.judge(slot);
        }
        if agent.is_none() {
            for address in self.findings_where(|(of, _), _| of == source) {
                self.clear_finding(&address, true);
            }
            self.core().source_mut(id).told.archived = true;
            self.settle_source(id, true);
            let source = self.core().source_mut(id);
            (source.feeds, source.former_hosts, source.announced) = (Vec::new(), Vec::new(), false);
            source.told = Told { archived: true, since: source.told.since, ..Told::default() };
        }
    }
}
