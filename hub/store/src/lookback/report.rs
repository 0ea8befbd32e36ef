//! Adding up a period by agent, role or source.

use compact_str::CompactString;
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tenko_fold::{Account, Totals};
use tenko_schemas::{
    Health, Seconds, State, Time, WaitingOn,
    report::{By, Report, Row},
};

use super::{Lookback, Turn, When};
use crate::{Error, List, Result, Subject};

const DAY: i64 = 86_400_000;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReportQuery {
    /// The start: RFC 3339, or such as `7d ago`. By default a day before `until`.
    pub since: Option<When>,
    /// The end. By default now.
    pub until: Option<When>,
    /// One row for each `agent` (the default), `role` or `source`.
    pub by: By,
    /// Sources, with commas between them.
    pub source: List<String>,
    /// Roles, with commas between them.
    pub role: List<String>,
    /// At most this many rows. By default all.
    pub limit: Option<usize>,
}

/// One row. Times are in milliseconds.
#[derive(Default)]
struct Sums {
    agents: u64,
    in_state: [i64; State::ALL.len()],
    incidents: u64,
    in_incidents: i64,
    longest_incident: i64,
    on_person: i64,
    spent: Totals,
}

/// A row's source, agent and role.
type Name = [Option<CompactString>; 3];

/// One agent, so far. Rows are given by their place; `None` is a time that the filters leave out.
#[derive(Default)]
struct Life {
    /// While it is live: since when, in what state, and whether it waits on a person.
    open: Option<(Time, State, bool)>,
    /// An incident counts for the row in which it began.
    incident: Option<(Time, Option<usize>)>,
    /// Its rows in turn, each with its last moment there.
    rows: Vec<(Option<usize>, Time)>,
}

impl Life {
    /// Counts what was open until `time`. An incident goes on while it needs attention.
    fn reach(&mut self, time: Time, needs_attention: bool, sums: &mut [Sums]) {
        if let Some(((since, state, on_person), (row, last))) = self.open.take().zip(self.rows.last_mut()) {
            *last = time;
            if let Some(sums) = row.map(|row| &mut sums[row]) {
                sums.in_state[state as usize] += time.0 - since.0;
                sums.on_person += i64::from(on_person) * (time.0 - since.0);
            }
        }
        if let Some((since, Some(row))) = self.incident.take_if(|_| !needs_attention) {
            let (sums, length) = (&mut sums[row], time.0 - since.0);
            (sums.incidents, sums.in_incidents) = (sums.incidents + 1, sums.in_incidents + length);
            sums.longest_incident = sums.longest_incident.max(length);
        }
    }
}

