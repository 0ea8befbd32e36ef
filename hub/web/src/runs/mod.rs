//! The run inspector: pick a run, and read its operations and events.

pub mod entry;
mod list;

use maud::{Markup, html};
use tenko_schemas::{
    Health,
    runs::{Run, Runs},
};
use tenko_server::http::ApiError;
use tenko_store::{History, Limit, List, RunQuery};

use crate::{
    address::Address,
    layout::Page,
    parts::{self, ROW_BYTES, line, number, prose},
    visit::Visit,
};

const RUNS: usize = 50;
const SHORT_ID_CHARS: usize = 18;
/// The parameters that narrow the selector, and stay when another run is picked.
const SELECTOR: [&str; 3] = ["q", "in", "cursor"];

pub fn page(visit: &Visit) -> Result<Page, ApiError> {
    let (history, given) = (visit.hub.projection.history()?, |name| visit.address.get(name).map(str::to_owned));
    let source = List(Vec::from_iter(given("in")));
    let query = RunQuery { source, q: given("q"), cursor: given("cursor"), limit: Limit(RUNS), ..Default::default() };
    let runs = history.runs(&query)?;
    let chosen = chosen(visit, &history, &runs)?;
    let is_blank = runs.runs.is_empty() && visit.address.query().is_empty();
    let body = html! {
        @if is_blank {
            section.card.empty {
                h1 { "No runs yet" }
                p.dim {
                    "Runs come from an AOP source, and from any agent whose " code { "activity" } " or "
                    code { "operation" } " events carry a " code { "run" } "."
                }
            }
        } @else {
            div #inspector .inspector {
                (selector(visit, &runs, chosen.as_ref()))
                @if let Some(run) = &chosen {
                    div #(key("inspected", run)) { (heading(visit, run)) (list::section(visit, &history, run)?) }
                } @else {
                    section.card.empty { h1 { "Data not found" } p.dim { "No such run is kept." } }
                }
            }
        }
    };
    Ok(Page { title: chosen.map_or("Runs".into(), |run| format!("Run {}", short_id(&run.run))), body })
}

/// The run that the address names, or else the latest.
fn chosen(visit: &Visit, history: &History, listed: &Runs) -> Result<Option<Run>, ApiError> {
    let Some(run) = visit.address.get("run") else { return Ok(listed.runs.first().cloned()) };
    let subjects = history.run_subjects(visit.address.get("source").unwrap_or_default(), run)?.into_iter();
    let wanted = subjects.filter(|it| visit.address.get("subject").is_none_or(|subject| subject == it.subject));
    Ok(wanted.max_by_key(|it| it.started_at))
}

/// `address`, fixed on `run`, so that a later run does not take its place.
fn pinned(address: &Address, run: &Run) -> Address {
    address.with("source", &run.source).with("run", &run.run).with("subject", &run.subject)
}

fn key(kind: &str, run: &Run) -> String {
    parts::key(kind, &run.source, &format!("{}\n{}", run.run, run.subject))
}

/// Both ends, because ids tend to share a prefix.
fn short_id(id: &str) -> String {
    let chars: Vec<_> = line(id, usize::MAX).chars().collect();
    match chars.len().checked_sub(SHORT_ID_CHARS + 1) {
        Some(_) => chars[..9].iter().chain(&['…']).chain(&chars[chars.len() - 8..]).collect(),
        None => chars.into_iter().collect(),
    }
}

fn status(run: &Run) -> Markup {
    let like = match run.status.as_str() {
        _ if run.open => return html! { span.health.busy { (line(&run.status, 30)) } },
        "failed" => Health::Failed,
        _ if run.error.is_some() => Health::Failed,
        "interrupted" => Health::Late,
        "completed" => Health::Ok,
        _ => Health::Unknown,
    };
    parts::badge(like, &line(&run.status, 30))
}

fn selector(visit: &Visit, runs: &Runs, chosen: Option<&Run>) -> Markup {
    let address = &visit.address;
    let base = SELECTOR.iter().fold(Address::new("/runs"), |to, name| to.with(name, address.get(name).unwrap_or("")));
    html! {
        section #runs .card aria-label="Runs" {
            form #run-filters .filters action="/runs" role="search" data-instant {
                input #search type="search" name="q" value=[address.get("q")] placeholder="Search runs" aria-label="Search runs";
                (parts::source_choice(visit, "in"))
                noscript { button { "Apply" } }
            }
            nav #run-list .runs {
                @if runs.runs.is_empty() { p.blank { "No run matches." } }
                @for run in &runs.runs {
                    @let is_chosen = chosen.is_some_and(|it| key("", it) == key("", run));
                    @let failed = run.events.failed + run.operations.failed;
                    a #(key("run", run)) href=(pinned(&base, run)) aria-current=[is_chosen.then_some("true")] data-stay {
                        code title=(line(&run.run, ROW_BYTES)) { (short_id(&run.run)) } (status(run))
                        span.dim { (parts::when(visit, run.started_at)) " · " (line(&run.subject, 60)) }
                        @if failed > 0 { span.error { (number(failed)) " failed" } }
                    }
                }
            }
            @if runs.next.is_some() || address.get("cursor").is_some() {
                nav.pager aria-label="Pages of runs" {
                    (parts::step("Latest", address.get("cursor").map(|_| base.without(&["cursor"]))))
                    (parts::step("Earlier", runs.next.as_ref().map(|next| base.with("cursor", next))))
                }
            }
        }
    }
}

fn heading(visit: &Visit, run: &Run) -> Markup {
    html! {
        div.heading {
            div {
                p.dim { (run.source) " · " (line(&run.subject, ROW_BYTES)) }
                h1.id { (parts::copyable(&run.run)) }
                p.reason {
                    (status(run)) " Started " (parts::when(visit, run.started_at))
                    @if let Some(end) = run.ended_at { ", took " (parts::span(run.started_at, end)) }
                    @else if run.open { ", " (parts::ago(visit, run.started_at)) }
                }
            }
        }
        @if let Some(error) = &run.error { section #run-error .card.callout.failed { p { (prose(error)) } } }
    }
}
