//! What an agent did, newest first.

use std::collections::HashMap;

use maud::{Markup, html};
use tenko_schemas::{ChangeKind, Health, api, shown::agent_path};
use tenko_server::http::ApiError;
use tenko_store::{Limit, TimelinePaging};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    address::Address,
    json,
    parts::{self, ROW_BYTES, fact, line},
    visit::Visit,
};

const PAGE: usize = 40;
/// A larger detail is left to a link, so that each update of the page does not carry it.
const DETAIL_BYTES: usize = 16 * 1024;

pub fn section(visit: &Visit, agent: &api::Agent) -> Result<Markup, ApiError> {
    let paging = TimelinePaging { limit: Limit(PAGE), ..visit.params()? };
    let timeline = visit.hub.projection.timeline(&agent.source, &agent.agent, &paging)?;
    let (entries, next) = timeline.map(|it| (it.entries, it.next)).unwrap_or_default();
    let whole = Address::new(agent_path(&agent.source, &agent.agent) + "/timeline");
    let whole = whole.with("limit", PAGE).with("cursor", paging.cursor.as_deref().unwrap_or_default());
    // Entries have no id, and one record may bring several that read alike.
    let mut alike = HashMap::<_, u32>::new();
    let mut key = |entry: &api::TimelineEntry| {
        let likeness = (entry.seq, xxh3_64(entry.summary.as_bytes()));
        format!("entry.{}.{:x}.{}", likeness.0, likeness.1, alike.entry(likeness).and_modify(|n| *n += 1).or_default())
    };
    Ok(html! {
        section #timeline .card {
            header { h2 { "Timeline" } }
            @if entries.is_empty() { p.blank { "Data not found: nothing of this time is kept." } }
            @for entry in &entries {
                details.entry.failure[entry.ok == Some(false)] #(key(entry)) {
                    summary data-row { (parts::when(visit, entry.time)) (summary(entry)) }
                    div.inside { (inside(visit, agent, entry, &whole)) }
                }
            }
            @if next.is_some() || paging.cursor.is_some() {
                nav #pager .pager aria-label="Pages" {
                    (parts::step("Newest", paging.cursor.is_some().then(|| visit.address.without(&["cursor"]))))
                    (parts::step("Older", next.map(|next| visit.address.with("cursor", next))))
                }
            }
        }
    })
}

fn summary(entry: &api::TimelineEntry) -> Markup {
    let (kind, words) = match &entry.change {
        Some(change) if change.kind == ChangeKind::Change => (parts::health(change.health), &change.reason),
        _ if entry.ok == Some(false) => (parts::badge(Health::Failed, "error"), &entry.summary),
        Some(_) => (html! { span.kind { "update" } }, &entry.summary),
        _ if entry.name.is_some() => (html! { span.kind { "activity" } }, &entry.summary),
        _ => (html! { span.kind { "status" } }, &entry.summary),
    };
    html! { (kind) span.what { (line(words, ROW_BYTES)) (parts::brief_error(entry.error.as_deref())) } }
}

fn inside(visit: &Visit, agent: &api::Agent, entry: &api::TimelineEntry, whole: &Address) -> Markup {
    let change = entry.change.as_ref();
    let text = |text: Option<&String>| text.map(|text| line(text, 2000));
    html! {
        dl {
            (parts::error_fact(entry.error.as_deref()))
            (fact("Time", Some(visit.clock(entry.time, "%F %T%.3f"))))
            (fact("By its own clock", entry.at.map(|at| visit.clock(at, "%F %T%.3f"))))
            (fact("State", change.and_then(|it| it.state).map(|state| state.as_str())))
            (fact("Was", change.and_then(|it| it.was).map(|was| parts::health(was.health))))
            (fact("Question", text(change.and_then(|it| it.question.as_ref()))))
            (fact("Task", text(entry.task.as_ref().or(change.and_then(|it| it.task.as_ref())))))
            (fact("Step", text(entry.step.as_ref())))
            (fact("Holds", text(entry.holding.as_ref().filter(|it| !it.is_empty()).map(|it| it.join(", ")).as_ref())))
            (fact("Run", entry.run.as_ref().map(|run| parts::run_link(&agent.source, run))))
            (fact("Incident", change.and_then(|it| it.incident).map(|id| parts::copyable(&id.to_string()))))
        }
        @if let Some(detail) = entry.detail.as_deref().map(|detail| detail.get()) {
            @if detail.len() <= DETAIL_BYTES { (json::formatted(detail)) }
            @else { p { a href=(whole) { "Its detail has " (parts::several(detail.len() as u64, "byte")) ": open as JSON" } } }
        }
    }
}
