//! The hub's history, as series.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use tenko_fold::{MINUTE, Source};
use tenko_promql::{Budget, Error, Labels, NAME, Selection, Selector, Series, Span, Storage};
use tenko_schemas::{Health, Time};
use tenko_store::{Lookback, Result, Subject, Tallied, Turn};

use super::catalog::{Kind, METRICS, Metric};
use crate::heavy::{from_store, to_store};

/// The present holds this far into the future, for a client whose clock is ahead.
const AHEAD: i64 = 5 * MINUTE;

pub struct History<'a> {
    lookback: &'a Lookback<'a>,
    /// Where the series end that go on.
    end: i64,
}

impl<'a> History<'a> {
    pub fn new(lookback: &'a Lookback<'a>) -> Self {
        Self { lookback, end: Time::now().max(lookback.view.now()).0 + AHEAD }
    }

    pub fn select_of(&self, metric: &Metric, selection: Selection, budget: &Budget) -> Result<Vec<Series>, Error> {
        self.read(metric, selection, budget, |read| match metric.kind {
            Kind::SourceUp => read.sources_up(),
            Kind::Agents => read.counts(metric.labels),
            Kind::SourceTokens | Kind::SourceCost => read.source_counters(),
            Kind::AgentTokens | Kind::AgentCost => read.agent_counters(),
            _ => read.agents().map(|agents| agents.series),
        })
    }

    fn read(
        &self,
        metric: &Metric,
        selection: Selection,
        budget: &Budget,
        read: impl FnOnce(&Read) -> Result<Vec<Series>>,
    ) -> Result<Vec<Series>, Error> {
        let Selection { selector, from, to, .. } = selection;
        // A label that the metric does not have is empty.
        let is_open = |name: &str| name == NAME || metric.labels.contains(&name);
        let rules_it_out = selector.matchers().iter().any(|it| !is_open(&it.name) && !it.allows(""));
        if rules_it_out || !selector.allows(NAME, metric.name) || from > to.min(self.end - 1) {
            return Ok(Vec::new());
        }
        let Self { lookback, end } = *self;
        read(&Read { lookback, metric, selection, selector, budget, end }).map_err(|cause| from_store(cause, budget))
    }
}

impl Storage for History<'_> {
    fn select(&self, selection: Selection<'_>, budget: &Budget) -> Result<Vec<Series>, Error> {
        let mut all = Vec::new();
        for metric in &METRICS {
            all.append(&mut self.select_of(metric, selection, budget)?);
        }
        Ok(all)
    }

    fn tells_apart(&self, selector: &Selector, names: &[String]) -> bool {
        let has_one_an_agent = |metric: &Metric| metric.is_per_agent() && !metric.labels.contains(&"direction");
        METRICS.iter().any(|metric| selector.exact(NAME) == Some(metric.name) && has_one_an_agent(metric))
            && ["source", "agent"].iter().all(|label| names.iter().any(|name| name == label))
    }

    fn counts(&self, selection: Selection<'_>, by: &[String], budget: &Budget) -> Result<Option<Vec<Series>>, Error> {
        let selector = selection.selector;
        let is_counted = |metric: &&Metric| {
            matches!(metric.kind, Kind::AgentState | Kind::AgentHealth | Kind::AgentAttention)
                && selector.exact(NAME) == Some(metric.name)
        };
        // Grafana writes "All" as a pattern that takes everything.
        let narrowing = selector.matchers().iter().filter(|matcher| !matcher.allows_all());
        let names_agents = narrowing.map(|it| &it.name).chain(by).any(|name| name == "agent" || name == "role");
        let Some(metric) = METRICS.iter().find(is_counted).filter(|_| !names_agents) else { return Ok(None) };
        let kept: Vec<_> = metric.labels.iter().copied().filter(|name| by.iter().any(|it| it == name)).collect();
        self.read(metric, selection, budget, |read| read.counts(&kept)).map(Some)
    }
}

/// One selection of one metric.
pub struct Read<'a> {
    pub lookback: &'a Lookback<'a>,
    pub metric: &'a Metric,
    pub selection: Selection<'a>,
    pub selector: &'a Selector,
    pub budget: &'a Budget,
    pub end: i64,
}

/// Series of the value 1, and for each the agent that it belongs to.
#[derive(Default)]
pub struct Agents {
    pub series: Vec<Series>,
    pub numbers: Vec<u64>,
}

/// Adds a span after the others, unless it is empty, and joins it to the last if it goes on from there.
fn extend(spans: &mut Vec<Span>, from: i64, to: i64, value: f64) {
    match spans.last_mut() {
        _ if from >= to => {}
        Some(last) if last.to == from && last.value == value => last.to = to,
        _ => spans.push(Span::new(from, to, value)),
    }
}

