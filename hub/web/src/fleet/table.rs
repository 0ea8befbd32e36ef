//! The table of all agents, with its filters.

use maud::{Markup, html};
use tenko_schemas::{Health, State, api, count, dollars, tree};
use tenko_server::http::ApiError;

use super::listing::{self, Listing};
use crate::{
    parts::{self, ROW_BYTES, choice, line, number},
    visit::Visit,
};

/// The parameters that have a field in the form.
const FIELDS: [&str; 6] = ["q", "source", "state", "health", "role", "archived"];
/// Filters that only a link sets.
const CHIPS: [&str; 3] = ["attention", "parent", "agent"];

pub fn section(visit: &Visit) -> Result<Markup, ApiError> {
    let Listing { agents, matching, total, previous, next } = listing::list(visit)?;
    let (first, is_tree) = (listing::first_page(visit), listing::is_tree(visit));
    let rows = if is_tree { tree::arrange(&agents) } else { agents.iter().map(|it| (String::new(), it)).collect() };
    let is_filtered = FIELDS.iter().chain(&CHIPS).any(|name| visit.address.get(name).is_some());
    let has_budgets = agents.iter().any(|agent| agent.budget.is_some());
    Ok(html! {
        section #agents .card {
            header {
                h2 { "Agents" }
                span #total .dim { (number(total)) @if is_filtered { " found" } }
                @for name in CHIPS {
                    @if let Some(value) = visit.address.get(name) {
                        a.tag href=(first.without(&[name])) title="Remove this filter" data-stay {
                            (name) ": " (line(value, 60)) " ×"
                        }
                    }
                }
                @if is_filtered { a href=(first.without(&FIELDS).without(&CHIPS)) data-stay { "Clear" } }
                nav.switch aria-label="Layout" {
                    a href=(first.without(&["view"])) aria-current=[(!is_tree).then_some("true")] data-stay { "Table" }
                    a href=(first.with("view", "tree")) aria-current=[is_tree.then_some("true")] data-stay { "Tree" }
                }
            }
            (filters(visit))
            @if rows.is_empty() {
                p.blank { @if is_filtered { "No agent matches these filters." } @else { "No agent has reported." } }
            } @else {
                table.agents {
                    thead { tr {
                        (heading(visit, "Health", "health"))
                        (heading(visit, "Agent", "name"))
                        th.state { "State" }
                        th.task { "Task" }
                        (heading(visit, "For", "-since"))
                        @if visit.past().is_none() { (heading(visit, "Seen", "-last_seen")) }
                        (heading(visit, "Tokens", "-tokens"))
                        (heading(visit, "Cost", "-cost"))
                        @if has_budgets { th.budget { "Budget" } }
                    } }
                    tbody {
                        @for (branch, agent) in rows {
                            @let is_context = agents[matching..].as_ptr_range().contains(&std::ptr::from_ref(agent));
                            tr #(parts::key("agent", &agent.source, &agent.agent)) .context[is_context] {
                                (cells(visit, &branch, agent))
                                @if has_budgets { td.budget { @if let Some(used) = agent.budget { (parts::gauge(used)) } } }
                            }
                        }
                    }
                }
            }
            @if previous.is_some() || next.is_some() {
                nav #pager .pager aria-label="Pages" {
                    span.dim { (number(matching as u64)) " of " (number(total)) }
                    (parts::step("First", previous.is_some().then_some(first)))
                    (parts::step("Previous", previous))
                    (parts::step("Next", next))
                }
            }
        }
    })
}

fn filters(visit: &Visit) -> Markup {
    let plain = |word: &str| (word.to_owned(), word.to_owned());
    let value = |name| visit.address.get(name);
    html! {
        form #filters .filters action="/" role="search" data-instant {
            input #search type="search" name="q" value=[value("q")] placeholder="Search names, tasks, labels" aria-label="Search";
            (parts::source_choice(visit, "source"))
            (choice(visit, "health", "Any health", Health::OF_AGENTS.iter().map(|it| plain(it.as_str()))))
            (choice(visit, "state", "Any state", State::WORDS.iter().copied().map(plain)))
            input #filter-role name="role" value=[value("role")] placeholder="Any role" aria-label="Role" size="10";
            @if visit.past().is_none() {
                @let is_ticked = value("archived") == Some("true");
                label { input #filter-archived type="checkbox" name="archived" value="true" checked[is_ticked]; "Archived" }
            }
            noscript { button { "Apply" } }
            (listing::first_page(visit).without(&FIELDS).hidden_fields())
        }
    }
}

/// `order` is what a first click gives. A second reverses it.
fn heading(visit: &Visit, title: &str, order: &str) -> Markup {
    let (now, reversed) = (listing::sort(visit), listing::reversed(order));
    let direction = if now.starts_with('-') { "descending" } else { "ascending" };
    let to = listing::first_page(visit).with("sort", if now == order { &reversed } else { order });
    html! {
        th.{ "by-" (order.trim_start_matches('-')) } aria-sort=[(now == order || now == reversed).then_some(direction)] {
            a href=(to) data-stay { (title) }
        }
    }
}

fn cells(visit: &Visit, branch: &str, agent: &api::Agent) -> Markup {
    let tokens = agent.tokens_in.saturating_add(agent.tokens_out);
    html! {
        td.by-health title=(line(&agent.reason, ROW_BYTES)) { (parts::health(agent.health)) }
        td.by-name {
            @if !branch.is_empty() { span.branch aria-hidden="true" { (branch) } }
            (parts::agent_link(agent))
            " " span.dim { (agent.source) @if let Some(role) = &agent.role { " · " (line(role, 60)) } }
        }
        td.state { (agent.state) }
        td.task {
            (parts::answered(agent.acknowledged, agent.silenced)) " "
            @if let Some(task) = &agent.task { (line(task, ROW_BYTES)) }
            @if let Some(step) = &agent.step { span.dim { " › " (line(step, ROW_BYTES)) } }
        }
        td.by-since { (parts::span(agent.since, visit.past().unwrap_or(visit.now))) }
        @if visit.past().is_none() { td.by-last_seen { (parts::span(agent.last_seen, visit.now)) " ago" } }
        td.by-tokens { @if tokens > 0 { (count(tokens)) } }
        td.by-cost { @if agent.cost_usd > 0.0 { (dollars(agent.cost_usd)) } }
    }
}
