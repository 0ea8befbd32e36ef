//! Tokens and cost, as series.

use foldhash::HashMap;
use tenko_fold::{Account, Totals};
use tenko_promql::{Need, Series, Span};
use tenko_schemas::Time;
use tenko_store::{Curve, Result};

use super::{catalog::Kind, series::Read};

type Measure = fn(&Totals) -> f64;

impl Read<'_> {
    pub fn source_counters(&self) -> Result<Vec<Series>> {
        let lives = self.sources()?.filter(|(.., from)| *from < self.end).map(|(id, _, labels, from)| {
            (Account::Source(id), Series { labels, spans: vec![Span::new(from, self.end, 1.0)] })
        });
        self.counters(lives.collect())
    }

    pub fn agent_counters(&self) -> Result<Vec<Series>> {
        let agents = self.agents()?;
        self.counters(agents.numbers.into_iter().map(Account::Agent).zip(agents.series).collect())
    }

    /// Gives series that say when they exist the totals of their accounts. An agent has one for each of its roles.
    fn counters(&self, lives: Vec<(Account, Series)>) -> Result<Vec<Series>> {
        let measures: &[(&str, Measure)] = match self.metric.kind {
            Kind::AgentCost | Kind::SourceCost => &[("", |totals| totals.cost_usd)],
            _ => &[("in", |totals| totals.tokens_in as f64), ("out", |totals| totals.tokens_out as f64)],
        };
        // For each account, the moments at which a series of its own begins or ends.
        let (mut places, mut accounts, mut edges) = (HashMap::default(), Vec::new(), Vec::<Vec<i64>>::new());
        for (account, life) in &lives {
            let place = *places.entry(*account).or_insert(accounts.len());
            if place == accounts.len() {
                accounts.push(*account);
                edges.push(Vec::new());
            }
            edges[place].extend(life.spans.iter().flat_map(|span| [span.from, span.to]));
        }
        edges.iter_mut().for_each(|edges| edges.sort_unstable());
        let curves = self.lookback.curves(&accounts, |place, Time(time)| {
            let edges = &edges[place];
            let edge = *edges.get(edges.partition_point(|edge| *edge < time))?;
            let moment = self.selection.next_moment(time.max(edges[0]), true);
            let next = moment.into_iter().chain((edge < self.end).then_some(edge)).min();
            next.filter(|_| !matches!(self.selection.need, Need::Labels)).map(Time)
        })?;
        let mut series = Vec::new();
        for (direction, measure) in measures.iter().filter(|(it, _)| self.selector.allows("direction", it)) {
            for (account, life) in &lives {
                let (mut labels, mut spans) = (life.labels.clone(), Vec::new());
                labels.set("direction", direction);
                life.spans.iter().for_each(|span| self.trace(&curves[places[account]], *measure, span, &mut spans));
                series.push(self.charged(labels, spans)?);
            }
        }
        Ok(series)
    }

    /// Adds the values that `curve` has during `life`.
    fn trace(&self, curve: &Curve, measure: Measure, life: &Span, spans: &mut Vec<Span>) {
        let rises = &curve.0[curve.0.partition_point(|rise| rise.end.0 <= life.from)..];
        // The selection may begin in the middle of a rise, of which only a share then lies within it.
        let rising_since = rises.first().filter(|_| life.from == self.selection.from).map(|rise| rise.start.0);
        let from = rising_since.map_or(life.from, |start| start.min(life.from));
        let mut open = Span::new(from, life.to, measure(&curve.at(Time(life.from))));
        for rise in rises.iter().take_while(|rise| rise.since.0 <= life.to) {
            for (start, end, totals) in
                [(rise.since.0, rise.since.0, rise.before), (rise.start.0, rise.end.0, rise.after)]
            {
                if end > life.to || measure(&totals) == open.value {
                    continue;
                }
                // What is known only as the series ends, such as an agent's last spend, still belongs to it.
                let end = end.min(life.to - 1).max(open.from);
                if end > open.from {
                    spans.push(Span { to: end, ..open });
                    (open.ramp, open.from) = (end - start.clamp(open.from, end), end);
                }
                open.value = measure(&totals);
            }
        }
        spans.push(open);
    }
}
