use tenko_schemas::{ChangeId, ChangeKind, Finding, Health};

use super::*;
use crate::{notification::Notification, wording};

/// A tracker in virtual time. Times are seconds.
struct Bench {
    tracker: Tracker,
    now: i64,
    changes: u64,
    latest: BTreeMap<String, Change>,
    sent: Vec<Notification>,
    /// While the receiver is away, nothing is polled.
    away: bool,
}

fn rules(config: &str) -> Rules {
    Rules::new(&toml::from_str(config).unwrap()).unwrap()
}

impl Bench {
    fn new(config: &str) -> Self {
        let tracker = Tracker::new(rules(config), Memory::new(Time(0)), Time(0));
        Self { tracker, now: 0, changes: 0, latest: BTreeMap::new(), sent: Vec::new(), away: false }
    }

    fn at(&mut self, seconds: impl Into<f64>) -> &mut Self {
        let until = Seconds(seconds.into()).millis();
        while let Some(due) = self.tracker.deadline().filter(|due| due.0 <= until && !self.away) {
            self.now = self.now.max(due.0);
            let notices = self.tracker.poll(Time(self.now));
            self.sent.extend(Notification::new("test", Time(self.now), notices));
        }
        self.now = until;
        self
    }

    fn edit(&mut self, agent: &str, edit: impl FnOnce(&mut Change)) -> &mut Self {
        self.changes += 1;
        let time = Time(self.now);
        let first = || Change { source: "mesh".into(), agent: Some(agent.into()), since: time, ..Change::default() };
        let change = self.latest.entry(agent.into()).or_insert_with(first);
        (change.id, change.time) = (ChangeId { number: self.changes, time }, time);
        edit(change);
        self.tracker.hear(change.clone(), time);
        self
    }

    fn set(&mut self, agent: &str, health: Health) -> &mut Self {
        self.edit(agent, |change| turn(change, health))
    }

    fn restart(&mut self, config: &str) -> &mut Self {
        let memory = serde_json::from_slice(&serde_json::to_vec(self.tracker.memory()).unwrap()).unwrap();
        self.tracker = Tracker::new(rules(config), memory, Time(self.now));
        self
    }

    /// Every message until a day has passed, as "seconds: title".
    fn told(&mut self) -> Vec<String> {
        self.at(86_400).sent.iter().map(|sent| format!("{}: {}", sent.time.0 / 1000, wording::title(sent))).collect()
    }
}

fn turn(change: &mut Change, health: Health) {
    if !change.attention {
        (change.incident, change.acknowledged) = (health.needs_attention().then_some(change.id), false);
    }
    (change.health, change.attention, change.since) = (health, health.needs_attention(), change.time);
}

#[test]
fn a_hang_and_its_recovery_are_told_once_and_then_forgotten() {
    let mut bench = Bench::new("");
    bench.set("ada", Health::Late).at(30).set("ada", Health::Hung).at(100).set("ada", Health::Ok);
    assert_eq!(bench.told(), ["35: mesh/ada is hung", "135: mesh/ada has recovered (was hung)"]);
    assert!(bench.tracker.memory.alerts.is_empty() && bench.tracker.deadline().is_none());
}

#[test]
fn a1_a_restart_repeats_nothing_and_loses_nothing() {
    let mut bench = Bench::new("");
    bench.set("ada", Health::Hung).at(60).set("bob", Health::Lost).at(62).restart("");
    assert_eq!(bench.told(), ["5: mesh/ada is hung", "67: mesh/bob is lost"]);
}

fn flap(bench: &mut Bench) {
    for round in 0..20 {
        bench.at(30 * round).set("ada", Health::Hung).at(30 * round + 15).set("ada", Health::Ok);
    }
}

#[test]
fn a2_flapping_is_told_once_and_so_is_its_end() {
    let mut bench = Bench::new("");
    flap(&mut bench);
    let told = bench.told();
    assert_eq!(told[0], "5: mesh/ada is hung", "the first hang cannot be known for a flap");
    assert_eq!(told[1..], ["65: mesh/ada is flapping between hung and ok", "890: mesh/ada has settled, and is ok"]);
    let incidents: BTreeSet<_> = bench.sent.iter().map(|sent| sent.notices[0].trouble.incident).collect();
    assert_eq!(incidents.len(), 1);
}

#[test]
fn a2_with_for_there_are_only_those_two_messages() {
    let mut bench = Bench::new("for = 60");
    flap(&mut bench);
    bench.at(600).set("ada", Health::Hung);
    assert_eq!(
        bench.told(),
        ["65: mesh/ada is flapping between hung and ok", "905: mesh/ada has settled, and is hung"]
    );
}

