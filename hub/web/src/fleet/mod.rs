//! The first view: who needs an operator, and then everyone.

mod attention;
mod chart;
mod listing;
mod table;

use std::collections::BTreeMap;

use maud::{Markup, html};
use tenko_schemas::{Health, Time, api, count, dollars};
use tenko_server::http::ApiError;

use crate::{
    address::Address,
    layout::Page,
    needs::Needs,
    parts::{self, number, several},
    sources,
    visit::Visit,
};

pub fn page(visit: &Visit) -> Result<Page, ApiError> {
    if let Some(at) = visit.past() {
        return past(visit, at);
    }
    let (needs, summary) = (visit.needs(), visit.view.summary());
    if visit.view.sources().next().is_none() && needs.total() == 0 {
        return Ok(Page { title: "Fleet".into(), body: sources::first_steps(visit) });
    }
    let body = html! {
        div #heading .heading { (verdict(needs, &summary)) (time_travel(visit)) }
        (attention::now(visit, needs)?)
        (overview(visit, &summary)?)
        (attention::other_findings(visit))
        (table::section(visit)?)
    };
    Ok(Page { title: "Fleet".into(), body })
}

fn past(visit: &Visit, at: Time) -> Result<Page, ApiError> {
    let summary = visit.look_back(move |past| past.summary_at(at))?;
    let body = html! {
        p #past .past {
            "This is the fleet as it was at " b { (visit.clock(at, "%a %b %-d, %T")) } ", " (parts::ago(visit, at)) ". "
            a href=(listing::first_page(visit).without(&["at"])) data-stay { "Back to now" }
        }
        div #heading .heading {
            div {
                h1 #verdict { (several(summary.attention, "agent")) " needed attention" }
                p.dim {
                    (several(summary.agents, "agent")) ", " (number(busy(&summary))) " busy"
                    @if summary.sources_down > 0 { " · " (several(summary.sources_down, "source")) " down" }
                    @if summary.findings > 0 { " · " (several(summary.findings, "finding")) }
                }
            }
            (time_travel(visit))
        }
        (attention::then(visit, summary.attention)?)
        (overview(visit, &summary)?)
        (table::section(visit)?)
    };
    Ok(Page { title: format!("Fleet at {}", visit.clock(at, "%T")), body })
}

fn time_travel(visit: &Visit) -> Markup {
    let (here, at) = (listing::first_page(visit).without(&["at", "archived"]), visit.past().unwrap_or(visit.now));
    html! {
        details #time-travel .menu name="menu" {
            summary.button { "Go back" span { "\u{a0}in time" } }
            form.card action="/" {
                nav.steps aria-label="Steps back" {
                    @for (words, minutes) in [("−5 min", 5), ("−1 h", 60), ("−1 day", 24 * 60)] {
                        // From the present, the hub fixes the moment when the link is followed.
                        @let to = match visit.past() {
                            Some(_) => here.with_time("at", Time(at.0 - minutes * 60_000)),
                            None => here.with("at", format!("{minutes}m ago")),
                        };
                        (parts::step(words, Some(to)))
                    }
                }
                (parts::moment_field(visit, "at", "Or pick a moment"))
                (here.hidden_fields())
                button.primary { "Show the fleet then" }
            }
        }
    }
}

fn overview(visit: &Visit, summary: &api::Summary) -> Result<Markup, ApiError> {
    Ok(html! {
        section #overview .card aria-label="Counts" {
            div.counts { (counts(visit, &summary.by_health)) (spending(summary)) }
            (chart::section(visit)?)
        }
    })
}

fn busy(summary: &api::Summary) -> u64 {
    summary.by_state.iter().filter(|(state, _)| state.is_busy()).map(|(_, count)| count).sum()
}

fn verdict(needs: &Needs, summary: &api::Summary) -> Markup {
    let unobserved = summary.by_health.get(&Health::Unknown).copied().unwrap_or_default();

    let (mood, words) = match needs.total() {
        0 if needs.answered > 0 || unobserved > 0 || summary.agents == 0 => ("unknown", "Nothing needs you now".into()),
        0 => ("ok", "All is well".into()),
        total => {
            let mood = if total == needs.asking { "blocked" } else { "failed" };
            (mood, format!("{} {} you", number(total), if total == 1 { "needs" } else { "need" }))
        }
    };
    html! {
        div.verdict.(mood) {
            h1 #verdict aria-live="polite" { (words) }
            p.dim {
                (several(summary.agents, "agent")) ", " (number(busy(summary))) " busy"
                @if unobserved > 0 { " · " (number(unobserved)) " not observed" }
                @if needs.answered > 0 {
                    " · " a href={ (Address::new("/").with("attention", true)) "#agents" } {
                        (number(needs.answered)) " acknowledged or silenced"
                    }
                }
            }
        }
    }
}

/// Each count is also a filter of the table.
fn counts(visit: &Visit, by_health: &BTreeMap<Health, u64>) -> Markup {
    html! {
        @for health in Health::OF_AGENTS {
            @let count = by_health.get(health).copied().unwrap_or_default();
            @let is_chosen = visit.address.get("health") == Some(health.as_str());
            @let to = listing::first_page(visit).with("health", if is_chosen { "" } else { health.as_str() });
            a.tile.zero[count == 0] href=(to) aria-current=[is_chosen.then_some("true")] data-stay {
                b { (number(count)) } (parts::health(*health))
            }
        }
    }
}

fn spending(summary: &api::Summary) -> Markup {
    html! {
        div.tile.total title={ (number(summary.tokens_in)) " in, " (number(summary.tokens_out)) " out" } {
            b { (count(summary.tokens_in.saturating_add(summary.tokens_out))) } span.dim { "tokens in all" }
        }
        div.tile.total { b { (dollars(summary.cost_usd)) } span.dim { "cost in all" } }
    }
}
