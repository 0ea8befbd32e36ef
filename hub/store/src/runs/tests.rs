use proptest::{prelude::*, test_runner::RngSeed};
use redb::{Database, ReadableDatabase, ReadableTableMetadata, backends::InMemoryBackend};
use serde_json::{Value, json};
use tenko_fold::RunEvent;
use tenko_schemas::{
    Event, Outcome, Time, limits,
    runs::{Entries, ResponsePart, Run, Section},
};

use super::*;
use crate::{History, Limit, List};

struct Store(Database);

impl Store {
    fn new() -> Self {
        Self(Database::builder().create_with_backend(InMemoryBackend::new()).unwrap())
    }

    /// One commit, logged at `second`. The source is `s`, and the run is `r` unless the event says otherwise.
    fn log(&self, second: i64, events: impl IntoIterator<Item = Value>) {
        let events = events.into_iter().map(|mut event| {
            event["source"] = json!("s");
            event.as_object_mut().unwrap().entry("run").or_insert(json!("r"));
            let json = event.to_string().into_bytes();
            Event::parse(&json).unwrap();
            RunEvent { seq: 1, logged: Time(second * 1000), json: json.into() }
        });
        let transaction = self.0.begin_write().unwrap();
        write(&transaction, events.collect::<Vec<_>>().iter()).unwrap();
        transaction.commit().unwrap();
    }

    fn history(&self) -> History {
        History { transaction: self.0.begin_read().unwrap() }
    }

    fn run(&self) -> Run {
        self.history().run("s", "r", None).unwrap().unwrap()
    }

    fn page(&self, section: Section, query: EntryQuery) -> Entries {
        self.history().run_entries("s", "r", section, &query).unwrap().unwrap()
    }
}

fn operation(key: &str, ok: bool, fingerprint: &str) -> Value {
    json!({"kind": "operation", "name": "patch", "key": key, "ok": ok, "fingerprint": fingerprint})
}

fn in_parts(key: &str, response: &str) -> Vec<Value> {
    let event = |part| json!({"kind": "operation", "name": "read", "key": key, "response_part": part});
    ResponsePart::split(response).into_iter().map(event).collect()
}

#[test]
fn a_run_starts_with_its_first_word_and_takes_the_subject_given_later() {
    let store = Store::new();
    store.log(10, [json!({"kind": "activity", "agent": "ada", "name": "read"})]);
    assert_eq!((&*store.run().subject, &*store.run().status, store.run().open), ("ada", "unknown", false));
    store.log(20, [json!({"kind": "run", "subject": "deploy"}), json!({"kind": "operation", "name": "ssh"})]);
    assert_eq!((&*store.run().subject, &*store.run().status, store.run().open), ("deploy", "active", true));
    store.log(30, [json!({"kind": "run", "state": "failed", "error": "no disk"})]);
    let run = store.run();
    assert_eq!((run.started_at, run.ended_at, &*run.status), (Time(10_000), Some(Time(30_000)), "failed"));
    assert_eq!((run.events.total, run.operations.total, run.error.as_deref()), (1, 1, Some("no disk")));
    let of = |subject: &str| RunQuery { subject: Some(subject.into()), ..RunQuery::default() };
    assert_eq!(["ada", "deploy"].map(|subject| store.history().runs(&of(subject)).unwrap().runs.len()), [0, 1]);
}

#[test]
fn whatever_the_fold_can_read_is_stored() {
    let store = Store::new();
    store.log(1, [json!({"kind": "operation", "name": "read", "id": 7, "instance": 12})]);
    assert_eq!(store.run().operations.total, 1);
}

#[test]
fn a_guess_does_not_replace_an_end_that_was_seen() {
    let store = Store::new();
    let guess = json!({"kind": "run", "state": "done", "inferred": true});
    store.log(1, [guess.clone(), json!({"kind": "run", "state": "offline"}), guess.clone()]);
    assert_eq!(store.run().status, "interrupted");
    store.log(2, [json!({"kind": "run", "state": "working"}), guess]);
    assert_eq!(store.run().status, "completed");
}

#[test]
fn a_run_with_two_subjects_asks_which() {
    let store = Store::new();
    store.log(1, ["search", "search_v2"].map(|subject| json!({"kind": "operation", "name": "x", "subject": subject})));
    assert!(store.history().run("s", "r", None).unwrap_err().to_string().contains("\"search_v2\""));
    assert_eq!(store.history().run("s", "r", Some("search")).unwrap().unwrap().operations.total, 1);
}

#[test]
fn runs_page_by_start_with_none_lost_at_a_tie() {
    let store = Store::new();
    store.log(9, (0..25).map(|n| json!({"kind": "run", "run": n.to_string(), "run_started": Time(n / 4)})));
    let (mut query, mut seen) = (RunQuery { limit: Limit(3), ..RunQuery::default() }, Vec::new());
    loop {
        let page = store.history().runs(&query).unwrap();
        seen.extend(page.runs.iter().map(|run| run.run.parse::<i64>().unwrap()));
        let Some(next) = page.next else { break };
        query.cursor = Some(next);
    }
    assert_eq!(seen, (0..25).rev().collect::<Vec<_>>());
}

