//! What needs an operator: sources first, because one that is down hides its agents.

use maud::{Markup, html};
use serde::Deserialize;
use tenko_schemas::{ChangeId, Health, Time, api};
use tenko_server::http::ApiError;
use tenko_store::{AgentPaging, Filter, Limit, List};

use crate::{
    actions,
    address::Address,
    needs::{self, Needs},
    parts::{self, ROW_BYTES, line, number},
    visit::Visit,
};

const FEW: usize = 5;
const MANY: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Query {
    /// Shows many of each kind, and not a few.
    more: bool,
}

/// One line of the list.
struct Item {
    key: String,
    health: Markup,
    who: Markup,
    why: Markup,
    since: Time,
    incident: Option<ChangeId>,
}

fn room(visit: &Visit) -> usize {
    if visit.params().is_ok_and(|query: Query| query.more) { MANY } else { FEW }
}

pub fn now(visit: &Visit, needs: &Needs) -> Result<Markup, ApiError> {
    if needs.total() == 0 {
        return Ok(html! {});
    }
    let (room, mut items) = (room(visit), Vec::new());
    if needs.sources > 0 {
        let sources = visit.view.describe_sources().sources;
        items.extend(
            sources.iter().filter(|it| it.attention && !it.acknowledged && !it.silenced).take(room).map(source),
        );
    }
    items.extend(needs.receivers.iter().filter_map(receiver));
    items.extend(agents(visit)?.iter().filter(|it| !it.acknowledged && !it.silenced).map(agent));
    items.extend(findings(visit, true).iter().map(finding));
    let (unlisted, several) = (needs.total().saturating_sub(items.len() as u64), needs.incidents() > 1);
    Ok(html! {
        form #attention .card method="post" action=(actions::target(visit, "/acknowledge")) aria-label="Needs attention" {
            @for item in &items { (row(visit, item, visit.may_act)) }
            @if unlisted > 0 || room == MANY || (visit.may_act && several) {
                footer {
                    (more(visit, unlisted))
                    @if visit.may_act && several {
                        div.actions {
                            button.if-ticked { "Acknowledge ticked" }
                            button name="all" value=(visit.view.core.last_change) {
                                "Acknowledge all " (number(needs.incidents()))
                            }
                        }
                    }
                }
            }
        }
    })
}

/// The `total` agents that needed attention at the moment gone back to, answered or not.
pub fn then(visit: &Visit, total: u64) -> Result<Markup, ApiError> {
    let agents = if total > 0 { agents(visit)? } else { return Ok(html! {}) };
    Ok(html! {
        section #attention .card aria-label="Needed attention" {
            @for it in &agents { (row(visit, &agent(it), false)) }
            @let unlisted = total.saturating_sub(agents.len() as u64);
            @if unlisted > 0 || room(visit) == MANY { footer { (more(visit, unlisted)) } }
        }
    })
}

/// Questions are fetched apart, so that many failures cannot push one off the list.
fn agents(visit: &Visit) -> Result<Vec<api::Agent>, ApiError> {
    let (paging, mut agents) = (AgentPaging { limit: Limit(room(visit)), ..Default::default() }, Vec::new());
    for healths in needs::troubles().chunk_by(|_, next| *next != Health::Blocked) {
        agents.extend(visit.agents(&Filter { health: List(healths.into()), ..Filter::default() }, &paging)?.agents);
    }
    Ok(agents)
}

/// The findings that are not in the list above.
pub fn other_findings(visit: &Visit) -> Markup {
    let total = visit.view.findings().filter(|told| !told.is_unanswered()).count();
    let listed = findings(visit, false);
    html! {
        @if total > 0 {
            section #findings .card {
                header { h2 { "Findings" } span.dim { (number(total as u64)) } }
                @for it in &listed { (row(visit, &finding(it), false)) }
                @if total > FEW { footer { (more(visit, (total - listed.len()) as u64)) } }
            }
        }
    }
}

