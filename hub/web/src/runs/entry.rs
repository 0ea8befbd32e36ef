//! One operation or event: a row that opens, and a page of its own with all of its detail.

use maud::{Markup, html};
use serde::Deserialize;
use tenko_schemas::{
    Outcome, Seconds, count,
    runs::{Entry, Run, Section},
    shown::agent_page,
    spoken_duration,
    subjects::token,
};
use tenko_server::http::ApiError;

use crate::{
    address::Address,
    json,
    layout::Page,
    parts::{self, ROW_BYTES, fact, line},
    visit::Visit,
};

#[derive(Deserialize)]
struct Query {
    source: String,
    run: String,
    subject: Option<String>,
    tab: Section,
    number: u64,
}

pub fn page(visit: &Visit) -> Result<Page, ApiError> {
    let Query { source, run, subject, tab, number } = visit.params()?;
    let entry = visit.hub.projection.history()?.run_entry(&source, &run, subject.as_deref(), tab, number)?;
    let entry = entry.ok_or_else(|| ApiError::not_found("no such entry is kept"))?;
    let subject = subject.unwrap_or_default();
    let raw = Address::new(format!("/v1/runs/{}/{}/{}/{number}", token(&source), token(&run), tab.as_str()));
    let body = html! {
        div.heading {
            div {
                p { a href=(Address::run(&source, &run).with("subject", &subject).with("tab", tab.as_str())) { (line(&run, ROW_BYTES)) } }
                h1 { (line(&entry.name, ROW_BYTES)) }
                p.reason { (outcome(entry.outcome)) }
            }
            a.button href=(raw.with("subject", subject)) { "Open as JSON" }
        }
        section.card.inside { (facts(visit, &source, &entry)) div #detail { (detail(&entry)) } }
    };
    Ok(Page { title: line(&entry.name, 60), body })
}

pub fn row(visit: &Visit, run: &Run, tab: Section, entry: &Entry) -> Markup {
    let own_page =
        super::pinned(&Address::new("/runs/entry"), run).with("tab", tab.as_str()).with("number", entry.number);
    html! {
        details.entry.failure[entry.outcome == Outcome::Failed] #{ (tab.as_str()) "." (entry.number) } {
            summary data-row {
                (parts::when(visit, entry.time))
                (outcome(entry.outcome))
                span.what {
                    b { (line(&entry.name, ROW_BYTES)) }
                    @if let Some(role) = &entry.role { " " span.dim { (line(role, 60)) } }
                    @if entry.attempts > 1 { " " span.tag { "attempt " (entry.attempt) " of " (entry.attempts) } }
                    (parts::brief_error(entry.error.as_deref()))
                }
                @if let Some(took) = entry.took { span.age { (duration(took)) } }
            }
            div.inside {
                (facts(visit, &run.source, entry))
                @if entry.detail.is_none() && entry.detail_bytes > 0 {
                    div data-load=(own_page) { p.dim { (count(entry.detail_bytes)) "B of JSON…" } }
                } @else { (detail(entry)) }
                p { a href=(own_page) { "Open on its own page" } }
            }
        }
    }
}

fn outcome(outcome: Outcome) -> Markup {
    parts::badge(outcome.like(), outcome.as_str())
}

fn duration(took: Seconds) -> String {
    if took.millis() < 1000 { format!("{} ms", took.millis()) } else { spoken_duration(took.millis()) }
}

fn facts(visit: &Visit, source: &str, entry: &Entry) -> Markup {
    let agent = |name: &String| html! { a href=(agent_page(source, name)) { (line(name, ROW_BYTES)) } };
    html! {
        dl {
            (parts::error_fact(entry.error.as_deref()))
            (fact("Time", Some(visit.clock(entry.time, "%F %T%.3f"))))
            (fact("Took", entry.took.map(duration)))
            (fact("Agent", entry.agent.as_ref().map(agent)))
            (fact("Id", entry.key.as_deref().map(parts::copyable)))
            (fact("Fingerprint", entry.fingerprint.as_deref().map(parts::copyable)))
        }
    }
}

fn detail(entry: &Entry) -> Markup {
    html! {
        @if entry.cut { p.warning { "It had " (count(entry.detail_bytes)) "B, and only its start was kept." } }
        @if let Some(detail) = &entry.detail { (json::formatted(detail.get())) }
    }
}
