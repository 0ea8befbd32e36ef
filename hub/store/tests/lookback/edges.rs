//! The ends of blocks, minutes and hours, which random logs seldom meet.

use serde_json::{Value, json};
use tenko_fold::{Account, MINUTE};
use tenko_schemas::{Health, Time};
use tenko_store::{ReportQuery, Tallied, When};

use super::{Act, DAY, HOUR, check_moment, folded};

const START: i64 = 20_000 * DAY;

fn status(state: &str, tokens: u64) -> Act {
    Act::Send(vec![json!({"source": "a", "agent": "1", "state": state, "tokens_in": tokens})])
}

#[test]
fn a_fleet_that_empties_as_a_block_of_counts_fills_was_empty() {
    for turns in 63..=66 {
        let acts = (0..turns).map(|turn| status(["idle", "blocked"][turn % 2], 0));
        let acts = acts.chain([Act::Operate(json!({"kind": "forget", "source": "a", "agent": "1"}))]);
        let acts = acts.chain([status("idle", 0), status("blocked", 0)]);
        let (replay, projection, _folder) = folded(acts.flat_map(|act| [Act::Jump(1000), act]).collect());
        replay.moments().into_iter().for_each(|at| check_moment(&projection.lookback(), &replay, at));
    }
}

#[test]
fn a_graph_of_counts_is_the_same_at_any_time_of_day() {
    const AGENTS: i64 = 30;
    let is_blocked = |agent: i64, minute: i64| (minute + agent * 7) % (5 + agent % 11) < 2;
    let event = |agent: i64, minute| -> Value {
        let state = if is_blocked(agent, minute) { "blocked" } else { "idle" };
        json!({"source": "a", "agent": agent.to_string(), "state": state})
    };
    for first in [0, 59 * MINUTE + 59_999, 11 * HOUR + 1, 23 * HOUR + 30 * MINUTE] {
        let minutes = (0..90)
            .flat_map(|minute| [Act::Send((0..AGENTS).map(|agent| event(agent, minute)).collect()), Act::Jump(MINUTE)]);
        let (_, projection, _folder) = folded([Act::Jump(first)].into_iter().chain(minutes).collect());
        // Steps on the very millisecond of the changes, and on the last before the next.
        for (lag, stride) in [(0, 1), (MINUTE - 1, 1), (0, 7)] {
            let steps = || (0..90).step_by(stride).map(|minute| (minute, Time(START + first + minute * MINUTE + lag)));
            let blocked = |_: &str, what| matches!(what, Tallied::Agents(_, Health::Blocked)).then_some(());
            let wanted = |time| steps().map(|(_, step)| step).find(|step| *step >= time);
            let sums = projection.lookback().tally(blocked, wanted).unwrap();
            for (minute, step) in steps() {
                let count = sums[&()].iter().rfind(|(time, _)| *time <= step).map_or(0, |(_, count)| *count);
                assert_eq!(count, (0..AGENTS).filter(|agent| is_blocked(*agent, minute)).count() as u64, "at {step}");
            }
        }
    }
}

#[test]
fn two_reports_that_part_within_an_old_hour_have_its_spend_between_them() {
    let days = (0..3).flat_map(|_| [Act::Jump(DAY - HOUR), status("idle", 500)]);
    let acts = [status("idle", 0), Act::Jump(HOUR + 5 * MINUTE), status("idle", 500)];
    let (_, projection, _folder) = folded(acts.into_iter().chain(days).collect());
    projection.checkpoint().unwrap();
    let spent = |since, until| {
        let [since, until] = [since, until].map(|minute| Some(When(Time(START + minute * MINUTE))));
        let query = ReportQuery { since, until, ..Default::default() };
        projection.lookback().report(&query, Time(0)).unwrap().total.tokens_in
    };
    assert_eq!([spent(0, 90), spent(90, 180)], [0, 500]);
}

#[test]
fn a_new_agents_first_tokens_are_a_rise_before_the_minute_ends() {
    for age in [0, 600] {
        let first = json!({"source": "a", "agent": "1", "state": "idle", "tokens_in": 7, "age": age});
        let (_, projection, _folder) = folded(vec![Act::Jump(5000), Act::Send(vec![first]), Act::Watch(1, &["one"])]);
        let lookback = projection.lookback();
        let born = lookback.view.agents(Health::OF_AGENTS).next().unwrap().first_change;
        let curves = lookback.curves(&[Account::Agent(born.number)], |_, time| Some(time.max(born.time))).unwrap();
        assert_eq!([born.time, lookback.view.now()].map(|at| curves[0].at(at).tokens_in), [0, 7]);
    }
}
