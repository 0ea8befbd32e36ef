//! What was last said of an agent, a source or a finding, and the incident that it belongs to.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tenko_schemas::{ChangeId, Health, State, Time, Was};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Told {
    /// `None` for a source or a finding.
    pub state: Option<State>,
    pub health: Health,
    pub attention: bool,
    pub reason: CompactString,
    pub since: Time,
    /// Also on the change that ends the incident.
    pub incident: Option<ChangeId>,
    pub acknowledged: bool,
    pub silenced: bool,
    pub archived: bool,
}

impl Told {
    pub fn open_incident(&self) -> Option<ChangeId> {
        self.incident.filter(|_| self.attention)
    }

    pub fn is_acknowledged(&self) -> bool {
        self.attention && self.acknowledged
    }

    /// It needs attention, and no operator has acknowledged or silenced it.
    #[inline]
    pub fn is_unanswered(&self) -> bool {
        self.attention && !self.acknowledged && !self.silenced
    }

    pub(crate) fn was(&self) -> Was {
        Was { state: self.state, health: self.health, attention: self.attention }
    }

    /// Moves on to what the change `id` says.
    pub(crate) fn turn(&mut self, id: ChangeId, health: Health, attention: bool) {
        // Whoever acknowledged a question has not acknowledged a crash.
        self.acknowledged = self.is_acknowledged() && health >= self.health;
        self.incident = self.open_incident().or(attention.then_some(id));
        (self.health, self.attention) = (health, attention);
    }
}
