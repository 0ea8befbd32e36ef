//! The list of agents as it was at one moment.

use std::borrow::Borrow;

use foldhash::{HashMap, HashSet};
use redb::ReadableTable;
use tenko_fold::{Account, Agent, ChangeRecord, SourceId};
use tenko_schemas::{Health, Time, api};

use super::{Lookback, Tallied, cut::KeptChanges, moment::only};
use crate::{
    AgentPaging, Error, Filter, Result, Sort, Subject,
    agents::Shortlist,
    codec,
    past::{ARCHIVE, archive_key},
};

/// Bounds memory when the order needs every agent's totals.
const COMPLETED_AT_ONCE: usize = 100_000;

/// An agent that was live then, with no totals yet.
enum Candidate<'a> {
    Unchanged(&'a Agent),
    /// It has only what its change told.
    Changed(Box<Agent>),
}

impl Borrow<Agent> for Candidate<'_> {
    fn borrow(&self) -> &Agent {
        match self {
            Self::Unchanged(agent) => agent,
            Self::Changed(agent) => agent,
        }
    }
}

impl Candidate<'_> {
    fn of_change(change: ChangeRecord, source: SourceId) -> Self {
        let mut agent = Box::<Agent>::default();
        (agent.name, agent.source) = (change.agent.unwrap_or_default(), source);
        (agent.state, agent.first_change.number) = (change.told.state.unwrap_or_default(), change.agent_number);
        (agent.told, agent.status, agent.profile) = (change.told, change.status, change.profile);
        Self::Changed(agent)
    }

    fn account(&self) -> Account {
        Account::Agent(Borrow::<Agent>::borrow(self).first_change.number)
    }
}

impl Lookback<'_> {
    /// The agents that were live at `at`. Last seen, last progress and thresholds are the present ones.
    pub fn agents_at(&self, at: Time, filter: &Filter, paging: &AgentPaging) -> Result<api::Agents> {
        if paging.archived {
            return Err(Error::Query("`at` lists the agents that were live then, so it takes no `archived`".into()));
        }
        if self.is_present(at) {
            return self.projection.agents(filter, paging);
        }
        self.ensure_kept(at)?;
        let (view, sieve) = (&self.view, filter.compile()?);
        let (mut first_pick, mut shortlist) = (Shortlist::new(view, paging)?, Shortlist::new(view, paging)?);
        let (mut waiting, mut offered, mut silenced) = (Vec::new(), 0, HashSet::default());
        let mut complete = |candidates| {
            for agent in self.complete(candidates, at)? {
                silenced.extend(agent.told.silenced.then(|| archive_key(&view.source(agent.source).name, &agent.name)));
                shortlist.offer(agent);
            }
            Result::<()>::Ok(())
        };
        let healths = sieve.healths();
        let counted = sieve.count(view).map(|_| self.count_at(at, filter, &healths)).transpose()?;
        // In the default order, a page that the worse healths fill spares a look at the many who are well.
        let may_stop_early = counted.is_some() && paging.sort == Sort::default();
        for healths in healths.chunk_by(|a, b| !may_stop_early || (a.needs_attention() && b.needs_attention())) {
            if first_pick.has_more_than_a_page() {
                break;
            }
            self.candidates(at, healths, |candidate| {
                if !sieve.passes(Subject::of_agent(view, candidate.borrow())) {
                    return Ok(());
                }
                offered += 1;
                if paging.sort.goes_by_verdicts() {
                    first_pick.offer(candidate)
                } else {
                    waiting.push(candidate)
                }
                if waiting.len() < COMPLETED_AT_ONCE { Ok(()) } else { complete(std::mem::take(&mut waiting)) }
            })?;
        }
        waiting.extend(first_pick.into_kept());
        complete(waiting)?;
        let mut page = shortlist.into_page(counted.or(Some(offered)));
        for agent in &mut page.agents {
            agent.silenced = silenced.contains(&archive_key(&agent.source, &agent.agent));
            (agent.deadline, agent.deadline_health, agent.budget) = (None, None, None);
        }
        Ok(page)
    }

    fn count_at(&self, at: Time, filter: &Filter, healths: &[Health]) -> Result<u64> {
        let passing = |source: &str, what| {
            let Tallied::Agents(state, health) = what else { return None };
            let passes = filter.source.takes(|it| it == source) && filter.state.takes(|it| *it == state);
            (passes && healths.contains(&health)).then_some(())
        };
        Ok(self.tally(passing, only(at))?.values().flatten().map(|(_, count)| count).sum())
    }

    fn candidates<'v>(
        &'v self,
        at: Time,
        healths: &'v [Health],
        mut visit: impl FnMut(Candidate<'v>) -> Result<()>,
    ) -> Result<()> {
        let later = self.first_change_after(at)?..self.view.core.last_change.number + 1;
        let mut unchanged = self.view.agents(healths).filter(|agent| agent.last_change < later.start);
        unchanged.try_for_each(|agent| visit(Candidate::Unchanged(agent)))?;
        let sources: HashMap<_, _> = self.view.sources().map(|(id, source)| (source.name.as_str(), id)).collect();
        let mut changes = KeptChanges::open(self.history()?)?;
        for number in self.replaced_by(later, healths)? {
            self.work(1)?;
            let change = changes.require(number)?;
            let source = *sources.get(change.source.as_str()).ok_or_else(|| Error::damaged("a source is missing"))?;
            visit(Candidate::of_change(change, source))?;
        }
        Ok(())
    }

    /// Gives them their totals at `at`, and from the present what no change tells.
    fn complete(&self, candidates: Vec<Candidate>, at: Time) -> Result<Vec<Agent>> {
        let accounts: Vec<_> = candidates.iter().map(Candidate::account).collect();
        let curves = self.curves(&accounts, |_, time| only(at)(time))?;
        let changed = candidates.iter().filter(|candidate| matches!(candidate, Candidate::Changed(_)));
        let mut live: HashMap<_, Option<&Agent>> = changed.map(|candidate| (candidate.account(), None)).collect();
        for agent in self.view.agents(if live.is_empty() { &[] } else { Health::OF_AGENTS }) {
            live.entry(Account::Agent(agent.first_change.number)).and_modify(|found| *found = Some(agent));
        }
        let history = live.values().any(Option::is_none).then(|| self.projection.history_with_archive());
        let archive = history.transpose()?.map(|history| history.transaction.open_table(ARCHIVE)).transpose()?;
        let archived = |then: &Agent| -> Result<Option<Agent>> {
            let key = archive_key(&self.view.source(then.source).name, &then.name);
            let stored = archive.as_ref().map(|archive| archive.get(&*key)).transpose()?.flatten();
            stored.map(|stored| codec::decode(stored.value())).transpose()
        };
        let completed = candidates.into_iter().zip(accounts).zip(curves).map(|((candidate, account), curve)| {
            let mut agent = match candidate {
                Candidate::Unchanged(agent) => agent.clone(),
                Candidate::Changed(then) => {
                    let now = live[&account].map_or_else(|| archived(&then), |agent| Ok(Some(agent.clone())))?;
                    // It is in neither place if it left the archive a moment ago.
                    let mut agent = now.unwrap_or_else(|| Agent::clone(&then));
                    (agent.state, agent.told) = (then.state, then.told);
                    (agent.status, agent.profile) = (then.status, then.profile);
                    agent
                }
            };
            agent.totals = curve.at(at);
            Ok(agent)
        });
        completed.collect()
    }
}
