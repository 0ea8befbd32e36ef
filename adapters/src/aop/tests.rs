//! The translator in front of the real fold, in virtual time.

use std::io::Write;

use serde_json::{Value, json};
use tenko_fold::{Entry, Fold, MemoryPast};
use tenko_schemas::{Event, HubEvent, Kind, Time, record::Item};

use super::{
    default_turn_timeout,
    feature::Feature,
    lease::{Claim, Lease},
    project::{Options, Project},
};
use crate::files::Tails;

const NOON: i64 = 1_789_387_200_000;

fn at(second: i64) -> Time {
    Time(NOON + second * 1000)
}

#[derive(Default)]
struct World {
    second: i64,
    project: Project,
    log: Option<tempfile::NamedTempFile>,
    tails: Tails,
    /// The run whose supervisor renews its lease.
    renewing: Option<String>,
    unsent: Vec<Event<'static>>,
    sent: Vec<Value>,
    fold: Fold,
    past: MemoryPast,
}

impl World {
    fn new() -> Self {
        let mut world = Self { log: tempfile::NamedTempFile::new().ok(), ..Self::default() };
        world.project.options = Options { turn_timeout: default_turn_timeout(), ..Options::default() };
        world.project.imported = true;
        world.feature("search", "building");
        world
    }

    fn feature(&mut self, id: &str, status: &str) {
        let feature = Feature::parse(&format!("---\nstatus: {status}\n---\n")).unwrap();
        self.project.take_feature(id, Some((feature, at(self.second))));
    }

    fn lease(&mut self, run: &str, expires: Time) {
        let lease = json!({ "run_id": run, "last_heartbeat_at": at(self.second), "lease_expires_at": expires,
            "feature_sessions": { "search": {} } });
        self.project.take_lease("lease", Lease::parse(&lease.to_string(), "one").unwrap());
    }

    fn begin(&mut self, run: &str) {
        self.lease(run, at(self.second + 300));
        self.renewing = Some(run.to_owned());
    }

    fn release(&mut self) {
        let run = self.renewing.take().unwrap();
        self.lease(&run, Time(0));
    }

    fn line(&mut self, role: &str, kind: &str, more: Value) {
        let mut line = json!({ "ts": at(self.second), "run_id": self.renewing, "feature_id": "search", "role": role,
            "phase": "execution", "event_type": kind });
        line.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        let Self { log, tails, project, unsent, second, .. } = self;
        let log = log.as_mut().unwrap();
        writeln!(log, "{line}").unwrap();
        tails.read("log", log.path(), |line| project.take_line("file", line, at(*second), unsent)).unwrap();
        assert_eq!(tails.skipped().next(), None);
    }

    fn ledger(&mut self, operations: Value) {
        let ledger = json!({ "updated_at": at(self.second), "operations": operations }).to_string();
        self.project.take_ledger("r", &ledger, at(self.second), &mut self.unsent).unwrap();
    }

    /// Polls, vouches and ticks every two seconds.
    fn pass(&mut self, seconds: i64) {
        for _ in 0..seconds / 2 {
            self.second += 2;
            let now = at(self.second);
            let is_due = |lease: &Lease| now.0 - lease.renewed().0 >= 30_000;
            if let Some(run) = self.renewing.clone().filter(|_| self.project.leases.values().any(is_due)) {
                self.begin(&run);
            }
            let mut events = std::mem::take(&mut self.unsent);
            if self.project.weigh_leases(now) || !events.is_empty() || self.second % 10 == 2 {
                self.project.report(now, &mut events);
            }
            self.project.report_findings(Vec::new(), now, &mut events);
            let mut step = self.fold.begin(self.second as u64, now, &mut self.past);
            step.apply(Item::Hub(&HubEvent::Tick { hub: String::new() }));
            for event in events.into_iter().chain([Event { up: Some(true), ..Event::new(Kind::Source) }]) {
                let event = Event { source: "aop".into(), ..event };
                event.validate().unwrap();
                step.apply(Item::Event(&event, b"{}"));
                self.sent.extend((event.kind() != Kind::Source).then(|| json!(event)));
            }
            step.end();
        }
    }

