//! An agent's state and health over time.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tenko_schemas::{Health, State, Time, api};
use tenko_server::http::ApiError;
use tenko_store::Stretch;

use crate::{
    address::Address,
    parts::{self, ROW_BYTES, line},
    period::{Period, STEPS, per_cent},
    visit::Visit,
};

/// Each slice shows the worst that touched it, so a flapping agent is no more to draw, and a short hang still shows.
const SLICES: i64 = 4 * STEPS;

pub fn section(visit: &Visit, agent: &api::Agent) -> Result<Markup, ApiError> {
    let period = Period::of(visit, agent.first_seen)?;
    let until = period.to.min(visit.now);
    let stretches = visit.hub.projection.lookback().stretches(&agent.source, &agent.agent, period.from, until)?;
    let slices = slices(&stretches, period.from, period.length());
    let mut totals = BTreeMap::<Health, i64>::new();
    stretches.iter().for_each(|it| *totals.entry(it.health).or_default() += it.to.0 - it.from.0);
    let during = |first: &Stretch, last: &Stretch| {
        format!("{} to {}", visit.clock(first.from, "%a %T"), visit.clock(last.to, "%T"))
    };
    let states = lane(
        &slices,
        |it| it.state,
        |first, last| {
            html! { title { (first.state) ", " (during(first, last)) } (filled(look_of(first.state), first.state.as_str())) }
        },
    );
    let healths = lane(
        &slices,
        |it| it.health,
        |first, last| {
            html! {
                a href=(Address::new("/").with_time("at", first.from)) tabindex="-1" {
                    title { (first.health) ", " (during(first, last)) ": " (line(&first.reason, ROW_BYTES)) }
                    (filled(first.health.as_str(), first.health.as_str()))
                }
            }
        },
    );
    Ok(html! {
        section #band .card {
            header {
                h2 { "History" }
                @for (health, millis) in totals {
                    span.share { (parts::health(health)) " " (parts::span(Time(0), Time(millis))) }
                }
                (period.switch(visit))
            }
            div.band { span.dim { "State" } (states) span.dim { "Health" } (healths) span {} (period.axis(visit)) }
        }
    })
}

fn slices(stretches: &[Stretch], from: Time, length: i64) -> Vec<Option<&Stretch>> {
    let mut slices = vec![None::<&Stretch>; SLICES as usize];
    let place = |time: i64| ((time - from.0) * SLICES / length).clamp(0, SLICES - 1) as usize;
    for stretch in stretches {
        for slice in &mut slices[place(stretch.from.0)..=place(stretch.to.0 - 1)] {
            *slice = Some(slice.filter(|held| held.health < stretch.health).unwrap_or(stretch));
        }
    }
    slices
}

/// Joins the slices that are alike. `draw` gets the first and the last stretch of each piece.
fn lane<K: PartialEq>(
    slices: &[Option<&Stretch>],
    likeness: fn(&Stretch) -> K,
    draw: impl Fn(&Stretch, &Stretch) -> Markup,
) -> Markup {
    let mut end = 0;
    let pieces = slices.chunk_by(|a, b| a.map(likeness) == b.map(likeness)).filter_map(|piece| {
        let (start, width) = (end, piece.len() as i64);
        end += width;
        let drawn = draw(piece[0]?, piece[piece.len() - 1]?);
        Some(html! { svg.slim[width < SLICES / 16] .small[width < SLICES / 4] x=(per_cent(start, SLICES)) width=(per_cent(width, SLICES)) { (drawn) } })
    });
    html! { svg.lane aria-hidden="true" { @for piece in pieces { (piece) } } }
}

fn filled(class: &str, word: &str) -> Markup {
    html! { g.(class) { rect width="100%" height="100%" {} text x="6" y="16" { (word) } } }
}

fn look_of(state: State) -> &'static str {
    match state {
        _ if state.is_busy() => "busy",
        _ if state.is_resting() => "resting",
        _ => "ended",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hang_shorter_than_a_slice_still_shows() {
        let stretch = |from, to, health| Stretch {
            from: Time(from),
            to: Time(to),
            state: State::Working,
            health,
            reason: String::new(),
        };
        let stretches =
            [stretch(1000, 2400, Health::Ok), stretch(2400, 2401, Health::Hung), stretch(2401, 4000, Health::Ok)];
        let healths = Vec::from_iter(slices(&stretches, Time(0), SLICES * 1000).into_iter().map(|it| Some(it?.health)));
        assert_eq!(healths[..5], [None, Some(Health::Ok), Some(Health::Hung), Some(Health::Ok), None]);
    }
}
