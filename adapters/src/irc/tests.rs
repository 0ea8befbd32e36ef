//! The translator in virtual time: what takes minutes, or a wrong clock, with a real server.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tenko_schemas::{Event, Seconds, Time};

use super::{
    address,
    mesh::{Heard, Listing, Memory, Mesh},
    resident::Terms,
    wire::{self, Push},
};

const START: f64 = 1_800_000_000.5;

struct Scene {
    mesh: Mesh,
    /// Seconds since the start.
    now: f64,
    /// How far the servers' clocks are ahead of ours.
    skew: f64,
    absent: HashSet<&'static str>,
}

fn row(nick: &str, state: &str, tokens: u64, refreshed: f64) -> Value {
    let since = if state == "offline" { "working" } else { state };
    let server = nick.split('-').next();
    json!({"nick": nick, "server": server, "state": state, "since": since, "tokens_in": tokens, "at": refreshed})
}

fn event(kind: &str, nick: &str, timestamp: f64, data: &Value) -> anyhow::Result<Push> {
    let envelope = json!({"type": kind, "nick": nick, "timestamp": timestamp, "data": data});
    wire::pushed(&format!("s {kind} * {nick} :{}", BASE64_STANDARD.encode(envelope.to_string())))
}

impl Scene {
    fn new(skew: f64) -> Self {
        Self::remembering(Memory::default(), 0.0, skew)
    }

    fn remembering(memory: Memory, now: f64, skew: f64) -> Self {
        let mesh = Mesh::new(1, Terms { every: Seconds(30.0), silent_after: Seconds(90.0) }, memory);
        let mut scene = Self { mesh, now, skew, absent: HashSet::new() };
        scene.hear(Heard::Connected("alpha".into()));
        scene
    }

    fn restarted(&self) -> Self {
        Self::remembering(serde_json::from_str(&json!(self.mesh.memory).to_string()).unwrap(), self.now, self.skew)
    }

    fn time(&self) -> Time {
        Time(((START + self.now) * 1000.0) as i64)
    }

    fn hear(&mut self, heard: Heard) {
        self.mesh.hear(0, heard, self.time());
    }

    fn send(&mut self, kind: &str, nick: &str, data: &Value) {
        self.hear(Heard::Pushed(event(kind, nick, START + self.skew + self.now, data).unwrap()));
    }

    fn push(&mut self, mut row: Value) {
        row["last_refresh"] = json!(START + self.skew + row["at"].as_f64().unwrap());
        self.send("presence.update", row["nick"].as_str().unwrap(), &row);
    }

    fn beat(&mut self, nick: &str, tokens: u64) {
        self.push(row(nick, "working", tokens, self.now));
    }

    fn list(&mut self, rows: &[Value]) {
        self.list_while_pushing(rows, &[]);
    }

    fn list_while_pushing(&mut self, rows: &[Value], pushed: &[&str]) {
        let rows = rows.iter().cloned().map(|mut row| {
            let at = row["at"].as_f64().unwrap();
            row["presumed_hung"] = json!(row["state"] == "working" && self.now - at > 90.0);
            row["last_refresh"] = json!(Time((START + self.skew + at) as i64 * 1000));
            wire::listed(&format!(":{row}")).unwrap()
        });
        let (rows, pushed) = (rows.collect(), pushed.iter().map(ToString::to_string).collect());
        self.hear(Heard::Listed(Listing { rows, pushed, is_whole: true }));
    }

