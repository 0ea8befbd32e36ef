//! The config's thresholds and expectations.

use serde_json::json;
use tenko_schemas::Health::*;

use crate::sim::*;

#[test]
fn the_most_specific_rule_wins_and_a_default_yields_to_a_promise() {
    let rules = json!([
        {"agent": "special-*", "silent_after": 400},
        {"role": "builder", "silent_after": 300},
        {"source": "s", "role": "tester", "silent_after": 200},
    ]);
    let mut sim = Sim::with_policy(json!({"defaults": {"every": 5}, "rules": rules}));
    let in_role = |name, role: &str| with(working(name), json!({"role": role, "every": 10}));
    sim.send_all([working("plain"), in_role("promising", "none"), in_role("t", "tester")]);
    sim.send_all([in_role("b", "builder"), in_role("special-1", "builder")]);
    sim.until(500);
    let hung: Vec<_> = sim.alarms().iter().map(|(at, name, _)| (*at, *name)).collect();
    assert_eq!(hung, [(15, "plain"), (30, "promising"), (200, "t"), (300, "b"), (400, "special-1")]);
}

#[test]
fn a_new_policy_applies_to_the_agents_that_are_there() {
    let mut sim = Sim::new();
    sim.send(working("a"));
    sim.until(10);
    sim.operate(json!({"kind": "policy", "policy": {"defaults": {"every": 5}}}));
    sim.until(100);
    assert_eq!(sim.alarms(), [(15, "a", Hung)]);
}

#[test]
fn a6_a_source_that_never_speaks_needs_attention_until_it_does() {
    let mut sim = Sim::with_policy(json!({"expectations": [{"source": "s"}]}));
    sim.until(100);
    assert_eq!(sim.alarms(), [(61, "s", Finding)]);
    sim.send(vouch());
    sim.until(101);
    assert!(sim.findings().is_empty());
}

#[test]
fn a6_a_pool_that_is_short_needs_attention() {
    let mut sim = Sim::with_policy(json!({"expectations": [{"agent": "a*", "at_least": 5}]}));
    sim.send_all(fleet(5, |name| status(name, "idle")));
    sim.until(100);
    assert!(sim.findings().is_empty());
    sim.send_all(fleet(2, |name| status(name, "offline")));
    sim.until(200);
    assert_eq!(sim.findings()[0].finding.message, "3 of 5 expected agents are alive (agent a*)");
}

#[test]
fn a7_an_intermittent_source_may_go_silent() {
    let mut sim = Sim::with_policy(json!({"intermittent": ["s"]}));
    sim.send_all([working("a"), vouch()]);
    sim.until(HOUR);
    assert_eq!((sim.agent("a").health, sim.source().health, sim.alarms()), (Unknown, Down, vec![]));
}

#[test]
fn a7_so_may_one_that_never_vouches_and_its_agents_can_still_stall() {
    let mut sim = Sim::with_policy(json!({"intermittent": ["s"]}));
    sim.send(working("a"));
    sim.until(HOUR);
    assert_eq!((sim.agent("a").health, sim.alarms()), (Unknown, vec![]));
    sim.send(beat("a"));
    sim.repeat(30, HOUR + 600, &[beat("a")]);
    assert_eq!(sim.alarms(), []);
    sim.repeat(30, HOUR + 1000, &[beat("a")]);
    assert_eq!(sim.agent("a").health, Stalled);
}
