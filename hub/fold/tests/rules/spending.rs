//! Budgets.

use serde_json::{Value, json};

use crate::sim::*;

fn spend(agent: &str, tokens: u64) -> Value {
    json!({"agent": agent, "kind": "usage", "tokens_in": tokens})
}

fn attention(sim: &Sim) -> Vec<bool> {
    sim.findings().iter().map(|finding| finding.attention).collect()
}

#[test]
fn a_shared_budget_warns_at_80_needs_attention_at_100_and_renews() {
    let mut sim = Sim::with_policy(json!({"budgets": [{"source": "s", "tokens": 1000, "per": "hour"}]}));
    sim.send_all([spend("a", 400), spend("b", 399)]);
    assert_eq!((attention(&sim), sim.agent("a").budget), (vec![], Some(79.9)));
    sim.send(spend("a", 1));
    assert_eq!(attention(&sim), [false]);
    sim.send_all([spend("b", 200), spend("b", 200)]);
    assert_eq!((attention(&sim), sim.alarms().len()), (vec![true], 1));
    sim.until(HOUR);
    assert_eq!((attention(&sim), sim.agent("a").budget), (vec![], Some(0.0)));
}

#[test]
fn each_gives_every_agent_the_whole_amount() {
    let mut sim = Sim::with_policy(json!({"budgets": [{"cost_usd": 1, "per": "day", "each": true}]}));
    let dime = |agent: &str| json!({"agent": agent, "kind": "usage", "cost_usd": 0.1});
    sim.send_all((0..10).map(|_| dime("a")).chain([dime("b")]));
    assert_eq!((sim.agent("a").budget, sim.agent("b").budget), (Some(100.0), Some(10.0)));
    assert_eq!((attention(&sim), sim.findings()[0].finding.subject.as_deref()), (vec![true], Some("a")));
}

#[test]
fn old_spending_is_not_charged_to_this_period() {
    let mut sim = Sim::with_policy(json!({"budgets": [{"tokens": 100, "per": "day"}]}));
    sim.send(with(spend("a", 500), json!({"age": DAY})));
    assert_eq!((sim.agent("a").tokens_in, sim.agent("a").budget), (500, Some(0.0)));
}

#[test]
fn raising_a_budget_keeps_what_was_spent() {
    let budget = |tokens: u64| json!({"budgets": [{"tokens": tokens, "per": "week"}]});
    let mut sim = Sim::with_policy(budget(100));
    sim.send(spend("a", 100));
    sim.operate(json!({"kind": "policy", "policy": budget(400)}));
    assert_eq!((attention(&sim), sim.agent("a").budget), (vec![], Some(25.0)));
}

#[test]
fn a_spent_budget_stands_and_is_not_raised_again_when_another_is_added() {
    let spent = json!({"source": "s", "tokens": 100, "per": "day"});
    let mut sim = Sim::with_policy(json!({"budgets": [spent]}));
    sim.send(spend("a", 150));
    let other = json!({"source": "other", "tokens": 5, "per": "day"});
    sim.operate(json!({"kind": "policy", "policy": {"budgets": [other, spent]}}));
    assert_eq!(attention(&sim), [true]);
    sim.send(spend("a", 1));
    assert_eq!(sim.alarms().len(), 1);
}

#[test]
fn a_soft_and_a_hard_budget_on_the_same_agents_each_count_once() {
    let budget = |tokens: u64| json!({"tokens": tokens, "per": "day", "each": true});
    let mut sim = Sim::with_policy(json!({"budgets": [budget(100), budget(1000)]}));
    sim.send(spend("a", 60));
    assert_eq!((sim.agent("a").budget, attention(&sim)), (Some(60.0), vec![]));
    sim.send(spend("a", 940));
    assert_eq!(attention(&sim), [true, true]);
}