    /// Each time that something came to need attention.
    fn raised(&self) -> Vec<String> {
        let raised = self.past.entries.iter().filter_map(|entry| match entry {
            Entry::Change(change) if change.told.attention && change.was.is_none_or(|was| !was.attention) => {
                let finding = change.finding.as_ref().map(|finding| &*finding.name);
                Some(format!("{} {}", finding.or(change.agent.as_deref())?, change.told.health))
            }
            _ => None,
        });
        raised.collect()
    }

    fn state(&self, agent: &str) -> &str {
        self.fold.agent("aop", agent).unwrap().state.as_str()
    }

    /// The status of the latest word on a run.
    fn run(&self, run: &str) -> &str {
        let word = self.sent.iter().rfind(|it| it["kind"] == "run" && it["run"] == run && it["state"].is_string());
        word.unwrap()["native"].as_str().unwrap_or("active")
    }

    fn sent(&self, kind: &str, field: &str) -> Vec<Value> {
        self.sent.iter().filter(|event| event["kind"] == kind).map(|event| event[field].clone()).collect()
    }
}

#[test]
fn a_healthy_day_raises_only_what_waits_on_a_person() {
    let mut world = World::new();
    for run in 0..12 {
        world.begin(&format!("run:{run}"));
        for (role, seconds) in [("planner", 40), ("builder", 3600), ("builder", 900), ("qa", 600)] {
            world.line(role, "worker_started", json!({}));
            world.pass(seconds);
            world.line(role, "worker_completed", json!({ "usage": { "input_tokens": 10, "output_tokens": null } }));
            world.pass(60);
        }
        world.release();
        world.pass(1820);
        assert_eq!((world.run(&format!("run:{run}")), world.state("supervisor:one")), ("completed", "done"));
    }
    world.feature("search", "ready_to_merge");
    world.pass(10);
    assert_eq!(world.raised(), ["search blocked"]);
    assert_eq!(world.fold.view().summary().tokens_in, 480);
}

#[test]
fn a_supervisor_killed_in_mid_turn_is_one_incident() {
    let mut world = World::new();
    world.begin("r");
    for role in ["planner", "builder", "qa"] {
        world.line(role, "worker_started", json!({}));
    }
    world.pass(60);
    world.renewing = None;
    world.pass(88);
    assert!(world.raised().is_empty());
    world.pass(2);
    assert_eq!((world.raised(), world.run("r")), (vec!["supervisor:one hung".to_owned()], "active"));
    world.pass(7200);
    assert_eq!(world.raised().len(), 1);
    assert_eq!((world.run("r"), world.state("search/qa")), ("interrupted", "offline"));
}

#[test]
fn a_turn_that_outlasts_two_calls_is_hung_though_its_supervisor_lives() {
    let mut world = World::new();
    world.begin("r");
    world.line("builder", "worker_started", json!({}));
    world.pass(3658);
    assert!(world.raised().is_empty());
    world.pass(4);
    assert_eq!(world.raised(), ["search/builder hung"]);
}

#[test]
fn a_failure_logged_twice_is_one_incident_even_if_the_retry_follows_at_once() {
    let mut world = World::new();
    world.begin("r");
    world.line("builder", "worker_started", json!({}));
    world.pass(600);
    world.line("builder", "worker_timeout", json!({ "valid": false, "error_code": "hard" }));
    world.line("builder", "worker_timeout", json!({ "valid": false, "phase": "build", "policy_action": "retry" }));
    world.line("builder", "worker_started", json!({}));
    world.pass(10);
    assert_eq!((world.raised(), world.state("search/builder")), (vec!["search/builder failed".to_owned()], "working"));
    assert_eq!(world.sent("activity", "took"), [Value::Null, json!(600), Value::Null]);
}