impl Lookback<'_> {
    /// The period is cut to the history that is kept, and ends at `now` at the latest.
    pub fn report(&self, query: &ReportQuery, now: Time) -> Result<Report> {
        let now = now.max(self.view.now());
        let until = query.until.map_or(now, |until| until.0.min(now));
        let asked = query.since.map_or(Time(until.0 - DAY), |since| since.0);
        let since = self.kept_from(asked)?;
        if since > until {
            return Err(Error::Query(match asked > until {
                true => format!("`since` is after the end of the period, {until}"),
                false => format!("`until`: the history that is kept begins at {since}"),
            }));
        }
        let (mut places, mut sums) = (HashMap::<Name, usize>::default(), Vec::<Sums>::new());
        let mut lives = HashMap::<u64, Life>::default();
        self.turns(since, until, Health::OF_AGENTS, |Turn { time, agent_number, subject }| {
            let Subject { source, agent, told, status, profile } = subject;
            if !query.source.takes(|wanted| wanted == source) {
                return Ok(());
            }
            let (life, role) = (lives.entry(agent_number).or_default(), profile.role.as_deref());
            life.reach(time, told.attention, &mut sums);
            let row = query.role.takes(|wanted| Some(&**wanted) == role).then(|| {
                let name = match query.by {
                    By::Agent => [Some(source), agent, None],
                    By::Role => [None, None, role],
                    By::Source => [Some(source), None, None],
                };
                *places.entry(name.map(|part| part.map(CompactString::from))).or_insert(sums.len())
            });
            sums.resize_with(places.len(), Sums::default);
            match life.rows.last_mut() {
                Some((same, last)) if *same == row => *last = time,
                Some(_) => life.rows.push((row, time)),
                // Most have one row, and a first push would make room for four.
                None => life.rows = vec![(row, time)],
            }
            let on_person = |state| {
                state == State::Blocked || (state == State::Waiting && status.waiting_on == Some(WaitingOn::Person))
            };
            life.open = told.state.filter(|_| !told.archived).map(|state| (time, state, on_person(state)));
            life.incident = life.incident.or(told.attention.then_some((time, row)));
            Ok(())
        })?;
        let mut lives: Vec<_> = lives.into_iter().collect();
        lives.retain(|(_, life)| life.rows.iter().any(|(row, _)| row.is_some()));
        // In order, so that costs add up to the same on every hub.
        lives.sort_unstable_by_key(|(number, _)| *number);
        lives.iter_mut().for_each(|(_, life)| life.reach(until, false, &mut sums));
        self.add_spending(since, &lives, &mut sums)?;

        let mut total = Sums { agents: lives.len() as u64, ..Sums::default() };
        sums.iter().for_each(|sums| total.add(sums));
        let mut named: Vec<_> = places.into_iter().map(|(name, place)| (name, &sums[place])).collect();
        let order = |(a_name, a): &(Name, &Sums), (b_name, b): &(Name, &Sums)| {
            let weight = |sums: &Sums| (sums.spent.tokens(), sums.in_incidents);
            b.spent.cost_usd.total_cmp(&a.spent.cost_usd).then(weight(b).cmp(&weight(a))).then(a_name.cmp(b_name))
        };
        let groups = named.len() as u64;
        if let Some(limit) = query.limit.filter(|limit| *limit < named.len()) {
            named.select_nth_unstable_by(limit, order);
            named.truncate(limit);
        }
        named.sort_unstable_by(order);
        let rows = named.into_iter().map(|(name, sums)| sums.row(name));
        Ok(Report { since, until, by: query.by, groups, rows: rows.collect(), total: total.row(Name::default()) })
    }

    /// Gives each row its agents, and what they spent while they were in it.
    fn add_spending(&self, since: Time, lives: &[(u64, Life)], sums: &mut [Sums]) -> Result<()> {
        let accounts: Vec<_> = lives.iter().map(|(number, _)| Account::Agent(*number)).collect();
        let curves = self.curves(&accounts, |place, time| {
            let rows = &lives[place].1.rows;
            let next = || rows.get(rows.partition_point(|(_, last)| *last < time)).map(|(_, last)| *last);
            if time <= since { Some(since) } else { next() }
        })?;
        let mut last_counted = vec![None; sums.len()];
        for ((number, life), curve) in lives.iter().zip(curves) {
            let mut totals = curve.at(since);
            for (row, last) in &life.rows {
                let before = std::mem::replace(&mut totals, curve.at(*last));
                let Some(row) = *row else { continue };
                sums[row].agents += u64::from(last_counted[row].replace(number) != Some(number));
                sums[row].spent.add(&Totals {
                    tokens_in: totals.tokens_in.saturating_sub(before.tokens_in),
                    tokens_out: totals.tokens_out.saturating_sub(before.tokens_out),
                    tokens_cached: totals.tokens_cached.saturating_sub(before.tokens_cached),
                    cost_usd: totals.cost_usd - before.cost_usd,
                });
            }
        }
        Ok(())
    }
}

impl Sums {
    /// All but the agents, since one agent can be in several rows.
    fn add(&mut self, more: &Self) {
        self.in_state.iter_mut().zip(more.in_state).for_each(|(time, more)| *time += more);
        self.incidents += more.incidents;
        self.in_incidents += more.in_incidents;
        self.longest_incident = self.longest_incident.max(more.longest_incident);
        self.on_person += more.on_person;
        self.spent.add(&more.spent);
    }

    fn row(&self, name: Name) -> Row {
        let [source, agent, role] = name.map(|part| part.map(String::from));
        let in_state = State::ALL.iter().zip(self.in_state).filter(|(_, time)| *time > 0);
        Row {
            source,
            agent,
            role,
            agents: self.agents,
            seconds_in_state: in_state.map(|(state, time)| (*state, Seconds::from_millis(time).0)).collect(),
            incidents: self.incidents,
            incident_seconds: Seconds::from_millis(self.in_incidents).0,
            longest_incident_seconds: Seconds::from_millis(self.longest_incident).0,
            waiting_on_person_seconds: Seconds::from_millis(self.on_person).0,
            tokens_in: self.spent.tokens_in,
            tokens_out: self.spent.tokens_out,
            tokens_cached: self.spent.tokens_cached,
            // Subtraction leaves noise far below what anything costs.
            cost_usd: (self.spent.cost_usd * 1e9).round() / 1e9,
        }
    }
}
