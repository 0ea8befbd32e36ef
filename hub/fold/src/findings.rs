//! Things that are wrong, and are not one agent's health.

use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tenko_schemas::{ChangeKind, Event, Finding, Health, Seconds, Selector, check_source_name, limits};

use crate::{ChangeRecord, Entry, SourceId, Step, Told, health::NEVER};

/// A larger `detail` is dropped, because every open finding is in every checkpoint.
const DETAIL_BYTES: usize = 16 * 1024;
/// The source of the hub's own findings that belong to no one source.
const HUB: &str = "tenko";

/// A source's name and a finding's key.
pub type Address = (CompactString, String);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Raised {
    pub finding: Finding,
    /// JSON.
    pub detail: Option<Box<str>>,
    pub told: Told,
    /// On the elapsed clock.
    pub expires: Option<i64>,
}

/// The source under which the hub files a finding about what `selector` picks.
pub fn home_of(selector: &Selector) -> &str {
    selector.source.as_deref().filter(|source| check_source_name(source).is_ok()).unwrap_or(HUB)
}

impl Step<'_> {
    pub(crate) fn hear_finding(&mut self, source: SourceId, event: &Event) {
        let text = |text: &Option<tenko_schemas::Text>| text.as_deref().map(String::from);
        let (key, name) = (text(&event.key).unwrap_or_default(), text(&event.name).unwrap_or_default());
        let address = (CompactString::from(&*event.source), key.clone());
        if event.open == Some(false) {
            return self.clear_finding(&address, false);
        }
        let findings = &self.core().findings;
        if findings.len() >= limits::FINDINGS && !findings.contains_key(&address) {
            return self.refuse(Some(source), &format!("the hub holds its limit of {} findings", limits::FINDINGS));
        }
        let message = text(&event.message).unwrap_or_else(|| name.clone());
        let finding = Finding { key, name, subject: text(&event.subject).or_else(|| text(&event.agent)), message };
        let detail = event.detail.as_deref().map(|detail| detail.get()).filter(|json| json.len() <= DETAIL_BYTES);
        let raised = Raised { finding, detail: detail.map(Box::from), ..Raised::default() };
        self.raise_finding(&event.source, raised, event.attention != Some(false), event.age.map_or(0, Seconds::millis));
    }

    /// Raising an open finding again only renews its words, unless its need of attention changes.
    pub(crate) fn raise_finding(&mut self, source: &str, mut raised: Raised, attention: bool, age: i64) {
        let address = (CompactString::from(source), raised.finding.key.clone());
        self.fold.chores_due = self.fold.chores_due.min(raised.expires.unwrap_or(NEVER));
        let core = self.core();
        let told = core.findings.get(&address).map(|open| open.told.clone());
        let since = core.clock.time_of(core.clock.elapsed - age);
        raised.told = told.clone().unwrap_or(Told { since, health: Health::Ok, ..Told::default() });
        raised.told.reason = raised.finding.message.as_str().into();
        if told.is_none_or(|told| told.attention != attention) {
            self.tell_finding(source, &mut raised, ChangeKind::Finding, Health::Finding, attention);
        }
        Arc::make_mut(&mut self.core().findings).insert(address, raised);
    }

    pub(crate) fn clear_finding(&mut self, address: &Address, forgotten: bool) {
        if self.core().findings.contains_key(address)
            && let Some(mut raised) = Arc::make_mut(&mut self.core().findings).remove(address)
        {
            (raised.told.archived, raised.told.since) = (forgotten, self.fold.view.now());
            self.tell_finding(&address.0, &mut raised, ChangeKind::Finding, Health::Ok, false);
        }
    }

    /// Tells, as an update, of each open finding that `update` picks and may change.
    pub(crate) fn update_findings(&mut self, update: impl Fn(&mut Told, bool) -> bool) {
        let mut findings = std::mem::take(&mut self.core().findings);
        for ((source, _), raised) in Arc::make_mut(&mut findings) {
            let silenced = self.core().is_silenced(source, None, raised.finding.subject.as_deref());
            if update(&mut raised.told, silenced) {
                self.tell_finding(source, raised, ChangeKind::Update, Health::Finding, raised.told.attention);
            }
        }
        self.core().findings = findings;
    }

    pub(crate) fn findings_where(&self, picks: impl Fn(&Address, &Raised) -> bool) -> Vec<Address> {
        let picked = self.fold.view.core.findings.iter().filter(|(address, raised)| picks(address, raised));
        picked.map(|(address, _)| address.clone()).collect()
    }

    /// Returns when the next one expires.
    pub(crate) fn expire_findings(&mut self) -> i64 {
        let now = self.core().clock.elapsed;
        for address in self.findings_where(|_, raised| raised.expires.is_some_and(|expires| expires <= now)) {
            self.clear_finding(&address, false);
        }
        self.core().findings.values().filter_map(|raised| raised.expires).min().unwrap_or(NEVER)
    }

    fn tell_finding(&mut self, source: &str, raised: &mut Raised, kind: ChangeKind, health: Health, attention: bool) {
        let core = self.core();
        let (id, told) = (core.next_change(), &mut raised.told);
        let was = (told.health == Health::Finding).then(|| told.was());
        told.turn(id, health, attention);
        told.silenced = core.is_silenced(source, None, raised.finding.subject.as_deref());
        let record = ChangeRecord {
            id,
            kind,
            seq: core.seq,
            source: source.into(),
            told: told.clone(),
            was,
            backfill: was.is_none() && told.since.0 < id.time.0 - crate::settle::BACKFILL_AFTER,
            finding: Some(Box::new(raised.finding.clone())),
            ..ChangeRecord::default()
        };
        self.past.record(Entry::Change(Arc::new(record)));
    }
}
