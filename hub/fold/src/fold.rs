//! One record at a time: its items first, then what is due.

use std::{collections::BTreeSet, sync::Arc};

use compact_str::CompactString;
use foldhash::HashMap;
use tenko_schemas::{Event, Health, HubEvent, Kind, Time, limits, record::Item};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::{
    Agent, CopyOnWrite, Core, Entry, Page, Past, RunEvent, Slot, Source, SourceId, Told, View,
    fleet::{Fleet, Index},
    rules::Rules,
    sharing::Shared,
    timers::Timers,
};

/// Everything beside the view can be worked out from it, and has no say in what the fold concludes.
#[derive(Default)]
pub struct Fold {
    pub(crate) view: View,
    pub(crate) index: Index,
    pub(crate) source_ids: HashMap<CompactString, SourceId>,
    pub(crate) timers: Timers,
    /// Agents past a deadline, which wait for their source's next vouch.
    pub(crate) parked: HashMap<SourceId, BTreeSet<Slot>>,
    /// Agents whose totals may be ahead of history.
    pub(crate) spenders: Vec<Slot>,
    /// No source, silence or finding runs out before this.
    pub(crate) chores_due: i64,
    pub(crate) shared: Shared,
}

impl Fold {
    /// Goes on from a checkpoint.
    pub fn restore(core: Core, pages: Vec<Page>) -> Result<Self, serde_json::Error> {
        let policy = core.policy.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
        let view = View { core, fleet: Fleet::of(pages), rules: Arc::new(Rules::new(policy)) };
        let (mut timers, mut spenders) = (Timers::default(), Vec::new());
        for (slot, agent) in view.fleet.with_health(Health::OF_AGENTS) {
            let deadlines = view.deadlines(agent);
            timers.wake_by(slot, agent.next_verdict(&deadlines).min(deadlines.archive));
            spenders.extend((agent.totals != agent.recorded.totals).then_some(slot));
        }
        let source_ids = view.sources().map(|(id, source)| (source.name.clone(), id)).collect();
        Ok(Self { index: Index::of(&view.fleet), source_ids, timers, spenders, view, ..Self::default() })
    }

    /// The core, and the pages that have changed since the last call, with their numbers.
    pub fn checkpoint(&mut self) -> (Core, Vec<(u32, CopyOnWrite<Page>)>) {
        let Fleet { pages, dirty } = &mut self.view.fleet;
        let numbered = (0..).zip(pages.iter()).zip(dirty);
        let changed =
            numbered.filter_map(|((number, page), dirty)| std::mem::take(dirty).then(|| (number, page.clone())));
        (self.view.core.clone(), changed.collect())
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    /// A live agent.
    pub fn agent(&self, source: &str, name: &str) -> Option<&Agent> {
        self.view.fleet.get(self.index.find(&self.view.fleet, *self.source_ids.get(source)?, name)?)
    }

    /// Opens the record `seq`, which the log stamped with `time`.
    pub fn begin<'a>(&'a mut self, seq: u64, time: Time, past: &'a mut dyn Past) -> Step<'a> {
        let mut step = Step { fold: self, past, due: Vec::new(), vouched: Vec::new(), ticked: false, last_source: 0 };
        step.close_minute(time);
        let core = step.core();
        core.seq = seq;
        core.clock.advance(time);
        step
    }
}

/// A record that is being folded.
#[must_use = "a record is not folded until it is ended"]
pub struct Step<'a> {
    pub(crate) fold: &'a mut Fold,
    pub(crate) past: &'a mut dyn Past,
    /// Agents to settle when the record ends.
    pub(crate) due: Vec<Slot>,
    /// The feeds that vouched in this record.
    pub(crate) vouched: Vec<(SourceId, usize)>,
    ticked: bool,
    last_source: SourceId,
}

