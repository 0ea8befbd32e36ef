//! What history says of a moment is what a fold that stopped there said.

mod edges;

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use tenko_fold::{Account, Fold, MINUTE, MemoryPast, Totals, View};
use tenko_schemas::{Health, State, Time, api, record, report::By};
use tenko_store::{AgentPaging, Filter, Limit, List, Lookback, Projection, ReportQuery, Tallied, When};

use super::{Act, DAY, Log, act};

const HOUR: i64 = 60 * MINUTE;

/// The view after each record.
struct Replay(Vec<View>);

impl Replay {
    fn of(log: &Log) -> Self {
        let (mut fold, mut past) = (Fold::default(), MemoryPast::default());
        let after = log.records.iter().map(|(position, subject, payload)| {
            let mut step = fold.begin(position.seq, position.time(), &mut past);
            record::decode(subject, payload.as_bytes(), |item| step.apply(item));
            step.end();
            fold.view().clone()
        });
        Self([View::default()].into_iter().chain(after).collect())
    }

    fn at(&self, time: Time) -> &View {
        &self.0[self.0.partition_point(|view| view.now() <= time) - 1]
    }

    /// Each moment at which something changed, and the one before.
    fn moments(&self) -> Vec<Time> {
        let changed = self.0.windows(2).filter(|pair| pair[0].core.last_change != pair[1].core.last_change);
        let mut moments: Vec<_> = changed.flat_map(|pair| [Time(pair[1].now().0 - 1), pair[1].now()]).collect();
        moments.sort();
        moments.dedup();
        moments
    }
}

fn verdicts(agents: impl IntoIterator<Item = api::Agent>) -> BTreeMap<(String, String), Value> {
    let verdict = |it: api::Agent| {
        let told =
            json!([it.state, it.health, it.attention, it.reason, it.since, it.incident, it.acknowledged, it.role]);
        ((it.source, it.agent), told)
    };
    agents.into_iter().map(verdict).collect()
}

fn counts(summary: api::Summary) -> Value {
    let api::Summary { agents, attention, by_state, by_health, sources_down, findings, .. } = summary;
    json!([agents, attention, by_state, by_health, sources_down, findings])
}

fn check_moment(lookback: &Lookback, replay: &Replay, at: Time) {
    let (view, paging) = (replay.at(at), AgentPaging { limit: Limit(1000), ..AgentPaging::default() });
    for healths in [Health::OF_AGENTS, &[Health::Hung, Health::Blocked]] {
        let filter = Filter { health: List(healths.to_vec()), ..Filter::default() };
        let listed = lookback.agents_at(at, &filter, &paging).unwrap().agents;
        assert_eq!(verdicts(listed), verdicts(view.agents(healths).map(|agent| view.describe(agent))), "at {at}");
    }
    assert_eq!(counts(lookback.summary_at(at).unwrap()), counts(view.summary()), "at {at}");
    let sort = serde_json::from_value(json!(["health", "tokens"][at.0 as usize % 2])).unwrap();
    let (mut paging, mut paged) = (AgentPaging { limit: Limit(3), sort, ..paging }, Vec::new());
    loop {
        let page = lookback.agents_at(at, &Filter::default(), &paging).unwrap();
        assert_eq!(page.total, view.summary().agents);
        paged.extend(page.agents);
        let Some(next) = page.next else { break };
        paging.cursor = Some(next);
    }
    assert_eq!([paged.len(), verdicts(paged).len()], [view.summary().agents as usize; 2]);
}

fn check_series(lookback: &Lookback, replay: &Replay, moments: &[Time]) {
    let [from, .., to] = *moments else { return };
    let by_health = |_: &str, what| if let Tallied::Agents(_, health) = what { Some(health) } else { None };
    let counted = lookback.tally(by_health, |time| Some(time.max(from)).filter(|time| *time <= to)).unwrap();
    for (health, points) in &counted {
        for at in moments {
            let count = points.iter().rfind(|(time, _)| time <= at).map_or(0, |(_, count)| *count);
            assert_eq!(count, replay.at(*at).agents(&[*health]).count() as u64, "{health} at {at}");
        }
    }
    for (source, name) in [("a", "1"), ("b", "2")] {
        let stretches = lookback.stretches(source, name, from, Time(to.0 + 1)).unwrap();
        for at in moments {
            let view = replay.at(*at);
            let agent = (view.agents(Health::OF_AGENTS))
                .find(|agent| agent.name == name && view.source(agent.source).name == source);
            let stretch = stretches.iter().find(|stretch| (stretch.from..stretch.to).contains(at));
            assert_eq!(stretch.map(|it| (it.state, it.health)), agent.map(|it| (it.state, it.told.health)), "at {at}");
        }
    }
}