    /// Ends a round at `now`, and returns the events since the last.
    fn events_at(&mut self, now: f64) -> Vec<Event<'static>> {
        self.now = now;
        for nick in self.mesh.questions(0, self.time()).nicks {
            self.hear(Heard::Whois { is_present: !self.absent.contains(&*nick), nick });
        }
        self.mesh.settle(self.time());
        let mut events = std::mem::take(&mut self.mesh.out.events);
        for event in &mut events {
            event.source = "mesh".into();
            event.validate().unwrap();
        }
        events
    }

    fn told_at(&mut self, now: f64) -> Vec<String> {
        let told = self.events_at(now).into_iter().map(|event| match (event.agent, event.state) {
            (Some(agent), Some(state)) => format!("{agent} {state} {}", event.tokens_in.unwrap()),
            _ => format!("{} {}", event.key.unwrap(), if event.open == Some(false) { "cleared" } else { "raised" }),
        });
        told.collect()
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_row_that_is_only_listed_again_is_no_sign_of_life() {
    let mut scene = Scene::new(0.0);
    scene.beat("alpha-a", 1);
    assert_eq!(scene.told_at(30.0), ["alpha-a working 1"]);
    scene.list(&[row("alpha-a", "working", 1, 0.0)]);
    assert_eq!(scene.told_at(60.0), NOTHING);
    scene.list(&[row("alpha-a", "working", 1, 40.0)]);
    assert_eq!(scene.events_at(60.0)[0].age, Some(Seconds(19.5)));
}

#[test]
fn a_clock_that_is_off_neither_makes_a_hang_nor_hides_one() {
    for skew in [-10_800.0, -70.0, 0.0, 10_800.0] {
        let mut scene = Scene::new(skew);
        scene.list(&[row("alpha-fresh", "working", 1, -25.0), row("alpha-frozen", "working", 1, -3600.0)]);
        let ages: Vec<_> = scene.events_at(0.0).iter().map(|event| event.age.unwrap_or_default().0).collect();
        assert!(ages[0] <= 30.0 && ages[1] >= 90.0, "{skew}: {ages:?}");
    }
}

#[test]
fn beats_still_count_after_a_clock_is_set_back() {
    let mut scene = Scene::new(0.0);
    scene.beat("alpha-a", 1);
    (scene.now, scene.skew) = (30.0, -3600.0);
    scene.beat("alpha-a", 2);
    assert_eq!(scene.told_at(30.0), ["alpha-a working 1", "alpha-a working 2"]);
}

#[test]
fn lists_and_pushes_that_overtake_each_other_never_take_a_resident_back() {
    let mut scene = Scene::new(0.0);
    scene.beat("alpha-a", 100);
    scene.now = 5.2;
    scene.list(&[row("alpha-a", "working", 300, 5.2)]);
    scene.push(row("alpha-a", "working", 150, 4.0));
    scene.push(row("alpha-a", "working", 200, 5.1));
    scene.now = 5.3;
    scene.push(row("alpha-a", "idle", 300, 5.3));
    scene.list_while_pushing(&[row("alpha-a", "working", 300, 5.2)], &["alpha-a"]);
    assert_eq!(scene.told_at(6.0), ["alpha-a working 100", "alpha-a working 300", "alpha-a idle 300"]);
}

#[test]
fn a_ghost_at_first_sight_is_never_shown_alive() {
    let mut scene = Scene::new(0.0);
    scene.absent.extend(["alpha-a", "alpha-b"]);
    let rows = [row("alpha-a", "working", 1, -500.0), row("alpha-b", "listening", 1, -500.0)];
    scene.list(&rows);
    assert_eq!(scene.told_at(0.0), ["alpha-a failed 1", "alpha-b offline 1"]);
    scene.list(&rows);
    assert_eq!(scene.told_at(100.0), NOTHING);
}

#[test]
fn a_listener_that_hung_fails_when_the_server_drops_it_and_stays_failed() {
    let mut scene = Scene::new(0.0);
    scene.push(row("alpha-a", "listening", 1, 0.0));
    scene.told_at(100.0);
    let mut dropped = row("alpha-a", "offline", 1, 180.0);
    dropped["since"] = json!("listening");
    for expected in [&["alpha-a failed 1"][..], &NOTHING] {
        scene = scene.restarted();
        scene.absent.insert("alpha-a");
        scene.now = 200.0;
        scene.list(&[dropped.clone()]);
        assert_eq!(scene.told_at(200.0), expected);
    }
}

#[test]
fn a_crash_is_told_even_if_the_resident_is_back_within_the_round() {
    let mut scene = Scene::new(0.0);
    scene.beat("alpha-a", 100);
    scene.now = 1.0;
    scene.push(row("alpha-a", "offline", 100, 1.0));
    scene.send("agent.disconnect", "alpha-a", &json!({}));
    scene.now = 1.2;
    scene.push(row("alpha-a", "idle", 0, 1.2));
    assert_eq!(scene.told_at(2.0), ["alpha-a working 100", "alpha-a failed 100", "alpha-a idle 0"]);
}

#[test]
fn a_restart_counts_anew_and_neither_a_reconnect_nor_a_row_without_counters_does() {
    for (ends, back_with, total) in [(true, None, 250), (true, Some(100), 150), (false, None, 150)] {
        let mut scene = Scene::new(0.0);
        scene.beat("alpha-a", 100);
        if ends {
            scene.now = 1.0;
            scene.push(row("alpha-a", "offline", 100, 1.0));
            scene.send("agent.disconnect", "alpha-a", &json!({}));
        }
        scene.now = 2.0;
        let mut back = row("alpha-a", "idle", 0, 2.0);
        back["tokens_in"] = json!(back_with);
        scene.push(back);
        scene.now = 3.0;
        scene.beat("alpha-a", 150);
        let counters: Vec<_> = scene.events_at(4.0).iter().filter_map(|event| event.tokens_in).collect();
        // The hub adds up each stretch in which a counter does not drop.
        let counted: u64 = counters.chunk_by(|a, b| a <= b).filter_map(<[u64]>::last).sum();
        assert_eq!(counted, total, "{counters:?}");
    }
}

#[test]
fn a_link_lost_while_the_adapter_was_away_fails_nobody_and_older_rows_reset_no_counter() {
    let mut scene = Scene::new(0.0);
    scene.beat("beta-a", 200);
    scene.beat("beta-b", 200);
    scene.told_at(1.0);
    let mut scene = scene.restarted();
    scene.absent.extend(["beta-a", "beta-b"]);
    scene.list(&[row("beta-a", "offline", 200, 1.0), row("beta-b", "offline", 200, 1.0)]);
    assert_eq!(scene.told_at(2.0), ["beta-a offline 200", "beta-b offline 200", "unreachable:beta raised"]);

    scene.absent.remove("beta-a");
    scene.send("server.link", "system-alpha", &json!({"peer": "beta"}));
    scene.push(row("beta-a", "working", 150, -30.0));
    scene.list(&[row("beta-a", "working", 150, -30.0), row("beta-b", "offline", 200, 1.0)]);
    assert_eq!(scene.told_at(3.0), ["beta-a working 200", "unreachable:beta cleared"]);
}

#[test]
fn a_link_that_dies_without_a_word_is_one_finding_before_anyone_is_hung() {
    let mut scene = Scene::new(0.0);
    for nick in ["beta-a", "beta-b", "beta-c"] {
        scene.beat(nick, 1);
    }
    assert_eq!(scene.told_at(44.0).len(), 3);
    let lost = ["beta-a offline 1", "beta-b offline 1", "beta-c offline 1", "unreachable:beta raised"];
    assert_eq!(scene.told_at(46.0), lost);
    let mut rows = ["beta-a", "beta-b", "beta-c"].map(|nick| row(nick, "working", 1, 0.0));
    scene.list(&rows);
    assert_eq!(scene.told_at(200.0), NOTHING);

    scene.beat("beta-a", 2);
    rows[0] = row("beta-a", "working", 2, 200.0);
    scene.list(&rows);
    let ages: Vec<_> = scene.events_at(200.0).iter().map(|event| event.age.map(|age| age.0)).collect();
    assert_eq!(ages, [None, Some(200.0), Some(200.0), None], "the two that did freeze are judged by their silence");
}

#[test]
fn a_client_speaks_only_for_itself() {
    let mut data = row("alpha-a", "working", 1, 0.0);
    data["last_refresh"] = json!(9e9);
    assert!(event("presence.update", "alpha-b", START, &data).is_err());
    assert!(event("server.unlink", "alpha-b", START, &json!({"peer": "beta"})).is_err());
    let Push::Presence(own) = event("presence.update", "alpha-a", START, &data).unwrap() else { panic!() };
    assert_eq!(own.refreshed, START, "a time to come would make its later beats look old");
}

#[test]
fn addresses_are_read_as_people_type_them() {
    let typed = [" Host.example:7000 ", "host.example", "irc://host.example:7000/", "[::1]:7000"];
    let read = ["Host.example:7000", "host.example:6667", "host.example:7000", "[::1]:7000"];
    assert_eq!(typed.map(|typed| address(typed).unwrap()), read);
    for wrong in ["ircs://host", "host:port", ":6667", "user:secret@host"] {
        assert!(!address(wrong).unwrap_err().to_string().contains("secret"));
    }
}