#[test]
fn every_question_is_told_even_from_a_flapping_agent() {
    let mut bench = Bench::new("");
    flap(&mut bench);
    for round in 0..5 {
        bench.at(600 + 20 * round).set("ada", Health::Blocked).at(618 + 20 * round).set("ada", Health::Ok);
    }
    assert_eq!(bench.told().iter().filter(|told| told.ends_with("is blocked")).count(), 5);
}

#[test]
fn a3_many_hangs_within_five_seconds_are_one_message() {
    let mut bench = Bench::new("");
    for number in 0..500 {
        bench.at(f64::from(number) * 5.0 / 499.0).set(&format!("agent-{number}"), Health::Hung);
    }
    assert_eq!(bench.told(), ["10: mesh: 500 hung"]);
}

#[test]
fn a_steady_trickle_does_not_hold_a_group_back() {
    let mut bench = Bench::new("");
    for number in 0..10 {
        bench.at(2 * number).set(&format!("agent-{number}"), Health::Hung);
    }
    assert_eq!(bench.told(), ["15: mesh: 8 hung", "23: mesh: 2 hung"]);
}

#[test]
fn a4_what_came_and_went_while_the_receiver_was_away_is_told() {
    let mut bench = Bench::new("");
    bench.away = true;
    bench.set("ada", Health::Hung).at(100).set("ada", Health::Ok).set("bob", Health::Stalled).at(300).away = false;
    assert_eq!(bench.told(), ["305: mesh: 1 stalled, 1 recovered"]);
}

#[test]
fn a5_an_old_failure_is_history_but_an_old_hang_is_not() {
    let mut bench = Bench::new("");
    for (agent, health, age) in
        [("old", Health::Failed, 7200), ("new", Health::Failed, 60), ("ada", Health::Hung, 7200)]
    {
        bench.edit(agent, |change| {
            turn(change, health);
            (change.backfill, change.since) = (true, Time(-age * 1000));
        });
    }
    bench.at(60).edit("old", |change| (change.backfill, change.kind) = (false, ChangeKind::Update));
    bench.at(120).set("old", Health::Ok).at(180).set("old", Health::Failed);
    assert_eq!(bench.told(), ["5: mesh: 1 failed, 1 hung", "185: mesh/old has failed"]);
}

#[test]
fn a5_an_import_that_passes_through_trouble_tells_nothing() {
    let mut bench = Bench::new("");
    for (step, health) in (0..30).zip([Health::Hung, Health::Failed, Health::Ok].into_iter().cycle()) {
        bench.edit("ada", |change| {
            turn(change, health);
            (change.backfill, change.since) = (true, Time(-7_200_000 + step * 200_000));
        });
    }
    assert_eq!(bench.told(), [""; 0]);
}

#[test]
fn a_new_receiver_hears_what_is_open_and_not_what_is_over() {
    let mut bench = Bench::new("");
    (bench.away, bench.tracker.memory.watching_since) = (true, Time(2_000_000));
    flap(&mut bench);
    bench.set("bob", Health::Hung).at(2000).away = false;
    assert_eq!(bench.told(), ["2005: mesh/bob is hung"]);
}

#[test]
fn a_blip_is_dropped_but_a_failure_is_not() {
    let mut bench = Bench::new("");
    bench.set("ada", Health::Hung).set("bob", Health::Failed).at(2).set("ada", Health::Ok).set("bob", Health::Ok);
    assert_eq!(bench.told(), ["5: mesh/bob has recovered (was failed)"]);
}

#[test]
fn trouble_must_last_as_long_as_for() {
    let mut bench = Bench::new("for = '10m'");
    bench.set("ada", Health::Stalled).set("bob", Health::Hung).at(300).set("ada", Health::Hung);
    bench.at(599).set("bob", Health::Ok);
    assert_eq!(bench.told(), ["605: mesh/ada is hung"]);
}

#[test]
fn each_health_of_an_incident_is_told_once() {
    let mut bench = Bench::new("");
    bench.set("ada", Health::Stalled).at(60).set("ada", Health::Hung).at(120).set("ada", Health::Stalled);
    assert_eq!(bench.told(), ["5: mesh/ada is stalled", "65: mesh/ada is hung"]);
}

#[test]
fn reminders_come_together_until_acknowledged() {
    let mut bench = Bench::new("repeat = 100");
    bench.set("ada", Health::Hung).at(50).set("bob", Health::Hung);
    bench.at(150).edit("ada", |change| change.acknowledged = true);
    bench.at(250).edit("bob", |change| change.acknowledged = true);
    assert_eq!(bench.told()[2..], ["110: mesh: 2 still hung", "215: mesh/bob is still hung"]);
}