#[test]
fn a_known_key_replaces_and_a_known_fingerprint_repeats() {
    let store = Store::new();
    store.log(1, [operation("a", false, "same"), operation("b", false, "same")]);
    store.log(2, (0..1100).map(|n| operation(&n.to_string(), true, &n.to_string())));
    store.log(3, [operation("b", true, "same")]);
    let page = store.page(Section::Operations, EntryQuery { repeated: Some(true), ..EntryQuery::default() });
    let entries: Vec<_> =
        page.entries.iter().map(|it| (it.key.as_deref(), it.outcome, it.attempt, it.attempts)).collect();
    assert_eq!(entries, [(Some("b"), Outcome::Ok, 2, 2)]);
    assert_eq!((page.run.operations.total, page.run.operations.failed, page.run.operations.repeated), (1102, 1, 1));
    assert!(store.history().run_entry("s", "r", None, Section::Operations, 1).unwrap().is_none());
}

#[test]
fn a_large_response_is_whole_on_request_and_cut_past_the_limit() {
    let store = Store::new();
    let large = json!({"data": "é\"\n".repeat(300_000)}).to_string();
    for part in in_parts("large", &large) {
        store.log(1, [part]);
    }
    store.log(2, in_parts("huge", &json!("x".repeat(limits::RESPONSE_BYTES)).to_string()));
    let listed = store.page(Section::Operations, EntryQuery::default()).entries;
    assert_eq!(
        listed.iter().map(|it| (it.detail.is_some(), it.cut)).collect::<Vec<_>>(),
        [(false, true), (false, false)]
    );
    let whole = store.page(Section::Operations, EntryQuery { whole: true, ..EntryQuery::default() }).entries;
    assert!(whole[1].detail.as_ref().unwrap().get() == large && !whole[1].cut);
    let start: String = serde_json::from_str(whole[0].detail.as_ref().unwrap().get()).unwrap();
    assert_eq!((start.len(), whole[0].cut), (limits::RESPONSE_BYTES, true));
}

#[test]
fn names_past_the_limit_keep_their_rows() {
    let store = Store::new();
    store.log(1, (0..limits::RUN_FACETS + 5).map(|n| json!({"kind": "run", "name": n.to_string()})));
    let page = store.page(Section::Events, EntryQuery::default());
    assert_eq!((page.names["(other)"], page.entries[0].name.parse()), (5, Ok(limits::RUN_FACETS + 4)));
}

#[test]
fn pruning_leaves_nothing_of_an_old_run_and_all_of_a_new_one() {
    let store = Store::new();
    store.log(1, in_parts("large", &json!("x".repeat(500_000)).to_string()));
    store.log(5, [json!({"kind": "run", "run": "new", "name": "began"})]);
    let transaction = store.0.begin_write().unwrap();
    prune_runs(&transaction, Time(5000)).unwrap();
    transaction.commit().unwrap();
    let history = store.history();
    assert_eq!(history.run_entries("s", "new", Section::Events, &EntryQuery::default()).unwrap().unwrap().total, 1);
    let tables = history.transaction.list_tables().unwrap();
    let rows: u64 = tables.map(|it| history.transaction.open_untyped_table(it).unwrap().len().unwrap()).sum();
    assert_eq!(rows, 7, "a record, its three listings, and one stream, chunk and block");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20, rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn pages_match_a_sorted_list(
        rows in prop::collection::vec((0..3u8, any::<bool>(), prop_oneof![50 => Just(0i64), 1 => -3000..3000i64]), 1..3000),
        commit in 200..1500usize,
        offset in prop_oneof![Just(0), 0..900usize],
        since in prop::option::of(0..600i64),
        until in prop::option::of(400..1500i64),
    ) {
        let store = Store::new();
        let rows: Vec<_> = (0..).zip(rows).map(|(n, (name, ok, skew))| (n / 2 + skew, n as u64, name, ok)).collect();
        for rows in rows.chunks(commit) {
            let event = |&(at, n, name, ok): &(i64, u64, u8, bool)| {
                json!({"kind": "activity", "agent": "a", "name": name.to_string(), "ok": ok, "at": Time(at), "detail": n})
            };
            store.log(1, rows.iter().map(event));
        }
        let mut model: Vec<_> = rows.iter().filter(|row| row.2 != 1 && row.3).collect();
        model.retain(|row| since.is_none_or(|since| row.0 >= since) && until.is_none_or(|until| row.0 <= until));
        let (since, until) = (since.map(Time), until.map(Time));
        model.sort_by(|a, b| b.cmp(a));
        let name = List(vec!["0".to_owned(), "2".to_owned()]);
        let query = EntryQuery { name, outcome: List(vec![Outcome::Ok]), since, until, offset, ..EntryQuery::default() };
        let page = store.page(Section::Events, query);
        let details: Vec<_> = page.entries.iter().map(|it| it.detail.as_ref().unwrap().to_string()).collect();
        prop_assert_eq!(details, model.iter().skip(offset).take(100).map(|row| row.1.to_string()).collect::<Vec<_>>());
        prop_assert_eq!((page.total, page.has_more), (model.len() as u64, offset + 100 < model.len()));
    }
}
