//! Acknowledging, silencing and forgetting.

use serde_json::json;
use tenko_schemas::{ChangeKind, Health::*};

use crate::sim::*;

#[test]
fn an_acknowledgement_holds_until_things_get_worse() {
    let mut sim = Sim::new();
    sim.send_all([status("a", "blocked"), status("b", "blocked")]);
    sim.operate(json!({"kind": "ack", "incidents": [sim.agent("a").incident]}));
    assert_eq!((sim.agent("a").acknowledged, sim.agent("b").acknowledged), (true, false));
    assert_eq!(sim.last().kind, ChangeKind::Update);
    sim.send(status("a", "failed"));
    assert!(!sim.agent("a").acknowledged);
}

#[test]
fn an_incident_that_outlasts_its_silence_is_told_again() {
    let mut sim = Sim::new();
    sim.operate(json!({"kind": "silence", "id": "x", "agent": "a*", "for": 200}));
    sim.send_all([working("a1"), working("b1")]);
    sim.until(199);
    let hangs: Vec<_> = sim.told.iter().filter(|change| change.health == Hung).map(|change| change.silenced).collect();
    assert_eq!(hangs, [true, false]);
    sim.until(200);
    let told = sim.last();
    assert_eq!((told.agent.as_deref(), told.attention, told.silenced), (Some("a1"), true, false));
}

#[test]
fn a_forgotten_source_takes_its_agents_and_findings_along() {
    let mut sim = Sim::new();
    sim.send_all([working("a"), json!({"kind": "finding", "name": "clash", "key": "k"}), vouch()]);
    sim.until(100);
    sim.operate(json!({"kind": "forget", "source": "s"}));
    let told = sim.told.len();
    sim.until(HOUR);
    let summary = sim.summary();
    assert_eq!((summary.agents, summary.sources_down, summary.findings, sim.told.len()), (0, 0, 0, told));
}

#[test]
fn a_forgotten_agent_returns_when_it_reports() {
    let mut sim = Sim::new();
    sim.send(working("a"));
    sim.until(100);
    sim.operate(json!({"kind": "forget", "source": "s", "agent": "a"}));
    assert_eq!(sim.summary().agents, 0);
    sim.until(110);
    sim.send(working("a"));
    assert_eq!(sim.agent("a").health, Ok);
}
