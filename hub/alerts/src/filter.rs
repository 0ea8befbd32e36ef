//! Which changes a receiver cares for.

use anyhow::bail;
use tenko_schemas::{Change, Health};
use wildmatch::WildMatch;

use crate::NotifyConfig;

/// Every part must match. An empty part takes all, and a list takes what any of its entries does.
#[derive(Clone, Default)]
pub struct Filter {
    sources: Vec<WildMatch>,
    roles: Vec<WildMatch>,
    agents: Vec<WildMatch>,
    labels: Vec<(String, WildMatch)>,
    healths: Vec<Health>,
}

impl Filter {
    pub fn new(config: &NotifyConfig) -> anyhow::Result<Self> {
        if let Some(calm) = config.health.iter().find(|health| !health.needs_attention()) {
            let urgent = Health::ALL.iter().filter(|health| health.needs_attention());
            let words: Vec<_> = urgent.map(|health| health.as_str()).collect();
            bail!("health: {calm} needs no attention, so it never notifies; choose from {}", words.join(", "));
        }
        let patterns = |typed: &[String]| typed.iter().map(|pattern| WildMatch::new(pattern)).collect();
        Ok(Self {
            sources: patterns(&config.source),
            roles: patterns(&config.role),
            agents: patterns(&config.agent),
            labels: config.labels.iter().map(|(name, pattern)| (name.clone(), WildMatch::new(pattern))).collect(),
            healths: config.health.clone(),
        })
    }

    pub fn takes(&self, change: &Change) -> bool {
        let fits = |patterns: &[WildMatch], value: Option<&str>| {
            patterns.is_empty() || value.is_some_and(|value| patterns.iter().any(|pattern| pattern.matches(value)))
        };
        let has = |(name, pattern): &(String, WildMatch)| change.labels.get(name).is_some_and(|it| pattern.matches(it));
        (self.healths.is_empty() || self.healths.contains(&change.health))
            && fits(&self.sources, Some(&change.source))
            && fits(&self.roles, change.role.as_deref())
            && fits(&self.agents, change.agent.as_deref().or_else(|| change.finding.as_ref()?.subject.as_deref()))
            && self.labels.iter().all(has)
    }
}
