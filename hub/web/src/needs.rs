//! How many things wait for an operator: the number in the tab's title.

use tenko_schemas::{Health, api};

use crate::visit::Visit;

#[derive(Default)]
pub struct Needs {
    /// Agents that are blocked, or wait on a person.
    pub asking: u64,
    /// The other agents that need attention.
    pub stuck: u64,
    pub sources: u64,
    pub findings: u64,
    pub receivers: Vec<api::Receiver>,
    /// Incidents that are open, but acknowledged or silenced. They are not in the total.
    pub answered: u64,
}

impl Needs {
    pub fn of(visit: &Visit) -> Self {
        let (view, mut needs) = (&visit.view, Self::default());
        let mut open = 0;
        for agent in view.agents(&troubles()) {
            open += 1;
            let count = if agent.told.health == Health::Blocked { &mut needs.asking } else { &mut needs.stuck };
            *count += u64::from(agent.told.is_unanswered());
        }
        for (_, source) in view.sources() {
            open += u64::from(source.told.attention);
            needs.sources += u64::from(source.told.is_unanswered());
        }
        for told in view.findings() {
            open += u64::from(told.attention);
            needs.findings += u64::from(told.is_unanswered());
        }
        needs.answered = open - needs.incidents();
        needs.receivers = visit.hub.settings.receivers.get();
        needs.receivers.retain(|receiver| receiver.failing_since.is_some());
        needs
    }

    /// What can be acknowledged.
    pub fn incidents(&self) -> u64 {
        self.asking + self.stuck + self.sources + self.findings
    }

    pub fn total(&self) -> u64 {
        self.incidents() + self.receivers.len() as u64
    }
}

/// The healths with which an agent needs attention, the most serious first.
pub fn troubles() -> Vec<Health> {
    Health::OF_AGENTS.iter().copied().filter(|health| health.needs_attention()).collect()
}
