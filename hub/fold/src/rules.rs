//! The policy, ready to apply: which thresholds, budgets and expectations hold for an agent.

use serde::{Deserialize, Serialize};
use tenko_schemas::{Policy, Promise, Seconds, Selector, State, WaitingOn};
use wildmatch::WildMatch;

use crate::{Agent, budgets::Allowance};

const EVERY: i64 = 30_000;

/// A [`Promise`] in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Promised {
    every: Option<i64>,
    late_after: Option<i64>,
    silent_after: Option<i64>,
    stall_after: Option<i64>,
}

impl From<Promise> for Promised {
    #[inline]
    fn from(promise: Promise) -> Self {
        Self {
            every: promise.every.map(Seconds::millis),
            late_after: promise.late_after.map(Seconds::millis),
            silent_after: promise.silent_after.map(Seconds::millis),
            stall_after: promise.stall_after.map(Seconds::millis),
        }
    }
}

impl Promised {
    /// These values over those of `weaker`, less any that would call an agent quiet while it keeps to `every`.
    fn over(self, weaker: Self) -> Self {
        let leaves_room = |after: &i64| self.every.is_none_or(|every| *after > every);
        Self {
            every: self.every.or(weaker.every),
            late_after: self.late_after.or(weaker.late_after.filter(leaves_room)),
            silent_after: self.silent_after.or(weaker.silent_after.filter(leaves_room)),
            stall_after: self.stall_after.or(weaker.stall_after),
        }
    }
}

/// The thresholds in force, in milliseconds. 0 is none.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Thresholds {
    pub every: i64,
    pub late_after: i64,
    pub silent_after: i64,
    pub stall_after: i64,
}

impl Thresholds {
    fn new(given: Promised, defaults: Promised) -> Self {
        let every = given.every.or(defaults.every).unwrap_or(EVERY);
        // A default never cuts short what follows from an agent's own promise.
        let silent_after = given.silent_after.unwrap_or(match (given.every, defaults.silent_after) {
            (None, Some(default)) => default,
            (_, default) => default.unwrap_or(0).max(3 * every),
        });
        let late_after = given.late_after.or(defaults.late_after.filter(|late| *late > given.every.unwrap_or(0)));
        let promised = given.every.or(given.silent_after).is_some();
        let stall_after = given.stall_after.unwrap_or(match defaults.stall_after {
            Some(default) if default == 0 || !promised => default,
            default => default.unwrap_or(Promise::STALL_AFTER.millis()).max(silent_after),
        });
        Self {
            every: if given.every.is_none() && given.silent_after.is_some() { 0 } else { every },
            late_after: late_after.filter(|late| *late < silent_after).unwrap_or((silent_after * 2 / 3).max(1)),
            silent_after,
            stall_after,
        }
    }
}

/// A compiled [`Selector`].
#[derive(Clone, Debug)]
pub struct Pattern([Option<WildMatch>; 3]);

impl Pattern {
    pub fn new(selector: &Selector) -> Self {
        Self([&selector.source, &selector.role, &selector.agent].map(|part| part.as_deref().map(WildMatch::new)))
    }

    /// A part that is asked for and absent, such as a source's role, does not match.
    pub fn matches(&self, source: &str, role: Option<&str>, agent: Option<&str>) -> bool {
        let mut parts = self.0.iter().zip([Some(source), role, agent]);
        parts.all(|(pattern, part)| pattern.as_ref().is_none_or(|it| part.is_some_and(|part| it.matches(part))))
    }

    pub fn selects(&self, source: &str, agent: &Agent) -> bool {
        self.matches(source, agent.profile.role.as_deref(), Some(&agent.name))
    }
}

/// Such as `source mesh, role builder`.
pub fn describe(selector: &Selector) -> String {
    let parts = [("source", &selector.source), ("role", &selector.role), ("agent", &selector.agent)];
    let given: Vec<_> = parts.iter().filter_map(|(name, part)| Some(format!("{name} {}", part.as_ref()?))).collect();
    if given.is_empty() { "all agents".to_owned() } else { given.join(", ") }
}

/// An agent pattern beats a role, which beats a source; then the pattern that spells out more.
fn specificity(selector: &Selector) -> impl Ord + use<> {
    let spelled = |part: &Option<String>| part.iter().flat_map(|it| it.chars()).filter(|c| !"*?".contains(*c)).count();
    let lengths = [&selector.agent, &selector.role, &selector.source].map(spelled);
    (lengths.map(|length| length > 0), lengths)
}

#[derive(Debug, Default)]
pub struct Rules {
    pub policy: Policy,
    /// The least specific first.
    overrides: Vec<(Selector, Pattern, Promised)>,
    pub allowances: Vec<Allowance>,
    pub expectations: Vec<Pattern>,
}

impl Rules {
    pub fn new(policy: Policy) -> Self {
        let compile =
            |rule: &tenko_schemas::Rule| (rule.selector(), Pattern::new(&rule.selector()), rule.promise().into());
        let mut overrides: Vec<_> = policy.rules.iter().map(compile).collect();
        overrides.sort_by_key(|(selector, ..)| specificity(selector));
        Self {
            overrides,
            allowances: Allowance::all(&policy.budgets),
            expectations: policy.expectations.iter().map(|it| Pattern::new(&it.selector())).collect(),
            policy,
        }
    }

    pub fn thresholds(&self, source: &str, agent: &Agent) -> Thresholds {
        let own = agent.status.promised;
        let selecting = self.overrides.iter().filter(|(_, pattern, _)| pattern.selects(source, agent));
        let given = selecting.fold(own, |weaker, (.., stronger)| stronger.over(weaker));
        let all = Thresholds::new(given, self.policy.defaults.into());
        let promised = own.every.or(own.silent_after).is_some();
        let state = agent.state;
        let may_go_silent = state.is_busy() || (state.is_resting() && promised);
        let may_stall =
            state.is_busy() || (state == State::Waiting && agent.status.waiting_on == Some(WaitingOn::Resource));
        Thresholds {
            stall_after: if may_stall { all.stall_after } else { 0 },
            ..if may_go_silent { all } else { Thresholds::default() }
        }
    }

    /// The most specific rule that selects an agent.
    pub fn rule_for(&self, source: &str, agent: &Agent) -> Option<String> {
        let rule = self.overrides.iter().rfind(|(_, pattern, _)| pattern.selects(source, agent));
        rule.map(|(selector, ..)| describe(selector))
    }

    pub fn is_intermittent(&self, source: &str) -> bool {
        self.policy.intermittent.iter().any(|name| name == source)
    }
}

/// One bit for each of `patterns` that selects `agent`.
pub fn mask<'a>(patterns: impl Iterator<Item = &'a Pattern>, source: &str, agent: &Agent) -> u64 {
    patterns.zip(0..u64::BITS).map(|(pattern, bit)| u64::from(pattern.selects(source, agent)) << bit).sum()
}

pub fn bits(mask: u64) -> impl Iterator<Item = usize> {
    (0..(u64::BITS - mask.leading_zeros()) as usize).filter(move |bit| mask >> bit & 1 == 1)
}