#[test]
fn an_incident_that_outlasts_its_silence_is_then_told() {
    let mut bench = Bench::new("");
    for agent in ["ada", "bob"] {
        bench.edit(agent, |change| change.silenced = true).set(agent, Health::Hung);
    }
    bench.at(100).set("bob", Health::Ok);
    bench.at(200).edit("ada", |change| change.silenced = false).edit("bob", |change| change.silenced = false);
    bench.at(300).edit("ada", |change| change.silenced = true).at(400).edit("ada", |change| change.silenced = false);
    assert_eq!(bench.told(), ["205: mesh/ada is hung", "405: mesh/ada is hung"]);
}

#[test]
fn archiving_is_no_recovery() {
    let mut bench = Bench::new("");
    bench.set("ada", Health::Hung).at(60).edit("ada", |change| (change.archived, change.attention) = (true, false));
    assert_eq!(bench.told(), ["5: mesh/ada is hung", "65: mesh/ada was archived"]);
    assert!(bench.tracker.memory.alerts.is_empty());
}

#[test]
fn every_part_of_a_filter_must_match() {
    let mut bench =
        Bench::new("source = 'm*'\nrole = ['x', 'build*']\nagent = 'a?a'\nlabels.host = 'gpu*'\nhealth = 'HUNG'");
    for (agent, source, role, host, health) in [
        ("ada", "mesh", "builder", "gpu1", Health::Hung),
        ("aba", "other", "builder", "gpu1", Health::Hung),
        ("aca", "mesh", "critic", "gpu1", Health::Hung),
        ("bob", "mesh", "builder", "gpu1", Health::Hung),
        ("aea", "mesh", "builder", "laptop", Health::Hung),
        ("afa", "mesh", "builder", "gpu1", Health::Blocked),
    ] {
        bench.edit(agent, |change| {
            turn(change, health);
            (change.source, change.role) = (source.into(), Some(role.into()));
            change.labels.insert("host".into(), host.into());
        });
    }
    bench.at(60).set("ada", Health::Failed);
    assert_eq!(bench.told(), ["5: mesh/ada is hung", "95: mesh/ada is no longer hung, but failed"]);
}

#[test]
fn a_wider_filter_brings_what_was_already_open() {
    let mut bench = Bench::new("health = 'hung'");
    bench.set("ada", Health::Hung).set("bob", Health::Blocked).at(60).restart("");
    assert_eq!(bench.told(), ["5: mesh/ada is hung", "65: mesh/bob is blocked"]);
}

#[test]
fn a_finding_notifies_only_when_it_needs_attention() {
    let mut bench = Bench::new("");
    bench.edit("budget", |change| {
        (change.agent, change.health) = (None, Health::Finding);
        change.finding = Some(Finding { key: "k".into(), name: "budget".into(), ..Finding::default() });
    });
    bench.at(60).set("budget", Health::Finding).at(120).set("budget", Health::Ok);
    assert_eq!(bench.told(), ["65: mesh: a spent budget needs attention", "155: mesh: a spent budget has cleared"]);
}

#[test]
fn whatever_happens_the_receiver_ends_up_believing_the_truth() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let config = random.choice(["", "for = 40", "group_wait = 0", "flap_window = 0", "repeat = '5h'"]).unwrap();
        let mut bench = Bench::new(config);
        for _ in 0..60 {
            let agent = random.choice(["ada", "bob", "cy"]).unwrap();
            bench.at((bench.now + random.i64(0..60_000)) as f64 / 1000.0);
            match random.u8(0..12) {
                0 => _ = bench.restart(config),
                1 => bench.away = !bench.away,
                2 => _ = bench.edit(agent, |change| change.silenced = !change.silenced),
                3..7 => _ = bench.set(agent, Health::Ok),
                _ => _ = bench.set(agent, *random.choice(Health::OF_AGENTS).unwrap()),
            }
        }
        bench.away = false;
        for agent in ["ada", "bob", "cy"] {
            bench.edit(agent, |change| change.silenced = false);
        }
        bench.told();
        for (agent, truth) in &bench.latest {
            let mut notices = bench.sent.iter().flat_map(|sent| &sent.notices);
            let last = notices.rfind(|notice| notice.change.agent.as_ref() == Some(agent));
            assert_eq!(last.is_some_and(|notice| notice.open), truth.attention, "seed {seed}, {agent}");
            assert!(last.is_none_or(|notice| notice.news != News::Flapping), "seed {seed}, {agent}");
        }
    }
}