impl Step<'_> {
    pub fn apply(&mut self, item: Item<'_>) {
        match item {
            Item::Event(event, json) => self.apply_event(event, json),
            Item::Coming(events) => self.prefetch(events),
            Item::Hub(HubEvent::Tick { hub }) => {
                self.core().clock.tick(hub);
                self.ticked = true;
            }
            Item::Hub(HubEvent::Policy { policy }) => self.set_policy(policy),
            Item::Hub(HubEvent::Ack { incidents }) => self.acknowledge(incidents),
            Item::Hub(HubEvent::Silence(silence)) => self.silence(silence),
            Item::Hub(HubEvent::Forget { source, agent }) => self.forget(source, agent.as_deref()),
            Item::Hub(HubEvent::Refused { source, error }) => {
                let source = source.as_deref().and_then(|name| self.source_id(name));
                self.refuse(source, error);
            }
        }
    }

    pub fn end(mut self) {
        let clock = &self.fold.view.core.clock;
        let (now, may_fire) = (clock.elapsed, clock.deadlines_may_fire());
        if may_fire {
            if now >= self.fold.chores_due {
                self.fold.chores_due = self.expire_silences().min(self.expire_findings()).min(self.expire_feeds());
            }
            self.due.extend(std::iter::from_fn(|| self.fold.timers.pop_due(now)));
            for (source, _) in &self.vouched {
                self.due.extend(self.fold.parked.remove(source).into_iter().flatten());
            }
        }
        // In order of slot, so that the order of changes does not depend on when each timer was set.
        let mut due = std::mem::take(&mut self.due);
        due.sort_unstable();
        due.dedup();
        for slot in due {
            self.judge(slot);
        }
        if self.ticked && may_fire {
            self.check_expectations();
        }
    }

    #[inline]
    pub(crate) fn core(&mut self) -> &mut Core {
        &mut self.fold.view.core
    }

    fn apply_event(&mut self, event: &Event, json: &[u8]) {
        let Some(id) = self.source_id(&event.source) else { return self.refuse(None, "") };
        if self.is_duplicate(event) {
            return;
        }
        if let (Some(nesting), Kind::Usage | Kind::Nesting) = (&event.nesting, event.kind())
            && !self.settle_nesting(event, nesting)
        {
            return;
        }
        let core = self.core();
        core.events += 1;
        let source = core.source_mut(id);
        source.events += 1;
        source.told.archived = false;
        match event.kind() {
            Kind::Source => self.hear_source(id, event),
            Kind::Finding => self.hear_finding(id, event),
            Kind::Run | Kind::Operation => self.record_run_event(json),
            kind => {
                self.hear_agent(id, event);
                if kind == Kind::Activity && event.run.is_some() {
                    self.record_run_event(json);
                }
            }
        }
    }

    fn is_duplicate(&mut self, event: &Event) -> bool {
        // Each part seeds the hash of the next, so that no two lists of parts run together.
        let key = |parts: &[&str]| parts.iter().fold(0, |key, part| xxh3_128_with_seed(part.as_bytes(), key as u64));
        if let (Some(cursor), Some(position)) = (&event.cursor, event.position)
            && !self.past.advance_cursor(key(&[&event.source, cursor]), position)
        {
            return true;
        }
        let Some(id) = event.id.as_ref().filter(|id| !id.is_empty()) else { return false };
        // One agent's ids are neighbours, so the pages of those that have long ended stay on disk.
        let agent = key(&[&event.source, event.agent.as_deref().unwrap_or("")]);
        let key = agent >> 80 << 80 | xxh3_128_with_seed(id.as_bytes(), agent as u64) >> 48;
        !self.past.note_id(key, self.fold.view.now(), self.fold.view.horizon())
    }

    fn record_run_event(&mut self, json: &[u8]) {
        let view = &self.fold.view;
        self.past.record(Entry::Run(RunEvent { seq: view.core.seq, logged: view.now(), json: json.into() }));
    }

    #[inline]
    pub(crate) fn known_source(&self, name: &str) -> Option<SourceId> {
        match self.fold.view.core.sources.get(self.last_source as usize) {
            Some(last) if last.name == name => Some(self.last_source),
            _ => self.fold.source_ids.get(name).copied(),
        }
    }

    /// Makes the source if it is new. `None` past the limit.
    #[inline]
    fn source_id(&mut self, name: &str) -> Option<SourceId> {
        if let Some(known) = self.known_source(name) {
            self.last_source = known;
            return Some(known);
        }
        let Fold { view: View { core, .. }, source_ids, .. } = self.fold;
        if core.sources.len() < limits::SOURCES {
            source_ids.insert(name.into(), core.sources.len() as SourceId);
            let told = Told { since: core.clock.now, ..Told::default() };
            core.sources.push(CopyOnWrite::new(Source {
                name: name.into(),
                first_seen: told.since,
                told,
                ..Source::default()
            }));
        }
        self.last_source = *source_ids.get(name)?;
        Some(self.last_source)
    }

    pub(crate) fn refuse(&mut self, source: Option<SourceId>, error: &str) {
        self.core().refused += 1;
        if let Some(source) = source {
            let source = self.core().source_mut(source);
            source.refused += 1;
            source.last_refusal = Some(error.to_owned());
        }
    }
}
