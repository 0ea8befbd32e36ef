//! The first view: who needs an operator, and then everyone.

mod attention;
mod listing;
mod table;

use std::collections::BTreeMap;

use maud::{Markup, html};
use tenko_schemas::{Health, api, count, dollars};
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
    let (needs, summary) = (Needs::of(visit), visit.view.summary());
    if visit.view.sources().next().is_none() && needs.total() == 0 {
        return Ok(Page { title: "Fleet".into(), body: sources::first_steps(visit) });
    }
    let body = html! {
        div #heading .heading { (verdict(&needs, &summary)) }
        (attention::now(visit, &needs)?)
        section #overview .card {
            div.counts { (counts(visit, &summary.by_health)) (spending(&summary)) }
        }
        (attention::other_findings(visit))
        (table::section(visit)?)
    };
    Ok(Page { title: "Fleet".into(), body })
}

fn verdict(needs: &Needs, summary: &api::Summary) -> Markup {
    let unobserved = summary.by_health.get(&Health::Unknown).copied().unwrap_or_default();
    let busy = summary.by_state.iter().filter(|(state, _)| state.is_busy()).map(|(_, count)| count).sum();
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
                (several(summary.agents, "agent")) ", " (number(busy)) " busy"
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
