//! The fleet over time: who needed attention, and how many were busy. Each bar leads to its moment.

use maud::{Markup, html};
use tenko_schemas::{Health, Time};
use tenko_server::http::ApiError;
use tenko_store::Tallied;

use super::listing;
use crate::{
    parts::{number, several},
    period::{Period, STEPS, per_cent},
    visit::Visit,
};

/// A bar shows the worst of this many moments, so that a short hang is not lost between two bars.
const SAMPLES_IN_A_BAR: i64 = 10;
/// The heights of the two lanes, in pixels.
const TROUBLE: f64 = 52.0;
const AGENTS: f64 = 24.0;
const BOTTOM: f64 = TROUBLE + 10.0 + AGENTS;

#[derive(Clone, Default)]
struct Sample {
    time: Time,
    by_health: [u64; Health::OF_AGENTS.len()],
    busy: u64,
}

impl Sample {
    fn troubles(&self) -> impl Iterator<Item = (Health, u64)> {
        let all = Health::OF_AGENTS.iter().copied().zip(self.by_health);
        all.filter(|(health, count)| *count > 0 && health.needs_attention())
    }

    fn in_trouble(&self) -> u64 {
        self.troubles().map(|(_, count)| count).sum()
    }

    fn agents(&self) -> u64 {
        self.by_health.iter().sum()
    }

    fn words(&self) -> String {
        let troubles = self.troubles().map(|(health, count)| format!("{} {health}, ", number(count)));
        format!("{}{} busy, of {}", String::from_iter(troubles), number(self.busy), several(self.agents(), "agent"))
    }
}

fn bars(visit: &Visit, period: &Period) -> Result<Vec<Sample>, ApiError> {
    let (count, now) = (STEPS * SAMPLES_IN_A_BAR, visit.view.now());
    let gap = period.length() / count;
    let moments = (1..=count).map(|index| Time(period.from.0 + index * gap)).take_while(|time| time.0 - gap < now.0);
    let mut samples: Vec<_> = moments.map(|time| Sample { time: time.min(now), ..Sample::default() }).collect();
    let group = |_: &str, what| match what {
        Tallied::Agents(state, health) => Some((health, state.is_busy())),
        _ => None,
    };
    let wanted = |time| Some(samples.get(samples.partition_point(|sample| sample.time < time))?.time);
    for ((health, is_busy), points) in visit.hub.projection.lookback().tally(group, wanted)? {
        for sample in &mut samples {
            let so_far = &points[..points.partition_point(|(time, _)| *time <= sample.time)];
            let count = so_far.last().map_or(0, |(_, count)| *count);
            sample.by_health[health as usize] += count;
            sample.busy += if is_busy { count } else { 0 };
        }
    }
    let worst = |samples: &[Sample]| samples.iter().max_by_key(|sample| sample.in_trouble()).cloned();
    Ok(samples.chunks(SAMPLES_IN_A_BAR as usize).filter_map(worst).collect())
}

pub fn section(visit: &Visit) -> Result<Markup, ApiError> {
    let first_seen = visit.view.sources().map(|(_, source)| source.first_seen).min().unwrap_or(visit.now);
    let period = Period::of(visit, first_seen)?;
    let bars = bars(visit, &period)?;
    let most = |count: fn(&Sample) -> u64| bars.iter().map(count).max().unwrap_or_default();
    let (most_trouble, most_agents, here) =
        (most(Sample::in_trouble), most(Sample::agents), listing::first_page(visit));
    Ok(html! {
        div #chart .chart {
            div.lanes {
                p { "Needed attention " br; span.dim { @if most_trouble > 0 { "at most " (number(most_trouble)) } @else { "none" } } }
                p { "Busy" span.dim { ", of " (number(most_agents)) } }
            }
            div {
                svg height=(BOTTOM + 1.0) role="img" aria-label={ "At most " (number(most_trouble)) " needed attention at once" } {
                    @for y in [TROUBLE + 0.5, BOTTOM + 0.5] { line x2="100%" y1=(y) y2=(y) {} }
                    @for (index, bar) in (0..).zip(&bars).filter(|(_, bar)| bar.agents() > 0) {
                        a href=(here.without(&["archived"]).with_time("at", bar.time)) tabindex="-1" data-stay {
                            title { (visit.clock(bar.time, "%a %T")) ": " (bar.words()) }
                            svg x=(per_cent(index, STEPS)) width=(per_cent(1, STEPS)) { (column(bar, most_trouble, most_agents)) }
                        }
                    }
                    @if let Some(at) = visit.past() { line.moment x1=(period.x(at)) x2=(period.x(at)) y2="100%" {} }
                }
                (period.axis(visit))
            }
            (period.switch(visit))
        }
    })
}

fn column(bar: &Sample, most_trouble: u64, most_agents: u64) -> Markup {
    // One in a thousand is still a line that can be seen.
    let height = |count: u64, most: u64, lane: f64| (count as f64 / most.max(1) as f64 * lane).ceil();
    let block = |class: &str, bottom: f64, height: f64| html! { rect.(class) y=(bottom - height) width="82%" height=(height) {} };
    let mut stacked = 0;
    let troubles = bar.troubles().map(|(health, count)| {
        stacked += count;
        block(health.as_str(), TROUBLE, height(stacked, most_trouble.max(3), TROUBLE))
    });
    let troubles: Vec<_> = troubles.collect();
    html! {
        rect.reach width="100%" height="100%" {}
        // Each stands on the base, so the tallest is drawn first.
        @for block in troubles.iter().rev() { (block) }
        (block("all", BOTTOM, height(bar.agents(), most_agents, AGENTS)))
        (block("busy", BOTTOM, height(bar.busy, most_agents, AGENTS)))
    }
}
