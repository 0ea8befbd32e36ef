//! One agent: its health, why it has it, and what led there.

mod band;
mod facts;
mod timeline;

use maud::{Markup, html};
use tenko_schemas::{Health, api};
use tenko_server::http::{self, AgentPath, ApiError};

use crate::{
    actions,
    address::Address,
    layout::Page,
    parts::{self, line, prose},
    visit::Visit,
};

pub fn page(visit: &Visit, path: AgentPath) -> Result<Page, ApiError> {
    let (source, name) = http::names(path)?;
    let name = visit.address.get("agent").unwrap_or(&name);
    let agent = visit.hub.projection.agent(&source, name)?.ok_or_else(|| http::no_such_agent(&source, name))?;
    let body = html! {
        (heading(visit, &agent))
        (trouble(&agent))
        (band::section(visit, &agent)?)
        div #columns .columns {
            div { (facts::why(visit, &agent)) (facts::work(&agent)) (facts::family(visit, &agent)?) (facts::identity(visit, &agent)) }
            div { (timeline::section(visit, &agent)?) }
        }
    };
    Ok(Page { title: format!("{}: {}", parts::name(&agent), agent.health), body })
}

/// A name may hold a slash, so an agent of the same source is tried first.
pub fn parent(visit: &Visit, child: &api::Agent) -> Result<Option<api::Agent>, ApiError> {
    let Some(parent) = child.parent.as_deref() else { return Ok(None) };
    match (visit.hub.projection.agent(&child.source, parent)?, parent.split_once('/')) {
        (None, Some((source, name))) => Ok(visit.hub.projection.agent(source, name)?),
        (found, _) => Ok(found),
    }
}

fn heading(visit: &Visit, agent: &api::Agent) -> Markup {
    html! {
        div #heading .heading {
            div {
                p.dim {
                    a href=(Address::new("/").with("source", &agent.source)) { (agent.source) }
                    @if let Some(role) = &agent.role {
                        " · " a href=(Address::new("/").with("role", role)) { (line(role, parts::ROW_BYTES)) }
                    }
                }
                h1 { (parts::name(agent)) }
                p #verdict .reason {
                    (parts::health(agent.health))
                    " for " (parts::timed(visit, agent.since, parts::span(agent.since, visit.now)))
                    span.dim { " · " (line(&agent.reason, 1000)) }
                    (parts::answered(agent.acknowledged, agent.silenced))
                    @if agent.archived { " " span.tag { "archived" } }
                }
            }
            @if !agent.archived {
                div.actions {
                    (actions::acknowledge_form(visit, agent.incident, agent.acknowledged))
                    (actions::menus(visit, &agent.source, Some(&agent.agent)))
                }
            }
        }
    }
}

fn trouble(agent: &api::Agent) -> Markup {
    html! {
        @if let Some(question) = &agent.question {
            section #question .card.callout.(Health::Blocked) {
                p.question { (prose(question)) }
                p.dim { (parts::where_to_answer(agent)) }
            }
        }
        @if let Some(error) = &agent.error { section #error .card.callout.(Health::Failed) { p { (prose(error)) } } }
    }
}
