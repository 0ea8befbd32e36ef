//! What the terminal, the page and notifications show alike.

use crate::{Health, Outcome, Seconds, api, spoken_duration, subjects::token};

/// The path of an agent's page on a hub.
pub fn agent_page(source: &str, agent: &str) -> String {
    if fits_in_a_path(agent) {
        format!("/agents/{}/{}", token(source), token(agent))
    } else {
        format!("/agents/{}/-?agent={agent}", token(source))
    }
}

/// The path of an agent in the HTTP API.
pub fn agent_path(source: &str, agent: &str) -> String {
    format!("/v1/agents/{}/{}", token(source), token(agent))
}

/// URLs resolve these two as folders, however they are escaped.
pub fn fits_in_a_path(agent: &str) -> bool {
    !matches!(agent, "." | "..")
}

/// The health whose colour warns that a budget or a context window is nearly or wholly used.
pub fn warning_at(per_cent: f64) -> Option<Health> {
    match per_cent {
        100.0.. => Some(Health::Failed),
        80.0.. => Some(Health::Late),
        _ => None,
    }
}

impl Outcome {
    /// The health whose colour it has.
    pub fn like(self) -> Health {
        match self {
            Self::Ok => Health::Ok,
            Self::Partial => Health::Late,
            Self::Failed => Health::Failed,
        }
    }
}

impl api::Agent {
    /// `source/agent`.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.source, self.agent)
    }

    /// Such as "reports every 30 s, hung after 90 s". `None` if it may be silent for any time.
    pub fn spoken_thresholds(&self) -> Option<String> {
        let thresholds = [
            ("reports every", self.every),
            ("late after", self.late_after),
            (if self.state.is_busy() { "hung after" } else { "lost after" }, self.silent_after),
            ("stalled after", self.stall_after),
        ];
        let spoken = |(words, length): (&str, Option<Seconds>)| {
            length.filter(|length| length.0 > 0.0).map(|length| format!("{words} {}", spoken_duration(length.millis())))
        };
        thresholds.into_iter().filter_map(spoken).reduce(|all, next| format!("{all}, {next}"))
    }
}

#[test]
fn every_agent_has_a_page_that_a_browser_can_reach() {
    assert_eq!(agent_page("mesh", "a/b.c"), "/agents/mesh/a%2Fb%2Ec");
    assert_eq!(agent_page("mesh", ".."), "/agents/mesh/-?agent=..");
}
