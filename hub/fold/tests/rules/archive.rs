use serde_json::json;
use tenko_schemas::{ChangeKind, Health::*};

use crate::sim::*;

#[test]
fn an_ended_agent_leaves_after_a_day_and_only_a_status_brings_it_back() {
    let mut sim = Sim::new();
    sim.send(with(status("a", "failed"), json!({"tokens_in": 10})));
    sim.until(DAY - 1);
    assert_eq!(sim.summary().attention, 1);
    sim.until(DAY);
    assert_eq!((sim.summary().agents, sim.summary().tokens_in), (0, 10));
    let left = sim.last();
    assert_eq!((left.kind, left.health, left.archived, left.attention), (ChangeKind::Update, Failed, true, false));
    sim.send(beat("a"));
    assert!(!sim.is_live("a"));
    sim.send(with(working("a"), json!({"tokens_in": 4})));
    assert_eq!((sim.agent("a").health, sim.agent("a").tokens_in), (Ok, 14));
}

#[test]
fn a_week_of_silence_archives_all_but_the_sleeping_and_the_blocked() {
    let (mut sim, states) = (Sim::new(), ["working", "idle", "sleeping", "blocked"]);
    sim.send_all(states.map(|state| status(state, state)));
    sim.until(7 * DAY - 1);
    assert_eq!(sim.summary().agents, 4);
    sim.until(7 * DAY);
    assert_eq!(states.map(|name| sim.is_live(name)), [false, false, true, true]);
    sim.send(beat("working"));
    assert_eq!(sim.agent("working").health, Stalled);
}

#[test]
fn a_resting_agent_stays_while_its_source_vouches() {
    let mut sim = Sim::new();
    let vouch = with(vouch(), json!({"every": DAY}));
    sim.send_all([status("a", "idle"), vouch.clone()]);
    sim.repeat(DAY, 8 * DAY, &[vouch]);
    assert!(sim.is_live("a"));
}

#[test]
fn what_is_past_the_limit_at_first_sight_starts_archived() {
    let mut sim = Sim::new();
    sim.send_all([status("a", "failed"), working("b")].map(|event| with(event, json!({"age": 30 * DAY}))));
    assert_eq!((sim.summary().agents, sim.alarms()), (0, vec![]));
    assert_eq!(sim.changes().filter(|change| change.archived && change.backfill).count(), 2);
}
