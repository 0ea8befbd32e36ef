//! The fold's state, as readers and checkpoints see it.

use std::{collections::BTreeMap, sync::Arc};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tenko_schemas::{ChangeId, Health, Policy, Time};

use crate::{
    Agent, Counts, Source, SourceId, Told, Totals, budgets::Spent, clock::Clock, expectations::Attendance,
    findings::Raised, fleet::Fleet, horizon::Horizon, operator::Muting, rules::Rules,
};

/// Shared with readers, and copied if it changes meanwhile. Each event asks whether it is shared, which with the
/// standard `Arc` takes a locked instruction.
pub type CopyOnWrite<T> = triomphe::Arc<T>;

/// All of the state but the agents.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Core {
    /// The latest record folded.
    pub seq: u64,
    pub last_change: ChangeId,
    pub last_note: u64,
    pub counts: Counts,
    pub totals: Totals,
    pub events: u64,
    pub refused: u64,
    pub(crate) clock: Clock,
    pub(crate) horizon: Horizon,
    pub(crate) sources: Vec<CopyOnWrite<Source>>,
    /// By source and key.
    pub(crate) findings: Arc<BTreeMap<(CompactString, String), Raised>>,
    pub(crate) silences: Arc<Vec<Muting>>,
    /// As JSON, so that the config can grow with no change to the stored format.
    pub(crate) policy: Option<Arc<str>>,
    /// For each budget and each expectation of the policy.
    pub(crate) spent: Vec<Spent>,
    pub(crate) attendance: Vec<Attendance>,
}

impl Core {
    pub(crate) fn next_change(&mut self) -> ChangeId {
        self.last_change = ChangeId { number: self.last_change.number + 1, time: self.clock.now };
        self.last_change
    }

    #[inline]
    pub(crate) fn source_mut(&mut self, id: SourceId) -> &mut Source {
        CopyOnWrite::make_mut(&mut self.sources[id as usize])
    }

    pub(crate) fn is_silenced(&self, source: &str, role: Option<&str>, agent: Option<&str>) -> bool {
        self.silences.iter().any(|silence| silence.pattern().matches(source, role, agent))
    }
}

/// The present. A clone is cheap, and the fold goes on without changing it.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub core: Core,
    pub(crate) fleet: Fleet,
    pub(crate) rules: Arc<Rules>,
}

impl View {
    /// The latest record's timestamp.
    pub fn now(&self) -> Time {
        self.core.clock.now
    }

    /// History, ids and archived agents from before this are forgotten.
    pub fn horizon(&self) -> Time {
        self.core.horizon.time
    }

    /// False in a blind spell, and for a while after it.
    pub fn deadlines_may_fire(&self) -> bool {
        self.core.clock.deadlines_may_fire()
    }

    /// The hubs that are ticking. The first one leads.
    pub fn hubs(&self) -> impl Iterator<Item = &str> {
        self.core.clock.hubs()
    }

    /// `None` until the log has given one.
    pub fn policy(&self) -> Option<&Policy> {
        self.core.policy.as_ref().map(|_| &self.rules.policy)
    }

    pub fn source(&self, id: SourceId) -> &Source {
        &self.core.sources[id as usize]
    }

    /// Forgotten ones too, which are `told.archived`.
    pub fn sources(&self) -> impl Iterator<Item = (SourceId, &Source)> {
        (0..).zip(self.core.sources.iter().map(|source| &**source))
    }

    /// What was last said of each open finding.
    pub fn findings(&self) -> impl Iterator<Item = &Told> {
        self.core.findings.values().map(|raised| &raised.told)
    }

    /// How many live agents have one of `healths`.
    pub fn count(&self, healths: &[Health]) -> u64 {
        self.core.counts.iter().filter(|(_, health, _)| healths.contains(health)).map(|(.., count)| count).sum()
    }

    /// The live agents that have one of `healths`. The others cost next to nothing.
    pub fn agents(&self, healths: &[Health]) -> impl Iterator<Item = &Agent> {
        self.fleet.with_health(healths).map(|(_, agent)| agent)
    }
}
