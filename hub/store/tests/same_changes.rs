//! One log gives one list of changes, however it is folded.

mod lookback;

use std::{fs, path::Path};

use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};
use tenko_fold::{Entry, Fold, MemoryPast};
use tenko_schemas::{Change, Health, State, export, subjects};
use tenko_store::{AgentPaging, Filter, Position, Projection, Record};

const DAY: i64 = 86_400_000;

#[derive(Clone, Debug)]
enum Act {
    Send(Vec<Value>),
    Operate(Value),
    /// So many seconds, with a tick of these hubs in each.
    Watch(i64, &'static [&'static str]),
    /// Milliseconds with no tick.
    Jump(i64),
    Trouble(Trouble),
}

/// What befalls the hub that restarts.
#[derive(Clone, Copy, Debug)]
enum Trouble {
    Checkpoint,
    ReadHistory,
    Stop,
    Crash,
}

fn event() -> impl Strategy<Value = Value> {
    let promise = (option::of(select(&[2, 5, 30][..])), option::of(select(&[0, 20][..])));
    let words = (option::of(select(&["person", "resource"][..])), option::of(0..3_u8), option::of(0..2_u8));
    let status = (select(State::ALL), promise, words, option::of(0..50), option::weighted(0.3, 0..3_u8)).prop_map(
        |(state, (every, stall_after), (waiting_on, step, role), tokens, instance)| {
            let [step, role, instance] =
                [step, role, instance].map(|it: Option<u8>| it.map(|number| number.to_string()));
            json!({"state": state, "every": every, "stall_after": stall_after, "waiting_on": waiting_on,
                "step": step, "role": role, "tokens_in": tokens, "instance": instance})
        },
    );
    let body = prop_oneof![
        6 => status,
        2 => Just(json!({"kind": "heartbeat"})),
        1 => Just(json!({"kind": "activity", "name": "tool"})),
        2 => (0..30_u8, 0..6_u8).prop_map(|(n, id)| json!({"kind": "usage", "tokens_out": n, "id": id.to_string()})),
        1 => (0..9).prop_map(|position| json!({"kind": "usage", "tokens_in": 1, "cursor": "f", "position": position})),
        2 => prop::bool::weighted(0.8).prop_map(|up| json!({"kind": "source", "source": "b", "up": up})),
        1 => any::<bool>().prop_map(|open| json!({"kind": "finding", "name": "clash", "key": "k", "open": open})),
        1 => Just(json!({"state": "no such state"})),
    ];
    let age = option::weighted(0.2, select(&[1, 50, 200_000, 900_000][..]));
    (body, select(&["a", "b"][..]), 0..5_u8, age, select(&["x", "x", "x", "y"][..])).prop_map(
        |(body, source, agent, age, via)| {
            let mut event = json!({"source": source, "agent": agent.to_string(), "age": age, "via": via});
            event.as_object_mut().unwrap().extend(body.as_object().unwrap().clone());
            event
        },
    )
}

fn act() -> impl Strategy<Value = Act> {
    let operations = vec![
        json!({"kind": "silence", "id": "s", "source": "a", "for": 40}),
        json!({"kind": "forget", "source": "a", "agent": "1"}),
        json!({"kind": "forget", "source": "b"}),
        json!({"kind": "policy", "policy": {"defaults": {"every": 4}, "intermittent": ["b"]}}),
        json!({"kind": "policy", "policy": {
            "rules": [{"role": "1", "silent_after": 60}],
            "budgets": [{"tokens": 60, "per": "hour"}, {"role": "0", "tokens": 20, "per": "day", "each": true}],
            "expectations": [{"source": "a", "at_least": 3, "within": 5}],
        }}),
    ];
    let hubs: &[&[&str]] = &[&["one"], &["one"], &["one", "two"], &["two"]];
    prop_oneof![
        10 => vec(event(), 1..5).prop_map(Act::Send),
        2 => select(operations).prop_map(Act::Operate),
        6 => (1..40_i64, select(hubs)).prop_map(|(seconds, hubs)| Act::Watch(seconds, hubs)),
        2 => select(&[-5000, 700, 4000, DAY, 8 * DAY][..]).prop_map(Act::Jump),
        3 => select(&[Trouble::Checkpoint, Trouble::ReadHistory, Trouble::Stop, Trouble::Crash][..]).prop_map(Act::Trouble),
    ]
}

