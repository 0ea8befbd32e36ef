//! Noticing what is missing: a source that never spoke, or too few agents alive.

use serde::{Deserialize, Serialize};
use tenko_schemas::{Expectation, Finding, Seconds};

use crate::{
    Step,
    findings::{Address, Raised, home_of},
    rules::describe,
};

pub const FINDING: &str = "missing";
const WITHIN: i64 = 60_000;

/// How one expectation stands.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Attendance {
    /// Agents that are neither ended, hung nor lost.
    pub alive: i32,
    /// On the watched clock.
    short_since: Option<i64>,
}

pub fn address(expectation: &Expectation) -> Address {
    let selector = expectation.selector();
    let key = format!("{FINDING}:{}:{}", expectation.at_least.unwrap_or(0), describe(&selector));
    (home_of(&selector).into(), key)
}

impl Step<'_> {
    pub(crate) fn check_expectations(&mut self) {
        let rules = self.fold.view.rules.clone();
        for (number, (expectation, pattern)) in rules.policy.expectations.iter().zip(&rules.expectations).enumerate() {
            let (view, selector) = (&self.fold.view, expectation.selector());
            let (alive, wanted) = (view.core.attendance[number].alive, expectation.at_least.unwrap_or(1));
            let shortfall = if selector.role.is_none() && selector.agent.is_none() && expectation.at_least.is_none() {
                let mut sources = view.sources().filter(|(_, source)| pattern.matches(&source.name, None, None));
                let is_heard = sources.any(|(_, source)| !source.feeds.is_empty() || source.counts.total() > 0);
                (!is_heard).then(|| format!("{} is expected, and has not been heard from", describe(&selector)))
            } else {
                let is_short = i64::from(alive) < i64::from(wanted);
                is_short.then(|| format!("{alive} of {wanted} expected agents are alive ({})", describe(&selector)))
            };
            let (core, address) = (self.core(), address(expectation));
            let (now, short_since) = (core.clock.watched, &mut core.attendance[number].short_since);
            let Some(message) = shortfall else {
                *short_since = None;
                self.clear_finding(&address, false);
                continue;
            };
            if now - *short_since.get_or_insert(now) >= expectation.within.map_or(WITHIN, Seconds::millis) {
                let (source, key) = address;
                let finding = Finding { key, name: FINDING.to_owned(), subject: selector.agent, message };
                self.raise_finding(&source, Raised { finding, ..Raised::default() }, true, 0);
            }
        }
    }
}
