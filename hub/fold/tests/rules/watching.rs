//! Only watched time counts against an agent.

use serde_json::json;
use tenko_schemas::Health::*;

use crate::sim::*;

#[test]
fn a_gap_of_three_seconds_is_watched_and_one_of_four_is_not() {
    for (gap, hung_at) in [(3, 90), (4, 54 + 90)] {
        let mut sim = Sim::new();
        sim.send(working("a"));
        sim.until(50);
        sim.jump(gap);
        sim.until(300);
        assert_eq!(sim.alarms(), [(hung_at, "a", Hung)]);
    }
}

#[test]
fn a_blind_spell_only_pauses_the_lack_of_progress() {
    let mut sim = Sim::new();
    sim.send(working("a"));
    sim.repeat(30, 600, &[beat("a")]);
    sim.jump(HOUR);
    sim.repeat(30, 2 * HOUR, &[beat("a")]);
    // The first 3 s after a tick are still watched.
    assert_eq!(sim.alarms(), [(HOUR + 900 - 3, "a", Stalled)]);
}

#[test]
fn an_outage_only_pauses_the_lack_of_progress() {
    let mut sim = Sim::new();
    sim.send_all([working("a"), vouch()]);
    sim.repeat(10, 600, &[beat("a"), vouch()]);
    sim.until(1590);
    sim.repeat(10, HOUR, &[beat("a"), vouch()]);
    assert_eq!(sim.alarms(), [(630, "s", Down), (1000 + 900, "a", Stalled)]);
}

#[test]
fn a_verdict_outlasts_a_blind_spell() {
    let mut sim = Sim::new();
    sim.send(working("a"));
    sim.until(100);
    sim.jump(HOUR);
    sim.until(HOUR + 600);
    assert_eq!(sim.story("a"), [(0, Ok), (60, Late), (90, Hung)]);
}

#[test]
fn a_deadline_waits_for_the_sources_next_vouch() {
    let mut sim = Sim::new();
    let vouch = with(vouch(), json!({"every": 25}));
    sim.send_all([working("a"), vouch.clone()]);
    sim.repeat(25, 300, &[vouch]);
    assert_eq!(sim.story("a"), [(0, Ok), (75, Late), (100, Hung)]);
}

#[test]
fn a_source_whose_first_word_is_an_error_is_down_at_once() {
    let mut sim = Sim::new();
    sim.send(json!({"kind": "source", "up": false, "error": "connection refused"}));
    assert_eq!((sim.last().health, &*sim.last().reason, sim.last().was), (Down, "connection refused", None));
    sim.send(vouch());
    assert_eq!((sim.last().health, sim.last().attention), (Ok, false));
}

#[test]
fn one_failed_poll_is_no_outage() {
    let mut sim = Sim::new();
    sim.send(vouch());
    sim.until(10);
    sim.send(json!({"kind": "source", "up": false, "error": "timed out"}));
    sim.repeat(10, 100, &[vouch()]);
    assert_eq!(sim.alarms(), []);
}

#[test]
fn the_agents_of_a_hub_that_dies_get_time_to_move_to_another() {
    let mut sim = Sim::new();
    sim.hubs.push("second");
    sim.send_all([working("moves"), working("stuck")]);
    sim.until(50);
    sim.hubs.remove(0);
    sim.until(100);
    sim.repeat(30, 400, &[beat("moves")]);
    assert_eq!(sim.alarms(), [(54 + 90, "stuck", Hung)]);
    assert_eq!(sim.fold.view().hubs().collect::<Vec<_>>(), ["second"]);
}

#[test]
fn a_spool_that_shows_an_agent_was_well_raises_nothing() {
    let mut sim = Sim::new();
    sim.send_all([working("a"), vouch()]);
    sim.until(600);
    sim.send_all([500, 300, 5].map(|age| with(working("a"), json!({"age": age}))));
    sim.send(vouch());
    assert_eq!(sim.story("a"), [(0, Ok), (30, Unknown), (600, Ok)]);
}

#[test]
fn only_a_need_of_attention_that_is_near_asks_for_an_early_tick() {
    let mut sim = Sim::new();
    sim.send(with(working("a"), json!({"silent_after": 30.25})));
    let mut asked = Vec::new();
    for now in 1..40 {
        sim.until(now);
        asked.extend(sim.fold.next_alarm(std::time::Duration::from_secs(1)).map(|wait| (now, wait.as_millis())));
    }
    assert_eq!(asked, [(30, 250)]);
}
