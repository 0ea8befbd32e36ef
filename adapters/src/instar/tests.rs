use serde_json::{Value, json};
use tenko_schemas::{Event, Labels, Seconds, Time};

use super::{
    sight::{Files, Probe},
    translate::{Project, Rules},
};

const NOON: i64 = 1_789_387_200_000;
pub const RULES: Rules = Rules { poll: Seconds(5.0), wake_timeout: Seconds(30.0) };

pub fn at(seconds: i64) -> Time {
    Time(NOON + seconds * 1000)
}

/// The answer at `now` of a server that started at `started`.
pub fn up(started: i64, now: i64) -> Probe {
    Probe::read(json!({ "status": "ok", "uptime": (now - started) * 1000 }).to_string().as_bytes(), at(now))
}

pub fn asleep_since(seconds: i64) -> Files {
    Files { slept_marker: Some(json!({ "sleptAt": at(seconds), "reason": "idle" })), ..nothing() }
}

pub fn nothing() -> Files {
    Files { held_messages: Some(0), ..Files::default() }
}

pub fn requested(seconds: i64) -> Option<Value> {
    Some(json!({ "requestedAt": at(seconds) }))
}

struct Watch(Project);

impl Watch {
    fn new() -> Self {
        Self(Project::new("quill".into()))
    }

    fn restarted(&self) -> Self {
        Self(serde_json::from_value(json!(self.0)).unwrap())
    }

    fn look(&mut self, now: i64, probe: Probe, files: &Files) -> Vec<Value> {
        let events = self.0.look(probe, files, Labels::default(), at(now), RULES);
        let events = events.into_iter().map(|event| Event { source: "instar".into(), ..event });
        events.inspect(|event| event.validate().unwrap()).map(|event| json!(event)).collect()
    }

    /// Each event in a few words: its state, native word and age, or its name or kind.
    fn sees(&mut self, now: i64, probe: Probe, files: &Files) -> Vec<String> {
        let words = |event: &Value| {
            let text = |name: &str| event[name].as_str().map(str::to_owned);
            match (text("state"), event.get("age")) {
                (Some(state), Some(age)) => format!("{state}: {}, {age} s ago", text("native").unwrap()),
                (Some(state), None) => format!("{state}: {}", text("native").unwrap()),
                (None, _) => text("name").or(text("kind")).unwrap(),
            }
        };
        self.look(now, probe, files).iter().map(words).collect()
    }
}

const SILENCE: [&str; 0] = [];

