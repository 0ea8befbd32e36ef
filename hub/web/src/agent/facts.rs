//! What the hub knows of an agent now.

use maud::{Markup, html};
use tenko_schemas::{api, dollars};
use tenko_server::http::ApiError;
use tenko_store::{AgentPaging, Filter, Limit};

use crate::{
    address::Address,
    parts::{self, ROW_BYTES, fact, line, number, prose},
    visit::Visit,
};

const CHILDREN: usize = 12;

fn card(id: &str, title: &str, facts: Markup) -> Markup {
    html! { @if !facts.0.is_empty() { section #(id) .card { header { h2 { (title) } } dl { (facts) } } } }
}

pub fn why(visit: &Visit, agent: &api::Agent) -> Markup {
    let moment = |time| Some(html! { (parts::ago(visit, time)) span.dim { ", at " (parts::when(visit, time)) } });

    let facts = html! {
        dt { "State" }
        dd {
            (agent.state)
            @if let Some(on) = agent.waiting_on { " on: " (on) }
            @if let Some(native) = &agent.native { span.dim { ", which its system calls " (line(native, ROW_BYTES)) } }
        }
        (fact("Last sign of life", moment(agent.last_seen)))
        (fact("Last progress", moment(agent.last_progress)))
        dt { "Rule in force" }
        dd {
            (agent.spoken_thresholds().as_deref().unwrap_or("it may be silent for any time"))
            @if let Some(rule) = &agent.rule { p.dim { "From the config: " (line(rule, ROW_BYTES)) } }
        }
        dt { "Next deadline" }
        dd {
            @if let Some((deadline, health)) = agent.deadline.zip(agent.deadline_health) {
                (parts::health(health)) " in " (parts::timed(visit, deadline, parts::span(visit.now, deadline)))
                span.dim { ", if nothing more is heard" }
            } @else { span.dim { "none" } }
        }
    };
    card("why", "Why", facts)
}

pub fn work(agent: &api::Agent) -> Markup {
    let run = agent.run.as_ref().map(|run| parts::run_link(&agent.source, run));
    let holding = html! { @for id in &agent.holding { code { (line(id, ROW_BYTES)) } " " } };
    let tokens = html! {
        (number(agent.tokens_in)) " in, " (number(agent.tokens_out)) " out"
        @if agent.tokens_cached > 0 { span.dim { ", " (number(agent.tokens_cached)) " cached" } }
    };
    let facts = html! {
        (fact("Task", agent.task.as_deref().map(prose)))
        (fact("Step", agent.step.as_deref().map(prose)))
        (fact("Run", run))
        (fact("Link", agent.link.as_deref().map(parts::outside_link)))
        (fact("Holds", (!agent.holding.is_empty()).then_some(holding)))
        (fact("Model", agent.model.as_deref().map(prose)))
        (fact("Context", agent.context.map(parts::gauge)))
        (fact("Tokens", (agent.tokens_in > 0 || agent.tokens_out > 0).then_some(tokens)))
        (fact("Cost", (agent.cost_usd > 0.0).then(|| dollars(agent.cost_usd))))
        (fact("Budget", agent.budget.map(parts::gauge)))
    };
    card("work", "Work", facts)
}

pub fn family(visit: &Visit, agent: &api::Agent) -> Result<Markup, ApiError> {
    let relative = |it: &api::Agent| html! { p.relative { (parts::health(it.health)) (parts::agent_link(it)) } };
    let unknown = || Some(html! { (line(agent.parent.as_ref()?, ROW_BYTES)) span.dim { ", which has not reported" } });
    let parent = super::parent(visit, agent)?.as_ref().map(relative).or_else(unknown);
    let own_name = agent.full_name();
    let filter = Filter { parent: Some(own_name.clone()), ..Filter::default() };
    let found = visit.hub.projection.agents(&filter, &AgentPaging { limit: Limit(CHILDREN), ..Default::default() })?;
    let children = html! {
        @for child in &found.agents { (relative(child)) }
        @if found.next.is_some() {
            a href={ (Address::new("/").with("parent", own_name)) "#agents" } { "All " (number(found.total)) }
        }
    };
    let facts = html! { (fact("Started by", parent)) (fact("Started", (found.total > 0).then_some(children))) };
    Ok(card("family", "Family", facts))
}

pub fn identity(visit: &Visit, agent: &api::Agent) -> Markup {
    let facts = html! {
        (fact("Id", Some(parts::copyable(&agent.full_name()))))
        (fact("Instance", agent.instance.as_deref().map(parts::copyable)))
        (fact("Incident", agent.incident.map(|id| parts::copyable(&id.to_string()))))
        (fact("First seen", Some(parts::when(visit, agent.first_seen))))
        @for (name, value) in &agent.labels { (fact(&line(name, ROW_BYTES), Some(prose(value)))) }
    };
    card("identity", "Identity and labels", facts)
}