#[derive(Default)]
struct Log {
    records: Vec<(Position, &'static str, String)>,
    /// Each with the number of records before it.
    troubles: Vec<(usize, Trouble)>,
    millis: i64,
}

impl Log {
    fn of(acts: Vec<Act>) -> Self {
        let mut log = Self { millis: 20_000 * DAY, ..Self::default() };
        for act in acts {
            match act {
                Act::Send(events) => log.push(subjects::POSTED, events.iter().map(|it| format!("{it}\n")).collect()),
                Act::Operate(event) => log.push(subjects::CONTROL, event.to_string()),
                Act::Watch(seconds, hubs) => (0..seconds).for_each(|_| {
                    log.millis += 1000;
                    hubs.iter()
                        .for_each(|hub| log.push(subjects::CONTROL, json!({"kind": "tick", "hub": hub}).to_string()));
                }),
                Act::Jump(millis) => log.millis += millis,
                Act::Trouble(trouble) => log.troubles.push((log.records.len(), trouble)),
            }
        }
        log
    }

    fn push(&mut self, subject: &'static str, payload: String) {
        let position = Position { seq: self.records.len() as u64 + 1, nanos: self.millis * 1_000_000 };
        self.records.push((position, subject, payload));
    }

    fn fold_up_to(&self, end: usize, projection: &Projection) {
        for (position, subject, payload) in &self.records[projection.mark().position.seq as usize..end] {
            projection.fold(&[Record { position: *position, subject, payload: payload.as_bytes() }], || {}).unwrap();
        }
    }

    fn fold_with(&self, troubles: &[(usize, Trouble)], file: &Path) -> Projection {
        let mut projection = Projection::open(file).unwrap();
        for (end, trouble) in troubles {
            self.fold_up_to(*end, &projection);
            match trouble {
                Trouble::Checkpoint => projection.checkpoint().unwrap(),
                Trouble::ReadHistory => drop(projection.history().unwrap()),
                Trouble::Stop | Trouble::Crash => {
                    let as_a_crash_leaves_it = matches!(trouble, Trouble::Crash).then(|| fs::read(file).unwrap());
                    drop(projection);
                    as_a_crash_leaves_it.into_iter().for_each(|bytes| fs::write(file, bytes).unwrap());
                    projection = Projection::open(file).unwrap();
                }
            }
        }
        self.fold_up_to(self.records.len(), &projection);
        projection
    }

    /// Through the export format, with no store.
    fn replay(&self) -> Vec<Change> {
        let (mut fold, mut past) = (Fold::default(), MemoryPast::default());
        for (position, subject, payload) in &self.records {
            let mut text = Vec::new();
            export::write_record(&mut text, position.seq, position.time(), subject, payload.as_bytes());
            let lines: Vec<export::Line> =
                serde_json::Deserializer::from_slice(&text).into_iter().map(Result::unwrap).collect();
            let mut step = fold.begin(lines[0].seq.unwrap(), lines[0].time, &mut past);
            lines.iter().for_each(|line| line.read(|item| step.apply(item)).unwrap());
            step.end();
        }
        let changes = past.entries.iter().filter_map(|entry| match entry {
            Entry::Change(change) => Some(change.to_change()),
            _ => None,
        });
        changes.collect()
    }
}

fn changes(projection: &Projection) -> Vec<Change> {
    projection.changes_from(1, usize::MAX).unwrap().iter().map(|change| change.to_change()).collect()
}

fn answers(projection: &Projection) -> Value {
    let list =
        |archived| projection.agents(&Filter::default(), &AgentPaging { archived, ..AgentPaging::default() }).unwrap();
    let (lists, view) = ([false, true].map(list), projection.view());
    let agents = lists.iter().flat_map(|list| &list.agents);
    let timelines: Vec<_> =
        agents.map(|it| projection.timeline(&it.source, &it.agent, &Default::default()).unwrap()).collect();
    json!([lists, timelines, view.summary(), view.describe_sources(), view.describe_findings()])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn live_folding_restarts_and_a_replay_agree(acts in vec(act(), 1..120)) {
        let (log, folder) = (Log::of(acts), tempfile::tempdir().unwrap());
        let live = log.fold_with(&[], &folder.path().join("live"));
        let restarted = log.fold_with(&log.troubles, &folder.path().join("restarted"));
        let replayed = log.replay();
        prop_assert_eq!(&changes(&live), &replayed);
        prop_assert_eq!(&changes(&restarted), &replayed);
        prop_assert_eq!(answers(&restarted), answers(&live));

        // The counts that the fold keeps up are those of a scan.
        let view = live.view();
        for health in Health::OF_AGENTS {
            let counted = view.summary().by_health.get(health).copied().unwrap_or(0);
            prop_assert_eq!(view.agents(Health::OF_AGENTS).filter(|it| it.told.health == *health).count() as u64, counted);
        }
    }
}
