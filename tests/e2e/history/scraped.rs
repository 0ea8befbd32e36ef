//! A random fleet, and what a Prometheus would hold that had looked at the fold's present in each of its seconds.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;
use tenko_fold::{Totals, View};
use tenko_harness::{Backdated, Samples};
use tenko_schemas::Health;

pub const SECONDS: i64 = 900;
const AGENTS: usize = 12;
const SOURCES: [&str; 3] = ["mesh", "board", "ci"];
const STATES: [&str; 8] = ["working", "working", "working", "idle", "waiting", "blocked", "done", "failed"];

type Key = (&'static str, Vec<(&'static str, String)>);

#[derive(Default)]
struct Scraper {
    /// Each with whether the latest scrape had it.
    series: BTreeMap<Key, (Samples, bool)>,
    /// By source and agent, as at the end of the last minute. A source's own have no agent.
    totals: BTreeMap<(String, String), Totals>,
}

impl Scraper {
    fn end_minute(&mut self, view: &View) {
        self.totals.extend(view.sources().map(|(_, it)| ((it.name.to_string(), String::new()), it.totals)));
        let agents = view.agents(Health::OF_AGENTS);
        self.totals
            .extend(agents.map(|it| ((view.source(it.source).name.to_string(), it.name.to_string()), it.totals)));
    }

    fn scrape(&mut self, second: i64, view: &View) {
        let mut found = BTreeMap::<Key, f64>::new();
        let mut add = |name, labels: &[&[(&'static str, &str)]], value: f64| {
            let labels = labels.concat().iter().map(|(name, value)| (*name, value.to_string())).collect();
            *found.entry((name, labels)).or_default() += value;
        };
        let totals = |source: &str, agent: &str| self.totals.get(&(source.into(), agent.into())).copied();
        for it in view.describe_sources().sources {
            let (who, spent) = ([("source", &*it.source)], totals(&it.source, "").unwrap_or_default());
            add("tenko_source_up", &[&who], f64::from(it.health == Health::Ok));
            add("tenko_source_tokens_total", &[&who, &[("direction", "in")]], spent.tokens_in as f64);
            add("tenko_source_tokens_total", &[&who, &[("direction", "out")]], spent.tokens_out as f64);
            add("tenko_source_cost_usd_total", &[&who], spent.cost_usd);
        }
        for it in view.agents(Health::OF_AGENTS).map(|agent| view.describe(agent)) {
            let who = [("source", &*it.source), ("agent", &it.agent), ("role", it.role.as_deref().unwrap_or(""))];
            let (state, health) = ([("state", it.state.as_str())], [("health", it.health.as_str())]);
            add("tenko_agents", &[&who[..1], &state, &health], 1.0);
            add("tenko_agent_state", &[&who, &state], 1.0);
            add("tenko_agent_health", &[&who, &health], 1.0);
            if it.attention {
                add("tenko_agent_attention", &[&who], 1.0);
            }
            let texts = [("task", it.task.as_deref().unwrap_or("")), ("reason", &it.reason)];
            add("tenko_agent_info", &[&who[..2], &texts, &[("host", &it.labels["host"])]], 1.0);
            let spent = totals(&it.source, &it.agent).unwrap_or_default();
            add("tenko_tokens_total", &[&who, &[("direction", "in")]], spent.tokens_in as f64);
            add("tenko_tokens_total", &[&who, &[("direction", "out")]], spent.tokens_out as f64);
            add("tenko_cost_usd_total", &[&who], spent.cost_usd);
        }
        for (key, (samples, was_there)) in &mut self.series {
            if std::mem::take(was_there) && !found.contains_key(key) {
                samples.end(second);
            }
        }
        for (key, value) in found {
            let (samples, is_there) = self.series.entry(key).or_insert_with_key(|(name, labels)| {
                (Samples::new(name, &Vec::from_iter(labels.iter().map(|(name, value)| (*name, &**value)))), true)
            });
            samples.push(second, value);
            *is_there = true;
        }
    }
}

/// Agents appear, change state and role, spend, hang, are forgotten and come back, and a source goes down twice.
pub fn fleet(start: i64, rng: &mut Rng) -> (Backdated, Vec<Samples>) {
    let (mut past, mut scraper, mut spent_in) = (Backdated::default(), Scraper::default(), [-1; AGENTS]);
    for age in 0..=SECONDS {
        let (second, minute) = (start + age, age / 60);
        if age % 60 == 0 {
            scraper.end_minute(&past.projection.view());
        }
        past.control(second, json!({"kind": "tick", "hub": "one"}));
        if age % 5 == 0 && !(4..6).contains(&(minute % 7)) {
            past.send(second, json!({"source": "mesh", "kind": "source", "up": true, "every": 5}));
        }
        // What a series gains in its last millisecond is beyond a scraper. So none ends as a minute does, and no
        // agent is forgotten in a minute in which it spent.
        for (number, spent_in) in spent_in.iter_mut().enumerate().filter(|it| age % 60 != 0 && age > it.0 as i64 * 20) {
            let (source, agent) = (SOURCES[number % 3], format!("a{}", number / 2));
            let mut event = json!({"source": source, "agent": agent, "labels": {"host": "here"}});
            let role = [None, Some("coder"), Some("critic")][(number % 2 + usize::from(age > 400)) % 3];
            let task = ["fix \"it\" \\ now", "prüfen", "plan"][number / 4];
            let status =
                json!({"state": rng.choice(STATES), "every": 15, "stall_after": 40, "role": role, "task": task});
            event.as_object_mut().unwrap().extend(status.as_object().unwrap().clone());
            match rng.u32(..300) {
                0..7 => past.send(second, event),
                7..14 => {
                    let usage = json!({"source": source, "agent": agent, "kind": "usage", "tokens_in": rng.u32(..900),
                        "tokens_out": rng.u32(..90), "cost_usd": f64::from(rng.u8(..9)) / 4.0});
                    past.send(second, format!("{event}\n{usage}"));
                    *spent_in = minute;
                }
                14 if *spent_in != minute => {
                    past.control(second, json!({"kind": "forget", "source": source, "agent": agent}));
                }
                _ => {}
            }
        }
        scraper.scrape(second, &past.projection.view());
    }
    (past, scraper.series.into_values().map(|(samples, _)| samples).collect())
}
