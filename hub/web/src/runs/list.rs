//! A run's two tabs, and their filters.

use std::collections::BTreeMap;

use maud::{Markup, html};
use serde::Deserialize;
use tenko_schemas::{
    Outcome,
    runs::{Entries, Run, Section},
};
use tenko_server::http::ApiError;
use tenko_store::{EntryQuery, History, Limit};

use super::{entry, pinned};
use crate::{
    address::Address,
    parts::{self, choice, number},
    visit::Visit,
};

const PAGE: usize = 50;
/// They mean something else on the other tab.
const TAB_FILTERS: [&str; 5] = ["name", "role", "outcome", "repeated", "offset"];

#[derive(Deserialize)]
struct Query {
    tab: Option<Section>,
}

pub fn section(visit: &Visit, history: &History, run: &Run) -> Result<Markup, ApiError> {
    // It opens on the list that has the failures.
    let has_more = |a: u64, b: u64| a > 0 && b == 0;
    let is_in_events =
        has_more(run.events.failed, run.operations.failed) || has_more(run.events.total, run.operations.total);
    let tab = visit.params::<Query>()?.tab.unwrap_or(if is_in_events { Section::Events } else { Section::Operations });
    let query = EntryQuery { subject: Some(run.subject.clone()), limit: Limit(PAGE), whole: false, ..visit.params()? };
    let found = history.run_entries(&run.source, &run.run, tab, &query)?;
    let found = found.ok_or_else(|| ApiError::not_found("no such run is kept"))?;
    let here = pinned(&visit.address, run).with("tab", tab.as_str());
    let tabs = [(Section::Operations, "Operations", run.operations), (Section::Events, "Events", run.events)];
    Ok(html! {
        // So that a later run, or a first failure on the other tab, does not take the place of what is being read.
        section #entries .card data-address=(here) {
            nav.tabs aria-label="Lists" {
                @for (it, title, tally) in tabs {
                    @let to = here.without(&TAB_FILTERS).with("tab", it.as_str());
                    a #{ "tab-" (it.as_str()) } href=(to) aria-current=[(it == tab).then_some("true")] data-stay {
                        (title) " " span.dim { (number(tally.total)) }
                        @if tally.failed > 0 { " " span.count { (number(tally.failed)) " failed" } }
                    }
                }
            }
            @if found.names.is_empty() {
                p.blank { "Data not found: this run has no " (tab.as_str()) "." }
            } @else {
                (filters(visit, &here, tab, &found))
                @if found.entries.is_empty() { p.blank { "Nothing matches these filters." } }
                @for it in &found.entries { (entry::row(visit, run, tab, it)) }
                @if found.has_more || query.offset > 0 { (parts::pager(&here, query.offset, PAGE, found.total)) }
            }
        }
    })
}

fn filters(visit: &Visit, here: &Address, tab: Section, found: &Entries) -> Markup {
    let counted = |word: &str, count: u64| format!("{word} ({})", number(count));
    let options = |all: &BTreeMap<String, u64>| Vec::from_iter(all.iter().map(|(it, n)| (it.clone(), counted(it, *n))));
    let word = |outcome| match (tab, outcome) {
        (Section::Events, Outcome::Ok) => "valid",
        (Section::Events, Outcome::Failed) => "invalid or failed",
        _ => outcome.as_str(),
    };
    let outcome = |(it, n): (&Outcome, &u64)| (it.to_string(), counted(word(*it), *n));
    let (any_name, any_outcome) = match tab {
        Section::Operations => ("Any tool", "Any status"),
        Section::Events => ("Any event type", "Valid or not"),
    };
    let repeats =
        [("true", "Repeats only"), ("false", "First attempts")].map(|(value, words)| (value.into(), words.into()));
    html! {
        form #entry-filters .filters action="/runs" data-instant {
            (choice(visit, "name", any_name, options(&found.names)))
            (choice(visit, "outcome", any_outcome, found.outcomes.iter().map(outcome)))
            @if !found.roles.is_empty() { (choice(visit, "role", "Any role", options(&found.roles))) }
            (choice(visit, "repeated", "Any attempt", repeats))
            div.range { (parts::moment_field(visit, "since", "From")) (parts::moment_field(visit, "until", "to")) }
            noscript { button { "Apply" } }
            (here.without(&TAB_FILTERS).without(&["since", "until"]).hidden_fields())
        }
    }
}
