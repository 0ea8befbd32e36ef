//! Ways in which monitors have failed their users.

use serde_json::json;
use tenko_schemas::{Health::*, State};

use crate::sim::*;

#[test]
fn v01_a_frozen_agent_is_late_then_hung_once_and_a_beat_lifts_it() {
    let mut sim = Sim::new();
    sim.send(working("a"));
    sim.until(600);
    assert_eq!(sim.last().reason, "working, and silent for 90 s (expected every 30 s)");
    let incident = sim.last().incident.unwrap();
    sim.send(beat("a"));
    assert_eq!(sim.story("a"), [(0, Ok), (60, Late), (90, Hung), (600, Ok)]);
    assert_eq!((sim.last().incident, sim.agent("a").incident), (Some(incident), None));
}

#[test]
fn v02_a_long_model_call_with_beats_is_ok() {
    let mut sim = Sim::new();
    sim.send(working("a"));
    sim.repeat(30, 600, &[beat("a")]);
    assert_eq!(sim.story("a"), [(0, Ok)]);
}

#[test]
fn v03_beats_from_a_timer_do_not_hide_stuck_work() {
    for report in [beat("a"), working("a")] {
        let mut sim = Sim::new();
        sim.send(working("a"));
        sim.repeat(30, HOUR, &[report]);
        assert_eq!(sim.story("a"), [(0, Ok), (900, Stalled)]);
    }
}

#[test]
fn v04_an_announced_long_tool_call_is_ok() {
    let mut sim = Sim::new();
    sim.send(with(working("a"), json!({"stall_after": 3600})));
    sim.repeat(30, 2400, &[beat("a")]);
    assert_eq!(sim.story("a"), [(0, Ok)]);
}

#[test]
fn v05_uneven_beats_change_nothing() {
    let mut sim = Sim::new();
    sim.send(working("a"));
    for gap in [25, 55, 55, 40, 25, 54, 31, 55, 47] {
        sim.until(sim.now + gap);
        sim.send(beat("a"));
    }
    assert_eq!(sim.told.len(), 1);
}

#[test]
fn v06_resting_with_no_promise_or_ended_is_ok_for_a_week() {
    let (mut sim, states) = (Sim::new(), ["idle", "done", "offline", "sleeping"]);
    sim.send_all(states.map(|state| status(state, state)));
    sim.until(7 * DAY + HOUR);
    for state in states {
        assert_eq!(sim.story(state), [(0, Ok)]);
    }
    assert_eq!(sim.alarms(), []);
}

#[test]
fn v07_an_idle_agent_that_breaks_its_promise_is_lost() {
    let mut sim = Sim::new();
    sim.send(with(status("a", "idle"), json!({"every": 60})));
    sim.until(600);
    assert_eq!(sim.story("a"), [(0, Ok), (120, Late), (180, Lost)]);
}

#[test]
fn v08_the_senders_clock_has_no_say() {
    let (ahead, behind) = ("2027-01-04T03:00:00Z", "2027-01-03T21:00:00Z");
    for (first, second) in [(ahead, ahead), (behind, behind), (ahead, behind)] {
        let mut sim = Sim::new();
        sim.send(with(working("a"), json!({"at": first})));
        sim.until(30);
        sim.send(with(beat("a"), json!({"at": second})));
        sim.until(300);
        assert_eq!(sim.story("a"), [(0, Ok), (90, Late), (120, Hung)]);
    }
}

#[test]
fn v09_an_hour_with_the_hub_stopped_raises_nothing() {
    let mut sim = Sim::new();
    sim.send_all(fleet(1000, working));
    sim.jump(HOUR);
    sim.repeat(30, HOUR + 150, &fleet(1000, beat));
    assert_eq!(sim.told.len(), 1000);
}

#[test]
fn v10_an_agent_that_died_meanwhile_hangs_one_deadline_after_the_return() {
    let mut sim = Sim::new();
    sim.send_all(fleet(1000, working));
    sim.jump(HOUR);
    sim.repeat(30, HOUR + 150, &fleet(999, beat));
    assert_eq!(sim.alarms(), [(HOUR + 90, "a999", Hung)]);
}

#[test]
fn v11_a_machine_that_sleeps_raises_nothing_whoever_wakes_first() {
    for agent_wakes_first in [false, true] {
        let mut sim = Sim::new();
        sim.send_all([working("a"), working("b"), vouch()]);
        sim.now += 8 * HOUR;
        if agent_wakes_first {
            sim.send_all([beat("a"), vouch()]);
        }
        sim.tick();
        sim.repeat(10, 8 * HOUR + 600, &[beat("a"), beat("b"), vouch()]);
        assert!(sim.told.iter().all(|change| change.health == Ok), "{:?}", sim.told);
    }
}