/// At the end of each hour, and of each minute of the last two days, totals are exact.
fn check_spending(lookback: &Lookback, replay: &Replay, moments: &[Time]) {
    let now = lookback.view.now().0;
    let grain = |time: &Time| if time.0 > now - 2 * DAY { MINUTE } else { HOUR };
    let ends = moments.iter().map(|time| Time((time.0 / grain(time) + 1) * grain(time)));
    let mut ends: Vec<_> = ends.filter(|end| end.0 < now).collect();
    ends.sort();
    ends.dedup();
    let totals_by = |end: Time| -> BTreeMap<Account, Totals> {
        // What is logged at that very moment belongs to the next minute, and may archive an agent.
        let (view, still_live) = (replay.at(Time(end.0 - 1)), replay.at(end));
        let agents = view.agents(Health::OF_AGENTS).filter(|agent| {
            still_live.agents(Health::OF_AGENTS).any(|it| it.name == agent.name && it.last_change == agent.last_change)
        });
        let agents = agents.map(|agent| (Account::Agent(agent.first_change.number), agent.totals));
        agents.chain(view.sources().map(|(id, source)| (Account::Source(id), source.totals))).collect()
    };
    let expected: Vec<_> = ends.iter().map(|end| totals_by(*end)).collect();
    let accounts = Vec::from_iter(std::collections::BTreeSet::from_iter(expected.iter().flatten().map(|it| *it.0)));
    let wanted = |place: usize, time| {
        let mut known = ends.iter().zip(&expected);
        known.find(|(end, totals)| **end >= time && totals.contains_key(&accounts[place])).map(|(end, _)| *end)
    };
    for (account, curve) in accounts.iter().zip(lookback.curves(&accounts, wanted).unwrap()) {
        for (end, totals) in ends.iter().zip(&expected).filter(|(_, totals)| totals.contains_key(account)) {
            assert_eq!(curve.at(*end), totals[account], "{account:?} at {end}");
        }
    }
}

fn check_report(lookback: &Lookback, replay: &Replay, moments: &[Time]) {
    let [since, .., until] = *moments else { return };
    let mut expected = BTreeMap::<(Option<String>, State), i64>::new();
    let mut in_incidents = 0;
    for pair in moments.windows(2) {
        for agent in replay.at(pair[0]).agents(Health::OF_AGENTS) {
            let role = agent.profile.role.as_deref().map(String::from);
            *expected.entry((role, agent.state)).or_default() += pair[1].0 - pair[0].0;
            in_incidents += i64::from(agent.told.attention) * (pair[1].0 - pair[0].0);
        }
    }
    let query = ReportQuery { since: Some(When(since)), until: Some(When(until)), by: By::Role, ..Default::default() };
    let (report, millis) = (lookback.report(&query, until).unwrap(), |seconds: f64| (seconds * 1000.0).round() as i64);
    let reported = (report.rows.iter())
        .flat_map(|row| row.seconds_in_state.iter().map(|(state, time)| ((row.role.clone(), *state), millis(*time))));
    assert_eq!(BTreeMap::from_iter(reported), expected);
    assert_eq!(millis(report.total.incident_seconds), in_incidents);
}