fn findings(visit: &Visit, unanswered: bool) -> Vec<api::OpenFinding> {
    let mut places = 0..room(visit);
    visit.view.describe_findings_that(|told| told.is_unanswered() == unanswered && places.next().is_some()).findings
}

fn more(visit: &Visit, unlisted: u64) -> Markup {
    html! {
        span.dim {
            @if unlisted > 0 { (number(unlisted)) " more. " }
            @if room(visit) == MANY {
                a href=(visit.address.without(&["more"])) data-stay { "Show fewer" }
            } @else if unlisted > 0 {
                a href=(visit.address.with("more", true)) data-stay { "Show more" }
            }
        }
    }
}

fn row(visit: &Visit, item: &Item, has_controls: bool) -> Markup {
    let incident = item.incident.filter(|_| has_controls);
    html! {
        div.item.tickable[has_controls] #(item.key) {
            @if let Some(id) = incident { input type="checkbox" name="ticked" value=(id) aria-label="Tick to acknowledge"; }
            (item.health)
            div.who { (item.who) }
            div.why { (item.why) }
            div.actions {
                span.age { "for " (parts::timed(visit, item.since, parts::span(item.since, visit.past().unwrap_or(visit.now)))) }
                @if let Some(id) = incident { button name="only" value=(id) { "Acknowledge" } }
            }
        }
    }
}

fn agent(it: &api::Agent) -> Item {
    let why = html! {
        @if let Some(question) = &it.question { p.question { (line(question, 1000)) } }
        @else { p { (line(&it.reason, ROW_BYTES)) } }
        @if let Some(error) = it.error.as_ref().filter(|error| !it.reason.contains(*error)) {
            p.error { (line(error, ROW_BYTES)) }
        }
        @if let Some(task) = &it.task {
            p.dim { (line(task, ROW_BYTES)) @if let Some(step) = &it.step { " › " (line(step, ROW_BYTES)) } }
        }
        @if it.health == Health::Blocked && (it.question.is_some() || it.link.is_some() || it.waiting_on.is_some()) {
            p.dim { (parts::where_to_answer(it)) }
        }
    };
    Item {
        key: parts::key("needs-agent", &it.source, &it.agent),
        health: parts::health(it.health),
        who: html! { (parts::agent_link(it)) span.dim { (it.source) } },
        why,
        since: it.since,
        incident: it.incident,
    }
}

fn source(it: &api::Source) -> Item {
    let page = Address::new("/sources").with("source", &it.source);
    Item {
        key: parts::key("needs-source", &it.source, ""),
        health: parts::health(it.health),
        who: html! { a.name href=(page) data-row { (it.source) } span.dim { "source" } },
        why: html! { p { (line(&it.reason, ROW_BYTES)) } @if it.agents > 0 { p.dim { (parts::several(it.agents, "agent")) " in it" } } },
        since: it.since,
        incident: it.incident,
    }
}

fn receiver(it: &api::Receiver) -> Option<Item> {
    Some(Item {
        key: parts::key("needs-receiver", "", &it.name),
        health: parts::badge(Health::Failed, "failing"),
        who: html! { a.name href="/alerts" data-row { (it.name) } span.dim { "receiver" } },
        why: html! {
            p { "Notifications do not reach it" }
            p.dim { (line(it.error.as_deref().unwrap_or_default(), ROW_BYTES)) }
        },
        since: it.failing_since?,
        incident: None,
    })
}

fn finding(it: &api::OpenFinding) -> Item {
    let like = if it.attention { Health::Finding } else { Health::Unknown };
    Item {
        key: parts::key("finding", &it.source, &it.finding.key),
        health: parts::badge(like, if it.attention { "finding" } else { "note" }),
        who: html! { b { (line(&it.finding.name.replace('_', " "), ROW_BYTES)) } span.dim { (it.source) } },
        why: html! { p { (line(&it.finding.message, 1000)) (parts::answered(it.acknowledged, it.silenced)) } },
        since: it.since,
        incident: it.incident,
    }
}
