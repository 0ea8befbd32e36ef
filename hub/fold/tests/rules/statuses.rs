//! What each kind of event does to an agent.

use serde_json::json;
use tenko_schemas::{Health::*, State};

use crate::sim::*;

#[test]
fn each_state_has_its_health_after_a_long_silence() {
    let cases = [
        (json!({"state": "starting"}), Hung),
        (json!({"state": "draining"}), Hung),
        (json!({"state": "waking"}), Hung),
        (json!({"state": "failed"}), Failed),
        (json!({"state": "blocked"}), Blocked),
        (json!({"state": "blocked", "every": 10}), Lost),
        (json!({"state": "waiting", "waiting_on": "person"}), Blocked),
        (json!({"state": "waiting", "waiting_on": "agent"}), Ok),
        (json!({"state": "waiting", "waiting_on": "resource"}), Stalled),
        (json!({"state": "sleeping", "silent_after": 100}), Lost),
        (json!({"state": "done", "every": 10}), Ok),
        (json!({"state": "working", "silent_after": 2000, "stall_after": 0}), Ok),
        (json!({"state": "working", "silent_after": 1400}), Late),
    ];
    for (status, health) in cases {
        let mut sim = Sim::new();
        sim.send(with(json!({"agent": "a"}), status.clone()));
        sim.until(1000);
        assert_eq!(sim.agent("a").health, health, "{status}");
    }
}

#[test]
fn only_progress_puts_off_a_stall() {
    let cases = [
        (with(working("a"), json!({"step": "2"})), true),
        (with(working("a"), json!({"task": "other"})), true),
        (with(working("a"), json!({"native": "busy"})), true),
        (with(working("a"), json!({"run": "r"})), true),
        (with(working("a"), json!({"tokens_out": 1})), true),
        (json!({"agent": "a", "kind": "usage", "cost_usd": 0.1}), true),
        (json!({"agent": "a", "kind": "activity", "name": "tool"}), true),
        (json!({"agent": "a", "kind": "activity", "name": "retry", "progress": false}), false),
        (with(working("a"), json!({"context": 50, "holding": ["x"]})), false),
    ];
    for (event, is_progress) in cases {
        let mut sim = Sim::new();
        sim.send(working("a"));
        sim.repeat(30, 600, &[beat("a")]);
        sim.send(event.clone());
        sim.repeat(30, 1800, &[beat("a")]);
        assert_eq!(sim.alarms(), [(if is_progress { 1500 } else { 900 }, "a", Stalled)], "{event}");
    }
}

#[test]
fn a_status_clears_what_it_leaves_out_but_for_the_profile_and_the_counters() {
    let mut sim = Sim::new();
    let all = json!({"task": "t", "holding": ["x"], "role": "r", "parent": "p", "labels": {"k": 1}, "tokens_in": 9});
    sim.send(with(working("a"), all));
    sim.send(status("a", "idle"));
    let agent = sim.agent("a");
    assert_eq!((agent.task, agent.holding.len(), agent.tokens_in), (None, 0, 9));
    assert_eq!((agent.role.as_deref(), agent.parent.as_deref(), &*agent.labels["k"]), (Some("r"), Some("p"), "1"));
}

#[test]
fn an_agent_first_seen_through_a_beat_is_idle() {
    let mut sim = Sim::new();
    sim.send(beat("a"));
    assert_eq!((sim.last().state, sim.last().was), (Some(State::Idle), None));
}

#[test]
fn an_instance_that_has_ended_stays_so_and_a_new_one_starts_afresh() {
    let of =
        |instance: &str, state, count: u64| with(status("a", state), json!({"instance": instance, "tokens_in": count}));
    let mut sim = Sim::new();
    sim.send_all([of("1", "done", 50), of("1", "working", 20)]);
    assert_eq!(sim.agent("a").state, State::Done);
    sim.send_all([of("2", "working", 70), of("1", "done", 55)]);
    assert_eq!((sim.agent("a").state, sim.agent("a").tokens_in), (State::Working, 125));
}

#[test]
fn the_last_sign_of_life_never_moves_back() {
    let mut sim = Sim::new();
    sim.send(working("a"));
    sim.send(with(beat("a"), json!({"age": 500})));
    sim.until(100);
    sim.send(with(beat("a"), json!({"age": 95})));
    assert_eq!(sim.story("a"), [(0, Ok), (60, Late), (90, Hung)]);
}

#[test]
fn one_incident_spans_a_worsening_and_the_next_is_another() {
    let mut sim = Sim::new();
    sim.send(working("a"));
    sim.until(90);
    let first = sim.last().incident;
    sim.send(status("a", "failed"));
    assert_eq!(sim.last().incident, first);
    sim.send(working("a"));
    sim.until(180);
    assert!(sim.last().incident > first);
}

#[test]
fn a_bad_event_is_counted_on_its_source_and_its_neighbours_are_folded() {
    let mut sim = Sim::new();
    let lines = [
        r#"{"source":"s","agent":"a","state":"idle"}"#,
        r#"{"source":"s","kind":"tick"}"#,
        r#"{"source":"other","agent":"x","state":"idle"}"#,
        r#"{"source":"s","agent":"b","state":"napping"}"#,
        r#"{"source":"s","agent":"c","state":"idle"}"#,
    ];
    sim.raw("tenko.events.s", lines.join("\n").as_bytes());
    let source = sim.source();
    assert_eq!((sim.summary().agents, source.refused), (2, 3));
    assert!(source.last_refusal.unwrap().starts_with("line 4: field `state`"));
}

#[test]
fn the_deadline_is_the_next_that_would_change_the_health() {
    let mut sim = Sim::new();
    sim.send_all([working("a"), with(status("b", "blocked"), json!({"every": 30}))]);
    let next = |sim: &Sim, name| sim.agent(name).deadline.map(second).zip(sim.agent(name).deadline_health);
    assert_eq!((next(&sim, "a"), next(&sim, "b")), (Some((60, Late)), Some((90, Lost))));
    sim.until(90);
    assert_eq!(next(&sim, "a"), None);
}