#[test]
fn booting_is_starting() {
    let probe = Probe::read(br#"{"status":"ok","phase":"booting"}"#, at(0));
    assert_eq!(Watch::new().sees(0, probe, &asleep_since(-9)), ["starting: booting"]);
}

#[test]
fn an_answer_is_idle_with_a_promise_and_the_next_is_a_heartbeat() {
    let mut watch = Watch::new();
    let status = watch.look(0, up(-90, 0), &nothing()).remove(0);
    assert_eq!((&status["state"], &status["every"], &status["silent_after"]), (&json!("idle"), &json!(5), &json!(60)));
    assert_eq!(watch.sees(5, up(-90, 5), &nothing()), ["heartbeat"]);
}

#[test]
fn native_says_how_it_is_awake() {
    let expiring = |seconds| Files { sleep_request: Some(json!({ "expiresAt": at(seconds) })), ..nothing() };
    let degraded = Probe::read(br#"{"status":"degraded"}"#, at(0));
    assert_eq!(Watch::new().sees(0, degraded, &nothing()), ["idle: degraded"]);
    assert_eq!(Watch::new().sees(0, up(-90, 0), &expiring(1)), ["idle: sleep requested"]);
    assert_eq!(Watch::new().sees(0, up(-90, 0), &expiring(-1)), ["idle: awake"]);
    assert_eq!(Watch::new().sees(0, up(-90, 0), &Files { wake_request: requested(-50), ..nothing() }), ["idle: awake"]);
}

#[test]
fn a_dry_run_is_in_the_timeline_and_in_native_until_the_next_decision_or_server() {
    let decide = |watch: &mut Watch, decision: &str, dry_run: bool| {
        let line = json!({ "ts": at(-5), "decision": decision, "reason": "idle 930s", "dryRun": dry_run });
        watch.0.decision(&line.to_string(), at(0)).unwrap().name.unwrap().to_string()
    };
    let mut watch = Watch::new();
    assert_eq!(decide(&mut watch, "would-sleep", true), "decision: would-sleep (dry run)");
    assert_eq!(watch.sees(0, up(-90, 0), &nothing()), ["idle: would sleep (dry run)"]);
    assert_eq!(watch.restarted().sees(60, up(50, 60), &nothing()), ["idle: awake", "restart"]);
    decide(&mut watch, "would-sleep", false);
    assert_eq!(watch.sees(5, up(-90, 5), &nothing()), ["idle: awake"]);
}

#[test]
fn an_uptime_that_dropped_is_a_restart_even_if_the_adapter_was_away() {
    let mut watch = Watch::new();
    watch.look(0, up(-90, 0), &nothing());
    assert_eq!(watch.restarted().sees(900, up(-90, 900), &nothing()), ["idle: awake"]);
    assert_eq!(watch.restarted().sees(900, up(100, 900), &nothing()), ["idle: awake", "restart"]);
    assert_eq!(watch.sees(5, up(4, 5), &nothing()), ["heartbeat", "restart"]);
}

#[test]
fn a_wake_is_due_from_when_it_was_first_asked_for_however_often_that_is_rewritten() {
    let asked = |seconds| Files { wake_request: requested(seconds), ..asleep_since(-3600) };
    let mut watch = Watch::new();
    let status = watch.look(0, Probe::Shut, &asked(-3)).remove(0);
    assert_eq!((&status["state"], &status["age"], &status["silent_after"]), (&json!("waking"), &json!(3), &json!(30)));
    assert_eq!(watch.sees(20, Probe::Shut, &Files { held_messages: Some(2), ..asked(19) }), SILENCE);
    assert_eq!(watch.restarted().sees(25, Probe::Shut, &asked(24))[0], "waking: wake requested, 28 s ago");
}

#[test]
fn a_stray_request_is_due_from_the_sleep() {
    let files = Files { wake_request: requested(-9000), ..asleep_since(-2) };
    assert_eq!(Watch::new().sees(0, Probe::Shut, &files), ["waking: wake requested, 2 s ago", "sleep"]);
}

#[test]
fn a_held_message_with_no_request_is_waking_even_while_its_file_is_rewritten() {
    let mut watch = Watch::new();
    let holding = |held_messages| Files { held_messages, dead_lifeline: Some(7), ..asleep_since(-3600) };
    assert_eq!(watch.sees(0, Probe::Shut, &holding(Some(1)))[0], "waking: wake requested, 0 s ago");
    assert_eq!(watch.sees(5, Probe::Shut, &holding(None)), SILENCE);
}

#[test]
fn asleep_with_a_dead_lifeline_is_blocked() {
    let files = Files { dead_lifeline: Some(7), ..asleep_since(-60) };
    assert_eq!(Watch::new().sees(0, Probe::Shut, &files)[0], "blocked: asleep, lifeline dead");
}

#[test]
fn a_marker_even_an_empty_one_is_sleeping_with_no_deadline() {
    let mut watch = Watch::new();
    let events = watch.look(0, Probe::Shut, &asleep_since(-60));
    assert_eq!((&events[0]["state"], events[0].get("every")), (&json!("sleeping"), None));
    assert_eq!((&events[1]["name"], &events[1]["detail"]), (&json!("sleep"), &json!({ "reason": "idle" })));
    assert_eq!(watch.sees(999_999, Probe::Shut, &asleep_since(-60)), SILENCE);
    let empty = Files { slept_marker: Some(Value::Null), ..nothing() };
    assert_eq!(Watch::new().sees(0, Probe::Shut, &empty), ["sleeping: asleep"]);
}

#[test]
fn a_marker_that_went_is_waking_across_the_adapters_restart_and_ends_in_a_wake() {
    let mut watch = Watch::new();
    watch.look(0, Probe::Shut, &asleep_since(-60));
    let mut watch = watch.restarted();
    let status = watch.look(5, Probe::Shut, &nothing()).remove(0);
    assert_eq!((&status["state"], &status["silent_after"]), (&json!("waking"), &json!(600)));
    assert_eq!(watch.sees(10, Probe::Shut, &nothing()), SILENCE);
    assert_eq!(watch.restarted().sees(905, Probe::Shut, &nothing()), ["waking: waking, 900 s ago"]);
    assert_eq!(watch.sees(15, Probe::Booting, &nothing()), ["starting: booting"]);
    assert_eq!(watch.sees(20, up(18, 20), &nothing()), ["idle: awake", "wake"]);
}

#[test]
fn a_server_that_keeps_dying_as_it_boots_has_crashed() {
    let mut watch = Watch::new();
    watch.look(0, Probe::Shut, &asleep_since(-60));
    watch.look(5, Probe::Shut, &nothing());
    watch.look(700, Probe::Booting, &nothing());
    watch.look(705, Probe::Shut, &nothing());
    assert_eq!(watch.sees(710, Probe::Shut, &nothing()), ["failed: crashed"]);
}

#[test]
fn fresh_signs_of_a_restart_are_starting_and_stale_ones_are_not() {
    let exited = |seconds| Files { planned_exit: Some(json!({ "exitedAt": at(seconds) })), ..nothing() };
    let counted = |seconds| Files { restart_count: Some(json!({ "lastRestartAt": at(seconds) })), ..nothing() };
    let asked = |expiry| Files {
        restart_request: Some(json!({ "requestedAt": at(-9), "expiresAt": at(expiry) })),
        ..nothing()
    };
    for (fresh, age, stale) in
        [(exited(-599), 599, exited(-601)), (counted(-299), 299, counted(-301)), (asked(1), 9, asked(-1))]
    {
        let mut watch = Watch::new();
        let status = watch.look(0, Probe::Shut, &fresh).remove(0);
        assert_eq!(
            [&status["state"], &status["age"], &status["silent_after"]],
            [&json!("starting"), &json!(age), &json!(600)]
        );
        assert_eq!(watch.sees(700, Probe::Shut, &fresh), SILENCE);

        let mut watch = Watch::new();
        watch.look(0, Probe::Shut, &stale);
        assert_eq!(watch.sees(0, Probe::Shut, &stale), ["failed: crashed"]);
    }
}

#[test]
fn a_consumed_restart_request_still_explains_the_shut_port() {
    let mut watch = Watch::new();
    watch.look(0, up(-90, 0), &Files { restart_request: requested(-1), ..nothing() });
    assert_eq!(watch.sees(5, Probe::Shut, &nothing()), ["starting: restarting, 6 s ago"]);
}

#[test]
fn a_restart_that_is_over_does_not_excuse_a_crash() {
    let lingering = Files { planned_exit: Some(json!({ "exitedAt": at(-60) })), ..nothing() };
    let mut watch = Watch::new();
    watch.look(0, up(-30, 0), &lingering);
    watch.look(5, Probe::Shut, &lingering);
    assert_eq!(watch.sees(10, Probe::Shut, &lingering), ["failed: crashed"]);
}

#[test]
fn it_takes_two_shut_probes_in_a_row_to_fail() {
    let mut watch = Watch::new();
    watch.look(0, up(-90, 0), &nothing());
    assert_eq!(watch.sees(5, Probe::Shut, &nothing()), SILENCE);
    assert_eq!(watch.sees(10, up(-90, 10), &nothing()), ["heartbeat"]);
    assert_eq!(watch.sees(15, Probe::Shut, &nothing()), SILENCE);
    assert_eq!(watch.sees(20, Probe::Shut, &nothing()), ["failed: crashed"]);
    assert_eq!(watch.sees(25, Probe::Shut, &nothing()), SILENCE);
    assert_eq!(watch.sees(30, up(28, 30), &nothing()), ["idle: awake", "restart"]);
}

#[test]
fn an_open_port_with_no_answer_is_left_to_silence() {
    let (mut watch, probe) = (Watch::new(), Probe::read(b"<html>", at(0)));
    assert_eq!(watch.sees(0, probe, &nothing()), ["idle: not answering"]);
    assert_eq!(watch.sees(5, probe, &nothing()), SILENCE);
    assert_eq!(watch.sees(10, probe, &nothing()), SILENCE);
}

#[test]
fn a_wake_that_has_been_owed_for_months_is_too_young_for_the_archive() {
    let files = Files { wake_request: requested(-9_000_000), ..asleep_since(-9_000_100) };
    let status = Watch::new().look(0, Probe::Shut, &files).remove(0);
    assert_eq!((&status["age"], &status["at"]), (&json!(86_430), &json!(at(-9_000_000))));
}