impl Read<'_> {
    /// The metric's labels that are `kept`, if the selector allows all that `value_of` gives.
    pub fn labels<'a>(&self, kept: &[&'a str], value_of: impl Fn(&str) -> Option<&'a str>) -> Option<Labels> {
        let is_allowed = |name: &&str| value_of(name).is_none_or(|value| self.selector.allows(name, value));
        let pairs = kept.iter().map(|name| (*name, value_of(name).unwrap_or_default()));
        self.metric.labels.iter().all(is_allowed).then(|| [(NAME, self.metric.name)].into_iter().chain(pairs).collect())
    }

    pub fn charged(&self, labels: Labels, spans: Vec<Span>) -> Result<Series> {
        let text: usize = labels.iter().map(|(_, value)| value.len()).sum();
        self.budget.series().and(self.budget.values(spans.len() + text / size_of::<Span>())).map_err(to_store)?;
        Ok(Series { labels, spans })
    }

    fn moment(&self, time: Time) -> Option<Time> {
        self.selection.next_moment(time.0, false).map(Time)
    }

    /// Counts of agents, summed by the labels that are `kept`.
    fn counts(&self, kept: &[&'static str]) -> Result<Vec<Series>> {
        let group = |source: &str, what| {
            let Tallied::Agents(state, health) = what else { return None };
            let labels = self.labels(kept, |name| match name {
                "source" => Some(source),
                "state" => Some(state.as_str()),
                "health" => Some(health.as_str()),
                _ => None,
            });
            labels.filter(|_| self.metric.kind != Kind::AgentAttention || health.needs_attention())
        };
        let counted = self.lookback.tally(group, |time| self.moment(time))?.into_iter().map(|(labels, points)| {
            let ends = points.iter().skip(1).map(|(time, _)| time.0).chain([self.end]);
            let mut spans = Vec::with_capacity(points.len());
            for ((from, count), to) in points.iter().zip(ends).filter(|((_, count), _)| *count > 0) {
                extend(&mut spans, from.0, to, *count as f64);
            }
            self.charged(labels, spans)
        });
        counted.collect()
    }

    /// The selected sources, each with the start of its series.
    pub fn sources(&self) -> Result<impl Iterator<Item = (tenko_fold::SourceId, &Source, Labels, i64)>> {
        let from = self.lookback.kept_from(Time(self.selection.from))?;
        Ok(self.lookback.view.sources().filter_map(move |(id, source)| {
            let labels = self.labels(&["source"], |name| (name == "source").then_some(&source.name))?;
            Some((id, source, labels, from.max(source.first_seen).0))
        }))
    }

    fn sources_up(&self) -> Result<Vec<Series>> {
        let group = |source: &str, what| {
            let is_wanted =
                matches!(what, Tallied::Down | Tallied::Forgotten) && self.selector.allows("source", source);
            is_wanted.then(|| (source.to_owned(), what))
        };
        let mut flags = self.lookback.tally(group, |time| self.moment(time))?;
        let series = self.sources()?.map(|(_, source, labels, mut from)| {
            let mut turns = Vec::new();
            for what in [Tallied::Down, Tallied::Forgotten] {
                let points = flags.remove(&(source.name.to_string(), what)).unwrap_or_default();
                turns.extend(points.into_iter().map(|(time, flag)| (time.0, what, flag > 0)));
            }
            turns.sort_unstable();
            let (mut spans, mut is_down, mut is_forgotten) = (Vec::new(), false, false);
            for (time, what, flag) in turns.into_iter().chain([(self.end, Tallied::Forgotten, true)]) {
                if !is_forgotten {
                    extend(&mut spans, from, time, f64::from(!is_down));
                }
                from = from.max(time);
                *(if what == Tallied::Down { &mut is_down } else { &mut is_forgotten }) = flag;
            }
            self.charged(labels, spans)
        });
        series.collect()
    }

    /// When each set of the metric's labels was an agent's. `direction` is left out.
    pub fn agents(&self) -> Result<Agents> {
        let Self { lookback, metric, selector, .. } = *self;
        let is_wanted = |health: &Health| match metric.kind {
            Kind::AgentHealth => selector.allows("health", health.as_str()),
            Kind::AgentAttention => health.needs_attention(),
            _ => true,
        };
        let healths: Vec<_> = Health::OF_AGENTS.iter().copied().filter(is_wanted).collect();
        let (from, to) = (Time(self.selection.from), Time(self.selection.to));
        let (mut agents, mut places) = (Agents::default(), HashMap::<Labels, usize>::default());
        // For each agent that has a series now: the series' place, and since when.
        let mut open = HashMap::<u64, (usize, i64)>::default();
        let mut visit = |Turn { time, agent_number, subject }: Turn| {
            if let Some((place, since)) = open.remove(&agent_number) {
                extend(&mut agents.series[place].spans, since, time.0, 1.0);
                self.budget.values(1).map_err(to_store)?;
            }
            let is_live = !subject.told.archived && is_wanted(&subject.told.health);
            let labels = is_live.then(|| self.labels(metric.labels, |name| label_of(subject, name))).flatten();
            let Some(labels) = labels else { return Ok(()) };
            let mut add = |labels| {
                agents.series.push(self.charged(labels, Vec::new())?);
                agents.numbers.push(agent_number);
                Result::<_>::Ok(agents.series.len() - 1)
            };
            // At one moment each agent has one turn, so no labels repeat.
            let place = match from == to {
                true => add(labels)?,
                false => match places.entry(labels) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => {
                        let place = add(new.key().clone())?;
                        *new.insert(place)
                    }
                },
            };
            open.insert(agent_number, (place, time.0));
            Ok(())
        };
        if let Some(name) = selector.exact("agent") {
            for (_, source) in lookback.view.sources().filter(|(_, source)| selector.allows("source", &source.name)) {
                lookback.turns_of((&source.name, name), from, to, &mut visit)?;
            }
        } else {
            lookback.turns(from, to, &healths, &mut visit)?;
        }
        open.into_values().for_each(|(place, since)| extend(&mut agents.series[place].spans, since, self.end, 1.0));
        Ok(agents)
    }
}

fn label_of<'a>(Subject { source, agent, told, status, profile }: Subject<'a>, name: &str) -> Option<&'a str> {
    let value = match name {
        "source" => Some(source),
        "agent" => agent,
        "role" => profile.role.as_deref(),
        "state" => told.state.map(|state| state.as_str()),
        "health" => Some(told.health.as_str()),
        "name" | "host" => profile.label(name),
        "task" => status.task.as_deref(),
        "reason" => Some(told.reason.as_str()),
        _ => return None,
    };
    Some(value.unwrap_or_default())
}