#[test]
fn a_run_whose_lease_is_overwritten_is_over() {
    let mut world = World::new();
    for (run, kind) in [("a", "worker_completed"), ("b", "worker_started"), ("c", "worker_failed"), ("d", "other")] {
        world.begin(run);
        world.line("builder", kind, json!({}));
        world.pass(2);
    }
    assert_eq!(["a", "b", "c", "d"].map(|run| world.run(run)), ["completed", "interrupted", "failed", "active"]);
}

#[test]
fn a_history_that_stays_active_is_not_believed() {
    let mut world = World::new();
    let text = "---\r\nstatus: 'Building'\r\nrun_history:\r\n  - run_id: old\r\n    started_at: 2026-09-14 09:00:00\r\n    status: active\r\n  - run_id: older\r\n    started_at: \"2026-09-14T08:00:00Z\"\r\n    status: timeout\r\n---\r\n";
    world.project.take_feature("search", Some((Feature::parse(text).unwrap(), at(0))));
    world.pass(2);
    assert_eq!([world.run("old"), world.run("older"), world.state("search")], ["completed", "timeout", "waiting"]);
    assert!(Feature::parse("---\nstatus: fai").is_err(), "half written");
}

#[test]
fn going_in_circles_is_a_finding_until_a_turn_succeeds() {
    let mut world = World::new();
    world.begin("r");
    world.line("builder", "worker_output_loop", json!({ "valid": false, "policy_action": "block_feature" }));
    world.pass(10);
    assert_eq!(world.raised(), ["worker_output_loop finding"]);
    world.line("builder", "worker_completed", json!({}));
    world.pass(2);
    assert!(world.fold.view().describe_findings().findings.is_empty());
}

#[test]
fn leases_clash_on_a_shared_folder_or_section() {
    let claim = |scope: &Value| serde_json::from_value::<Claim>(json!({ "run_id": "r", "scope": scope })).unwrap();
    let (paths, sections) = (|path: &str| json!({ "paths": [path] }), json!({ "plan_section_ids": ["1"] }));
    let empty = json!({ "paths": [], "plan_section_ids": [] });
    for (one, other, clash) in [
        (paths("src/search/"), paths("./src/search/index.ts"), true),
        (paths("src"), paths("src/"), true),
        (paths("src/search"), paths("src/search_v2"), false),
        (sections.clone(), sections.clone(), true),
        (sections, paths("src"), false),
        (Value::Null, paths("src"), true),
        (empty.clone(), paths("src"), false),
        (empty.clone(), empty, false),
    ] {
        let found = [claim(&one).clash(&claim(&other)), claim(&other).clash(&claim(&one))];
        assert_eq!(found.map(|found| found.is_some()), [clash; 2], "{one} and {other}");
    }
}

#[test]
fn an_operation_belongs_to_the_feature_that_is_a_whole_part_of_its_id_and_is_sent_once() {
    let mut world = World::new();
    world.feature("a__b", "building");
    let call = json!({ "tool_name": "patch", "response": { "ok": true, "data": { "warnings": ["x"] } } });
    let operations = json!({ "p__a__b__1": call, "p__search__2": call, "p__search_v2__3": call, "plain": call });
    world.ledger(operations.clone());
    world.ledger(operations);
    world.pass(2);
    assert_eq!(world.sent("operation", "subject"), ["a__b", "search", "search_v2", "global"]);
    assert_eq!(world.sent("operation", "native"), ["partial"; 4]);
}

#[test]
fn stderr_leaves_the_machine_only_on_request_and_only_its_end() {
    for keep_stderr in [false, true] {
        let mut world = World::new();
        world.project.options.keep_stderr = keep_stderr;
        world.line("builder", "worker_failed", json!({ "stderr": format!("secret{}end", "é".repeat(1 << 20)) }));
        world.pass(2);
        let sent = json!(world.sent).to_string();
        assert!(!sent.contains("secret") && sent.len() < 10_000);
        assert_eq!(sent.contains("éend"), keep_stderr);
    }
}
