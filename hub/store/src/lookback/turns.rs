//! What agents were, through a period.

use foldhash::HashMap;
use tenko_fold::{Agent, ChangeRecord};
use tenko_schemas::{Health, State, Time};

use super::{Lookback, cut::KeptChanges};
use crate::{Result, Subject};

/// From `time` until its next turn, an agent is as `subject` says. One that is `told.archived` is gone.
///
/// A task can change with no turn. The texts are those at the turn, or the present ones in an agent's last turn.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub time: Time,
    pub agent_number: u64,
    pub subject: Subject<'a>,
}

impl<'a> Turn<'a> {
    fn of_change(time: Time, change: &'a ChangeRecord, present: Option<&'a Agent>) -> Self {
        let mut subject = Subject::of_change(change);
        if let Some(Agent { status, profile, .. }) = present {
            (subject.status, subject.profile) = (status, profile);
        }
        Self { time, agent_number: change.agent_number, subject }
    }
}

/// A time in which an agent had one state and health.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub from: Time,
    pub to: Time,
    pub state: State,
    pub health: Health,
    pub reason: String,
}

impl Lookback<'_> {
    /// The number of the first change after `time`, which may be the one to come.
    pub(super) fn first_change_after(&self, time: Time) -> Result<u64> {
        let last = self.view.core.last_change;
        if self.is_present(time) || time >= last.time {
            return Ok(last.number + 1);
        }
        Ok(self.history()?.changes()?.partition_point(|change| change.id.time <= time)?.min(last.number + 1))
    }

    /// Visits each agent that was live at `from` with one of `healths`, and then all turns up to `to` in order.
    pub fn turns(
        &self,
        from: Time,
        to: Time,
        healths: &[Health],
        mut visit: impl FnMut(Turn<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut time = self.kept_from(from)?;
        if time > to {
            return Ok(());
        }
        let later = self.first_change_after(time)?..self.view.core.last_change.number + 1;
        let mut changed = HashMap::default();
        for agent in self.view.agents(healths) {
            self.work(1)?;
            if agent.last_change < later.start {
                let subject = Subject::of_agent(&self.view, agent);
                visit(Turn { time, agent_number: agent.first_change.number, subject })?;
            } else if to > from {
                changed.insert(agent.last_change, agent);
            }
        }
        if later.is_empty() {
            return Ok(());
        }
        let mut changes = KeptChanges::open(self.history()?)?;
        let mut read = |number| self.work(1).and_then(|()| changes.require(number));
        for number in self.replaced_by(later.clone(), healths)? {
            visit(Turn::of_change(time, &read(number)?, None))?;
        }
        for number in later.start..self.first_change_after(to)? {
            let change = read(number)?;
            // The log's clock can step back.
            time = change.id.time.clamp(time, to);
            if change.agent.is_some() {
                visit(Turn::of_change(time, &change, changed.get(&number).copied()))?;
            }
        }
        Ok(())
    }

    /// As [`Self::turns`] for one agent, at the cost of its own changes since `from`.
    pub fn turns_of(
        &self,
        (source, name): (&str, &str),
        from: Time,
        to: Time,
        mut visit: impl FnMut(Turn<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut time = self.kept_from(from)?;
        let Some(agent) = self.projection.with_agent(source, name, |_, agent| agent.clone())?.filter(|_| time <= to)
        else {
            return Ok(());
        };
        let wanted = self.first_change_after(time)?..self.first_change_after(to)?;
        // Opened anew, because the agent may have changed since this lookback began.
        let mut changes = KeptChanges::open(&self.projection.history()?)?;
        let (mut newest_first, mut number) = (Vec::new(), agent.last_change);
        while let Some(change) = changes.get(number)? {
            self.work(16)?;
            let is_first = number < wanted.start;
            number = change.previous;
            if change.id.number < wanted.end && !(is_first && change.told.archived) {
                newest_first.push(change);
            }
            if is_first {
                break;
            }
        }
        newest_first.iter().rev().try_for_each(|change| {
            time = change.id.time.clamp(time, to);
            visit(Turn::of_change(time, change, Some(&agent).filter(|agent| agent.last_change == change.id.number)))
        })
    }

    /// One agent's states and healths from `from` to `to`, oldest first. While it was archived it has none.
    pub fn stretches(&self, source: &str, name: &str, from: Time, to: Time) -> Result<Vec<Stretch>> {
        let mut stretches: Vec<Stretch> = Vec::new();
        self.turns_of((source, name), from, to, |Turn { time, subject: Subject { told, .. }, .. }| {
            let (state, health) = (told.state.filter(|_| !told.archived), told.health);
            match stretches.last_mut().filter(|last| last.to == to) {
                Some(open) if (Some(open.state), open.health) == (state, health) => return Ok(()),
                Some(open) => open.to = time,
                None => {}
            }
            let reason = told.reason.to_string();
            stretches.extend(state.map(|state| Stretch { from: time, to, state, health, reason }));
            Ok(())
        })?;
        stretches.retain(|stretch| stretch.from < stretch.to);
        Ok(stretches)
    }
}
