//! Picking agents and changes.

use std::{borrow::Cow, fmt::Display, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de::Error as _};
use tenko_fold::{Agent, ChangeRecord, Page, Profile, Status, Told, View, fetch_keys, fetch_texts};
use tenko_schemas::{Health, State, Text};

use crate::{Result, search::Search};

const FETCHED_TOGETHER: usize = 32;

/// Values with commas between them. An empty list takes all.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct List<T>(pub Vec<T>);

impl<T> List<T> {
    pub fn takes(&self, is_it: impl Fn(&T) -> bool) -> bool {
        self.0.is_empty() || self.0.iter().any(is_it)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let typed = Text::deserialize(from)?;
        let items = typed.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(|item| item.parse().map_err(D::Error::custom)).collect::<Result<_, _>>().map(Self)
    }
}

/// The size of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit(pub usize);

impl Limit {
    pub const MOST: usize = 10_000;
}

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let limit = usize::deserialize(from).ok().filter(|limit| (1..=Self::MOST).contains(limit));
        limit.map(Self).ok_or_else(|| D::Error::custom(format_args!("give a number from 1 to {}", Self::MOST)))
    }
}

impl JsonSchema for Limit {
    fn schema_name() -> Cow<'static, str> {
        "Limit".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "integer", "minimum": 1, "maximum": Self::MOST, "default": Self::default().0 })
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Filter {
    /// Sources, with commas between them.
    pub source: List<String>,
    /// States, with commas between them.
    pub state: List<State>,
    /// Healths, with commas between them.
    pub health: List<Health>,
    /// Roles, with commas between them.
    pub role: List<String>,
    /// Only what needs attention, or only what does not.
    pub attention: Option<bool>,
    /// Text to find, in any letter case, in the name, source, task, step, role or a label's value.
    pub q: Option<String>,
    /// One agent's exact name.
    pub agent: Option<String>,
    /// The children of this agent, given as `source/agent`.
    pub parent: Option<String>,
}

/// What a filter looks at: an agent now, or as a change told of it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub source: &'a str,
    pub agent: Option<&'a str>,
    pub told: &'a Told,
    pub status: &'a Status,
    pub profile: &'a Profile,
}

impl<'a> Subject<'a> {
    #[inline]
    pub fn of_agent(view: &'a View, agent: &'a Agent) -> Self {
        let Agent { name, told, status, profile, .. } = agent;
        Self { source: &view.source(agent.source).name, agent: Some(name), told, status, profile }
    }

    pub fn of_change(change: &'a ChangeRecord) -> Self {
        let ChangeRecord { source, agent, told, status, profile, .. } = change;
        Self { source, agent: agent.as_deref(), told, status, profile }
    }
}

/// A [`Filter`], ready to apply.
#[derive(Clone, Debug)]
pub struct Sieve {
    filter: Filter,
    search: Option<Search>,
}

impl Filter {
    pub fn compile(&self) -> Result<Sieve> {
        Ok(Sieve { filter: self.clone(), search: Search::new(self.q.as_deref().unwrap_or_default())? })
    }
}

impl Sieve {
    #[inline]
    pub fn passes(&self, subject: Subject<'_>) -> bool {
        let (filter, Subject { source, agent, told, status, profile }) = (&self.filter, subject);
        let is_parent = |wanted: &str| {
            let parent = profile.parent.as_deref();
            parent.is_some_and(|parent| parent == wanted || wanted.split_once('/') == Some((source, parent)))
        };
        let is_found = |search: &Search| {
            let texts = [agent, Some(source), status.task.as_deref(), status.step.as_deref(), profile.role.as_deref()];
            let labels = profile.labels.iter().map(|(_, value)| value.as_str());
            texts.into_iter().flatten().chain(labels).any(|text| search.is_in(text))
        };
        filter.source.takes(|wanted| wanted == source)
            && filter.state.takes(|wanted| Some(*wanted) == told.state)
            && filter.health.takes(|wanted| *wanted == told.health)
            && filter.attention.is_none_or(|wanted| wanted == told.attention)
            && filter.role.takes(|wanted| Some(wanted.as_str()) == profile.role.as_deref())
            && filter.agent.as_deref().is_none_or(|wanted| Some(wanted) == agent)
            && filter.parent.as_deref().is_none_or(is_parent)
            && self.search.as_ref().is_none_or(is_found)
    }

    /// False only if no agent of `page` passes.
    pub(crate) fn may_pass_in(&self, page: &Page) -> bool {
        let Some(wanted) = self.filter.parent.as_deref() else { return true };
        let within_source = wanted.split_once('/').map(|(_, name)| name);
        within_source.into_iter().chain([wanted]).any(|parent| page.bounds.may_have_parent(parent))
    }

    /// Visits those of `agents` that pass.
    pub(crate) fn each_passing<'a>(
        &self,
        view: &'a View,
        mut agents: impl Iterator<Item = &'a Agent>,
        mut visit: impl FnMut(&'a Agent),
    ) {
        let mut group = Vec::with_capacity(FETCHED_TOGETHER);
        loop {
            group.extend(agents.by_ref().take(FETCHED_TOGETHER).inspect(|agent| fetch_keys(agent)));
            if group.is_empty() {
                return;
            }
            if self.search.is_some() {
                fetch_texts(group.iter().copied());
            }
            group.drain(..).filter(|agent| self.passes(Subject::of_agent(view, agent))).for_each(&mut visit);
        }
    }

    /// The healths that a live agent who passes can have.
    pub fn healths(&self) -> Vec<Health> {
        let Filter { health, attention, .. } = &self.filter;
        let possible = |it: &Health| {
            health.takes(|wanted| wanted == it) && attention.is_none_or(|wanted| wanted == it.needs_attention())
        };
        Health::OF_AGENTS.iter().copied().filter(possible).collect()
    }

    /// How many live agents pass, if the fold's counts can tell.
    pub fn count(&self, view: &View) -> Option<u64> {
        let Filter { source, state, role, agent, parent, .. } = &self.filter;
        if !role.0.is_empty() || agent.is_some() || parent.is_some() || self.search.is_some() {
            return None;
        }
        let healths = self.healths();
        let sources = view.sources().filter(|(_, it)| source.takes(|wanted| *wanted == it.name));
        let counts = sources.flat_map(|(_, source)| source.counts.iter());
        Some(
            counts
                .filter(|(of, health, _)| state.takes(|wanted| wanted == of) && healths.contains(health))
                .map(|(.., count)| count)
                .sum(),
        )
    }
}