fn folded(acts: Vec<Act>) -> (Replay, Projection, tempfile::TempDir) {
    let (log, folder) = (Log::of(acts), tempfile::tempdir().unwrap());
    (Replay::of(&log), log.fold_with(&log.troubles, &folder.path().join("file")), folder)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(5), failure_persistence: None, max_shrink_iters: 200, ..Default::default() })]

    #[test]
    fn the_past_is_what_a_replay_up_to_then_gives(mut acts in vec(act(), 1..200), days_kept in prop::option::of(1..20)) {
        acts.retain(|act| !matches!(act, Act::Jump(..0)));
        if let Some(days) = days_kept {
            acts.insert(0, Act::Operate(json!({"kind": "policy", "policy": {"keep_history": days * 86_400}})));
        }
        let (replay, projection, _folder) = folded(acts);
        projection.checkpoint().unwrap();
        let (lookback, mut moments) = (projection.lookback(), replay.moments());
        let start = lookback.kept_from(Time(0)).unwrap();
        if start > Time(0) {
            let refusal = lookback.summary_at(Time(start.0 - 1)).unwrap_err().to_string();
            prop_assert!(refusal.contains("begins at"), "{}", refusal);
            moments.retain(|moment| *moment > start);
            moments.insert(0, start);
        }
        moments.iter().for_each(|at| check_moment(&lookback, &replay, *at));
        for moments in [&moments[..], &moments[moments.len() / 3..moments.len() * 2 / 3]] {
            check_series(&lookback, &replay, moments);
            check_spending(&lookback, &replay, moments);
            check_report(&lookback, &replay, moments);
        }
    }

    #[test]
    fn a_clock_that_stepped_back_leaves_later_history_right(acts in vec(act(), 1..100), more in vec(act(), 1..40), back in 1..9 * DAY) {
        let forward = more.into_iter().filter(|act| !matches!(act, Act::Jump(..0)));
        let step = [Act::Watch(1, &["one"]), Act::Jump(-back), Act::Send(vec![json!({"source": "c", "agent": "new", "state": "idle"})])];
        let (replay, projection, _folder) = folded(acts.into_iter().chain(step).chain(forward).collect());
        let stepped = replay.0.windows(2).rposition(|pair| pair[1].now() < pair[0].now()).unwrap();
        let (lookback, since) = (projection.lookback(), Replay(replay.0[stepped + 1..].to_vec()));
        for at in since.moments().into_iter().filter(|at| *at >= since.0[0].now()) {
            prop_assert_eq!(counts(lookback.summary_at(at).unwrap()), counts(since.at(at).summary()));
        }
        lookback.report(&ReportQuery::default(), Time(0)).unwrap();
    }
}

/// The bytes stored after 200 agents have reported for 90 days.
fn ninety_days(reports_an_hour: i64, spenders: usize) -> u64 {
    let (mut log, folder) = (Log::of(Vec::new()), tempfile::tempdir().unwrap());
    let file = folder.path().join("file");
    let projection = Projection::open(&file).unwrap();
    for report in 0..90 * 24 * reports_an_hour {
        log.millis += HOUR / reports_an_hour;
        let status = |agent| {
            let tokens = if agent < spenders { report * 1000 } else { 0 };
            format!(r#"{{"source":"a","agent":"{agent}","state":"idle","tokens_in":{tokens}}}"#) + "\n"
        };
        // Each agent is heard from every 100 reports, and those that spend in each.
        let heard = (0..200).filter(|agent| *agent < spenders || *agent as i64 % 100 == report % 100);
        log.push(tenko_schemas::subjects::POSTED, heard.map(status).collect());
        log.fold_up_to(log.records.len(), &projection);
        if report % (24 * reports_an_hour) == 0 {
            projection.checkpoint().unwrap();
        }
    }
    projection.checkpoint().unwrap();
    stored_bytes(projection, &file)
}

fn stored_bytes(projection: Projection, file: &std::path::Path) -> u64 {
    drop(projection);
    redb::Database::open(file).unwrap().begin_write().unwrap().stats().unwrap().stored_bytes()
}

#[test]
fn size_follows_spend_and_not_reports() {
    let (quiet, chatty) = (ninety_days(1, 0), ninety_days(3, 0));
    assert!(chatty < quiet + quiet / 5 && quiet < 200_000, "{quiet} and {chatty} bytes");
    // Past two days, an hour of spending takes the same room however often it was reported.
    let (seldom, often) = (ninety_days(1, 4) - quiet, ninety_days(3, 4) - chatty);
    assert!(seldom > 90 * 24 * 4 && often < seldom + seldom / 2, "{seldom} and {often} bytes");
}
