//! The list of agents and the summary, as they were at one moment.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::tz::TimeZone;
use redb::ReadableTable;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error as _};
use tenko_fold::{Account, Agent, Totals};
use tenko_schemas::{Health, Text, Time, api};

use super::{Lookback, Tallied, Turn};
use crate::{
    AgentPaging, Error, Filter, Result,
    agents::Shortlist,
    codec,
    past::{ARCHIVE, archive_key},
};

/// A moment in a URL: RFC 3339, Unix seconds, a date and time in UTC, `now`, or such as `2h ago`.
#[derive(Clone, Copy, Debug, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct When(pub Time);

impl<'de> Deserialize<'de> for When {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Time::parse_typed(&Text::deserialize(from)?, Time::now(), &TimeZone::UTC).map(Self).map_err(D::Error::custom)
    }
}

impl Lookback<'_> {
    fn ensure_kept(&self, at: Time) -> Result<()> {
        match self.kept_from(at)? {
            start if start > at => Err(Error::Query(format!("`at`: the history that is kept begins at {start}"))),
            _ => Ok(()),
        }
    }

    /// The agents that were live at `at`. Last seen, last progress and thresholds are the present ones.
    pub fn agents_at(&self, at: Time, filter: &Filter, paging: &AgentPaging) -> Result<api::Agents> {
        if paging.archived {
            return Err(Error::Query("`at` lists the agents that were live then, so it takes no `archived`".into()));
        }
        if self.is_present(at) {
            return self.projection.agents(filter, paging);
        }
        self.ensure_kept(at)?;
        let (sieve, mut shortlist) = (filter.compile()?, Shortlist::new(&self.view, paging)?);
        let mut accounts = Vec::new();
        self.turns(at, at, &sieve.healths(), |turn| {
            accounts.extend(sieve.passes(turn.subject).then_some(Account::Agent(turn.agent_number)));
            Ok(())
        })?;
        let curves = self.curves(&accounts, |_, time| Some(at).filter(|at| *at >= time))?;
        let totals: HashMap<_, Totals> = accounts.into_iter().zip(curves.iter().map(|curve| curve.at(at))).collect();
        drop(curves);
        let live = self.view.agents(Health::OF_AGENTS).map(|agent| (Account::Agent(agent.first_change.number), agent));
        let live: HashMap<_, _> = live.filter(|(account, _)| totals.contains_key(account)).collect();
        let history = (live.len() < totals.len()).then(|| self.projection.history_with_archive()).transpose()?;
        let archive = history.map(|history| history.transaction.open_table(ARCHIVE)).transpose()?;
        let mut silenced = foldhash::HashSet::default();
        // A second pass, so that no more than a page of agents is in memory.
        self.turns(at, at, &sieve.healths(), |Turn { agent_number, subject, .. }| {
            let (account, name) = (Account::Agent(agent_number), subject.agent.unwrap_or_default());
            let Some(totals) = totals.get(&account) else { return Ok(()) };
            let mut agent = match live.get(&account) {
                Some(live) => Agent::clone(live),
                None => {
                    let stored = archive.as_ref().map(|archive| archive.get(&*archive_key(subject.source, name)));
                    match stored.transpose()?.flatten() {
                        Some(stored) => codec::decode(stored.value())?,
                        // It has come back since this lookback began.
                        None => match self.projection.with_agent(subject.source, name, |_, agent| agent.clone())? {
                            Some(agent) => agent,
                            None => return Ok(()),
                        },
                    }
                }
            };
            if !std::ptr::eq(subject.told, live.get(&account).map_or(&agent.told, |live| &live.told)) {
                (agent.state, agent.told) = (subject.told.state.unwrap_or_default(), subject.told.clone());
                (agent.status, agent.profile) = (Arc::new(subject.status.clone()), Arc::new(subject.profile.clone()));
            }
            agent.totals = *totals;
            silenced.extend(agent.told.silenced.then(|| archive_key(subject.source, name)));
            shortlist.offer(agent);
            Ok(())
        })?;
        let mut page = shortlist.into_page(None);
        for agent in &mut page.agents {
            agent.silenced = silenced.contains(&archive_key(&agent.source, &agent.agent));
            (agent.deadline, agent.deadline_health, agent.budget) = (None, None, None);
        }
        Ok(page)
    }

    /// Its `seq` is that of the last change by then.
    pub fn summary_at(&self, at: Time) -> Result<api::Summary> {
        let mut summary = self.view.summary();
        if self.is_present(at) {
            return Ok(summary);
        }
        self.ensure_kept(at)?;
        let wanted = |time| Some(at).filter(|at| *at >= time);
        (summary.agents, summary.attention, summary.sources_down, summary.findings) = (0, 0, 0, 0);
        (summary.by_state, summary.by_health) = Default::default();
        for (what, points) in self.tally(|_, what| Some(what), wanted)? {
            let Some(&(_, count)) = points.last() else { continue };
            match what {
                Tallied::Agents(state, health) => {
                    *summary.by_state.entry(state).or_default() += count;
                    *summary.by_health.entry(health).or_default() += count;
                    summary.agents += count;
                    summary.attention += count * u64::from(health.needs_attention());
                }
                Tallied::Findings => summary.findings = count,
                Tallied::NeedsAttention => summary.sources_down = count,
                Tallied::Down | Tallied::Forgotten => {}
            }
        }
        let sources: Vec<_> = self.view.sources().map(|(id, _)| Account::Source(id)).collect();
        let mut totals = Totals::default();
        self.curves(&sources, |_, time| wanted(time))?.iter().for_each(|curve| totals.add(&curve.at(at)));
        (summary.tokens_in, summary.tokens_out) = (totals.tokens_in, totals.tokens_out);
        summary.cost_usd = totals.cost_usd;
        let last = self.history()?.changes()?.get(self.first_change_after(at)? - 1)?;
        (summary.seq, summary.last_change) = last.map_or((0, None), |change| (change.seq, Some(change.id)));
        Ok(summary)
    }
}
