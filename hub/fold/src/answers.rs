//! The present, in the API's words.

use std::collections::BTreeMap;

use tenko_schemas::{Health, Seconds, Silence, State, api};

use crate::{Agent, Source, Told, View, entry::owned};

impl View {
    pub fn describe(&self, agent: &Agent) -> api::Agent {
        let Agent { told, status, profile, totals, thresholds, .. } = agent;
        let source = &self.source(agent.source).name;
        let worse = agent.coming_verdicts(&self.deadlines(agent)).filter(|(_, health)| *health < told.health);
        let next = worse.min().filter(|_| !told.archived && told.health != Health::Unknown);
        let seconds = |millis: i64| (millis != 0).then(|| Seconds::from_millis(millis));
        api::Agent {
            source: source.to_string(),
            agent: agent.name.to_string(),
            state: agent.state,
            health: told.health,
            attention: told.attention,
            reason: told.reason.to_string(),
            since: told.since,
            incident: told.open_incident(),
            acknowledged: told.is_acknowledged(),
            silenced: self.core.is_silenced(source, profile.role.as_deref(), Some(&agent.name)),
            archived: told.archived,
            first_seen: agent.first_change.time,
            last_seen: agent.last_seen_at,
            last_progress: agent.last_progress_at,
            deadline: next.map(|(due, _)| self.core.clock.time_of(due)),
            deadline_health: next.map(|(_, health)| health),
            native: owned(&status.native),
            task: owned(&status.task),
            step: owned(&status.step),
            run: owned(&status.run),
            waiting_on: status.waiting_on,
            question: owned(&status.question),
            link: owned(&status.link),
            error: owned(&status.error),
            context: status.context,
            holding: status.holding.iter().map(ToString::to_string).collect(),
            role: owned(&profile.role),
            parent: owned(&profile.parent),
            instance: owned(&profile.instance),
            labels: profile.labels.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            every: seconds(thresholds.every),
            late_after: seconds(thresholds.late_after),
            silent_after: seconds(thresholds.silent_after),
            stall_after: seconds(thresholds.stall_after),
            rule: self.rules.rule_for(source, agent),
            tokens_in: totals.tokens_in,
            tokens_out: totals.tokens_out,
            tokens_cached: totals.tokens_cached,
            cost_usd: totals.cost_usd,
            model: owned(&profile.model),
            budget: self.budget_used(agent),
        }
    }

    pub fn summary(&self) -> api::Summary {
        let core = &self.core;
        let (mut by_state, mut by_health) = (BTreeMap::<State, u64>::new(), BTreeMap::<Health, u64>::new());
        for (state, health, count) in core.counts.iter().filter(|(.., count)| *count > 0) {
            *by_state.entry(state).or_default() += count;
            *by_health.entry(health).or_default() += count;
        }
        api::Summary {
            seq: core.seq,
            agents: by_state.values().sum(),
            attention: by_health.iter().filter(|(health, _)| health.needs_attention()).map(|(_, count)| count).sum(),
            by_state,
            by_health,
            sources_down: self.sources().filter(|(_, source)| source.told.attention).count() as u64,
            findings: core.findings.len() as u64,
            tokens_in: core.totals.tokens_in,
            tokens_out: core.totals.tokens_out,
            cost_usd: core.totals.cost_usd,
            last_change: Some(core.last_change).filter(|change| change.number > 0),
        }
    }

    /// By name.
    pub fn describe_sources(&self) -> api::Sources {
        let kept = self.sources().filter(|(_, source)| !source.told.archived);
        let mut sources: Vec<_> = kept.map(|(_, source)| self.describe_source(source)).collect();
        sources.sort_by(|a, b| a.source.cmp(&b.source));
        api::Sources { sources, seq: self.core.seq }
    }

    fn describe_source(&self, source: &Source) -> api::Source {
        let Source { told, feeds, .. } = source;
        api::Source {
            source: source.name.to_string(),
            health: told.health,
            attention: told.attention,
            reason: source.reason(&self.core.clock),
            since: told.since,
            incident: told.open_incident(),
            acknowledged: told.is_acknowledged(),
            silenced: self.core.is_silenced(&source.name, None, None),
            intermittent: self.rules.is_intermittent(&source.name),
            last_vouch: feeds.iter().filter_map(|feed| feed.last_vouch_at).max(),
            every: feeds.first().map(|feed| Seconds::from_millis(feed.every)),
            error: feeds.iter().find_map(|feed| feed.error.clone()),
            hosts: feeds.iter().map(|feed| feed.host.to_string()).filter(|host| !host.is_empty()).collect(),
            agents: source.counts.total(),
            events: source.events,
            refused: source.refused,
            last_refusal: source.last_refusal.clone(),
        }
    }

    /// By source and key.
    pub fn describe_findings(&self) -> api::Findings {
        self.describe_findings_that(|_| true)
    }

    /// The others cost next to nothing.
    pub fn describe_findings_that(&self, mut is_wanted: impl FnMut(&Told) -> bool) -> api::Findings {
        let wanted = self.core.findings.iter().filter(|(_, raised)| is_wanted(&raised.told));
        let findings = wanted.map(|((source, _), raised)| api::OpenFinding {
            source: source.to_string(),
            finding: raised.finding.clone(),
            detail: raised.detail.as_deref().and_then(|json| serde_json::from_str(json).ok()),
            attention: raised.told.attention,
            since: raised.told.since,
            incident: raised.told.open_incident(),
            acknowledged: raised.told.is_acknowledged(),
            silenced: self.core.is_silenced(source, None, raised.finding.subject.as_deref()),
        });
        api::Findings { findings: findings.collect(), seq: self.core.seq }
    }

    pub fn describe_silences(&self) -> api::Silences {
        let silences = self.core.silences.iter().map(|muting| api::ActiveSilence {
            silence: Silence {
                id: muting.id.clone(),
                selector: muting.selector.clone(),
                length: Seconds::from_millis(muting.length),
                note: muting.note.clone(),
            },
            until: self.core.clock.time_of(muting.until),
        });
        api::Silences { silences: silences.collect(), seq: self.core.seq }
    }
}