#[test]
fn v12_a_dead_adapter_is_one_source_down_and_an_old_hang_stands() {
    let mut sim = Sim::new();
    sim.send_all([working("stuck"), vouch()]);
    sim.repeat(10, 100, &[vouch()]);
    sim.send_all(fleet(1000, working).into_iter().chain([vouch()]));
    sim.until(HOUR);
    assert_eq!(sim.summary().by_health, [(Hung, 1), (Unknown, 1000)].into());
    sim.send(vouch());
    sim.repeat(10, HOUR + 40, &[fleet(1000, beat), vec![vouch()]].concat());
    assert_eq!(sim.alarms(), [(90, "stuck", Hung), (130, "s", Down)]);
    assert_eq!(sim.summary().by_health, [(Hung, 1), (Ok, 1000)].into());
    assert_eq!(sim.story("stuck").len(), 3);
}

#[test]
fn v13_old_evidence_is_hung_at_the_first_vouch() {
    let mut sim = Sim::new();
    sim.send(json!({"kind": "source", "up": false, "starting": true}));
    sim.send(with(working("a"), json!({"age": DAY})));
    sim.until(2);
    sim.send(vouch());
    assert_eq!(sim.alarms(), [(2, "a", Hung)]);
    assert!(sim.changes().last().unwrap().backfill);
}

#[test]
fn v14_only_a_status_leaves_done() {
    let mut sim = Sim::new();
    sim.send(status("a", "done"));
    sim.send(beat("a"));
    sim.send(json!({"agent": "a", "kind": "activity", "name": "tool"}));
    sim.send(json!({"agent": "a", "kind": "usage", "tokens_in": 5}));
    sim.until(HOUR);
    assert_eq!((sim.agent("a").state, sim.agent("a").tokens_in, sim.told.len()), (State::Done, 5, 1));
}

#[test]
fn v15_totals_go_on_rising_across_a_restart() {
    let mut sim = Sim::new();
    sim.send_all([100, 250, 40, 40].map(|count| with(working("a"), json!({"tokens_in": count}))));
    assert_eq!((sim.agent("a").tokens_in, sim.summary().tokens_in), (290, 290));
}

#[test]
fn v16_usage_with_one_id_counts_once() {
    let mut sim = Sim::new();
    for _ in 0..3 {
        sim.send(json!({"agent": "a", "kind": "usage", "id": "call-1", "tokens_in": 70}));
        sim.jump(DAY);
    }
    sim.send(json!({"agent": "b", "kind": "usage", "id": "call-1", "tokens_in": 1}));
    assert_eq!((sim.agent("a").tokens_in, sim.agent("b").tokens_in), (70, 1));
}

#[test]
fn v17_a_retry_within_an_instance_is_no_restart() {
    let mut sim = Sim::new();
    sim.send_all([100, 250, 100, 260].map(|count| with(working("a"), json!({"instance": "p", "tokens_in": count}))));
    assert_eq!(sim.agent("a").tokens_in, 260);
}

#[test]
fn v18_a_jump_of_the_logs_clock_and_back_raises_nothing_and_hides_nothing() {
    let mut sim = Sim::new();
    sim.send(working("a"));
    sim.until(20);
    sim.jump(3 * HOUR);
    sim.repeat(30, 3 * HOUR + 80, &[beat("a")]);
    sim.jump(-3 * HOUR);
    sim.repeat(30, 140, &[beat("a")]);
    sim.until(400);
    assert_eq!(sim.alarms(), [(140 + 90, "a", Hung)]);
}

#[test]
fn v19_a_short_restart_spares_agents_with_tight_promises() {
    let mut sim = Sim::new();
    sim.send(with(working("a"), json!({"every": 2})));
    sim.jump(8);
    // The sender backs off before it tries again.
    sim.until(15);
    sim.repeat(2, 60, &[beat("a")]);
    assert_eq!(sim.story("a"), [(0, Ok)]);
}

#[test]
fn v20_a_slow_builder_that_keeps_its_promise_is_ok() {
    let mut sim = Sim::new();
    for step in 0..8 {
        sim.send(with(working("a"), json!({"every": 1800, "step": step.to_string()})));
        sim.until(sim.now + 1500);
    }
    assert_eq!(sim.story("a"), [(0, Ok)]);
}

#[test]
fn v21_two_adapters_with_one_name_cause_no_false_hang() {
    let on = |host: &str| [working(host), vouch()].map(|event| with(event, json!({"via": host})));
    let mut sim = Sim::new();
    sim.repeat(10, 60, &[on("north"), on("south")].concat());
    sim.repeat(10, 600, &on("north"));
    assert_eq!(sim.alarms(), [(90, "s", Down)]);
    assert_eq!((sim.agent("north").health, sim.agent("south").health), (Ok, Unknown));
    let reason = sim.source().reason;
    assert!(["north", "south", "rename one"].iter().all(|word| reason.contains(word)), "{reason}");
}
