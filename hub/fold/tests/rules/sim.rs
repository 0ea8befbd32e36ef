//! A log in virtual time, with one hub that ticks every second. Times are seconds from the start.

use serde_json::{Value, json};
use tenko_fold::{Entry, Fold, MemoryPast};
use tenko_schemas::{Change, ChangeKind, Health, HubEvent, Time, api, record, record::Item, subjects};

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
/// 2027-01-04 00:00 UTC, a Monday.
const START: i64 = 1_799_020_800;

#[derive(Default)]
pub struct Sim {
    pub fold: Fold,
    past: MemoryPast,
    seq: u64,
    pub now: i64,
    pub hubs: Vec<&'static str>,
    /// Of every kind.
    pub told: Vec<Change>,
}

pub fn working(agent: &str) -> Value {
    status(agent, "working")
}

pub fn status(agent: &str, state: &str) -> Value {
    json!({"agent": agent, "state": state})
}

pub fn beat(agent: &str) -> Value {
    json!({"agent": agent, "kind": "heartbeat"})
}

pub fn vouch() -> Value {
    json!({"kind": "source", "up": true})
}

pub fn with(mut event: Value, more: Value) -> Value {
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

pub fn fleet(size: usize, event: impl Fn(&str) -> Value) -> Vec<Value> {
    (0..size).map(|number| event(&format!("a{number}"))).collect()
}

pub fn second(time: Time) -> i64 {
    time.0 / 1000 - START
}

impl Sim {
    pub fn new() -> Self {
        let mut sim = Self { hubs: vec!["hub"], ..Self::default() };
        sim.tick();
        sim
    }

    pub fn with_policy(policy: Value) -> Self {
        let mut sim = Self::new();
        sim.operate(json!({"kind": "policy", "policy": policy}));
        sim
    }

    fn record(&mut self, fill: impl FnOnce(&mut dyn FnMut(Item))) {
        self.seq += 1;
        let mut step = self.fold.begin(self.seq, Time((START + self.now) * 1000), &mut self.past);
        fill(&mut |item| step.apply(item));
        step.end();
        for entry in self.past.entries.drain(..) {
            if let Entry::Change(change) = entry {
                self.told.push(change.to_change());
            }
        }
    }

    pub fn tick(&mut self) {
        for hub in self.hubs.clone() {
            self.record(|apply| apply(Item::Hub(&HubEvent::Tick { hub: hub.into() })));
        }
    }

    pub fn operate(&mut self, event: Value) {
        self.record(|apply| apply(Item::Hub(&serde_json::from_value(event).unwrap())));
    }

    pub fn raw(&mut self, subject: &str, payload: &[u8]) {
        self.record(|apply| record::decode(subject, payload, apply));
    }

    /// One record. The source is `s` unless an event gives another.
    pub fn send_all(&mut self, events: impl IntoIterator<Item = Value>) {
        let lines: String = events.into_iter().map(|it| format!("{}\n", with(json!({"source": "s"}), it))).collect();
        let refused = self.fold.view().core.refused;
        self.raw(subjects::POSTED, lines.as_bytes());
        assert_eq!(self.fold.view().core.refused, refused, "refused: {lines}");
    }

    pub fn send(&mut self, event: Value) {
        self.send_all([event]);
    }

    pub fn until(&mut self, end: i64) {
        while self.now < end {
            // Ticks 3 s apart leave no blind spell, and shorten the long waits.
            self.now += if end - self.now > 2 * HOUR { 3 } else { 1 };
            self.tick();
        }
    }

    /// Sends `events` every `period`, up to `end`.
    pub fn repeat(&mut self, period: i64, end: i64, events: &[Value]) {
        while self.now + period <= end {
            self.until(self.now + period);
            self.send_all(events.to_vec());
        }
        self.until(end);
    }

    /// The log's clock moves, with no tick on the way.
    pub fn jump(&mut self, seconds: i64) {
        self.now += seconds;
        self.tick();
    }

    pub fn agent(&self, name: &str) -> api::Agent {
        self.fold.view().describe(self.fold.agent("s", name).expect("a live agent"))
    }

    pub fn is_live(&self, name: &str) -> bool {
        self.fold.agent("s", name).is_some()
    }

    pub fn source(&self) -> api::Source {
        self.fold.view().describe_sources().sources.remove(0)
    }

    pub fn summary(&self) -> api::Summary {
        self.fold.view().summary()
    }

    pub fn findings(&self) -> Vec<api::OpenFinding> {
        self.fold.view().describe_findings().findings
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.told.iter().filter(|change| change.kind == ChangeKind::Change)
    }

    pub fn last(&self) -> &Change {
        self.told.last().unwrap()
    }

    /// When an agent took each health.
    pub fn story(&self, agent: &str) -> Vec<(i64, Health)> {
        let own = self.changes().filter(|change| change.agent.as_deref() == Some(agent));
        own.map(|change| (second(change.time), change.health)).collect()
    }

    /// Each beginning of a need of attention: when, whose (the source's, for its own), and which.
    pub fn alarms(&self) -> Vec<(i64, &str, Health)> {
        let raised = self.told.iter().filter(|change| change.attention && !change.was.is_some_and(|it| it.attention));
        raised.map(|it| (second(it.time), it.agent.as_deref().unwrap_or(&it.source), it.health)).collect()
    }
}
